// Loops, branches and index arithmetic, in fewer words than LLVM's own.
#pragma once

#include <functional>
#include <optional>

#include "jit/builder.hpp"

namespace fusewright::cpu {

// The number, if the scalar is a constant.
std::optional<int64_t> constant_of(Val value);

class Control {
public:
  explicit Control(Builder& builder) : builder_(builder), ir_(builder.ir()) {}

  // `begin`, `begin + step` and so on, while below `end`. The counter is an i64.
  void loop(Val begin, Val end, Val step, const std::function<void(Val)>& body) const;
  void loop(Val begin, Val end, int64_t step, const std::function<void(Val)>& body) const {
    loop(begin, end, builder_.index(step), body);
  }
  void when(Val condition, const std::function<void()>& body) const;
  void either(Val condition, const std::function<void()>& body,
              const std::function<void()>& otherwise) const;

  // These take i64 scalars or vectors that are not negative, but for the sums.
  Val add(Val a, Val b) const { return LLVMBuildAdd(ir_, a, b, ""); }
  Val add(Val a, int64_t b) const { return b == 0 ? a : add(a, like(a, b)); }
  Val subtract(Val a, Val b) const { return LLVMBuildSub(ir_, a, b, ""); }
  Val times(Val a, int64_t b) const { return b == 1 ? a : LLVMBuildMul(ir_, a, like(a, b), ""); }
  Val divide(Val a, int64_t b) const { return b == 1 ? a : LLVMBuildUDiv(ir_, a, like(a, b), ""); }
  Val modulo(Val a, int64_t b) const {
    return b == 1 ? like(a, 0) : LLVMBuildURem(ir_, a, like(a, b), "");
  }
  // In these, `b` is an i64 scalar.
  Val times(Val a, Val b) const;
  Val divide(Val a, Val b) const;
  Val modulo(Val a, Val b) const;
  Val divide_up(Val a, Val b) const { return divide(add(a, add(b, -1)), b); }
  Val round_up(Val a, int64_t b) const { return times(divide(add(a, b - 1), b), b); }
  Val least(Val a, Val b) const { return select(less(a, b), a, b); }
  Val less(Val a, Val b) const { return LLVMBuildICmp(ir_, LLVMIntSLT, a, b, ""); }
  Val equal(Val a, int64_t b) const { return LLVMBuildICmp(ir_, LLVMIntEQ, a, like(a, b), ""); }
  Val select(Val condition, Val a, Val b) const {
    return LLVMBuildSelect(ir_, condition, a, b, "");
  }
  // The length of the block at `start`, where blocks of `step` cover `total`.
  Val block_length(Val start, Val step, Val total) const;

  Val element(Ty type, Val base, Val offset) const {
    return LLVMBuildGEP2(ir_, type, base, &offset, 1, "");
  }
  // Memory need not be aligned beyond its elements.
  Val load(Ty type, Val address) const;
  Val store(Val value, Val address) const;
  // Asks for the line at `address` in the cache of that level, 1 or 2.
  void prefetch(Val address, int level) const;
  // The constant vector 0, step, 2 * step...
  Val ramp(int bits, int lanes, int64_t step) const;

private:
  Val like(Val value, int64_t number) const;
  LLVMBasicBlockRef new_block() const;

  Builder& builder_;
  LLVMBuilderRef ir_;
};

}  // namespace fusewright::cpu
