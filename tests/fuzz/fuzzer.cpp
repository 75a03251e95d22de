// The libFuzzer program. FUSEWRIGHT_FUZZ names the target; scripts/fuzz sets it.
#include <cstdlib>

#include "support.hpp"
#include "targets.hpp"

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*words*/) {
  // libFuzzer must see the plugins' counters before its first input.
  std::vector<fusewright::Entry> entries;
  fusewright::test::host().entries(entries);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const target = std::getenv("FUSEWRIGHT_FUZZ");
  fusewright::fuzz::feed(target != nullptr ? target : "",
                         {reinterpret_cast<const char*>(data), size});
  return 0;
}
