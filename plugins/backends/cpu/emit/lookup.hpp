// Looks bytes up in a table of schedule/lookups.hpp.
#pragma once

#include "emit/control.hpp"

namespace fusewright::cpu {

// `bytes` has a power of two of lanes.
Val look_up(Builder& builder, Val table, Val bytes);

}  // namespace fusewright::cpu
