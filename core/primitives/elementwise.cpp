// The element-wise primitives. Floats compute in double and round; for the basic operations of
// narrower types that gives the very bits of their own arithmetic.
#include <algorithm>
#include <cstring>

#include "primitives/arithmetic.hpp"
#include "primitives/complex.hpp"
#include "primitives/primitive.hpp"
#include "primitives/strided.hpp"

namespace fusewright::core {
namespace {

// ---- Type rules ----

Extents broadcast_operands(const Signature& node) {
  Extents shape = node.operand(0).shape;
  for (size_t i = 1; i < node.operand_count(); ++i)
    shape = broadcast_together(shape, node.operand(i).shape);
  return shape;
}

Types infer_alike(const Signature& node) {
  return {{node.common_dtype(), broadcast_operands(node)}};
}

Types infer_comparison(const Signature& node) {
  node.common_dtype();
  return {{DType::Bool, broadcast_operands(node)}};
}

Types infer_real_valued(const Signature& node) {
  return {{part_type(node.operand(0).dtype), node.operand(0).shape}};
}

Types infer_select(const Signature& node) {
  return {{node.common_dtype(1), broadcast_operands(node)}};
}

Types infer_cast(const Signature& node) { return {{node.dtype("to"), node.operand(0).shape}}; }

Types infer_bit_cast(const Signature& node) {
  const DType to = node.dtype("to");
  require_type(to, kNumbers, "the result");
  if (bytes_of(to) != bytes_of(node.operand(0).dtype))
    fail("the element types ", node.operand(0).dtype, " and ", to, " differ in width");
  return {{to, node.operand(0).shape}};
}

Types infer_complex(const Signature& node) {
  const DType part = node.common_dtype();
  if (is_half(part)) fail("the element type of the parts must be float32 or float64, not ", part);
  const DType whole = part == DType::Float32 ? DType::Complex64 : DType::Complex128;
  return {{whole, broadcast_operands(node)}};
}

// ---- Evaluation ----

RowWalk walk_operands(const Evaluation& node) {
  std::vector<Ints> strides;
  for (const Tensor& operand : node.operands)
    strides.push_back(broadcast_strides(operand.shape(), node.result.shape.size()));
  return {node.result.shape, strides};
}

Tensors evaluate_by_lanes(const Evaluation& node) {
  const Elements a(node.operands.front());
  const Elements b(node.operands.back());
  const LaneKernels& kernels = node.primitive.kernels;
  const LaneKernel kernel = is_float(a.dtype())    ? kernels.floats
                            : is_signed(a.dtype()) ? kernels.signed_integers
                                                   : kernels.unsigned_integers;
  const Tensor result(node.result);
  const Elements out(result);
  RowWalk walk = walk_operands(node);
  LaneBlock second;
  int64_t row_start = 0;
  do {
    for_each_block(walk.row_length(), [&](int64_t start, std::span<Lane> lanes) {
      a.load(walk.offset(0) + start * walk.row_stride(0), walk.row_stride(0), lanes);
      if (node.operands.size() == 2) {
        b.load(walk.offset(1) + start * walk.row_stride(1), walk.row_stride(1),
               {second.data(), lanes.size()});
      }
      kernel(lanes.data(), second.data(), lanes.size(), 8 * a.width());
      round_as_computed(out.dtype(), lanes);
      out.store(row_start + start, 1, lanes);
    });
    row_start += walk.row_length();
  } while (walk.next_row());
  return {result};
}

Tensors evaluate_select(const Evaluation& node) {
  const auto* conditions = node.operands[0].data<uint8_t>();
  const std::array choices{Elements(node.operands[1]), Elements(node.operands[2])};
  const Tensor result(node.result);
  const Elements out(result);
  RowWalk walk = walk_operands(node);
  int64_t next = 0;
  do {
    for (int64_t i = 0; i < walk.row_length(); ++i) {
      const size_t chosen = conditions[walk.offset(0) + i * walk.row_stride(0)] != 0 ? 1 : 2;
      const int64_t index = walk.offset(chosen) + i * walk.row_stride(chosen);
      std::memcpy(out.at(next++), choices[chosen - 1].at(index), out.width());
    }
  } while (walk.next_row());
  return {result};
}

Tensors evaluate_cast(const Evaluation& node) {
  const Elements in(node.operands[0]);
  if (in.dtype() == node.result.dtype) return node.operands;
  const Tensor result(node.result);
  const Elements out(result);
  for_each_block(result.elements(), [&](int64_t start, std::span<Lane> lanes) {
    in.load(start, 1, lanes);
    convert_lanes(in.dtype(), out.dtype(), lanes);
    out.store(start, 1, lanes);
  });
  return {result};
}

// A copy rather than a view, so that one storage never stands for two different sets of numbers.
Tensors evaluate_bit_cast(const Evaluation& node) {
  const Tensor result(node.result);
  std::memcpy(result.data(), node.operands[0].data(), result.bytes());
  return {result};
}

// The real (0) or imaginary (1) parts of a complex tensor.
StridedView complex_part(const Tensor& whole, int64_t part) {
  Ints strides = dense_strides(whole.shape());
  for (int64_t& stride : strides) stride *= 2;
  return {whole.view({part_type(whole.dtype()), {2 * whole.elements()}}), part, strides};
}

Tensors evaluate_complex(const Evaluation& node) {
  const Shape& shape = node.result.shape;
  const Tensor result(node.result);
  for (const int64_t part : {0, 1}) {
    const Tensor& from = node.operands[part];
    copy_strided(shape, {from, 0, broadcast_strides(from.shape(), shape.size())},
                 complex_part(result, part));
  }
  return {result};
}

template <int64_t Part>
Tensors evaluate_part(const Evaluation& node) {
  return {gather_strided(node.result.shape, complex_part(node.operands[0], Part))};
}

// ---- Scalar rules ----

template <class Number>
Number lane_as(Lane lane) {
  return std::bit_cast<Number>(lane);
}

// A kernel from a rule of one or two Numbers, and for shifts the width in bits.
template <class Number, class Rule>
LaneKernel kernel_of(Rule /*rule*/) {
  return [](Lane* a, const Lane* b, size_t count, [[maybe_unused]] uint64_t bits) {
    for (size_t i = 0; i < count; ++i) {
      const auto result = [&] {
        if constexpr (std::invocable<Rule, Number>) {
          return Rule()(lane_as<Number>(a[i]));
        } else if constexpr (std::invocable<Rule, Number, Number>) {
          return Rule()(lane_as<Number>(a[i]), lane_as<Number>(b[i]));
        } else {
          return Rule()(lane_as<Number>(a[i]), b[i].u, bits);
        }
      }();
      if constexpr (std::floating_point<decltype(result)>) {
        a[i].f = result;
      } else {
        a[i].u = static_cast<uint64_t>(result);
      }
    }
  };
}

template <class OnFloats, class OnSigned, class OnUnsigned>
LaneKernels by_kind(OnFloats floats, OnSigned signed_integers, OnUnsigned unsigned_integers) {
  return {kernel_of<double>(floats), kernel_of<int64_t>(signed_integers),
          kernel_of<uint64_t>(unsigned_integers)};
}

template <class Rule>
LaneKernels on_all(Rule rule) {
  return by_kind(rule, rule, rule);
}

// Signed integers go through unsigned arithmetic, which wraps and gives the same low bits.
template <class Rule>
LaneKernels on_bits(Rule rule) {
  return {nullptr, kernel_of<uint64_t>(rule), kernel_of<uint64_t>(rule)};
}

template <class Rule>
LaneKernels wrapping(Rule rule) {
  LaneKernels kernels = on_bits(rule);
  kernels.floats = kernel_of<double>(rule);
  return kernels;
}

uint64_t negated(int64_t x) { return -static_cast<uint64_t>(x); }

uint64_t wrapping_power(uint64_t base, uint64_t exponent) {
  uint64_t power = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) power *= base;
  }
  return power;
}

double stable_sigmoid(double x) {
  const double small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

// ---- The table ----

Primitive lane_primitive(const char* name, size_t arity, TypeSet types, LaneKernels kernels,
                         ComplexRecipe on_complex = nullptr,
                         Types (*infer)(const Signature&) = infer_alike) {
  return {name,  OpClass::Elementwise, {arity, arity}, types,
          infer, evaluate_by_lanes,    on_complex,     kernels};
}

template <double (*Function)(double)>
Primitive float_function(const char* name) {
  return lane_primitive(name, 1, kFloats,
                        {kernel_of<double>([](double x) { return Function(x); })});
}

std::vector<Primitive> arithmetic_primitives() {
  const LaneKernels div = by_kind([](double a, double b) { return a / b; },
                                  [](int64_t a, int64_t b) -> uint64_t {
                                    return b == 0 ? 0 : b == -1 ? negated(a) : a / b;
                                  },
                                  [](uint64_t a, uint64_t b) { return b == 0 ? 0 : a / b; });
  const LaneKernels rem =
      by_kind([](double a, double b) { return std::fmod(a, b); },
              [](int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; },
              [](uint64_t a, uint64_t b) { return b == 0 ? 0 : a % b; });
  const LaneKernels pow = by_kind(
      [](double a, double b) { return std::pow(a, b); },
      [](int64_t a, int64_t b) { return b < 0 && a != 1 && a != -1 ? 0 : wrapping_power(a, b); },
      [](uint64_t a, uint64_t b) { return wrapping_power(a, b); });
  const auto larger = [](auto a, auto b) { return std::max(a, b); };
  const auto smaller = [](auto a, auto b) { return std::min(a, b); };
  const LaneKernels max =
      by_kind([](double a, double b) { return float_max(a, b); }, larger, larger);
  const LaneKernels min =
      by_kind([](double a, double b) { return float_min(a, b); }, smaller, smaller);
  const LaneKernels abs = by_kind([](double x) { return std::abs(x); },
                                  [](int64_t x) -> uint64_t { return x < 0 ? negated(x) : x; },
                                  [](uint64_t x) { return x; });
  const LaneKernels sign = by_kind(
      [](double x) { return std::abs(x) > 0 ? std::copysign(1.0, x) : x; },
      [](int64_t x) { return std::clamp<int64_t>(x, -1, 1); }, [](uint64_t x) { return x != 0; });
  const LaneKernel atan2 = kernel_of<double>([](double y, double x) { return std::atan2(y, x); });
  return {
      lane_primitive("Add", 2, kNumbers, wrapping(std::plus()), complex_add),
      lane_primitive("Sub", 2, kNumbers, wrapping(std::minus()), complex_sub),
      lane_primitive("Mul", 2, kNumbers, wrapping(std::multiplies()), complex_mul),
      lane_primitive("Div", 2, kNumbers, div, complex_div),
      lane_primitive("Rem", 2, kNumbers, rem),
      lane_primitive("Pow", 2, kNumbers, pow),
      lane_primitive("Max", 2, kOrdered, max),
      lane_primitive("Min", 2, kOrdered, min),
      lane_primitive("Atan2", 2, kFloats, {atan2}),
      lane_primitive("Neg", 1, kNumbers, wrapping(std::negate()), complex_neg),
      lane_primitive("Abs", 1, kNumbers, abs, complex_abs, infer_real_valued),
      lane_primitive("Sign", 1, kNumbers, sign),
  };
}

double reciprocal_sqrt(double x) { return 1 / std::sqrt(x); }

std::vector<Primitive> function_primitives() {
  return {
      float_function<::floor>("Floor"),
      float_function<::ceil>("Ceil"),
      float_function<::roundeven>("Round"),
      float_function<::sqrt>("Sqrt"),
      float_function<reciprocal_sqrt>("Rsqrt"),
      float_function<::exp>("Exp"),
      float_function<::expm1>("Expm1"),
      float_function<::log>("Log"),
      float_function<::log1p>("Log1p"),
      float_function<stable_sigmoid>("Sigmoid"),
      float_function<::erf>("Erf"),
      float_function<::erfc>("Erfc"),
      float_function<::sin>("Sin"),
      float_function<::cos>("Cos"),
      float_function<::tan>("Tan"),
      float_function<::asin>("Asin"),
      float_function<::acos>("Acos"),
      float_function<::atan>("Atan"),
      float_function<::sinh>("Sinh"),
      float_function<::cosh>("Cosh"),
      float_function<::tanh>("Tanh"),
      float_function<::asinh>("Asinh"),
      float_function<::acosh>("Acosh"),
      float_function<::atanh>("Atanh"),
  };
}

std::vector<Primitive> logic_primitives() {
  constexpr TypeSet kBits = kIntegers | kBool;
  const LaneKernels left = on_bits(
      [](uint64_t x, uint64_t count, uint64_t bits) { return count < bits ? x << count : 0; });
  const LaneKernels right{nullptr, kernel_of<int64_t>([](int64_t x, uint64_t count, uint64_t bits) {
                            return x >> std::min(count, bits - 1);
                          }),
                          kernel_of<uint64_t>([](uint64_t x, uint64_t count, uint64_t bits) {
                            return count < bits ? x >> count : 0;
                          })};
  return {
      lane_primitive("And", 2, kBits, on_bits(std::bit_and())),
      lane_primitive("Or", 2, kBits, on_bits(std::bit_or())),
      lane_primitive("Xor", 2, kBits, on_bits(std::bit_xor())),
      lane_primitive("Not", 1, kBits, on_bits(std::bit_not())),
      lane_primitive("ShiftLeft", 2, kIntegers, left),
      lane_primitive("ShiftRight", 2, kIntegers, right),
      lane_primitive("Equal", 2, kOrdered, on_all(std::equal_to()), complex_equal,
                     infer_comparison),
      lane_primitive("Less", 2, kOrdered, on_all(std::less()), nullptr, infer_comparison),
      lane_primitive("LessEqual", 2, kOrdered, on_all(std::less_equal()), nullptr,
                     infer_comparison),
  };
}

}  // namespace

std::vector<Primitive> elementwise_primitives() {
  constexpr OpClass kClass = OpClass::Elementwise;
  std::vector<Primitive> all{
      {"Select", kClass, {3, 3}, kBool, infer_select, evaluate_select},
      {"Cast", kClass, {1, 1}, kOrdered, infer_cast, evaluate_cast, complex_cast},
      {"BitCast", kClass, {1, 1}, kNumbers, infer_bit_cast, evaluate_bit_cast},
      {"Complex", kClass, {2, 2}, kFloats, infer_complex, evaluate_complex},
      {"Real", kClass, {1, 1}, kComplex, infer_real_valued, evaluate_part<0>},
      {"Imag", kClass, {1, 1}, kComplex, infer_real_valued, evaluate_part<1>},
  };
  for (const auto& family : {arithmetic_primitives(), function_primitives(), logic_primitives()})
    all.insert(all.end(), family.begin(), family.end());
  return all;
}

}  // namespace fusewright::core
