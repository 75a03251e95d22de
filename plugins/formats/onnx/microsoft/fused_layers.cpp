// Norms, activations and embeddings, with the sums before them.
#include "codes.hpp"
#include "microsoft/families.hpp"
#include "ops/quantized.hpp"

namespace fusewright::onnx {

Value float_of_shape(Call& call, size_t index, const Extents& shape) {
  const Value given = call.float_input(index);
  if (!holds_equal(given.extents(), shape))
    fail("input ", index, " has the shape ", hints_of(given.extents()), ", not ", hints_of(shape));
  return widened(given);
}

Value plus_bias(Call& call, Value x, size_t index) {
  if (!call.item(index)) return x;
  expect_rank(x, 1);
  return x + cast(float_of_shape(call, index, {x.extent(-1)}), x.dtype());
}

namespace {

constexpr double kTransformerEpsilon = 1e-12;

Value wide_input(Call& call) { return widened(call.float_input(0)); }

Value like_input(Call& call, Value y) { return cast(y, call.input(0).dtype()); }

Value plus_skip(Value x, Value skip) {
  const Value sum = x + skip;
  if (sum.extents() != x.extents())
    fail("a skip of the shape ", hints_of(skip.extents()), " does not broadcast to ",
         hints_of(x.extents()));
  return sum;
}

Value inverse_rms(Value x, int64_t axis, double epsilon) {
  const int64_t first = axis_index(axis, x.rank());
  const Value squares = reduce("sum", x * x, count_from(first, x.rank()), true);
  return apply("Rsqrt", squares / extent_like(x, product_of(extents_between(x, first))) + epsilon);
}

Results simplified_norm(Call& call) {
  const DType stash = dtype_of_code(call.get_int("stash_type", code_of(DType::Float32)));
  const Value x = stash == DType::Float64 ? cast(wide_input(call), stash) : wide_input(call);
  const Value scale = call.float_input(1);
  const int64_t axis = call.get_int("axis", -1);
  const double epsilon = call.get_float("epsilon", 1e-5);
  const Value y = call.graph().add("RMSNormalization", {x, cast(scale, x.dtype())},
                                   {{"axis", axis}, {"epsilon", epsilon}});
  Values results{cast(y, scale.dtype())};
  if (call.wants_output(1)) results.push_back(cast(inverse_rms(x, axis, epsilon), stash));
  return results;
}

Value skip_sum(Call& call, size_t bias) {
  expect_rank(call.input(0), 2, 3);
  return plus_bias(call, plus_skip(wide_input(call), widened(call.float_input(1))), bias);
}

Results skip_norm(Call& call) {
  const Value sum = skip_sum(call, 4);
  Values operands{sum, float_of_shape(call, 2, {sum.extent(-1)})};
  if (call.item(3)) operands.push_back(float_of_shape(call, 3, {sum.extent(-1)}));
  const Node norm =
      call.graph().add_node("LayerNormalization", operands,
                            {{"epsilon", call.get_float("epsilon", kTransformerEpsilon)}});
  return Values{like_input(call, norm.output(0)), norm.output(1), norm.output(2),
                like_input(call, sum)};
}

Results skip_simplified_norm(Call& call) {
  const Value sum = skip_sum(call, 3);
  const double epsilon = call.get_float("epsilon", kTransformerEpsilon);
  const Value y = call.graph().add(
      "RMSNormalization", {sum, float_of_shape(call, 2, {sum.extent(-1)})}, {{"epsilon", epsilon}});
  Values results{like_input(call, y), {}, {}, like_input(call, sum)};
  if (call.wants_output(1) || call.wants_output(2)) {
    results[2] = inverse_rms(sum, -1, epsilon);
    results[1] = broadcast(scalar_like(sum, 0), results[2].extents());
  }
  return results;
}

// `rows` gives those rows of a table, or with no indices all of a vector, as floats.
template <class Rows>
Values embedded(Call& call, Value positions, const Rows& rows) {
  const Value words = call.input(0);
  expect_rank(words, 2, 2);
  Value sum = plus_skip(rows(2, words),
                        rows(3, positions ? positions : iota(call.graph(), words.extent(1))));
  if (call.item(1) || call.item(4)) sum = plus_skip(sum, rows(4, call.input(1)));
  const Value y = call.graph().add("LayerNormalization", {sum, rows(5, {}), rows(6, {})},
                                   {{"epsilon", call.get_float("epsilon", kTransformerEpsilon)}});
  const Value lengths =
      call.item(7)
          ? reduce("sum", cast(apply("Equal", call.input(7), 1.0), DType::Int32), {1}, false)
          : broadcast(int_constant(call.graph(), 0, DType::Int32), Extents{words.extent(0)});
  return {y, lengths, sum};
}

Results embed_norm(Call& call) {
  call.ignore("mask_index_type");  // It only says whether the lengths are an output.
  const Values results = embedded(call, call.optional_input(8), [&](size_t table, Value indices) {
    const Value whole = call.float_input(table);
    return widened(indices ? gather(whole, indices, 0) : whole);
  });
  const DType dtype = call.input(2).dtype();
  return Values{cast(results[0], dtype), results[1], cast(results[2], dtype)};
}

// The scale of each table is six inputs after it, and its zero point eleven.
Results quantized_embed_norm(Call& call) {
  const Values results = embedded(call, {}, [&](size_t table, Value indices) {
    const Value whole = call.input(table);
    return dequantized(indices ? gather(whole, indices, 0) : whole, one_number(call, table + 6),
                       one_number(call, table + 11));
  });
  return Values{results[0], results[1]};
}

Value normalised_groups(Call& call, Value x) {
  const int64_t activation = call.get_int("activation");
  if (activation != 0 && activation != 1) fail("'activation' is ", activation, ", not 0 or 1");
  const Value y = with_channels_first(x, call.flag("channels_last", true), [&](Value image) {
    const Values operands{image, float_of_shape(call, 1, {image.extent(1)}),
                          float_of_shape(call, 2, {image.extent(1)})};
    return call.graph().add(
        "GroupNormalization", operands,
        {{"num_groups", call.get_int("groups")}, {"epsilon", call.get_float("epsilon", 1e-5)}});
  });
  return like_input(call, activation == 1 ? apply("Swish", y) : y);
}

Results activated_group_norm(Call& call) { return normalised_groups(call, wide_input(call)); }

Results skip_group_norm(Call& call) {
  const Value x = wide_input(call);
  expect_rank(x, 4, 4);
  const bool channels_last = call.flag("channels_last", true);
  Value skip = widened(call.float_input(3));
  if (skip.rank() == 2) {
    const Extent images = skip.extent(0), channels = skip.extent(1);
    skip = reshape(
        skip, channels_last ? Extents{images, 1, 1, channels} : Extents{images, channels, 1, 1});
  }
  Value sum = plus_skip(x, skip);
  const int64_t axis = channels_last ? 3 : 1;
  if (call.item(4)) sum = sum + along(float_of_shape(call, 4, {x.extent(axis)}), axis, 4);
  return Values{normalised_groups(call, sum), like_input(call, sum)};
}

Results plain_gelu(Call& call) { return apply("Gelu", call.float_input(0)); }

Results bias_gelu(Call& call) {
  return like_input(call, apply("Gelu", plus_bias(call, wide_input(call), 1)));
}

Results fast_gelu(Call& call) {
  return like_input(call, apply("GeLU", plus_bias(call, wide_input(call), 1)));
}

Results quick_gelu(Call& call) {
  return call.graph().add("Swish", {call.float_input(0)},
                          {{"alpha", call.get_float("alpha", double{1.702F})}});
}

Results bias_split_gelu(Call& call) {
  const Value x = plus_bias(call, wide_input(call), 1);
  expect_rank(x, 1);
  const Extent half = floor_div(x.extent(-1), 2);
  const Values halves = split_axis(x, -1, {half, half});
  return like_input(call, halves[0] * apply("Gelu", halves[1]));
}

Results bias_add(Call& call) {
  return like_input(call,
                    plus_skip(plus_bias(call, wide_input(call), 1), widened(call.float_input(2))));
}

}  // namespace

Family fused_layer_family() {
  return {"ONNX Runtime: norms and activations",
          {
              {"SimplifiedLayerNormalization", 1, simplified_norm},
              {"com.microsoft.BiasAdd", 1, bias_add},
              {"com.microsoft.BiasGelu", 1, bias_gelu},
              {"com.microsoft.BiasSplitGelu", 1, bias_split_gelu},
              {"com.microsoft.EmbedLayerNormalization", 1, embed_norm},
              {"com.microsoft.FastGelu", 1, fast_gelu},
              {"com.microsoft.Gelu", 1, plain_gelu},
              {"com.microsoft.GroupNorm", 1, activated_group_norm},
              {"com.microsoft.QEmbedLayerNormalization", 1, quantized_embed_norm},
              {"com.microsoft.QuickGelu", 1, quick_gelu},
              {"com.microsoft.SkipGroupNorm", 1, skip_group_norm},
              {"com.microsoft.SkipLayerNormalization", 1, skip_norm},
              {"com.microsoft.SkipSimplifiedLayerNormalization", 1, skip_simplified_norm},
          }};
}

}  // namespace fusewright::onnx
