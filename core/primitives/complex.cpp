// Each node is added in a statement of its own or in a braced list, whose order C++ fixes, so that
// every compiler gives the same graph.
#include "primitives/complex.hpp"

#include <cmath>
#include <fusewright/build.hpp>
#include <limits>

#include "primitives/lanes.hpp"

namespace fusewright::core {
namespace {

struct Parts {
  Value re;
  Value im;
};

Parts parts_of(Value z) { return {apply("Real", z), apply("Imag", z)}; }
Value joined(Parts parts) { return apply("Complex", parts.re, parts.im); }

Parts part_by_part(const char* op, const Values& operands) {
  const Parts x = parts_of(operands[0]);
  const Parts y = parts_of(operands[1]);
  return {apply(op, x.re, y.re), apply(op, x.im, y.im)};
}

Value complex_product(const char* multiply, const Values& operands) {
  const auto [a, b] = parts_of(operands[0]);
  const auto [c, d] = parts_of(operands[1]);
  const Value ac = apply(multiply, a, c);
  const Value bd = apply(multiply, b, d);
  const Value ad = apply(multiply, a, d);
  const Value bc = apply(multiply, b, c);
  return joined({ac - bd, ad + bc});
}

Parts magnitudes(Parts z) { return {apply("Abs", z.re), apply("Abs", z.im)}; }

Value select_number(Value condition, double chosen, Value otherwise) {
  return select(condition, scalar_like(otherwise, chosen), otherwise);
}

// A power of two that takes `z` away from the ends of its type's range, and is otherwise 1.
Value range_scale(Parts z) {
  const bool is_single = z.re.dtype() == DType::Float32;
  const double huge = is_single ? 0x1p126 : 0x1p1022;
  const double tiny = is_single ? 0x1p-100 : 0x1p-960;
  const Parts size = magnitudes(z);
  const Value larger = apply("Max", size.re, size.im);
  const Value is_tiny = apply("Less", larger, tiny);
  const Value is_huge = apply("Less", huge, larger);
  const Value unless_huge = select_number(is_tiny, 0x1p64, scalar_like(larger, 1));
  return select_number(is_huge, 0.25, unless_huge);
}

}  // namespace

Value complex_add(const Values& operands, AttrsView /*attrs*/) {
  return joined(part_by_part("Add", operands));
}

Value complex_sub(const Values& operands, AttrsView /*attrs*/) {
  return joined(part_by_part("Sub", operands));
}

Value complex_mul(const Values& operands, AttrsView /*attrs*/) {
  return complex_product("Mul", operands);
}

Value complex_matmul(const Values& operands, AttrsView /*attrs*/) {
  return complex_product("MatMul", operands);
}

// Smith's method (1962) divides through by the divisor's larger part p, so no square overflows.
// The denominator p(1 + r²) is applied in two steps and the dividend is scaled, so no sum does.
Value complex_div(const Values& operands, AttrsView /*attrs*/) {
  const Parts dividend = parts_of(operands[0]);
  const Parts divisor = parts_of(operands[1]);
  const Parts size = magnitudes(divisor);
  const Value real_leads = apply("LessEqual", size.im, size.re);
  const auto leading_first = [real_leads](Parts z) {
    return Parts{select(real_leads, z.re, z.im), select(real_leads, z.im, z.re)};
  };
  const Value scale = range_scale(dividend);
  const auto [u, v] = leading_first({dividend.re * scale, dividend.im * scale});
  const auto [p, q] = leading_first(divisor);

  // A zero divisor gives infinities, as real division does.
  const Value is_zero = apply("Equal", p, 0.0);
  const Value r = select_number(is_zero, 0, q / p);
  const Value weight = r * r + 1;
  const Value ur = u * r;
  const Value re = u + v * r;
  const Value im_if_real_leads = v - ur;
  const Value im = select(real_leads, im_if_real_leads, ur - v);
  return joined({re / weight / p / scale, im / weight / p / scale});
}

Value complex_neg(const Values& operands, AttrsView /*attrs*/) {
  const Parts z = parts_of(operands[0]);
  return joined({-z.re, -z.im});
}

// As C's hypot: no square overflows, and an infinite part wins over a NaN.
Value complex_abs(const Values& operands, AttrsView /*attrs*/) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Parts size = magnitudes(parts_of(operands[0]));
  const Value larger = apply("Max", size.re, size.im);
  const Value ratio = apply("Min", size.re, size.im) / larger;
  const Value length = larger * apply("Sqrt", ratio * ratio + 1);
  const Value finite = select(apply("Equal", larger, 0.0), larger, length);
  const Parts infinite{apply("Equal", size.re, kInfinity), apply("Equal", size.im, kInfinity)};
  return select_number(apply("Or", infinite.re, infinite.im), kInfinity, finite);
}

Value complex_equal(const Values& operands, AttrsView /*attrs*/) {
  const Parts equal = part_by_part("Equal", operands);
  return apply("And", equal.re, equal.im);
}

Value complex_cast(const Values& operands, AttrsView attrs) {
  const Value x = operands[0];
  const DType to = attrs.get_dtype("to");
  if (x.dtype() == to) return x;
  if (!is_complex(x.dtype())) {
    const Value re = cast(x, part_type(to));
    return joined({re, scalar_like(re, 0)});
  }
  if (to != DType::Bool && !is_complex(to)) return cast(apply("Real", x), to);
  const Parts z = parts_of(x);
  const Parts converted{cast(z.re, part_type(to)), cast(z.im, part_type(to))};
  return to == DType::Bool ? apply("Or", converted.re, converted.im) : joined(converted);
}

Value complex_sum(const Values& operands, AttrsView attrs) {
  const Graph graph = operands[0].graph();
  const Parts z = parts_of(operands[0]);
  return joined({graph.add("Reduce", {z.re}, attrs), graph.add("Reduce", {z.im}, attrs)});
}

}  // namespace fusewright::core
