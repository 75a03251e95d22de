// Weights and tables of a few bits, with a scale for each block. They stay packed: the graph says
// how to unpack them, and a backend does that as it reads them.
#include <bit>

#include "common/block_products.hpp"
#include "microsoft/families.hpp"
#include "ops/quantized.hpp"

namespace fusewright::onnx {
namespace {

constexpr int64_t kInt8Accuracy = 4;

int64_t bits_of_codes(Call& call) {
  const int64_t bits = call.get_int("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail("'bits' must be 2, 4 or 8, not ", bits);
  return bits;
}

int64_t checked_block_size(int64_t size) {
  if (size < 16 || size > INT32_MAX || !std::has_single_bit(static_cast<uint64_t>(size)))
    fail("'block_size' must be a power of two from 16 up, not ", size);
  return size;
}

int64_t matrix_extent(Call& call, const char* name) {
  const int64_t extent = call.get_int(name);
  if (extent < 1) fail("'", name, "' must be at least 1, not ", extent);
  return extent;
}

// Exporters differ in which axes they join, so only the number of elements counts.
Value input_as(Call& call, size_t index, const Shape& shape) {
  const Value given = call.input(index);
  if (!holds(equal(product_of(given.extents()), checked_product(shape))))
    fail("input ", index, " has the shape ", hints_of(given.extents()), ", not ", shape);
  return reshape(given, shape);
}

Value packed_input(Call& call, size_t index, const Shape& shape) {
  if (call.input(index).dtype() != DType::UInt8)
    fail("input ", index, " must be uint8, not ", call.input(index).dtype());
  return input_as(call, index, shape);
}

// The first input as a matrix of float32, with rows of that length.
Value rows_of_length(Call& call, int64_t depth) {
  const Value x = widened(call.float_input(0));
  expect_rank(x, 1);
  if (!holds(equal(x.extent(-1), depth)))
    fail("input 0 has the shape ", hints_of(x.extents()), ", which does not end in ", depth);
  return x.rank() == 1 ? insert_axis(x, 0) : x;
}

Value as_result_for_rows(Call& call, Value y) {
  return cast(call.input(0).rank() == 1 ? drop_axis(y, 0) : y, call.input(0).dtype());
}

// Whether `g_idx` only says what the blocks say.
bool follows_blocks(Value groups, int64_t size) {
  const Tensor stored = groups.constant();
  for (int64_t k = 0; stored && k < stored.elements(); ++k)
    if (stored.get_int(k) != k / size) return false;
  return static_cast<bool>(stored);
}

Results n_bit_product(Call& call) {
  if (call.get_int("weight_prepacked", 0) != 0)
    fail("weights that are laid out for one GPU, by 'weight_prepacked', are not supported");
  const int64_t depth = matrix_extent(call, "K"), columns = matrix_extent(call, "N");
  const int64_t bits = bits_of_codes(call), size = checked_block_size(call.get_int("block_size"));
  const int64_t blocks = ceil_div(depth, size);
  const bool rounds_rows = call.get_int("accuracy_level", 0) == kInt8Accuracy;
  const Value x = rows_of_length(call, depth);
  const Value groups = call.optional_input(4);
  if (is_empty(call.input(1))) {  // It stands for a projection that is left out.
    call.item(2);
    call.item(3);
    const Value zeros =
        broadcast(scalar_like(x, 0), joined(extents_between(x, 0, x.rank() - 1), Extents{columns}));
    return as_result_for_rows(call, plus_bias(call, zeros, 5));
  }

  const Value codes =
      unpacked_fields(packed_input(call, 1, {columns, blocks, size * bits / 8}), bits);
  call.float_input(2);
  Value scales = cast(input_as(call, 2, {columns, blocks}), x.dtype());
  Value zeros;
  if (call.item(3) && is_float(call.input(3).dtype())) {
    zeros = input_as(call, 3, {columns, blocks});
  } else if (call.item(3)) {
    const Value packed = packed_input(call, 3, {columns, ceil_div(blocks * bits, 8)});
    zeros = slice_axis(unpacked_fields(packed, bits), 1, 0, blocks);
  }
  const auto weights = [&](Value of, const auto& spread) {
    const Value zero = zeros ? cast(spread(zeros), x.dtype()) : scalar_like(x, 1 << (bits - 1));
    const Value steps = cast(of, x.dtype()) - zero;
    return steps * spread(scales);
  };
  Value y;
  if (groups && !follows_blocks(groups, size)) {
    expect_rank(groups, 1, 1);
    const Value group_of_row = slice_axis(groups, 0, 0, depth);
    const Value rows = slice_axis(reshape(codes, {columns, blocks * size}), 1, 0, depth);
    const Value matrix = weights(rows, [&](Value each) { return gather(each, group_of_row, 1); });
    y = apply("MatMul", x, transpose(matrix, {1, 0}));
  } else {
    y = block_product(x, weights(codes, [](Value each) { return insert_axis(each, 2); }),
                      rounds_rows);
  }
  return as_result_for_rows(call, plus_bias(call, y, 5));
}

// The numbers that the codes of bitsandbytes stand for: FP4, and NF4's quantiles of a normal.
std::vector<double> bnb_code_book(int64_t kind) {
  if (kind == 1) {
    return {-1.0,
            -0.6961928009986877,
            -0.5250730514526367,
            -0.39491748809814453,
            -0.28444138169288635,
            -0.18477343022823334,
            -0.09105003625154495,
            0.0,
            0.07958029955625534,
            0.16093020141124725,
            0.24611230194568634,
            0.33791524171829224,
            0.44070982933044434,
            0.5626170039176941,
            0.7229568362236023,
            1.0};
  }
  if (kind != 0) fail("'quant_type' is ", kind, ", not 0 or 1");
  std::vector<double> book;
  for (const double sign : {1, -1})
    for (const double size : {0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0})
      book.push_back(sign * size / 12);
  return book;
}

Results code_book_product(Call& call) {
  call.ignore("training_mode");
  const int64_t depth = matrix_extent(call, "K"), columns = matrix_extent(call, "N");
  const int64_t size = checked_block_size(call.get_int("block_size"));
  const int64_t count = checked_mul(depth, columns), bytes = ceil_div(count, 2);
  const bool turned = call.flag("transB", true);
  const Value x = rows_of_length(call, turned ? depth : columns);
  // One look-up serves a whole byte, whose high half comes first.
  const std::vector<double> book = bnb_code_book(call.get_int("quant_type"));
  std::vector<double> pairs;
  for (const double high : book)
    for (const double low : book) pairs.insert(pairs.end(), {high, low});
  const Value table = reshape(float_list(call.graph(), pairs, x.dtype()), {256, 2});
  const Value all = reshape(gather(table, packed_input(call, 1, {bytes}), 0), {2 * bytes});
  const int64_t blocks = ceil_div(count, size), length = std::min(size, count);
  const Value scales = cast(input_as(call, 2, {blocks, 1}), x.dtype());
  const Value scaled = reshape(with_length(all, blocks * length), {blocks, length}) * scales;
  const Value matrix =
      reshape(with_length(reshape(scaled, {blocks * length}), count), {columns, depth});
  return as_result_for_rows(call, apply("MatMul", x, turned ? transpose(matrix, {1, 0}) : matrix));
}

// Looks rows up while they are still packed, so that only those are unpacked.
class BlockTable {
public:
  explicit BlockTable(Call& call) : call_(call), type_(narrow_type_of(call)), data_(call.input(0)) {
    const int64_t stated_bits = bits_of_codes(call);
    if (type_ == nullptr && data_.dtype() != DType::UInt8)
      fail("the table must be uint8 or of a narrower type, not ", data_.dtype());
    bits_ = type_ != nullptr ? type_->bits : stated_bits;
    is_packed_ = type_ == nullptr || call.has(kNarrowShape);
    shape_ = call.has(kNarrowShape) ? call.get_ints(kNarrowShape) : data_.shape();
    if (shape_.empty()) fail("the table must have rank 1 or more");
    if (type_ == nullptr) shape_.back() = checked_mul(shape_.back(), 8 / bits_);
    const int64_t rank = std::ssize(shape_);
    axis_ = axis_index(call.get_int("gather_axis", 0), rank);
    block_axis_ = axis_index(call.get_int("quantize_axis", 1), rank);
    size_ = call.get_int("block_size", 128);
    size_ = size_ == 0 ? std::max<int64_t>(shape_[block_axis_], 1) : checked_block_size(size_);

    const Value given = call.input(1);
    if (!is_integer(given.dtype())) fail("indices need an integer type, not ", given.dtype());
    const Value wide = cast(given, DType::Int64), count = int_constant(call.graph(), shape_[axis_]);
    const Value wrapped = select(apply("Less", wide, 0.0), wide + count, wide);
    const Value not_negative = apply("LessEqual", 0.0, wrapped);
    inside_ = apply("And", not_negative, apply("Less", wrapped, count));
    indices_ = select(inside_, wrapped, scalar_like(wide, 0));
  }

  Value rows() const {
    const Value scales = call_.float_input(2);
    expect_rank(scales, std::ssize(shape_), std::ssize(shape_));
    const DType dtype = is_half(scales.dtype()) ? DType::Float32 : scales.dtype();
    Value steps = cast(codes(), dtype);
    if (call_.item(3)) {
      steps = steps - cast(for_each_code(zero_points(scales.extent(-1))), dtype);
    } else if (type_ == nullptr) {
      steps = steps - (1 << (bits_ - 1));
    }
    const Value y = steps * cast(for_each_code(scales), dtype);
    const Extents spread = joined(inside_.extents(), Extents(shape_.size() - axis_ - 1, 1));
    return cast(select(reshape(inside_, spread), y, scalar_like(y, 0)), scales.dtype());
  }

private:
  Value unpacked(Value bytes) const {
    return type_ != nullptr ? narrow_values(*type_, bytes, shape_.back())
                            : unpacked_fields(bytes, bits_);
  }

  Value codes() const {
    if (!is_packed_) return gather(data_, indices_, axis_);
    const int64_t fields = 8 / bits_;
    if (axis_ + 1 == std::ssize(shape_) || shape_.back() % fields != 0) {
      return gather(type_ != nullptr ? stored_narrow_tensor(call_) : unpacked(data_), indices_,
                    axis_);
    }
    Shape bytes = shape_;
    bytes.back() /= fields;
    return unpacked(gather(reshape(data_, bytes), indices_, axis_));
  }

  Value zero_points(Extent last) const {
    const Value given = call_.input(3);
    if (type_ != nullptr) return given;
    expect_rank(given, 1);
    if (given.dtype() != DType::UInt8 || !holds(equal(given.extent(-1), ceil_div(last * bits_, 8))))
      fail("the zero points are ", given.hinted_type(), ", which does not pack ", last.hint(),
           " of them in each row");
    return slice_axis(unpacked_fields(given, bits_), -1, 0, last);
  }

  // A scale or zero point of each block, for the codes that are looked up.
  Value for_each_code(Value parameter) const {
    Shape wanted = shape_;
    wanted[block_axis_] = ceil_div(shape_[block_axis_], size_);
    const Shape given = parameter.shape();
    const auto fits = [](int64_t has, int64_t wants) { return has == wants || has == 1; };
    if (!std::ranges::equal(given, wanted, fits) || given[block_axis_] != wanted[block_axis_])
      fail("scales or zero points have the shape ", given, ", not ", wanted);
    parameter = broadcast(parameter, wanted);
    if (axis_ == block_axis_) return gather(parameter, indices_ / size_, axis_);
    const int64_t moved = block_axis_ + (block_axis_ > axis_ ? indices_.rank() - 1 : 0);
    return over_blocks(gather(parameter, indices_, axis_), moved, size_, shape_[block_axis_]);
  }

  Call& call_;
  const NarrowType* type_;  // Null for fields of uint8.
  Value data_;
  bool is_packed_ = false;
  Shape shape_;  // In codes.
  int64_t bits_ = 0, axis_ = 0, block_axis_ = 0, size_ = 0;
  Value indices_, inside_;
};

Results gather_blocks(Call& call) { return BlockTable(call).rows(); }

}  // namespace

Family quantized_weight_family() {
  return {"ONNX Runtime: weights of a few bits",
          {
              {"com.microsoft.GatherBlockQuantized", 1, gather_blocks,
               "An index that is out of range gives zeros."},
              {"com.microsoft.MatMulBnb4", 1, code_book_product,
               "The weights are widened in each run."},
              {"com.microsoft.MatMulNBits", 1, n_bit_product,
               "2, 4 or 8 bits. Not `weight_prepacked`. Weights that `g_idx` reorders are widened "
               "in each run."},
          }};
}

}  // namespace fusewright::onnx
