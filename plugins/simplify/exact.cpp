// Identities that keep every bit of every result, except which NaN it is.
#include <cmath>
#include <limits>

#include "rewriter.hpp"

namespace fusewright::simplify {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Whether `value` is everywhere what `number` converts to. The infinities stand for an integer
// type's limits, and the two zeros differ.
bool is_everywhere(Value value, double number) {
  const Tensor splat = splat_of(value);
  if (!splat) return false;
  if (value.dtype() == DType::Bool) return (splat.get_int(0) != 0) == (number > 0);
  if (!is_float(value.dtype()))
    return splat.get_int(0) == Tensor::scalar(value.dtype(), number).get_int(0);
  const double found = splat.get_float(0);
  return found == number && std::signbit(found) == std::signbit(number);
}

bool has_every_bit(Value value) {
  return is_everywhere(value, is_signed(value.dtype()) ? -1 : kInfinity);
}

bool is_neutral_for(std::string_view op, Value value) {
  if (op == "Add") return is_everywhere(value, -0.0);  // -0 + +0 is +0, so +0 is not neutral.
  if (op == "Max") return is_everywhere(value, -kInfinity);
  if (op == "Min") return is_everywhere(value, kInfinity);
  if (op == "And") return has_every_bit(value);
  return is_everywhere(value, is_one_of(op, "Mul Div") ? 1.0 : 0.0);
}

Value neutral_operand(const Site& site) {
  const std::string_view op = site.node.op();
  if (is_neutral_for(op, site.operand(1))) return site.operand(0);
  const bool commutes = is_one_of(op, "Add Mul Max Min And Or Xor");
  return commutes && is_neutral_for(op, site.operand(0)) ? site.operand(1) : Value();
}

Value absorbing_operand(const Site& site) {
  return either_order(site, [&](Value, Value bits) {
    const bool absorbs = site.is("Or") ? has_every_bit(bits) : is_everywhere(bits, 0);
    return absorbs ? bits : Value();
  });
}

Value to_negation(const Site& site) {
  const Value a = site.operand(0);
  const Value b = site.operand(1);
  if (site.is("Sub")) return is_everywhere(a, -0.0) ? -b : Value();
  if (number_of(b) == -1) return -a;
  return site.is("Mul") && number_of(a) == -1 ? -b : Value();
}

Value cancel_signs(const Site& site) {
  if (site.is("Div") && !is_float(site.dtype())) return {};  // The lowest integer has no opposite.
  const Node a = made_by(site.operand(0), "Neg");
  const Node b = made_by(site.operand(1), "Neg");
  if (a && b) return with_operands(site.node, {a.input(0), b.input(0)});
  if (a && splat_of(site.operand(1)))
    return with_operands(site.node, {a.input(0), -site.operand(1)});
  if (b && splat_of(site.operand(0)))
    return with_operands(site.node, {-site.operand(0), b.input(0)});
  return {};
}

Value divide_by_power_of_two(const Site& site) {
  const std::optional<double> divisor = number_of(site.operand(1));
  if (!divisor || !is_float(site.dtype())) return {};
  int exponent = 0;
  if (std::abs(std::frexp(*divisor, &exponent)) != 0.5) return {};
  const double reciprocal = 1 / *divisor;
  if (!std::isfinite(reciprocal) || !is_exact_in(site.dtype(), reciprocal)) return {};
  return site.operand(0) * reciprocal;
}

Value simplify_select(const Site& site) {
  const Value condition = site.operand(0);
  const Value chosen = site.operand(1);
  const Value otherwise = site.operand(2);
  if (chosen == otherwise) return chosen;
  if (const auto known = number_of(condition)) return *known != 0 ? chosen : otherwise;
  if (const Node inverse = made_by(condition, "Not"))
    return select(inverse.input(0), otherwise, chosen);
  const bool is_condition =
      site.dtype() == DType::Bool && number_of(chosen) == 1 && number_of(otherwise) == 0;
  return is_condition ? condition : Value();
}

Value merge_casts(const Site& site) {
  const Value via = site.operand(0);
  if (via.dtype() == site.dtype()) return via;
  const Node first = made_by(via, site.node.op());
  if (!first) return {};
  const Value x = first.input(0);
  if (site.is("BitCast")) return with_operands(site.node, {x});
  if (!holds_every_value(via.dtype(), x.dtype())) return {};
  // From a float an integer saturates, where from another integer it would wrap.
  const bool saturates = is_integer(x.dtype()) && is_float(via.dtype()) && is_integer(site.dtype());
  if (saturates && !holds_every_value(site.dtype(), x.dtype())) return {};
  return cast(x, site.dtype());
}

Value part_of_complex(const Site& site) {
  const Node whole = made_by(site.operand(0), "Complex");
  return whole ? whole.input(site.is("Real") ? 0 : 1) : Value();
}

}  // namespace

Rules exact_rules() {
  using enum Holds;
  return {
      {"neutral_operand", "Add Sub Mul Div Max Min And Or Xor ShiftLeft ShiftRight", Always,
       neutral_operand},
      {"absorbing_operand", "And Or", Always, absorbing_operand},
      {"same_operands", "Max Min And Or Xor", Always, nullptr},
      {"to_negation", "Sub Mul Div", Always, to_negation},
      {"add_negation", "Add Sub", Always, nullptr},
      {"cancel_signs", "Mul Div", Always, cancel_signs},
      {"undo_twice", "Neg Not", Always, nullptr},
      {"already_done", "Abs Sign Floor Ceil Round", Always, nullptr},
      {"sign_is_unread", "Abs Mul", Always, nullptr},
      {"divide_by_power_of_two", "Div", Always, divide_by_power_of_two},
      {"known_select", "Select", Always, simplify_select},
      {"merge_casts", "Cast BitCast", Always, merge_casts},
      {"part_of_complex", "Real Imag", Always, part_of_complex},
      {"complex_of_parts", "Complex", Always, nullptr},
  };
}

}  // namespace fusewright::simplify
