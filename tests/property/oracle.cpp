#include "oracle.hpp"

#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <set>
#include <unordered_map>

namespace property {
namespace {

using fw::DType;
using fw::Tensor;
using Operands = std::vector<Bounded>;
using Names = std::set<std::string_view>;

constexpr double kUnknown = INFINITY;
// The same number, but perhaps the other zero.
constexpr double kAlmostExact = DBL_TRUE_MIN;
// What a maths function may be off by, in units of the epsilon of the type that it computes in.
constexpr double kFunctionError = 16;

struct Precision {
  double epsilon;
  double smallest;
  double largest;
};

Precision precision_of(DType dtype) {
  switch (dtype) {
    case DType::Float16: return {0x1p-10, 0x1p-24, 65504};
    case DType::BFloat16: return {0x1p-7, 0x1p-133, 0x1.FEp127};
    case DType::Float32: return {FLT_EPSILON, FLT_TRUE_MIN, FLT_MAX};
    default: return {DBL_EPSILON, DBL_TRUE_MIN, DBL_MAX};
  }
}

Precision working_precision(DType dtype) {
  return precision_of(fw::is_half(dtype) ? DType::Float32 : dtype);
}

// ---- Tensors as lists of doubles ----

std::span<double> doubles_in(const Tensor& wide) {
  return {wide.data<double>(), static_cast<size_t>(wide.bytes() / 8)};
}

template <class Element>
Tensor tabulate(const fw::Shape& shape, const Element& element, DType dtype = DType::Float64) {
  Tensor result(fw::Type{dtype, shape});
  for (int64_t i = 0, count = result.elements(); i < count; ++i) result.set_float(i, element(i));
  return result;
}

Tensor uniform_radius(const fw::Type& type, double radius) {
  Tensor result(
      fw::Type{fw::is_complex(type.dtype) ? DType::Complex128 : DType::Float64, type.shape});
  std::ranges::fill(doubles_in(result), radius);
  return result;
}

Tensor evaluate(std::string_view op, const fw::Tensors& operands, fw::AttrsView attrs) {
  const fw::OwnedGraph scratch(static_cast<fw_host*>(nullptr));
  fw::Values values;
  for (const Tensor& operand : operands) values.push_back(scratch.add_input("", operand.type()));
  return scratch.add_node(op, values, attrs).evaluate(operands)[0];
}

Tensor broadcast_to(const Tensor& x, const fw::Shape& shape) {
  return evaluate("Broadcast", {x}, fw::Attrs{{"shape", shape}});
}

bool is_exact(const Bounded& x) {
  return std::ranges::all_of(doubles_in(x.radius), [](double radius) { return radius == 0; });
}

bool same_element(const Tensor& a, const Tensor& b, int64_t i) {
  const int64_t width = fw::bytes_of(a.dtype());
  return std::memcmp(a.data<char>() + i * width, b.data<char>() + i * width, width) == 0 ||
         (std::isnan(a.get_float(i)) && std::isnan(b.get_float(i)));
}

// Gather's and Scatter's indices and Select's condition choose; they are not carried.
bool chooses(fw::Node node, size_t slot) {
  return node.op() == "Select" ? slot == 0
                               : slot == 1 && (node.op() == "Gather" || node.op() == "Scatter");
}

// The node applied to something derived from each operand that it carries.
template <class Derive>
Tensor apply_to(fw::Node node, const Operands& operands, const Derive& derive,
                const char* kind = nullptr) {
  fw::Tensors derived;
  for (size_t slot = 0; slot < operands.size(); ++slot)
    derived.push_back(chooses(node, slot) ? operands[slot].centre : derive(operands[slot]));
  const fw::Attrs attrs(node.attrs());
  if (kind != nullptr) attrs.set("kind", kind);
  return evaluate(node.op(), derived, attrs);
}

Tensor radius_of(const Bounded& x) { return x.radius; }

template <class Element>
auto elementwise(const Element& element) {
  return [element](const Bounded& x) {
    return tabulate(x.centre.shape(), [&](int64_t i) {
      return element(x.centre.get_float(i), x.radius.get_float(i));
    });
  };
}

// ---- Element-wise nodes ----

bool is_maths_function(std::string_view op) {
  static const Names names{"Pow",  "Atan2", "Rsqrt", "Exp",   "Expm1", "Log",  "Log1p", "Sigmoid",
                           "Erf",  "Erfc",  "Sin",   "Cos",   "Tan",   "Asin", "Acos",  "Atan",
                           "Sinh", "Cosh",  "Tanh",  "Asinh", "Acosh", "Atanh"};
  return names.contains(op);
}

// Whether the result moves furthest at the corners of the operands' intervals, rounding included.
bool is_bounded_by_corners(fw::Node node) {
  static const Names others{"Rem", "Pow", "Atan2", "Sin", "Cos", "Tan", "Equal", "BitCast"};
  if (node.op() == "Cast" && node.output().dtype() == DType::Bool) return false;
  return fw::is_float(node.input(0).dtype()) && !others.contains(node.op());
}

// How far the result moves as the operands move within their bounds.
Tensor spread_of(fw::Node node, const Operands& operands, const Tensor& centre) {
  const fw::Shape shape = centre.shape();
  Tensor spread = uniform_radius(centre.type(), 0);
  const std::span<double> moves = doubles_in(spread);
  if (std::ranges::all_of(operands, is_exact)) return spread;
  const bool has_corners = is_bounded_by_corners(node);
  for (size_t corner = 0; has_corners && corner < 1U << operands.size(); ++corner) {
    fw::Tensors ends;
    for (const Bounded& x : operands) {
      const double side = (corner >> ends.size() & 1) != 0 ? 1 : -1;
      const auto end = [&](int64_t i) {
        const double radius = x.radius.get_float(i);
        return radius == 0 ? x.centre.get_float(i) : x.centre.get_float(i) + side * radius;
      };
      ends.push_back(tabulate(x.centre.shape(), end, x.centre.dtype()));
    }
    const Tensor moved = node.evaluate(ends)[0];
    for (int64_t i = 0; i < std::ssize(moves); ++i) {
      if (same_element(moved, centre, i)) continue;
      const double distance = std::abs(moved.get_float(i) - centre.get_float(i)) * (1 + 1e-9);
      moves[i] = std::isnan(distance) ? kUnknown : std::max({moves[i], distance, kAlmostExact});
    }
  }
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    const Tensor values = broadcast_to(operands[slot].centre, shape);
    const Tensor radii = broadcast_to(operands[slot].radius, shape);
    const bool has_pole = (node.op() == "Div" && slot == 1) || node.op() == "Rsqrt";
    for (int64_t i = 0; i < std::ssize(moves); ++i) {
      const double radius = radii.get_float(i);
      if (radius == 0) continue;
      const bool meets_pole = has_pole && radius >= std::abs(values.get_float(i));
      if (!has_corners || meets_pole || radius == kUnknown) moves[i] = kUnknown;
    }
  }
  return spread;
}

Tensor bound_elementwise(fw::Node node, const Operands& operands, const Tensor& centre) {
  static const Names arithmetic{"Add", "Sub", "Mul", "Div"};
  const DType dtype = centre.dtype();
  const Tensor spread = spread_of(node, operands, centre);
  const Precision stored = precision_of(dtype);
  const bool is_function = is_maths_function(node.op());
  // Constants next to a sum may be folded into it, and a reciprocal may stand in for a division.
  const bool may_reround =
      arithmetic.contains(node.op()) && !std::ranges::all_of(operands, is_exact);
  return tabulate(centre.shape(), [&](int64_t i) {
    // The bits of a NaN are not promised.
    if (node.op() == "BitCast" && std::isnan(operands[0].centre.get_float(i))) return kUnknown;
    const double move = spread.get_float(i);
    const double size = std::abs(centre.get_float(i)) + move;
    if (!fw::is_float(dtype) || !std::isfinite(size) || !(is_function || may_reround)) return move;
    const double own = is_function ? kFunctionError * working_precision(dtype).epsilon : 0;
    return move + size * (own + 2 * stored.epsilon) + kFunctionError * stored.smallest;
  });
}

Tensor bound_select(fw::Node node, const Operands& operands, const Tensor& centre) {
  const Tensor unsure = evaluate("Cast", {operands[0].radius}, fw::Attrs{{"to", DType::Bool}});
  const Tensor unknown = uniform_radius(centre.type(), kUnknown);
  return evaluate("Select", {unsure, unknown, apply_to(node, operands, radius_of)}, fw::Attrs());
}

// ---- Sums and products of floats ----

// The largest power of two that divides every finite element.
double grain_of(const Tensor& x) {
  double grain = 0x1p100;
  for (int64_t i = 0, count = x.elements(); i < count; ++i) {
    const double number = x.get_float(i);
    if (number == 0 || !std::isfinite(number)) continue;
    int exponent = 0;
    const double fraction = std::frexp(std::abs(number), &exponent);
    const auto digits = static_cast<uint64_t>(std::ldexp(fraction, DBL_MANT_DIG));
    grain = std::min(grain, std::ldexp(1.0, exponent - DBL_MANT_DIG + std::countr_zero(digits)));
  }
  return grain;
}

Tensor count_terms(fw::Node node, const Operands& operands, const char* kind) {
  return apply_to(node, operands, elementwise([](double, double) { return 1.0; }), kind);
}

// A backend need not multiply the zeros that a convolution adds, which a NaN weight would show.
bool adds_zeros(fw::Node node) {
  if (node.op() != "Conv") return false;
  const auto exceeds = [&](const char* name, int64_t plain) {
    return std::ranges::any_of(node.attrs().get_ints(name), [=](int64_t n) { return n > plain; });
  };
  return exceeds("input_dilations", 1) || exceeds("low", 0) || exceeds("high", 0);
}

// Attention may sum its weighted values before it divides the weights, which are then up to 1.
Tensor reach_before_division(fw::Node node, const Operands& operands, const Tensor& reach) {
  if (node.op() != "MatMul" || !node.input(0).producer("Div")) return reach;
  const auto size = [](double x, double r) { return std::isfinite(x) ? std::abs(x) + r : 0; };
  const Tensor ones = uniform_radius(operands[0].centre.type(), 1);
  return evaluate("MatMul", {ones, elementwise(size)(operands[1])}, node.attrs());
}

// In any order, a sum of n terms is off by at most n roundings of the sum of their sizes; and by
// nothing if that sum is so few grains that every partial sum is exact.
Tensor bound_sum(fw::Node node, const Operands& operands, const Tensor& centre) {
  const auto size = [](double x) { return std::isfinite(x) ? std::abs(x) : 0; };
  const Tensor sizes =
      apply_to(node, operands, elementwise([&](double x, double) { return size(x); }));
  const Tensor reach =
      apply_to(node, operands, elementwise([&](double x, double r) { return size(x) + r; }));
  const Tensor undivided = reach_before_division(node, operands, reach);
  const Tensor terms = count_terms(node, operands, nullptr);
  const bool multiplies = node.op_class() == fw::OpClass::Contraction;
  const bool all_exact = std::ranges::all_of(operands, is_exact);
  const double first = grain_of(operands.front().centre);
  const double last = grain_of(operands.back().centre);
  const double grain = multiplies ? first * last : std::min(first, last);
  const Precision stored = precision_of(centre.dtype());
  const Precision working = node.op() == "Scatter" ? stored : working_precision(centre.dtype());
  // A convolution may be transformed, or have scales folded into its weights.
  const bool may_be_exact = all_exact && node.op() != "Conv" && grain >= working.smallest;
  // These start from a given value rather than from +0, so the sign of a zero depends on the order.
  const bool has_start = node.op() == "Accumulate" || node.op() == "Scatter";
  bool nan_is_open = false;
  const Tensor& weights = operands.back().centre;
  for (int64_t i = adds_zeros(node) ? weights.elements() : 0; i-- > 0;)
    nan_is_open |= !std::isfinite(weights.get_float(i));

  return tabulate(centre.shape(), [&](int64_t i) {
    const double result = std::abs(centre.get_float(i));
    if (nan_is_open && std::isnan(result)) return kUnknown;
    const double total = reach.get_float(i);
    if (!(total < working.largest / 2) || undivided.get_float(i) >= working.largest)
      return kUnknown;
    if (!std::isfinite(result)) return all_exact && total < stored.largest ? 0 : kUnknown;
    if (may_be_exact && total * working.epsilon < grain)
      return has_start && result == 0 ? kAlmostExact : 0;
    const double roundings = terms.get_float(i) + 4;
    const double error =
        total - sizes.get_float(i) + roundings * (total * working.epsilon + working.smallest);
    return error + (result + error) * stored.epsilon + stored.smallest;
  });
}

// A product of exact factors has a relative error, if no order of them overflows or underflows.
Tensor bound_product(fw::Node node, const Operands& operands, const Tensor& centre) {
  const auto orders = [](double x, double radius) {
    return radius != 0                  ? kUnknown
           : std::isfinite(x) && x != 0 ? std::abs(std::log2(std::abs(x)))
                                        : 0;
  };
  const Tensor range = apply_to(node, operands, elementwise(orders), "sum");
  const Tensor terms = count_terms(node, operands, "sum");
  const Precision stored = precision_of(centre.dtype());
  const Precision working = node.op() == "Scatter" ? stored : working_precision(centre.dtype());
  return tabulate(centre.shape(), [&](int64_t i) {
    const double result = std::abs(centre.get_float(i));
    if (range.get_float(i) > std::log2(working.largest) - 4) return kUnknown;
    if (!std::isfinite(result)) return 0.0;
    const double relative = std::expm1(terms.get_float(i) * working.epsilon) + stored.epsilon;
    return result * relative + stored.smallest;
  });
}

// ---- Any node ----

Tensor bound_result(fw::Node node, const Operands& operands, const Tensor& centre) {
  static const Names carriers{"Complex", "Real", "Imag"};
  static const Names combiners{"Reduce", "Accumulate", "Scan", "Scatter", "MatMul", "Conv"};
  const std::string_view op = node.op();
  if (op == "Select") return bound_select(node, operands, centre);
  if (node.op_class() == fw::OpClass::Elementwise && !carriers.contains(op))
    return bound_elementwise(node, operands, centre);
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    if (chooses(node, slot) && !is_exact(operands[slot]))
      return uniform_radius(centre.type(), kUnknown);
  }
  const std::string kind = combiners.contains(op) ? node.attrs().get_string("kind", "sum") : "";
  if (node.op_class() == fw::OpClass::Movement || carriers.contains(op) || kind == "replace")
    return apply_to(node, operands, radius_of);
  if (fw::is_float(centre.dtype()) && kind == "sum") return bound_sum(node, operands, centre);
  if (fw::is_float(centre.dtype()) && kind == "prod") return bound_product(node, operands, centre);
  if (kind == "max" || kind == "min") return apply_to(node, operands, radius_of, "max");
  return uniform_radius(centre.type(), std::ranges::all_of(operands, is_exact) ? 0 : kUnknown);
}

// Only a float that stays finite can be approximately known.
Bounded settled(const Tensor& centre, const Tensor& radius) {
  const Tensor parts = as_real(centre);
  const Tensor result = uniform_radius(centre.type(), 0);
  const std::span<double> given = doubles_in(radius);
  const std::span<double> bounds = doubles_in(result);
  const double largest = fw::is_float(parts.dtype()) ? precision_of(parts.dtype()).largest : 0;
  for (int64_t i = 0; i < std::ssize(given); ++i) {
    if (given[i] <= 0) continue;
    bounds[i] = std::abs(parts.get_float(i)) + given[i] < largest ? given[i] : kUnknown;
  }
  return {centre, result};
}

void expand_fully(fw::Graph graph) {
  for (fw::Nodes pending = graph.nodes(); !pending.empty();) {
    const fw::Node node = pending.back();
    pending.pop_back();
    if (!node.body() && node.op_class() != fw::OpClass::Recipe) continue;
    for (const fw::Node added : graph.expand(node)) pending.push_back(added);
  }
}

std::string element_text(const Tensor& tensor, int64_t i) {
  if (!fw::is_float(tensor.dtype())) return fw::text(tensor.get_int(i));
  std::array<char, 32> digits{};
  std::snprintf(digits.data(), digits.size(), "%.17g", tensor.get_float(i));
  return digits.data();
}

}  // namespace

std::vector<Bounded> bounded_outputs(fw::Graph graph, const fw::Tensors& inputs) {
  const fw::OwnedGraph primitives = graph.clone();
  expand_fully(primitives);
  std::unordered_map<fw::Value, Bounded> known;
  const auto look_up = [&](const fw::Values& values) {
    Operands found;
    for (const fw::Value value : values) found.push_back(known.at(value));
    return found;
  };
  for (const fw::Value input : primitives.inputs())
    known[input] = {inputs[input.index()], uniform_radius(input.type(), 0)};
  for (const fw::Node node : primitives.nodes()) {
    const Operands operands = look_up(node.inputs());
    fw::Tensors centres;
    for (const Bounded& operand : operands) centres.push_back(operand.centre);
    const fw::Tensors results = node.evaluate(centres);
    for (size_t i = 0; i < results.size(); ++i)
      known[node.output(i)] = settled(results[i], bound_result(node, operands, results[i]));
  }
  return look_up(primitives.outputs());
}

std::string find_mismatch(const Tensor& got, const Bounded& expected) {
  if (got.type() != expected.centre.type()) return fw::text("has the type ", got.type());
  const Tensor actual = as_real(got);
  const Tensor wanted = as_real(expected.centre);
  const std::span<double> radii = doubles_in(expected.radius);
  for (int64_t i = 0; i < std::ssize(radii); ++i) {
    if (radii[i] == kUnknown || same_element(actual, wanted, i)) continue;
    if (radii[i] > 0 && std::abs(actual.get_float(i) - wanted.get_float(i)) <= radii[i]) continue;
    return fw::text("has ", element_text(actual, i), " at ", i, ", not ", element_text(wanted, i),
                    " within ", radii[i]);
  }
  return {};
}

}  // namespace property
