#include "schedule/narrow_products.hpp"

#include <algorithm>
#include <cmath>
#include <fusewright/build.hpp>
#include <numeric>

#include "schedule/blocking.hpp"
#include "schedule/direct_convolution.hpp"
#include "schedule/exact_halves.hpp"
#include "schedule/intervals.hpp"
#include "schedule/small_bytes.hpp"

namespace fusewright::cpu {
namespace {

using Sums = NarrowFormat::Sums;

constexpr int64_t min_columns = 4;
// No sum of so many products of two bytes overflows.
constexpr int64_t max_scaled_group = 1 << 14;

bool is_byte(DType dtype) { return dtype == DType::UInt8 || dtype == DType::Int8; }

Value viewed_like(Node view, Value x) { return x.graph().add(view.op(), {x}, view.attrs()); }

// Bytes, with what is taken from them or what they are multiplied by. That is null, or has rank 0
// or their shape.
struct Bytes {
  Value bytes;
  Value term{};

  Bytes viewed(Node view) const {
    return {viewed_like(view, bytes), term && term.rank() > 0 ? viewed_like(view, term) : term};
  }
  Bytes with(Value other, const Extents& shape) const {
    const bool is_scalar = product_of(other.extents()) == 1;
    return {broadcast(bytes, shape),
            is_scalar ? reshape(other, Extents()) : broadcast(other, shape)};
  }
};

// Moves the widening and the zero point out of all movement. Padding then is the zero point.
std::optional<Bytes> centred_bytes(Value value) {
  const std::optional<Node> node = value.producer();
  if (!node || node->input_count() == 0) return std::nullopt;
  const std::string_view op = node->op();
  const bool is_wide = value.dtype() == DType::Int32 || value.dtype() == DType::Float32;
  if (op == "Cast" && is_wide && is_byte(node->input(0).dtype())) return Bytes{node->input(0)};
  if (!is_wide || !(is_view(*node) || op == "Pad" || op == "Sub" || op == "Add"))
    return std::nullopt;
  const std::optional<Bytes> inner = centred_bytes(node->input(0));
  if (!inner) return std::nullopt;
  if (is_view(*node)) return inner->viewed(*node);
  if (op != "Pad") {
    if (inner->term) return std::nullopt;
    const Value other = node->input(1);
    if (op == "Sub") return inner->with(other, value.extents());
    const Tensor number = other.constant();
    if (!number || number.elements() != 1 || other.dtype() != DType::Int32) return std::nullopt;
    return inner->with(value.graph().constant((-other).producer()->evaluate({number})[0]),
                       value.extents());
  }
  const DType dtype = inner->bytes.dtype();
  const Value zero = inner->term ? inner->term : scalar_like(value, 0);
  if (value.dtype() != DType::Int32 || interval_of(node->input(1)).size() != 0 || zero.rank() > 0 ||
      !interval_of(zero).lies_in(interval_of(dtype))) {
    return std::nullopt;
  }
  return Bytes{value.graph().add("Pad", {inner->bytes, cast(zero, dtype)}, node->attrs()),
               inner->term};
}

std::optional<Bytes> scaled_bytes(Value value) {
  const std::optional<Node> node = value.producer();
  if (node && is_plain_view(*node)) {
    const std::optional<Bytes> inner = scaled_bytes(node->input(0));
    return inner ? std::optional(inner->viewed(*node)) : std::nullopt;
  }
  for (size_t slot = 0; node && node->op() == "Mul" && slot < 2; ++slot) {
    const std::optional<Bytes> inner = centred_bytes(node->input(slot));
    if (inner && !inner->term && inner->bytes.dtype() == DType::Int8)
      return inner->with(node->input(1 - slot), value.extents());
  }
  return std::nullopt;
}

bool reads_windows(Value value) {
  for (; value.producer() && is_view(*value.producer()); value = value.producer()->input(0)) {
    if (value.producer("Window")) return true;
  }
  return false;
}

// Converts before the views, which may repeat elements.
Value converted(Value value, DType dtype) {
  const std::optional<Node> node = value.producer();
  if (value.producer("Cast") && node->input(0).dtype() == dtype && is_half(dtype))
    return node->input(0);
  if (!node || !is_view(*node)) return cast(value, dtype);
  return viewed_like(*node, converted(node->input(0), dtype));
}

// Floats multiply small integers exactly, while no sum has more digits than they.
std::optional<Value> exact_in_floats(Value left, Value right) {
  const double term = interval_of(left).size() * interval_of(right).size();
  if (term > 0x1p32 || typical(product_of(left.extents())) < 2 * typical(left.extent(-1)))
    return std::nullopt;
  const auto terms_within = [term](double limit) {
    return static_cast<int64_t>(limit / std::max(term, 1.0));
  };
  const Extent depth = left.extent(-1);
  const bool is_short = surely_at_most(depth, terms_within(0x1p24));
  if (!is_short && !holds(depth <= terms_within(0x1p53))) return std::nullopt;
  const DType dtype = is_short ? DType::Float32 : DType::Float64;
  const Value sums = left.graph().add("MatMul", {converted(left, dtype), converted(right, dtype)});
  return cast(is_short ? sums : cast(sums, DType::Int64), DType::Int32);
}

// The rows that share all of their scales and zero points; 0 if all do.
int64_t common_run(const NarrowWeights& weights) {
  return std::gcd(weights.scales ? weights.scales->run : 0, weights.zeros ? weights.zeros->run : 0);
}

// A divisor of `run`, which may be 0 for any, of at most `limit` rows that fill whole words.
int64_t group_within(int64_t run, int64_t limit, const NarrowFormat& format) {
  const int64_t unit = format.codes_in_word();
  if (run == 0) return round_up(ceil_div(format.depth, ceil_div(format.depth, limit)), unit);
  int64_t group = std::min(run, limit) / unit * unit;
  while (group > 0 && run % group != 0) group -= unit;
  return group;
}

void describe_codes(NarrowWeights& weights) {
  NarrowFormat& format = weights.format;
  if (format.bits == 16) format.codes = weights.codes.dtype();
  format.rounded = weights.rounded;
  if (format.sums == Sums::Integers) {
    if (format.bits == 8) format.codes = DType::Int8;
    format.scales = DType::Int32;
    if (weights.zeros || weights.zero != (format.bits == 8 ? weights.centre : 0))
      format.zeros = DType::Int32;
    return;
  }
  if (weights.scales) format.scales = weights.scales->dtype();
  if (format.step() == 1 && format.bits == 8 && !weights.zeros && weights.zero == 128) {
    format.codes = DType::Int8;
  } else if (!weights.zeros) {
    format.zero = weights.zero;
  }
  if (weights.zeros)
    format.zeros = weights.zeros->is_code() && weights.zero == 0 ? DType::UInt8 : DType::Float32;
}

void lay_out(NarrowFormat& format, const Hardware& hardware) {
  const int64_t zeros = format.zeros ? format.width * bytes_of(*format.zeros) : 0;
  format.header_bytes = round_up(format.zeros_offset() + zeros, hardware.vector_bytes);
  const int64_t terms = format.sums == Sums::Floats ? 0 : 8 * format.groups();
  // With an odd number of cache lines, the rows of a tile lie in different sets.
  format.row_bytes = (ceil_div(format.terms_offset() + terms, cache_line) | 1) * cache_line;
}

DType left_integers(DType byte, int64_t bits, const DotInstructions& dots) {
  return (bits < 8 ? dots.small_bytes : dots.bytes).empty() ? DType::Int16 : byte;
}

// Whether it moves the channels of a row-major image to the end.
bool gathers_planes(Node node) {
  return node.op() == "Transpose" && node.output().rank() >= 3 &&
         node.attrs().get_ints("perm").back() == 1 && node.input(0).extent(1) != 1 &&
         lies_by_planes(node.input(0));
}

// The copy of a block converts and pads, unless the padding would cut it into short runs. It reads
// a window's channels in vectors, so they must lie together.
void store_source_of(Value left, Marks& marks) {
  bool is_in_window = false;
  // With one spatial axis, moving the channels to the front looks the same. The two take turns.
  int turns = 0;
  for (std::optional<Node> node = left.producer(); node; node = node->input(0).producer()) {
    const DType dtype = node->output().dtype();
    const bool pads = node->op() == "Pad" && is_byte(dtype) &&
                      typical(node->output().extent(-1)) >= min_padded_channels;
    const bool widens =
        node->op() == "Cast" && dtype == DType::Float32 && is_half(node->input(0).dtype());
    is_in_window |= node->op() == "Window";
    turns += is_in_window && node->op() == "Transpose" ? 1 : 0;
    const bool gathers = is_in_window && turns % 2 == 0 && gathers_planes(*node);
    if ((is_view(*node) || pads || widens) && !gathers) continue;
    marks.stored.insert(*node);
    return;
  }
}

std::optional<Value> integer_left(Value left, NarrowWeights& weights, const DotInstructions& dots,
                                  Marks& marks) {
  const std::optional<Bytes> found = centred_bytes(left);
  if (!found || common_run(weights) != 0) return std::nullopt;
  const bool is_by_row = found->term && found->term.rank() > 0;
  if (is_by_row && run_along_last_axis(found->term) != 0) return std::nullopt;
  NarrowFormat& format = weights.format;
  format.sums = Sums::Integers;
  format.left = left_integers(DType::UInt8, format.bits, dots);
  if (format.left == DType::Int16 && !dots.small_bytes.empty()) {
    if (const std::optional<int64_t> centre = centre_of_small_bytes(weights.codes)) {
      format.left = DType::UInt8;
      weights.centre = *centre;
    }
  }
  format.group = round_up(format.depth, format.codes_in_word());
  const bool is_moved = format.left == DType::UInt8 && found->bytes.dtype() == DType::Int8;
  if (found->term || is_moved)
    format.left_zero = is_by_row ? NarrowFormat::LeftZero::ByRow : NarrowFormat::LeftZero::Shared;
  store_source_of(found->bytes, marks);
  return cast(found->bytes, DType::Int32) - (found->term ? found->term : scalar_like(left, 0));
}

// The bfloat16 value of which this is a widened view, if the processor can multiply that.
Value bfloats_behind(Value value, const Hardware& hardware) {
  const std::optional<Node> source = behind_views(value).producer("Cast");
  const bool suits = source && source->input(0).dtype() == DType::BFloat16 &&
                     value.dtype() == DType::Float32 && !hardware.dots.bfloats.empty();
  return suits ? source->input(0) : Value();
}

Value bfloat_left(Value left, NarrowFormat& format, const Hardware& hardware, Marks& marks) {
  format.left = format.codes = DType::BFloat16;
  format.group = group_within(0, max_partial_terms, format);
  store_source_of(bfloats_behind(left, hardware), marks);
  return cast(converted(left, DType::BFloat16), DType::Float32);
}

// Neither operand is a constant, so the right one is packed in each run.
std::optional<Value> product_of_bfloats(Value left, Value right, Marks& marks, Packer& packer) {
  const Hardware& hardware = packer.hardware();
  const std::optional<int64_t> depth = right.extent(-2).number();
  if (!bfloats_behind(left, hardware) || !bfloats_behind(right, hardware) || !depth ||
      *depth % 2 != 0 || is_symbolic(right.extent(-1)) ||
      typical(left.extent(-2)) < min_rows_for_pairs) {
    return std::nullopt;
  }
  NarrowFormat format{
      .bits = 16, .width = panel_width(right.extent(-1), 4, hardware), .depth = *depth};
  const Value operand = bfloat_left(left, format, hardware, marks);
  lay_out(format, hardware);
  const Node product = left.graph().add_node("MatMul", {operand, right});
  packer.pack_pairs(product, format);
  return product.output();
}

std::optional<Value> float_left(Value left, NarrowWeights& weights, const Hardware& hardware,
                                Marks& marks) {
  NarrowFormat& format = weights.format;
  if (weights.codes.source.dtype() == DType::BFloat16 && format.bits == 16 &&
      bfloats_behind(left, hardware))
    return bfloat_left(left, format, hardware, marks);
  const bool may_scale =
      hardware.factors_scales && format.bits <= 8 && weights.rounded == DType::Float32;
  const std::optional<Bytes> found = may_scale ? scaled_bytes(left) : std::nullopt;
  const int64_t block = found && found->term.rank() > 0 ? run_along_last_axis(found->term) : 0;
  if (block > 0)
    format.group = group_within(std::gcd(block, common_run(weights)), max_scaled_group, format);
  if (format.group > 0 && std::abs(weights.zero) <= UINT8_MAX) {
    format.sums = Sums::ScaledIntegers;
    format.left = left_integers(DType::Int8, format.bits, hardware.dots);
    store_source_of(found->bytes, marks);
    return cast(found->bytes, DType::Float32) * found->term;
  }
  // A convolution has rows enough for wide panels, which spare it the copy of its windows.
  if (format.bits == 16 && reads_windows(left)) return std::nullopt;
  format.group = group_within(common_run(weights), max_unpacked_rows, format);
  if (format.group == 0) return std::nullopt;
  format.scales_sums = may_scale && weights.scales;
  store_source_of(left, marks);
  return left;
}

}  // namespace

std::optional<NarrowWeights> integer_filters(Value weights, const Packer& packer) {
  const Shape shape = weights.shape();
  const Value matrix =
      transpose(reshape(weights, {shape[0], weights.elements() / shape[0]}), {1, 0});
  std::optional<NarrowWeights> found = find_narrow_weights(matrix, !packer.is_for_price(), false);
  return found && common_run(*found) == 0 ? found : std::nullopt;
}

Value product_of_transformed(Value shorts, NarrowWeights filters, int64_t outputs, Packer& packer) {
  const int64_t depth = shorts.extent(-1).pin();
  filters.is_transformed = true;
  filters.format = {.sums = Sums::Integers,
                    .left = DType::Int16,
                    .bits = 16,
                    .codes = DType::Int16,
                    .width = panel_width(outputs, 4, packer.hardware()),
                    .depth = depth,
                    .group = round_up(depth, 2)};
  lay_out(filters.format, packer.hardware());
  const Value wide = cast(shorts, DType::Int32);
  const Value stand_in = broadcast(scalar_like(wide, 0), Extents{shorts.extent(0), depth, outputs});
  const Node product = shorts.graph().add_node("MatMul", {wide - scalar_like(wide, 0), stand_in});
  packer.stand_in(product, std::make_shared<NarrowWeights>(std::move(filters)));
  return product.output();
}

bool may_be_narrow(Value right, const Hardware& hardware) {
  const Value source = behind_views(right);
  if (const Tensor tensor = source.constant())
    return hardware.halves_weights && tensor.dtype() == DType::Float32 &&
           tensor.elements() >= min_halved_elements && exact_half_type(tensor);
  return source.producer() && source.producer()->op_class() == OpClass::Elementwise;
}

std::optional<Value> narrow_product(Value left, Value right, Marks& marks, Packer& packer) {
  const Hardware& hardware = packer.hardware();
  const DType dtype = left.dtype();
  if ((dtype != DType::Int32 && dtype != DType::Float32) || product_of(left.extents()) == 0 ||
      product_of(right.extents()) == 0 || typical(right.extent(-1)) < min_columns) {
    return std::nullopt;
  }
  const Extents shape = left.extents();
  const Extent rows = product_of(std::span(shape).first(shape.size() - 1));
  const bool may_halve = hardware.halves_weights &&
                         rows.number().value_or(0) <= max_rows_for_halving && !reads_windows(left);
  std::optional<NarrowWeights> weights =
      find_narrow_weights(right, !packer.is_for_price(), may_halve);
  std::optional<Value> operand;
  if (weights) {
    weights->format = {.bits = weights->codes.bits,
                       .width = panel_width(right.extent(-1), 4, hardware),
                       .depth = right.extent(-2).pin()};
    operand = dtype == DType::Int32 ? integer_left(left, *weights, hardware.dots, marks)
                                    : float_left(left, *weights, hardware, marks);
  }
  if (!operand && dtype == DType::Int32) return exact_in_floats(left, right);
  if (!operand) return weights ? std::nullopt : product_of_bfloats(left, right, marks, packer);
  describe_codes(*weights);
  lay_out(weights->format, hardware);

  const Value stand_in = broadcast(scalar_like(left, 0), right.extents());
  const Node product = left.graph().add_node("MatMul", {*operand, stand_in});
  packer.stand_in(product, std::make_shared<NarrowWeights>(std::move(*weights)));
  return product.output();
}

}  // namespace fusewright::cpu
