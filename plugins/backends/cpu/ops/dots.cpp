#include "ops/dots.hpp"

#include <array>

#include "ops/reg.hpp"

namespace fusewright::cpu {
namespace {

Val in_lanes_of(Builder& builder, Val words, int bits) {
  Ty type = with_lanes(builder.int_type(bits), lanes_of(words) * 32 / bits);
  return LLVMBuildBitCast(builder.ir(), words, type, "");
}

// x86 has an intrinsic for each of its three widths.
Val by_width(Builder& builder, std::array<const char*, 3> names, const std::vector<Val>& operands) {
  return builder.intrinsic(names.at(builder.machine().vector_bytes / 32), {}, operands);
}

// LLVM would regroup a chain of integer sums, and run out of registers. It cannot see through this.
Val in_turn(Builder& builder, Val sums) {
  const std::string registers = builder.machine().vector_bytes == 64 ? "=v,0" : "=x,0";
  Ty vector = LLVMTypeOf(sums);
  Ty type = LLVMFunctionType(vector, &vector, 1, 0);
  Val nothing = LLVMGetInlineAsm(type, "", 0, registers.c_str(), registers.size(), 0, 0,
                                 LLVMInlineAsmDialectATT, 0);
  return LLVMBuildCall2(builder.ir(), type, nothing, &sums, 1, "");
}

Val pairs_of_bytes(Builder& builder, Val a, Val b) {
  return by_width(builder,
                  {"llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.avx2.pmadd.ub.sw",
                   "llvm.x86.avx512.pmaddubs.w.512"},
                  {in_lanes_of(builder, a, 8), in_lanes_of(builder, b, 8)});
}

Val add_pairs(Builder& builder, Val sums, Val a, Val b) {
  Val pairs = by_width(
      builder, {"llvm.x86.sse2.pmadd.wd", "llvm.x86.avx2.pmadd.wd", "llvm.x86.avx512.pmaddw.d.512"},
      {a, b});
  return in_turn(builder, LLVMBuildAdd(builder.ir(), sums, pairs, ""));
}

Val neon_dot(Builder& builder, const char* name, Val sums, Val a, Val b) {
  a = in_lanes_of(builder, a, 8);
  return builder.intrinsic(name, {LLVMTypeOf(sums), LLVMTypeOf(a)},
                           {sums, a, in_lanes_of(builder, b, 8)});
}

}  // namespace

Val dot_of_bytes(Builder& builder, Val sums, Val a, Val b) {
  const std::string_view instruction = builder.machine().dots.bytes;
  if (instruction == "vpdpbusd") {
    return by_width(builder,
                    {"llvm.x86.avx512.vpdpbusd.128", "llvm.x86.avx512.vpdpbusd.256",
                     "llvm.x86.avx512.vpdpbusd.512"},
                    {sums, a, b});
  }
  if (instruction == "usdot") return neon_dot(builder, "llvm.aarch64.neon.usdot", sums, a, b);
  if (instruction == "sdot") {
    // a b = (a - 128) b - (-128) b. A tile shares the second term among all that meet `b`.
    const char* name = "llvm.aarch64.neon.sdot";
    const Reg lowest = Reg(builder, a).integer(0x80808080);
    Val moved = neon_dot(builder, name, sums, (Reg(builder, a) ^ lowest).value(), b);
    Val excess = neon_dot(builder, name, LLVMConstNull(LLVMTypeOf(sums)), lowest.value(), b);
    return LLVMBuildSub(builder.ir(), moved, excess, "");
  }
  Val pairs = pairs_of_bytes(builder, a, b);
  return add_pairs(builder, sums, pairs, Reg(builder, pairs).integer(1).value());
}

Val half_dot_of_bytes(Builder& builder, Val sums, Val a, Val b) {
  Val halves =
      LLVMBuildAdd(builder.ir(), in_lanes_of(builder, sums, 16), pairs_of_bytes(builder, a, b), "");
  return in_turn(builder, LLVMBuildBitCast(builder.ir(), halves, LLVMTypeOf(sums), ""));
}

Val dot_of_shorts(Builder& builder, Val sums, Val a, Val b) {
  a = in_lanes_of(builder, a, 16);
  b = in_lanes_of(builder, b, 16);
  if (builder.machine().is_x86()) return add_pairs(builder, sums, a, b);
  const Reg products = Reg(builder, a).resize(32, true) * Reg(builder, b).resize(32, true);
  const Reg low = products.with(builder.shuffle(products.value(), nullptr, {0, 2, 4, 6}));
  const Reg high = products.with(builder.shuffle(products.value(), nullptr, {1, 3, 5, 7}));
  return (low.with(sums) + (low + high)).value();
}

Val dot_of_bfloats(Builder& builder, Val sums, Val a, Val b) {
  Ty type = with_lanes(LLVMBFloatTypeInContext(builder.context()), 2 * lanes_of(a));
  return builder.intrinsic("llvm.x86.avx512bf16.dpbf16ps.512", {},
                           {sums, LLVMBuildBitCast(builder.ir(), a, type, ""),
                            LLVMBuildBitCast(builder.ir(), b, type, "")});
}

}  // namespace fusewright::cpu
