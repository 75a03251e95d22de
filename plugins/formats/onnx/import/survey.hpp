// Finding everything that a model needs and Fusewright lacks, for one message that lists it all.
#pragma once

#include "model.hpp"

namespace fusewright::onnx {

struct Gaps {
  std::string message;   // Empty if nothing is lacking.
  bool certain = false;  // False if all of it lies in branches, which may never be taken.
  bool final = false;    // It is certain, and no plugin that is added later could make up for it.
};

Gaps find_gaps(const Model& model, fw_host* host);

}  // namespace fusewright::onnx
