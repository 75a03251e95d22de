// All that differs between a GPU and the emulator, for the GPU.
#define FW_INLINE static __device__ __forceinline__
#define FW_KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)

FW_INLINE char* shared_memory() {
  extern __shared__ __align__(128) char block_memory[];
  return block_memory;
}

FW_INLINE void check_access(const void*, int, int) {}

FW_INLINE unsigned load_acquire(const unsigned* address) {
  unsigned value;
  asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

FW_INLINE float float_of_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

FW_INLINE unsigned short half_of_float(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// To about 22 bits.
FW_INLINE float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

FW_INLINE float quick_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

#define FW_ON_HALVES(function, instruction)                                  \
  FW_INLINE unsigned short function(unsigned short a, unsigned short b) {    \
    asm(instruction " %0, %0, %1;" : "+h"(a) : "h"(b));                      \
    return a;                                                                \
  }

#if __CUDA_ARCH__ >= 900
#define FW_HAS_SM90_INSTRUCTIONS
FW_ON_HALVES(add_bfloat16, "add.rn.bf16")
FW_ON_HALVES(subtract_bfloat16, "sub.rn.bf16")
FW_ON_HALVES(multiply_bfloat16, "mul.rn.bf16")
FW_ON_HALVES(maximum_bfloat16, "max.NaN.bf16")
FW_ON_HALVES(minimum_bfloat16, "min.NaN.bf16")
#endif

#if __CUDA_ARCH__ >= 800
#define FW_HAS_SM80_INSTRUCTIONS
FW_ON_HALVES(add_float16, "add.rn.f16")
FW_ON_HALVES(subtract_float16, "sub.rn.f16")
FW_ON_HALVES(multiply_float16, "mul.rn.f16")
FW_ON_HALVES(maximum_float16, "max.NaN.f16")
FW_ON_HALVES(minimum_float16, "min.NaN.f16")

FW_INLINE unsigned short bfloat_of_float(float value) {
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

FW_INLINE float maximum(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

FW_INLINE float minimum(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

// PTX names the high half first.
#define FW_PAIR(function, type)                                                   \
  FW_INLINE unsigned function(float low, float high) {                            \
    unsigned pair;                                                                \
    asm("cvt.rn." type ".f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));    \
    return pair;                                                                  \
  }
FW_PAIR(pair_of_halves, "f16x2")
FW_PAIR(pair_of_bfloats, "bf16x2")

FW_INLINE unsigned tf32_of_float(unsigned bits) {
  asm("{ .reg .f32 x; mov.b32 x, %0; cvt.rna.tf32.f32 %0, x; }" : "+r"(bits));
  return bits;
}

// emulator/warp_instructions.cpp says which lane holds what.
#define FW_MMA(function, form)                                                                  \
  FW_INLINE void function(float (&c)[4], const unsigned* a, const unsigned* b) {                \
    asm volatile("mma.sync.aligned." form " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                               \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));           \
  }
FW_MMA(mma_f16, "m16n8k16.row.col.f32.f16.f16.f32")
FW_MMA(mma_bf16, "m16n8k16.row.col.f32.bf16.bf16.f32")
FW_MMA(mma_tf32, "m16n8k8.row.col.f32.tf32.tf32.f32")

FW_INLINE unsigned shared_address(const void* address) { return __cvta_generic_to_shared(address); }

#define FW_LDMATRIX(function, form)                                                      \
  FW_INLINE void function(unsigned (&to)[4], const void* row) {                          \
    asm volatile("ldmatrix.sync.aligned.m8n8." form ".shared.b16 {%0,%1,%2,%3}, [%4];"   \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                    \
                 : "r"(shared_address(row)) : "memory");                                 \
  }
FW_LDMATRIX(load_matrices, "x4")
FW_LDMATRIX(load_transposed_matrices, "x4.trans")

// Starts a copy to shared memory. Unless `is_inside`, it reads nothing and writes zeros.
template <int Bytes>
FW_INLINE void copy_async(void* to, const void* from, bool is_inside) {
  const unsigned read = is_inside ? Bytes : 0;
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"(shared_address(to)), "l"(from), "r"(read) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;"
                 :: "r"(shared_address(to)), "l"(from), "r"(read), "n"(Bytes) : "memory");
  }
}

FW_INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// For this thread's copies, but for its newest groups.
template <int Newest>
FW_INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" :: "n"(Newest) : "memory");
}
#endif
