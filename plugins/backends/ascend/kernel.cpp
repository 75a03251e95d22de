#include "kernel.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace fusewright::ascend {
namespace {

Kind kind_of(Node node) {
  static const std::map<std::string_view, Kind> kinds = {
      {"Clean", Kind::Clean},       {"Iota", Kind::Iota},           {"Random", Kind::Random},
      {"Reshape", Kind::Reshape},   {"Transpose", Kind::Transpose}, {"Broadcast", Kind::Broadcast},
      {"Slice", Kind::Slice},       {"Window", Kind::Window},       {"Pad", Kind::Pad},
      {"Concat", Kind::Concat},     {"Gather", Kind::Gather},       {"Reduce", Kind::Reduce},
      {"Accumulate", Kind::Reduce}, {"ArgReduce", Kind::Reduce},    {"Scan", Kind::Along},
      {"Sort", Kind::Along},        {"Scatter", Kind::Scatter},     {"MatMul", Kind::MatMul},
      {"Conv", Kind::Conv}};
  if (node.op_class() == OpClass::Elementwise) return Kind::Elementwise;
  const auto found = kinds.find(node.op());
  if (found == kinds.end()) decline("the simulator does not know ", node.op());
  return found->second;
}

std::vector<AxisGroup> match_axes(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups;
  if (element_count(from) == 0) return groups;
  size_t i = 0;
  size_t j = 0;
  while (i < from.size() && j < to.size()) {
    AxisGroup group{i, 0, j, 0};
    int64_t left = from[i++];
    int64_t right = to[j++];
    while (left != right) {
      if (left < right) {
        left *= from[i++];
      } else {
        right *= to[j++];
      }
    }
    group.from_end = i;
    group.to_end = j;
    groups.push_back(group);
  }
  return groups;
}

Step read_step(Node node) {
  Step step{node, kind_of(node)};
  if (step.kind == Kind::Elementwise) return step;
  const AttrsView attrs = node.attrs();
  step.axes = attrs.get_ints("axes", attrs.get_ints("axis", attrs.get_ints("perm", {})));
  step.low = attrs.get_ints("low", attrs.get_ints("starts", {}));
  step.strides = attrs.get_ints("strides", attrs.get_ints("steps", {}));
  step.dilations = attrs.get_ints("dilations", {});
  step.input_dilations = attrs.get_ints("input_dilations", {});
  step.groups = attrs.get_int("groups", 1);
  step.batch_dims = attrs.get_int("batch_dims", 0);
  if (step.kind == Kind::Reshape)
    step.axis_groups = match_axes(node.input(0).shape(), node.output().shape());
  return step;
}

bool is_dense(const Slot& slot) {
  const Ints dense = dense_strides(slot.type.shape);
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if (slot.type.shape[axis] > 1 && slot.layout.strides[axis] != dense[axis]) return false;
  }
  return true;
}

// The transfer engine follows strides, so some movement of a global value needs no step.
bool make_view(Kernel& kernel, const Step& step) {
  if (step.operands.empty() || !kernel.slots[step.operands[0]].is_global()) return false;
  const Slot& from = kernel.slots[step.operands[0]];
  Slot& to = kernel.slots[step.results[0]];
  if (step.kind == Kind::Transpose || step.kind == Kind::Slice) {
    to.layout = restride(kernel, step, from.layout);
  } else if (step.kind == Kind::Reshape && is_dense(from)) {
    to.layout = {from.layout.offset, dense_strides(to.type.shape)};
  } else {
    return false;
  }
  to.buffer = from.buffer;
  return true;
}

// Pairs axes of equal extent, in place or else in order, and then what is left. Any pairing is
// right; a good one lets the results of one tile share their work.
std::vector<int> pair_axes(const Shape& domain, const Shape& space) {
  std::vector<int> cut_by(domain.size(), kNone);
  std::vector<bool> taken(space.size());
  const auto pair_where = [&](auto suits) {
    for (size_t i = 0; i < domain.size(); ++i) {
      for (size_t j = 0; j < space.size() && cut_by[i] == kNone && domain[i] > 1; ++j) {
        if (taken[j] || space[j] == 1 || !suits(i, j)) continue;
        cut_by[i] = static_cast<int>(j);
        taken[j] = true;
      }
    }
  };
  if (domain.size() == space.size())
    pair_where([&](size_t i, size_t j) { return i == j && domain[i] == space[j]; });
  pair_where([&](size_t i, size_t j) { return domain[i] == space[j]; });
  pair_where([](size_t, size_t) { return true; });
  return cut_by;
}

void add_sink(Kernel& kernel, size_t output, const std::unordered_map<Value, int>& slot_of) {
  Value value = kernel.body.output(output);
  if (value.elements() == 0) return;
  bool unread = value.use_count() == 1;
  while (const auto reshape = value.producer("Reshape")) {
    value = reshape->input(0);
    unread = unread && value.use_count() == 1;
  }
  Sink sink{output, slot_of.at(value), value.shape()};
  const bool accumulates = value.producer("Accumulate").has_value();
  if (unread && (accumulates || value.producer("Reduce"))) {
    const auto step = std::ranges::find(kernel.steps, *value.producer(), &Step::node);
    const Type& terms = kernel.type(step->operands.back());
    if (terms.elements() > 0 && !step->axes.empty()) {
      if (accumulates && step->node.input(0).producer("Clean"))
        decline("cores cannot wait for each other, so a Clean needs an earlier launch");
      step->partial_sink = static_cast<int>(kernel.sinks.size());
      sink.partial_step = static_cast<int>(step - kernel.steps.begin());
      sink.domain = terms.shape;
      sink.atomic = accumulates && terms.dtype == DType::Float32;
    }
  }
  if (element_count(sink.domain) > element_count(kernel.space)) kernel.space = sink.domain;
  kernel.sinks.push_back(sink);
}

}  // namespace

bool Step::fetches(size_t operand) const {
  if (is_contraction() || kind == Kind::Concat) return true;
  return operand == 0 && (kind == Kind::Pad || kind == Kind::Gather);
}

Kernel::Kernel(Graph graph) : body(graph) {
  std::unordered_map<Value, int> slot_of;
  const auto add_slot = [&](Value value) {
    slots.push_back({value.type()});
    return slot_of[value] = static_cast<int>(slots.size()) - 1;
  };
  const auto add_buffer = [&](Value value, const Buffer& buffer) {
    Slot& slot = slots[add_slot(value)];
    slot.buffer = static_cast<int>(buffers.size());
    slot.layout = {0, dense_strides(slot.type.shape)};
    buffers.push_back(buffer);
  };
  for (size_t i = 0; i < body.input_count(); ++i) add_buffer(body.input(i), {static_cast<int>(i)});
  for (const Node node : body.nodes()) {
    if (node.op() == "Constant") {
      add_buffer(node.output(), {kNone, node.output().constant()});
      continue;
    }
    Step step = read_step(node);
    for (const Value operand : node.inputs()) step.operands.push_back(slot_of.at(operand));
    for (const Value result : node.outputs()) step.results.push_back(add_slot(result));
    if (!make_view(*this, step)) steps.push_back(std::move(step));
  }
  for (size_t i = 0; i < body.output_count(); ++i) add_sink(*this, i, slot_of);
  for (Sink& sink : sinks) sink.cut_by = pair_axes(sink.domain, space);
}

Layout restride(const Kernel& kernel, const Step& step, const Layout& operand) {
  const Shape& from = kernel.shape(step.operands[0]);
  const size_t rank = kernel.shape(step.results[0]).size();
  Layout result{operand.offset, Ints(rank)};
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const int64_t stride = operand.strides[axis];
    if (step.kind == Kind::Transpose) {
      result.strides[axis] = operand.strides[step.axes[axis]];
    } else if (step.kind == Kind::Slice) {
      result.offset += step.low[axis] * stride;
      result.strides[axis] = step.strides[axis] * stride;
    } else if (step.kind == Kind::Broadcast) {
      result.strides[axis + rank - from.size()] = from[axis] == 1 ? 0 : stride;
    } else if (const size_t leading = from.size() - step.strides.size(); axis < leading) {
      result.strides[axis] = stride;
    } else {
      result.strides[axis] = step.strides[axis - leading] * stride;
      result.strides[axis + step.strides.size()] = step.dilations[axis - leading] * stride;
    }
  }
  return result;
}

}  // namespace fusewright::ascend
