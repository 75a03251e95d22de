#include "codes.hpp"
#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

Values run_recipe(Call& call, const Values& operands, const Attrs& attrs) {
  return call.graph().add_node(call.op(), operands, attrs).outputs();
}

// Recipes work in float32 at least, so only a stash type of float64 asks for more.
Values run_in_stash_type(Call& call, Values operands, const Attrs& attrs, DType result) {
  const DType stash = dtype_of_code(call.get_int("stash_type", code_of(DType::Float32)));
  if (stash == DType::Float64)
    for (Value& operand : operands) operand = cast(operand, stash);
  Values results = run_recipe(call, operands, attrs);
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = cast(results[i], i == 0 ? result : stash);
  return results;
}

Results layer_norm(Call& call) {
  Values operands{call.input(0), call.input(1)};
  if (call.item(2)) operands.push_back(call.input(2));
  return run_in_stash_type(call, operands, call.forward({"axis", "epsilon"}), operands[0].dtype());
}

Results rms_norm(Call& call) {
  const Values operands{call.input(0), call.input(1)};
  return run_in_stash_type(call, operands, call.forward({"axis", "epsilon"}), operands[1].dtype());
}

Results instance_norm(Call& call) {
  Values operands = call.all_inputs();
  // PyTorch exports GroupNorm with a bias of zeros. Adding -0 changes nothing, and so goes away.
  if (const Tensor bias = operands.size() == 3 ? operands[2].constant() : Tensor()) {
    const std::span bytes(bias.data<char>(), bias.bytes());
    if (std::ranges::all_of(bytes, [](char byte) { return byte == 0; }))
      operands[2] = broadcast(scalar_like(operands[2], -0.0), operands[2].extents());
  }
  return run_recipe(call, operands, call.forward({"epsilon"}));
}

Results group_norm(Call& call) {
  Values operands{call.input(0), call.input(1), call.input(2)};
  expect_rank(operands[0], 2);
  const int64_t groups = call.get_int("num_groups");
  const Extent channels = operands[0].extent(1);
  // Before opset 21 there is one scale and one bias for each group.
  for (size_t i = 1; call.opset() < 21 && i < operands.size(); ++i) {
    if (!holds_equal(operands[i].extents(), Extents{groups}) || groups == 0) continue;
    operands[i] = reshape(
        broadcast(along(operands[i], 0, 2), {groups, floor_div(channels, groups)}), {channels});
  }
  return run_in_stash_type(call, operands, call.forward({"num_groups", "epsilon"}),
                           operands[0].dtype());
}

Results batch_norm(Call& call) {
  Values operands = call.all_inputs();
  const Extents shape = operands[0].extents();
  expect_rank(operands[0], 1);
  if (call.opset() < 14 && call.wants_output(1)) fail("training is supported from opset 14 on");
  const Attrs attrs = call.forward({"epsilon", "momentum"});
  if (call.opset() >= 14 && call.flag("training_mode")) attrs.set("training", true);
  // A vector has one channel; without `spatial`, every position is a channel of its own.
  if ((call.opset() < 9 && !call.flag("spatial", true)) || shape.size() == 1) {
    const Extent channels = checked_product(std::span(shape).subspan(1));
    operands[0] = reshape(operands[0], {shape[0], channels});
    for (Value& statistic : std::span(operands).subspan(1))
      statistic = reshape(statistic, {channels});
  }
  Values results = run_recipe(call, operands, attrs);
  results[0] = reshape(results[0], shape);
  return results;
}

Results mean_variance_norm(Call& call) {
  return run_recipe(call, {call.input(0)},
                    call.opset() < 29 ? call.forward({"axes"}) : call.forward({"axes", "epsilon"}));
}

Results lp_norm(Call& call) {
  const Value x = widened(call.float_input(0));
  const Ints axes{call.get_int("axis", -1)};
  const int64_t p = call.get_int("p", 2);
  if (p != 1 && p != 2) fail("p must be 1 or 2, not ", p);
  const Value norm = p == 1 ? reduce("sum", apply("Abs", x), axes, true)
                            : apply("Sqrt", reduce("sum", x * x, axes, true));
  const Value vanishes = apply("Equal", norm, 0.0);
  const Value unit = x / norm;
  return cast(select(vanishes, scalar_like(x, 0), unit), call.input(0).dtype());
}

Results local_response_norm(Call& call) {
  const Value x = widened(call.float_input(0));
  expect_rank(x, 2);
  const int64_t size = call.get_int("size");
  if (size < 1) fail("the size is ", size);
  Ints low(x.rank(), 0);
  Ints high(x.rank(), 0);
  low[1] = (size - 1) / 2;
  high[1] = size / 2;
  const Value squares = x * x;
  const Value padded = pad(squares, scalar_like(x, 0), low, high);
  const Ints sizes = joined(Ints{size}, Ints(x.rank() - 2, 1));
  const Value windows = call.graph().add("Window", {padded}, {{"sizes", sizes}});
  const Value sums = reduce("sum", windows, count_from(x.rank(), windows.rank()), false);
  const Value scaled = sums * (call.get_float("alpha", 1e-4) / static_cast<double>(size));
  const Value damping =
      apply("Pow", scaled + call.get_float("bias", 1), call.get_float("beta", 0.75));
  return cast(x / damping, call.input(0).dtype());
}

}  // namespace

Family normalization_family() {
  return {"Normalisation",
          {
              {"BatchNormalization", 7, batch_norm, "Training from opset 14 on."},
              {"GroupNormalization", 18, group_norm},
              {"InstanceNormalization", 6, instance_norm},
              {"LRN", 1, local_response_norm},
              {"LayerNormalization", 17, layer_norm},
              {"LpNormalization", 1, lp_norm},
              {"MeanVarianceNormalization", 9, mean_variance_norm},
              {"RMSNormalization", 23, rms_norm},
          }};
}

}  // namespace fusewright::onnx
