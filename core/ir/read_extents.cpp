// Reading formulas in .fwir text.
#include <charconv>

#include "ir/literals.hpp"

namespace fusewright::core {
namespace {

constexpr int kDeepestBrackets = 64;

class FormulaReader {
public:
  FormulaReader(Scanner& in, TextSymbols& symbols) : in_(in), symbols_(symbols) {}

  Extent read_sum() {
    Extent sum = read_product();
    for (;;) {
      if (in_.accept('+')) {
        sum += read_product();
      } else if (in_.accept('-')) {
        sum -= read_product();
      } else {
        return sum;
      }
    }
  }

private:
  Extent read_product() {
    Extent product = read_factor();
    for (;;) {
      const char sign = in_.peek();
      if (sign != '*' && sign != '/' && sign != '%') return product;
      in_.expect(sign);
      const fw_extent_op division = sign == '/' ? FW_EXTENT_FLOOR_DIV : FW_EXTENT_FLOOR_MOD;
      product = product.apply(sign == '*' ? FW_EXTENT_MUL : division, read_factor());
    }
  }

  Extents read_bracketed(size_t count) {
    if (++depth_ > kDeepestBrackets)
      fail("this formula exceeds the limit of ", kDeepestBrackets, " nested brackets");
    Extents items;
    in_.read_list('(', ')', [&] { items.push_back(read_sum()); });
    if (items.size() != count) fail("expected ", count, " in these brackets, not ", items.size());
    --depth_;
    return items;
  }

  Extent read_factor() {
    const bool is_negative = in_.accept('-');
    if (in_.peek() != '(' && !in_.at_name()) return read_integer(is_negative);
    const Extent factor = in_.peek() == '(' ? read_bracketed(1)[0] : read_named();
    return is_negative ? -factor : factor;
  }

  Extent read_named() {
    const size_t start = in_.position();
    const std::string name = in_.read_name("a symbol");
    if (name == "min" || name == "max") {
      const Extents both = read_bracketed(2);
      return name == "min" ? min(both[0], both[1]) : max(both[0], both[1]);
    }
    in_.blame(start);
    return symbols_.find(name);
  }

  int64_t read_integer(bool is_negative) {
    const std::string digits = text(is_negative ? "-" : "", in_.read_digits());
    int64_t number = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc())
      fail(digits, " is out of the range of int64");
    return number;
  }

  Scanner& in_;
  TextSymbols& symbols_;
  int depth_ = 0;
};

}  // namespace

Extent TextSymbols::find(const std::string& name) {
  if (!known.contains(name) && !may_declare) fail("the symbol '", name, "' is not defined");
  if (!known.contains(name)) known.emplace(name, declare(name, kDefaultHint));
  return known.at(name);
}

Extent read_extent(Scanner& in, TextSymbols& symbols) {
  return FormulaReader(in, symbols).read_sum();
}

bool at_list_of_extents(Scanner& in, const TextSymbols& symbols) {
  const size_t start = in.position();
  bool has_symbol = false;
  in.read_list('[', ']', [&] {
    while (!in.at_end() && in.peek() != ',' && in.peek() != ']') {
      if (in.peek() == '"') {
        in.read_name("a string");
      } else if (in.at_name()) {
        has_symbol |= symbols.known.contains(std::string(in.read_word()));
      } else {
        in.accept(in.peek());
      }
    }
  });
  in.rewind(start);
  return has_symbol;
}

ExtentCondition read_condition(Scanner& in, TextSymbols& symbols) {
  const Extent left = read_extent(in, symbols);
  const char sign = in.peek();
  if (sign != '<' && sign != '>' && sign != '=' && sign != '!') in.fail_expecting("a comparison");
  in.expect(sign);
  const bool has_equals = in.accept('=');
  if (!has_equals && (sign == '=' || sign == '!')) in.fail_expecting("'='");
  const Extent right = read_extent(in, symbols);
  if (sign == '<') return has_equals ? left <= right : left < right;
  if (sign == '>') return has_equals ? left >= right : left > right;
  return sign == '=' ? equal(left, right) : unequal(left, right);
}

}  // namespace fusewright::core
