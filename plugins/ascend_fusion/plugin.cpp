// Buffer fusion for Ascend: chains of operators whose tiles stay in a core's unified buffer (UB).
#include <fusewright/saved.hpp>

#include "pattern.hpp"

namespace fusewright::ascend_fusion {
namespace {

struct BuiltIn {
  const char* name;
  const char* chain;
  std::string_view other_chain{};
};

constexpr std::array<BuiltIn, 16> kBuiltIn{{
    {"ub_conv_backprop_eltwise_eltwise",
     "Conv2DBackpropInput -> E2(via=1, via=0, computed=1) -> ELEMWISE(operands=1..2)"},
    {"ub_conv_backprop_eltwise", "Conv2DBackpropInput -> ReluGradV2"},
    {"ub_conv_bn_reduce", "Conv2D(uses=4) -> BNTrainingReduce"},
    {"ub_conv_single_in", "CONV -> E1*0..2 -> ELEMWISE(operands=1)"},
    {"ub_bn_update_eltwise", "BNTrainingUpdate(uses=5) -> ELEMWISE(results=2)"},
    {"ub_bn_update_eltwise_eltwise", "BNTrainingUpdate(uses=5) -> Add -> ELEMWISE(results=2)"},
    {"ub_matmul_eltwise", "MatMul -> ELEMWISE(results=1)"},
    {"ub_conv_double_in", "CONV -> E2 -> ELEMWISE(operands=1, not=ReLUV2)"},
    {"ub_reduce_eltwise",
     "E1*0..3 -> COMMREDUCE(uses=1) -> E1*0..2 -> ELEMWISE(operands=1); reverse"},
    {"ub_segment_eltwise", "E1*0..3 -> SEGMENT -> E1*0..2 -> ELEMWISE(operands=1); reverse"},
    {"ub_multi_output", "E1*2 -> EM -> ELEMWISE(operands=1); reverse"},
    {"ub_eltwise", "E2*0..1 -> E1*0..5 -> ELEMWISE(operands=1); size=2..6; reverse"},
    {"ub_depthwise_eltwise", "DepthwiseConv2dNative -> ELEMWISE",
     "ReLU|ReLUV2 -> DepthwiseConv2dNative"},
    {"ub_matmul_confusion_transpose", "MatMul|BatchMatMul -> ConfusionTransposeD"},
    {"ub_batch_matmul_fused_mul_add", "BatchMatMul -> FusedMulAdd(via=1)"},
    {"ub_strided_read_conv_strided_write",
     "StridedRead -> CONV(operands=2..4) -> E1*0..1 -> StridedWrite"},
}};

template <size_t Index>
void run_built_in(Graph graph, PassContext context) {
  const BuiltIn& entry = kBuiltIn[Index];
  label_matches(graph, context, parse_pattern(entry.chain));
  if (!entry.other_chain.empty()) label_matches(graph, context, parse_pattern(entry.other_chain));
}

void add_built_in(const Registry& registry, const BuiltIn& entry, PassFunction run) {
  const std::string other = entry.other_chain.empty() ? "" : text(", or ", entry.other_chain);
  registry.add_pass(entry.name, text("Label ", entry.chain, other), run);
}

template <size_t... Index>
void add_all_built_in(const Registry& registry, std::index_sequence<Index...>) {
  (add_built_in(registry, kBuiltIn[Index], run_built_in<Index>), ...);
}

void run_given_pattern(Graph graph, PassContext context) {
  label_matches(graph, context, parse_pattern(context.options().get_string("chain")));
}

}  // namespace
}  // namespace fusewright::ascend_fusion

FUSEWRIGHT_PLUGIN(registry) {
  fusewright::declare_cacheable(registry);
  using namespace fusewright::ascend_fusion;
  add_all_built_in(registry, std::make_index_sequence<kBuiltIn.size()>());
  registry.add_pass({
      .name = "ub_pattern",
      .summary = "Label the chains of a pattern that the pipeline describes",
      .run = run_given_pattern,
      .options = {{"chain", "", "The pattern, such as 'MatMul -> E2 -> Tanh'"}},
  });
  registry.add_pass("ub_pattern_fusion", "Fuse the nodes that share a fusion_id label",
                    fuse_scopes);
  registry.add_pass("operator_kernels", "Make each operator of the model one kernel",
                    make_operator_kernels);
  registry.add_pass({
      .name = "ub_grow",
      .summary = "Merge kernels while their tiles fit on chip and global traffic falls",
      .run = grow_groups,
      .options = {{"max_nodes", 128, "The most nodes in one kernel"},
                  {"max_slowdown", 1.5,
                   "The most that a merge may multiply the estimated time by"}},
  });
}
