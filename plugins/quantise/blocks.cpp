#include "blocks.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <fusewright/derived.hpp>
#include <memory>

namespace fusewright::quantise {
namespace {

// The pages of mapped weights are given back after this many elements.
constexpr int64_t kResidentElements = int64_t{1} << 22;

// To even, as the processor rounds, for sizes below 2^22.
float nearest(float x) {
  constexpr float kShift = 0x1.8p23F;
  return (x + kShift) - kShift;
}

float float_of_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint16_t bfloat16_of(float x) { return (std::bit_cast<uint32_t>(x) + 0x8000) >> 16; }

float float_of_float16(uint16_t bits) {
  constexpr uint16_t kSign = 0x8000, kExponent = 0x7C00;
  if ((bits & kExponent) == kExponent) return NAN;
  const float size = std::bit_cast<float>(static_cast<uint32_t>(bits & ~kSign) << 13) * 0x1p112F;
  return (bits & kSign) != 0 ? -size : size;
}

// Reads bytes, since weights in a file may be misaligned, and would then be copied whole.
class WeightReader {
public:
  explicit WeightReader(const Tensor& weights)
      : dtype_(weights.dtype()), bytes_(weights.view({DType::UInt8, {weights.bytes()}})) {}

  void read(int64_t first, int64_t stride, std::span<float> into) const {
    if (dtype_ == DType::Float32) return read_as<float>(first, stride, into, std::identity());
    read_as<uint16_t>(first, stride, into,
                      dtype_ == DType::Float16 ? float_of_float16 : float_of_bfloat16);
  }

private:
  template <class Stored, class Widen>
  void read_as(int64_t first, int64_t stride, std::span<float> into, Widen widen) const {
    const char* next = data_ + first * sizeof(Stored);
    for (float& weight : into) {
      Stored stored;
      std::memcpy(&stored, next, sizeof stored);
      weight = widen(stored);
      next += stride * sizeof(Stored);
    }
  }

  DType dtype_;
  Tensor bytes_;
  const char* data_ = bytes_.data<char>();
};

class BlockRounder {
public:
  explicit BlockRounder(BlockFormat format)
      : format_(format),
        least_(static_cast<float>(-format.zero())),
        most_(static_cast<float>(format.zero() - 1)),
        weights_(format.size),
        codes_(format.size) {}

  std::span<float> weights() { return weights_; }

  // Gives the scale, and adds to the sums of squares.
  uint16_t round(uint8_t* bytes, Blocks& totals) {
    const uint16_t stored = bfloat16_of(best_scale());
    const float scale = float_of_bfloat16(stored), inverse = std::isnormal(scale) ? 1 / scale : 0;
    const float* weights = weights_.data();
    int32_t* codes = codes_.data();
    const int64_t count = format_.size;
    const float least = least_, most = most_;
    double size = 0, error = 0;
#pragma omp simd reduction(+ : size, error)
    for (int64_t i = 0; i < count; ++i) {
      const float step = step_of(weights[i] * inverse, least, most);
      const double lost = weights[i] - step * scale;
      size += double{weights[i]} * weights[i];
      error += lost * lost;
      codes[i] = static_cast<int32_t>(step - least);
    }
    totals.size += size;
    totals.error += error;
    if (format_.bits == 8) std::copy_n(codes, count, bytes);
    for (int64_t i = 0; format_.bits == 4 && i < count / 2; ++i)
      bytes[i] = codes[2 * i] | codes[2 * i + 1] << 4;
    return stored;
  }

private:
  // NaN gives `least`.
  static float step_of(float ratio, float least, float most) {
    ratio = ratio > least ? ratio : least;
    return nearest(ratio < most ? ratio : most);
  }

  // The weight of the largest size gets the lowest code, of which there is no opposite. With few
  // codes it pays to try a little more and less, each with the scale that fits its codes best.
  float best_scale() const {
    const float* weights = weights_.data();
    const int64_t count = format_.size;
    const float least = least_, most = most_;
    float low = 0, high = 0;
#pragma omp simd reduction(min : low) reduction(max : high)
    for (int64_t i = 0; i < count; ++i) {
      low = low < weights[i] ? low : weights[i];
      high = high > weights[i] ? high : weights[i];
    }
    const float peak = high > -low ? high : low;
    if (format_.bits == 8) return std::abs(peak) / most;
    if (!std::isnormal(peak / least)) return 0;
    float best = peak / least, best_fit = 0;
    for (const float stretch : {0.92F, 1.0F, 1.08F}) {
      const float inverse = least * stretch / peak;
      float along = 0, length = 0;
#pragma omp simd reduction(+ : along, length)
      for (int64_t i = 0; i < count; ++i) {
        const float step = step_of(weights[i] * inverse, least, most);
        along += step * weights[i];
        length += step * step;
      }
      const float fit = std::abs(along) / std::sqrt(length);
      if (fit <= best_fit || !std::isfinite(fit)) continue;
      best_fit = fit;
      best = along / length;
    }
    return best;
  }

  BlockFormat format_;
  float least_, most_;
  std::vector<float> weights_;
  std::vector<int32_t> codes_;
};

// A backend packs the codes, and then evicts them. That frees their memory only if a file has them.
Tensor backed_by_file(const Tensor& tensor) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::tmpfile(), close);
  const bool is_written = file && std::fwrite(tensor.data(), tensor.bytes(), 1, file.get()) == 1 &&
                          std::fflush(file.get()) == 0;
  if (!is_written) return tensor;
  return Tensor::map(tensor.type(), text("/proc/self/fd/", fileno(file.get())), 0);
}

Blocks round_all(const Tensor& weights, bool by_column, BlockFormat format) {
  const Shape shape = weights.shape();
  const int64_t columns = shape[by_column ? 0 : 1], depth = shape[by_column ? 1 : 0];
  const int64_t blocks = (depth + format.size - 1) / format.size;
  const int64_t block_bytes = format.size * format.bits / 8;
  Blocks result{Tensor(Type{DType::UInt8, {columns, blocks, block_bytes}}),
                Tensor(Type{DType::BFloat16, {columns, blocks, 1}})};
  auto* codes = result.codes.data<uint8_t>();
  auto* scales = result.scales.data<uint16_t>();
  const WeightReader reader(weights);
  BlockRounder rounder(format);
  // In the order in which the weights are stored.
  for (int64_t turn = 0; turn < columns * blocks; ++turn) {
    const int64_t column = by_column ? turn / blocks : turn % columns;
    const int64_t block = by_column ? turn % blocks : turn / columns;
    const int64_t first = block * format.size, count = std::min(format.size, depth - first);
    reader.read(by_column ? column * depth + first : first * columns + column,
                by_column ? 1 : columns, rounder.weights().first(count));
    std::ranges::fill(rounder.weights().subspan(count), 0);
    const int64_t place = column * blocks + block;
    scales[place] = rounder.round(codes + place * block_bytes, result);
    if ((turn + 1) * format.size % kResidentElements == 0) weights.evict();
  }
  weights.evict();
  return result;
}

}  // namespace

Blocks rounded_blocks(const Tensor& weights, bool by_column, BlockFormat format) {
  const std::string key =
      text("quantise_weights ", weights.type(), ' ', by_column, ' ', format.bits, ' ', format.size);
  const std::vector<Tensor> kept = derived_tensors(weights, key, [&] {
    const Blocks made = round_all(weights, by_column, format);
    return std::vector{backed_by_file(made.codes), backed_by_file(made.scales),
                       Tensor::scalar(DType::Float64, made.size),
                       Tensor::scalar(DType::Float64, made.error)};
  });
  return {kept[0], kept[1], kept[2].get_float(0), kept[3].get_float(0)};
}

}  // namespace fusewright::quantise
