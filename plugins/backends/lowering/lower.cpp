#include "lowering/decompose.hpp"
#include "lowering/grouping.hpp"
#include "lowering/stage_builder.hpp"
#include "lowering/tiling.hpp"

namespace fusewright::lowering {
namespace {

// What it takes to pass a value from one phase to the next, in the units of Placement::saving.
double sharing_cost(const Buffer& buffer) { return 8.0 * buffer.bytes() + 50000; }

// Whether the value is stored for reuse, but is too far from its readers for that to pay.
bool is_better_recomputed(const Placement& place, const Buffer& buffer, const Hardware& hardware) {
  if (place.kind != Placement::Kind::WorthStoring) return false;
  const bool is_near =
      buffer.kind == Buffer::Kind::Local && buffer.bytes() <= hardware.l2_bytes / 2;
  return !is_near && place.saving < sharing_cost(buffer);
}

// Gives no kernel if it has learnt something that calls for another attempt.
std::optional<Kernel> attempt(const Dataflow& flow, const LoweringOptions& options,
                              std::vector<Advice>& advice, bool is_last) {
  const std::vector<Placement> places = place_values(flow, advice, options.hardware);
  StageBuilder builder(flow, places, options);
  for (const Draft& draft : draft_stages(flow, places, options.hardware)) builder.add(draft);
  for (const ValueId value : builder.must_store) {
    if (advice[value] == Advice::Store) decline("an operand of a MatMul has no regular layout");
  }
  for (const ValueId value : builder.must_store) advice[value] = Advice::Store;
  if (!builder.must_store.empty()) return std::nullopt;

  Kernel kernel;
  std::vector<Stage> stages = builder.finish();
  if (options.schedule) {
    kernel = options.schedule(std::move(stages), std::move(builder.buffers));
  } else {
    kernel.groups = group_stages(std::move(stages), options.hardware);
    kernel.buffers = std::move(builder.buffers);
    tile_groups(kernel, options.hardware);
  }
  if (is_last) return kernel;

  std::vector<char> is_written(kernel.buffers.size());
  for (const Group& group : kernel.groups) {
    for (const Stage& stage : group.stages) {
      for (const BufferId buffer : stage.writes()) is_written[buffer] = 1;
    }
  }
  bool is_final = true;
  for (ValueId value = 0; value < flow.size(); ++value) {
    const BufferId buffer = builder.buffer_of[value];
    if (buffer == none || is_written[buffer] == 0) continue;
    if (!is_better_recomputed(places[value], kernel.buffers[buffer], options.hardware)) continue;
    advice[value] = Advice::Recompute;
    is_final = false;
  }
  return is_final ? std::optional(std::move(kernel)) : std::nullopt;
}

}  // namespace

Kernel lower(Graph graph, const LoweringOptions& options) {
  constexpr int max_revisions = 4;
  const OwnedGraph decomposed = decompose(graph, options);
  const Dataflow flow(decomposed ? Graph(decomposed.handle()) : graph);
  std::vector<Advice> advice(flow.size(), Advice::None);
  for (int revision = 0;; ++revision) {
    std::optional<Kernel> kernel = attempt(flow, options, advice, revision >= max_revisions);
    if (!kernel) continue;
    if (!options.schedule && !options.for_price) refine_loops(*kernel, options);
    return std::move(*kernel);
  }
}

}  // namespace fusewright::lowering
