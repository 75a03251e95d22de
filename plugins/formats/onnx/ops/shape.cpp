#include <algorithm>

#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

Results identity(Call& call) {
  if (call.input_count() == 0) fail("input 0 is missing");
  return call.item(0);
}

// What is left for the -1 of a Reshape. Common factors are cancelled first, to keep it simple.
Extent missing_extent(Value x, Extents others) {
  Extent rest = 1;
  for (const Extent extent : x.extents()) {
    const auto same = std::ranges::find(others, extent);
    if (same == others.end()) rest *= extent;
    if (same != others.end()) others.erase(same);
  }
  return floor_div(rest, product_of(others));
}

// Finds the runs of axes that hold equally many elements on both sides, and guards each by itself.
// That is simpler than one guard on the whole products, and makes one of two symbols for one size.
// The axis `open` of `to` is still to be inferred, and only has its hint.
void unify_runs(const Extents& from, const Extents& to, size_t open) {
  for (size_t i = 0, j = 0; i < from.size() && j < to.size();) {
    const size_t first_from = i;
    const size_t first_to = j;
    Extent have = from[i++];
    Extent want = to[j++];
    while (have.hint() != want.hint()) {
      if (have.hint() < want.hint()) {
        have *= from[i++];
      } else {
        want *= to[j++];
      }
    }
    if (first_to <= open && open < j) continue;
    for (const Extent factor : std::span(from).subspan(first_from, i - first_from)) {
      const std::optional<Extent> have_rest = have.divided_by(factor);
      const std::optional<Extent> want_rest = want.divided_by(factor);
      if (!have_rest || !want_rest) continue;
      have = *have_rest;
      want = *want_rest;
    }
    if (!have.number() && !want.number()) holds(equal(have, want));
  }
}

Results reshape_to(Call& call) {
  const Value x = call.input(0);
  const Extents asked = call.known_extents(1);
  const bool zero_copies = !call.flag("allowzero");
  const auto reject = [&] {
    fail("the shape ", hints_of(x.extents()), " cannot be reshaped to ", hints_of(asked));
  };
  Extents shape = asked;
  size_t open = SIZE_MAX;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (holds(shape[axis] > 0)) continue;
    if (shape[axis].pin() == 0) {
      if (zero_copies && axis >= x.rank()) reject();
      if (zero_copies) shape[axis] = x.extent(axis);
    } else {
      if (shape[axis].hint() != -1 || open != SIZE_MAX) reject();
      open = axis;
      shape[axis] = 1;
    }
  }
  const Extent known = checked_product(shape);
  const Extent all = product_of(x.extents());
  const bool inferring = open < shape.size();
  if (inferring ? known.hint() == 0 || all.hint() % known.hint() != 0 : known.hint() != all.hint())
    reject();
  if (all.hint() != 0 && !all.divided_by(known)) {
    Extents hinted = shape;
    if (inferring) hinted[open] = all.hint() / known.hint();
    unify_runs(x.extents(), hinted, open);
  }
  if (inferring) shape[open] = missing_extent(x, shape);
  return reshape(x, shape);
}

Results flatten(Call& call) {
  const Value x = call.input(0);
  const int64_t given = call.get_int("axis", 1);
  const int64_t axis = given == x.rank() ? given : axis_index(given, x.rank());
  return reshape(x, Extents{checked_product(extents_between(x, 0, axis)),
                            checked_product(extents_between(x, axis))});
}

Results squeeze(Call& call) {
  const Value x = call.input(0);
  const Ints axes = axis_indices(call.moved_ints("axes", 1, 13).value_or(Ints{}), x.rank());
  Extents shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Extent extent = x.extent(axis);
    const bool named = std::ranges::count(axes, axis) > 0;
    if (named && extent != 1)
      fail("axis ", axis, " of the shape ", hints_of(x.extents()), " is not 1");
    if (axes.empty() ? extent != 1 : !named) shape.push_back(extent);
  }
  return reshape(x, shape);
}

Results unsqueeze(Call& call) {
  const Value x = call.input(0);
  const std::optional<Ints> given = call.moved_ints("axes", 1, 13);
  if (!given) fail("the axes are missing");
  Ints axes = axis_indices(*given, x.rank() + std::ssize(*given));
  std::ranges::sort(axes);
  Extents shape = x.extents();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Results transpose_axes(Call& call) {
  const Value x = call.input(0);
  Ints reversed = count_from(0, x.rank());
  std::ranges::reverse(reversed);
  return permuted(x, call.get_ints("perm", reversed));
}

// Both shapes broadcast, so a 1 that is asked for keeps x's extent.
Results expand(Call& call) {
  const Value x = call.input(0);
  const Extents asked = call.known_extents(1);
  Extents shape = joined(Extents(std::max<int64_t>(x.rank() - std::ssize(asked), 0), 1), asked);
  const auto aligned = std::span(shape).last(x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (holds(equal(aligned[axis], 1))) aligned[axis] = x.extent(axis);
  return broadcast(x, shape);
}

Results tile(Call& call) {
  const Value x = call.input(0);
  const Extents repeats = call.known_extents(1);
  expect_count(repeats.size(), x.rank(), "repeats");
  Extents spaced;
  Extents repeated;
  Extents merged;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Extent extent = x.extent(axis);
    merged.push_back(checked_mul(extent, repeats[axis]));
    const bool needs_own_axis = extent != 1 && repeats[axis] != 1;
    if (needs_own_axis) {
      spaced.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    spaced.push_back(extent);
    repeated.push_back(needs_own_axis ? extent : merged.back());
  }
  return reshape(broadcast(reshape(x, spaced), repeated), merged);
}

Results join(Call& call) {
  Values parts = call.all_inputs();
  // PyTorch lets an empty vector stand beside tensors of any rank, and its exporter keeps it.
  const auto placeholder = [](Value part) { return part.rank() == 1 && is_empty(part); };
  if (std::ranges::any_of(parts, [](Value part) { return part.rank() > 1; }))
    std::erase_if(parts, placeholder);
  return concat(parts, call.get_int("axis"));
}

Results split(Call& call) {
  const Value x = call.input(0);
  const int64_t axis = axis_index(call.get_int("axis", 0), x.rank());
  const Extent extent = x.extent(axis);
  const auto count = static_cast<int64_t>(call.output_count());
  if (count == 0 || call.get_int("num_outputs", count) != count)
    fail("it has ", count, " outputs, which is not the number of parts");
  Extents sizes = call.moved_extents("split", 1, 13).value_or(Extents{});
  if (sizes.empty()) {
    if (call.opset() < 18 && !holds(equal(floor_mod(extent, count), 0)))
      fail("an axis of ", extent.hint(), " does not split into ", count, " equal parts");
    const Extent size = ceil_div(extent, count);
    for (Extent rest = extent; std::ssize(sizes) < count; rest -= sizes.back()) {
      const bool last = std::ssize(sizes) == count - 1;
      sizes.push_back(last || holds(rest < size) ? rest : size);
    }
  }
  expect_count(sizes.size(), count, "split");
  return split_axis(x, axis, sizes);
}

// A bound of a Slice, within [lowest, highest]. It may count from the end of the axis.
Extent clamped_bound(Extent bound, Extent extent, Extent lowest, Extent highest) {
  // Exporters write "to the end" as the limits of int64, which no axis comes near.
  if (bound.number() && bound.hint() >= int64_t{1} << 62) return highest;
  if (bound.number() && bound.hint() <= -(int64_t{1} << 62)) return lowest;
  if (holds(bound < 0)) bound += extent;
  if (holds(bound < lowest)) return lowest;
  // Two symbols that are equal now nearly always are, as where a mask is cut to the keys' length.
  // With that as the guard, nothing is cut, and all layers share one mask and one kernel.
  const bool both_free = !bound.number() && !highest.number();
  if (both_free && bound.hint() == highest.hint() && holds(equal(bound, highest))) return highest;
  return holds(bound <= highest) ? bound : highest;
}

Results strided_slice(Call& call) {
  const Value x = call.input(0);
  const std::optional<Extents> starts = call.moved_extents("starts", 1, 10);
  const std::optional<Extents> ends = call.moved_extents("ends", 2, 10);
  if (!starts || !ends) fail("the starts or the ends are missing");
  const int64_t count = std::ssize(*starts);
  const Ints axes =
      axis_indices(call.moved_ints("axes", 3, 10).value_or(count_from(0, count)), x.rank());
  const Ints steps = call.opset() >= 10 && call.item(4) ? call.known_ints(4) : Ints(count, 1);
  expect_count(ends->size(), count, "ends");
  expect_count(axes.size(), count, "axes");
  expect_count(steps.size(), count, "steps");

  Extents firsts(x.rank());
  Ints strides(x.rank(), 1);
  Extents shape = x.extents();
  for (int64_t i = 0; i < count; ++i) {
    if (steps[i] == 0) fail("a step is 0");
    const Extent extent = shape[axes[i]];
    if (extent == 0) continue;
    const int64_t step = std::clamp(steps[i], -(int64_t{1} << 60), int64_t{1} << 60);
    const int64_t backward = step < 0 ? 1 : 0;
    const Extent first = clamped_bound((*starts)[i], extent, 0, extent - backward);
    const Extent end = clamped_bound((*ends)[i], extent, -backward, extent - backward);
    const Extent distance = step < 0 ? first - end : end - first;
    const Extent length = holds(distance > 0) ? ceil_div(distance, std::abs(step)) : 0;
    firsts[axes[i]] = first;
    strides[axes[i]] = holds(length > 1) ? step : 1;
    shape[axes[i]] = length;
  }
  return slice(x, firsts, strides, shape);
}

// Where each element of a padded axis comes from, for the modes that repeat the data.
Value padding_sources(Graph graph, std::string_view mode, Extent extent, Extent low, Extent high) {
  if (extent == 0) fail("an empty axis cannot be padded in mode ", mode);
  const auto number = [&](Extent value) { return graph.extent_value(value); };
  const Value position = iota(graph, checked_add(extent, checked_add(low, high))) - number(low);
  if (mode == "edge" || extent == 1)
    return apply("Min", apply("Max", position, 0.0), number(extent - 1));
  if (mode == "wrap")
    return apply("Rem", position + number(ceil_div(low, extent) * extent), number(extent));
  const Value period = number(2 * (extent - 1));
  Value phase = apply("Abs", position);
  if (holds(low >= extent) || holds(high >= extent)) phase = apply("Rem", phase, period);
  return apply("Min", phase, period - phase);
}

// The same as pieces, which are copied in runs. Null if the padding may be longer than the data.
Value padded_in_pieces(Value x, std::string_view mode, int64_t axis, Extent low, Extent high) {
  const Extent extent = x.extent(axis);
  if (!low.number() || !high.number() || !holds(max(low, high) < extent)) return {};
  const auto piece = [&](Extent count, bool is_low) {
    if (mode == "reflect") return slice_axis(x, axis, is_low ? count : extent - 2, count, -1);
    if (mode == "wrap") return slice_axis(x, axis, is_low ? extent - count : 0, count);
    Extents shape = x.extents();
    shape[axis] = count;
    return broadcast(slice_axis(x, axis, is_low ? 0 : extent - 1, 1), shape);
  };
  Values pieces{x};
  if (low != 0) pieces.insert(pieces.begin(), piece(low, true));
  if (high != 0) pieces.push_back(piece(high, false));
  return concat(pieces, axis);
}

Results pad_edges(Call& call) {
  Value x = call.input(0);
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Extents pads = call.moved_extents("pads", 1, 11).value_or(Extents{});
  const bool some_axes = call.opset() >= 18 && call.item(3);
  const Ints axes =
      some_axes ? axis_indices(call.known_ints(3), x.rank()) : count_from(0, x.rank());
  expect_count(pads.size(), 2 * std::ssize(axes), "pads");
  Extents low(x.rank());
  Extents high(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    low[axes[i]] = pads[i];
    high[axes[i]] = pads[axes.size() + i];
  }
  Value fill =
      call.opset() < 11 ? scalar_like(x, call.get_float("value", 0)) : call.optional_input(2);
  fill = fill && !is_empty(fill) ? reshape(fill, {}) : scalar_like(x, 0);
  if (mode == "constant") return pad(x, fill, low, high);

  const auto cropping = [](Extents amounts) {
    for (Extent& amount : amounts) amount = holds(amount >= 0) ? 0 : amount;
    return amounts;
  };
  const Extents cut_before = cropping(low);
  const Extents cut_after = cropping(high);
  x = pad(x, fill, cut_before, cut_after);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Extent before = low[axis] - cut_before[axis];
    const Extent after = high[axis] - cut_after[axis];
    if (before == 0 && after == 0) continue;
    // Along any other axis, one position serves a whole row.
    const Value pieces =
        axis + 1 == x.rank() ? padded_in_pieces(x, mode, axis, before, after) : Value();
    x = pieces
            ? pieces
            : gather(x, padding_sources(call.graph(), mode, x.extent(axis), before, after), axis);
  }
  return x;
}

Results center_crop_pad(Call& call) {
  const Value x = call.input(0);
  const Ints axes = axis_indices(call.get_ints("axes", count_from(0, x.rank())), x.rank());
  const Extents extents = call.known_extents(1);
  expect_count(extents.size(), std::ssize(axes), "shape");
  Extents low(x.rank());
  Extents high(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Extent growth = checked_add(extents[i], -x.extent(axes[i]));
    low[axes[i]] = holds(growth >= 0) ? floor_div(growth, 2) : -floor_div(-growth, 2);
    high[axes[i]] = growth - low[axes[i]];
  }
  return pad(x, scalar_like(x, 0), low, high);
}

int64_t block_size(Call& call) {
  expect_rank(call.input(0), 4, 4);
  const int64_t block = call.get_int("blocksize");
  if (block < 1) fail("the block size is ", block);
  return block;
}

Results depth_to_space(Call& call) {
  const int64_t block = block_size(call);
  const Value x = call.input(0);
  const Extents in = x.extents();
  const Extent depth = floor_div(in[1], checked_mul(block, block));
  const Value blocks =
      call.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? transpose(reshape(x, {in[0], block, block, depth, in[2], in[3]}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {in[0], depth, block, block, in[2], in[3]}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {in[0], depth, checked_mul(in[2], block), checked_mul(in[3], block)});
}

Results space_to_depth(Call& call) {
  const int64_t block = block_size(call);
  const Value x = call.input(0);
  const Extents in = x.extents();
  const Extent depth = checked_mul(in[1], checked_mul(block, block));
  const Extent rows = floor_div(in[2], block);
  const Extent columns = floor_div(in[3], block);
  const Value blocks = reshape(x, {in[0], in[1], rows, block, columns, block});
  const bool channel_first = call.opset() >= 28 && call.choice("mode", {"DCR", "CRD"}) == "CRD";
  return reshape(transpose(blocks, channel_first ? Ints{0, 1, 3, 5, 2, 4} : Ints{0, 3, 5, 1, 2, 4}),
                 {in[0], depth, rows, columns});
}

}  // namespace

Family shape_family() {
  return {"Shapes",
          {
              {"CenterCropPad", 18, center_crop_pad, "Known: `shape`."},
              {"Concat", 4, join},
              {"DepthToSpace", 1, depth_to_space},
              {"Expand", 8, expand, "Known: `shape`."},
              {"Flatten", 1, flatten},
              {"Identity", 1, identity},
              {"Pad", 2, pad_edges, "Known: `pads`, `axes`."},
              {"Reshape", 5, reshape_to, "Known: `shape`."},
              {"Slice", 1, strided_slice, "Known: `starts`, `ends`, `axes`, `steps`."},
              {"SpaceToDepth", 1, space_to_depth},
              {"Split", 2, split, "Known: `split`."},
              {"Squeeze", 1, squeeze, "Known: `axes`."},
              {"Tile", 6, tile, "Known: `repeats`."},
              {"Transpose", 1, transpose_axes},
              {"Unsqueeze", 1, unsqueeze, "Known: `axes`."},
          }};
}

}  // namespace fusewright::onnx
