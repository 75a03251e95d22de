// What a planned kernel should cost. Only the proportions matter: they rank plans.
#pragma once

#include "lowering/cost.hpp"
#include "schedule/plan.hpp"

namespace fusewright::cuda {

constexpr double bytes_per_second = 3e12;
constexpr double launch_seconds = 2.5e-6;

lowering::Cost estimate(const Plan& plan, const Choices& choices);

}  // namespace fusewright::cuda
