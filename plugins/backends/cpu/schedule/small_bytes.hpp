// Weights are often quantised to 7 bits, so that processors without VNNI can multiply bytes.
#pragma once

#include "schedule/narrow_weights.hpp"

namespace fusewright::cpu {

// A number that leaves every code within [-64, 64] when it is taken from it. No sum of two products
// of such codes and unsigned bytes saturates 16 bits. It is 128 if that will do.
std::optional<int64_t> centre_of_small_bytes(const Field& codes);

}  // namespace fusewright::cpu
