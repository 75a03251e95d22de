#include "emit/narrow_product.hpp"

#include <ranges>

#include "emit/epilogue_fetcher.hpp"
#include "emit/left_part.hpp"
#include "emit/narrow_tiles.hpp"
#include "ops/ops.hpp"

namespace fusewright::cpu {
namespace {

using Sums = NarrowFormat::Sums;

class NarrowBlockEmitter {
public:
  NarrowBlockEmitter(const FunctionState& function, const ScheduledStage& stage,
                     ValueEmitter& values, const Block& block)
      : function_(function),
        stage_(stage),
        product_(*stage.product()),
        blocks_(stage.blocks),
        format_(*stage.blocks.narrow),
        builder_(function.builder),
        control_(function.builder),
        values_(values),
        block_(block),
        last_rows_(fixed_remainder(stage.extent(product_.m), blocks_.tile_rows)),
        copy_(values.address(blocks_.left_copy, builder_.index(0))),
        fetcher_(function, stage, values, block) {}

  void emit() {
    // A last tile of unknown height repeats its last row, into room that the epilogue never reads.
    Val rows = block_.rows;
    if (!last_rows_) rows = control_.round_up(rows, blocks_.tile_rows / 2);
    if (!last_rows_ && unpacks()) {
      Val few = builder_.index(few_rows());
      rows = control_.select(control_.less(few, block_.rows), rows, few);
    }
    control_.loop(builder_.index(0), rows, 1, [&](Val entry) {
      Val row = last_rows_ ? entry : control_.least(entry, control_.add(block_.rows, -1));
      copy_row(control_.add(block_.first_row, row),
               byte(copy_, control_.times(entry, format_.row_bytes)));
    });
    const ValueEmitter::Scope outside = values_.scope;
    const Expr& right = stage_.body[product_.right.value];
    control_.loop(builder_.index(0), block_.columns, format_.width, [&](Val column) {
      values_.bind(product_.n, control_.add(block_.first_column, column));
      fetcher_.start_panel(column);
      multiply_panel(values_.address(right.buffer, values_.index(right.index)),
                     values_.address(blocks_.tile, column));
    });
    values_.scope = outside;
  }

private:
  bool unpacks() const { return blocks_.unpacked != none; }
  int64_t few_rows() const { return std::min(max_rows_unpacked_in_registers, blocks_.tile_rows); }
  Val byte(Val address, Val offset) const {
    return control_.element(builder_.int_type(8), address, offset);
  }
  Val flag(bool value) const { return LLVMConstInt(builder_.int_type(1), value ? 1 : 0, 0); }

  ExprId elements() const {
    if (format_.sums != Sums::Floats)
      return stage_.body[stage_.body[product_.left.value].operands[0]].operands[0];
    return format_.left == DType::BFloat16 ? product_.left.narrow : product_.left.value;
  }

  // Whole vectors over `count` elements, and then ever smaller ones.
  void in_vectors(int64_t count, int most, const std::function<void(Val, int)>& body) const {
    int64_t done = count / most * most;
    control_.loop(builder_.index(0), builder_.index(done), most,
                  [&](Val first) { body(first, most); });
    for (int lanes = most / 2; lanes > 0; lanes /= 2) {
      if (done + lanes > count) continue;
      body(builder_.index(done), lanes);
      done += lanes;
    }
  }

  void copy_row(Val row, Val to) const {
    LeftPart part(function_, stage_, values_, elements());
    part.values().bind(product_.m, row);
    copy_elements(part, 0, to);
    const int64_t size = bytes_of(format_.left);
    const int64_t spare = (format_.groups() * format_.group - format_.depth) * size;
    in_vectors(spare, builder_.machine().vector_bytes, [&](Val first, int lanes) {
      control_.store(LLVMConstNull(with_lanes(builder_.int_type(8), lanes)),
                     byte(to, control_.add(first, format_.depth * size)));
    });
    if (format_.sums == Sums::Floats) return;
    control_.loop(builder_.index(0), builder_.index(format_.groups()), 1,
                  [&](Val group) { add_terms(row, group, to, part.dtype()); });
  }

  void copy_elements(LeftPart& part, size_t level, Val to) const {
    ValueEmitter& values = part.values();
    values.hoist();
    const ValueEmitter::Scope outside = values.scope;
    const AtomId var = product_.k[level];
    const int64_t count = stage_.extent(var).pin();
    if (level + 1 < product_.k.size()) {
      control_.loop(builder_.index(0), builder_.index(count), 1, [&](Val position) {
        values.bind(var, position);
        copy_elements(part, level + 1, to);
        values.scope = outside;
      });
      return;
    }
    const auto most = static_cast<int>(builder_.machine().vector_bytes / bytes_of(format_.left));
    in_vectors(count, most, [&](Val first, int lanes) {
      values.bind(var, first);
      values.scope.lanes = values.scope.active = lanes;
      Val place = control_.element(memory_type(builder_, format_.left, 1), to,
                                   values.index(stage_.body.space.count(product_.k)));
      control_.store(as_copied(part.emit(), part.dtype()), place);
      values.scope = outside;
    });
  }

  bool is_moved(DType dtype) const { return dtype == DType::Int8 && format_.left == DType::UInt8; }

  Val as_copied(Val value, DType dtype) const {
    if (is_moved(dtype)) return control_.add(value, 128);
    if (dtype != format_.left)
      value = elementwise(builder_, Op::Cast, dtype, format_.left, {value});
    return to_memory(builder_, format_.left, value);
  }

  Val sum_of_group(Val first) const {
    const int most = builder_.machine().vector_bytes / 4;
    Ty type = register_type(builder_, DType::Int32, most);
    Val slot = builder_.stack_slot(type);
    control_.store(LLVMConstNull(type), slot);
    in_vectors(format_.group, most, [&](Val position, int lanes) {
      Val at = control_.element(memory_type(builder_, format_.left, 1), first, position);
      Val terms = elementwise(builder_, Op::Cast, format_.left, DType::Int32,
                              {control_.load(memory_type(builder_, format_.left, lanes), at)});
      control_.store(control_.add(control_.load(type, slot), values_.resize(terms, lanes, most)),
                     slot);
    });
    return reduce_lanes(builder_, Op::Add, DType::Int32, control_.load(type, slot));
  }

  void add_terms(Val row, Val group, Val copied, DType dtype) const {
    LeftPart part(function_, stage_, values_, stage_.body[product_.left.value].operands[1]);
    part.values().bind(product_.m, row);
    Val rest = control_.times(group, format_.group);
    Val first = byte(copied, control_.times(rest, bytes_of(format_.left)));
    for (const AtomId var : product_.k | std::views::reverse) {
      part.values().bind(var, control_.modulo(rest, stage_.extent(var).pin()));
      rest = control_.divide(rest, stage_.extent(var).pin());
    }
    Val terms = byte(copied, control_.add(control_.times(group, 8), format_.terms_offset()));
    control_.store(is_moved(dtype) ? control_.add(part.emit(), 128) : part.emit(), terms);
    if (!format_.zeros && format_.zero == 0) return;
    Val sum = sum_of_group(first);
    if (format_.sums == Sums::ScaledIntegers) {
      sum = control_.times(sum, format_.zeros ? -1 : -format_.zero);
      if (format_.zeros) sum = elementwise(builder_, Op::Cast, DType::Int32, DType::Float32, {sum});
    }
    control_.store(sum, byte(terms, builder_.index(4)));
  }

  void multiply_panel(Val panel, Val result) const {
    if (!unpacks()) return multiply_rows(format_, copy_, panel, result, flag(false));
    const auto unpacked = [&] { multiply_unpacked(panel, result); };
    if (last_rows_) return unpacked();
    control_.either(control_.less(builder_.index(few_rows()), block_.rows), unpacked, [&] {
      multiply_tile(builder_, {format_, few_rows(), blocks_.block_n, NarrowTile::Fetches::Ahead},
                    {copy_, panel, result, flag(false)});
    });
  }

  // Many rows share the work of unpacking a few groups, which then lie in the L1 cache.
  void multiply_unpacked(Val panel, Val result) const {
    const int64_t groups = blocks_.block_k / format_.group;
    const NarrowFormat floats{.bits = 32,
                              .codes = DType::Float32,
                              .width = format_.width,
                              .depth = blocks_.block_k,
                              .group = blocks_.block_k,
                              .row_bytes = format_.row_bytes};
    NarrowFormat scaled = format_;
    scaled.scales_sums = false;
    Val unpacked = values_.address(blocks_.unpacked, builder_.index(0));
    control_.loop(builder_.index(0), builder_.index(format_.groups()), groups, [&](Val group) {
      unpack_groups(builder_, scaled, groups,
                    byte(panel, control_.times(group, format_.group_bytes())), unpacked);
      multiply_rows(floats, byte(copy_, control_.times(group, 4 * format_.group)), unpacked, result,
                    control_.less(builder_.index(0), group));
    });
  }

  // Whole tiles, and then a last one. If that has a symbolic height, it is half a tile, and a whole
  // one stands in where more rows are left.
  void multiply_rows(const NarrowFormat& format, Val left, Val panel, Val result, Val adds) const {
    using Fetches = NarrowTile::Fetches;
    const int64_t height = blocks_.tile_rows;
    const int64_t rest = last_rows_.value_or(height / 2);
    const int64_t most = stage_.extent(product_.m).number().value_or(INT64_MAX);
    const bool is_near = format.bits == 32;
    const Fetches lone = is_near ? Fetches::Nothing : Fetches::Ahead;
    Val count =
        control_.divide(control_.add(block_.rows, last_rows_ ? 0 : height - rest - 1), height);
    const auto operands_at = [&](Val row) {
      return TileOperands{byte(left, control_.times(row, format.row_bytes)), panel,
                          byte(result, control_.times(row, 4 * blocks_.block_n)), adds};
    };
    if (most >= height) {
      const Fetches fetches = is_near || most < 2 * height ? lone : Fetches::NextPanel;
      Val step =
          control_.divide_up(builder_.index(format.bytes_for_each_line()),
                             control_.select(control_.equal(count, 0), builder_.index(1), count));
      control_.loop(builder_.index(0), count, 1, [&](Val number) {
        Val row = control_.times(number, height);
        control_.when(LLVMBuildNot(builder_.ir(), adds, ""), [&] { fetcher_.fetch(row); });
        Val share = control_.times(control_.times(number, step), format.groups() * format.lines());
        TileOperands operands = operands_at(row);
        operands.ahead = byte(panel, control_.add(share, format.panel_bytes()));
        operands.ahead_step = step;
        multiply_tile(builder_, {format, height, blocks_.block_n, fetches}, operands);
      });
    }
    if (rest == 0) return;
    Val covered = control_.times(count, height);
    control_.when(control_.less(covered, block_.rows), [&] {
      multiply_tile(builder_, {format, rest, blocks_.block_n, lone, blocks_.banks},
                    operands_at(covered));
    });
  }

  const FunctionState& function_;
  const ScheduledStage& stage_;
  const Product& product_;
  const Blocks& blocks_;
  const NarrowFormat& format_;
  Builder& builder_;
  Control control_;
  ValueEmitter& values_;
  Block block_;
  // The rows after the last whole tile, if that is the same in every run.
  std::optional<int64_t> last_rows_;
  Val copy_;
  EpilogueFetcher fetcher_;
};

}  // namespace

void emit_narrow_block(const FunctionState& function, const ScheduledStage& stage,
                       ValueEmitter& values, const Block& block) {
  NarrowBlockEmitter(function, stage, values, block).emit();
}

}  // namespace fusewright::cpu
