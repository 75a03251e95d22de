#include "emit/interleave.hpp"

#include <bit>
#include <numeric>

#include "ops/ops.hpp"

namespace fusewright::cpu {

void store_interleaved(Builder& builder, const ValueEmitter::Scope& scope, DType dtype, Val address,
                       std::vector<Val> copies) {
  const Control control(builder);
  const auto count = static_cast<int>(copies.size());
  for (Val& copy : copies) copy = to_memory(builder, dtype, copy);
  copies.resize(std::bit_ceil(copies.size()), copies.back());
  for (size_t left = copies.size() / 2; left > 0; left /= 2) {
    std::vector<int> both(2 * static_cast<size_t>(lanes_of(copies[0])));
    std::iota(both.begin(), both.end(), 0);
    for (size_t i = 0; i < left; ++i)
      copies[i] = builder.shuffle(copies[2 * i], copies[2 * i + 1], both);
  }
  const int length = count * scope.active;
  std::vector<int> order(length);
  for (int i = 0; i < length; ++i) order[i] = i % count * scope.lanes + i / count;
  Val run = builder.shuffle(copies[0], nullptr, order);
  if (scope.remaining == nullptr) {
    control.store(run, address);
    return;
  }
  Ty word = builder.int_type(32);
  Val wanted = LLVMBuildTrunc(builder.ir(), control.times(scope.remaining, count), word, "");
  builder.intrinsic("llvm.masked.store", {LLVMTypeOf(run), LLVMTypeOf(address)},
                    {run, address, LLVMConstInt(word, 1, 0),
                     control.less(control.ramp(32, length, 1), builder.splat(wanted, length))});
}

}  // namespace fusewright::cpu
