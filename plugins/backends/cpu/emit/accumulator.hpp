// The running result of one reduction or scan, in registers.
#pragma once

#include "ops/ops.hpp"

namespace fusewright::cpu {

class Accumulator {
public:
  // With `folds`, its lanes are parts of one result; otherwise each is a result of its own.
  Accumulator(Builder& builder, Op combine, DType dtype, Val identity, int lanes, bool folds);

  DType dtype() const { return dtype_; }
  int lanes() const { return lanes_; }
  Val identity() const { return identity_; }

  // `terms` has the accumulator's type and lanes.
  void add(Val terms) const;
  // For a sum: adds a * b, rounded once if the machine can.
  void add_product(Val a, Val b) const;
  Val result() const;

private:
  Builder* builder_;
  Op combine_;
  DType dtype_;
  Val identity_;
  int lanes_;
  bool folds_;
  Val running_ = nullptr;
  // Only for an extreme that is kept as bits, when `running_` is their signed maximum.
  Val lowest_shifted_ = nullptr;
};

}  // namespace fusewright::cpu
