// What a planned kernel should cost. Only the proportions matter: they rank plans.
#pragma once

#include "lowering/transform/traffic.hpp"
#include "schedule/plan.hpp"

namespace fusewright::cuda {

lowering::Cost estimate(const Plan& plan, const Choices& choices);

}  // namespace fusewright::cuda
