// Stages as text. It holds all that they compute, so a backend may use it as the key of their code.
#pragma once

#include "lowering/ir/stage.hpp"

namespace fusewright::lowering {

// Such as "768*i0 + i1".
std::string describe(const Stage& stage, const AffineExpr& index);
// Such as "[4, s0]".
std::string spelled(const Extents& list);
// Such as "b1: output float32[64]".
std::string describe(const Buffer& buffer, BufferId id);
// A line of loops, which ends in `remarks`, and a line for each expression and statement.
std::string describe(const Stage& stage, std::string_view remarks = "");

}  // namespace fusewright::lowering
