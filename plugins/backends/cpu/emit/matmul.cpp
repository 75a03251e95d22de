#include "emit/matmul.hpp"

#include "emit/banks.hpp"
#include "emit/epilogue_fetcher.hpp"
#include "emit/narrow_product.hpp"
#include "ops/ops.hpp"

namespace fusewright::cpu {

namespace {

constexpr int unrolling = 4;
constexpr int copied_steps = 8;  // They fill whole lines of the copy.

// What is fixed in the function that multiplies one tile of rows by a panel.
struct TileShape {
  DType dtype;
  int64_t rows;
  int64_t width;
  // Each of the two optionals is an argument where it is empty.
  std::optional<int64_t> left_step;
  int64_t right_step;
  int64_t result_stride;
  // Bytes of the next panel to fetch in each unrolled step, so that the tiles share it out.
  std::optional<int64_t> prefetch_step;
  bool has_odd_depth;
  int64_t banks;

  bool has_fixed_steps() const { return left_step && prefetch_step; }

  std::string symbol() const {
    return text("tiles ", dtype,
                Ints{rows, width, left_step.value_or(0), right_step, result_stride,
                     prefetch_step.value_or(-1), has_odd_depth ? 1 : 0, banks},
                left_step ? "" : " by any step");
  }
};

enum Parameter { Left, RowOffsets, Right, Result, Ahead, Depth, Adds, LeftStep, AheadStep };

class TileEmitter {
public:
  TileEmitter(Builder& builder, const TileShape& shape, Val function)
      : builder_(builder),
        control_(builder),
        shape_(shape),
        lanes_(builder.machine().vector_bytes / static_cast<int>(bytes_of(shape.dtype))),
        vectors_(shape.width / lanes_),
        element_(register_type(builder, shape.dtype, 1)),
        vector_(register_type(builder, shape.dtype, lanes_)),
        function_(function) {}

  void emit() {
    sums_.resize(shape_.banks * shape_.rows * vectors_);
    for (Val& sum : sums_) sum = builder_.stack_slot(vector_);
    ahead_ = builder_.stack_slot(builder_.pointer_type());
    control_.store(argument(Ahead), ahead_);
    tile();
  }

private:
  Val argument(Parameter parameter) const { return LLVMGetParam(function_, parameter); }
  Val moved(Val address, int64_t elements) const {
    return control_.element(element_, address, builder_.index(elements));
  }

  void tile() {
    Ty offset = builder_.int_type(64);
    std::vector<Val> rows(shape_.rows);
    for (int64_t row = 0; row < shape_.rows; ++row) {
      Val entry = control_.element(offset, argument(RowOffsets), builder_.index(row));
      rows[row] = control_.element(element_, argument(Left), control_.load(offset, entry));
    }
    for (Val sum : sums_) control_.store(LLVMConstNull(vector_), sum);

    Val whole = argument(Depth);
    if (shape_.has_odd_depth) whole = control_.subtract(whole, control_.modulo(whole, unrolling));
    control_.loop(builder_.index(0), whole, unrolling, [&](Val depth) {
      prefetch();
      for (int extra = 0; extra < unrolling; ++extra) step(rows, depth, extra);
    });
    if (shape_.has_odd_depth) {
      control_.loop(whole, argument(Depth), 1, [&](Val depth) { step(rows, depth, 0); });
    }

    merge_banks(builder_, sums_, shape_.banks);

    // Adding each block's own sum to the result keeps long sums accurate.
    const auto place = [&](int64_t i) {
      return moved(argument(Result), i / vectors_ * shape_.result_stride + i % vectors_ * lanes_);
    };
    control_.when(control_.equal(argument(Adds), 1), [&] {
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
        control_.loop(builder_.index(0), argument(AheadStep), cache_line,
                      [&](Val bytes) { control_.prefetch(at(bytes), 2); });
      } else {
        // The processor itself fetches the neighbours of these lines.
        control_.prefetch(ahead, 2);
        control_.prefetch(at(control_.divide(argument(AheadStep), 2)), 2);
      }
      control_.store(at(argument(AheadStep)), ahead_);
      return;
    }
    for (int64_t bytes = 0; bytes < *shape_.prefetch_step; bytes += cache_line) {
      control_.prefetch(after(bytes), 2);
    }
    control_.store(after(*shape_.prefetch_step), ahead_);
  }

  void step(const std::vector<Val>& rows, Val depth, int extra) {
    Val line =
        control_.element(element_, argument(Right), control_.times(depth, shape_.right_step));
    std::vector<Val> columns(vectors_);
    for (int64_t i = 0; i < vectors_; ++i) {
      columns[i] = control_.load(vector_, moved(line, extra * shape_.right_step + i * lanes_));
    }
    Val left_step = shape_.left_step ? builder_.index(*shape_.left_step) : argument(LeftStep);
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
  Val function_;
  Val ahead_ = nullptr;
  std::vector<Val> sums_;
};

class BlockEmitter {
public:
  BlockEmitter(const FunctionState& function, const ScheduledStage& stage, ValueEmitter& values,
               const Block& block)
      : function_(function),
        stage_(stage),
        loops_(*stage.product()),
        blocks_(stage.blocks),
        left_(stage.body[loops_.left.value]),
        right_(stage.body[loops_.right.value]),
        builder_(function.builder),
        control_(function.builder),
        values_(values),
        block_(block),
        room_(function.kernel.buffers[blocks_.tile].elements.hint() / blocks_.block_n),
        last_rows_(fixed_remainder(stage.extent(loops_.m), blocks_.tile_rows)),
        fetcher_(function, stage, values, block) {}

  void emit() {
    const ValueEmitter::Scope outside = values_.scope;
    Ty offset = builder_.int_type(64);
    row_offsets_ = builder_.stack_slot(LLVMArrayType2(offset, room_));
    values_.bind(loops_.m, block_.first_row);
    Val origin = values_.index(left_.index);
    control_.loop(builder_.index(0), block_.rows, 1, [&](Val row) {
      values_.bind(loops_.m, control_.add(block_.first_row, row));
      Val start =
          copies_left() ? row_in_copy(row) : control_.subtract(values_.index(left_.index), origin);
      control_.store(start, control_.element(offset, row_offsets_, row));
    });
    values_.bind(loops_.m, block_.first_row);
    depth_loops(0);
    values_.scope = outside;
  }

private:
  bool copies_left() const { return blocks_.left_copy != none; }

  // Where the tile that starts at `row` lies in the copy.
  Val tile_in_copy(Val row) const {
    return control_.times(row, function_.kernel.buffers[blocks_.left_copy].elements.hint() / room_);
  }

  Val row_in_copy(Val row) const {
    Val place = control_.modulo(row, blocks_.tile_rows);
    return control_.add(tile_in_copy(control_.subtract(row, place)), place);
  }

  void copy_steps(Val source, Val first, int steps) const {
    Ty element = memory_type(builder_, left_.dtype, 1);
    Val stride = function_.extent(left_.index.scale_of(loops_.k.back()));
    const auto copy_tile = [&](Val row, int64_t rows) {
      for (int extra = 0; extra < steps; ++extra) {
        Val depth = control_.add(first, extra);
        Val from =
            control_.element(element, source, control_.add(control_.times(depth, stride), row));
        Val to = control_.add(rows == 1 && !last_rows_ ? row_in_copy(row) : tile_in_copy(row),
                              control_.times(depth, blocks_.tile_rows));
        control_.store(control_.load(with_lanes(element, static_cast<int>(rows)), from),
                       values_.address(blocks_.left_copy, to));
      }
    };
    Val whole = control_.subtract(block_.rows, control_.modulo(block_.rows, blocks_.tile_rows));
    control_.loop(builder_.index(0), whole, blocks_.tile_rows,
                  [&](Val row) { copy_tile(row, blocks_.tile_rows); });
    if (!last_rows_) {
      control_.loop(whole, block_.rows, 1, [&](Val row) { copy_tile(row, 1); });
    } else if (*last_rows_ != 0) {
      control_.when(control_.less(whole, block_.rows), [&] { copy_tile(whole, *last_rows_); });
    }
  }

  Val copy_left(Val source, Val depth) const {
    Val whole = control_.subtract(depth, control_.modulo(depth, copied_steps));
    control_.loop(builder_.index(0), whole, copied_steps,
                  [&](Val first) { copy_steps(source, first, copied_steps); });
    control_.loop(whole, depth, 1, [&](Val first) { copy_steps(source, first, 1); });
    return values_.address(blocks_.left_copy, builder_.index(0));
  }

  void depth_loops(size_t level) {
    const AtomId var = loops_.k[level];
    Val extent = function_.extent(stage_.extent(var));
    const bool is_last = level + 1 == loops_.k.size();
    Val step = builder_.index(1);
    if (is_last) {
      Val count = control_.divide_up(extent, builder_.index(blocks_.block_k));
      step = control_.round_up(control_.divide_up(extent, count), unrolling);
    }
    control_.loop(builder_.index(0), extent, step, [&](Val first) {
      values_.bind(var, first);
      is_last ? panels(control_.block_length(first, step, extent)) : depth_loops(level + 1);
    });
  }

  // The panel that will be read after this one.
  Val next_panel(Val panel, Val column, Val depth, Val depth_done) const {
    Val total = function_.extent(stage_.body.space.iterations(loops_.k));
    Val onward = control_.times(depth, blocks_.panel_width);
    Val back_to_first = control_.subtract(onward, control_.times(column, total));
    Val after_last = control_.select(
        LLVMBuildICmp(builder_.ir(), LLVMIntEQ, control_.add(depth_done, depth), total, ""), onward,
        back_to_first);
    Val has_more = control_.less(control_.add(column, blocks_.panel_width), block_.columns);
    return control_.element(
        memory_type(builder_, right_.dtype, 1), panel,
        control_.select(has_more, control_.times(total, blocks_.panel_width), after_last));
  }

  int64_t step_bytes() const { return unrolling * blocks_.panel_width * bytes_of(right_.dtype); }

  // Of a whole tile, and of the last one. If that has a symbolic height, it is the highest to
  // choose from.
  std::pair<TileShape, TileShape> tile_shapes() const {
    const AtomId inner = loops_.k.back();
    const Buffer::Kind home = function_.kernel.buffers[right_.buffer].kind;
    const bool is_far = home == Buffer::Kind::Prepared || home == Buffer::Kind::Global;
    TileShape whole{left_.dtype,
                    blocks_.tile_rows,
                    blocks_.panel_width,
                    copies_left() ? blocks_.tile_rows : left_.index.scale_of(inner).number(),
                    right_.index.scale_of(inner).pin(),
                    blocks_.block_n,
                    0,
                    fixed_remainder(stage_.extent(inner), unrolling) != 0,
                    std::min<int64_t>(blocks_.banks, unrolling)};
    TileShape last = whole;
    last.rows = last_rows_.value_or(blocks_.tile_rows - 1);
    if (!is_far || (blocks_.banks > 1 && builder_.machine().follows_streams)) return {whole, last};
    const std::optional<int64_t> rows = stage_.extent(loops_.m).number();
    const int64_t tiles = rows ? ceil_div(std::min(*rows, room_), blocks_.tile_rows) : 0;
    if (tiles > 1) {
      whole.prefetch_step = ceil_div(step_bytes(), tiles - (last.rows != 0 ? 1 : 0));
      return {whole, last};
    }
    const int64_t bytes =
        function_.kernel.buffers[right_.buffer].bytes().number().value_or(INT64_MAX);
    if (!rows || bytes > max_unfetched_matrix_bytes)
      whole.prefetch_step = last.prefetch_step = std::nullopt;
    return {whole, last};
  }

  void call_tile(const TileShape& tile, Val column, const std::vector<Val>& arguments) const {
    const auto call = [&](int64_t width) {
      TileShape shape = tile;
      shape.width = width;
      builder_.call_subroutine(shape.symbol(), arguments, [shape](Builder& own, Val function) {
        TileEmitter(own, shape, function).emit();
      });
    };
    // The many heights of a symbolic last tile are code enough.
    if (blocks_.last_panel_width == 0 || (!last_rows_ && tile.rows < blocks_.tile_rows))
      return call(tile.width);
    control_.either(
        control_.less(control_.add(column, blocks_.last_panel_width), block_.columns),
        [&] { call(tile.width); }, [&] { call(blocks_.last_panel_width); });
  }

  void panels(Val depth) {
    const std::pair<TileShape, TileShape> shapes = tile_shapes();
    const TileShape& shape = shapes.first;
    const TileShape& rest = shapes.second;
    Val left = values_.address(left_.buffer, values_.index(left_.index));
    if (copies_left()) left = copy_left(left, depth);
    Val depth_done = values_.index(stage_.body.space.count(loops_.k));
    Val adds = control_.select(control_.equal(depth_done, 0), builder_.index(0), builder_.index(1));
    Val count = control_.divide(block_.rows, blocks_.tile_rows);
    Val covered = control_.times(count, blocks_.tile_rows);
    Val is_short = control_.equal(count, 0);
    Val ahead_step = control_.divide_up(builder_.index(step_bytes()),
                                        control_.select(is_short, builder_.index(1), count));
    Val last_ahead_step = control_.select(is_short, ahead_step, builder_.index(0));
    control_.loop(builder_.index(0), block_.columns, blocks_.panel_width, [&](Val column) {
      values_.bind(loops_.n, control_.add(block_.first_column, column));
      Val panel = values_.address(right_.buffer, values_.index(right_.index));
      Val ahead = next_panel(panel, column, depth, depth_done);
      const auto multiply = [&](const TileShape& tile, Val first_row, Val fetched,
                                Val prefetch_step) {
        Val offsets = control_.element(builder_.int_type(64), row_offsets_, first_row);
        Val result = values_.address(
            blocks_.tile, control_.add(control_.times(first_row, blocks_.block_n), column));
        std::vector<Val> arguments{left, offsets, panel, result, fetched, depth, adds};
        if (!tile.has_fixed_steps()) {
          arguments.insert(
              arguments.end(),
              {function_.extent(left_.index.scale_of(loops_.k.back())), prefetch_step});
        }
        call_tile(tile, column, arguments);
      };
      if (stage_.extent(loops_.m).number().value_or(INT64_MAX) >= blocks_.tile_rows) {
        Val share =
            control_.times(control_.divide(depth, unrolling),
                           shape.prefetch_step ? builder_.index(*shape.prefetch_step) : ahead_step);
        fetcher_.start_panel(column);
        control_.loop(builder_.index(0), count, 1, [&](Val number) {
          Val first_row = control_.times(number, blocks_.tile_rows);
          control_.when(control_.equal(depth_done, 0), [&] { fetcher_.fetch(first_row); });
          multiply(shape, first_row,
                   control_.element(builder_.int_type(8), ahead, control_.times(number, share)),
                   ahead_step);
        });
      }
      Val left_over = control_.subtract(block_.rows, covered);
      for (TileShape last = rest; last.rows > 0; last.rows -= last_rows_.value_or(1)) {
        control_.when(control_.equal(left_over, last.rows),
                      [&] { multiply(last, covered, ahead, last_ahead_step); });
      }
    });
  }

  const FunctionState& function_;
  const ScheduledStage& stage_;
  const Product& loops_;
  const Blocks& blocks_;
  const Expr& left_;
  const Expr& right_;
  Builder& builder_;
  Control control_;
  ValueEmitter& values_;
  Block block_;
  int64_t room_;  // For rows.
  // The rows after the last whole tile, if that is the same in every run.
  std::optional<int64_t> last_rows_;
  EpilogueFetcher fetcher_;
  Val row_offsets_ = nullptr;
};

}  // namespace

void emit_block_product(const FunctionState& function, const ScheduledStage& stage,
                        ValueEmitter& values, const Block& block) {
  if (stage.blocks.narrow) return emit_narrow_block(function, stage, values, block);
  BlockEmitter(function, stage, values, block).emit();
}

}  // namespace fusewright::cpu
