// Step 2: decides which values are materialized, that is, stored in a buffer. All others are
// computed again wherever they are read.
//
// Outputs are materialized, and so is whatever needs loops of its own. Any other value is only if
// it is expensive and would be computed more than once.
//
// In a softmax, the maximum and the sum need loops. Exp is read by both the sum and the division,
// so it is materialized for reuse. The subtraction is read once, and stays inline.
#pragma once

#include "lowering/build/dataflow.hpp"

namespace fusewright::lowering {

struct Placement {
  enum class Kind { Inline, Materialized, MaterializedForReuse };
  Kind kind = Kind::Inline;
  // The output that its buffer is.
  int output = none;
  // For MaterializedForReuse: the operations on elements that this saves.
  double saving = 0;
  bool may_be_epilogue = true;

  bool is_materialized() const { return kind != Kind::Inline; }
};

// What an earlier attempt at the same kernel has learnt about a value.
enum class Advice { None, Materialize, Recompute, LeaveEpilogue };

std::vector<Placement> place_values(const Dataflow& flow, const std::vector<Advice>& advice,
                                    const Rules& rules);

}  // namespace fusewright::lowering
