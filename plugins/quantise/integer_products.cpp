// integer_products: quantisers write a float network, with a quantisation and a dequantisation
// around each operator. This finds the integer network that they mean.
#include <algorithm>
#include <cmath>
#include <fusewright/rewrite.hpp>
#include <unordered_map>

#include "common/hinted.hpp"
#include "passes.hpp"

namespace fusewright::quantise {
namespace {

constexpr std::string_view kRules = R"(
rule dequantise_later: {
  real = Cast?(Cast(steps: int32) * scale)
  output Reshape(real) | Transpose(real) | Slice(real) {...} | Gather(real, _) {...}
}

rule integer_product: {
  a = Cast?(Cast(a_steps: int32) * a_scale)
  w = Cast?(Cast(w_steps: int32) * w_scale)
  output MatMul(a, w) | Conv(a, w) {...}
} inexact

rule requantise_at_once: {
  sums = MatMul(_, _) | Conv(_, _) {...}
  real = Min?(Max?(Add?(Cast(sums) * scale, bias), low), high)
  output Round(real / step)
  where uses(real) == 1, dtype(sums) == int32
} inexact

rule stay_in_codes: {
  steps = Add?(Round(real / step), zero)
  output Cast(steps) {to: int8} | Cast(steps) {to: uint8}
}
)";

constexpr double kLargestStep = UINT8_MAX;
// So many products of two differences of bytes fit an int32.
constexpr int64_t kLongestSum = INT32_MAX / (UINT8_MAX * UINT8_MAX);
// Bounds each search through a value's producers.
constexpr size_t kMostVisited = 64;

bool is_byte(DType dtype) { return dtype == DType::Int8 || dtype == DType::UInt8; }

bool is_single(Value value) { return hinted_elements(value) == 1; }

bool is_view(Node node) {
  return node.op() == "Reshape" || node.op() == "Transpose" || node.op() == "Slice" ||
         node.op() == "Broadcast";
}

Value without_views(Value value) {
  while (value.producer() && is_view(*value.producer())) value = value.producer()->input(0);
  return value;
}

// The operand of the Cast that makes `value`; else null.
Value before_cast(Value value) {
  const std::optional<Node> conversion = value.producer("Cast");
  return conversion ? conversion->input(0) : Value();
}

// The one number of a constant, which may have been reshaped or widened.
std::optional<double> number_in(Value value) {
  if (!is_single(value)) return std::nullopt;
  while (const std::optional<Node> node = value.producer()) {
    if (node->op() == "Constant") return value.constant().get_float(0);
    const bool widens =
        node->op() == "Cast" && is_byte(node->input(0).dtype()) && bytes_of(value.dtype()) > 2;
    if (node->op() != "Reshape" && !widens) break;
    value = node->input(0);
  }
  return std::nullopt;
}

bool comes_from_constants(Value value) {
  Values pending{value};
  for (size_t next = 0; next < pending.size(); ++next) {
    const std::optional<Node> node = pending[next].producer();
    if (!node || pending.size() > kMostVisited) return false;
    if (node->input_count() == 0 && node->op() != "Constant") return false;
    for (const Value operand : node->inputs()) pending.push_back(operand);
  }
  return true;
}

struct Range {
  double least = -HUGE_VAL;
  double most = HUGE_VAL;

  bool fits_differences_of_bytes() const { return least >= -kLargestStep && most <= kLargestStep; }
};

// Of an int32, as far as a few steps show it.
Range range_of(Value value, int steps_left = 8) {
  const std::optional<Node> node = value.producer();
  if (!node || steps_left == 0) return {};
  if (const std::optional<double> number = number_in(value)) return {*number, *number};
  if (node->op() == "Sub") {
    const Range a = range_of(node->input(0), steps_left - 1);
    const Range b = range_of(node->input(1), steps_left - 1);
    return {a.least - b.most, a.most - b.least};
  }
  if (is_view(*node)) return range_of(node->input(0), steps_left - 1);
  const Value narrow = before_cast(value);
  if (!narrow || !is_byte(narrow.dtype())) return {};
  // Signed codes of 4 bits or fewer have a mask, and then their sign flipped.
  const std::optional<Node> flip = narrow.producer("Xor");
  const std::optional<Node> mask =
      flip ? without_views(flip->input(0)).producer("And") : std::nullopt;
  const auto is_nibble = [](Value bits) { return number_in(bits).value_or(UINT8_MAX) <= 15; };
  if (narrow.dtype() == DType::Int8) return {INT8_MIN, INT8_MAX};
  return {0, mask && is_nibble(mask->input(1)) && is_nibble(flip->input(1)) ? 15.0 : UINT8_MAX};
}

// (codes - zero) * scale, for codes of 8 bits or fewer.
struct Dequantised {
  Value codes;
  Value zero;  // An int32, or null.
  Value scale;

  Value steps() const {
    const Value wide = cast(codes, DType::Int32);
    return zero ? wide - zero : wide;
  }
};

std::optional<Dequantised> dequantised(Value steps, Value scale) {
  const std::optional<Node> centring = steps.producer("Sub");
  const Value wide = centring ? centring->input(0) : steps, narrow = before_cast(wide);
  const bool has_bytes = narrow && is_byte(narrow.dtype());
  if (scale.dtype() != DType::Float32 || !(has_bytes || range_of(wide).fits_differences_of_bytes()))
    return std::nullopt;
  const Dequantised parts{has_bytes ? narrow : wide, centring ? centring->input(1) : Value(),
                          scale};
  const auto fits = [&](Value parameter) {
    const Extents own = parameter.extents(), whole = parts.codes.extents();
    return own.size() <= whole.size() &&
           std::equal(own.rbegin(), own.rend(), whole.rbegin(),
                      [](Extent a, Extent b) { return a == 1 || a == b; });
  };
  if (!fits(scale) || (parts.zero && !fits(parts.zero))) return std::nullopt;
  return parts;
}

Value with_operands(Node node, const Values& operands) {
  return node.graph().add(node.op(), operands, node.attrs());
}

Value with_rank(Value value, int64_t rank) {
  Extents shape = value.extents();
  shape.insert(shape.begin(), rank - value.rank(), 1);
  return reshape(value, shape);
}

// A scale or zero point as it must be after the movement. Null if that is not simple.
Value moved_parameter(Node move, Value parameter) {
  if (is_single(parameter)) return reshape(parameter, Shape{});
  // One for each block is as large as the codes, and a backend finds it where it is.
  if (hinted_elements(parameter) == hinted_elements(move.input(0))) return {};
  parameter = with_rank(parameter, move.input(0).rank());
  if (move.op() == "Transpose") return with_operands(move, {parameter});
  if (move.op() != "Gather" || move.attrs().get_int("batch_dims") != 0) return {};
  const int64_t axis = move.attrs().get_int("axis");
  if (parameter.extent(axis) != 1) return with_operands(move, {parameter, move.input(1)});
  Extents shape = parameter.extents();
  shape.erase(shape.begin() + axis);
  shape.insert(shape.begin() + axis, move.input(1).rank(), 1);
  return reshape(parameter, shape);
}

Value dequantise_later(const Match& match) {
  const Node move = *match.result().producer();
  const std::optional<Dequantised> before = dequantised(match["steps"], match["scale"]);
  if (!before) return {};
  Values operands = move.inputs();
  operands[0] = before->codes;
  Dequantised after{{}, {}, moved_parameter(move, before->scale)};
  if (before->zero) after.zero = moved_parameter(move, before->zero);
  if (!after.scale || (before->zero && !after.zero)) return {};
  after.codes = with_operands(move, operands);
  return cast(cast(after.steps(), DType::Float32) * after.scale, match.result().dtype());
}

Decision can_multiply_codes(Node product, const Dequantised& a, const Dequantised& w) {
  if (!comes_from_constants(w.codes)) return refuse("its right operand is no constant");
  if (!is_byte(a.codes.dtype())) return refuse("its left operand is not of 8 bits");
  const Extents weights = w.codes.extents();
  const Extents scales = with_rank(w.scale, w.codes.rank()).extents();
  const bool is_conv = product.op() == "Conv";
  const auto summed = [&](const Extents& shape) {
    return is_conv ? product_of(std::span(shape).subspan(1)) : shape[shape.size() - 2];
  };
  const bool by_row = !is_conv && a.scale.rank() > 0 && a.scale.extent(-1) == 1;
  if (summed(scales) != 1 || !(is_single(a.scale) || by_row))
    return refuse("a scale varies within a sum");
  if (!provably(summed(weights) <= kLongestSum))
    return refuse("a sum of more than ", kLongestSum, " products might overflow");
  return allow();
}

Value integer_product(const Match& match, PassContext context) {
  const Node product = *match.result().producer();
  const std::optional<Dequantised> a = dequantised(match["a_steps"], match["a_scale"]);
  const std::optional<Dequantised> w = dequantised(match["w_steps"], match["w_scale"]);
  if (!a || !w || !is_float(match.result().dtype())) return {};
  for (const char* steps : {"a_steps", "w_steps"})
    if (!range_of(match[steps]).fits_differences_of_bytes()) return {};
  if (const Decision decision = can_multiply_codes(product, *a, *w); !decision) {
    context.remark(product, decision);
    return {};
  }
  Value scale = w->scale;
  if (product.op() == "Conv" && !is_single(scale)) {
    Extents by_channel(w->codes.rank() - 1, 1);
    by_channel[0] = w->codes.extent(0);
    scale = reshape(scale, by_channel);
  }
  const Value sums = with_operands(product, {match["a_steps"], match["w_steps"]});
  return cast(cast(sums, DType::Float32) * (a->scale * scale), match.result().dtype());
}

// The division by the result's scale goes into the constants before it.
Value requantise_at_once(const Match& match) {
  const std::optional<double> step = number_in(match["step"]);
  if (match.result().dtype() != DType::Float32 || !step || *step <= 0) return {};
  const double inverse = 1 / *step;
  if (!std::isnormal(static_cast<float>(inverse))) return {};
  Value steps = cast(match["sums"], DType::Float32) * (match["scale"] * inverse);
  for (const auto& [op, operand] : {std::pair("Add", "bias"), {"Max", "low"}, {"Min", "high"}})
    if (match.has(operand)) steps = apply(op, steps, match[operand] * inverse);
  return apply("Round", steps);
}

// Quantising keeps the order, so it may come before whatever only moves or picks elements. If those
// were dequantised by the same numbers, they need never leave their codes.
class CodeRebuilder {
public:
  CodeRebuilder(DType dtype, double step, double zero) : dtype_(dtype), step_(step), zero_(zero) {}

  // Null if some element has another origin.
  Value rebuild(Value real) {
    if (const auto found = rebuilt_.find(real); found != rebuilt_.end()) return found->second;
    const std::optional<Node> node = real.producer();
    if (!node || node->labels().get_bool("skip", false) || ++visited_ > kMostVisited) return {};
    Value codes;
    if (const std::optional<double> number = number_in(real)) {
      codes = code_of(*number, real);
    } else if (node->op() == "Mul") {
      codes = codes_before(*node);
    } else if (only_picks(*node)) {
      codes = on_codes(*node);
    }
    return rebuilt_[real] = codes;
  }

private:
  static bool only_picks(Node node) {
    if (node.op() == "Reduce") return node.attrs().get_string("kind").starts_with('m');
    return node.op_class() == OpClass::Movement || node.op() == "Max" || node.op() == "Min";
  }

  Value code_of(double number, Value like) const {
    if (std::isnan(number)) return {};
    const float ratio = static_cast<float>(number) / static_cast<float>(step_);
    const Tensor code = Tensor::scalar(dtype_, std::nearbyint(ratio) + zero_);
    return reshape(like.graph().constant(code), like.extents());
  }

  Value codes_before(Node scaling) const {
    for (const size_t slot : {0, 1}) {
      const Value steps = before_cast(scaling.input(slot));
      if (!steps || steps.dtype() != DType::Int32) continue;
      const std::optional<Dequantised> parts = dequantised(steps, scaling.input(1 - slot));
      if (parts && parts->codes.dtype() == dtype_ && number_in(parts->scale) == step_ &&
          (parts->zero ? number_in(parts->zero) : 0) == zero_)
        return parts->codes;
    }
    return {};
  }

  Value on_codes(Node node) {
    Values operands = node.inputs();
    for (Value& operand : std::span(operands).first(node.op() == "Gather" ? 1 : operands.size())) {
      operand = rebuild(operand);
      if (!operand) return {};
    }
    return with_operands(node, operands);
  }

  DType dtype_;
  double step_, zero_;
  size_t visited_ = 0;
  std::unordered_map<Value, Value> rebuilt_;
};

Value stay_in_codes(const Match& match) {
  // Within these, no multiple of the step overflows or loses digits.
  constexpr double kLeastScale = 1e-30, kLargestScale = 1e30;
  const std::optional<double> step = number_in(match["step"]);
  const std::optional<double> zero = match.has("zero") ? number_in(match["zero"]) : 0;
  if (match["real"].dtype() != DType::Float32 || !step || !zero) return {};
  const bool is_ordinary = *step > kLeastScale && *step < kLargestScale;
  if (!is_ordinary || std::abs(*zero) > UINT8_MAX) return {};
  return CodeRebuilder(match.result().dtype(), *step, *zero).rebuild(match["real"]);
}

bool has_bytes(Graph graph) {
  return std::ranges::any_of(graph.nodes("Cast"),
                             [](Node node) { return is_byte(node.input(0).dtype()); });
}

}  // namespace

void make_integer_products(Graph graph, PassContext context) {
  if (!has_bytes(graph)) return;
  const auto replace = [context](const Match& match) {
    const std::string_view rule = match.rule();
    const Value value = rule == "dequantise_later"     ? dequantise_later(match)
                        : rule == "integer_product"    ? integer_product(match, context)
                        : rule == "requantise_at_once" ? requantise_at_once(match)
                                                       : stay_in_codes(match);
    const bool fits = value && value.extents() == match.result().extents();
    return fits ? Values{value} : Values();
  };
  Rules(kRules, replace, "integer_products").apply(graph, context);
}

}  // namespace fusewright::quantise
