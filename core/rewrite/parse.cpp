// Reads rules and recipes (docs/rules.md). The expressions in them are term_reader's.
#include <algorithm>
#include <charconv>

#include "rewrite/term_reader.hpp"

namespace fusewright::core {
namespace {

using Use = TermReader::Use;

class RuleParser {
public:
  RuleParser(Scanner& in, Rule& rule) : in_(in), rule_(rule), terms_(in, rule) {}

  void read_rule() {
    rule_.name = in_.read_name("the rule's name");
    in_.accept(':');
    rule_.pattern = read_side(Use::Pattern);
    read_clauses();
    if (accept_arrow()) {
      rule_.action = in_.accept_word("fuse") ? Rule::Action::Fuse : Rule::Action::Replace;
      if (rule_.action == Rule::Action::Replace) rule_.replacement = read_side(Use::Replacement);
      read_clauses();
    }
    in_.blame(rule_.position);
    if (rule_.action == Rule::Action::Replace && rule_.replacement.size() != rule_.pattern.size()) {
      fail("the pattern has ", rule_.pattern.size(), " results, but the replacement has ",
           rule_.replacement.size());
    }
    check_pattern();
  }

  void read_recipe() {
    rule_.action = Rule::Action::Recipe;
    rule_.name = in_.read_name("the operator's name");
    in_.read_list('(', ')', [&] {
      rule_.pattern.push_back(terms_.read_value(Use::Pattern));
      if (rule_.pattern.back()->kind != Term::Kind::Variable) fail("expected an operand's name");
    });
    if (in_.peek() == '{') {
      Term declared;
      terms_.read_attrs(Use::Pattern, declared);
      rule_.defaults = declared.attrs;
      for (const auto& each : rule_.defaults)
        terms_.slot_of('$' + each.first, Variable::Role::Other, Use::Pattern);
    }
    read_clauses();
    if (!accept_arrow()) in_.fail_expecting("'->' and the recipe's formula");
    rule_.replacement = read_side(Use::Replacement);
    read_clauses();
  }

private:
  void skip_lines() {
    while (in_.accept('\n')) {
    }
  }

  bool accept_arrow() {
    skip_lines();
    return in_.accept_text("->") || in_.accept_text("\xE2\x86\x92");
  }

  void read_conditions() {
    do {
      skip_lines();
      rule_.conditions.push_back(terms_.read_condition());
    } while (in_.accept(',') || in_.accept_word("and"));
  }

  void read_inexact() {
    if (!in_.accept_word("for")) {
      rule_.inexact_for.emplace_back("any");
    } else {
      do {
        rule_.inexact_for.push_back(in_.read_name("an element type, or a class such as float"));
        if (!names_types(rule_.inexact_for.back()))
          fail("unknown element type '", rule_.inexact_for.back(), "'");
      } while (in_.accept(','));
    }
    if (!in_.accept_word("within")) return;
    const std::string_view digits = in_.read_decimal();
    if (std::from_chars(digits.begin(), digits.end(), rule_.tolerance.emplace()).ptr !=
        digits.end())
      fail("'", digits, "' is not a number");
  }

  void read_clauses() {
    for (skip_lines();; skip_lines()) {
      if (in_.accept_word("where")) {
        read_conditions();
      } else if (rule_.action != Rule::Action::Recipe && in_.accept_word("inexact")) {
        read_inexact();
      } else {
        return;
      }
    }
  }

  void read_results(Use use, std::vector<const Term*>& results) {
    do {
      skip_lines();
      results.push_back(terms_.read_value(use));
    } while (in_.accept(','));
  }

  std::vector<const Term*> read_side(Use use) {
    std::vector<const Term*> results;
    skip_lines();
    if (!in_.accept('{')) {
      read_results(use, results);
      return results;
    }
    for (skip_lines(); in_.peek() != '}'; skip_lines()) {
      read_statement(use, results);
      if (in_.peek() != '}' && !in_.accept('\n') && !in_.accept(';'))
        in_.fail_expecting("the end of the line");
    }
    if (results.empty()) fail("this side has no `output`");
    in_.expect('}');
    return results;
  }

  void read_statement(Use use, std::vector<const Term*>& results) {
    const size_t begin = in_.position();
    const std::string_view word = in_.read_word();
    const bool is_defined = in_.peek() == '=' || in_.peek() == ',' || in_.peek() == ':';
    if (word == "output" && !is_defined) return read_results(use, results);
    if (word == "where" && !is_defined) return read_conditions();
    if (word == "input" && !is_defined && use == Use::Pattern) {
      if (terms_.read_value(use)->kind != Term::Kind::Variable) fail("expected a value's name");
      return;
    }
    in_.rewind(begin);
    read_definition(use);
  }

  // The names are defined after their term is read, so that it cannot refer to itself.
  void read_definition(Use use) {
    std::vector<std::string> names;
    std::vector<std::optional<size_t>> types;
    const size_t begin = in_.position();
    do {
      names.push_back(in_.read_name("the name of a value"));
      types.emplace_back();
      if (use == Use::Pattern && in_.accept(':')) {
        types.back() = terms_.define("_", use);
        terms_.read_type(*types.back());
      }
    } while (in_.accept(','));
    in_.expect('=');
    const Term* definition = terms_.read_value(use);
    in_.blame(begin);
    if (names.size() > 1 && (definition->kind != Term::Kind::Call || definition->is_optional))
      fail("only a plain operator can have several results");
    std::vector<size_t> slots;
    slots.reserve(names.size());
    for (const std::string& name : names) slots.push_back(terms_.define(name, use));
    for (size_t i = 0; i < slots.size(); ++i) {
      Variable& variable = rule_.variables[slots[i]];
      variable.definition = definition;
      if (slots.size() > 1) variable.siblings = slots;
      if (!types[i]) continue;
      variable.dtype = rule_.variables[*types[i]].dtype;
      variable.shape = rule_.variables[*types[i]].shape;
    }
  }

  // Notes what a result can be made by, and gives whether that is always an operator.
  bool find_first_ops(const Term& term, std::set<std::string, std::less<>>& ops,
                      std::set<const Term*>& seen) const {
    if (!seen.insert(&term).second) return true;
    const auto inside = [&](const Term* each) { return find_first_ops(*each, ops, seen); };
    if (term.kind == Term::Kind::Choice) return std::ranges::all_of(term.operands, inside);
    if (term.kind == Term::Kind::Variable) {
      const Term* definition = rule_.variables[*term.slot].definition;
      return definition != nullptr && inside(definition);
    }
    if (term.kind != Term::Kind::Call) return false;
    ops.insert(term.name);
    return !term.is_optional || inside(term.operands[0]);
  }

  void find_slots(const Term* term, std::set<size_t>& slots) const {
    if (term == nullptr) return;
    for (const Term* operand : term->operands) find_slots(operand, slots);
    for (const auto& attr : term->attrs) find_slots(attr.second, slots);
    if (!term->slot || !slots.insert(*term->slot).second) return;
    const Variable& variable = rule_.variables[*term->slot];
    slots.insert(variable.siblings.begin(), variable.siblings.end());
    for (const Term* part : {variable.definition, variable.dtype, variable.shape})
      find_slots(part, slots);
  }

  void check_pattern() {
    std::set<size_t> reached;
    for (const Term* result : rule_.pattern) {
      in_.blame(result->begin);
      const bool is_first = result == rule_.pattern.front();
      std::set<std::string, std::less<>> others;
      std::set<const Term*> seen;
      if (!find_first_ops(*result, is_first ? rule_.first_ops : others, seen))
        fail("a result of a pattern must come from an operator");
      std::set<size_t> own;
      find_slots(result, own);
      const auto is_shared = [&](size_t slot) {
        return reached.contains(slot) && rule_.variables[slot].role == Variable::Role::Value;
      };
      if (!is_first && std::ranges::none_of(own, is_shared))
        fail("this result shares no value with those before it");
      reached.merge(own);
    }
    in_.blame(rule_.position);
    for (size_t slot = 0; slot < rule_.variables.size(); ++slot) {
      const Variable& variable = rule_.variables[slot];
      if (variable.is_in_pattern && variable.name != "_" && !reached.contains(slot))
        fail("no result of the pattern depends on '", variable.name, "'");
    }
  }

  Scanner& in_;
  Rule& rule_;
  TermReader terms_;
};

// Takes ":NUMBER" off the end.
std::optional<size_t> last_number(std::string_view& words) {
  const size_t colon = words.rfind(':');
  size_t number = 0;
  if (colon == words.npos) return std::nullopt;
  const auto [end, error] = std::from_chars(words.data() + colon + 1, words.end(), number);
  if (end != words.end() || error != std::errc() || number == 0) return std::nullopt;
  words = words.substr(0, colon);
  return number;
}

}  // namespace

std::string RuleSource::place(size_t offset) const {
  Scanner in(this->text);
  in.blame(offset);
  const std::string own = ':' + in.location();
  std::string_view inner = own;
  std::string_view outer = origin;
  const size_t column = *last_number(inner);
  const size_t line = *last_number(inner);
  const std::optional<size_t> first_column = last_number(outer);
  const std::optional<size_t> first_line = last_number(outer);
  if (!first_column || !first_line) return origin + own;
  return fusewright::text(outer, ':', *first_line + line - 1, ':', *first_column + column - 1);
}

std::vector<RuleRef> parse_rules(std::string_view words, const std::string& origin) {
  if (words.size() > kLargestRuleText)
    fail(origin, ": the rules exceed the limit of ", kLargestRuleText >> 20, " MiB");
  if (words.starts_with("\xFF\xFE") || words.starts_with("\xFE\xFF") ||
      words.find('\0') != words.npos)
    fail(origin, ":1:1: this is UTF-16 or binary data, but rules are UTF-8 text");
  if (words.starts_with("\xEF\xBB\xBF")) words.remove_prefix(3);
  const auto source = std::make_shared<const RuleSource>(RuleSource{std::string(words), origin});
  Scanner in(source->text);
  std::vector<RuleRef> rules;
  try {
    while (!in.at_end()) {
      if (in.accept('\n')) continue;
      const auto rule = std::make_shared<Rule>(Rule{source, in.position()});
      if (in.accept_word("recipe")) {
        RuleParser(in, *rule).read_recipe();
      } else if (in.accept_word("rule")) {
        RuleParser(in, *rule).read_rule();
      } else {
        in.fail_expecting(rules.empty() ? "'rule' or 'recipe'" : "a clause, 'rule' or 'recipe'");
      }
      rules.push_back(rule);
    }
  } catch (const Error& error) {
    fail(source->place(in.blamed()), ": ", error.what());
  }
  return rules;
}

}  // namespace fusewright::core
