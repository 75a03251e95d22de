#include "runtime/script_values.hpp"

#include <algorithm>
#include <cstring>

#include "ir/limits.hpp"
#include "ir/tensor_link.hpp"

namespace fusewright::core {
namespace {

// A tensor as `outer` blocks, each with a row of `inner_bytes` for each position of one axis.
struct RowLayout {
  RowLayout(fw_type whole, size_t axis)
      : outer(element_count({whole.dims, axis})),
        rows(whole.dims[axis]),
        inner_bytes(element_count({whole.dims + axis + 1, whole.rank - axis - 1}) *
                    static_cast<int64_t>(fw_dtype_bytes(whole.dtype))) {}

  int64_t offset(int64_t block, int64_t row) const { return (block * rows + row) * inner_bytes; }

  int64_t outer;
  int64_t rows;
  int64_t inner_bytes;
};

constexpr FixedAxes axes_below(size_t axis) { return (FixedAxes{1} << axis) - 1; }

}  // namespace

size_t Sequence::index_of(int64_t position, int64_t last) const {
  if (position < -length() || position > last)
    fail("position ", position, " is out of range for a sequence of ", length());
  return position < 0 ? position + length() : position;
}

const Tensor& Sequence::at(int64_t position) const {
  return (*list_)[index_of(position, length() - 1)];
}

Sequence Sequence::with(const Tensor& tensor, int64_t position) const {
  const size_t index = index_of(position, length());
  const bool appends = index == length_ && list_->size() == length_;
  Sequence longer = appends ? *this : Sequence(Tensors(tensors().begin(), tensors().end()));
  longer.list_->insert(longer.list_->begin() + index, tensor);
  ++longer.length_;
  return longer;
}

Sequence Sequence::without(int64_t position) const {
  const size_t index = index_of(position, length() - 1);
  const bool is_last = index + 1 == length_;
  Sequence shorter = is_last ? *this : Sequence(Tensors(tensors().begin(), tensors().end()));
  if (!is_last) shorter.list_->erase(shorter.list_->begin() + index);
  --shorter.length_;
  return shorter;
}

const Tensor& Spares::take(fw_type type) {
  const auto is_free = [](const Tensor& tensor) { return !tensor || is_unshared(tensor.handle()); };
  for (const Tensor& tensor : kept_) {
    if (tensor && is_free(tensor) && same_type(fw_tensor_type(tensor.handle()), type))
      return tensor;
  }
  Tensor& place = is_free(kept_[0]) ? kept_[0] : kept_[1];
  place = Tensor();  // First, so that it does not count towards the memory limit.
  return place = new_result(type);
}

void Spares::keep_only_free(int64_t most_bytes) {
  for (Tensor& kept : kept_) {
    if (kept && (!is_unshared(kept.handle()) || kept.bytes() > most_bytes)) kept = Tensor();
  }
}

bool same_type(fw_type a, fw_type b) {
  return a.dtype == b.dtype && std::equal(a.dims, a.dims + a.rank, b.dims, b.dims + b.rank);
}

size_t checked_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) fail("axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + count : axis;
}

Register row_of(const Register& whole, int64_t axis, int64_t index, Spares& spares) {
  if (whole.sequence) return {whole.sequence.at(index)};
  if (!whole.tensor) fail("a scanned value is missing");
  const fw_type type = fw_tensor_type(whole.tensor.handle());
  const size_t along = checked_axis(axis, type.rank);
  std::array<int64_t, kMaxRank> dims;
  std::copy(type.dims + along + 1, type.dims + type.rank,
            std::copy_n(type.dims, along, dims.begin()));
  const Tensor& row = spares.take({type.dtype, type.rank - 1, dims.data()});
  const RowLayout layout(type, along);
  if (index < 0) index += layout.rows;
  if (index < 0 || index >= layout.rows) fail("a scanned value has changed its length");
  const char* from = whole.tensor.data<char>();
  char* to = row.data<char>();
  for (int64_t block = 0; layout.inner_bytes > 0 && block < layout.outer; ++block) {
    std::memcpy(to + block * layout.inner_bytes, from + layout.offset(block, index),
                layout.inner_bytes);
  }
  return {row, (whole.fixed & axes_below(along)) | (whole.fixed >> 1 & ~axes_below(along))};
}

void Collection::add(const Register& row) {
  if (!row.tensor) fail("its body may collect tensors only");
  const fw_type type = fw_tensor_type(row.tensor.handle());
  if (count_ == 0) {
    row_type_.dtype = static_cast<DType>(type.dtype);
    row_type_.shape.assign(type.dims, type.dims + type.rank);
    row_fixed_ = row.fixed;
    row_bytes_ = row_type_.bytes();
  } else if (!same_type(type, row_type_.c())) {
    fail("trip ", count_, " collects ", Type::from_c(type), ", but the first one ", row_type_);
  }
  const int64_t used = count_++ * row_bytes_;
  if (row_bytes_ == 0) return;
  if (!bytes_ || bytes_.elements() < used + row_bytes_) {
    const Tensor larger(Type{DType::UInt8, {2 * used + row_bytes_}});
    if (used > 0) std::memcpy(larger.data(), bytes_.data(), used);
    bytes_ = larger;
  }
  std::memcpy(bytes_.data<char>() + used, row.tensor.data(), row_bytes_);
}

Register Collection::stack(int64_t axis, bool reversed, bool count_is_fixed, Spares& spares) const {
  if (count_ == 0) return {};
  const Shape& shape = row_type_.shape;
  const size_t along = checked_axis(axis, shape.size() + 1);
  std::array<int64_t, kMaxRank + 1> dims{};
  std::copy_n(shape.begin(), along, dims.begin());
  dims.at(along) = count_;
  std::copy(shape.begin() + along, shape.end(), dims.begin() + along + 1);
  const fw_type type{row_type_.c().dtype, shape.size() + 1, dims.data()};
  const Tensor& whole = spares.take(type);
  const RowLayout layout(type, along);
  char* to = whole.data<char>();
  for (int64_t row = 0; row_bytes_ > 0 && row < count_; ++row) {
    const char* from = bytes_.data<char>() + (reversed ? count_ - 1 - row : row) * row_bytes_;
    for (int64_t block = 0; block < layout.outer; ++block) {
      std::memcpy(to + layout.offset(block, row), from + block * layout.inner_bytes,
                  layout.inner_bytes);
    }
  }
  const FixedAxes others = (row_fixed_ & axes_below(along)) | (row_fixed_ & ~axes_below(along))
                                                                  << 1;
  return {whole, others | FixedAxes{count_is_fixed} << along};
}

void Collection::forget_larger_than(int64_t bytes) {
  if (bytes_ && bytes_.bytes() > bytes) bytes_ = Tensor();
}

}  // namespace fusewright::core
