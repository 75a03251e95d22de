// MatMul and Conv. Both multiply a matrix by strips of another, in double or in wrapping integers.
#include <algorithm>
#include <functional>

#include "ir/limits.hpp"
#include "primitives/complex.hpp"
#include "primitives/primitive.hpp"
#include "primitives/strided.hpp"

namespace fusewright::core {
namespace {

// The product of a matrix, widened once, with others that are widened a strip at a time.
class MatrixProduct {
public:
  // Fills a piece of row `k` of the right-hand matrix, from column `first` on.
  using ReadRow = std::function<void(int64_t k, int64_t first, std::span<Lane> piece)>;

  MatrixProduct(int64_t rows, int64_t depth, int64_t columns)
      : rows_(rows),
        depth_(depth),
        columns_(columns),
        width_(std::min(kStripWidth, (columns + kTile - 1) / kTile * kTile)),
        left_(Type{DType::Int64, {rows, depth}}),
        strip_(Type{DType::Int64, {depth, width_}}) {}

  void set_left(const Elements& from, int64_t first) {
    from.load(first, 1, {left_.data<Lane>(), static_cast<size_t>(rows_ * depth_)});
  }

  // Writes a dense matrix into `out`, from element `out_first` on.
  void multiply(const ReadRow& read_row, const Elements& out, int64_t out_first) const {
    for (int64_t first = 0; first < columns_; first += width_) {
      const int64_t count = std::min(width_, columns_ - first);
      pack_strip(read_row, first, count);
      for (int64_t row = 0; row < rows_; row += kTile) {
        for (int64_t column = 0; column < count; column += kTile) {
          Tile tile = is_float(out.dtype()) ? multiply_tile<double>(row, column)
                                            : multiply_tile<uint64_t>(row, column);
          for (int64_t i = 0; i < std::min(kTile, rows_ - row); ++i) {
            const std::span<Lane> piece(tile[i].data(), std::min(kTile, count - column));
            round_as_computed(out.dtype(), piece);
            out.store(out_first + (row + i) * columns_ + first + column, 1, piece);
          }
        }
      }
    }
  }

private:
  static constexpr int64_t kTile = 4;
  static constexpr int64_t kStripWidth = 32;
  using Tile = std::array<std::array<Lane, kTile>, kTile>;

  // Lays the strip out tile by tile, so that each is read in order.
  void pack_strip(const ReadRow& read_row, int64_t first, int64_t count) const {
    Lane* strip = strip_.data<Lane>();
    std::array<Lane, kStripWidth> piece{};
    for (int64_t k = 0; k < depth_; ++k) {
      read_row(k, first, {piece.data(), static_cast<size_t>(count)});
      for (int64_t column = 0; column < count; column += kTile)
        std::copy_n(&piece[column], kTile, strip + column * depth_ + k * kTile);
    }
  }

  template <class Number>
  Tile multiply_tile(int64_t row, int64_t column) const {
    const Lane* right = strip_.data<Lane>() + column * depth_;
    std::array<const Lane*, kTile> left{};
    for (int64_t i = 0; i < kTile; ++i)
      left[i] = left_.data<Lane>() + std::min(row + i, rows_ - 1) * depth_;
    std::array<Number, kTile * kTile> totals{};
    for (int64_t start = 0; start < depth_; start += kLanesPerBlock) {
      std::array<Number, kTile * kTile> sums{};
      for (int64_t k = start; k < std::min(depth_, start + kLanesPerBlock); ++k) {
#pragma GCC unroll 16
        for (int64_t i = 0; i < kTile * kTile; ++i) {
          sums[i] += std::bit_cast<Number>(left[i / kTile][k].u) *
                     std::bit_cast<Number>(right[k * kTile + i % kTile].u);
        }
      }
      for (size_t i = 0; i < totals.size(); ++i) totals[i] += sums[i];
    }
    return std::bit_cast<Tile>(totals);
  }

  int64_t rows_;
  int64_t depth_;
  int64_t columns_;
  int64_t width_;
  // Tensors, so that they count towards the memory limit.
  Tensor left_;
  Tensor strip_;
};

template <class List>
List batch_shape(const List& shape) {
  return {shape.begin(), shape.end() - 2};
}

Types infer_matmul(const Signature& node) {
  const DType dtype = node.common_dtype();
  const Extents& a = node.operand(0).shape;
  const Extents& b = node.operand(1).shape;
  if (a.size() < 2 || b.size() < 2) fail("both operands must have rank 2 or more");
  const Extent depth = b[b.size() - 2];
  if (!holds(equal(a.back(), depth)))
    fail("the shapes differ in the inner dimension: ", a.back().hint(), " and ", depth.hint());
  Extents shape = broadcast_together(batch_shape(a), batch_shape(b));
  shape.push_back(a[a.size() - 2]);
  shape.push_back(b.back());
  return {{dtype, shape}};
}

Tensors evaluate_matmul(const Evaluation& node) {
  const Shape batch = batch_shape(node.result.shape);
  const int64_t rows = node.result.shape[batch.size()];
  const int64_t depth = node.operands[0].shape().back();
  const int64_t columns = node.result.shape.back();
  const Elements a(node.operands[0]);
  const Elements b(node.operands[1]);
  const Tensor result(node.result);
  MatrixProduct product(rows, depth, columns);
  RowWalk walk(batch, {broadcast_strides(batch_shape(node.operands[0].shape()), batch.size()),
                       broadcast_strides(batch_shape(node.operands[1].shape()), batch.size())});
  int64_t done = 0;
  do {
    for (int64_t i = 0; i < walk.row_length(); ++i) {
      product.set_left(a, (walk.offset(0) + i * walk.row_stride(0)) * rows * depth);
      const int64_t b_first = (walk.offset(1) + i * walk.row_stride(1)) * depth * columns;
      const auto read_row = [&](int64_t k, int64_t first, std::span<Lane> piece) {
        b.load(b_first + k * columns + first, 1, piece);
      };
      product.multiply(read_row, Elements(result), done++ * rows * columns);
    }
  } while (walk.next_row());
  return {result};
}

Types infer_conv(const Signature& node) {
  const DType dtype = node.common_dtype();
  const Extents& x = node.operand(0).shape;
  const Extents& w = node.operand(1).shape;
  if (x.size() < 3 || w.size() != x.size()) fail("both operands must have one rank, 3 or more");
  const int64_t groups = node.integer("groups", 1);
  const auto divides = [&](Extent channels) {
    return holds(equal(floor_mod(channels, groups), 0));
  };
  if (groups < 1 || !divides(x[1]) || !divides(w[0])) {
    fail(x[1].hint(), " input and ", w[0].hint(), " output channels do not divide into ", groups,
         " groups");
  }
  if (!holds(equal(x[1], w[1] * groups))) {
    fail("the weights' shape has ", w[1].hint(), " channels for a group of ", x[1].hint() / groups);
  }

  const size_t count = x.size() - 2;
  const Ints strides = node.per_axis("strides", count, 1, 1);
  const Ints dilations = node.per_axis("dilations", count, 1, 1);
  const Ints input_dilations = node.per_axis("input_dilations", count, 1, 1);
  const Extents low = node.extents_per_axis("low", count, -kMaxElements, 0);
  const Extents high = node.extents_per_axis("high", count, -kMaxElements, 0);
  Extents shape{x[0], w[0]};
  for (size_t i = 0; i < count; ++i) {
    if (w[i + 2] == 0) fail("the kernel is empty on axis ", i + 2);
    if (std::max(low[i].hint(), high[i].hint()) > kMaxElements)
      fail("the padding on axis ", i + 2, " is too large");
    const Extent padded = dilated_extent(x[i + 2], input_dilations[i]) + low[i] + high[i];
    if (holds(padded < 0)) fail("more than the whole of axis ", i + 2, " is cropped");
    shape.push_back(window_positions(padded, w[i + 2], strides[i], dilations[i]));
  }
  return {{dtype, shape}};
}

// For each kernel element and result position, the element of one input channel that they meet.
class ConvTaps {
public:
  static constexpr int64_t kZero = -1;

  explicit ConvTaps(const Evaluation& node) {
    const Shape x = node.operands[0].shape();
    const Shape w = node.operands[1].shape();
    const Ints strides = node.attrs.get_ints("strides");
    const Ints dilations = node.attrs.get_ints("dilations");
    const Ints input_dilations = node.attrs.get_ints("input_dilations");
    const Ints low = node.attrs.get_ints("low");
    const int64_t taps = extent_product(w, 2, std::ssize(w));
    positions_ = extent_product(node.result.shape, 2, std::ssize(w));
    table_ = Tensor(Type{DType::Int64, {taps, positions_}});

    const Ints x_strides = dense_strides(x);
    const auto find = [&](int64_t tap, int64_t position) {
      int64_t offset = 0;
      for (size_t i = strides.size(); i-- > 0;) {
        const int64_t extent = node.result.shape[i + 2];
        const int64_t at = position % extent * strides[i] + tap % w[i + 2] * dilations[i] - low[i];
        if (at < 0 || at % input_dilations[i] != 0 || at / input_dilations[i] >= x[i + 2])
          return kZero;
        offset += at / input_dilations[i] * x_strides[i + 2];
        position /= extent;
        tap /= w[i + 2];
      }
      return offset;
    };
    auto* next = table_.data<int64_t>();
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t position = 0; position < positions_; ++position) *next++ = find(tap, position);
    }
  }

  const int64_t* offsets(int64_t tap) const { return table_.data<int64_t>() + tap * positions_; }

private:
  int64_t positions_;
  Tensor table_;
};

Tensors evaluate_conv(const Evaluation& node) {
  const Shape x = node.operands[0].shape();
  const Shape w = node.operands[1].shape();
  const int64_t rank = std::ssize(x);
  const int64_t groups = node.attrs.get_int("groups");
  const int64_t rows = w[0] / groups;
  const int64_t kernel_size = extent_product(w, 2, rank);
  const int64_t channel_size = extent_product(x, 2, rank);
  const int64_t positions = extent_product(node.result.shape, 2, rank);
  const Tensor result(node.result);
  const ConvTaps taps(node);
  const Tensor channels(Type{DType::Int64, {w[1], channel_size}});
  const std::span<Lane> widened(channels.data<Lane>(), channels.elements());

  const auto read_row = [&](int64_t k, int64_t first, std::span<Lane> piece) {
    const Lane* channel = widened.data() + k / kernel_size * channel_size;
    const int64_t* offsets = taps.offsets(k % kernel_size) + first;
    for (size_t i = 0; i < piece.size(); ++i)
      piece[i] = offsets[i] == ConvTaps::kZero ? Lane{} : channel[offsets[i]];
  };
  MatrixProduct product(rows, w[1] * kernel_size, positions);
  for (int64_t group = 0; group < groups; ++group) {
    product.set_left(Elements(node.operands[1]), group * rows * w[1] * kernel_size);
    for (int64_t image = 0; image < x[0]; ++image) {
      const int64_t slot = image * groups + group;
      Elements(node.operands[0]).load(slot * std::ssize(widened), 1, widened);
      product.multiply(read_row, Elements(result), slot * rows * positions);
    }
  }
  return {result};
}

}  // namespace

std::vector<Primitive> contraction_primitives() {
  constexpr OpClass kClass = OpClass::Contraction;
  return {
      {"MatMul", kClass, {2, 2}, kNumbers, infer_matmul, evaluate_matmul, complex_matmul},
      {"Conv", kClass, {2, 2}, kNumbers, infer_conv, evaluate_conv},
  };
}

}  // namespace fusewright::core
