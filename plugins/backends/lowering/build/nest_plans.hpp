// Step 3: decides which materialized values share a loop nest. Those are the nest's roots.
//
// A value joins an earlier nest if that runs over the same elements, and the value reads the nest's
// other roots only at the element just made. After a MatMul, that makes it part of the epilogue.
//
// In a softmax, Exp and its sum are roots of one nest. The division needs the finished sum, so it
// starts another.
#pragma once

#include "lowering/build/placement.hpp"

namespace fusewright::lowering {

struct Root {
  ValueId value = none;
  Statement::Kind kind = Statement::Kind::Store;
  // In the nest of a MatMul: the Transposes between the product and this value, in order.
  std::vector<ValueId> transposes{};
  // Of a SplitReduce, and of its merge.
  SplitReduction split{};
};

struct NestPlan {
  enum class Kind {
    Loops,   // Any number of roots, over `shape`.
    MatMul,  // The first root is the product, and the others are its epilogue.
    Merge,   // Combines the copies of its one root.
    Alone,   // A Concat, Scan, Scatter or Sort.
  };
  Kind kind = Kind::Loops;
  std::vector<Root> roots;
  Extents shape{};
  // Set once a reduction has fixed the shape; Reduce roots all have these axes.
  bool shape_is_fixed = false;
  Ints axes{};
};

// Each plan reads only what earlier ones store, and its own roots at the element just made.
std::vector<NestPlan> plan_nests(const Dataflow& flow, const std::vector<Placement>& places,
                                 const Rules& rules);

}  // namespace fusewright::lowering
