// The operators of neural networks that go by their ONNX names.
#pragma once

#include <fusewright/plugin.hpp>

namespace fusewright::operators {

void register_nn(const fusewright::Registry& registry);

}  // namespace fusewright::operators
