#include "support.hpp"

namespace {
namespace fw = fusewright;
namespace test = fusewright::test;

std::string chip_text(int ub_bytes, int l1_bytes) {
  return fw::text("cores: 4\nub_bytes: ", ub_bytes, "\nl1_bytes: ", l1_bytes,
                  "\nalignment: 32\nvector_bytes: 256\ncube_multiply_adds: 4096\n"
                  "float16_only: [cube]\nclock_hz: 1.0e+9\nbytes_per_second: 1.0e+11\n"
                  "launch_seconds: 2.0e-6\n");
}

class Simulator : public ::testing::Test {
protected:
  fw::Pipeline on_chip(const std::string& description, const char* base = "ascend") {
    const std::string path = scratch_.write(fw::text("chip", files_++, ".yaml"), description);
    return test::pipeline(
        fw::text("extends: ", base, "\nbackend: {name: ascend, chip: '", path, "'}"));
  }

private:
  test::Scratch scratch_;
  int files_ = 0;
};

constexpr const char* kSoftmax = "input x: float32[8, 2000]\ny = Softmax(x)\noutput y";

TEST_F(Simulator, CountsEachTransferAndNoneInsideAKernel) {
  const auto graph = test::parse(R"(input x: float32[1000]
    w = Constant() {value: float32[1000] (2)}
    e = Exp(x)
    y = Mul(e, w)
    output y)");
  const fw::Attrs apart = fw::Program(test::pipeline("backend: ascend"), graph).report();
  EXPECT_EQ(apart.get_int("global_memory_bytes"), 5 * 4000);
  EXPECT_EQ(apart.get_int("global_memory_weight_bytes"), 4000);
  EXPECT_TRUE(apart.get_bool("simulated"));
  const fw::Program fused(test::pipeline("backend: ascend\npasses: [ub_grow]"), graph);
  EXPECT_EQ(fused.report().get_int("global_memory_bytes"), 3 * 4000);
}

TEST_F(Simulator, ASmallerUbChangesTilesAndGroupsButNotResults) {
  const auto graph = test::parse(kSoftmax);
  const auto facts = [&](int ub_bytes) {
    const fw::Pipeline pipeline = on_chip(chip_text(ub_bytes, 1 << 20));
    EXPECT_TRUE(test::matches_interpreter(pipeline, graph));
    const fw::Program program(pipeline, graph);
    EXPECT_LE(program.report().get_int("ub_peak_bytes"), ub_bytes);
    const fw::Node first = program.plan().nodes("Fused")[0];
    return std::pair(program.report().get_int("kernels"), program.report(first).get_int("tiles"));
  };
  const auto large = facts(262144);
  const auto medium = facts(12000);
  EXPECT_EQ(large.first, 1);
  EXPECT_EQ(medium.first, 1);
  EXPECT_GT(medium.second, large.second);
  EXPECT_GT(facts(2048).first, 1);
}

TEST_F(Simulator, FailsIfNoTileFits) {
  const auto graph = test::parse(kSoftmax);
  EXPECT_TRUE(test::fails_with([&] { fw::Program(on_chip(chip_text(32, 64)), graph); },
                               "does not fit the UB"));
}

TEST_F(Simulator, NamesTheFaultInAChipDescription) {
  const auto graph = test::parse(kSoftmax);
  const std::string good = chip_text(4096, 4096);
  for (const auto& fault : std::vector<std::pair<std::string, std::string>>{
           {chip_text(0, 64), ":2:11: 'ub_bytes' must be"},
           {good + "l2: 1", "unknown key 'l2'"},
           {good + "cores: 1", "is repeated"},
           {"cores: 1", "'ub_bytes' is missing"},
           {"[", "cannot read the chip description"}}) {
    EXPECT_TRUE(test::fails_with([&] { fw::Program(on_chip(fault.first), graph); }, fault.second));
  }
}

TEST_F(Simulator, EachPrimitiveIsRightAcrossTileBorders) {
  const std::string inputs = R"(input x: float32[2, 6, 9, 11]
    input w: float32[4, 3, 3, 2]
    input m: float32[11, 13]
    input i: int32[2, 5]
    zero = Constant() {value: float32[] (0)}
    e = Tanh(x)
    t = )";
  const std::array pipelines{on_chip(chip_text(768, 256)), on_chip(chip_text(3000, 512)),
                             on_chip(chip_text(512, 256), "ascend-reference")};
  for (const char* node : {
           "Reshape(e) {shape: [4, 27, 11]}",
           "Transpose(e) {perm: [3, 1, 0, 2]}",
           "Broadcast(e) {shape: [3, 2, 6, 9, 11]}",
           "Slice(e) {starts: [0, 5, 1, 10], steps: [1, -1, 2, -3], shape: [2, 6, 4, 4]}",
           "Pad(e, zero) {low: [0, 3, 1, 2], high: [1, 0, 9, 1]}",
           "Concat(e, x, e) {axis: 2}",
           "Gather(e, i) {axis: 2, batch_dims: 1}",
           "Gather(x, i) {axis: 1}",
           "Window(e) {sizes: [3, 2], strides: [2, 1], dilations: [1, 3]}",
           "Reduce(e) {kind: sum, axes: [0, 2, 3]}",
           "Reduce(e) {kind: max, axes: [1, 2, 3], keep_dims: true}",
           "ArgReduce(e) {kind: min, axis: 2}",
           "Scan(e) {kind: sum, axis: 1, reverse: true}",
           "MatMul(e, m)",
           "Conv(e, w) {groups: 2, strides: [2, 1], low: [4, -1], high: [1, 3]}",
           "Conv(x, w) {groups: 2, input_dilations: [2, 3], dilations: [2, 1], low: [1, 2]}",
           "Iota() {dtype: float32, shape: [30, 40], axis: 1}",
           "Random() {dtype: float32, shape: [30, 40], seed: 7}",
       }) {
    const auto graph = test::parse(fw::text(inputs, node, "\ny = Neg(t)\noutput y"));
    for (const fw::Pipeline& pipeline : pipelines)
      EXPECT_TRUE(test::matches_interpreter(pipeline, graph)) << node;
  }
}

}  // namespace
