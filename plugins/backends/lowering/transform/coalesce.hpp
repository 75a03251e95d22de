// Joins neighbouring loops wherever every index lets them count as one. It changes no order.
//
// i < 64 and j < 768 become one loop of 49152 if they only ever appear as 768*i + j.
#pragma once

#include "lowering/ir/stage.hpp"

namespace fusewright::lowering {

void coalesce(Stage& stage);

}  // namespace fusewright::lowering
