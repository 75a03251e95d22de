// Work that follows a short sum costs as much in loads and stores as the sum does in arithmetic.
// So it runs while the sums are in their registers.
#pragma once

#include "schedule/kernel.hpp"

namespace fusewright::cpu {

// For the whole tiles of a shallow product. It comes after loop fission.
void finish_tiles_in_registers(ScheduledStage& stage);

// Makes sequels of the stages that only finish a direct convolution's sums. Their results must not
// lie where an input does, since a sequel stores before its sums have read all that they need.
void finish_sums_in_registers(TaskLoop& group, const std::vector<Buffer>& buffers);

}  // namespace fusewright::cpu
