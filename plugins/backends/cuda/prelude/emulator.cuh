// All that differs between a GPU and the emulator, for the host's compiler. It follows
// emulator/hooks.hpp, and includes no header, since that would take longer than all the rest.
#ifdef FW_COUNTS_ACCESSES  // Each access then calls the emulator from an address of its own.
#define FW_INLINE static inline __attribute__((always_inline))
#else
#define FW_INLINE static inline
#endif
#define FW_KERNEL(threads) static void

static thread_local fusewright::cuda::Hooks* fw_hooks;
#define threadIdx (fw_hooks->thread)
#define blockIdx (fw_hooks->block)
#define gridDim (fw_hooks->grid)

struct Argument {
  long long bits;
  template <class T>
  operator T() const {
    return (T)bits;
  }
};

#define FW_UNARY(name) extern "C" double name(double); extern "C" float name##f(float);
#define FW_BINARY(name) \
  extern "C" double name(double, double); extern "C" float name##f(float, float);
FW_UNARY(fabs) FW_UNARY(floor) FW_UNARY(ceil) FW_UNARY(rint) FW_UNARY(sqrt) FW_UNARY(exp)
FW_UNARY(exp2) FW_UNARY(expm1) FW_UNARY(log) FW_UNARY(log1p) FW_UNARY(erf) FW_UNARY(erfc) FW_UNARY(sin)
FW_UNARY(cos) FW_UNARY(tan) FW_UNARY(asin) FW_UNARY(acos) FW_UNARY(atan) FW_UNARY(sinh)
FW_UNARY(cosh) FW_UNARY(tanh) FW_UNARY(asinh) FW_UNARY(acosh) FW_UNARY(atanh)
FW_BINARY(fmod) FW_BINARY(pow) FW_BINARY(atan2) FW_BINARY(copysign)
extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);
FW_INLINE double rsqrt(double x) { return 1 / sqrt(x); }
FW_INLINE float rsqrtf(float x) { return (float)rsqrt(x); }

#define FW_EMULATED
FW_INLINE float quick_reciprocal(float x) { return 1 / x; }
FW_INLINE float quick_exp2(float x) { return x < -126 ? 0 : exp2f(x); }

FW_INLINE char* shared_memory() { return fw_hooks->shared; }
FW_INLINE void check_access(const void* address, int bytes, int alignment) {
  fw_hooks->check_access(fw_hooks, address, bytes, alignment);
}
FW_INLINE void __syncthreads() { fw_hooks->block_barrier(fw_hooks, false); }
FW_INLINE bool __syncthreads_or(bool vote) { return fw_hooks->block_barrier(fw_hooks, vote); }
FW_INLINE void __threadfence() {}

// Only a thread that waits for other blocks reads in this way, so they get their turn.
FW_INLINE unsigned load_acquire(const unsigned* address) {
  fw_hooks->wait_for_blocks(fw_hooks);
  return *(const volatile unsigned*)address;
}

template <class T>
FW_INLINE T __shfl_sync(unsigned, T value, int lane) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = fw_hooks->shuffle(fw_hooks, bits, lane);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

// A fiber gives way only at a barrier or a shuffle, so these are atomic as they stand.
template <class T>
FW_INLINE T atomicCAS(T* address, T expected, T value) {
  check_access(address, sizeof(T), sizeof(T));
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

template <class T>
FW_INLINE T atomicAdd(T* address, T value) {
  return atomicCAS(address, *address, (T)(*address + value));
}

// The hardware flushes subnormal operands and results of this one.
FW_INLINE float atomicAdd(float* address, float value) {
  struct Flush {
    static float of(float x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }
  };
  check_access(address, 4, 4);
  const float old = *address;
  *address = Flush::of(Flush::of(old) + Flush::of(value));
  return old;
}

FW_INLINE float float_of_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
FW_INLINE unsigned short half_of_float(float value) {
  return __builtin_bit_cast(unsigned short, (_Float16)value);
}

FW_INLINE unsigned tf32_of_float(unsigned bits) {
  return (bits & 0x7F800000) == 0x7F800000 ? bits | (bits << 9 != 0) << 22 : (bits + 0x1000) & ~0x1FFF;
}

typedef fusewright::cuda::WarpCall WarpCall;
#define FW_MMA(function, kind)                                                   \
  FW_INLINE void function(float (&c)[4], const unsigned* a, const unsigned* b) { \
    WarpCall call{WarpCall::kind, nullptr, nullptr, a, b, c};                    \
    fw_hooks->warp_call(fw_hooks, &call);                                        \
  }
FW_MMA(mma_f16, MultiplyF16) FW_MMA(mma_bf16, MultiplyBf16) FW_MMA(mma_tf32, MultiplyTf32)

#define FW_LDMATRIX(function, kind)                             \
  FW_INLINE void function(unsigned (&to)[4], const void* row) { \
    check_access(row, 16, 16);                                  \
    WarpCall call{WarpCall::kind, row, to};                     \
    fw_hooks->warp_call(fw_hooks, &call);                       \
  }
FW_LDMATRIX(load_matrices, Load) FW_LDMATRIX(load_transposed_matrices, LoadTransposed)

template <int Bytes>
FW_INLINE void copy_async(void* to, const void* from, bool is_inside) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16);
  check_access(to, Bytes, Bytes);
  check_access(from, is_inside ? Bytes : 0, Bytes);
  fw_hooks->copy_async(fw_hooks, to, is_inside ? from : nullptr, Bytes);
}
FW_INLINE void commit_copies() { fw_hooks->commit_copies(fw_hooks); }
template <int Newest>
FW_INLINE void wait_for_copies() { fw_hooks->wait_for_copies(fw_hooks, Newest); }
