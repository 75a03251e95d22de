// GGUF's layouts for a block of quantised numbers.
#pragma once

#include <fusewright/build.hpp>

namespace fusewright::onnx {

struct BlockFormat {
  const char* name;
  int64_t elements;
  int64_t bytes;
  // From uint8[blocks, bytes] to float32[blocks, elements].
  Value (*decode)(Value blocks);
};

// Such as "gguf:q4_0". It fails, with the choices, for one that it does not know.
const BlockFormat& block_format(const std::string& name);

}  // namespace fusewright::onnx
