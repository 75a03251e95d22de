// Convolutions work with their channels last, so values between them stay that way in memory.
#pragma once

#include <unordered_set>

#include "lowering/kernel.hpp"

namespace fusewright::lowering {

class LayoutChooser {
public:
  // Sets the layouts in `options`. The kernels of a plan must come in order.
  void choose(Node kernel, LoweringOptions& options);

private:
  std::unordered_set<Value> channels_last_;
};

}  // namespace fusewright::lowering
