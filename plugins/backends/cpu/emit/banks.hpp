// A tile of few sums would wait for each multiply-add, so its steps take turns at several sets.
#pragma once

#include "emit/control.hpp"

namespace fusewright::cpu {

// `sums` are stack slots of floats, bank after bank. Adds all to the first bank, and keeps that.
inline void merge_banks(Builder& builder, std::vector<Val>& sums, int64_t banks) {
  const Control control(builder);
  const size_t count = sums.size() / banks;
  for (size_t i = count; i < sums.size(); ++i) {
    Ty type = LLVMGetAllocatedType(sums[i]);
    Val first = sums[i % count];
    control.store(
        LLVMBuildFAdd(builder.ir(), control.load(type, first), control.load(type, sums[i]), ""),
        first);
  }
  sums.resize(count);
}

}  // namespace fusewright::cpu
