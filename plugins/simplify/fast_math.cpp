// Identities of real numbers that floats break: by rounding, overflow, NaN or the sign of zero.
// Those that need only a ring still hold for integers that wrap.
#include <cmath>

#include "rewriter.hpp"

namespace fusewright::simplify {
namespace {

Value zero_operand(const Site& site) {
  if (site.is("Sub")) return number_of(site.operand(1)) == 0 ? site.operand(0) : Value();
  return either_order(site, [&](Value x, Value zero) {
    if (number_of(zero) != 0) return Value();
    return site.is("Add") ? x : zero;
  });
}

Value with_itself(const Site& site) {
  if (site.operand(0) != site.operand(1)) return {};
  return site.number(is_one_of(site.node.op(), "Sub Less") ? 0 : 1);
}

// x - c becomes x + (-c), where it can then merge with another constant.
Value subtract_constant(const Site& site) {
  const Value x = site.operand(0);
  if (!tensor_of(site.operand(1)) || !site.only_from(x, "Add Sub")) return {};
  const Node inner = *x.producer();
  if (!tensor_of(inner.input(0)) && !tensor_of(inner.input(1))) return {};
  const Value opposite = -site.operand(1);
  return x + opposite;
}

// (x op a) op b is x op (a op b). One of the two is a single number, so no constant grows.
Value merge_constants(const Site& site) {
  return either_order(site, [&](Value partial, Value b) {
    const Node inner = site.only_from(partial, site.is("Add") ? "Add Sub" : "Mul");
    if (!inner || !tensor_of(b)) return Value();
    const bool is_second = bool(tensor_of(inner.input(1)));
    const Value a = inner.input(is_second ? 1 : 0);
    const Value x = inner.input(is_second ? 0 : 1);
    if (!tensor_of(a) || (!has_one_element(a) && !has_one_element(b))) return Value();
    if (inner.op() == "Sub") return is_second ? x + (b - a) : (a + b) - x;
    return with_operands(site.node, {x, with_operands(site.node, {a, b})});
  });
}

// a * c - b * c is (a - b) * c, with c on either side of either product.
Value common_factor(const Site& site) {
  const Node left = site.only_from(site.operand(0), "Mul");
  const Node right = site.only_from(site.operand(1), "Mul");
  if (!left || !right) return {};
  for (const size_t i : {0, 1}) {
    for (const size_t j : {0, 1}) {
      if (left.input(i) != right.input(j)) continue;
      return with_operands(site.node, {left.input(1 - i), right.input(1 - j)}) * left.input(i);
    }
  }
  return {};
}

Value divide_by_constant(const Site& site) {
  const std::optional<double> divisor = number_of(site.operand(1));
  if (!divisor || !is_float(site.dtype())) return {};
  const double reciprocal = Tensor::scalar(site.dtype(), 1 / *divisor).get_float(0);
  // A reciprocal that overflows or is subnormal would be far from the quotient.
  const double precision = is_half(site.dtype()) ? 0x1p-8 : 0x1p-23;
  return std::abs(reciprocal * *divisor - 1) <= precision ? site.operand(0) * reciprocal : Value();
}

Value merge_divisions(const Site& site) {
  if (!is_float(site.dtype())) return {};
  const Value a = site.operand(0);
  const Value b = site.operand(1);
  if (const Node above = site.only_from(a, "Div")) return above.input(0) / (above.input(1) * b);
  if (const Node below = site.only_from(b, "Div")) return (a * below.input(1)) / below.input(0);
  return {};
}

Value divide_by_function(const Site& site) {
  const Node below = site.only_from(site.operand(1), "Sqrt Rsqrt Exp");
  if (!below) return {};
  const Value x = below.input(0);
  if (below.op() == "Exp") return site.operand(0) * apply("Exp", -x);
  return site.operand(0) * apply(below.op() == "Sqrt" ? "Rsqrt" : "Sqrt", x);
}

Value inverse_functions(const Site& site) {
  const Node inner = made_by(site.operand(0), site.is("Log") ? "Exp" : "Log");
  return inner ? inner.input(0) : Value();
}

Value log_of_root(const Site& site) {
  const Node root = site.only_from(site.operand(0), "Sqrt Rsqrt");
  return root ? apply("Log", root.input(0)) * (root.op() == "Sqrt" ? 0.5 : -0.5) : Value();
}

Value square_of_root(const Site& site) {
  const Node root = made_by(site.operand(0), "Sqrt Rsqrt");
  if (!root || site.operand(0) != site.operand(1)) return {};
  return root.op() == "Sqrt" ? root.input(0) : 1 / root.input(0);
}

Value root_of_square(const Site& site) {
  const Node square = made_by(site.operand(0), "Mul");
  return square && square.input(0) == square.input(1) ? apply("Abs", square.input(0)) : Value();
}

Value product_of_functions(const Site& site) {
  const Node a = site.only_from(site.operand(0), "Exp Sqrt Rsqrt Abs");
  const Node b = a ? site.only_from(site.operand(1), a.op()) : Node();
  if (!b) return {};
  return with_operands(a, {apply(a.op() == "Exp" ? "Add" : "Mul", a.input(0), b.input(0))});
}

Value factor_out_of_sum(const Site& site) {
  if (site.node.attrs().get_string("kind") != "sum") return {};
  // The unscaled sum of a half type would overflow on ordinary data.
  if (is_half(site.dtype())) return {};
  const Node inner = site.only_from(site.operand(0), "Neg Mul");
  if (!inner) return {};
  if (inner.op() == "Neg") return -with_operands(site.node, {inner.input(0)});
  for (const size_t i : {0, 1}) {
    const Value x = inner.input(i);
    const Tensor factor = splat_of(inner.input(1 - i));
    if (!factor || x.extents() != inner.output().extents()) continue;
    const Value sum = with_operands(site.node, {x});
    return sum * site.node.graph().constant(factor);
  }
  return {};
}

Value skip_rounding(const Site& site) {
  const Value via = site.operand(0);
  const Node first = made_by(via, "Cast");
  if (!first || !is_float(first.input(0).dtype())) return {};
  return is_float(via.dtype()) && is_float(site.dtype()) ? cast(first.input(0), site.dtype())
                                                         : Value();
}

Value float_over_itself(const Site& site) {
  return is_float(site.dtype()) ? with_itself(site) : Value();
}

}  // namespace

Rules fast_math_rules() {
  using enum Holds;
  return {
      {"zero_operand", "Add Sub Mul", ForIntegers, zero_operand},
      {"with_itself", "Sub Equal Less LessEqual", ForIntegers, with_itself},
      {"subtract_constant", "Sub", ForIntegers, subtract_constant},
      {"merge_constants", "Add Mul", ForIntegers, merge_constants},
      {"common_factor", "Add Sub", ForIntegers, common_factor},
      {"factor_out_of_sum", "Reduce", ForIntegers, factor_out_of_sum},
      {"over_itself", "Div", Never, float_over_itself},
      {"divide_by_constant", "Div", Never, divide_by_constant},
      {"merge_divisions", "Div", Never, merge_divisions},
      {"divide_by_function", "Div", Never, divide_by_function},
      {"inverse_functions", "Log Exp", Never, inverse_functions},
      {"log_of_root", "Log", Never, log_of_root},
      {"square_of_root", "Mul", Never, square_of_root},
      {"root_of_square", "Sqrt", Never, root_of_square},
      {"product_of_functions", "Mul", Never, product_of_functions},
      {"skip_rounding", "Cast", Never, skip_rounding},
  };
}

}  // namespace fusewright::simplify
