#include "pattern.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace fusewright::ascend_fusion {
namespace {

constexpr int64_t kLargestCount = 1000;

class PatternParser {
public:
  explicit PatternParser(std::string_view source) : source_(source), rest_(source) {}

  Pattern parse() {
    Pattern pattern;
    do {
      pattern.links.push_back(link());
    } while (accept("->"));
    while (accept(";")) {
      const std::string key = word();
      if (key == "reverse") {
        pattern.from_the_end = true;
      } else if (key == "size") {
        expect("=");
        pattern.size = range();
      } else {
        reject(text("'reverse' or 'size', not '", key, "'"));
      }
    }
    if (!rest_.empty()) reject("'->' or ';'");
    const Range last = pattern.links.back().repeats;
    if (last.least != 1 || last.most != 1) reject("a last link that does not repeat");
    if (pattern.links.size() < 2) reject("two links or more");
    return pattern;
  }

private:
  // The element-wise predicates are shorthands for a type with conditions.
  static Link predicate(const std::string& name) {
    const auto elementwise = [](int64_t operands, int64_t uses) {
      return Link{{"ELEMWISE"}, {}, {operands, operands}, {1, 1}, {uses, uses}};
    };
    if (name == "E1") return elementwise(1, 1);
    if (name == "E2") return elementwise(2, 1);
    if (name == "EM") return elementwise(1, 2);
    return {{name}};
  }

  Link link() {
    Link result = predicate(word());
    while (accept("|")) result.kinds.push_back(word());
    if (accept("(")) {
      do {
        condition(result);
      } while (accept(","));
      expect(")");
    }
    if (accept("*")) result.repeats = range();
    return result;
  }

  void condition(Link& link) {
    const std::string key = word();
    expect("=");
    if (key == "operands") {
      link.operands = range();
    } else if (key == "results") {
      link.results = range();
    } else if (key == "uses") {
      link.uses = range();
    } else if (key == "not") {
      link.excluded.push_back(word());
    } else if (key == "via") {
      link.via.push_back(number());
    } else if (key == "computed") {
      link.computed.push_back(number());
    } else {
      reject(text("operands, results, uses, not, via or computed, not '", key, "'"));
    }
  }

  Range range() {
    const int64_t least = number();
    const int64_t most = accept("..") ? number() : least;
    if (most < least) reject("a range that rises");
    return {least, most};
  }

  int64_t number() {
    skip_spaces();
    int64_t value = -1;
    const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value).ptr;
    if (value < 0 || value > kLargestCount) reject(text("a number from 0 to ", kLargestCount));
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  std::string word() {
    skip_spaces();
    const auto end = std::ranges::find_if_not(
        rest_, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; });
    std::string found(rest_.begin(), end);
    if (found.empty()) reject("a name");
    rest_.remove_prefix(found.size());
    return found;
  }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject(text("'", token, "'"));
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  [[noreturn]] void reject(const std::string& expected) const {
    fail("the pattern '", source_, "', at column ", source_.size() - rest_.size() + 1,
         ": expected ", expected);
  }

  std::string_view source_;
  std::string_view rest_;
};

}  // namespace

Pattern parse_pattern(std::string_view source) { return PatternParser(source).parse(); }

}  // namespace fusewright::ascend_fusion
