#include "rewrite/term_reader.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "common/spelling.hpp"
#include "rewrite/builder.hpp"

namespace fusewright::core {
namespace {

using Kind = Term::Kind;
using Role = Variable::Role;

const std::map<std::string, size_t, std::less<>>& functions_with_arity() {
  static const std::map<std::string, size_t, std::less<>> table{
      {"constant", 1}, {"dtype", 1}, {"elements", 1}, {"extent", 2}, {"max", 2},
      {"min", 2},      {"rank", 1},  {"shape", 1},    {"sqrt", 1},   {"uses", 1}};
  return table;
}

bool is_number_term(const Term& term) {
  return term.kind == Kind::Literal && term.tolerance == 0 && real_number(term.literal);
}

std::optional<Datum> literal_word(const std::string& word) {
  if (word == "true" || word == "false") return word == "true";
  if (word == "inf") return HUGE_VAL;
  if (word == "nan") return std::nan("");
  return std::nullopt;
}

}  // namespace

Term& TermReader::add_term(Kind kind, size_t begin) {
  if (rule_.terms.size() == kMostTermsInARule)
    fail("this rule exceeds the limit of ", kMostTermsInARule, " terms");
  return rule_.terms.emplace_back(Term{.kind = kind, .begin = begin});
}

const Term* TermReader::finish(Term& term) {
  term.end = term.begin + in_.since(term.begin).size();
  return &term;
}

bool TermReader::at_arrow() { return in_.starts_with("->") || in_.starts_with("\xE2\x86\x92"); }

bool TermReader::accept_dots() { return in_.accept_text("..."); }

size_t TermReader::slot_of(const std::string& name, Role role, Use use) {
  const auto found = slots_.find(name);
  if (found != slots_.end()) return found->second;
  if (use != Use::Pattern) {
    Names known;
    for (const auto& each : slots_) known.push_back(each.first);
    fail("'", name, "' is not a variable of the pattern", suggestion(name, known));
  }
  rule_.variables.push_back({name, role});
  return slots_[name] = rule_.variables.size() - 1;
}

size_t TermReader::define(const std::string& name, Use use) {
  const auto found = slots_.find(name);
  if (found != slots_.end() &&
      (use == Use::Pattern || !rule_.variables[found->second].is_in_pattern))
    fail("'", name, "' is defined twice, or after its use");
  if (rule_.variables.size() >= kMostTermsInARule)
    fail("this rule exceeds the limit of ", kMostTermsInARule, " terms");
  rule_.variables.push_back({name, Role::Value, use == Use::Pattern});
  if (name != "_") slots_[name] = rule_.variables.size() - 1;
  return rule_.variables.size() - 1;
}

const Term* TermReader::read_value(Use use) { return read_choice({use, Place::Operand}); }

const Term* TermReader::read_condition() {
  const Context context{Use::Replacement, Place::Condition};
  const size_t begin = in_.position();
  const bool is_negated = in_.accept_word("not");
  const Term* condition = read_sum(context);
  for (const char* sign : {"==", "!=", "<=", ">=", "<", ">"}) {
    if (!in_.accept_text(sign)) continue;
    condition = binary(sign, condition, read_sum(context), context);
    break;
  }
  if (!is_negated) return condition;
  Term& negation = add_term(Kind::Function, begin);
  negation.name = "not";
  negation.operands = {condition};
  return finish(negation);
}

const Term* TermReader::binary(const std::string& op, const Term* left, const Term* right,
                               Context context) {
  Term& term = add_term(context.place == Place::Operand ? Kind::Call : Kind::Function, left->begin);
  term.name = op;
  term.is_infix = true;
  if (is_number_term(*left) && is_number_term(*right)) {
    term.kind = Kind::Literal;
    term.literal = calculate(op, left->literal, right->literal);
  } else {
    term.operands = {left, right};
  }
  return finish(term);
}

const Term* TermReader::read_choice(Context context) {
  if (++depth_ > kDeepestRuleBrackets)
    fail("this rule exceeds the limit of ", kDeepestRuleBrackets, " nested brackets");
  const Term* first = read_sum(context);
  if (in_.peek() == '|') {
    Term& choice = add_term(Kind::Choice, first->begin);
    choice.operands = {first};
    while (in_.accept('|')) choice.operands.push_back(read_sum(context));
    first = finish(choice);
  }
  --depth_;
  return first;
}

const Term* TermReader::read_sum(Context context) {
  const Term* sum = read_product(context);
  while ((in_.peek() == '+' || in_.peek() == '-') && !at_arrow()) {
    const char* op = in_.peek() == '+' ? "Add" : "Sub";
    in_.accept(in_.peek());
    sum = binary(op, sum, read_product(context), context);
  }
  return sum;
}

const Term* TermReader::read_product(Context context) {
  const Term* product = read_signed(context);
  for (;;) {
    const char sign = in_.peek();
    if (sign != '*' && sign != '/' && (sign != '%' || context.place == Place::Operand))
      return product;
    in_.expect(sign);
    // In a shape, a division rounds down as it does in the text form.
    const char* division = context.place == Place::Extent ? "FloorDiv" : "Div";
    const char* op = sign == '*' ? "Mul" : sign == '/' ? division : "FloorMod";
    product = binary(op, product, read_signed(context), context);
  }
}

const Term* TermReader::read_signed(Context context) {
  const size_t begin = in_.position();
  if (at_arrow() || !in_.accept('-')) return read_primary(context);
  if (in_.at_digit() || in_.starts_with_word("inf")) return read_number(begin, true);
  Term& negation = add_term(context.place == Place::Operand ? Kind::Call : Kind::Function, begin);
  negation.name = "Neg";
  negation.is_infix = true;
  negation.operands = {read_signed(context)};
  return finish(negation);
}

const Term* TermReader::read_number(size_t begin, bool is_negative) {
  const auto read = [this](bool negative) -> Datum {
    if (in_.accept_word("inf")) return negative ? -HUGE_VAL : HUGE_VAL;
    const std::string digits = text(negative ? "-" : "", in_.read_decimal());
    const char* end = digits.data() + digits.size();
    int64_t whole = 0;
    const auto as_integer = std::from_chars(digits.data(), end, whole);
    if (as_integer.ptr == end && as_integer.ec == std::errc() && digits != "-0")
      return Extent(whole);
    double real = 0;
    const auto as_real = std::from_chars(digits.data(), end, real);
    if (as_real.ptr != end || as_real.ec != std::errc()) fail("'", digits, "' is not a number");
    return real;
  };
  Term& term = add_term(Kind::Literal, begin);
  term.literal = read(is_negative);
  if (in_.accept('~')) term.tolerance = real_number(read(false)).value();
  return finish(term);
}

const Term* TermReader::read_primary(Context context) {
  const size_t begin = in_.position();
  if (in_.at_digit()) return read_number(begin, false);
  if (in_.peek() == '[' && context.place != Place::Operand) return read_list(context.use);
  if (in_.peek() == '(') {
    std::vector<const Term*> items;
    in_.read_list('(', ')', [&] { items.push_back(read_choice(context)); });
    if (items.size() != 1) fail("expected one expression in these brackets");
    Term& bracketed = add_term(items[0]->kind, begin);
    bracketed = *items[0];
    bracketed.begin = begin;
    return finish(bracketed);
  }
  if (in_.peek() == '"' && context.place != Place::Operand) {
    Term& string = add_term(Kind::Literal, begin);
    string.literal = in_.read_name("a string");
    return finish(string);
  }
  return read_named(context);
}

const Term* TermReader::read_named(Context context) {
  Term& term = add_term(Kind::Variable, in_.position());
  const bool has_dollar = in_.accept('$');
  term.name = text(has_dollar ? "$" : "", in_.read_name("a name, a number or an operator"));
  term.is_optional = in_.accept('?');
  if (in_.peek() == '(' && !has_dollar) return read_call(term, context);
  const bool is_known = has_dollar || slots_.contains(term.name);
  const bool is_word = context.place == Place::Attribute ||
                       (context.place == Place::Condition && names_types(term.name));
  in_.blame(term.begin);
  if (term.name == "_") {
    if (context.use != Use::Pattern) fail("'_' can only stand in a pattern");
    term.kind = Kind::Anything;
  } else if (const std::optional<Datum> literal = literal_word(term.name)) {
    term.kind = Kind::Literal;
    term.literal = *literal;
  } else if (is_word && (!is_known || (!has_dollar && context.place == Place::Attribute &&
                                       rule_.variables[slots_[term.name]].role == Role::Value))) {
    term.kind = Kind::Literal;
    term.literal = term.name;
  } else {
    const bool is_value = context.place == Place::Operand && !has_dollar;
    term.slot = slot_of(term.name, is_value ? Role::Value : Role::Other, context.use);
    const bool holds_value = rule_.variables[*term.slot].role == Role::Value;
    if (context.use == Use::Pattern && holds_value != is_value)
      fail("'", term.name, "' stands both for a value and for an extent or a type");
    finish(term);
    if (context.use == Use::Pattern && is_value && in_.accept(':')) read_type(*term.slot);
    return &term;
  }
  return finish(term);
}

const Term* TermReader::read_call(Term& call, Context context) {
  const auto function = functions_with_arity().find(call.name);
  const bool is_function = function != functions_with_arity().end();
  in_.blame(call.begin);
  if (is_function && context.use == Use::Pattern && context.place == Place::Operand)
    fail(call.name, "() cannot be matched as an operand; use it after `where`");
  if (!is_function && context.place != Place::Operand) {
    Names known;
    for (const auto& each : functions_with_arity()) known.push_back(each.first);
    fail("unknown function '", call.name, "'", suggestion(call.name, known));
  }
  call.kind = is_function ? Kind::Function : Kind::Call;
  const Context inside = is_function ? Context{Use::Replacement, Place::Condition} : context;
  in_.read_list('(', ')', [&] { call.operands.push_back(read_choice(inside)); });
  in_.blame(call.begin);
  if (is_function && call.operands.size() != function->second)
    fail("the number of arguments of ", call.name, "() must be ", function->second);
  if (call.is_optional && (is_function || call.operands.empty()))
    fail("only an operator with an operand can be optional");
  if (!is_function && in_.peek() == '{') read_attrs(context.use, call);
  return finish(call);
}

void TermReader::read_attrs(Use use, Term& call) {
  in_.read_list('{', '}', [&] {
    if (use == Use::Pattern && accept_dots()) {
      call.has_other_attrs = true;
      return;
    }
    const std::string name = in_.read_name("the name of an attribute");
    if (std::ranges::count(call.attrs, name, &decltype(call.attrs)::value_type::first) > 0)
      fail("'", name, "' is given twice");
    in_.expect(':');
    const Term* value = read_choice({use, Place::Attribute});
    call.attrs.emplace_back(name, use == Use::Pattern ? matchable(value) : value);
  });
}

const Term* TermReader::read_list(Use use) {
  Term& list = add_term(Kind::List, in_.position());
  bool has_rest = false;
  in_.read_list('[', ']', [&] {
    const size_t begin = in_.position();
    const std::string_view word = in_.read_word();
    if (word.empty() ? !accept_dots() : !word.ends_with("...")) {
      in_.rewind(begin);
      const Term* item = read_choice({use, Place::Extent});
      return list.operands.push_back(use == Use::Pattern ? matchable(item) : item);
    }
    if (use == Use::Pattern && std::exchange(has_rest, true)) fail("a list may have one '...'");
    if (use != Use::Pattern && word.empty()) fail("here '...' needs a name, such as 'batch...'");
    Term& rest = add_term(Kind::Rest, begin);
    if (!word.empty())
      rest.slot = slot_of(std::string(word.substr(0, word.size() - 3)), Role::Other, use);
    list.operands.push_back(finish(rest));
  });
  return finish(list);
}

// A formula cannot be matched until its variables are bound, so it becomes a new variable and a
// condition on that.
const Term* TermReader::matchable(const Term* term) {
  if (term->kind == Kind::Choice) {
    if (std::ranges::count(term->operands, Kind::Function, &Term::kind) > 0)
      fail("an alternative cannot be a formula");
  }
  if (term->kind != Kind::Function) return term;
  rule_.variables.push_back({.name = "", .role = Role::Other, .definition = term});
  Term& variable = add_term(Kind::Variable, term->begin);
  variable.end = term->end;
  variable.slot = rule_.variables.size() - 1;
  rule_.conditions.push_back(binary("==", &variable, term, {Use::Pattern, Place::Condition}));
  return &variable;
}

void TermReader::read_type(size_t slot) {
  if (rule_.variables[slot].dtype != nullptr || rule_.variables[slot].shape != nullptr)
    fail("'", rule_.variables[slot].name, "' is given a type twice");
  if (in_.peek() != '[') {
    Term& choice = add_term(Kind::Choice, in_.position());
    do {
      Term& one = add_term(Kind::Literal, in_.position());
      const std::string name = in_.read_name("a type, such as float32, float or T");
      if (names_types(name)) {
        one.literal = name;
      } else if (name.empty() || name[0] < 'A' || name[0] > 'Z') {
        fail("unknown element type '", name, "'; a variable for one starts with a capital");
      } else {
        one.kind = Kind::Variable;
        one.slot = slot_of(name, Role::Other, Use::Pattern);
      }
      choice.operands.push_back(finish(one));
    } while (in_.accept('|'));
    rule_.variables[slot].dtype = finish(choice);
  }
  if (in_.peek() != '[') return;
  const Term* shape = read_list(Use::Pattern);
  rule_.variables[slot].shape = shape;
}

}  // namespace fusewright::core
