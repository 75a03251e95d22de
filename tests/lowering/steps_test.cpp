// What each step makes of a few small kernels, under the default rules.
#include <filesystem>
#include <fstream>
#include <regex>

#include "lowering/build/lower.hpp"
#include "lowering/ir/describe.hpp"
#include "lowering/transform/grouping.hpp"
#include "support.hpp"

namespace fusewright::lowering {
namespace {

// The values and their places, the plans, and the stages, stitched wherever they share rows.
std::string steps_of(std::string_view fwir) {
  const OwnedGraph graph = test::parse(fwir);
  Rules rules;
  Lowering lowering(graph, {}, rules);
  Nests nests = lowering.build();
  std::string out = '\n' + lowering.describe();
  const auto any_rows = [](const auto&) { return [](Extent rows) { return rows != 1; }; };
  for (const ParallelLoop& loop : group_stages(std::move(nests.stages), any_rows)) {
    out += text("phase ", loop.phase, '\n');
    for (const Stage& stage : loop.stages) out += describe(stage);
  }
  return out;
}

TEST(Steps, ASoftmaxKeepsItsExponentialsAndSharesRows) {
  EXPECT_EQ(steps_of(R"(
    input x: float32[64, 768]
    peak = Reduce(x) {kind: max, axes: [1], keep_dims: true}
    shifted = Sub(x, peak)
    e = Exp(shifted)
    total = Reduce(e) {kind: sum, axes: [1], keep_dims: true}
    y = Div(e, total)
    output y)"),
            R"(
v0: float32[64, 768] = input
v1: float32[64, 1] = Reduce v0, materialized
v2: float32[64, 768] = Sub v0 v1
v3: float32[64, 768] = Exp v2, materialized for reuse
v4: float32[64, 1] = Reduce v3, materialized
v5: float32[64, 768] = Div v3 v4, materialized
v6: float32[64, 768] = output v5
nest for v1
nest for v3 v4
nest for v5
phase 0
  rows i0<64; for i0<64 serial i1<768
    %0: float32 = b0[768*i0 + i1]
    %1: float32 = -inf (bits -4503599627370496)
    b1[i0] = reduce Max %0
  rows i0<64; for i0<64 serial i1<768
    %0: float32 = b0[768*i0 + i1]
    %1: float32 = b1[i0]
    %2: float32 = Sub %0 %1
    %3: float32 = Exp %2, which is at most 0
    %4: float32 = 0 (bits 0)
    b2[768*i0 + i1] = %3
    b3[i0] = reduce Add %3
  rows i0<64; for i0<64 i1<768
    %0: float32 = b2[768*i0 + i1]
    %1: float32 = b3[i0]
    %2: float32 = Div %0 %1
    b4[768*i0 + i1] = %2
)");
}

TEST(Steps, MovementBecomesIndicesWithNoDivision) {
  EXPECT_EQ(steps_of(R"(
    input x: float32[4, 6]
    t = Transpose(x) {perm: [1, 0]}
    flat = Reshape(t) {shape: [24]}
    y = Exp(flat)
    output y)"),
            R"(
v0: float32[4, 6] = input
v1: float32[6, 4] = Transpose v0
v2: float32[24] = Reshape v1
v3: float32[24] = Exp v2, materialized
v4: float32[24] = output v3
nest for v3
phase 0
  rows; for i0<6 i1<4
    %0: float32 = b0[i0 + 6*i1]
    %1: float32 = Exp %0
    b1[4*i0 + i1] = %1
)");
}

TEST(Steps, AProductOfHalvesKeepsItsOperandsAndItsEpilogue) {
  EXPECT_EQ(steps_of(R"(
    input a: float16[8, 32]
    input b: float16[32, 16]
    p = MatMul(a, b)
    y = Tanh(p)
    output y)"),
            R"(
v0: float16[8, 32] = input
v1: float16[32, 16] = input
v2: float32[32, 16] = Cast v1
v3: float32[8, 32] = Cast v0
v4: float32[8, 16] = MatMul v3 v2, materialized
v5: float16[8, 16] = Cast v4
v6: float16[8, 16] = Tanh v5, materialized
v7: float16[8, 16] = output v6
product for v4 v6
phase 0
  rows; for
    float32 product of %1 and %3 over i0<32 for i1<8 i2<16
    %0: float16 = b0[i0 + 32*i1]
    %1: float32 = Cast %0
    %2: float16 = b1[16*i0 + i2]
    %3: float32 = Cast %2
    %4: float32 = the product
    %5: float16 = Cast %4
    %6: float16 = Tanh %5
    b3[16*i1 + i2] = %6
)");
}

TEST(Steps, ATotalOfEverythingNeedsAnotherPhase) {
  EXPECT_EQ(steps_of(R"(
    input x: float32[100]
    total = Reduce(x) {kind: sum, axes: [0]}
    y = Div(x, total)
    output y)"),
            R"(
v0: float32[100] = input
v1: float32[] = Reduce v0, materialized
v2: float32[100] = Div v0 v1, materialized
v3: float32[100] = output v2
nest for v1
nest for v2
phase 0
  rows; for serial i0<100
    %0: float32 = b0[i0]
    %1: float32 = 0 (bits 0)
    b1[0] = reduce Add %0
phase 1
  rows; for i0<100
    %0: float32 = b0[i0]
    %1: float32 = b1[0]
    %2: float32 = Div %0 %1
    b2[i0] = %2
)");
}

TEST(Steps, NoLabelMeansAnything) {
  const auto fwir = [](const char* labels) {
    return text("input x: float32[4, 8]\nsquares = Mul(x, x)\n",
                "y = Reduce(squares) {kind: max, axes: [1]}", labels, "\noutput y");
  };
  const char* labels = " labels {accumulates: true, contracts: true, together: true, mixes: [1.0]}";
  EXPECT_EQ(steps_of(fwir(labels)), steps_of(fwir("")));
  const OwnedGraph graph = test::parse(fwir(labels));
  Rules rules;
  EXPECT_FALSE(Lowering(graph, {}, rules).build().stages.at(0).statements.at(0).accumulates);
}

TEST(Sources, NameNoDeviceAndReadNoLabel) {
  const std::regex banned(
      R"(cache|\bl[123]\b|l[123]_|vector_(bytes|registers)|\bpack|panel|\bcores?\b|hardware|\bwarp|labels\(\)|"schedule/)",
      std::regex::icase);
  int files = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(LOWERING_DIR)) {
    if (!entry.is_regular_file()) continue;
    ++files;
    std::ifstream file(entry.path());
    for (std::string line; std::getline(file, line);) {
      EXPECT_FALSE(std::regex_search(line, banned)) << entry.path() << ": " << line;
    }
  }
  EXPECT_GT(files, 20);
}

}  // namespace
}  // namespace fusewright::lowering
