// The compiler's warnings as Python's.
#pragma once

#include "interpreter.hpp"

namespace fusewright::python {

// Whether they are kept for `give_warnings`, or printed at once.
void collect_warnings(bool collect);

// Call it with the GIL, after work that may have warned. It throws if a filter says "error".
void give_warnings();

// Gives the result of `work`, which runs without the GIL, after any warnings that it caused.
template <class Work>
auto compiler_work(const Work& work) {
  auto result = [&] {
    const WithoutGil unlocked;
    return work();
  }();
  give_warnings();
  return result;
}

}  // namespace fusewright::python
