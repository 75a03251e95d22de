// What the registers of a script hold, and the memory that its steps reuse.
#pragma once

#include <fusewright/session.hpp>

namespace fusewright::core {

// A bit for each axis whose extent its producer expects to be the same in every run. The parts that
// read it then compile for that number, so that only what really varies is a symbol.
using FixedAxes = uint64_t;
inline constexpr FixedAxes kAllFixed = ~FixedAxes{0};

// The first `length` tensors of a list that longer sequences may share, so that appending is quick.
class Sequence {
public:
  Sequence() = default;
  explicit Sequence(Tensors tensors)
      : list_(std::make_shared<Tensors>(std::move(tensors))), length_(list_->size()) {}

  explicit operator bool() const { return list_ != nullptr; }
  std::span<const Tensor> tensors() const { return {list_->data(), length_}; }
  int64_t length() const { return static_cast<int64_t>(length_); }

  const Tensor& at(int64_t position) const;
  Sequence with(const Tensor& tensor, int64_t position) const;
  Sequence without(int64_t position) const;

private:
  size_t index_of(int64_t position, int64_t last) const;

  std::shared_ptr<Tensors> list_;
  size_t length_ = 0;
};

struct Register {
  Tensor tensor{};
  FixedAxes fixed = 0;
  Sequence sequence{};

  explicit operator bool() const { return tensor || sequence; }
};

// The tensors that one output of a step has had. A loop needs two: one to read and one to write.
class Spares {
public:
  // One of these if nothing else refers to it, and else a new one.
  const Tensor& take(fw_type type);
  void keep_only_free(int64_t most_bytes);

private:
  std::array<Tensor, 2> kept_;
};

bool same_type(fw_type a, fw_type b);
// Counts a negative axis from the end, and fails if it is out of range.
size_t checked_axis(int64_t axis, size_t rank);

// `whole` at `index` of that axis, without the axis. A negative index counts from the end.
Register row_of(const Register& whole, int64_t axis, int64_t index, Spares& spares);

// The values that a loop collects for one output.
class Collection {
public:
  void restart() { count_ = 0; }
  void add(const Register& row);
  // Nothing if it is empty.
  Register stack(int64_t axis, bool reversed, bool count_is_fixed, Spares& spares) const;
  void forget_larger_than(int64_t bytes);

private:
  Type row_type_;
  FixedAxes row_fixed_ = 0;
  int64_t row_bytes_ = 0;
  int64_t count_ = 0;
  Tensor bytes_;
};

}  // namespace fusewright::core
