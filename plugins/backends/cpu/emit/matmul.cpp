#include "emit/matmul.hpp"

#include "emit/epilogue_fetcher.hpp"
#include "emit/left_part.hpp"
#include "emit/narrow_product.hpp"
#include "emit/register_tile.hpp"
#include "ops/ops.hpp"

namespace fusewright::cpu {

namespace {

constexpr int copied_steps = 8;  // They fill whole lines of the copy.

class BlockEmitter {
public:
  BlockEmitter(const FunctionState& function, const ScheduledStage& stage, ValueEmitter& values,
               const Block& block, const FinishTile& finish)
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
        finish_(finish),
        room_(function.kernel.buffers[blocks_.tile].elements.hint() / blocks_.block_n),
        last_rows_(fixed_remainder(stage.extent(loops_.m), blocks_.tile_rows)),
        fetcher_(function, stage, values, block) {}

  void emit() {
    const ValueEmitter::Scope outside = values_.scope;
    Ty offset = builder_.int_type(64);
    row_offsets_ = builder_.stack_slot(LLVMArrayType2(offset, room_));
    values_.bind(loops_.m, block_.first_row);
    Val origin = values_.index(left_.index);
    control_.loop(
        builder_.index(0), is_padded() ? builder_.index(0) : block_.rows, 1, [&](Val row) {
          values_.bind(loops_.m, control_.add(block_.first_row, row));
          Val start = copies_left() ? row_in_copy(row)
                                    : control_.subtract(values_.index(left_.index), origin);
          control_.store(start, control_.element(offset, row_offsets_, row));
        });
    values_.bind(loops_.m, block_.first_row);
    depth_loops(0);
    values_.scope = outside;
  }

private:
  bool copies_left() const { return blocks_.left_copy != none; }

  bool is_padded() const { return blocks_.patches != none; }

  // Points each row at its next `depth` elements, or at a copy of them that has the padding's
  // zeros.
  void find_rows(Val left, Val depth) const {
    const AtomId inner = loops_.k.back();
    Val first = values_.scope.vars[inner];
    Ty number = builder_.int_type(64);
    const auto enter = [&](LeftPart& part, Val row, Val step) {
      for (const AtomId var : loops_.k) part.values().bind(var, values_.scope.vars[var]);
      part.values().bind(loops_.m, control_.add(block_.first_row, row));
      part.values().bind(inner, control_.add(first, step));
    };
    const int lanes = builder_.machine().vector_bytes / static_cast<int>(bytes_of(left_.dtype));
    Val used = builder_.stack_slot(number);
    control_.store(builder_.index(0), used);
    control_.loop(builder_.index(0), block_.rows, 1, [&](Val row) {
      LeftPart start(function_, stage_, values_, left_.guard);
      LeftPart end(function_, stage_, values_, left_.guard);
      enter(start, row, builder_.index(0));
      enter(end, row, control_.add(depth, -1));
      const auto point_at = [&](Val address) {
        Ty element = memory_type(builder_, left_.dtype, 1);
        control_.store(LLVMBuildPtrDiff2(builder_.ir(), element, address, left, ""),
                       control_.element(number, row_offsets_, row));
      };
      const auto copy = [&] {
        Val place = control_.load(number, used);
        control_.store(control_.add(place, control_.round_up(depth, lanes)), used);
        control_.loop(builder_.index(0), depth, lanes, [&](Val step) {
          LeftPart part(function_, stage_, values_, loops_.left.value);
          enter(part, row, step);
          ValueEmitter::Scope& scope = part.values().scope;
          scope.lanes = scope.active = lanes;
          if (fixed_remainder(stage_.extent(inner), lanes) != 0)
            scope.remaining = control_.subtract(depth, step);
          control_.store(part.emit(), values_.address(blocks_.patches, control_.add(place, step)));
        });
        point_at(values_.address(blocks_.patches, place));
      };
      Val starts_inside = start.emit();
      control_.either(
          LLVMBuildAnd(builder_.ir(), starts_inside, end.emit(), ""),
          [&] { point_at(values_.address(left_.buffer, start.values().index(left_.index))); },
          copy);
    });
  }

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
      step = control_.round_up(control_.divide_up(extent, count),
                               is_padded() ? patch_unit : tile_unrolling);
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

  int64_t step_bytes() const {
    return tile_unrolling * blocks_.panel_width * bytes_of(right_.dtype);
  }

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
                    fixed_remainder(stage_.extent(inner), tile_unrolling) != 0,
                    std::min<int64_t>(blocks_.banks, tile_unrolling)};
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

  // The operands of the tiles of one panel.
  struct Panel {
    Val column;  // In the block.
    TileArguments arguments;
    Val adds;
  };

  TileArguments for_rows(TileArguments arguments, Val first_row) const {
    arguments.row_offsets = control_.element(builder_.int_type(64), row_offsets_, first_row);
    return arguments;
  }

  void store_tile(TileShape tile, const Panel& panel, Val first_row) const {
    Val result = values_.address(
        blocks_.tile, control_.add(control_.times(first_row, blocks_.block_n), panel.column));
    const auto call = [&] {
      call_tile(builder_, tile, for_rows(panel.arguments, first_row), result, panel.adds);
    };
    // The many heights of a symbolic last tile are code enough.
    if (blocks_.last_panel_width == 0 || (!last_rows_ && tile.rows < blocks_.tile_rows))
      return call();
    const auto call_narrower = [&] {
      tile.width = blocks_.last_panel_width;
      call();
    };
    // Otherwise the whole tiles of whole panels never come here.
    if (finish_ && tile.rows == blocks_.tile_rows) return call_narrower();
    control_.either(
        control_.less(control_.add(panel.column, blocks_.last_panel_width), block_.columns), call,
        call_narrower);
  }

  void finish_tile(const TileShape& tile, const Panel& panel, Val first_row) const {
    const ValueEmitter::Scope outside = values_.scope;
    Val row = control_.add(block_.first_row, first_row);
    finish_(row, control_.add(block_.first_column, panel.column),
            emit_tile(builder_, tile, for_rows(panel.arguments, first_row)));
    values_.scope = outside;
  }

  Val whole_tiles() const { return control_.divide(block_.rows, blocks_.tile_rows); }

  // Each fetches its share of the next panel.
  void each_whole_tile(const TileShape& shape, Panel panel,
                       const std::function<void(const Panel&, Val first_row)>& multiply) {
    Val ahead = panel.arguments.ahead;
    Val share = control_.times(
        control_.divide(panel.arguments.depth, tile_unrolling),
        shape.prefetch_step ? builder_.index(*shape.prefetch_step) : panel.arguments.prefetch_step);
    fetcher_.start_panel(panel.column);
    control_.loop(builder_.index(0), whole_tiles(), 1, [&](Val number) {
      Val first_row = control_.times(number, blocks_.tile_rows);
      control_.when(control_.equal(panel.adds, 0), [&] { fetcher_.fetch(first_row); });
      panel.arguments.ahead =
          control_.element(builder_.int_type(8), ahead, control_.times(number, share));
      multiply(panel, first_row);
    });
  }

  void multiply_whole_tiles(const TileShape& shape, const Panel& panel) {
    const auto store = [&] {
      each_whole_tile(shape, panel, std::bind_front(&BlockEmitter::store_tile, this, shape));
    };
    if (!finish_) return store();
    const auto finish = [&] {
      each_whole_tile(shape, panel, std::bind_front(&BlockEmitter::finish_tile, this, shape));
    };
    if (fixed_remainder(stage_.extent(loops_.n), blocks_.panel_width) == 0) return finish();
    control_.either(control_.less(block_.columns, control_.add(panel.column, blocks_.panel_width)),
                    store, finish);
  }

  void panels(Val depth) {
    const std::pair<TileShape, TileShape> shapes = tile_shapes();
    Val left = values_.address(left_.buffer, values_.index(left_.index));
    if (copies_left()) left = copy_left(left, depth);
    if (is_padded()) find_rows(left, depth);
    Val depth_done = values_.index(stage_.body.space.count(loops_.k));
    Val adds = control_.select(control_.equal(depth_done, 0), builder_.index(0), builder_.index(1));
    Val covered = control_.times(whole_tiles(), blocks_.tile_rows);
    Val is_short = control_.equal(covered, 0);
    Val prefetch_step = control_.divide_up(
        builder_.index(step_bytes()), control_.select(is_short, builder_.index(1), whole_tiles()));
    control_.loop(builder_.index(0), block_.columns, blocks_.panel_width, [&](Val column) {
      values_.bind(loops_.n, control_.add(block_.first_column, column));
      Val right = values_.address(right_.buffer, values_.index(right_.index));
      Panel panel{column,
                  {left, nullptr, right, next_panel(right, column, depth, depth_done), depth,
                   function_.extent(left_.index.scale_of(loops_.k.back())), prefetch_step},
                  adds};
      if (stage_.extent(loops_.m).number().value_or(INT64_MAX) >= blocks_.tile_rows)
        multiply_whole_tiles(shapes.first, panel);
      panel.arguments.prefetch_step = control_.select(is_short, prefetch_step, builder_.index(0));
      Val left_over = control_.subtract(block_.rows, covered);
      for (TileShape last = shapes.second; last.rows > 0; last.rows -= last_rows_.value_or(1)) {
        control_.when(control_.equal(left_over, last.rows),
                      [&] { store_tile(last, panel, covered); });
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
  const FinishTile& finish_;
  int64_t room_;  // For rows.
  // The rows after the last whole tile, if that is the same in every run.
  std::optional<int64_t> last_rows_;
  EpilogueFetcher fetcher_;
  Val row_offsets_ = nullptr;
};

}  // namespace

void emit_block_product(const FunctionState& function, const ScheduledStage& stage,
                        ValueEmitter& values, const Block& block, const FinishTile& finish) {
  if (stage.blocks.narrow) return emit_narrow_block(function, stage, values, block);
  BlockEmitter(function, stage, values, block, finish).emit();
}

}  // namespace fusewright::cpu
