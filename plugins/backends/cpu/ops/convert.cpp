// LLVM would turn most conversions of half types into calls of a run-time library that the process
// may not have, so they are spelt out here, unless the machine has an instruction.
#include "ops/convert.hpp"

#include <cmath>

#include "jit/support.hpp"
#include "ops/ops.hpp"

namespace fusewright::cpu {
namespace {

constexpr uint32_t kExponentBits = 0x7F800000;
constexpr uint32_t kQuietBit = 0x00400000;
constexpr uint32_t kFloat16Rebias = (127 - 15) << 23;
constexpr double kLeastNormalFloat16 = 0x1p-14;

int stored_width(DType dtype) { return static_cast<int>(bytes_of(dtype)) * 8; }

int register_width(DType dtype) {
  if (dtype == DType::Bool) return 1;
  return is_half(dtype) ? 32 : stored_width(dtype);
}

bool converts_float16(Reg x) { return !x.machine().is_x86() || x.machine().has("f16c"); }

Reg widen_float16(Reg stored) {
  if (converts_float16(stored)) return stored.as_float().resize(32);
  const Reg bits = stored.resize(32);
  const Reg size = bits & 0x7FFF;
  const Reg subnormal = size.to_float(32, true) * 0x1p-24;
  const Reg finite = select(less(size, 0x0400), subnormal.bits(), (size << 13) + kFloat16Rebias);
  const Reg positive = select(less(size, 0x7C00), finite, (size << 13) | kExponentBits);
  return (positive | ((bits & 0x8000) << 16)).as_float();
}

// `x` is a float16 value already.
Reg narrow_float16(Reg x) {
  if (converts_float16(x)) return x.resize(16).bits();
  const Reg size = magnitude(x);
  const Reg subnormal = (size + 0.5).bits();  // The last bit of 0.5 is worth 2^-24.
  const Reg normal = (size.bits() - kFloat16Rebias) >> 13;
  const Reg finite = select(less(size, kLeastNormalFloat16), subnormal, normal);
  const Reg positive = select(less(size, INFINITY), finite, size.bits() >> 13);
  return ((positive & 0x7FFF) | (sign_bit(x) >> 16)).resize(16);
}

Reg round_to_float16(Reg x) {
  if (converts_float16(x)) return x.resize(16).resize(32);
  // Adding a number 2^13 times as large pushes out just the bits that float16 lacks.
  const Reg size = magnitude(x);
  const Reg binade = (at_most(size, 0x1p16).bits() & kExponentBits).as_float();
  const Reg shifter = at_least(binade, kLeastNormalFloat16) * 0x1p13;
  const Reg rounded = (size + shifter) - shifter;
  return (select(less(65504.0, rounded), INFINITY, rounded).bits() | sign_bit(x)).as_float();
}

Reg round_to_bfloat16(Reg x) {
  const Reg bits = x.bits();
  const Reg nearest_even = bits + 0x7FFF + ((bits >> 16) & 1);
  return (select(is_nan(x), bits | kQuietBit, nearest_even) & 0xFFFF0000).as_float();
}

// Truncates to float32 and sets the last bit if anything was lost. Rounding that to a half type
// gives what rounding the float64 directly would.
Reg narrow_to_odd(Reg x) {
  const Reg nearest = x.resize(32);
  const Reg size = magnitude(x);
  const Reg kept = magnitude(nearest).resize(64);
  const Reg rounded_up = less(size, kept);
  const Reg inexact = rounded_up | less(kept, size);
  return ((nearest.bits() - rounded_up.resize(32)) | inexact.resize(32)).as_float();
}

// LLVM's saturating intrinsics work one lane at a time on x86.
Reg float_to_integer(DType to, Reg x) {
  const int width = stored_width(to);
  const int digits = is_signed(to) ? width - 1 : width;
  const double limit = std::ldexp(1.0, digits);
  const Reg bounded =
      is_signed(to) ? at_least(select(is_nan(x), 0.0, x), -limit) : select(less(0.0, x), x, 0.0);
  if (width < 32) return at_most(bounded, limit - 1).to_integer(32, true).resize(width);
  const uint64_t highest = ~uint64_t{0} >> (64 - digits);
  return select(less(bounded, limit), bounded.to_integer(width, is_signed(to)), highest);
}

Reg integer_to_float(DType from, DType to, Reg x) {
  if (x.width() < 32) {
    return round_to(to, x.resize(32, is_signed(from)).to_float(register_width(to), true));
  }
  if (!is_half(to)) return x.to_float(stored_width(to), is_signed(from));
  return round_to(to, narrow_to_odd(x.to_float(64, is_signed(from))));
}

Reg float_to_float(DType to, Reg x) {
  if (!is_half(to)) return x.resize(stored_width(to));
  return round_to(to, x.width() == 64 ? narrow_to_odd(x) : x);
}

void require_real(DType dtype) {
  if (is_complex(dtype)) internal_error("a ", dtype, " value has no register of its own");
}

}  // namespace

Reg round_to(DType dtype, Reg x) {
  if (dtype == DType::Float16) return round_to_float16(x);
  return dtype == DType::BFloat16 ? round_to_bfloat16(x) : x;
}

Reg cast(DType from, DType to, Reg x) {
  require_real(from);
  require_real(to);
  if (from == to) return x;
  if (to == DType::Bool) return ~equal(x, 0);
  if (is_float(from)) return is_float(to) ? float_to_float(to, x) : float_to_integer(to, x);
  return is_float(to) ? integer_to_float(from, to, x) : x.resize(stored_width(to), is_signed(from));
}

Reg bit_cast(DType from, DType to, Reg x) {
  Builder& builder = x.builder();
  Val stored = to_memory(builder, from, x.value());
  Ty type = memory_type(builder, to, x.lanes());
  return x.with(from_memory(builder, to, LLVMBuildBitCast(x.ir(), stored, type, "")));
}

Ty register_type(Builder& builder, DType dtype, int lanes) {
  require_real(dtype);
  if (!is_float(dtype)) return with_lanes(builder.int_type(register_width(dtype)), lanes);
  if (dtype == DType::Float64) return with_lanes(LLVMDoubleTypeInContext(builder.context()), lanes);
  return with_lanes(LLVMFloatTypeInContext(builder.context()), lanes);
}

Ty memory_type(Builder& builder, DType dtype, int lanes) {
  if (dtype != DType::Bool && !is_half(dtype)) return register_type(builder, dtype, lanes);
  return with_lanes(builder.int_type(stored_width(dtype)), lanes);
}

Val from_memory(Builder& builder, DType dtype, Val stored) {
  const Reg x(builder, stored);
  switch (dtype) {
    case DType::Bool: return (~equal(x, 0)).value();
    case DType::Float16: return widen_float16(x).value();
    case DType::BFloat16: return (x.resize(32) << 16).as_float().value();
    default: return stored;
  }
}

Val to_memory(Builder& builder, DType dtype, Val value) {
  const Reg x(builder, value);
  switch (dtype) {
    case DType::Bool: return x.resize(8).value();
    case DType::Float16: return narrow_float16(x).value();
    case DType::BFloat16: return (x.bits() >> 16).resize(16).value();
    default: return value;
  }
}

Val float_constant(Builder& builder, DType dtype, double number, int lanes) {
  if (is_half(dtype)) number = Tensor::scalar(dtype, number).get_float(0);
  const DType wide = is_half(dtype) ? DType::Float32 : dtype;
  const Reg exact(builder, LLVMConstReal(register_type(builder, DType::Float64, 1), number));
  return builder.splat(cast(DType::Float64, wide, exact).value(), lanes);
}

Val int_constant(Builder& builder, DType dtype, int64_t number, int lanes) {
  if (is_half(dtype)) return float_constant(builder, dtype, static_cast<double>(number), lanes);
  return builder.splat(cast(DType::Int64, dtype, {builder, builder.index(number)}).value(), lanes);
}

}  // namespace fusewright::cpu
