#include "emit/gather.hpp"

#include "ops/reg.hpp"

namespace fusewright::cpu {
namespace {

// In vectors. A row of up to the first length is always loaded whole, and one of up to the second
// if its positions are far apart.
constexpr int64_t max_short_row = 6;
constexpr int64_t max_whole_row = 8;
constexpr int64_t short_stretch = 2;
constexpr int64_t long_stretch = 6;
constexpr int64_t max_stretch = 20;

// The first lanes of `vector`, or all of them again and again.
Val with_lane_count(Builder& builder, Val vector, int lanes) {
  if (lanes_of(vector) == lanes) return vector;
  std::vector<int> mask(lanes);
  for (int lane = 0; lane < lanes; ++lane) mask[lane] = lane % lanes_of(vector);
  return builder.shuffle(vector, nullptr, mask);
}

class Permuter {
public:
  Permuter(Builder& builder, Ty element, Val row, Val length, Val positions)
      : builder_(builder),
        control_(builder),
        type_(with_lanes(element, lanes_of(positions))),
        word_(builder.int_type(32)),
        row_(row),
        length_(length),
        positions_(builder, positions),
        lanes_(builder.machine().vector_bytes / 4) {}

  Val gather(int64_t picked, const std::function<Val()>& by_lanes) const {
    const int64_t length = constant_of(length_).value_or(INT64_MAX);
    const auto from_whole = [&] { return pick(builder_.index(0), positions_, length); };
    if (length <= max_short_row * lanes_) return from_whole();
    // Shrinking spreads the positions evenly, and so says how long a stretch they need.
    const int64_t spread = picked > 0 && length < INT64_MAX ? length / picked + 1 : 0;
    if (spread > short_stretch + 1 && spread <= max_stretch && spread * lanes_ <= length)
      return from_stretch(spread, by_lanes);
    return from_stretch(short_stretch, [&] {
      return length <= max_whole_row * lanes_ ? from_whole() : from_stretch(long_stretch, by_lanes);
    });
  }

private:
  // The stretch starts at the least position, unless it would then leave the row.
  Val from_stretch(int64_t vectors, const std::function<Val()>& otherwise) const {
    const int64_t count = vectors * lanes_;
    Val least =
        builder_.intrinsic("llvm.vector.reduce.smin", {positions_.type()}, {positions_.value()});
    Val start = control_.least(least, control_.add(length_, -count));
    const Reg places = positions_ - positions_.with(builder_.splat(start, positions_.lanes()));
    Val near = less(places, count).value();
    Val fits =
        LLVMBuildAnd(builder_.ir(), control_.less(builder_.index(-1), start),
                     builder_.intrinsic("llvm.vector.reduce.and", {LLVMTypeOf(near)}, {near}), "");
    Val result = builder_.stack_slot(type_);
    control_.either(
        fits, [&] { LLVMBuildStore(builder_.ir(), pick(start, places, count), result); },
        [&] { LLVMBuildStore(builder_.ir(), otherwise(), result); });
    return LLVMBuildLoad2(builder_.ir(), type_, result, "");
  }

  // `places` lie within the `count` elements from `start`.
  Val pick(Val start, Reg places, int64_t count) const {
    places = places.with(with_lane_count(builder_, places.resize(32).value(), lanes_));
    const auto load = [&](int64_t first) {
      const auto present = static_cast<int>(std::min<int64_t>(count - first, lanes_));
      if (present <= 0) return LLVMConstNull(with_lanes(word_, lanes_));
      Val address = control_.element(word_, row_, control_.add(start, first));
      return with_lane_count(builder_, control_.load(with_lanes(word_, present), address), lanes_);
    };
    const bool takes_two = lanes_ == 16;
    Val picked = nullptr;
    for (int64_t first = 0; first < count; first += takes_two ? 2 * lanes_ : lanes_) {
      Val low = load(first);
      Val part = takes_two ? builder_.intrinsic("llvm.x86.avx512.vpermi2var.d.512", {},
                                                {low, places.value(), load(first + lanes_)})
                           : builder_.intrinsic("llvm.x86.avx2.permd", {}, {low, places.value()});
      picked = first == 0 ? part : control_.select(less(places, first).value(), picked, part);
    }
    return LLVMBuildBitCast(builder_.ir(), with_lane_count(builder_, picked, positions_.lanes()),
                            type_, "");
  }

  Builder& builder_;
  Control control_;
  Ty type_;  // Of the result.
  Ty word_;
  Val row_;
  Val length_;
  Reg positions_;
  int lanes_;  // Of a whole vector.
};

}  // namespace

bool can_permute(const Machine& machine, Ty element, int lanes) {
  const bool is_word =
      LLVMGetTypeKind(element) == LLVMFloatTypeKind ||
      (LLVMGetTypeKind(element) == LLVMIntegerTypeKind && LLVMGetIntTypeWidth(element) == 32);
  return is_word && machine.is_x86() && machine.has("avx2") && machine.vector_bytes >= 32 &&
         lanes <= machine.vector_bytes / 4;
}

Val permuted_gather(Builder& builder, Ty element, Val row, Val length, Val positions,
                    int64_t picked, const std::function<Val()>& gather) {
  return Permuter(builder, element, row, length, positions).gather(picked, gather);
}

}  // namespace fusewright::cpu
