// Element types, and the primitives that C++ lacks or defines otherwise.
typedef signed char int8;
typedef short int16;
typedef int int32;
typedef long long int64;
typedef unsigned char uint8;
typedef unsigned short uint16;
typedef unsigned int uint32;
typedef unsigned long long uint64;
typedef float float32;
typedef double float64;
struct float16 { uint16 bits; };
struct bfloat16 { uint16 bits; };

template <int Bytes> struct Unsigned { typedef uint32 Word; };
template <> struct Unsigned<8> { typedef uint64 Word; };
// Integer arithmetic runs in this type, in which it wraps.
template <class T> using Word = typename Unsigned<sizeof(T)>::Word;

template <class To, class From>
FW_INLINE To bit_cast(From value) {
  union { From from; To to; } both = {value};
  return both.to;
}

template <class T> FW_INLINE T widen(T x) { return x; }
FW_INLINE float widen(float16 x) { return float_of_half(x.bits); }
FW_INLINE float widen(bfloat16 x) { return bit_cast<float>((uint32)x.bits << 16); }

#ifndef FW_HAS_SM80_INSTRUCTIONS
FW_INLINE uint16 bfloat_of_float(float value) {
  const uint32 bits = bit_cast<uint32>(value);
  return value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
#endif

// Rounds an inexact result to its odd neighbour, so that rounding it again does no harm.
FW_INLINE float round_to_odd(double x) {
  const float nearest = (float)x;
  if (x != x || nearest == x) return nearest;
  return bit_cast<float>((bit_cast<uint32>(nearest) - (fabsf(nearest) > fabs(x))) | 1);
}

FW_INLINE float16 to_float16(float x) { return {half_of_float(x)}; }
FW_INLINE float16 to_float16(double x) { return to_float16(round_to_odd(x)); }
FW_INLINE bfloat16 to_bfloat16(float x) { return {bfloat_of_float(x)}; }
FW_INLINE bfloat16 to_bfloat16(double x) { return to_bfloat16(round_to_odd(x)); }

template <class To, class Float>
FW_INLINE To saturate(Float x) {
  constexpr bool is_signed = (To)-1 < 0;
  constexpr To highest = (To)(~0ULL >> (64 - 8 * sizeof(To) + is_signed));
  constexpr To lowest = is_signed ? -highest - 1 : 0;
  return x != x ? 0 : x <= (Float)lowest ? lowest : x >= (Float)highest ? highest : (To)x;
}

template <class T> FW_INLINE T add(T a, T b) { return (T)((Word<T>)a + (Word<T>)b); }
template <class T> FW_INLINE T subtract(T a, T b) { return (T)((Word<T>)a - (Word<T>)b); }
template <class T> FW_INLINE T multiply(T a, T b) { return (T)((Word<T>)a * (Word<T>)b); }
template <class T> FW_INLINE T negate(T x) { return subtract((T)0, x); }
template <class T> FW_INLINE T absolute(T x) { return x > 0 ? x : (T)-1 < 0 ? negate(x) : x; }
template <class T> FW_INLINE bool is_minus_one(T x) { return (T)-1 < 0 && x == (T)-1; }
template <class T> FW_INLINE T sign(T x) { return x > 0 ? (T)1 : x < 0 ? (T)-1 : x; }

template <class T>
FW_INLINE T divide(T a, T b) {
  return b == 0 ? (T)0 : is_minus_one(b) ? negate(a) : (T)(a / b);
}

template <class T>
FW_INLINE T modulo(T a, T b) {
  return b == 0 || is_minus_one(b) ? 0 : a % b;
}

template <class T>
FW_INLINE T power(T base, T exponent) {
  if (exponent < 0 && base != 1 && !is_minus_one(base)) return 0;
  T result = 1;
  for (Word<T> rest = exponent; rest != 0; rest >>= 1, base = multiply(base, base)) {
    if (rest & 1) result = multiply(result, base);
  }
  return result;
}

template <class T>
FW_INLINE T shift_left(T x, T count) {
  return (Word<T>)count < 8 * sizeof(T) ? (T)((Word<T>)x << count) : 0;
}

template <class T>
FW_INLINE T shift_right(T x, T count) {
  return (Word<T>)count < 8 * sizeof(T) ? x >> count : x < 0 ? -1 : 0;
}

// Division of an index by an extent of the run. The low half of `inverse` is a multiplier, and the
// high half a shift.
FW_INLINE int32 quotient(int32 x, int32, int64 inverse) {
  return (uint64)(uint32)x * (uint32)inverse >> (int32)(inverse >> 32);
}
FW_INLINE int64 quotient(int64 x, int64 divisor, int64) { return x / divisor; }

template <class T>
FW_INLINE T left_over(T x, T divisor, int64 inverse) {
  return x - quotient(x, divisor, inverse) * divisor;
}

// NaN wins, and -0 is less than +0.
template <class T> FW_INLINE bool has_sign(T) { return false; }
FW_INLINE bool has_sign(float x) { return bit_cast<int32>(x) < 0; }
FW_INLINE bool has_sign(double x) { return bit_cast<int64>(x) < 0; }
template <class T> FW_INLINE T maximum(T a, T b) { return a != a || a > b || (a == b && has_sign(b)) ? a : b; }
template <class T> FW_INLINE T minimum(T a, T b) { return a != a || a < b || (a == b && has_sign(a)) ? a : b; }

#define FW_NATIVELY(T, name, wide) FW_INLINE T name(T a, T b) { return {name##_##T(a.bits, b.bits)}; }
#define FW_IN_FLOAT32(T, name, wide) \
  FW_INLINE T name(T a, T b) { const float x = widen(a), y = widen(b); return to_##T(wide); }
#define FW_ARITHMETIC(T, HOW) \
  HOW(T, add, x + y) HOW(T, subtract, x - y) HOW(T, multiply, x * y) \
  HOW(T, maximum, maximum(x, y)) HOW(T, minimum, minimum(x, y))
#ifdef FW_HAS_SM80_INSTRUCTIONS
FW_ARITHMETIC(float16, FW_NATIVELY)
#else
FW_ARITHMETIC(float16, FW_IN_FLOAT32)
#endif
#ifdef FW_HAS_SM90_INSTRUCTIONS
FW_ARITHMETIC(bfloat16, FW_NATIVELY)
#else
FW_ARITHMETIC(bfloat16, FW_IN_FLOAT32)
#endif

FW_INLINE float sigmoidf(float x) {
  const float small = expf(-fabsf(x));
  return (x < 0 ? small : 1) / (1 + small);
}

FW_INLINE double sigmoid(double x) {
  const double small = exp(-fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

// For results in float16, which keep 11 of the 18 bits that these get right.
FW_INLINE float quick_exp(float x) { return quick_exp2(x * 1.44269504f); }
FW_INLINE float quick_sigmoid(float x) { return quick_reciprocal(1 + quick_exp2(x * -1.44269504f)); }
FW_INLINE float quick_tanh(float x) {
  const float far = fmaf(-2, quick_reciprocal(1 + quick_exp2(x * 2.88539008f)), 1);
  return fabsf(x) < 0.0625f ? x * fmaf(x * x, -1.0f / 3, 1) : far;
}

FW_INLINE uint64 scramble(uint64 z) {
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ z >> 27) * 0x94D049BB133111EBULL;
  return z ^ z >> 31;
}

template <class Float>
FW_INLINE Float uniform(uint64 seed, uint64 step, uint64 position) {
  constexpr uint64 golden = 0x9E3779B97F4A7C15ULL;
  constexpr int digits = sizeof(Float) == 4 ? 24 : 53;
  const uint64 bits = scramble(scramble(seed + golden * step) + golden * (position + 1));
  return (Float)(bits >> (64 - digits)) * ((Float)1 / (1ULL << digits));
}

// What reductions combine with.
struct Add {
  template <class T> FW_INLINE T of(T a, T b) { return add(a, b); }
  FW_INLINE float of(float a, float b) { return a + b; }
  FW_INLINE double of(double a, double b) { return a + b; }
};
struct Mul {
  template <class T> FW_INLINE T of(T a, T b) { return multiply(a, b); }
  FW_INLINE float of(float a, float b) { return a * b; }
  FW_INLINE double of(double a, double b) { return a * b; }
};
struct Max { template <class T> FW_INLINE T of(T a, T b) { return maximum(a, b); } };
struct Min { template <class T> FW_INLINE T of(T a, T b) { return minimum(a, b); } };
