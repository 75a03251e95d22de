#include "lowering/build/decompose.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "lowering/build/attention.hpp"
#include "lowering/build/channel_groups.hpp"
#include "lowering/build/images.hpp"
#include "lowering/build/moves.hpp"
#include "lowering/build/phases.hpp"

namespace fusewright::lowering {
namespace {

// Narrower products waste most of a tile.
constexpr int64_t min_tiled_columns = 4;

Extent elements_of(Value x) { return product_of(x.extents()); }

Value with_unit_axis(Value x, int64_t axis) {
  Extents shape = x.extents();
  shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Value sum_of_products(Value a, Value b, const Ints& axes, Marks& marks) {
  const Value sum = reduce("sum", a * b, axes, false);
  marks.sums_of_products.insert(*sum.producer());
  return sum;
}

bool is_moved_constant(Value value) {
  while (value.producer() && value.producer()->input_count() == 1)
    value = value.producer()->input(0);
  return value.producer("Constant").has_value();
}

bool suits_tiles(Value a, Value b) {
  // One row reads each element of b once, so tiles gain only if b can be rearranged beforehand.
  const Extents right = b.extents();
  const int64_t right_rows = product_of(std::span(right).first(right.size() - 1)).hint();
  if (a.extent(-2) == 1 && elements_of(a).hint() <= right_rows && !is_moved_constant(b))
    return false;
  return (a.dtype() == DType::Float32 || a.dtype() == DType::Float64) && elements_of(a) != 0 &&
         elements_of(b) != 0 && typical(right.back()) >= min_tiled_columns;
}

Value matrix_product(Value a, Value b, Rules& rules, Marks& marks) {
  if (const std::optional<Value> own = rules.rewrite_product(a, b, marks)) return *own;
  if (suits_tiles(a, b)) return a.graph().add("MatMul", {a, b});
  const Value rows = with_unit_axis(a, a.rank() - 1);
  const Value flipped =
      transpose(b, joined({axes_between(0, b.rank() - 2), {b.rank() - 1, b.rank() - 2}}));
  const Value columns = with_unit_axis(flipped, b.rank() - 2);
  return sum_of_products(rows, columns, {std::max(a.rank(), b.rank())}, marks);
}

// A negative count crops.
Value pad_with_zeros(Value x, Extents low, Extents high) {
  Extents kept = x.extents();
  Extents starts(kept.size());
  for (size_t axis = 0; axis < kept.size(); ++axis) {
    kept[axis] += low[axis] + high[axis];
    if (holds(low[axis] < 0)) starts[axis] = -std::exchange(low[axis], 0);
    if (holds(high[axis] < 0)) high[axis] = 0;
  }
  if (low != Extents(low.size()) || high != low) {
    x = x.graph().add("Pad", {x, scalar_like(x, 0)}, {{"low", low}, {"high", high}});
  }
  if (x.extents() == kept) return x;
  return x.graph().add("Slice", {x}, {{"starts", starts}, {"shape", kept}});
}

// A convolution is a product of windows and weights, with pixels as rows and channels as columns.
Value convolution(Value x, Value w, AttrsView attrs, const SymbolicType& result, Rules& rules,
                  Marks& marks) {
  const Graph graph = x.graph();
  if (elements_of(x) == 0 || elements_of(w) == 0 || result.elements() == 0)
    return zeros(graph, result);
  const int64_t spatial = x.rank() - 2;
  const int64_t groups = attrs.get_int("groups");
  // This pins the extents of the weights.
  const int64_t inputs = w.dims()[1];
  const int64_t outputs = w.dims()[0] / groups;
  const int64_t taps = w.elements() / (groups * inputs * outputs);
  const Extents sizes(w.dims().begin() + 2, w.dims().end());
  const Extents pixels =
      joined<Extents>({{result.shape[0]}, {result.shape.begin() + 2, result.shape.end()}});

  Value windows = graph.add("Window", {channels_first(padded_input(widened(x), attrs))},
                            {{"sizes", sizes},
                             {"strides", attrs.get_ints("strides")},
                             {"dilations", attrs.get_ints("dilations")}});
  windows = channels_last(windows);
  Value weights = reshape(widened(w), {groups, outputs, inputs, taps});
  Value product;
  if (outputs >= min_tiled_columns && inputs * taps > 1 && (inputs > 1 || groups == 1)) {
    const Value rows = reshape(windows, Extents{product_of(pixels), taps, groups, inputs});
    const Value left =
        reshape(transpose(rows, {2, 0, 1, 3}), Extents{groups, product_of(pixels), taps * inputs});
    const Value right = reshape(transpose(weights, {0, 3, 2, 1}), {groups, taps * inputs, outputs});
    product = transpose(matrix_product(left, right, rules, marks), {1, 0, 2});
  } else {
    // Depthwise: the inner loop runs across the channels, so the weights need theirs last too.
    weights = reshape(transpose(weights, {3, 2, 0, 1}), {taps, inputs, groups, outputs});
    if (const Tensor tensor = w.constant(); tensor) {
      const Type grouped{w.dtype(), {groups, outputs, inputs, taps}};
      const Value flipped = transpose(graph.constant(tensor.view(grouped)), {3, 2, 0, 1});
      weights = widened(graph.constant(flipped.producer()->evaluate({tensor.view(grouped)})[0]));
    }
    const Value rows = reshape(windows, joined<Extents>({pixels, {taps, groups, inputs, 1}}));
    const int64_t tap = spatial + 1;
    const Value aligned =
        transpose(rows, joined({axes_between(0, tap + 1), {tap + 2, tap + 1, tap + 3}}));
    product = sum_of_products(aligned, weights, {tap, tap + 1}, marks);
  }
  return channels_first(
      cast(reshape(product, joined<Extents>({pixels, {groups * outputs}})), result.dtype));
}

// Finds the extreme, and then the first or last position that holds it.
Value position_of_extreme(Value x, AttrsView attrs) {
  const int64_t axis = attrs.get_int("axis");
  const bool last = attrs.get_bool("last");
  Value found = apply("Equal", x, reduce(attrs.get_string("kind").c_str(), x, {axis}, true));
  if (is_float(x.dtype())) found = apply("Or", found, apply("Not", apply("Equal", x, x)));
  const Extent extent = x.extent(axis);
  const DType dtype = holds(extent <= INT32_MAX) ? DType::Int32 : DType::Int64;
  const Value positions =
      x.graph().add("Iota", {}, {{"dtype", dtype}, {"shape", x.extents()}, {"axis", axis}});
  const Value worst = extent_like(positions, last ? 0 : extent - 1);
  const Value best = reduce(last ? "max" : "min", select(found, positions, worst), {axis},
                            attrs.get_bool("keep_dims"));
  return cast(best, DType::Int64);
}

Value accumulation(Value start, Value x, AttrsView attrs, Marks& marks) {
  const Ints axes = attrs.get_ints("axes");
  const Value kept = reduce("sum", axes.empty() ? widened(x) + 0.0 : widened(x), axes, true);
  marks.accumulations.insert(*kept.producer());
  const Value sum = reshape(kept, start.extents());
  return cast(start.producer("Clean") ? sum : widened(start) + sum, start.dtype());
}

bool is_rewritten(Node node, const Rules& rules) {
  const std::string_view op = node.op();
  if (op == "MatMul")
    return !suits_tiles(node.input(0), node.input(1)) || rules.may_rewrite_product(node);
  return op == "Conv" || op == "ArgReduce" || op == "Accumulate";
}

Value rewritten(Node node, const Values& in, Rules& rules, Marks& marks) {
  if (node.op() == "Conv" && has_phases(node)) {
    const auto rewrite = [&](Node plain) { return rewritten(plain, plain.inputs(), rules, marks); };
    return channels_first(convolve_by_phases(node, in, marks, rewrite));
  }
  if (node.op() == "Conv") {
    const std::optional<Value> own = rules.rewrite_convolution(node, in, marks);
    return own ? *own
               : convolution(in[0], in[1], node.attrs(), node.output().symbolic_type(), rules,
                             marks);
  }
  if (node.op() == "ArgReduce") return position_of_extreme(in[0], node.attrs());
  if (node.op() == "Accumulate") return accumulation(in[0], in[1], node.attrs(), marks);
  // Named, since compilers differ in which argument they compute first.
  const Value right = widened(in[1]);
  return cast(matrix_product(widened(in[0]), right, rules, marks), in[0].dtype());
}

// The nodes that lead to something which wants its channels last. Any others run in the layout of
// their results.
std::unordered_set<Node> nodes_for_images(Graph kernel, const Layouts& layouts) {
  std::unordered_set<Node> found;
  if (layouts.inputs.empty() && layouts.outputs.empty()) return found;
  const auto add = [&](Value value) {
    if (value.producer()) found.insert(*value.producer());
  };
  for (size_t i = 0; i < layouts.outputs.size(); ++i) {
    if (layouts.outputs[i] == Layout::ChannelsLast) add(kernel.output(i));
  }
  const Nodes nodes = kernel.nodes();
  for (const Node node : nodes | std::views::reverse) {
    if (node.op() == "Conv" || node.op() == "Reduce" || node.op() == "Transpose")
      found.insert(node);
    if (found.contains(node)) std::ranges::for_each(node.inputs(), add);
  }
  return found;
}

bool has_reader_in(const std::unordered_set<Node>& nodes, Node node) {
  return std::ranges::any_of(node.output().uses(),
                             [&](const Use& use) { return !use.node || nodes.contains(use.node); });
}

}  // namespace

Value channels_first(Value x) {
  return transpose(x, joined({{0, x.rank() - 1}, axes_between(1, x.rank() - 1)}));
}

Value padded_input(Value x, AttrsView attrs) {
  x = channels_last(x);
  const Extents low = joined<Extents>({{0}, attrs.get_extents("low"), {0}});
  Extents high = joined<Extents>({{0}, attrs.get_extents("high"), {0}});
  const Ints spreads = attrs.get_ints("input_dilations");
  for (int64_t axis = 1; axis + 1 < x.rank(); ++axis) {
    const int64_t gap = spreads[axis - 1] - 1;
    if (gap == 0) continue;
    Extents spread = x.extents();
    spread[axis] *= gap + 1;
    Extents after(x.rank() + 1);
    after[axis + 1] = gap;
    x = reshape(pad_with_zeros(with_unit_axis(x, axis + 1), Extents(after.size()), after), spread);
    high[axis] -= gap;
  }
  return pad_with_zeros(x, low, high);
}

OwnedGraph decompose(Graph kernel, const Layouts& layouts, Rules& rules, Marks& marks) {
  const Nodes nodes = kernel.nodes();
  const Attentions attentions(nodes, rules);
  if (layouts.inputs.empty() && layouts.outputs.empty() && attentions.empty() &&
      std::ranges::none_of(nodes, [&](Node node) { return is_rewritten(node, rules); })) {
    return {};
  }
  const auto is_channels_last = [](const std::vector<Layout>& list, size_t position) {
    return !list.empty() && list[position] == Layout::ChannelsLast;
  };
  OwnedGraph graph(kernel.host());
  std::unordered_map<Value, Value> copies;
  Images images;
  ChannelGroups groups(images, marks);
  const auto restate = [&](Node node, const Values& operands) {
    const std::optional<Value> result = groups.restate(node, operands);
    return result ? result : images.restate(node, operands);
  };
  const bool has_layouts = !layouts.inputs.empty() || !layouts.outputs.empty();
  for (const Value input : kernel.inputs()) {
    SymbolicType type = input.symbolic_type();
    const bool moved = is_channels_last(layouts.inputs, input.index());
    if (moved) std::rotate(type.shape.begin() + 1, type.shape.begin() + 2, type.shape.end());
    const Value copy = graph.add_input(text("input", input.index()), type);
    copies[input] = moved ? images.note(channels_first(copy)) : copy;
  }
  const std::unordered_set<Node> likes_images = nodes_for_images(kernel, layouts);
  for (const Node node : nodes) {
    Values operands = node.inputs();
    for (Value& operand : operands) operand = copies.at(operand);
    if (is_rewritten(node, rules) && !attentions.holds(node)) {
      const Value result = copies[node.output()] = rewritten(node, operands, rules, marks);
      if (has_layouts && node.op() == "Conv") images.note(result);
      // Winograd's tiles are too small to be transposed one by one.
      if (has_layouts && node.op() == "Conv" && !marks.made_together.empty() &&
          !has_reader_in(likes_images, node))
        marks.stored.insert(*images.with_channels_last(result).producer());
    } else if (const std::optional<Value> result = attentions.empty() && likes_images.contains(node)
                                                       ? restate(node, operands)
                                                       : std::nullopt) {
      copies[node.output()] = *result;
    } else {
      const Node copy = graph.add_node(node.op(), operands, node.attrs());
      for (size_t i = 0; i < copy.output_count(); ++i) copies[node.output(i)] = copy.output(i);
    }
  }
  for (size_t i = 0; i < kernel.output_count(); ++i) {
    const Value copy = copies.at(kernel.output(i));
    graph.add_output(text("output", i),
                     is_channels_last(layouts.outputs, i) ? images.with_channels_last(copy) : copy);
  }
  attentions.rewrite(copies, marks);
  graph.remove_dead();
  return graph;
}

}  // namespace fusewright::lowering
