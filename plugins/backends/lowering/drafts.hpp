// Decides which stored values share a loop nest.
#pragma once

#include "lowering/kernel.hpp"
#include "lowering/placement.hpp"

namespace fusewright::lowering {

struct Sink {
  ValueId value = none;
  Statement::Kind kind = Statement::Kind::Store;
  // In the nest of a MatMul: the Transposes between the product and this value, in order.
  std::vector<ValueId> transposes{};
};

struct Draft {
  enum class Kind {
    Loops,   // Any number of sinks, over `shape`.
    MatMul,  // The first sink is the product, and the others are its epilogue.
    Merge,   // Combines the partial results of its one sink.
    Alone,   // A Concat, Scan, Scatter or Sort.
  };
  Kind kind = Kind::Loops;
  std::vector<Sink> sinks;
  Shape shape{};
  // Set once a reduction has fixed the shape; Reduce sinks all have these axes.
  bool shape_is_fixed = false;
  Ints axes{};
};

// Each draft reads only what earlier ones store, and its own sinks at the element just made.
std::vector<Draft> draft_stages(const Dataflow& flow, const std::vector<Placement>& places,
                                const Hardware& hardware);

}  // namespace fusewright::lowering
