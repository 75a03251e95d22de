
#include <random>

#include "lowering/ir/expr.hpp"
#include "lowering/memory/memory_plan.hpp"
#include "support.hpp"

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
    int64_t expected = index.offset.hint();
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
      ASSERT_LE(space.range(index).low.hint(), expected);
      ASSERT_GE(space.range(index).high.hint(), expected);
    }
  }
}

TEST(AffineExpr, AReshapeAndItsInverseLeaveNoDivision) {
  IndexSpace space;
  const OwnedGraph graph(test::host().handle());
  const Extents shape{graph.add_symbol("b", 6), 35, graph.add_symbol("n", 4)};
  const AffineExpr flat = AffineExpr::of(space.add_var(product_of(shape)));
  EXPECT_TRUE(space.flatten(space.unflatten(flat, shape), shape) == flat);
}

// The value of the index where the symbols and the variables have these values.
int64_t value_of(const IndexSpace& space, const AffineExpr& index, const Ints& symbols,
                 const Ints& vars) {
  int64_t sum = index.offset.at(symbols);
  for (const Term& term : index.terms) {
    const Atom& atom = space[term.atom];
    int64_t value = atom.kind == Atom::Kind::Var
                        ? vars[term.atom]
                        : value_of(space, atom.of, symbols, vars) / atom.divisor.at(symbols);
    if (atom.wraps) value %= atom.extent.at(symbols);
    sum += term.scale.at(symbols) * value;
  }
  return sum;
}

TEST(AffineExpr, SimplifyingKeepsTheValueAtEverySize) {
  std::mt19937 random(5);
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  for (int trial = 0; trial < 500; ++trial) {
    const OwnedGraph graph(test::host().handle());
    const Extent n = graph.add_symbol("n", 2 + below(4));
    const Extent m = graph.add_symbol("m", 2 + below(4));
    const Extents choices{2,     3,     4,     n,         m,
                          n + 1, 2 * n, n * m, 4 * m + 2, ceil_div(m, Extent(2)) + 1};
    const auto any = [&] { return choices[below(std::ssize(choices))]; };
    const Ints symbols{2 + below(9), 2 + below(9)};
    IndexSpace space;
    AffineExpr index{any() * (below(3) - 1)};
    Ints vars;
    for (int var = 0; var < 3; ++var) {
      const Extent extent = any();
      vars.push_back(below(extent.at(symbols)));
      index = index * (below(2) == 0 ? extent : any()) +
              AffineExpr::of(space.add_var(extent)) * (below(5) == 0 ? -1 : 1);
    }
    int64_t expected = value_of(space, index, symbols, vars);
    for (int step = 0; step < 2; ++step) {
      const Extent divisor = any();
      const int64_t number = divisor.at(symbols);
      const int64_t rest = (expected % number + number) % number;
      const bool divides = below(2) == 1;
      index = divides ? space.divide(index, divisor) : space.modulo(index, divisor);
      expected = divides ? (expected - rest) / number : rest;
      const Range range = space.range(index);
      // The sign of a scale such as n - m is guarded, and these symbols may break that.
      if (!graph.guards().empty()) break;
      ASSERT_EQ(value_of(space, index, symbols, vars), expected) << "trial " << trial;
      ASSERT_LE(range.low.at(symbols), expected) << "trial " << trial;
      ASSERT_GE(range.high.at(symbols), expected) << "trial " << trial;
    }
  }
}

TEST(MemoryPlan, LiveBuffersNeverOverlapAtAnySizeAndDeadOnesAreReused) {
  std::mt19937 random(2);
  const OwnedGraph graph(test::host().handle());
  const Extent n = graph.add_symbol("n", 20);
  const Extents scales{1, n, n * n};
  std::vector<Lifetime> lifetimes;
  Extent total = 0;
  for (int64_t step = 0; step < 300; ++step) {
    const Extent scale = scales[random() % 3];
    lifetimes.push_back({scale * static_cast<int64_t>(random() % 500), step,
                         step + static_cast<int64_t>(random() % 8)});
    total += lifetimes.back().bytes;
  }
  const MemoryPlan plan(lifetimes, 64);
  for (const Ints& symbols : {Ints{2}, Ints{20}, Ints{1001}}) {
    Ints offsets(plan.size());
    const int64_t bytes = plan.lay_out(symbols, offsets);
    EXPECT_LT(bytes, total.at(symbols) / 5);
    const auto end = [&](size_t i) { return offsets[i] + lifetimes[i].bytes.at(symbols); };
    for (size_t a = 0; a < lifetimes.size(); ++a) {
      EXPECT_LE(end(a), bytes);
      for (size_t b = a + 1; b < lifetimes.size() && lifetimes[b].first <= lifetimes[a].last; ++b) {
        EXPECT_TRUE(end(a) <= offsets[b] || end(b) <= offsets[a]);
      }
    }
  }
}

}  // namespace
}  // namespace fusewright::lowering
