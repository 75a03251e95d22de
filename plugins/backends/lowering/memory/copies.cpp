#include "lowering/memory/copies.hpp"

namespace fusewright::lowering {

std::optional<PlainCopy> plain_copy(const Stage& stage) {
  std::optional<PlainCopy> copy;
  if (!std::holds_alternative<LoopNest>(stage.form)) return std::nullopt;
  for (const Statement& statement : stage.statements) {
    const Expr& load = stage.body[statement.value];
    const PlainCopy buffers{load.buffer, statement.buffer};
    if (statement.kind != Statement::Kind::Store || load.kind != Expr::Kind::Load ||
        load.guard != none || load.index != statement.offset || (copy && *copy != buffers)) {
      return std::nullopt;
    }
    copy = buffers;
  }
  return copy;
}

}  // namespace fusewright::lowering
