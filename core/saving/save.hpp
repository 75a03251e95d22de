// Compiles all that a model needs, and writes it as one file.
#pragma once

#include <fusewright/c/saved.h>

#include "pipeline/pipeline.hpp"
#include "runtime/model.hpp"

namespace fusewright::core {

// As fw_session_save. Gives the number of programs.
size_t save_model(const fw_pipeline& pipeline, const OpenModel& model, const std::string& path,
                  const fw_save_options& options);

}  // namespace fusewright::core
