#include "emit/narrow_tiles.hpp"

#include "emit/banks.hpp"
#include "ops/dots.hpp"
#include "ops/ops.hpp"
#include "ops/reg.hpp"
#include "schedule/tuning.hpp"

namespace fusewright::cpu {
namespace {

using Sums = NarrowFormat::Sums;

// Reads one group of a panel, a vector of columns at a time.
class GroupReader {
public:
  GroupReader(Builder& builder, const NarrowFormat& format, Val group)
      : builder_(builder),
        control_(builder),
        format_(format),
        lanes_(builder.machine().vector_bytes / 4),
        group_(group) {}

  Val line(Val number) const {
    return byte(group_,
                control_.add(control_.times(number, format_.line_bytes()), format_.header_bytes));
  }

  Reg scales(int64_t vector) const { return numbers(*format_.scales, group_, vector); }
  Reg zeros(int64_t vector) const {
    const Reg zeros =
        numbers(*format_.zeros, byte(group_, builder_.index(format_.zeros_offset())), vector);
    return format_.zeros == DType::UInt8 ? zeros.resize(32).to_float(32, true) : zeros;
  }

  // The operand of one step's instruction: words of codes, or float32 weights.
  Val weights(Val line, int64_t step, int64_t vector) const {
    if (format_.bits == 32) return numbers(DType::Float32, line, vector).value();
    if (format_.has_plain_rows()) {
      const Reg codes = numbers(format_.codes, line, step * format_.width / lanes_ + vector);
      if (format_.bits == 16) return codes.value();
      const Reg wide = codes.resize(32, format_.codes == DType::Int8).to_float(32, true);
      return scaled(format_.zero == 0 ? wide : wide - format_.zero, vector).value();
    }
    const Reg words = numbers(DType::Int32, line, vector);
    if (format_.bits * format_.step() == 32) return words.value();
    if (format_.step() == 1) return scaled(centred(words >> step * format_.bits), vector).value();
    // A tile has no registers in which to keep the words from one step to the next.
    LLVMSetVolatile(words.value(), 1);
    if (format_.codes == DType::Int8) return signed_bytes(words, step);
    const uint64_t ones = format_.step() == 4 ? 0x01010101 : 0x00010001;
    return ((words >> step * format_.bits) & ones * ((1U << format_.bits) - 1)).value();
  }

  // So many lines of the cache, from `address` on.
  void fetch(Val address, int64_t bytes, int level) const {
    for (int64_t at = 0; at < bytes; at += cache_line)
      control_.prefetch(byte(address, builder_.index(at)), level);
  }
  Val byte(Val address, Val offset) const {
    return control_.element(builder_.int_type(8), address, offset);
  }

private:
  Reg numbers(DType dtype, Val first, int64_t vector) const {
    Ty type = memory_type(builder_, dtype, lanes_);
    Val stored = control_.load(type, control_.element(type, first, builder_.index(vector)));
    return {builder_, from_memory(builder_, dtype, stored)};
  }

  // The low or the high byte of each half of the words, with its sign.
  Val signed_bytes(Reg words, int64_t step) const {
    Ty type = with_lanes(builder_.int_type(16), 2 * lanes_);
    Reg halves = words.with(LLVMBuildBitCast(builder_.ir(), words.value(), type, ""));
    if (step == 0) halves = halves << 8;
    return LLVMBuildBitCast(builder_.ir(), halves.apply(LLVMAShr, halves.integer(8)).value(),
                            words.type(), "");
  }

  // The lowest bits of each lane, less the zero point that all share.
  Reg centred(Reg codes) const {
    const int mask = (1 << format_.bits) - 1;
    if (lanes_ != 16) {
      const Reg plain = (codes & mask).to_float(32, true);
      return format_.zero == 0 ? plain : plain - format_.zero;
    }
    // One instruction looks a lane's four low bits up in a register.
    std::vector<Val> table(lanes_);
    for (int code = 0; code < lanes_; ++code)
      table[code] = int_constant(builder_, DType::Float32, (code & mask) - format_.zero, 1);
    return codes.with(builder_.intrinsic("llvm.x86.avx512.permvar.sf.512", {},
                                         {LLVMConstVector(table.data(), lanes_), codes.value()}));
  }

  Reg scaled(Reg weights, int64_t vector) const {
    if (format_.zeros) weights = weights - zeros(vector);
    if (format_.scales && !format_.scales_sums) weights = weights * scales(vector);
    if (!is_half(format_.rounded)) return weights;
    return weights.with(
        elementwise(builder_, Op::Cast, DType::Float32, format_.rounded, {weights.value()}));
  }

  Builder& builder_;
  Control control_;
  const NarrowFormat& format_;
  int lanes_;
  Val group_;
};

class NarrowTileEmitter {
public:
  enum Parameter { Left, Panel, Result, Adds, Ahead, AheadStep };

  NarrowTileEmitter(Builder& builder, const NarrowTile& tile, Val function)
      : builder_(builder),
        control_(builder),
        tile_(tile),
        format_(tile.format),
        function_(function),
        lanes_(builder.machine().vector_bytes / 4),
        vectors_(format_.width / lanes_),
        words_(register_type(builder, DType::Int32, lanes_)),
        floats_(register_type(builder, DType::Float32, lanes_)),
        sum_type_(format_.sums == Sums::Floats ? floats_ : words_),
        sums_(tile.rows * vectors_) {}

  void emit() {
    for (Val& sum : sums_) sum = builder_.stack_slot(sum_type_);
    if (tile_.fetches == NarrowTile::Fetches::NextPanel) {
      ahead_ = builder_.stack_slot(builder_.pointer_type());
      control_.store(argument(Ahead), ahead_);
    }
    if (format_.sums != Sums::Integers) {
      control_.when(LLVMBuildNot(builder_.ir(), argument(Adds), ""), [&] {
        each_sum([&](int64_t row, int64_t vector, Val) {
          control_.store(LLVMConstNull(floats_), result(row, vector));
        });
      });
    }
    control_.loop(builder_.index(0), builder_.index(format_.groups()), 1,
                  [&](Val group) { multiply_group(group); });
  }

private:
  Val argument(Parameter parameter) const { return LLVMGetParam(function_, parameter); }
  Val byte(Val address, Val number, int64_t size) const {
    return control_.element(builder_.int_type(8), address, control_.times(number, size));
  }
  Val byte(Val address, int64_t offset) const { return byte(address, builder_.index(offset), 1); }
  Val result(int64_t row, int64_t vector) const {
    return byte(argument(Result), (row * tile_.result_stride + vector * lanes_) * 4);
  }
  // The 32 bits at that place in a row of the left operand, in every lane.
  Reg spread(Ty vector, Val first_row, int64_t row, int64_t offset) const {
    Val at = byte(first_row, row * format_.row_bytes + offset);
    return {builder_, builder_.splat(control_.load(LLVMGetElementType(vector), at), lanes_)};
  }

  template <class Visit>
  void each_sum(const Visit& visit) const {
    for (int64_t i = 0; i < std::ssize(sums_); ++i) visit(i / vectors_, i % vectors_, sums_[i]);
  }

  void multiply_group(Val number) {
    const GroupReader group(builder_, format_,
                            byte(argument(Panel), number, format_.group_bytes()));
    Val terms = byte(byte(argument(Left), format_.terms_offset()), number, 8);
    Val elements = byte(argument(Left), number, format_.group * bytes_of(format_.left));
    each_sum([&](int64_t row, int64_t vector, Val sum) {
      control_.store(
          sums_in_halves() ? LLVMConstNull(words_) : first_sum(group, terms, row, vector), sum);
    });
    const int64_t steps = format_.codes_in_word() / format_.step();
    const int64_t banks = std::min(tile_.banks, steps);
    std::vector<Val> banked = sums_;
    while (std::ssize(banked) < banks * std::ssize(sums_))
      control_.store(LLVMConstNull(sum_type_), banked.emplace_back(builder_.stack_slot(sum_type_)));
    control_.loop(builder_.index(0), builder_.index(format_.lines()), 1, [&](Val line) {
      fetch(group, group.line(line));
      for (int64_t step = 0; step < steps; ++step) {
        multiply_step(group, group.line(line), byte(elements, line, 4 * steps), step,
                      std::span(banked).subspan(step % banks * sums_.size()));
      }
    });
    merge_banks(builder_, banked, banks);
    finish_group(group, terms);
  }

  void fetch(const GroupReader& group, Val line) const {
    if (tile_.fetches == NarrowTile::Fetches::Ahead)
      group.fetch(byte(line, weights_distance), format_.bytes_for_each_line(), 1);
    if (tile_.fetches != NarrowTile::Fetches::NextPanel) return;
    // The processor itself fetches the neighbours of these lines.
    Val ahead = control_.load(builder_.pointer_type(), ahead_);
    control_.prefetch(ahead, 2);
    control_.prefetch(byte(ahead, control_.divide(argument(AheadStep), 2), 1), 2);
    control_.store(byte(ahead, argument(AheadStep), 1), ahead_);
  }

  // Without VNNI, a short group of small codes is widened once, since 16 bits hold its sums.
  bool sums_in_halves() const {
    const int64_t most = format_.group / 2 * ((1 << std::min<int64_t>(format_.bits, 8)) - 1) * 128;
    return format_.left == DType::Int8 && builder_.machine().dots.bytes.empty() &&
           most <= INT16_MAX;
  }

  // Zero points leave the inner loop: their terms are where the sums start.
  Val first_sum(const GroupReader& group, Val terms, int64_t row, int64_t vector) const {
    Reg sum(builder_, LLVMConstNull(sum_type_));
    if (format_.sums == Sums::ScaledIntegers && format_.zero != 0)
      return spread(words_, terms, row, 4).value();
    if (format_.sums != Sums::Integers) return sum.value();
    if (format_.left_zero != NarrowFormat::LeftZero::None) {
      const bool is_shared = format_.left_zero == NarrowFormat::LeftZero::Shared;
      sum = sum - spread(words_, terms, is_shared ? 0 : row, 0) * group.scales(vector);
    }
    if (format_.zeros) sum = sum - spread(words_, terms, row, 4) * group.zeros(vector);
    return sum.value();
  }

  void multiply_step(const GroupReader& group, Val line, Val elements, int64_t step,
                     std::span<const Val> bank) const {
    std::vector<Val> columns(vectors_);
    for (int64_t i = 0; i < vectors_; ++i) columns[i] = group.weights(line, step, i);
    Val left = nullptr;
    each_sum([&](int64_t row, int64_t vector, Val) {
      Val sum = bank[row * vectors_ + vector];
      if (vector == 0)
        left = spread(format_.step() == 1 ? floats_ : words_, elements, row, 4 * step).value();
      control_.store(dot(control_.load(sum_type_, sum), left, columns[vector]), sum);
    });
  }

  Val dot(Val sum, Val left, Val right) const {
    switch (format_.left) {
      case DType::UInt8: return dot_of_bytes(builder_, sum, left, right);
      case DType::Int8:
        return (sums_in_halves() ? half_dot_of_bytes : dot_of_bytes)(builder_, sum, right, left);
      case DType::Int16: return dot_of_shorts(builder_, sum, left, right);
      case DType::BFloat16: return dot_of_bfloats(builder_, sum, left, right);
      default: return multiply_add(builder_, DType::Float32, left, right, sum);
    }
  }

  void finish_group(const GroupReader& group, Val terms) const {
    const bool is_scaled = format_.sums == Sums::ScaledIntegers;
    std::vector<Reg> scales;
    std::vector<Reg> zeros;
    for (int64_t vector = 0; (is_scaled || format_.scales_sums) && vector < vectors_; ++vector) {
      if (format_.scales) scales.push_back(group.scales(vector));
      if (format_.zeros && is_scaled) zeros.push_back(group.zeros(vector));
    }
    std::optional<Reg> left_scale;
    each_sum([&](int64_t row, int64_t vector, Val slot) {
      Reg sum(builder_, control_.load(sum_type_, slot));
      if (format_.sums == Sums::Integers) {
        control_.store(sum.value(), result(row, vector));
        return;
      }
      if (is_scaled) {
        if (vector == 0) left_scale = spread(floats_, terms, row, 0);
        if (sums_in_halves())
          sum = sum.with(dot_of_shorts(builder_, first_sum(group, terms, row, vector), sum.value(),
                                       sum.integer(0x00010001).value()));
        sum = sum.to_float(32, true);
        if (format_.zeros) sum = mad(spread(floats_, terms, row, 4), zeros[vector], sum);
        if (format_.scales) sum = sum * scales[vector];
      }
      if (format_.scales_sums) sum = sum * scales[vector];
      const Reg before(builder_, control_.load(floats_, result(row, vector)));
      control_.store((is_scaled ? mad(sum, *left_scale, before) : sum + before).value(),
                     result(row, vector));
    });
  }

  Builder& builder_;
  Control control_;
  const NarrowTile& tile_;
  const NarrowFormat& format_;
  Val function_;
  int lanes_;
  int64_t vectors_;
  Ty words_;
  Ty floats_;
  Ty sum_type_;
  std::vector<Val> sums_;

  Val ahead_ = nullptr;
};

void emit_unpacking(Builder& builder, const NarrowFormat& format, int64_t groups, Val function) {
  const Control control(builder);
  const int lanes = builder.machine().vector_bytes / 4;
  const int64_t vectors = format.width / lanes;
  Ty type = register_type(builder, DType::Float32, lanes);
  const auto unpack_line = [&](const GroupReader& group, Val line, Val out) {
    group.fetch(group.byte(line, builder.index(groups * format.group_bytes())),
                format.bytes_for_each_line(), 2);
    for (int64_t i = 0; i < format.codes_in_word() * vectors; ++i) {
      control.store(group.weights(line, i / vectors, i % vectors),
                    control.element(type, out, builder.index(i)));
    }
  };
  builder.add_attribute(function, "noalias", 1);
  control.loop(builder.index(0), builder.index(groups), 1, [&](Val number) {
    const GroupReader group(builder, format,
                            control.element(builder.int_type(8), LLVMGetParam(function, 0),
                                            control.times(number, format.group_bytes())));
    control.loop(builder.index(0), builder.index(format.lines()), 1, [&](Val line) {
      Val row = control.add(control.times(number, format.group),
                            control.times(line, format.codes_in_word()));
      unpack_line(group, group.line(line),
                  control.element(type, LLVMGetParam(function, 1), control.times(row, vectors)));
    });
  });
}

}  // namespace

void multiply_tile(Builder& builder, const NarrowTile& tile, const TileOperands& operands) {
  std::vector<Val> arguments{operands.left, operands.panel, operands.result, operands.adds};
  if (tile.fetches == NarrowTile::Fetches::NextPanel)
    arguments.insert(arguments.end(), {operands.ahead, operands.ahead_step});
  const std::string symbol = text(
      "tiles ", Ints{tile.rows, tile.result_stride, static_cast<int64_t>(tile.fetches), tile.banks},
      ' ', tile.format.describe());
  builder.call_subroutine(symbol, arguments, [tile](Builder& own, Val function) {
    NarrowTileEmitter(own, tile, function).emit();
  });
}

void unpack_groups(Builder& builder, const NarrowFormat& format, int64_t groups, Val first,
                   Val floats) {
  builder.call_subroutine(text("unpack ", groups, " of ", format.describe()), {first, floats},
                          [format, groups](Builder& own, Val function) {
                            emit_unpacking(own, format, groups, function);
                          });
}

}  // namespace fusewright::cpu
