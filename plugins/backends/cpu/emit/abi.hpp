// How generated code is called. Saved programs rely on all of it, so Frame may only grow at its
// end.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace fusewright::cpu {

// What a run shares with its kernels besides the buffers.
struct alignas(64) Frame {
  // An index that was out of range, and one more than the extent of its axis; 0 if there was none.
  int64_t bad_index = 0;
  int64_t bad_extent = 0;
  const int64_t* symbols = nullptr;  // Their values in this run.
  // Loads whose guard is false read here.
  alignas(64) std::array<char, 4096> zeros{};
};

// Runs one chunk of a group. `buffers` follows the kernel's own list; `scratch` is the thread's.
using GroupFunction = void (*)(void* const* buffers, void* scratch, int64_t chunk, Frame* frame);

inline std::string group_symbol(size_t group) { return "group" + std::to_string(group); }

}  // namespace fusewright::cpu
