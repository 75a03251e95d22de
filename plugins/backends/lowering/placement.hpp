// Which values are stored. All others are computed again wherever they are read.
#pragma once

#include "lowering/dataflow.hpp"
#include "lowering/kernel.hpp"

namespace fusewright::lowering {

struct Placement {
  enum class Kind { Inline, Stored, WorthStoring };
  Kind kind = Kind::Inline;
  // The output that its buffer is.
  int output = none;
  // For WorthStoring: the vector instructions that storing saves, times the lanes of a vector.
  double saving = 0;

  bool is_stored() const { return kind != Kind::Inline; }
};

// What an earlier attempt at the same kernel has learnt about a value.
enum class Advice { None, Store, Recompute };

std::vector<Placement> place_values(const Dataflow& flow, const std::vector<Advice>& advice,
                                    const Hardware& hardware);

}  // namespace fusewright::lowering
