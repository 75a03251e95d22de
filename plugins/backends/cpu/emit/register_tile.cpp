#include "emit/register_tile.hpp"

#include <bit>
#include <numeric>

#include "emit/banks.hpp"
#include "ops/ops.hpp"
#include "schedule/tuning.hpp"

namespace fusewright::cpu {
namespace {

class TileEmitter {
public:
  TileEmitter(Builder& builder, const TileShape& shape, const TileArguments& arguments)
      : builder_(builder),
        control_(builder),
        shape_(shape),
        lanes_(builder.machine().vector_bytes / static_cast<int>(bytes_of(shape.dtype))),
        vectors_(shape.width / lanes_),
        element_(register_type(builder, shape.dtype, 1)),
        vector_(register_type(builder, shape.dtype, lanes_)),
        given_(arguments) {}

  void multiply() {
    sums_.resize(shape_.banks * shape_.rows * vectors_);
    for (Val& sum : sums_) sum = builder_.stack_slot(vector_);
    ahead_ = builder_.stack_slot(builder_.pointer_type());
    control_.store(given_.ahead, ahead_);
    Ty offset = builder_.int_type(64);
    std::vector<Val> rows(shape_.rows);
    for (int64_t row = 0; row < shape_.rows; ++row) {
      Val entry = control_.element(offset, given_.row_offsets, builder_.index(row));
      rows[row] = control_.element(element_, given_.left, control_.load(offset, entry));
    }
    for (Val sum : sums_) control_.store(LLVMConstNull(vector_), sum);

    Val whole = given_.depth;
    if (shape_.has_odd_depth)
      whole = control_.subtract(whole, control_.modulo(whole, tile_unrolling));
    control_.loop(builder_.index(0), whole, tile_unrolling, [&](Val depth) {
      prefetch();
      for (int extra = 0; extra < tile_unrolling; ++extra) step(rows, depth, extra);
    });
    if (shape_.has_odd_depth) {
      control_.loop(whole, given_.depth, 1, [&](Val depth) { step(rows, depth, 0); });
    }
    merge_banks(builder_, sums_, shape_.banks);
  }

  void store(Val result, Val adds) const {
    // Adding each block's own sum to the result keeps long sums accurate.
    const auto place = [&](int64_t i) {
      return moved(result, i / vectors_ * shape_.result_stride + i % vectors_ * lanes_);
    };
    control_.when(control_.equal(adds, 1), [&] {
      for (int64_t i = 0; i < std::ssize(sums_); ++i) {
        control_.store(LLVMBuildFAdd(builder_.ir(), control_.load(vector_, sums_[i]),
                                     control_.load(vector_, place(i)), ""),
                       sums_[i]);
      }
    });
    for (int64_t i = 0; i < std::ssize(sums_); ++i) {
      control_.store(control_.load(vector_, sums_[i]), place(i));
    }
  }

  std::vector<Val> rows() const {
    const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(vectors_)));
    std::vector<Val> parts(shape_.rows * padded, LLVMConstNull(vector_));
    for (int64_t i = 0; i < std::ssize(sums_); ++i)
      parts[i / vectors_ * padded + i % vectors_] = control_.load(vector_, sums_[i]);
    while (std::ssize(parts) > shape_.rows) {
      std::vector<int> both(size_t{2} * lanes_of(parts[0]));
      std::iota(both.begin(), both.end(), 0);
      for (size_t i = 0; i < parts.size(); i += 2)
        parts[i / 2] = builder_.shuffle(parts[i], parts[i + 1], both);
      parts.resize(parts.size() / 2);
    }
    return parts;
  }

private:
  Val moved(Val address, int64_t elements) const {
    return control_.element(element_, address, builder_.index(elements));
  }

  void prefetch() {
    if (shape_.prefetch_step == 0) return;
    Val ahead = control_.load(builder_.pointer_type(), ahead_);
    const auto after = [&](int64_t bytes) {
      return control_.element(builder_.int_type(8), ahead, builder_.index(bytes));
    };

    if (!shape_.prefetch_step) {
      const auto at = [&](Val bytes) {
        return control_.element(builder_.int_type(8), ahead, bytes);
      };
      if (shape_.rows >= min_rows_for_fetching_all) {
        control_.loop(builder_.index(0), given_.prefetch_step, cache_line,
                      [&](Val bytes) { control_.prefetch(at(bytes), 2); });
      } else {
        // The processor itself fetches the neighbours of these lines.
        control_.prefetch(ahead, 2);
        control_.prefetch(at(control_.divide(given_.prefetch_step, 2)), 2);
      }
      control_.store(at(given_.prefetch_step), ahead_);
      return;
    }
    for (int64_t bytes = 0; bytes < *shape_.prefetch_step; bytes += cache_line) {
      control_.prefetch(after(bytes), 2);
    }
    control_.store(after(*shape_.prefetch_step), ahead_);
  }

  void step(const std::vector<Val>& rows, Val depth, int extra) {
    Val line = control_.element(element_, given_.right, control_.times(depth, shape_.right_step));
    std::vector<Val> columns(vectors_);
    for (int64_t i = 0; i < vectors_; ++i) {
      columns[i] = control_.load(vector_, moved(line, extra * shape_.right_step + i * lanes_));
    }
    Val left_step = shape_.left_step ? builder_.index(*shape_.left_step) : given_.left_step;
    auto sum = sums_.begin() + extra % shape_.banks * shape_.rows * vectors_;
    for (Val row : rows) {
      Val at = control_.element(element_, row, control_.times(depth, left_step));
      Val factor = builder_.splat(
          control_.load(
              element_,
              control_.element(element_, at, control_.times(builder_.index(extra), left_step))),
          lanes_);
      for (Val column : columns) {
        control_.store(
            multiply_add(builder_, shape_.dtype, factor, column, control_.load(vector_, *sum)),
            *sum);
        ++sum;
      }
    }
  }

  Builder& builder_;
  Control control_;
  TileShape shape_;
  int lanes_;
  int64_t vectors_;
  Ty element_;
  Ty vector_;
  TileArguments given_;
  Val ahead_ = nullptr;
  std::vector<Val> sums_;
};

std::string symbol_of(const TileShape& shape) {
  return text("tiles ", shape.dtype,
              Ints{shape.rows, shape.width, shape.left_step.value_or(0), shape.right_step,
                   shape.result_stride, shape.prefetch_step.value_or(-1),
                   shape.has_odd_depth ? 1 : 0, shape.banks},
              shape.left_step ? "" : " by any step");
}

}  // namespace

std::vector<Val> emit_tile(Builder& builder, const TileShape& shape,
                           const TileArguments& arguments) {
  TileEmitter tile(builder, shape, arguments);
  tile.multiply();
  return tile.rows();
}

void call_tile(Builder& builder, const TileShape& shape, const TileArguments& arguments, Val result,
               Val adds) {
  std::vector<Val> list{arguments.left,
                        arguments.row_offsets,
                        arguments.right,
                        result,
                        arguments.ahead,
                        arguments.depth,
                        adds};
  if (!shape.left_step || !shape.prefetch_step)
    list.insert(list.end(), {arguments.left_step, arguments.prefetch_step});
  builder.call_subroutine(symbol_of(shape), list, [shape](Builder& own, Val function) {
    std::array<Val, 9> parameters{};
    LLVMGetParams(function, parameters.data());
    const auto [left, offsets, right, sums, ahead, depth, adding, step, fetching] = parameters;
    TileEmitter tile(own, shape, {left, offsets, right, ahead, depth, step, fetching});
    tile.multiply();
    tile.store(sums, adding);
  });
}

}  // namespace fusewright::cpu
