// Attention as ONNX Runtime's optimiser writes it, for encoders and older decoders.
#include <algorithm>
#include <cmath>

#include "microsoft/heads.hpp"
#include "ops/quantized.hpp"

namespace fusewright::onnx {
namespace {

struct Heads {
  Value queries, keys, values;
};

// Which keys count. A vector holds each sequence's end, and then perhaps its start.
Value unmasked_keys(Value mask, Value queries, Extent total) {
  if (!is_integer(mask.dtype())) fail("the mask needs an integer type, not ", mask.dtype());
  expect_rank(mask, 1, 4);
  const Extent batch = queries.extent(0), count = queries.extent(2);
  if (mask.rank() == 1) {
    const Extent given = mask.extent(0);
    const bool has_starts = !holds(equal(given, batch)) && holds(equal(given, 2 * batch));
    if (!has_starts && !holds(equal(given, batch)) && !holds(equal(given, 3 * batch + 2)))
      fail("a mask of ", given.hint(), " positions does not fit ", batch.hint(), " sequences");
    const Value key = iota(mask.graph(), total, mask.dtype());
    const auto bounds = [&](Extent first) {
      return along(slice_axis(mask, 0, first, batch), 0, 4);
    };
    const Value before_end = apply("Less", key, bounds(0));
    return has_starts ? apply("And", before_end, apply("LessEqual", bounds(batch), key))
                      : before_end;
  }
  if (mask.rank() == 4) mask = slice_axis(slice_axis(mask, 2, total - count, count), 3, 0, total);
  while (mask.rank() < 4) mask = insert_axis(mask, 1);
  return apply("Less", 0.0, mask);
}

// The queries follow `past` keys.
Node masked_attention(Call& call, const Heads& heads, Extent past, Value mask, Value added) {
  const Graph graph = call.graph();
  const Extent total = heads.keys.extent(2);
  const double penalty = call.get_float("mask_filter_value", -10000);
  // In a half type, the penalty would swallow the scores.
  ScoreBias bias(widened(heads.queries));
  if (added) bias.add(added);
  if (mask) bias.penalise_unless(unmasked_keys(mask, heads.queries, total), penalty);
  const Attrs attrs;
  if (call.flag("unidirectional") && past == 0) {
    attrs.set("causal", true);
  } else if (call.flag("unidirectional")) {
    const Value query =
        along(iota(graph, heads.queries.extent(2)), 0, 2) + graph.extent_value(past);
    bias.allow_only(apply("LessEqual", iota(graph, total), query));
  }
  return attend(call, heads.queries, heads.keys, heads.values, bias, attrs);
}

// Joins the past to the keys and values, and gives the two presents. A past of which only `filled`
// rows count is a buffer, which keeps its size.
Values join_past(Heads& heads, const Values& pasts, std::optional<Extent> filled) {
  Values presents;
  for (Value* rows : {&heads.keys, &heads.values}) {
    const Value past = pasts[presents.size()];
    expect_rank(past, 4, 4);
    if (!filled) {
      presents.push_back(*rows = concat({past, *rows}, 2));
      continue;
    }
    const Extent total = *filled + rows->extent(2);
    if (!holds(*filled >= 0) || !holds(total <= past.extent(2)))
      fail("a cache of ", past.extent(2).hint(), " rows does not hold ", total.hint());
    presents.push_back(written_into(past, *rows, past.graph().extent_value(*filled)));
    *rows = slice_axis(presents.back(), 2, 0, total);
  }
  return presents;
}

// With the angles of GPT-NeoX.
void rotate_by_position(Heads& heads, int64_t features, Extent past) {
  constexpr double kBase = 10000;
  const Graph graph = heads.queries.graph();
  const int64_t size = heads.queries.extent(3).pin();
  if (features == 0) features = size;
  if (features < 0 || features > size || features % 2 != 0)
    fail("'rotary_embedding_dim' is ", features, ", for heads of ", size);
  std::vector<double> rates(features / 2);
  for (size_t i = 0; i < rates.size(); ++i)
    rates[i] = std::pow(kBase, -static_cast<double>(i) / static_cast<double>(rates.size()));
  const Value positions = iota(graph, heads.queries.extent(2)) + graph.extent_value(past);
  const Value column = along(cast(positions, DType::Float32), 0, 2);
  const Value angles = column * float_list(graph, rates, DType::Float32);
  const Value cos = apply("Cos", angles), sin = apply("Sin", angles);
  for (Value* x : {&heads.queries, &heads.keys}) *x = graph.add("RotaryEmbedding", {*x, cos, sin});
}

// Attention over the three projections of one product. The past holds both keys and values.
Values self_attention(Call& call, Value projected, const Ints& sizes, Value mask, Value past,
                      Value added, std::optional<Extent> filled) {
  expect_rank(projected, 3, 3);
  const int64_t count = head_count(call, "num_heads");
  const Extent third = floor_div(projected.extent(2), 3);
  if (!sizes.empty()) expect_count(sizes.size(), 3, "qkv_hidden_sizes");
  const Values parts =
      split_axis(projected, 2, sizes.empty() ? Extents(3, third) : to_extents(sizes));
  Heads heads{to_heads(parts[0], count), to_heads(parts[1], count), to_heads(parts[2], count)};
  if (past) expect_rank(past, 5, 5);
  const Extent before = filled.value_or(past ? past.extent(3) : 0);
  const int64_t turned = call.get_int("rotary_embedding_dim", 0);
  if (call.flag("do_rotary")) rotate_by_position(heads, turned, before);
  Values presents{heads.keys, heads.values};
  if (past) {
    const Values both = split_axis(past, 0, {1, 1});
    presents = join_past(heads, {drop_axis(both[0], 0), drop_axis(both[1], 0)}, filled);
  }
  Values results{from_heads(masked_attention(call, heads, before, mask, added).output())};
  if (call.wants_output(1)) results.push_back(stack(presents, 0));
  return results;
}

Results projecting_attention(Call& call) {
  const Value product = apply("MatMul", call.float_input(0), call.float_input(1));
  std::optional<Extent> filled;
  call.item(6);
  if (call.flag("past_present_share_buffer") && call.item(4)) filled = call.known_extent(6);
  return self_attention(call, plus_bias(call, product, 2), call.get_ints("qkv_hidden_sizes", {}),
                        call.optional_input(3), call.optional_input(4), call.optional_input(5),
                        filled);
}

Results quantized_attention(Call& call) {
  if (call.flag("past_present_share_buffer"))
    fail("'past_present_share_buffer' is not supported, since no input says how full the cache is");
  const Value weights = call.input(1);
  const DType dtype = call.float_input(3).dtype();
  call.float_input(4);
  const Value product =
      scaled_integer_product({call.input(0), one_number(call, 3), one_number(call, 6)},
                             {weights, by_column(call, 4, weights), by_column(call, 7, weights)});
  return self_attention(call, cast(plus_bias(call, product, 2), dtype), {}, call.optional_input(5),
                        call.optional_input(8), {}, {});
}

// One of those in [batch, length, heads, count, size].
Value packed_heads(Value x, int64_t index, int64_t count) {
  return transpose(drop_axis(split_axis(x, 3, Ints(count, 1))[index], 3), {0, 2, 1, 3});
}

Heads given_heads(Call& call) {
  const int64_t count = head_count(call, "num_heads");
  const Value queries = call.float_input(0);
  if (queries.rank() == 5)
    return {packed_heads(queries, 0, 3), packed_heads(queries, 1, 3), packed_heads(queries, 2, 3)};
  const Value keys = call.float_input(1);
  const Value by_head = to_heads(queries, count);
  if (keys.rank() == 5) return {by_head, packed_heads(keys, 0, 2), packed_heads(keys, 1, 2)};
  const Value values = call.float_input(2);
  if (keys.rank() != 4) return {by_head, to_heads(keys, count), to_heads(values, count)};
  expect_rank(values, 4, 4);
  return {by_head, keys, values};
}

void add_projection_bias(Call& call, Heads& heads) {
  const auto features = [](Value x) { return x.extent(1) * x.extent(3); };
  const Extents sizes{features(heads.queries), features(heads.keys), features(heads.values)};
  const Values parts =
      split_axis(float_of_shape(call, 3, {sizes[0] + sizes[1] + sizes[2]}), 0, sizes);
  const auto add = [](Value& x, Value bias) {
    x = x + reshape(cast(bias, x.dtype()), {x.extent(1), 1, x.extent(3)});
  };
  add(heads.queries, parts[0]);
  // Keys that come by head are the present of an earlier run, and have their bias.
  if (call.item(1) && call.input(1).rank() == 4) return;
  add(heads.keys, parts[1]);
  add(heads.values, parts[2]);
}

// In a beam search, `origins` says for each beam and past token which beam's row holds it.
void follow_beams(Heads& heads, Value origins, Extent past) {
  expect_rank(origins, 3, 3);
  const Extent batch = origins.extent(0), beams = origins.extent(1);
  const Extent total = heads.keys.extent(2);
  const Value own = along(iota(origins.graph(), beams, origins.dtype()), 1, 3);
  const Value earlier = slice_axis(origins, 2, 0, past);
  const Value all = concat({earlier, broadcast(own, {batch, beams, total - past})}, 2);
  for (Value* x : {&heads.keys, &heads.values}) {
    const Value by_beam = reshape(*x, {batch, beams, x->extent(1), total, x->extent(3)});
    const Value by_token = transpose(by_beam, {0, 3, 1, 2, 4});
    const Value chosen = gather(by_token, transpose(all, {0, 2, 1}), 2, 2);
    *x = reshape(transpose(chosen, {0, 2, 3, 1, 4}), x->extents());
  }
}

Results multi_head_attention(Call& call) {
  Heads heads = given_heads(call);
  if (call.item(3)) add_projection_bias(call, heads);
  Values presents{heads.keys, heads.values};
  Extent past = 0;
  if (call.item(6) || call.item(7)) {
    const Values pasts{call.float_input(6), call.float_input(7)};
    const auto filled = call.item(8) ? std::optional(call.known_extent(8)) : std::nullopt;
    presents = join_past(heads, pasts, filled);
    past = filled.value_or(pasts[0].extent(2));
    if (call.item(9)) follow_beams(heads, call.input(9), past);
  }
  const Node node =
      masked_attention(call, heads, past, call.optional_input(4), call.optional_input(5));
  return Values{from_heads(node.output()), presents[0], presents[1], node.output(2)};
}

// For each token, rows of the table whose columns follow its time, its height or its width.
Value rows_by_section(Call& call, Value table) {
  const Value positions = call.input(1);
  expect_rank(positions, 3, 3);
  expect_count(positions.extent(0).pin(), 3, "position_ids");
  const Ints sections = call.get_ints("mrope_section");
  expect_count(sections.size(), 3, "mrope_section");
  const int64_t pairs = table.extent(1).pin();
  const auto fits = [&](int64_t size) { return size >= 0 && size <= pairs; };
  if (!std::ranges::all_of(sections, fits) || sections[0] + sections[1] + sections[2] != pairs)
    fail("'mrope_section' is ", sections, ", which does not make up ", pairs, " angles");
  const int64_t layout = call.get_int("mrope_layout", 0);
  if (layout != 0 && layout != 1) fail("'mrope_layout' is ", layout, ", not 0 or 1");
  Ints streams(pairs);
  for (int64_t i = 0; i < pairs; ++i) {
    const int64_t in_turn = i < 3 * sections[i % 3] ? i % 3 : 0;
    streams[i] = layout == 1                     ? in_turn
                 : i < sections[0]               ? 0
                 : i < sections[0] + sections[1] ? 1
                                                 : 2;
  }
  const Value by_column = gather(positions, int_list(call.graph(), streams), 0);
  return transpose(gather(transpose(table, {1, 0}), by_column, 1, 1), {1, 2, 0});
}

Value rows_by_position(Call& call, Value table, Extent length) {
  if (call.op() == "MRotaryEmbedding") return rows_by_section(call, table);
  const Value given = call.input(1);
  const bool is_start = given.rank() < 2 && has_one_element(given);
  return gather(table, is_start ? positions_from(given, length) : given, 0);
}

Results rotation_by_position(Call& call) {
  call.ignore("is_packed_batching");  // It only lifts a check of the length against the tables.
  if (call.get_float("scale", 1) != 1) fail("a 'scale' other than 1 is not supported");
  const Value x = call.float_input(0);
  expect_rank(x, 3, 4);
  Value cos = call.float_input(2), sin = call.float_input(3);
  expect_rank(cos, 2, 2);
  expect_rank(sin, 2, 2);
  const int64_t turned = call.get_int("rotary_embedding_dim", 0);
  if (turned < 0 || turned % 2 != 0) fail("'rotary_embedding_dim' is ", turned);
  int64_t count = call.get_int("num_heads", 0);
  if (x.rank() == 3 && count <= 0) {
    if (turned != 0 || is_empty(cos)) fail("'num_heads' is missing");
    count = std::max<int64_t>(x.extent(2).pin() / (2 * cos.extent(1).pin()), 1);
  }
  const Value heads = x.rank() == 4 ? x : to_heads(x, count);
  const Extent pairs = turned != 0 ? turned / 2 : floor_div(heads.extent(3), 2);
  cos = rows_by_position(call, slice_axis(cos, 1, 0, pairs), heads.extent(2));
  sin = rows_by_position(call, slice_axis(sin, 1, 0, pairs), heads.extent(2));
  const Value y = rotated(heads, cos, sin, call.flag("interleaved"));
  return x.rank() == 4 ? y : from_heads(y);
}

}  // namespace

Family fused_attention_family() {
  return {
      "ONNX Runtime: attention",
      {
          {"com.microsoft.Attention", 1, projecting_attention, "Known: `past_sequence_length`."},
          {"com.microsoft.GroupQueryAttention", 1, grouped_query_attention,
           "Known: `total_sequence_length`. The cache is not of 8-bit floats."},
          {"com.microsoft.MRotaryEmbedding", 1, rotation_by_position, "`scale` must be 1."},
          {"com.microsoft.MultiHeadAttention", 1, multi_head_attention,
           "Known: `past_sequence_length`."},
          {"com.microsoft.QAttention", 1, quantized_attention, "Not `past_present_share_buffer`."},
          {"com.microsoft.RotaryEmbedding", 1, rotation_by_position, "`scale` must be 1."},
      }};
}

}  // namespace fusewright::onnx
