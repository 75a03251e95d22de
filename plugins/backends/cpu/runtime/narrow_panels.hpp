// Packs narrow weights as their NarrowFormat says.
#pragma once

#include "schedule/narrow_weights.hpp"

namespace fusewright::cpu {

// Weights with one key have the same panels.
std::string key_of(const NarrowWeights& weights);

void pack_narrow(const NarrowWeights& weights, char* out);

}  // namespace fusewright::cpu
