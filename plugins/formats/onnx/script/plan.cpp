#include "script/plan.hpp"

#include <algorithm>

#include "script/traits.hpp"
#include "values.hpp"

namespace fusewright::onnx {
namespace {

class Planner {
public:
  explicit Planner(Flow& flow)
      : flow_(flow), no_trips_(flow.add_literal("no_trips", Tensor::scalar(DType::Int64, 0))) {
    plan_.needed.resize(flow.variables.size());
  }

  Plan run() {
    need_all(flow_.blocks[0].outputs);
    while (!pending_.empty()) {
      const Slot slot = pending_.back();
      pending_.pop_back();
      provide(slot);
    }
    for (auto& [block, groups] : plan_.groups) {
      for (auto& [cuts, group] : groups) put_in_order(group);
    }
    for (auto& [loop, group] : plan_.without_trips) put_in_order(group);
    return std::move(plan_);
  }

private:
  static void put_in_order(Group& group) {
    std::ranges::sort(group.operations, {}, &Operation::order);
    std::ranges::sort(group.outputs);
  }

  void need(Slot slot) {
    if (slot == kAbsent || plan_.needed[slot]) return;
    plan_.needed[slot] = true;
    pending_.push_back(slot);
  }
  void need_all(const Slots& slots) {
    for (const Slot slot : slots) need(slot);
  }

  Group& group_of(const Variable& value) { return plan_.groups[value.block][value.cuts]; }

  void provide(Slot slot) {
    const Variable& value = flow_[slot];
    if (value.producer == nullptr) {
      if (value.block != nullptr && value.block->owner != nullptr) provide_body_input(value);
    } else if (value.producer->role == Role::Host) {
      provide_by_host(*value.producer, value.position);
    } else {
      group_of(value).outputs.push_back(slot);
      include(group_of(value), *value.producer);
    }
  }

  void include(Group& group, const Operation& root) {
    for (std::vector pending{&root}; !pending.empty();) {
      const Operation* operation = pending.back();
      pending.pop_back();
      if (!members_.emplace(&group, operation).second) continue;
      group.operations.push_back(operation);
      for (const Slot slot : operation->operands()) {
        const Variable& value = flow_[slot];
        const Role role = value.producer != nullptr ? value.producer->role : Role::Host;
        if (role == Role::Floating || (role == Role::Anchored && &group_of(value) == &group)) {
          pending.push_back(value.producer);
        } else {
          need(slot);
        }
      }
    }
  }

  void provide_body_input(const Variable& value) {
    const Operation& loop = *value.block->owner;
    const LoopLayout layout = *loop_layout(loop);
    if (value.position < layout.first_input) return;
    need(loop.inputs[value.position]);
    const size_t carried = value.position - layout.first_input;
    if (carried < layout.carried) need(layout.body->outputs[carried]);
  }

  void provide_by_host(const Operation& operation, size_t output) {
    plan_.host_operations.insert(&operation);
    const std::optional<LoopLayout> layout = loop_layout(operation);
    if (!layout) {
      need_all(operation.inputs);
      if (!operation.is("If")) return;
      for (const char* role : {"then_branch", "else_branch"})
        need(operation.body(role)->outputs[output]);
      return;
    }
    const Block& body = *layout->body;
    if (operation.is("Loop")) {
      need(operation.inputs[0]);
      if (operation.inputs[1] != kAbsent) need(body.inputs[1]);
    }
    need_all(
        {operation.inputs.begin() + layout->first_input + layout->carried, operation.inputs.end()});
    const size_t index = layout->hidden + output;
    if (index < layout->carried) return need(body.inputs[layout->first_input + index]);
    need(body.outputs[index]);
    if (!operation.is("SequenceMap") && !declared_empty_result(operation, output))
      provide_without_trips(operation, output);
  }

  void provide_without_trips(const Operation& loop, size_t output) {
    Group& group = plan_.without_trips[&loop];
    group.outputs.push_back(loop.outputs[output]);
    if (!group.operations.empty()) return;
    Operation& idle = flow_.operations.emplace_back(loop);
    if (loop.is("Loop")) {
      idle.inputs[0] = no_trips_;
      idle.inputs[1] = kAbsent;
    }
    include(group, idle);
  }

  Flow& flow_;
  Slot no_trips_;
  Plan plan_;
  Slots pending_;
  std::set<std::pair<const Group*, const Operation*>> members_;
};

}  // namespace

Plan make_plan(Flow& flow) { return Planner(flow).run(); }

Tensor declared_empty_result(const Operation& loop, size_t output) {
  const LoopLayout layout = *loop_layout(loop);
  if (!layout.body->calls_host || layout.body->source == nullptr) return {};
  const Port& port = layout.body->source->declared[layout.hidden + output];
  if (!port.dtype) return {};
  Shape shape = port.shape.value_or(Shape());
  std::ranges::replace(shape, -1, 0);
  const Ints axes = loop.statement.attrs.get_ints("scan_output_axes", {});
  const size_t collected = layout.hidden + output - layout.carried;
  const int64_t axis = collected < axes.size() && port.shape ? axes[collected] : 0;
  shape.insert(shape.begin() + axis_index(axis, std::ssize(shape) + 1), 0);
  return Tensor(Type{*port.dtype, shape});
}

}  // namespace fusewright::onnx
