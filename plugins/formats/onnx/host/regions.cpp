// Pooling over boxes of an image [N, C, H, W], into a fixed number of bins for each box.
#include <algorithm>
#include <cmath>

#include "host/host.hpp"

namespace fusewright::onnx {
namespace {

constexpr int64_t kMostSamples = 1024;

SymbolicTypes pooled_type(const SymbolicTypes& operands, AttrsView attrs,
                          int64_t numbers_in_a_box) {
  const Extents &image = operands[0].shape, &boxes = operands[1].shape;
  const Ints size = attrs.get_ints("size");
  if (size.size() != 2 || size[0] < 1 || size[1] < 1) fail("a box cannot have ", size, " bins");
  if (!holds(equal(boxes[1], numbers_in_a_box)))
    fail("boxes must have ", numbers_in_a_box, " numbers each, not the shape ", boxes);
  if (!holds(image[2] >= 1) || !holds(image[3] >= 1)) fail("the image ", image, " has no pixels");
  return {{operands[0].dtype, {boxes[0], image[1], size[0], size[1]}}};
}

int64_t checked_image(double index, int64_t images) {
  if (index >= 0 && index < static_cast<double>(images)) return static_cast<int64_t>(index);
  fail("a box names image ", index, " of a batch of ", images);
}

// The pixels along one axis that a bin reads.
template <class T>
struct Reach {
  std::vector<std::pair<int64_t, T>> pixels;  // With their weights.
  T samples = 0;
  bool leaves_the_image = false;

  // For a sum, each pixel is listed once. Samples rise or fall, so a repeat is among the latest.
  void add(int64_t pixel, T weight, bool is_sum) {
    for (size_t back = 1; is_sum && back <= std::min<size_t>(pixels.size(), 3); ++back) {
      if (auto& known = pixels[pixels.size() - back]; known.first == pixel) {
        known.second += weight;
        return;
      }
    }
    pixels.emplace_back(pixel, weight);
  }
};

template <class T>
class RegionAligner {
public:
  explicit RegionAligner(AttrsView attrs)
      : scale_(static_cast<T>(attrs.get_float("scale"))),
        samples_(static_cast<T>(attrs.get_int("samples"))),
        is_shifted_(attrs.get_bool("half_pixel")),
        takes_max_(attrs.get_bool("max")) {}

  void run(const std::vector<Tensor>& operands, const Tensor& result) const {
    const Shape image = operands[0].shape(), pooled = result.shape();
    const T* pixels = operands[0].data<T>();
    T* out = result.data<T>();
    for (int64_t box = 0; box < pooled[0]; ++box) {
      const T* corners = operands[1].data<T>() + 4 * box;
      const auto rows = reaches(corners[1], corners[3], pooled[2], image[2]);
      const auto columns = reaches(corners[0], corners[2], pooled[3], image[3]);
      const int64_t first = checked_image(operands[2].get_float(box), image[0]) * image[1];
      for (int64_t channel = 0; channel < image[1]; ++channel) {
        const T* plane = pixels + (first + channel) * image[2] * image[3];
        for (const Reach<T>& row : rows) {
          for (const Reach<T>& column : columns)
            *out++ = takes_max_ ? largest(plane, image[3], row, column)
                                : mean(plane, image[3], row, column);
        }
      }
    }
  }

private:
  std::vector<Reach<T>> reaches(T from, T to, int64_t bins, int64_t extent) const {
    const T shift = is_shifted_ ? T(0.5) : 0;
    const T start = from * scale_ - shift;
    T length = to * scale_ - shift - start;
    if (!std::isfinite(length)) fail("a box reaches from ", from, " to ", to);
    if (!is_shifted_) length = std::max<T>(length, 1);
    const T width = length / bins;
    std::vector<Reach<T>> all(bins);
    for (int64_t bin = 0; bin < bins; ++bin) all[bin] = reach(start + bin * width, width, extent);
    return all;
  }

  Reach<T> reach(T start, T width, int64_t extent) const {
    Reach<T> found{.pixels = {},
                   .samples = samples_ > 0 ? samples_ : std::max<T>(std::ceil(width), 0)};
    // Several samples of its own choice are half a pixel to a pixel apart. However large the box,
    // only so many can lie in the image.
    double first = 0, count = found.samples;
    if (samples_ == 0 && count > 1) {
      first = std::clamp(std::floor((-2.0 - start) / width * count), 0.0, count);
      count = std::min(count - first, 2.0 * extent + 8);
    }
    found.leaves_the_image = count < found.samples;
    for (int64_t i = 0; i < static_cast<int64_t>(count); ++i) {
      const T place = start + static_cast<T>(first + i + 0.5) * width / found.samples;
      if (place >= -1 && place <= extent) {
        const T inside = std::clamp<T>(place, 0, extent - 1);
        const auto low = std::min(static_cast<int64_t>(inside), extent - 1);
        found.add(low, 1 - (inside - low), !takes_max_);
        found.add(std::min(low + 1, extent - 1), inside - low, !takes_max_);
      } else {
        found.leaves_the_image = true;
      }
    }
    return found;
  }

  static T mean(const T* plane, int64_t stride, const Reach<T>& rows, const Reach<T>& columns) {
    T sum = 0;
    for (const auto& [y, row_weight] : rows.pixels) {
      T line = 0;
      for (const auto& [x, weight] : columns.pixels) line += weight * plane[y * stride + x];
      sum += row_weight * line;
    }
    return sum / std::max<T>(rows.samples * columns.samples, 1);
  }

  // As ONNX defines it, this is the largest weighted pixel, not the largest interpolated sample.
  static T largest(const T* plane, int64_t stride, const Reach<T>& rows, const Reach<T>& columns) {
    if (rows.pixels.empty() || columns.pixels.empty()) return 0;
    T most = rows.leaves_the_image || columns.leaves_the_image ? 0 : -INFINITY;
    for (const auto& [y, row_weight] : rows.pixels) {
      for (const auto& [x, weight] : columns.pixels)
        most = std::max(most, row_weight * weight * plane[y * stride + x]);
    }
    return most;
  }

  T scale_;
  T samples_;
  bool is_shifted_;
  bool takes_max_;
};

SymbolicTypes aligned_type(const SymbolicTypes& operands, AttrsView attrs) {
  expect_operands(operands, {4, 2, 1}, 1);
  if (const int64_t samples = attrs.get_int("samples"); samples < 0 || samples > kMostSamples)
    fail("the samples along a bin must be from 0 to ", kMostSamples, ", not ", samples);
  if (!holds(equal(operands[1].shape[0], operands[2].shape[0])))
    fail("boxes of the shape ", operands[1].shape, " have ", operands[2].shape, " batch indices");
  return pooled_type(operands, attrs, 4);
}

void align(const std::vector<Tensor>& operands, AttrsView attrs,
           const std::vector<Tensor>& results) {
  if (results[0].dtype() == DType::Float32)
    return RegionAligner<float>(attrs).run(operands, results[0]);
  RegionAligner<double>(attrs).run(operands, results[0]);
}

// The whole pixels of each bin, as a first and an end.
template <class T>
std::vector<std::pair<int64_t, int64_t>> whole_bins(T from, T to, int64_t bins, int64_t extent) {
  if (!std::isfinite(to - from)) fail("a box reaches from ", from, " to ", to);
  const T start = std::round(from);
  const T width = std::max<T>(std::round(to) - start + 1, 1) / bins;
  const auto pixel = [&](T offset) {
    return static_cast<int64_t>(std::clamp<T>(start + offset, 0, extent));
  };
  std::vector<std::pair<int64_t, int64_t>> all(bins);
  for (int64_t bin = 0; bin < bins; ++bin)
    all[bin] = {pixel(std::floor(bin * width)), pixel(std::ceil((bin + 1) * width))};
  return all;
}

template <class T>
void pool_whole_pixels(const std::vector<Tensor>& operands, T scale, const Tensor& result) {
  const Shape image = operands[0].shape(), pooled = result.shape();
  const T* pixels = operands[0].data<T>();
  T* out = result.data<T>();
  for (int64_t box = 0; box < pooled[0]; ++box) {
    const T* numbers = operands[1].data<T>() + 5 * box;
    const int64_t first = checked_image(numbers[0], image[0]) * image[1];
    const auto rows = whole_bins(numbers[2] * scale, numbers[4] * scale, pooled[2], image[2]);
    const auto columns = whole_bins(numbers[1] * scale, numbers[3] * scale, pooled[3], image[3]);
    for (int64_t plane = first; plane < first + image[1]; ++plane) {
      for (const auto& [top, bottom] : rows) {
        for (const auto& [left, right] : columns) {
          T most = top < bottom && left < right ? -INFINITY : 0;
          for (int64_t y = top; y < bottom; ++y) {
            const T* line = pixels + (plane * image[2] + y) * image[3];
            for (int64_t x = left; x < right; ++x) most = std::max(most, line[x]);
          }
          *out++ = most;
        }
      }
    }
  }
}

SymbolicTypes max_pooled_type(const SymbolicTypes& operands, AttrsView attrs) {
  expect_operands(operands, {4, 2});
  return pooled_type(operands, attrs, 5);
}

void max_pool(const std::vector<Tensor>& operands, AttrsView attrs,
              const std::vector<Tensor>& results) {
  const double scale = attrs.get_float("scale");
  if (results[0].dtype() == DType::Float64) return pool_whole_pixels(operands, scale, results[0]);
  pool_whole_pixels(operands, static_cast<float>(scale), results[0]);
}

}  // namespace

void register_region_operators(const Registry& registry) {
  registry.add_symbolic_operator<aligned_type, align>(
      "onnx.RoiAlign",
      "(x, boxes, images) {size, scale, samples, half_pixel, max}: interpolated bins");
  registry.add_symbolic_operator<max_pooled_type, max_pool>(
      "onnx.MaxRoiPool", "(x, boxes) {size, scale}: the largest pixel of each bin");
}

}  // namespace fusewright::onnx
