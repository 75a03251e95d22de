#include "driver/toolkit.hpp"

#include <cuda.h>

namespace fusewright::cuda {

Library open_toolkit_library(const std::string& what, const std::string& file,
                             DriverVersion driver) {
  const auto will_do = [&](int major) { return !driver || major <= *driver / 1000; };
  std::vector<std::string> names;
  for (const int major : {13, 12}) {
    if (will_do(major)) names.push_back(text(file, '.', major));
  }
  if (will_do(CUDA_VERSION / 1000)) names.push_back(text(FUSEWRIGHT_CUDA_LIBRARY_DIR, '/', file));
  if (!driver) return {what, names};
  const std::string supported = text("CUDA ", *driver / 1000, '.', *driver % 1000 / 10);
  if (names.empty()) fail("the driver supports only ", supported, ", and ", what, " needs 12");
  return {text(what, " for a driver that supports up to ", supported), names};
}

}  // namespace fusewright::cuda
