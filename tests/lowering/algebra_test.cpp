#include <gtest/gtest.h>

#include <random>

#include "lowering/ir/expr.hpp"
#include "lowering/memory/memory_plan.hpp"

namespace fusewright::lowering {
namespace {

TEST(AffineExpr, SimplifyingKeepsTheValue) {
  std::mt19937 random(1);
  const auto between = [&](int low, int high) {
    return static_cast<int64_t>(low + random() % (high - low + 1));
  };
  for (int trial = 0; trial < 3000; ++trial) {
    IndexSpace space;
    std::vector<int64_t> values;
    AffineExpr index{between(-20, 20)};
    int64_t expected = index.offset;
    for (int var = 0; var < 3; ++var) {
      const int64_t extent = between(2, 12);
      const int64_t scale = between(-2, 6) * between(1, 4);
      values.push_back(between(0, static_cast<int>(extent) - 1));
      index = index + AffineExpr::of(space.add_var(extent)) * scale;
      expected += values.back() * scale;
    }
    for (int step = 0; step < 3; ++step) {
      const int64_t divisor = between(1, 4) * between(1, 4);
      const int64_t rest = (expected % divisor + divisor) % divisor;
      const bool divides = between(0, 1) == 1;
      index = divides ? space.divide(index, divisor) : space.modulo(index, divisor);
      expected = divides ? (expected - rest) / divisor : rest;
      values.resize(space.size());
      ASSERT_EQ(space.evaluate(index, values), expected) << "trial " << trial;
      ASSERT_LE(space.range(index).low, expected);
      ASSERT_GE(space.range(index).high, expected);
    }
  }
}

TEST(AffineExpr, AReshapeAndItsInverseLeaveNoDivision) {
  IndexSpace space;
  const Shape shape{6, 35, 4};
  const AffineExpr flat = AffineExpr::of(space.add_var(element_count(shape)));
  EXPECT_TRUE(space.flatten(space.unflatten(flat, shape), shape) == flat);
}

TEST(MemoryPlan, LiveBuffersNeverOverlapAndDeadOnesAreReused) {
  std::mt19937 random(2);
  std::vector<Lifetime> lifetimes;
  int64_t total = 0;
  for (int64_t step = 0; step < 300; ++step) {
    const auto bytes = static_cast<int64_t>(random() % 5000);
    lifetimes.push_back({bytes, step, step + static_cast<int64_t>(random() % 8)});
    total += bytes;
  }
  const MemoryPlan plan = plan_memory(lifetimes, 64);
  EXPECT_LT(plan.bytes, total / 10);
  for (size_t a = 0; a < lifetimes.size(); ++a) {
    const int64_t end = plan.offsets[a] + lifetimes[a].bytes;
    EXPECT_LE(end, plan.bytes);
    for (size_t b = a + 1; b < lifetimes.size() && lifetimes[b].first <= lifetimes[a].last; ++b) {
      EXPECT_TRUE(end <= plan.offsets[b] ||
                  plan.offsets[b] + lifetimes[b].bytes <= plan.offsets[a]);
    }
  }
}

}  // namespace
}  // namespace fusewright::lowering
