// x86's float maximum is wrong for NaN and for zeros, and slow to correct. So a float32 maximum is
// kept as two integers. The signed maximum of the bits is the answer if it has no sign. If it has,
// all terms are negative, and the answer is their unsigned minimum. That is kept with a shift,
// which wraps the NaNs that have a sign round to the bottom.
#include "emit/accumulator.hpp"

#include "ops/reg.hpp"

namespace fusewright::cpu {
namespace {

constexpr uint32_t nan_shift = 0x007FFFFF;

Reg folded(Reg x, const char* intrinsic, int lanes) {
  for (int half = x.lanes() / 2; half >= lanes; half /= 2) {
    x = x.slice(0, half).intrinsic(intrinsic, {x.slice(half, half)});
  }
  return x;
}

Val new_slot(Reg start) {
  Val slot = start.builder().stack_slot(start.type());
  LLVMBuildStore(start.ir(), start.value(), slot);
  return slot;
}

Reg load(Builder& builder, Val slot) {
  return {builder, LLVMBuildLoad2(builder.ir(), LLVMGetAllocatedType(slot), slot, "")};
}

// A minimum is a maximum of the negated terms.
Reg oriented(Op combine, Reg x) { return combine == Op::Min ? -x : x; }

}  // namespace

Accumulator::Accumulator(Builder& builder, Op combine, DType dtype, Val identity, int lanes,
                         bool folds)
    : builder_(&builder),
      combine_(combine),
      dtype_(dtype),
      identity_(identity),
      lanes_(lanes),
      folds_(folds) {
  const Reg start(builder, builder.splat(identity, lanes));
  const bool is_extreme = combine_ == Op::Max || combine_ == Op::Min;
  if (!folds || !is_extreme || dtype != DType::Float32 || !builder.machine().has("sse4.1")) {
    running_ = new_slot(start);
    return;
  }
  const int native = std::min(lanes, builder.machine().vector_bytes / 4);
  const Reg bits = oriented(combine_, start.slice(0, native)).bits();
  running_ = new_slot(bits);
  lowest_shifted_ = new_slot(bits + nan_shift);
}

void Accumulator::add(Val terms) const {
  if (lowest_shifted_ == nullptr) {
    Val next = elementwise(*builder_, combine_, dtype_, dtype_,
                           {load(*builder_, running_).value(), terms});
    LLVMBuildStore(builder_->ir(), next, running_);
    return;
  }
  const auto keep = [&](Val slot, const char* intrinsic, Reg bits) {
    const Reg before = load(*builder_, slot);
    const Reg after = before.intrinsic(intrinsic, {folded(bits, intrinsic, before.lanes())});
    LLVMBuildStore(builder_->ir(), after.value(), slot);
  };
  const Reg bits = oriented(combine_, {*builder_, terms}).bits();
  keep(running_, "llvm.smax", bits);
  keep(lowest_shifted_, "llvm.umin", bits + nan_shift);
}

void Accumulator::add_product(Val a, Val b) const {
  Val next = multiply_add(*builder_, dtype_, a, b, load(*builder_, running_).value());
  LLVMBuildStore(builder_->ir(), next, running_);
}

Val Accumulator::result() const {
  const Reg running = load(*builder_, running_);
  if (lowest_shifted_ == nullptr) {
    return folds_ ? reduce_lanes(*builder_, combine_, dtype_, running.value()) : running.value();
  }
  const Reg highest = folded(running, "llvm.smax", 1);
  const Reg lowest = folded(load(*builder_, lowest_shifted_), "llvm.umin", 1);
  const Reg takes_lowest = less(highest, 0) | less(lowest, nan_shift, /*is_signed=*/false);
  return oriented(combine_, select(takes_lowest, lowest - nan_shift, highest).as_float()).value();
}

}  // namespace fusewright::cpu
