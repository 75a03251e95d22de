#include "schedule/narrow_weights.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "lowering/build/elemental.hpp"
#include "schedule/exact_halves.hpp"
#include "schedule/packing.hpp"

namespace fusewright::cpu {
namespace {

// Folding widens constants of bytes up to this size.
constexpr int64_t max_folded_elements = 4096;
constexpr int64_t max_shifts = 32;
constexpr int64_t min_halved_scales = 1024;
constexpr double max_constant_zero = 1 << 15;
constexpr int max_nesting = 16;

struct Place {
  Value value;
  Coordinates at;

  Node node() const { return value.producer().value_or(Node()); }
  bool is(std::string_view op) const { return value.producer(op).has_value(); }
};

Place behind_views(IndexSpace& space, Place place) {
  while (place.node() && is_plain_view(place.node())) {
    const Node view = place.node();
    const Extents shape = view.input(0).extents();
    Coordinates from(shape.size());
    if (view.op() == "Broadcast") {
      from = broadcast_coordinates(place.at, shape);
    } else if (view.op() == "Reshape") {
      from = space.reshape(place.at, place.value.extents(), shape);
    } else if (view.op() == "Transpose") {
      const Ints perm = view.attrs().get_ints("perm");
      for (size_t axis = 0; axis < perm.size(); ++axis) from[perm[axis]] = place.at[axis];
    } else {
      const Extents starts = view.attrs().get_extents("starts");
      const Ints steps = view.attrs().get_ints("steps");
      for (size_t axis = 0; axis < from.size(); ++axis)
        from[axis] = place.at[axis] * steps[axis] + starts[axis];
    }
    place = {view.input(0), std::move(from)};
  }
  return place;
}

int64_t run_along(const IndexSpace& space, const AffineExpr& index, AtomId var) {
  int64_t run = 0;
  for (const Term& term : index.terms) {
    const Atom& atom = space[term.atom];
    if ((atom.vars & space[var].vars) == 0) continue;
    const bool is_digit = atom.kind == Atom::Kind::DivMod && atom.of.sole_atom() == var;
    run = std::gcd(run, is_digit ? atom.divisor.number().value_or(1) : 1);
  }
  return run;
}

// The number, if all of a constant's elements are one small integer.
std::optional<int64_t> sole_integer(const Place& place) {
  const Tensor tensor = place.value.constant();
  if (!tensor || is_complex(tensor.dtype())) return std::nullopt;
  const int64_t size = bytes_of(tensor.dtype());
  // As bytes, a mapped tensor needs no aligned copy.
  const char* bytes = tensor.view({DType::UInt8, {tensor.bytes()}}).data<char>();
  if (std::memcmp(bytes, bytes + size, tensor.bytes() - size) != 0) return std::nullopt;
  const Tensor first(Type{tensor.dtype(), {}});
  std::memcpy(first.data(), bytes, size);
  const double number = first.get_float(0);
  if (number != std::round(number) || std::abs(number) > max_constant_zero) return std::nullopt;
  return static_cast<int64_t>(number);
}

// codes - zeros - zero.
struct Centred {
  Field codes;
  std::optional<Field> zeros{};
  int64_t zero = 0;

  // Whether no value of it changes by having that type.
  bool fits(DType dtype) const {
    if (dtype == DType::Float32) return true;
    const bool has_codes = codes.is_code() && (!zeros || zeros->is_code());
    if (dtype == DType::Int32) return has_codes || !has_floats();
    if (!has_codes || dtype == DType::Bool || is_complex(dtype)) return false;
    const int64_t low = -zero - (zeros ? (1 << zeros->bits) - 1 : 0);
    const int64_t high = (1 << codes.bits) - 1 - zero;
    if (is_float(dtype)) return std::max(-low, high) <= 256;
    const int64_t digits = std::min<int64_t>(8 * bytes_of(dtype), 32) - (is_signed(dtype) ? 1 : 0);
    const int64_t end = int64_t{1} << digits;
    return high < end && low >= (is_signed(dtype) ? -end : 0);
  }
  bool has_floats() const {
    return is_float(codes.source.dtype()) || (zeros && is_float(zeros->source.dtype()));
  }
};

class Finder {
public:
  Finder(Value right, bool with_lists) : with_lists_(with_lists) {
    const Extents shape = right.extents();
    const auto batch_shape = std::span(shape).first(shape.size() - 2);
    batch_ = space_.add_var(product_of(batch_shape));
    k_ = space_.add_var(right.extent(-2));
    n_ = space_.add_var(right.extent(-1));
    Coordinates at = space_.unflatten(AffineExpr::of(batch_), batch_shape);
    at.insert(at.end(), {right.extent(-2) == 1 ? AffineExpr() : AffineExpr::of(k_),
                         right.extent(-1) == 1 ? AffineExpr() : AffineExpr::of(n_)});
    root_ = behind_views(space_, {right, at});
  }

  std::optional<NarrowWeights> find(bool may_halve) {
    Place place = root_;
    const DType dtype = place.value.dtype();
    if (dtype == DType::Int32) return weights_of(place, {});
    if (place.is("Cast") && is_half(place.node().input(0).dtype())) place = operand(place, 0);
    const DType rounded = place.value.dtype();
    if (place.is("Constant")) {
      const bool halves_it = may_halve && halved(place, min_halved_elements);
      const std::optional<Field> halves =
          is_half(rounded) || halves_it ? float_field(place, min_halved_elements) : std::nullopt;
      return halves ? std::optional(NarrowWeights{*halves}) : std::nullopt;
    }
    if (place.is("Cast") && place.node().input(0).dtype() == DType::Float32)
      place = operand(place, 0);
    std::optional<NarrowWeights> found;
    if (!place.is("Mul")) found = weights_of(place, {});
    // Two roundings to half types would not be one.
    if (is_half(place.value.dtype()) && place.value.dtype() != rounded) return std::nullopt;
    for (size_t slot = 0; place.is("Mul") && slot < 2 && !found; ++slot) {
      if (std::optional<Field> scales = scales_of(operand(place, 1 - slot)))
        found = weights_of(operand(place, slot), std::move(scales));
    }
    if (found) found->rounded = rounded;
    return found;
  }

private:
  Place operand(const Place& place, size_t slot) {
    const Value input = place.node().input(slot);
    return behind_views(space_, {input, broadcast_coordinates(place.at, input.extents())});
  }

  std::optional<NarrowWeights> weights_of(const Place& place, std::optional<Field> scales) {
    std::optional<Centred> found = centred(place, 0);
    if (!found || !(found->codes.is_code() || narrow_again(*found))) return std::nullopt;
    return NarrowWeights{std::move(found->codes), std::move(found->zeros), found->zero,
                         std::move(scales)};
  }

  // Takes the low bytes of a small int32 constant, if they are all of it.
  static bool narrow_again(Centred& found) {
    const Tensor& source = found.codes.source;
    if (source.dtype() != DType::Int32 || source.elements() > max_folded_elements) return false;
    const auto is_byte = [](int32_t number) { return number >= INT8_MIN && number <= INT8_MAX; };
    if (!std::all_of(source.data<int32_t>(), source.data<int32_t>() + source.elements(), is_byte))
      return false;
    found.codes.bits = 8;
    found.codes.flip = 0x80;
    found.zero += 128;
    return true;
  }

  std::optional<Field> scales_of(Place place) {
    if (place.is("Cast") && place.value.dtype() == DType::Float32) place = operand(place, 0);
    const DType dtype = place.value.dtype();
    return dtype == DType::Float32 || is_half(dtype) ? float_field(place, min_halved_scales)
                                                     : std::nullopt;
  }

  static std::optional<DType> halved(const Place& place, int64_t least) {
    const Tensor tensor = place.value.constant();
    const bool is_worth = tensor.dtype() == DType::Float32 && tensor.elements() >= least;
    return is_worth ? exact_half_type(tensor) : std::nullopt;
  }

  std::optional<Field> float_field(const Place& place, int64_t least_to_halve) {
    std::optional<Field> found = whole_field(place);
    if (found) found->halved = halved(place, least_to_halve);
    if (found && found->halved) found->bits = 16;
    return found;
  }

  std::optional<Centred> centred(const Place& place, int nesting) {
    if (nesting == max_nesting) return std::nullopt;
    if (place.is("Constant")) return elements(place);
    if (place.is("And")) return masked(place);
    std::optional<Centred> found;
    if (place.is("Cast")) found = centred(operand(place, 0), nesting + 1);
    if (place.is("Sub")) found = difference(place, nesting + 1);
    for (size_t slot = 0; (place.is("Add") || place.is("Xor")) && slot < 2 && !found; ++slot) {
      const std::optional<int64_t> number = sole_integer(operand(place, 1 - slot));
      if (number) found = centred(operand(place, slot), nesting + 1);
      if (!found) continue;
      if (place.is("Add")) {
        found->zero -= *number;
      } else if (!invert(*found, *number)) {
        return std::nullopt;
      }
    }
    return found && found->fits(place.value.dtype()) ? found : std::nullopt;
  }

  static bool invert(Centred& found, int64_t bits) {
    if (found.zeros || found.zero != 0 || !found.codes.is_code()) return false;
    found.codes.flip ^= static_cast<uint8_t>(bits);
    return bits >= 0 && bits < 1 << found.codes.bits;
  }

  std::optional<Centred> difference(const Place& place, int nesting) {
    std::optional<Centred> found = centred(operand(place, 0), nesting);
    if (!found) return std::nullopt;
    if (const std::optional<int64_t> number = sole_integer(operand(place, 1))) {
      found->zero += *number;
      return found;
    }
    std::optional<Centred> zeros = centred(operand(place, 1), nesting);
    if (!zeros || zeros->zeros || found->zeros) return std::nullopt;
    found->zero -= zeros->zero;
    const Field& field = zeros->codes;
    const auto number = field.is_code() && field.bits == 8 * bytes_of(field.source.dtype())
                            ? sole_code(field)
                            : std::nullopt;
    if (number) {
      found->zero += *number;
    } else {
      found->zeros = std::move(zeros->codes);
    }
    return found;
  }

  static std::optional<int64_t> sole_code(const Field& field) {
    const auto* bytes = field.source.data<uint8_t>();
    if (std::memcmp(bytes, bytes + 1, field.source.bytes() - 1) != 0) return std::nullopt;
    return bytes[0] ^ field.flip;
  }

  std::optional<Centred> elements(const Place& place) {
    const DType dtype = place.value.dtype();
    const bool is_known = dtype == DType::UInt8 || dtype == DType::Int8 || dtype == DType::Int32 ||
                          dtype == DType::Float32 || is_half(dtype);
    std::optional<Field> field = is_known ? whole_field(place) : std::nullopt;
    if (!field) return std::nullopt;
    if (dtype == DType::Int8) field->flip = 0x80;
    return Centred{.codes = std::move(*field), .zero = dtype == DType::Int8 ? 128 : 0};
  }

  // (words >> shifts) & mask, where the shifts are evenly spaced.
  std::optional<Centred> masked(const Place& place) {
    const size_t slot = operand(place, 0).is("ShiftRight") ? 0 : 1;
    const Place shifted = operand(place, slot);
    const int64_t mask = sole_integer(operand(place, 1 - slot)).value_or(0);
    if (!shifted.is("ShiftRight") || (mask != 3 && mask != 15 && mask != 255)) return std::nullopt;
    const int64_t bits = std::popcount(static_cast<uint64_t>(mask));
    const Place words = operand(shifted, 0);
    const Place counts = operand(shifted, 1);
    const Tensor shifts = counts.value.constant();
    if (!words.is("Constant") || !shifts || shifts.elements() > max_shifts) return std::nullopt;
    const int64_t word_bits = 8 * bytes_of(words.value.dtype());
    const int64_t first = shifts.get_int(0);
    const int64_t gap = shifts.elements() > 1 ? shifts.get_int(1) - first : 0;
    for (int64_t i = 0; i < shifts.elements(); ++i) {
      const int64_t shift = shifts.get_int(i);
      if (shift < 0 || shift > word_bits - bits || shift % bits != 0 || shift != first + i * gap)
        return std::nullopt;
    }
    std::optional<Field> codes = field(words, bits, offset_of(counts) * gap + first);
    return codes ? std::optional(Centred{std::move(*codes)}) : std::nullopt;
  }

  AffineExpr offset_of(const Place& place) {
    return space_.flatten(place.at, place.value.extents());
  }

  std::optional<Field> whole_field(const Place& place) {
    if (!place.is("Constant")) return std::nullopt;
    return field(place, 8 * bytes_of(place.value.dtype()), {});
  }

  std::optional<Field> field(const Place& constant, int64_t bits, const AffineExpr& shift) {
    const AffineExpr index = offset_of(constant) * (8 * bytes_of(constant.value.dtype())) + shift;
    if (!space_.is_fixed(index) || !space_.separates(index, k_) || !space_.separates(index, n_))
      return std::nullopt;
    Field found{
        .source = constant.value.constant(), .bits = bits, .run = run_along(space_, index, k_)};
    if (!with_lists_) return found;
    found.batches = steps_along(space_, index, batch_);
    found.rows = steps_along(space_, index, k_);
    found.columns = steps_along(space_, index, n_);
    for (int64_t& start : found.batches) start += space_.evaluate(index, Ints(space_.size()));
    return found;
  }

  bool with_lists_;
  IndexSpace space_;
  AtomId batch_ = none;
  AtomId k_ = none;
  AtomId n_ = none;
  Place root_;
};

}  // namespace

bool is_plain_view(Node node) {
  const std::string_view op = node.op();
  return op == "Reshape" || op == "Transpose" || op == "Broadcast" || op == "Slice";
}

std::optional<NarrowWeights> find_narrow_weights(Value right, bool with_lists, bool may_halve) {
  if (!all_numbers(right.extents())) return std::nullopt;
  return Finder(right, with_lists).find(may_halve);
}

int64_t run_along_last_axis(Value value) {
  IndexSpace space;
  Coordinates at;
  AtomId last = none;
  for (const Extent extent : value.extents()) {
    last = space.add_var(extent);
    at.push_back(extent == 1 ? AffineExpr() : AffineExpr::of(last));
  }
  int64_t run = 0;
  for (const AffineExpr& index : behind_views(space, {value, at}).at)
    run = std::gcd(run, run_along(space, index, last));
  return run;
}

}  // namespace fusewright::cpu
