#include "emit/lookup.hpp"

#include <algorithm>
#include <numeric>

#include "schedule/lookups.hpp"

namespace fusewright::cpu {
namespace {

// `count` lanes from `first` on, which go round if there are too few.
Val lanes_from(Builder& builder, Val value, int first, int count) {
  std::vector<int> picks(count);
  for (int lane = 0; lane < count; ++lane) picks[lane] = (first + lane) % lanes_of(value);
  return builder.shuffle(value, nullptr, picks);
}

// A shuffle gives 0 for a negative index. So a byte takes from the rows of its half up to its own,
// and all but that one cancel.
Val look_up_register(Builder& builder, Val table, Val bytes) {
  const Control control(builder);
  const int lanes = lanes_of(bytes);
  const char* shuffle =
      lanes == lookup_row ? "llvm.x86.ssse3.pshuf.b.128" : "llvm.x86.avx2.pshuf.b";
  Ty byte = builder.int_type(8);
  const auto each = [&](int number) { return builder.splat(LLVMConstInt(byte, number, 0), lanes); };
  Val result = each(0);
  for (const int half : {0, lookup_half}) {
    Val index = LLVMBuildXor(builder.ir(), bytes, each(half), "");
    for (int first = half; first < half + lookup_half; first += lookup_row) {
      Val row = control.load(with_lanes(byte, lookup_row),
                             control.element(byte, table, builder.index(first)));
      Val found = builder.intrinsic(shuffle, {}, {lanes_from(builder, row, 0, lanes), index});
      result = LLVMBuildXor(builder.ir(), result, found, "");
      index = builder.intrinsic("llvm.ssub.sat", {LLVMTypeOf(index)}, {index, each(lookup_row)});
    }
  }
  return result;
}

}  // namespace

Val look_up(Builder& builder, Val table, Val bytes) {
  const int lanes = lanes_of(bytes);
  if (lanes <= 2 * lookup_row) {
    Val whole = lanes_from(builder, bytes, 0, std::max(lanes, lookup_row));
    return lanes_from(builder, look_up_register(builder, table, whole), 0, lanes);
  }
  Val low = look_up(builder, table, lanes_from(builder, bytes, 0, lanes / 2));
  Val high = look_up(builder, table, lanes_from(builder, bytes, lanes / 2, lanes / 2));
  std::vector<int> both(lanes);
  std::iota(both.begin(), both.end(), 0);
  return builder.shuffle(low, high, both);
}

}  // namespace fusewright::cpu
