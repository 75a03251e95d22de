// Layers of hybrid language models, and operators that later joined ONNX or that left it.
#include "codes.hpp"
#include "microsoft/families.hpp"

namespace fusewright::onnx {
namespace {

Items every_item(Call& call) {
  Items items;
  for (size_t i = 0; i < call.input_count(); ++i) items.push_back(call.item(i));
  return items;
}

void expect_setting(Call& call, const char* name, int64_t only) {
  if (call.get_int(name, only) != only) fail("'", name, "' is only supported as ", only);
}

Results stateful_convolution(Call& call) {
  expect_setting(call, "ndim", 1);
  expect_setting(call, "state_channels_last", -1);
  for (const char* name : {"state_window", "state_length", "state_update_capacity",
                           "input_channels", "input_channel_offset"})
    expect_setting(call, name, 0);
  const bool channels_last = call.flag("channels_last");
  const auto turned = [&](Item& item) {
    if (!channels_last || !item.tensor) return;
    expect_rank(item.tensor, 3, 3);
    item = transpose(item.tensor, {0, 2, 1});
  };
  Items inputs{call.item(0), call.item(1), call.item(2), call.item(3)};
  turned(inputs[0]);
  turned(inputs[3]);
  Items results = call.standard_results("CausalConvWithState", inputs,
                                        call.forward({"activation", "dilation"}), kNewestOpset);
  std::ranges::for_each(results, turned);
  return results;
}

Results stateful_attention(Call& call) {
  expect_setting(call, "state_window", 0);
  return call.standard_results(
      "LinearAttention", every_item(call),
      call.forward({"chunk_size", "kv_num_heads", "q_num_heads", "scale", "update_rule"}),
      kNewestOpset);
}

Results attention_gates(Call& call) {
  const Value a = call.float_input(0);
  const Value rate = apply("Softplus", plus_bias(call, widened(a), 1));
  Values results{
      cast(rate * cast(float_of_shape(call, 2, {a.extent(-1)}), rate.dtype()), a.dtype())};
  if (call.item(3)) results.push_back(apply("Sigmoid", call.float_input(3)));
  return results;
}

Results gated_norm(Call& call) {
  const Value x = widened(call.float_input(0)), scale = widened(call.float_input(1));
  expect_rank(x, 1);
  expect_rank(scale, 1, 1);
  if (is_empty(scale)) fail("the scale is empty");
  Extents groups = x.extents();
  groups.back() = floor_div(groups.back(), scale.extent(0));
  groups.push_back(scale.extent(0));
  const Value y = call.graph().add("RMSNormalization", {reshape(x, groups), scale},
                                   {{"epsilon", call.get_float("epsilon", 1e-5)}});
  const bool is_sigmoid = call.choice("activation", {"silu", "swish", "sigmoid"}) == "sigmoid";
  const Value gate = apply(is_sigmoid ? "Sigmoid" : "Swish", float_of_shape(call, 2, x.extents()));
  return cast(reshape(y, x.extents()) * gate, call.input(0).dtype());
}

Results early_grid_sample(Call& call) {
  return call.standard("GridSample", every_item(call),
                       call.forward({"align_corners", "mode", "padding_mode"}), 16);
}

Results early_gather_nd(Call& call) { return call.standard("GatherND", every_item(call)); }

Results pairwise_distances(Call& call) {
  const Value a = widened(call.float_input(0)), b = widened(call.float_input(1));
  expect_rank(a, 2, 2);
  expect_rank(b, 2, 2);
  if (!holds(equal(a.extent(1), b.extent(1))))
    fail("points of ", a.extent(1).hint(), " and of ", b.extent(1).hint(), " coordinates differ");
  const Value gaps = insert_axis(a, 1) - b;
  const Value squares = reduce("sum", gaps * gaps, {2}, false);
  const bool takes_root = call.choice("metric", {"sqeuclidean", "euclidean"}) == "euclidean";
  return cast(takes_root ? apply("Sqrt", squares) : squares, call.input(0).dtype());
}

Results image_scaler(Call& call) {
  const Value x = call.float_input(0);
  expect_rank(x, 4, 4);
  const Value scaled = x * call.get_float("scale", 1);
  if (!call.has("bias")) return scaled;
  const std::vector<double> bias = call.get_floats("bias");
  expect_count(bias.size(), x.extent(1).pin(), "bias");
  return scaled + along(float_list(call.graph(), bias, x.dtype()), 1, 4);
}

Results affine_map(Call& call) {
  return call.float_input(0) * call.get_float("alpha", 1) + call.get_float("beta", 0);
}

Results scaled_activation(Call& call) {
  const Value inner = call.float_input(0) * call.get_float("beta");
  return apply(call.op() == "ScaledTanh" ? "Tanh" : "Softplus", inner) * call.get_float("alpha");
}

}  // namespace

Family other_layer_family() {
  return {"ONNX Runtime: other operators",
          {
              {"Affine", 1, affine_map},
              {"ImageScaler", 1, image_scaler},
              {"ParametricSoftplus", 1, scaled_activation},
              {"ScaledTanh", 1, scaled_activation},
              {"com.microsoft.CDist", 1, pairwise_distances, "The two Euclidean metrics."},
              {"com.microsoft.CausalConvWithState", 1, stateful_convolution,
               "One spatial axis, and only the last state."},
              {"com.microsoft.GatedRMSNorm", 1, gated_norm},
              {"com.microsoft.GatherND", 1, early_gather_nd},
              {"com.microsoft.GridSample", 1, early_grid_sample},
              {"com.microsoft.LinearAttention", 1, stateful_attention,
               "A host function. Only the last state."},
              {"com.microsoft.LinearAttentionGate", 1, attention_gates},
          }};
}

}  // namespace fusewright::onnx
