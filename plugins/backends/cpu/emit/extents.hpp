// Computes each symbolic extent of a function once, on entry, from the symbols' values in the
// Frame.
#pragma once

#include <unordered_map>

#include "emit/control.hpp"
#include "lowering/ir/extents.hpp"

namespace fusewright::cpu {

class ExtentEmitter {
public:
  ExtentEmitter(Builder& builder, Val frame, Ints& hints)
      : builder_(builder), control_(builder), frame_(frame), hints_(hints) {}

  // An i64, which is a constant for a number.
  Val operator()(Extent extent);

private:
  Val emit(Extent extent);
  Val divide(fw_extent_op op, Val a, Val b) const;

  Builder& builder_;
  Control control_;
  Val frame_;
  Ints& hints_;  // Of the symbols that have been read.
  std::unordered_map<const fw_formula*, Val> known_;
};

}  // namespace fusewright::cpu
