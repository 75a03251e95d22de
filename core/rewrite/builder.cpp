#include "rewrite/builder.hpp"

#include <algorithm>
#include <cmath>
#include <fusewright/build.hpp>

namespace fusewright::core {
namespace {

double number_in(const Datum& datum) {
  const std::optional<double> number = real_number(datum);
  if (!number) fail(datum_text(datum), " is not a fixed number");
  return *number;
}

bool are_equal(const Datum& a, const Datum& b) {
  const auto* first = std::get_if<std::string>(&a);
  const auto* second = std::get_if<std::string>(&b);
  if (first != nullptr && second != nullptr && fw_dtype_from_name(first->c_str()) != 0)
    return is_of_types(dtype_named(*first), *second);
  return real_number(a) && real_number(b) ? real_number(a) == real_number(b) : same_datum(a, b);
}

bool provably_differ(const Extents& a, const Extents& b) {
  return !std::ranges::equal(a, b, [](Extent x, Extent y) { return !provably(unequal(x, y)); });
}

std::optional<Datum> calculate_extents(std::string_view op, Extent a, Extent b) {
  static const std::map<std::string_view, fw_extent_op> arithmetic{
      {"Add", FW_EXTENT_ADD},           {"Sub", FW_EXTENT_SUB},
      {"Mul", FW_EXTENT_MUL},           {"FloorDiv", FW_EXTENT_FLOOR_DIV},
      {"min", FW_EXTENT_MIN},           {"max", FW_EXTENT_MAX},
      {"FloorMod", FW_EXTENT_FLOOR_MOD}};
  if (const auto found = arithmetic.find(op); found != arithmetic.end())
    return a.apply(found->second, b);
  if (op == "Div") return a.divided_by(b);
  if (op == "==" || op == "!=") return provably(op == "==" ? equal(a, b) : unequal(a, b));
  if (op[0] == '>') std::swap(a, b);
  return provably(op.size() == 1 ? a < b : a <= b);
}

}  // namespace

Datum calculate(std::string_view op, const Datum& a, const Datum& b) {
  if (std::holds_alternative<Extent>(a) && std::holds_alternative<Extent>(b)) {
    if (auto exact = calculate_extents(op, std::get<Extent>(a), std::get<Extent>(b))) return *exact;
  }
  if (op == "!=" && std::holds_alternative<Extents>(a) && std::holds_alternative<Extents>(b))
    return provably_differ(std::get<Extents>(a), std::get<Extents>(b));
  if (op == "==" || op == "!=") return are_equal(a, b) == (op == "==");
  const double x = number_in(a);
  const double y = number_in(b);
  if (op[0] == '<') return op.size() == 1 ? x < y : x <= y;
  if (op[0] == '>') return op.size() == 1 ? x > y : x >= y;
  if (op == "Add" || op == "Sub") return op == "Add" ? x + y : x - y;
  if (op == "min" || op == "max") return op == "min" ? std::min(x, y) : std::max(x, y);
  if (op == "Mul") return x * y;
  return op == "FloorMod" ? x - y * std::floor(x / y) : x / y;
}

Datum Builder::evaluate(const Term& term) {
  switch (term.kind) {
    case Term::Kind::Literal: return term.literal;
    case Term::Kind::List: return evaluate_list(term);
    case Term::Kind::Choice: return evaluate_choice(term);
    case Term::Kind::Call: return term.is_optional ? evaluate_optional(term) : evaluate_call(term);
    case Term::Kind::Function: return evaluate_function(term);
    default: return term.slot ? evaluate_variable(term) : evaluate_unbound(term);
  }
}

Datum Builder::evaluate_unbound(const Term& term) {
  if (!term.slot) fail("'", rule_.spelling(term), "' has no value");
  const Variable& variable = rule_.variables[*term.slot];
  if (variable.is_in_pattern) throw Unbound{*term.slot};
  return evaluate(*variable.definition);
}

Datum Builder::evaluate_variable(const Term& term) {
  if (bindings_[*term.slot].index() != 0) return bindings_[*term.slot];
  Datum found = evaluate_unbound(term);
  const std::vector<size_t>& siblings = rule_.variables[*term.slot].siblings;
  if (siblings.empty()) return bindings_[*term.slot] = std::move(found);
  const Node node = value_of(found, usual_).producer().value();
  if (node.output_count() < siblings.size())
    fail(node.op(), " has ", node.output_count(), " results, not ", siblings.size());
  for (size_t i = 0; i < siblings.size(); ++i) bindings_[siblings[i]] = node.output(i);
  return bindings_[*term.slot];
}

Datum Builder::evaluate_list(const Term& list) {
  std::vector<Datum> items;
  for (const Term* item : list.operands) {
    const Datum found = evaluate(*item);
    const auto* more = std::get_if<Extents>(&found);
    if (more != nullptr) items.insert(items.end(), more->begin(), more->end());
    if (more == nullptr) items.push_back(found);
  }
  const auto all_are = [&]<class T>(std::vector<T>& typed) {
    for (const Datum& item : items) {
      if (const T* one = std::get_if<T>(&item)) typed.push_back(*one);
    }
    return typed.size() == items.size();
  };
  if (Extents extents; all_are(extents)) return extents;
  if (std::vector<std::string> strings; all_are(strings)) return strings;
  std::vector<double> numbers(items.size());
  std::ranges::transform(items, numbers.begin(), number_in);
  return numbers;
}

Datum Builder::evaluate_function(const Term& term) {
  const Datum first = evaluate(*term.operands[0]);
  const std::string& name = term.name;
  if (name == "Neg") return calculate("Mul", Extent(-1), first);
  if (name == "sqrt") return std::sqrt(number_in(first));
  if (name == "not") return same_datum(first, false);
  if (term.is_infix || name == "min" || name == "max")
    return calculate(name, first, evaluate(*term.operands[1]));
  if (!std::holds_alternative<Value>(first)) fail(name, "() needs a value");
  const Value value = std::get<Value>(first);
  if (name == "rank") return Extent(value.rank());
  if (name == "shape") return value.extents();
  if (name == "dtype") return std::string(name_of(value.dtype()));
  if (name == "elements") return product_of(value.extents());
  if (name == "uses") return Extent(static_cast<int64_t>(value.use_count()));
  if (name == "constant") return value.producer("Constant").has_value();
  const double axis = number_in(evaluate(*term.operands[1]));
  const auto rank = static_cast<double>(value.rank());
  const bool is_in_range = axis >= -rank && axis < rank;
  if (!is_in_range) fail("axis ", axis, " is out of range for rank ", rank);
  return value.extent(static_cast<int64_t>(axis));
}

Datum Builder::evaluate_choice(const Term& choice) {
  for (size_t i = 0;; ++i) {
    try {
      Datum found = evaluate(*choice.operands[i]);
      if (!std::holds_alternative<Absent>(found) || i + 1 == choice.operands.size()) return found;
    } catch (const Unbound&) {
      if (i + 1 == choice.operands.size()) throw;
    }
  }
}

Datum Builder::evaluate_optional(const Term& call) {
  try {
    return evaluate_call(call);
  } catch (const Unbound&) {
    return evaluate(*call.operands[0]);
  }
}

Datum Builder::evaluate_operand(const Term& call, const std::vector<Datum>& earlier) {
  const Term& operand = *call.operands[earlier.size()];
  const bool is_left_out = operand.kind == Term::Kind::Variable && operand.is_optional &&
                           rule_.variables[*operand.slot].is_in_pattern &&
                           bindings_[*operand.slot].index() == 0;
  return is_left_out ? Absent() : evaluate(operand);
}

Attrs Builder::evaluate_attrs(const Term& call, const Values& /*operands*/) {
  Attrs attrs;
  for (const auto& [name, term] : call.attrs) write_attr(attrs, name.c_str(), evaluate(*term));
  return attrs;
}

Datum Builder::evaluate_call(const Term& call) {
  std::vector<Datum> given;
  while (given.size() < call.operands.size()) given.push_back(evaluate_operand(call, given));
  std::erase_if(given, [](const Datum& each) { return std::holds_alternative<Absent>(each); });
  const auto is_value = [](const Datum& each) { return std::holds_alternative<Value>(each); };
  if (call.is_infix && !given.empty() &&
      std::ranges::all_of(given, [](const Datum& each) { return real_number(each).has_value(); }))
    return given.size() == 1 ? calculate("Mul", -1.0, given[0])
                             : calculate(call.name, given[0], given[1]);

  const size_t first_alike = call.name == "Select" && !given.empty() ? 1 : 0;
  const auto like = std::find_if(given.begin() + first_alike, given.end(), is_value);
  const DType dtype = like != given.end() ? std::get<Value>(*like).dtype() : usual_;
  Values operands;
  for (const Datum& each : given) {
    const bool is_index = operands.size() == 1 && (call.name == "Gather" || call.name == "Scatter");
    const DType other = is_index ? DType::Int64 : dtype;
    operands.push_back(value_of(each, operands.size() < first_alike ? DType::Bool : other));
  }
  return graph_.add(call.name, operands, evaluate_attrs(call, operands));
}

Value Builder::value_of(const Datum& datum, DType dtype) const {
  if (const auto* value = std::get_if<Value>(&datum)) return *value;
  if (const auto* tensor = std::get_if<Tensor>(&datum)) return graph_.constant(*tensor);
  const auto* extent = std::get_if<Extent>(&datum);
  if (extent != nullptr && !extent->number()) return cast(graph_.extent_value(*extent), dtype);
  const Tensor scalar(Type{dtype, {}});
  if (extent != nullptr) {
    scalar.set_int(0, extent->hint());
  } else if (const auto* flag = std::get_if<bool>(&datum)) {
    scalar.set_int(0, *flag ? 1 : 0);
  } else {
    scalar.set_float(0, number_in(datum));
    if (is_integer(dtype) && std::isfinite(number_in(datum)) &&
        scalar.get_float(0) != number_in(datum))
      fail(number_in(datum), " is not a value of ", dtype);
  }
  return graph_.constant(scalar);
}

}  // namespace fusewright::core
