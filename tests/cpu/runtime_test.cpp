#include <cmath>
#include <fstream>

#include "support.hpp"

namespace fusewright {
namespace {

Pipeline on_cpu(const char* passes = "[cluster]") {
  return test::pipeline(text("backend: {name: cpu, threads: 2}\npasses: ", passes));
}

// Some processors stream only if they have many cores.
Pipeline streaming() {
  return test::pipeline("backend: {name: cpu, threads: 8}\npasses: [cluster]");
}

Tensors results(const Pipeline& pipeline, Graph graph, const Tensors& inputs) {
  Tensors outputs;
  Program(pipeline, graph).run(inputs, outputs);
  return outputs;
}

TEST(CpuRuntime, DeterministicBitsDoNotDependOnThreads) {
  const OwnedGraph graph = test::parse(R"(
    input x: float32[3001, 67]
    columns = Reduce(x) {kind: sum, axes: [0]}
    total = Reduce(x) {kind: sum, axes: [0, 1]}
    output columns
    output total)");
  const auto with = [&](int threads) {
    const std::string yaml =
        text("deterministic: true\nbackend: {name: cpu, threads: ", threads, "}");
    return results(test::pipeline(yaml + "\npasses: []"), graph, test::random_inputs(graph));
  };
  EXPECT_TRUE(test::close(with(1), with(3), 0));
}

TEST(CpuRuntime, ExtremesOfRowsKeepNanAndTheSignOfZero) {
  const std::vector<double> kinds{NAN, -NAN, INFINITY, -INFINITY, 0.0, -0.0, 1e-42, -1e-42, 2, -2};
  constexpr int64_t length = 45;
  // Each row is one kind, with a single element of another.
  std::vector<double> rows;
  for (const double usual : kinds) {
    for (const double odd : kinds) {
      rows.resize(rows.size() + length, usual);
      rows[rows.size() - 1 - rows.size() / length % length] = odd;
    }
  }
  const OwnedGraph graph = test::parse(R"(
    input x: float32[100, 45]
    highest = Reduce(x) {kind: max, axes: [1]}
    lowest = Reduce(x) {kind: min, axes: [1]}
    output highest
    output lowest)");
  const Tensors inputs{test::tensor_of({DType::Float32, {100, length}}, rows)};
  EXPECT_TRUE(test::close(results(on_cpu(), graph, inputs), test::interpret(graph, inputs), 0));
}

// The bytes of the first core's last cache, or 0 if the system does not say.
int64_t last_cache_bytes() {
  int64_t kibibytes = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index3/size") >> kibibytes;
  return kibibytes << 10;
}

TEST(CpuRuntime, StreamsResultsThatOverflowTheCacheUnlessTheyUpdateAnInput) {
  const int64_t cache = last_cache_bytes();
  if (cache == 0 || cache > (128 << 20)) GTEST_SKIP() << "the last cache is unknown, or too large";
  // Rows of an odd length start at every alignment.
  const std::string body = text("input x: float32[", cache / 2 / (4 * 1001), R"(, 1001]
    input row: float32[1001]
    y = Add(x, row)
    output y = y)");
  const auto streams = [](Graph graph) {
    const Program program(streaming(), graph);
    const Attrs facts = program.report(program.plan().nodes("Fused").at(0));
    return facts.get_string("code").find("non-temporal") != std::string::npos;
  };
  EXPECT_TRUE(streams(test::parse(body)));
  EXPECT_FALSE(streams(test::parse(body + " updates x")));
  EXPECT_TRUE(test::matches_interpreter(streaming(), test::parse(body), 0));
}

TEST(CpuRuntime, AnOutputMayBeTheInputThatItUpdates) {
  for (const char* body : {
           "y = Neg(x)\noutput y = y updates x",
           "y = Transpose(x) {perm: [1, 0]}\noutput y = y updates x",
           "y = MatMul(x, x)\noutput y = y updates x",
           "y = Neg(x)\nz = Transpose(x) {perm: [1, 0]}\noutput y = y updates x\noutput z",
           "y = Neg(x)\noutput y = y updates x\noutput old = x",
       }) {
    for (const char* passes : {"[]", "[cluster]"}) {
      const OwnedGraph graph = test::parse(text("input x: float32[200, 200]\n", body));
      const Tensors expected = test::interpret(graph, test::random_inputs(graph));
      const Tensors inputs = test::random_inputs(graph);
      Tensors outputs(graph.output_count());
      outputs[0] = inputs[0];
      Program(on_cpu(passes), graph).run(inputs, outputs);
      EXPECT_TRUE(test::close(outputs, expected)) << body << passes;
    }
  }
}

TEST(CpuRuntime, AnIndexOutOfRangeFailsThatRunOnly) {
  const OwnedGraph graph = test::parse(R"(
    input table: float32[5]
    input which: int64[3]
    y = Gather(table, which)
    output y)");
  const Program program(on_cpu(), graph);
  const Tensor table = test::tensor_of({DType::Float32, {5}}, {10, 11, 12, 13, 14});
  const auto pick = [&](const std::vector<double>& which) {
    Tensors outputs;
    program.run({table, test::tensor_of({DType::Int64, {3}}, which)}, outputs);
    return test::values_of(outputs[0]);
  };
  EXPECT_TRUE(test::fails_with([&] { pick({0, -6, 1}); }, "index -6 is out of range"));
  EXPECT_EQ(pick({4, -5, 2}), (std::vector<double>{14, 10, 12}));
}

TEST(CpuRuntime, ValuesBetweenConvolutionsKeepTheirMeaning) {
  const OwnedGraph graph = test::parse(R"(
    input x: float32[2, 5, 9, 7]
    input a: float32[6, 5, 3, 3]
    input b: float32[4, 12, 1, 1]
    first = Conv(x, a) {low: [1, 1], high: [1, 1]}
    bent = Tanh(first)
    both = Concat(first, bent) {axis: 1}
    second = Conv(both, b)
    flat = Reshape(second) {shape: [2, 252]}
    pooled = Reduce(both) {kind: sum, axes: [2, 3]}
    output flat
    output pooled)");
  EXPECT_TRUE(test::matches_interpreter(on_cpu("[]"), graph));
}

// They need more than the last cache holds, and then whole cache lines.
TEST(CpuRuntime, StreamedStoresTakeAnyAlignment) {
  const OwnedGraph graph = test::parse(R"(
    input x: float32[2049]
    wide = Broadcast(x) {shape: [16384, 2049]}
    y = Neg(wide)
    output y)");
  const Tensors inputs = test::random_inputs(graph);
  const Tensors outputs = results(streaming(), graph, inputs);
  const float* row = inputs[0].data<float>();
  const float* got = outputs[0].data<float>();
  int64_t wrong = 0;
  for (int64_t i = 0; i < outputs[0].elements(); i += 7) wrong += got[i] != -row[i % 2049] ? 1 : 0;
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace fusewright
