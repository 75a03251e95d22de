#include <cmath>

#include "codes.hpp"
#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

// [batch, length, heads * size] becomes [batch, length, heads, size].
Value split_heads(Value x, int64_t heads) {
  const Extents shape = x.extents();
  if (heads < 1 || !holds(equal(floor_mod(shape[2], heads), 0)))
    fail(shape[2].hint(), " features do not split into ", heads, " heads");
  return reshape(x, {shape[0], shape[1], heads, floor_div(shape[2], heads)});
}

// Gives [batch, heads, length, size].
Value by_head(Call& call, size_t index, const char* head_count) {
  const Value x = call.float_input(index);
  expect_rank(x, 3, 4);
  const int64_t heads = call.get_int(head_count, 0);
  return x.rank() == 4 ? x : transpose(split_heads(x, heads), {0, 2, 1, 3});
}

// How far a query may look in one direction. None if there is no bound.
std::optional<int64_t> window_size(Call& call, const char* name) {
  const int64_t size = call.opset() >= 25 ? call.get_int(name, -1) : -1;
  if (size < -1) fail("'", name, "' is ", size, ", not -1 or more");
  return size < 0 ? std::nullopt : std::optional(size);
}

// What is added to the scores: the mask, and -inf wherever a query may not look. Null if nothing.
Value attention_bias(Call& call, Value queries, Value keys, Extent past) {
  const Graph graph = call.graph();
  const Extent total = keys.extent(2);
  const Value zero = scalar_like(queries, 0);
  const Value never = scalar_like(queries, -HUGE_VAL);
  Value bias = call.optional_input(3);
  const auto allow_only = [&](Value allowed) { bias = select(allowed, bias ? bias : zero, never); };
  if (bias) {
    if (bias.dtype() == DType::Bool) allow_only(std::exchange(bias, {}));
    bias = cast(bias, queries.dtype());
    // From opset 24 on, a mask that is too short hides the rest; before, it broadcasts.
    if (call.opset() >= 24 && bias.rank() > 0 && holds(bias.extent(-1) < total)) {
      Extents high(bias.rank());
      high.back() = total - bias.extent(-1);
      bias = pad(bias, never, Ints(bias.rank(), 0), high);
    }
  }
  // The queries follow the past, or are the last of the keys that a cache of fixed size holds.
  const Extent count = queries.extent(2);
  const Value key = iota(graph, total);
  Value query = along(iota(graph, count), 0, 2);
  if (call.opset() >= 24 && call.item(6)) {
    if (call.item(4)) fail("'nonpad_kv_seqlen' does not go with a past");
    const Value filled = along(call.input(6), 0, 4);
    allow_only(apply("Less", key, filled));
    query = query + (filled - extent_like(filled, count));
  } else {
    query = query + graph.extent_value(past);
  }
  const auto within = [&](Value distance, int64_t size) {
    allow_only(apply("LessEqual", distance, int_constant(graph, size)));
  };
  if (call.flag("is_causal")) allow_only(apply("LessEqual", key, query));
  if (const auto size = window_size(call, "left_window_size")) within(query - key, *size);
  if (const auto size = window_size(call, "right_window_size")) within(key - query, *size);
  return bias;
}

Results attention(Call& call) {
  const Value queries = by_head(call, 0, "q_num_heads");
  Value keys = by_head(call, 1, "kv_num_heads");
  Value values = by_head(call, 2, "kv_num_heads");
  Extent past = 0;
  if (call.item(4) || call.item(5)) {
    keys = concat({call.input(4), keys}, 2);
    values = concat({call.input(5), values}, 2);
    past = call.input(4).extent(2);
  }
  Values operands{queries, keys, values};
  if (const Value bias = attention_bias(call, queries, keys, past)) operands.push_back(bias);
  // The recipe works in float32 at least.
  if (call.get_int("softmax_precision", 0) == code_of(DType::Float64))
    for (Value& operand : operands) operand = cast(operand, DType::Float64);
  const int64_t stage = call.get_int("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) fail("'qk_matmul_output_mode' is ", stage, ", not 0 to 3");

  const Node node =
      call.graph().add_node("Attention", operands, call.forward({"scale", "softcap"}));
  Value y = cast(node.output(0), queries.dtype());
  if (call.input(0).rank() == 3) {
    const Extents shape = y.extents();
    y = reshape(transpose(y, {0, 2, 1, 3}), {shape[0], shape[2], checked_mul(shape[1], shape[3])});
  }
  constexpr std::array kResultOfStage{1, 3, 2, 4};
  return Values{y, keys, values, cast(node.output(kResultOfStage[stage]), queries.dtype())};
}

Results rotary_embedding(Call& call) {
  const Value x = call.float_input(0);
  expect_rank(x, 3, 4);
  const int64_t heads = call.get_int("num_heads", 0);
  Values operands{x.rank() == 4 ? x : split_heads(x, heads)};
  const int64_t asked = call.get_int("rotary_embedding_dim", 0);
  const int64_t turned = asked == 0 ? operands[0].extent(3).pin() : asked;
  for (const size_t index : {1, 2}) {
    const Value table =
        call.item(3) ? gather(call.input(index), call.input(3), 0) : call.input(index);
    expect_rank(table, 3, 3);
    if (turned % 2 != 0 || !holds(equal(table.extent(2), turned / 2)))
      fail("angles of the shape ", hints_of(call.input(index).extents()), " do not turn ", turned,
           " features");
    operands.push_back(insert_axis(table, x.rank() == 4 ? 1 : 2));
  }
  const Attrs attrs{{"interleaved", call.flag("interleaved")}};
  return reshape(call.graph().add("RotaryEmbedding", operands, attrs), x.extents());
}

}  // namespace

Family attention_family() {
  return {"Attention",
          {
              {"Attention", 23, attention,
               "As corrected in ONNX 1.24: a query with no key gives zeros."},
              {"RotaryEmbedding", 23, rotary_embedding},
          }};
}

}  // namespace fusewright::onnx
