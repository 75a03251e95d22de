// Convolutions work with their channels last, so values between them stay that way in memory.
#pragma once

#include <unordered_set>

#include "lowering/build/decompose.hpp"

namespace fusewright::lowering {

// For a price: the layouts of a kernel that lies between two convolutions.
Layouts likely_layouts(Graph kernel);

class LayoutChooser {
public:
  // The kernels of a plan must come in order.
  Layouts choose(Node kernel);

private:
  std::unordered_set<Value> channels_last_;
};

}  // namespace fusewright::lowering
