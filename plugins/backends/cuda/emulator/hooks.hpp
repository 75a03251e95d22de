// What an emulated kernel asks of the emulator. This text is also the start of its prelude.
#ifndef FUSEWRIGHT_CUDA_HOOKS
#define FUSEWRIGHT_CUDA_HOOKS

namespace fusewright::cuda {

// One lane's share of an ldmatrix or an mma.
struct WarpCall {
  enum Kind { Load, LoadTransposed, MultiplyF16, MultiplyBf16, MultiplyTf32 };
  Kind kind = Load;
  const void* row = nullptr;
  unsigned* loaded = nullptr;
  const unsigned* left = nullptr;
  const unsigned* right = nullptr;
  float* sums = nullptr;
};

struct Hooks {
  struct Number {
    unsigned x = 0;
  };
  // Of the fiber that is running.
  Number thread;
  Number block;
  Number grid;
  char* shared = nullptr;

  void (*check_access)(Hooks*, const void* address, int bytes, int alignment) = nullptr;
  // Gives whether any thread voted yes.
  bool (*block_barrier)(Hooks*, bool vote) = nullptr;
  void (*wait_for_blocks)(Hooks*) = nullptr;
  unsigned long long (*shuffle)(Hooks*, unsigned long long bits, int lane) = nullptr;
  void (*warp_call)(Hooks*, WarpCall* call) = nullptr;
  void (*copy_async)(Hooks*, void* to, const void* from, int bytes) = nullptr;
  void (*commit_copies)(Hooks*) = nullptr;
  void (*wait_for_copies)(Hooks*, int newest) = nullptr;
};

using Entry = void (*)(Hooks*, const long long* arguments);

}  // namespace fusewright::cuda

#endif
