// A rule as it was read. Patterns, conditions and replacements are all trees of one kind of term.
#pragma once

#include <fusewright/c/rewrite.h>

#include <deque>
#include <fusewright/graph.hpp>
#include <map>
#include <memory>
#include <set>
#include <variant>

namespace fusewright::core {

// The limits of docs/rules.md.
inline constexpr size_t kLargestRuleText = size_t{4} << 20;
inline constexpr size_t kMostTermsInARule = 512;
inline constexpr int kDeepestRuleBrackets = 48;

// An attribute that a node does not have.
struct Absent {
  bool operator==(const Absent&) const = default;
};

// What a variable is bound to; std::monostate until it is.
using Datum = std::variant<std::monostate, Absent, Value, Extent, double, bool, std::string,
                           Extents, std::vector<double>, std::vector<std::string>, Tensor>;

struct Term {
  enum class Kind : uint8_t {
    Literal,   // `literal`, within `tolerance`.
    Anything,  // `_`
    Variable,  // `slot`
    Rest,      // `...` in a list; with a name, `slot` takes those items.
    List,
    Choice,    // `a | b`
    Call,      // The operator `name`; `a + b` is a call of Add.
    Function,  // Worked out while matching, as `rank(x)` and `n < 8` are.
  };

  Kind kind = Kind::Literal;
  size_t begin = 0;  // In the source.
  size_t end = 0;
  std::string name{};
  Datum literal{};
  double tolerance = 0;
  std::optional<size_t> slot{};
  bool is_infix = false;
  bool is_optional = false;      // `Cast?(x)` or `mask?`
  bool has_other_attrs = false;  // `{axis: 1, ...}`
  std::vector<const Term*> operands{};
  std::vector<std::pair<std::string, const Term*>> attrs{};
};

struct Variable {
  enum class Role : uint8_t {
    Value,
    Other,  // An attribute, a constant's number, an extent or an element type.
  };

  std::string name;
  Role role = Role::Value;
  bool is_in_pattern = true;
  // `a, b = Sort(x)` gives both variables this term, and each other as siblings.
  const Term* definition = nullptr;
  std::vector<size_t> siblings{};
  const Term* dtype = nullptr;
  const Term* shape = nullptr;
};

struct RuleSource {
  std::string text;
  std::string origin;

  // "file:line:column"
  std::string place(size_t offset) const;
};

struct Rule {
  enum class Action : uint8_t { Replace, Fuse, Callback, Recipe };

  std::string_view spelling(const Term& term) const {
    return std::string_view(source->text).substr(term.begin, term.end - term.begin);
  }
  bool is_inexact_for(DType dtype) const;

  std::shared_ptr<const RuleSource> source;
  size_t position = 0;
  std::string name{};
  Action action = Action::Callback;
  std::deque<Term> terms{};
  std::vector<Variable> variables{};
  std::vector<const Term*> pattern{};  // For a recipe, its operands.
  std::vector<const Term*> conditions{};
  std::vector<const Term*> replacement{};
  std::vector<std::pair<std::string, const Term*>> defaults{};  // Of a recipe's attributes.
  std::vector<std::string> inexact_for{};                       // Element types, or their classes.
  std::optional<double> tolerance{};
  std::set<std::string, std::less<>> first_ops{};  // Those that can make the first result.
};

using RuleRef = std::shared_ptr<const Rule>;

// parse.cpp
std::vector<RuleRef> parse_rules(std::string_view words, const std::string& origin);

// datum.cpp
// Whether `name` is an element type or a class of them, such as `float`.
bool names_types(const std::string& name);
bool is_of_types(DType dtype, std::string_view name);
// Provably equal; a number equals the same number in another form.
bool same_datum(const Datum& a, const Datum& b);
std::optional<double> real_number(const Datum& datum);
std::string datum_text(const Datum& datum);
Datum read_attr(AttrsView attrs, const char* name);
void write_attr(AttrsRef attrs, const char* name, const Datum& datum);

}  // namespace fusewright::core

struct fw_rules {
  std::vector<fusewright::core::RuleRef> list;
  std::multimap<std::string, const fusewright::core::Rule*, std::less<>> by_name;
};
