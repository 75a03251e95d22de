#include "schedule/schedule.hpp"

#include <ranges>

#include "lowering/build/layout_chooser.hpp"
#include "lowering/build/lower.hpp"
#include "lowering/ir/describe.hpp"
#include "schedule/bands.hpp"
#include "schedule/blocking.hpp"
#include "schedule/direct_convolution.hpp"
#include "schedule/epilogues.hpp"
#include "schedule/fission.hpp"
#include "schedule/in_place.hpp"
#include "schedule/jam.hpp"
#include "schedule/lookups.hpp"
#include "schedule/memory_hints.hpp"
#include "schedule/narrow_products.hpp"
#include "schedule/packing.hpp"
#include "schedule/padding.hpp"
#include "schedule/small_loops.hpp"
#include "schedule/tiling.hpp"
#include "schedule/vectorise.hpp"
#include "schedule/winograd.hpp"

namespace fusewright::cpu {
namespace {

constexpr int64_t min_left_run = 8;

class CpuRules : public Rules {
public:
  explicit CpuRules(const KernelOptions& options)
      : options_(options), packer_(options.hardware, options.for_price) {}

  std::optional<Value> rewrite_convolution(Node node, const Values& operands,
                                           Marks& marks) override {
    std::optional<Value> result = convolve_by_winograd(node, operands, marks, packer_, options_);
    if (!result) result = convolve_directly(node, operands, marks, options_);
    return result ? result : convolve_in_bands(node, operands, marks, options_.hardware);
  }

  std::optional<Value> rewrite_product(Value left, Value right, Marks& marks) override {
    const std::optional<Value> narrow = narrow_product(left, right, marks, packer_);
    return narrow ? narrow : product_in_place(left, right, options_.hardware);
  }
  bool fuses_attention() const override { return options_.attention; }

  bool can_select() const override { return true; }
  bool may_rewrite_product(Node product) const override {
    return may_be_narrow(product.input(1), options_.hardware) ||
           suits_in_place(product.input(0), product.input(1));
  }

  bool finds_extremes_in_epilogue() const override { return true; }

  // Register tiles load from plain memory. Packing computes the right operand on the way.
  OperandReads operand_reads(Node product, size_t operand) const override {
    const bool is_plain = operand == 0 && !packer_.is_narrow(product);
    if (!is_plain) return OperandReads::Anything;
    return reads_through_padding(product) ? OperandReads::ViewsCastsAndPads : OperandReads::Views;
  }

  std::optional<SplitReduction> split_reduction(const Extents& shape, const Ints& axes,
                                                DType running) const override {
    return split_for_cores(shape, axes, running, options_.hardware);
  }

  OperandReader prepare_right(StageBuilder& builder, const ProductShape& product) override {
    return packer_.prepare(builder, product);
  }

  // Register tiles walk along rows by a fixed step, from a start that each row has for itself.
  bool can_read_left(const Stage& stage) const override {
    if (packer_.narrow_format(stage) != nullptr) return true;
    const Product& product = *stage.product();
    const IndexSpace& space = stage.body.space;
    // All windows may lie in the padding.
    if (left_load(stage).kind != Expr::Kind::Load) return false;
    const AffineExpr& left = left_load(stage).index;
    if (!space.separates(left, product.m) || !space.lane_stride(left, product.k.back(), INT64_MAX))
      return false;
    if (has_far_steps(stage) && !can_copy_left(stage) && product.k.size() == 1) return false;
    // They start afresh after each run of even steps, so short ones cost more than a copy.
    Extent run = 1;
    for (const AtomId var : product.k | std::views::reverse) {
      if (left.scale_of(var) != left.scale_of(product.k.back()) * run)
        return typical(run) >= min_left_run;
      run *= stage.extent(var);
    }
    return true;
  }

  // Stores that take a cache line for each lane cost far more than a tiled transpose.
  bool suits_epilogue(const Stage& stage, const AffineExpr& offset) const override {
    const std::optional<Extent> stride =
        stage.body.space.lane_stride(offset, stage.product()->n, 2);
    return stride.value_or(1) == 1 || typical(stage.iterations()) < min_transposed_epilogue;
  }

  const Packer& packer() const { return packer_; }

private:
  const KernelOptions& options_;
  Packer packer_;
};

Kernel schedule_nests(Nests nests, const Packer& packer, const Hardware& hardware) {
  Kernel kernel;
  kernel.buffers = std::move(nests.buffers);
  for (BufferId id = 0; id < std::ssize(kernel.buffers); ++id) {
    if (kernel.buffers[id].kind == Buffer::Kind::Prepared) kernel.packings[id] = packer.packing(id);
  }
  const auto whole = [&](const Stage& stage) {
    return loops_for_jamming(stage, kernel.buffers, hardware);
  };
  for (ParallelLoop& loop :
       group_stages(std::move(nests.stages), stitch_rule(hardware), whole, Order::Streams)) {
    TaskLoop& group = kernel.groups.emplace_back();
    group.phase = loop.phase;
    for (Stage& stage : loop.stages) {
      ScheduledStage& scheduled = group.stages.emplace_back(std::move(stage));
      if (!scheduled.product()) continue;
      const NarrowFormat* narrow = packer.narrow_format(scheduled);
      if (narrow == nullptr) guard_left(scheduled);
      block_product(scheduled, narrow, kernel.buffers, hardware);
    }
  }
  tile_groups(kernel, hardware);
  return kernel;
}

double passing_cost(const Buffer& buffer, const Hardware& hardware) {
  const int64_t bytes = typical(buffer.bytes());
  if (buffer.kind == Buffer::Kind::OnChip && bytes <= hardware.l2_bytes / 2) return 0;
  return passing_cost_per_byte * static_cast<double>(bytes) + passing_cost_per_buffer;
}

}  // namespace

Kernel schedule(Graph graph, const KernelOptions& options, std::string* steps) {
  CpuRules rules(options);
  Lowering lowering(graph, options.for_price ? likely_layouts(graph) : options.layouts, rules);
  Kernel kernel;
  const auto cost = [&](BufferId id) { return passing_cost(kernel.buffers[id], options.hardware); };
  do {
    Nests nests = lowering.build();
    if (steps != nullptr) {
      *steps = lowering.describe();
      for (const Stage& stage : nests.stages) *steps += lowering::describe(stage);
    }
    tabulate_bytes(nests, graph, options);
    kernel = schedule_nests(std::move(nests), rules.packer(), options.hardware);
  } while (lowering.revise(stages_of(kernel.groups), cost));
  if (options.for_price) return kernel;
  for (TaskLoop& group : kernel.groups) {
    for (ScheduledStage& stage : group.stages) {
      fission_loop(stage);
      widen_long_sums(stage, group);
      if (stage.product()) finish_tiles_in_registers(stage);
    }
    if (options.updating.empty()) finish_sums_in_registers(group, kernel.buffers);
  }
  add_memory_hints(kernel, options.hardware, options.updating);
  join_small_loops(kernel);
  return kernel;
}

}  // namespace fusewright::cpu
