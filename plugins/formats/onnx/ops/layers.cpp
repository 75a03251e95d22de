// Layers of sequence models: gates, mixtures of experts, and those that carry a state.
#include "ops/sliding.hpp"

namespace fusewright::onnx {
namespace {

// A tiled product does about this many multiplications in the time of one in a plain sum.
constexpr int64_t kGainOfTiles = 8;

Value shaped_input(Call& call, size_t index, const Extents& wanted) {
  const Value given = call.float_input(index);
  if (!holds_equal(given.extents(), wanted))
    fail("input ", index, " has the shape ", hints_of(given.extents()), ", not ", hints_of(wanted));
  return given;
}

Value gated_by(Call& call, const char* activation, const Attrs& attrs) {
  const Value gate = call.float_input(0);
  const Value open = call.graph().add(activation, {widened(gate)}, attrs);
  return cast(open * widened(shaped_input(call, 1, gate.extents())), gate.dtype());
}

Results swish_gate(Call& call) { return gated_by(call, "Swish", call.forward({"alpha"})); }

Results gelu_gate(Call& call) {
  return gated_by(call, call.choice("approximate", {"none", "tanh"}) == "tanh" ? "GeLU" : "Gelu",
                  {});
}

// With many tokens and few experts, it is quickest to ask every expert and pick from the answers.
Results grouped_matrix_product(Call& call) {
  const Value x = call.float_input(0), weights = call.float_input(1), chosen = call.input(2);
  expect_rank(x, 2, 2);
  expect_rank(weights, 3, 3);
  expect_rank(chosen, 2, 2);
  const bool is_turned = call.flag("transB");
  const int64_t inner = is_turned ? 2 : 1;
  const Extent tokens = x.extent(0), groups = weights.extent(0), choices = chosen.extent(1);
  if (!holds(equal(weights.extent(inner), x.extent(1))) ||
      !holds(equal(chosen.extent(0), tokens))) {
    fail("tokens of the shape ", hints_of(x.extents()), " do not fit weights of ",
         hints_of(weights.extents()), " and indices of ", hints_of(chosen.extents()));
  }
  Value y;
  if (holds(groups <= choices * kGainOfTiles) && holds(groups <= tokens * choices)) {
    const Value all = apply("MatMul", x, is_turned ? transpose(weights, {0, 2, 1}) : weights);
    y = widened(gather(transpose(all, {1, 0, 2}), chosen, 1, 1));
  } else {
    Extents shape{tokens, 1, 1, 1};
    shape[1 + inner] = x.extent(1);
    const Value picked = widened(gather(weights, chosen, 0));
    y = reduce("sum", picked * reshape(widened(x), shape), {1 + inner}, false);
  }
  if (call.item(3))
    y = y + widened(gather(shaped_input(call, 3, {groups, y.extent(2)}), chosen, 0));
  return cast(y, x.dtype());
}

Results causal_convolution(Call& call) {
  const Value x = call.float_input(0);
  expect_rank(x, 3, 3);
  expect_rank(call.input(1), 3, 3);
  const int64_t channels = x.extent(1).pin();
  const int64_t taps = call.input(1).extent(2).pin();
  const Value weights = shaped_input(call, 1, {channels, 1, taps});
  const int64_t dilation = call.opset() < 29 ? 1 : call.get_int("dilation", 1);
  if (taps < 1 || dilation < 1) fail("the kernel's size and its dilation must be at least 1");
  const Extents state{x.extent(0), channels, checked_mul(taps - 1, dilation)};
  const Value past =
      call.item(3) ? shaped_input(call, 3, state) : broadcast(scalar_like(x, 0), state);
  const Value history = concat({past, x}, 2);
  Value y = call.graph().add("Conv", {widened(history), widened(weights)},
                             {{"dilations", Ints{dilation}}, {"groups", channels}});
  if (call.item(2)) y = add_channel_bias(y, widened(call.float_input(2)));
  if (call.choice("activation", {"none", "silu", "swish"}) != "none") y = apply("Swish", y);
  return Values{cast(y, x.dtype()), slice_axis(history, 2, x.extent(2), state[2])};
}

// [B, T, heads * width] becomes [B, T, heads, width], in float32.
Value unpacked_heads(Call& call, size_t input, int64_t heads) {
  const Value x = call.float_input(input);
  expect_rank(x, 3, 3);
  if (heads < 1 || !holds(equal(floor_mod(x.extent(2), heads), 0)))
    fail("input ", input, " of the shape ", hints_of(x.extents()), " does not split into ", heads,
         " heads");
  const Extents shape{x.extent(0), x.extent(1), heads, floor_div(x.extent(2), heads)};
  return reshape(cast(x, DType::Float32), shape);
}

Results linear_attention(Call& call) {
  call.ignore("chunk_size");
  const std::string_view rule =
      call.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const int64_t query_heads = call.get_int("q_num_heads"), key_heads = call.get_int("kv_num_heads");
  const int64_t stated_heads = call.get_int("v_num_heads", 0);
  if (stated_heads != 0 && query_heads != key_heads)
    fail("with 'v_num_heads', queries and keys must have the same number of heads");
  const int64_t heads = stated_heads != 0 ? stated_heads : key_heads;
  const Value q = unpacked_heads(call, 0, query_heads);
  const Value k = unpacked_heads(call, 1, key_heads);
  const Value v = unpacked_heads(call, 2, heads);
  const Extents state{q.extent(0), heads, k.extent(3), v.extent(3)};
  const Value zero = scalar_like(q, 0);
  const Value past = call.item(3) ? shaped_input(call, 3, state) : Value();
  const Extents by_head{q.extent(0), q.extent(1), heads};
  const bool decays = rule.starts_with("gated"), corrects = rule.ends_with("delta");
  const Value kept = apply(
      "Exp", decays ? unpacked_heads(call, 4, heads) : insert_axis(broadcast(zero, by_head), 3));
  const Value rate = corrects ? cast(call.float_input(5), DType::Float32) : zero + 1;
  const Node run =
      call.graph().add_node("onnx.LinearAttention",
                            {q, k, v, past ? cast(past, DType::Float32) : broadcast(zero, state),
                             kept, broadcast(rate, by_head)},
                            {{"delta", corrects}, {"every_state", call.wants_output(2)}});

  const double stated_scale = call.get_float("scale", 0);
  const Value scale = stated_scale != 0 ? scalar_like(q, stated_scale)
                                        : 1 / apply("Sqrt", extent_like(q, k.extent(3)));
  const Value y = run.output(0) * scale;
  const Extents packed{y.extent(0), y.extent(1), y.extent(2) * y.extent(3)};
  const DType dtype = call.input(0).dtype();
  Values results{cast(reshape(y, packed), dtype)};
  for (size_t i = 1; i < run.output_count(); ++i)
    results.push_back(cast(run.output(i), past ? past.dtype() : dtype));
  return results;
}

Results reverse_sequences(Call& call) {
  const Value x = call.input(0);
  expect_rank(x, 2);
  const int64_t batch = call.get_int("batch_axis", 1), time = call.get_int("time_axis", 0);
  if (std::min(batch, time) != 0 || std::max(batch, time) != 1)
    fail("one of 'batch_axis' and 'time_axis' must be 0, and the other 1");
  const Value lengths = cast(call.input(1), DType::Int64);
  if (!holds_equal(lengths.extents(), Extents{x.extent(batch)}))
    fail("lengths of the shape ", hints_of(lengths.extents()), " do not fit ", x.extent(batch),
         " sequences");
  const Value ends = insert_axis(lengths, 1);
  const Value steps = iota(call.graph(), x.extent(time));
  const Value sources = select(apply("Less", steps, ends), ends - 1 - steps, steps);
  return move_axis(gather(move_axis(x, batch, 0), sources, 1, 1), 0, batch);
}

}  // namespace

Family layer_family() {
  return {"Layers of sequence models",
          {
              {"CausalConvWithState", 27, causal_convolution},
              {"GeGLU", 29, gelu_gate},
              {"GroupedMatMul", 29, grouped_matrix_product},
              {"LinearAttention", 27, linear_attention, "A host function."},
              {"ReverseSequence", 10, reverse_sequences},
              {"SwiGLU", 28, swish_gate},
          }};
}

}  // namespace fusewright::onnx
