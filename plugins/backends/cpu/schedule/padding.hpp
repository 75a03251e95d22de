// A product reads a padded image where it lies. Only the windows that reach into the padding are
// copied, with their zeros, which spares a padded copy of the whole image.
#pragma once

#include "lowering/ir/stage.hpp"

namespace fusewright::cpu {

// Whether the left operand of this MatMul is the windows of such an image.
bool reads_through_padding(Node product);

// The load behind a product's left operand, which may have a Select for its zeros.
const lowering::Expr& left_load(const lowering::Stage& stage);

// Makes that load, with a guard, the left operand. The taps of a row can then become one loop.
void guard_left(lowering::Stage& stage);

}  // namespace fusewright::cpu
