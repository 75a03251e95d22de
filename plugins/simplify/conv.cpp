// Folds constant scales and shifts of a convolution's channels, such as batch norm at inference,
// into its weights and one bias.
#include <algorithm>
#include <cmath>

#include "rewriter.hpp"

namespace fusewright::simplify {
namespace {

constexpr int64_t kMaxWeightBytes = int64_t{64} << 20;

using PerChannel = std::vector<double>;

// The finite constant that `value` gives each channel of `result`; else empty.
PerChannel per_channel(Value value, Value result) {
  const Tensor tensor = tensor_of(value);
  if (!tensor || result.rank() < 2 || !result.extent(1).number()) return {};
  const int64_t axis = value.rank() - result.rank() + 1;
  const bool varies = value.elements() != 1;
  if (varies && (axis < 0 || value.dims()[axis] != value.elements())) return {};
  PerChannel numbers(result.extent(1).hint());
  for (size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = tensor.get_float(varies ? static_cast<int64_t>(i) : 0);
    if (!std::isfinite(numbers[i])) return {};
  }
  return numbers;
}

// A Conv that nothing else reads, plus a bias, which may be empty.
struct BiasedConv {
  Node conv;
  PerChannel bias;
};

BiasedConv match_conv(const Site& site, Value value) {
  // Half weights have too little range to take a scale.
  if (!is_float(site.dtype()) || is_half(site.dtype())) return {};
  const auto conv_of = [&](Value x) {
    const Node conv = site.only_from(x, "Conv");
    return conv && x.extents() == site.result.extents() ? conv : Node();
  };
  const Node shift = site.only_from(value, "Add Sub");
  if (!shift) return {conv_of(value), {}};
  const size_t slot = shift.op() == "Add" && !conv_of(shift.input(0)) ? 1 : 0;
  const Node conv = conv_of(shift.input(slot));
  if (!conv) return {};
  PerChannel bias = per_channel(shift.input(1 - slot), site.result);
  if (bias.empty()) return {};
  if (shift.op() == "Sub") std::ranges::transform(bias, bias.begin(), std::negate());
  return {conv, bias};
}

// Shaped to broadcast over `result`; none if a number overflows.
Tensor bias_tensor(const PerChannel& bias, Value result) {
  Shape shape(result.rank() - 1, 1);
  shape[0] = static_cast<int64_t>(bias.size());
  Tensor tensor(Type{result.dtype(), shape});
  for (int64_t i = 0; i < shape[0]; ++i) {
    tensor.set_float(i, bias[i]);
    if (!std::isfinite(tensor.get_float(i))) return {};
  }
  return tensor;
}

// None if a weight overflows, or if the scale pushes a whole filter out of the normal range.
template <class Float>
Tensor scaled_weights(const Tensor& weights, const PerChannel& scales) {
  Tensor scaled(weights.type());
  const size_t filter_size = static_cast<size_t>(weights.elements()) / scales.size();
  const Float* from = weights.data<Float>();
  Float* to = scaled.data<Float>();
  for (const double scale : scales) {
    Float largest_before = 0;
    Float largest = 0;
    for (size_t i = 0; i < filter_size; ++i, ++from, ++to) {
      *to = static_cast<Float>(*from * scale);
      if (!std::isfinite(*to)) return {};
      largest_before = std::max(largest_before, std::abs(*from));
      largest = std::max(largest, std::abs(*to));
    }
    if (scale != 0 && std::isnormal(largest_before) && !std::isnormal(largest)) return {};
  }
  return scaled;
}

Value fold_scale(const Site& site, Value x, Value factor) {
  auto [conv, bias] = match_conv(site, x);
  if (!conv || hinted_bytes(conv.input(1)) > kMaxWeightBytes) return {};
  PerChannel scales = per_channel(factor, site.result);
  if (scales.empty()) return {};
  if (site.is("Div"))
    std::ranges::transform(scales, scales.begin(), [](double s) { return 1 / s; });
  const Tensor weights = compute_constant(conv.input(1), kMaxWeightBytes);
  if (!weights) return {};

  for (size_t i = 0; i < bias.size(); ++i) bias[i] *= scales[i];
  const Tensor shift = bias.empty() ? Tensor() : bias_tensor(bias, site.result);
  const Tensor scaled = site.dtype() == DType::Float32 ? scaled_weights<float>(weights, scales)
                                                       : scaled_weights<double>(weights, scales);
  if (!scaled || (!bias.empty() && !shift)) return {};
  const Graph graph = conv.graph();
  const Value folded = with_operands(conv, {conv.input(0), graph.constant(scaled)});
  return shift ? folded + graph.constant(shift) : folded;
}

Value fold_shift(const Site& site, Value x, Value offset) {
  auto [conv, bias] = match_conv(site, x);
  if (bias.empty()) return {};
  const PerChannel shifts = per_channel(offset, site.result);
  if (shifts.empty()) return {};
  for (size_t i = 0; i < bias.size(); ++i) bias[i] += site.is("Sub") ? -shifts[i] : shifts[i];
  const Tensor sum = bias_tensor(bias, site.result);
  return sum ? conv.output() + conv.graph().constant(sum) : Value();
}

Value fold_into_conv(const Site& site) {
  const auto fold = is_one_of(site.node.op(), "Mul Div") ? fold_scale : fold_shift;
  if (is_one_of(site.node.op(), "Div Sub")) return fold(site, site.operand(0), site.operand(1));
  return either_order(site, [&](Value x, Value constant) { return fold(site, x, constant); });
}

}  // namespace

Rules conv_rules() {
  return {{"fold_into_conv", "Mul Div Add Sub", Holds::Always, fold_into_conv}};
}

}  // namespace fusewright::simplify
