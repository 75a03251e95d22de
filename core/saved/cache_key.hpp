// All that a session's programs depend on, apart from their inputs.
#pragma once

#include "pipeline/pipeline.hpp"
#include "runtime/model.hpp"
#include "saved/digest.hpp"

namespace fusewright::core {

// None if something takes part that the key cannot cover.
std::optional<Digest> cache_key(const fw_pipeline& pipeline, const OpenModel& model);

}  // namespace fusewright::core
