#include "emit/gather.hpp"

#include <numeric>

#include "ops/expr.hpp"

namespace fusewright::cpu {
namespace {

constexpr int64_t max_whole_vectors = 8;
constexpr int64_t max_stretch_vectors = 6;

class Permuter {
public:
  Permuter(Builder& builder, Val row, Val length)
      : builder_(builder),
        control_(builder),
        row_(row),
        length_(length),
        lanes_(builder.machine().vector_bytes / 4),
        word_(builder.int_type(32)) {}

  int lanes() const { return lanes_; }

  // `places` are i32, and count from `start`. They lie within so many vectors.
  Val pick(Val start, Expr places, int64_t vectors) const {
    const int step = lanes_ == 16 ? 2 : 1;
    Val picked = nullptr;
    for (int64_t first = 0; first < vectors; first += step) {
      Val low = stretch(start, first);
      Val part = step == 1 ? builder_.intrinsic("llvm.x86.avx2.permd", {}, {low, places.value()})
                           : builder_.intrinsic("llvm.x86.avx512.vpermi2var.d.512", {},
                                                {low, places.value(), stretch(start, first + 1)});
      picked =
          first == 0 ? part : control_.select(less(places, first * lanes_).value(), picked, part);
    }
    return picked;
  }

private:
  // One vector of the row, with zeros past its end.
  Val stretch(Val start, int64_t vector) const {
    Val first = control_.add(start, vector * lanes_);
    Val left = control_.least(control_.subtract(length_, first), builder_.index(lanes_));
    Val count = builder_.splat(LLVMBuildTrunc(builder_.ir(), left, word_, ""), lanes_);
    Ty type = with_lanes(word_, lanes_);
    Val address = control_.element(word_, row_, first);
    if (const std::optional<int64_t> known = constant_of(left)) {
      if (*known == lanes_) return control_.load(type, address);
      if (*known <= 0) return LLVMConstNull(type);
    }
    return builder_.intrinsic(
        "llvm.masked.load", {type, LLVMTypeOf(address)},
        {address, LLVMConstInt(word_, 1, 0), control_.less(control_.ramp(32, lanes_, 1), count),
         LLVMConstNull(type)});
  }

  Builder& builder_;
  Control control_;
  Val row_;
  Val length_;
  int lanes_;
  Ty word_;
};

// The first lanes of `vector`, or all of them again and again.
Val with_lane_count(Builder& builder, Val vector, int lanes) {
  if (lanes_of(vector) == lanes) return vector;
  std::vector<int> mask(lanes);
  for (int lane = 0; lane < lanes; ++lane) mask[lane] = lane % lanes_of(vector);
  return builder.shuffle(vector, nullptr, mask);
}

}  // namespace

bool can_permute(const Machine& machine, Ty element, int lanes) {
  const bool is_word =
      LLVMGetTypeKind(element) == LLVMFloatTypeKind ||
      (LLVMGetTypeKind(element) == LLVMIntegerTypeKind && LLVMGetIntTypeWidth(element) == 32);
  return is_word && machine.is_x86() && machine.has("avx2") && machine.vector_bytes >= 32 &&
         lanes <= machine.vector_bytes / 4;
}

Val permuted_gather(Builder& builder, Ty element, Val row, Val length, Val positions,
                    const std::function<Val()>& gather) {
  const Control control(builder);
  const Permuter permuter(builder, row, length);
  const int lanes = lanes_of(positions);
  Ty type = with_lanes(element, lanes);
  const auto pick = [&](Val start, Expr places, int64_t vectors) {
    const Expr narrow = places.resize(32);
    Val words = permuter.pick(
        start, narrow.with(with_lane_count(builder, narrow.value(), permuter.lanes())), vectors);
    return LLVMBuildBitCast(builder.ir(), with_lane_count(builder, words, lanes), type, "");
  };
  const Expr places(builder, positions);
  if (const std::optional<int64_t> known = constant_of(length);
      known && *known <= max_whole_vectors * permuter.lanes()) {
    return pick(builder.index(0), places, (*known - 1) / permuter.lanes() + 1);
  }

  Val start = builder.intrinsic("llvm.vector.reduce.smin", {LLVMTypeOf(positions)}, {positions});
  const Expr from_start = places - places.with(builder.splat(start, lanes));
  const auto are_within = [&](int64_t vectors) {
    Val near = less(from_start, vectors * permuter.lanes()).value();
    return builder.intrinsic("llvm.vector.reduce.and", {LLVMTypeOf(near)}, {near});
  };
  Val result = builder.stack_slot(type);
  const auto keep = [&](Val value) { LLVMBuildStore(builder.ir(), value, result); };
  const auto far = [&] { keep(gather()); };
  Val fit_few = are_within(2);
  Val fit_more = are_within(max_stretch_vectors);
  const auto further = [&] {
    control.either(fit_more, [&] { keep(pick(start, from_start, max_stretch_vectors)); }, far);
  };
  control.either(fit_few, [&] { keep(pick(start, from_start, 2)); }, further);
  return LLVMBuildLoad2(builder.ir(), type, result, "");
}

}  // namespace fusewright::cpu
