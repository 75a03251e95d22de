#include "lowering/memory/storage.hpp"

#include <algorithm>

#include "lowering/memory/copies.hpp"

namespace fusewright::lowering {
namespace {

bool uses(const std::vector<BufferId>& buffers, BufferId buffer) {
  return std::ranges::count(buffers, buffer) > 0;
}

// Whether the stage loads each element of `old` only just before it stores the same of `updated`.
bool reads_just_before_writing(const Stage& stage, BufferId old, BufferId updated) {
  if (stage.sort() || stage.attention() || std::ranges::count(stage.writes(), updated) != 1)
    return false;
  const Statement& store = *std::ranges::find(stage.statements, updated, &Statement::buffer);
  return store.kind == Statement::Kind::Store &&
         std::ranges::all_of(stage.live.exprs, [&](ExprId id) {
           const Expr& expr = stage.body[id];
           if (expr.kind != Expr::Kind::Load || expr.buffer != old) return true;
           const Product* product = stage.product();
           return expr.index == store.offset &&
                  (!product || (id != product->left.value && id != product->right.value));
         });
}

bool can_share_memory(const std::vector<PhasedStage>& stages, BufferId old, BufferId updated,
                      bool have_one_type) {
  const auto changes_nothing = [&](const Stage* stage) {
    return plain_copy(*stage) == PlainCopy{old, updated};
  };
  std::vector<const Stage*> writers;
  int first_phase = INT32_MAX;
  for (const auto& [stage, phase] : stages) {
    if (!uses(stage->writes(), updated) || changes_nothing(stage)) continue;
    writers.push_back(stage);
    first_phase = std::min(first_phase, phase);
  }
  return std::ranges::all_of(stages, [&](const PhasedStage& entry) {
    if (entry.phase < first_phase || !uses(entry.stage->reads(), old) ||
        changes_nothing(entry.stage))
      return true;
    return have_one_type && writers == std::vector{entry.stage} &&
           reads_just_before_writing(*entry.stage, old, updated);
  });
}

}  // namespace

StoragePlanner::StoragePlanner(Graph plan)
    : plan_(plan), overwritten_by_(plan.input_count()), needs_snapshot_(plan.output_count()) {
  storage_.input_count = plan.input_count();
  for (const Value input : plan.inputs()) {
    locations_[input] = {Location::Kind::Input, static_cast<int64_t>(input.index())};
  }
  for (const Node node : plan.nodes()) {
    for (const Value operand : node.inputs()) last_readers_[owner(operand)] = node;
    if (node.op() == "Reshape") viewed_[node.output()] = owner(node.input(0));
    if (node.op() == "Constant") {
      locations_[node.output()] = {Location::Kind::Constant, 0, node.output().constant()};
    }
  }
  for (size_t output = 0; output < plan.output_count(); ++output) {
    const Value value = owner(plan.output(output));
    const auto [entry, is_new] =
        locations_.emplace(value, Location{Location::Kind::Output, static_cast<int64_t>(output)});
    if (!is_new && value.symbolic_type().bytes() != 0)
      storage_.copies.push_back({entry->second, output, value.symbolic_type().bytes()});
  }
}

Value StoragePlanner::owner(Value value) const {
  const auto view = viewed_.find(value);
  return view == viewed_.end() ? value : view->second;
}

Location StoragePlanner::reserve(Extent bytes, int64_t step) {
  lifetimes_.push_back({bytes, step, step});
  return {Location::Kind::Arena, std::ssize(lifetimes_) - 1};
}

Location StoragePlanner::locate(Value value, int64_t step) {
  const auto [entry, is_new] = locations_.try_emplace(owner(value));
  if (is_new) entry->second = reserve(value.symbolic_type().bytes(), step);
  return entry->second;
}

// A result that starts as a copy of an operand takes over its memory, if nothing reads that later.
void StoragePlanner::reuse_dead_operands(Node node, const std::vector<Buffer>& buffers,
                                         const std::vector<PhasedStage>& stages) {
  for (const PhasedStage& entry : stages) {
    const std::optional<PlainCopy> copy = plain_copy(*entry.stage);
    if (!copy) continue;
    const Buffer& from = buffers[copy->from];
    const Buffer& to = buffers[copy->to];
    if (from.kind != Buffer::Kind::Input || to.kind != Buffer::Kind::Output ||
        from.elements != to.elements) {
      continue;
    }
    const Value old = owner(node.input(from.position));
    const Value updated = node.output(to.position);
    const auto is_old = [&](Value operand) { return owner(operand) == old; };
    if (last_readers_.at(old) != node || locations_.contains(updated) ||
        !locations_.contains(old) || locations_.at(old).kind != Location::Kind::Arena ||
        std::ranges::count_if(node.inputs(), is_old) != 1 ||
        !can_share_memory(stages, copy->from, copy->to, true)) {
      continue;
    }
    locations_.emplace(updated, Location(locations_.at(old)));
    last_readers_[old] = Node();
  }
}

void StoragePlanner::add(Node node, const std::vector<Buffer>& buffers,
                         const std::vector<PhasedStage>& stages) {
  std::vector<Location>& locations = storage_.buffers.emplace_back(buffers.size());
  reuse_dead_operands(node, buffers, stages);
  const auto touch = [&](BufferId id, int64_t step) {
    const Buffer& buffer = buffers[id];
    Location& location = locations[id];
    if (buffer.kind == Buffer::Kind::Input) {
      location = locate(node.input(buffer.position), step);
    } else if (buffer.kind == Buffer::Kind::Output) {
      location = locate(node.output(buffer.position), step);
    } else if (buffer.kind == Buffer::Kind::Constant) {
      location = {Location::Kind::Constant, 0, buffer.constant};
    } else if (buffer.kind == Buffer::Kind::Global && location.kind == Location::Kind::Elsewhere) {
      location = reserve(buffer.bytes(), step);
    }
    if (location.kind == Location::Kind::Arena) lifetimes_[location.position].last = step;
  };
  for (const auto& [stage, phase] : stages) {
    for (const BufferId id : stage->reads()) touch(id, step_ + phase);
    for (const BufferId id : stage->writes()) touch(id, step_ + phase);
  }
  if (!stages.empty()) step_ += stages.back().phase + 1;
  find_hazards(buffers, stages, locations);
}

void StoragePlanner::find_hazards(const std::vector<Buffer>& buffers,
                                  const std::vector<PhasedStage>& stages,
                                  const std::vector<Location>& locations) {
  std::unordered_multimap<int64_t, BufferId> inputs;
  for (BufferId id = 0; id < std::ssize(locations); ++id) {
    if (locations[id].kind != Location::Kind::Input) continue;
    inputs.emplace(locations[id].position, id);
    for (const size_t output : overwritten_by_[locations[id].position]) needs_snapshot_[output] = 1;
  }
  for (BufferId id = 0; id < std::ssize(locations); ++id) {
    if (buffers[id].kind != Buffer::Kind::Output || locations[id].kind != Location::Kind::Output) {
      continue;
    }
    const auto output = static_cast<size_t>(locations[id].position);
    const std::optional<size_t> input = plan_.output_updates(output);
    if (!input) continue;
    overwritten_by_[*input].push_back(output);
    const auto [first, last] = inputs.equal_range(static_cast<int64_t>(*input));
    for (auto old = first; old != last; ++old) {
      const bool have_one_type = buffers[old->second].dtype == buffers[id].dtype;
      if (!can_share_memory(stages, old->second, id, have_one_type)) needs_snapshot_[output] = 1;
    }
  }
}

Storage StoragePlanner::finish(int64_t alignment) {
  std::vector<char> is_copied(plan_.input_count());
  for (const Copy& copy : storage_.copies) {
    if (copy.from.kind == Location::Kind::Input) is_copied[copy.from.position] = 1;
  }
  for (size_t output = 0; output < plan_.output_count(); ++output) {
    const std::optional<size_t> input = plan_.output_updates(output);
    if (!input || (needs_snapshot_[output] == 0 && is_copied[*input] == 0)) continue;
    const Extent bytes = plan_.input(*input).symbolic_type().bytes();
    if (bytes == 0) continue;
    storage_.snapshots.push_back({*input, output, bytes, std::ssize(lifetimes_)});
    lifetimes_.push_back({bytes, 0, step_});
  }
  storage_.arena = MemoryPlan(lifetimes_, alignment);
  return std::move(storage_);
}

}  // namespace fusewright::lowering
