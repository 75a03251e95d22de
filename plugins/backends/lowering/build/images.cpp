#include "lowering/build/images.hpp"

#include <algorithm>

#include "lowering/build/decompose.hpp"
#include "lowering/build/moves.hpp"

namespace fusewright::lowering {
namespace {

template <class List>
List turned(List list) {
  std::rotate(list.begin() + 1, list.begin() + 2, list.end());
  return list;
}

int64_t turned_axis(int64_t axis, int64_t rank) {
  if (axis == 1) return rank - 1;
  return axis == 0 ? 0 : axis - 1;
}

}  // namespace

Value Images::note(Value value) {
  const std::optional<Node> move = value.producer("Transpose");
  if (move && value.rank() >= 3 &&
      turned(move->attrs().get_ints("perm")) == axes_between(0, value.rank())) {
    images_.insert(value);
  }
  return value;
}

Value Images::with_channels_last(Value value) const {
  return images_.contains(value) ? value.producer()->input(0) : channels_last(value);
}

std::optional<Value> Images::restate(Node node, const Values& operands) {
  const auto is_image = [&](Value value) { return images_.contains(value); };
  if (node.output_count() != 1 || std::ranges::none_of(operands, is_image)) return std::nullopt;
  const std::optional<Value> result = keeping_layout(node, operands);
  if (!result) return std::nullopt;
  // A Reduce has kept its axes.
  return reshape(note(channels_first(*result)), node.output().extents());
}

std::optional<Value> Images::keeping_layout(Node node, Values operands) const {
  const Graph graph = operands[0].graph();
  const std::string_view op = node.op();
  const AttrsView attrs = node.attrs();
  const Extents shape = node.output().extents();
  const auto rank = std::ssize(shape);
  if (node.op_class() == OpClass::Elementwise || op == "Concat") {
    const auto leads = [&](Value value) { return images_.contains(value) && value.rank() == rank; };
    if (std::ranges::none_of(operands, leads)) return std::nullopt;
    for (Value& operand : operands) {
      if (op != "Concat" && !leads(operand) && product_of(operand.extents()) == 1) continue;
      operand = with_channels_last(reshape(
          operand, joined<Extents>({Extents(rank - operand.rank(), 1), operand.extents()})));
    }
    if (op != "Concat") return graph.add_node(op, operands, attrs).output();
    return graph.add("Concat", operands, {{"axis", turned_axis(attrs.get_int("axis"), rank)}});
  }

  if (!images_.contains(operands[0])) return std::nullopt;
  const Value x = with_channels_last(operands[0]);
  const auto list = [&](const char* name) { return turned(attrs.get_extents(name)); };
  if (op == "Reduce" && node.op_class() != OpClass::Recipe) {
    Ints axes = attrs.get_ints("axes");
    for (int64_t& axis : axes) axis = turned_axis(axis, x.rank());
    const Value kept = reduce(attrs.get_string("kind").c_str(), x, axes, true);
    const bool keeps_channels = rank >= 3 && std::ranges::count(axes, 0) == 0 &&
                                std::ranges::count(axes, x.rank() - 1) == 0;
    return keeps_channels ? reshape(kept, turned(shape)) : kept;
  }
  if (op == "Pad")
    return graph.add("Pad", {x, operands[1]}, {{"low", list("low")}, {"high", list("high")}});
  if (op == "Slice") {
    return graph.add("Slice", {x},
                     {{"starts", list("starts")},
                      {"steps", turned(attrs.get_ints("steps"))},
                      {"shape", turned(shape)}});
  }
  if (op == "Broadcast" && rank == x.rank()) return broadcast(x, turned(shape));
  if (op == "Reshape" && rank >= 3 && shape[0] == x.extent(0) && shape[1] == x.extent(-1))
    return reshape(x, turned(shape));
  if (op == "Window") return channels_last(graph.add_node(op, operands, attrs).output());
  if (op == "Gather" && attrs.get_int("batch_dims") == 0 && operands[1].rank() == 1) {
    return graph.add("Gather", {x, operands[1]},
                     {{"axis", turned_axis(attrs.get_int("axis"), rank)}});
  }
  return std::nullopt;
}

}  // namespace fusewright::lowering
