// All that differs between a GPU and the emulator, for the GPU.
#define FW_INLINE static __device__ __forceinline__
#define FW_KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)

FW_INLINE char* shared_memory() {
  extern __shared__ __align__(16) char block_memory[];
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

#if __CUDA_ARCH__ >= 800
#define FW_HAS_SM80_INSTRUCTIONS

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
#endif
