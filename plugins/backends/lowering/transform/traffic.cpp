#include "lowering/transform/traffic.hpp"

#include <algorithm>
#include <map>

namespace fusewright::lowering {

// Each buffer counts once for a group, and only as far as the group's accesses can cover it.
int64_t traffic(const std::vector<PhasedStage>& group, const std::vector<Buffer>& buffers) {
  std::map<BufferId, double> touched;
  for (const PhasedStage& entry : group) {
    const Stage& stage = *entry.stage;
    const auto iterations = static_cast<double>(stage.iterations().hint());
    if (stage.sort()) {
      for (const BufferId buffer : stage.writes()) touched[buffer] += iterations;
      touched[stage.sort()->keys] += iterations;
    }
    Stage::each_access(stage, [&](BufferId buffer, const AffineExpr& offset) {
      double distinct = 1;
      for (const Term& term : offset.terms)
        distinct *= static_cast<double>(stage.extent(term.atom).hint());
      touched[buffer] +=
          stage.product() || stage.attention() ? distinct : std::min(distinct, iterations);
    });
  }
  double bytes = 0;
  for (const auto& [id, elements] : touched) {
    const Buffer& buffer = buffers[id];
    if (buffer.kind == Buffer::Kind::OnChip) continue;
    bytes += std::min<double>(elements, buffer.elements.hint()) * bytes_of(buffer.dtype);
  }
  return static_cast<int64_t>(std::min(bytes, 1e17));
}

double flops(const Stage& stage) {
  double each = 0;
  for (const ExprId id : stage.live.exprs) {
    const Expr& expr = stage.body[id];
    if (expr.kind == Expr::Kind::MultiplyAdd) each += 2;
    if (expr.kind == Expr::Kind::Apply && is_float(expr.dtype) && expr.op != Op::Select) each += 1;
  }
  for (const Statement& statement : stage.statements) {
    if (statement.combine != Op::None && is_float(stage.body[statement.value].dtype)) each += 1;
  }
  if (stage.product()) {
    each += 2.0 * stage.body.space.iterations(stage.product()->k).hint();
  }
  if (const Attention* attention = stage.attention()) {
    const auto columns = static_cast<double>(stage.extent(attention->n).hint());
    each += 2 * columns;
    for (const Attention::Dots& dots : attention->dots)
      each += 2.0 * stage.extent(dots.depth).hint();
    each *= stage.extent(attention->key).hint() / columns;
  }
  return each * stage.iterations().hint();
}

}  // namespace fusewright::lowering
