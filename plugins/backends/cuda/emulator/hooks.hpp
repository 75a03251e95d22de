// What an emulated kernel asks of the emulator. This text is also the start of its prelude.
#ifndef FUSEWRIGHT_CUDA_HOOKS
#define FUSEWRIGHT_CUDA_HOOKS

namespace fusewright::cuda {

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
  void (*block_barrier)(Hooks*) = nullptr;
  void (*wait_for_blocks)(Hooks*) = nullptr;
  unsigned long long (*shuffle)(Hooks*, unsigned long long bits, int lane) = nullptr;
};

using Entry = void (*)(Hooks*, const long long* arguments);

}  // namespace fusewright::cuda

#endif
