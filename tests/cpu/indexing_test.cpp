// Sorting and selection, gathers along rows, and updates in place.
#include <cmath>
#include <random>

#include "support.hpp"

namespace fusewright::test {
namespace {

Pipeline on_cpu(const char* passes = "[cluster]") {
  return pipeline(text("backend: {name: cpu, threads: 2}\npasses: ", passes));
}

::testing::AssertionResult gives_same_bits(Graph graph, const Tensors& inputs) {
  Tensors outputs;
  Program(on_cpu(), graph).run(inputs, outputs);
  return close(outputs, interpret(graph, inputs), 0);
}

TEST(Indexing, SelectionKeepsTiesInOrderAndNanOnTop) {
  std::mt19937 random(1);
  const std::vector<double> odd{NAN, -NAN, INFINITY, -INFINITY, 0.0, -0.0};
  for (const DType dtype : {DType::Float32, DType::Float16, DType::Int8, DType::Float64}) {
    for (const auto& [length, kept] :
         {std::pair(37, 37), {700, 700}, {700, 1}, {1500, 40}, {1500, 200}}) {
      // The first line has few ties, the second many, and the third nothing else.
      std::vector<double> values(3 * length, 1);
      for (int i = 0; i < 2 * length; ++i) {
        values[i] = static_cast<double>(random() % (i < length ? 100000 : 3000)) /
                        (i < length ? 999 : 1000) -
                    2;
        if (i >= length) values[i] = std::round(values[i]);
        if (is_float(dtype) && random() % 100 == 0) values[i] = odd[random() % odd.size()];
      }
      const OwnedGraph graph = parse(text(
          "input x: ", dtype, "[3, ", length, "]\nv, p = Sort(x) {axis: 1, descending: ",
          random() % 2 == 0 ? "true" : "false", "}\na = Slice(v) {starts: [0, 0], shape: [3, ",
          kept, "]}\nb = Slice(p) {starts: [0, 0], shape: [3, ", kept, "]}\noutput a\noutput b"));
      EXPECT_TRUE(gives_same_bits(graph, {tensor_of({dtype, {3, length}}, values)}))
          << text(dtype, ' ', kept, " of ", length);
    }
  }
}

TEST(Indexing, RowsAreGatheredAtNearAndFarPositions) {
  std::mt19937 random(2);
  constexpr int64_t count = 205;
  for (const int64_t length : {3, 33, 128, 129, 1000}) {
    const OwnedGraph graph = parse(text("input x: float32[19, ", length, "]\ninput at: int64[",
                                        count, "]\ny = Gather(x, at) {axis: 1}\noutput y"));
    const Program program(on_cpu(), graph);
    for (const int64_t spread : {2, 14, 70, 1000}) {
      std::vector<double> at(count);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t position = length - count + i + static_cast<int64_t>(random() % spread);
        at[i] = static_cast<double>(std::clamp(position, -length, length - 1));
      }
      const Tensors inputs{random_tensor({DType::Float32, {19, length}}),
                           tensor_of({DType::Int64, {count}}, at)};
      Tensors outputs;
      program.run(inputs, outputs);
      EXPECT_TRUE(close(outputs, interpret(graph, inputs), 0)) << length << ' ' << spread;
    }
  }
}

constexpr const char* operands = R"(
    input x: float32[300, 70]
    input at: int32[2]
    input rows: float32[2, 70]
    top = Slice(x) {starts: [0, 0], shape: [100, 70]}
    part = Slice(x) {starts: [100, 0], shape: [2, 70]}
    rest = Slice(x) {starts: [102, 0], shape: [198, 70]}
    )";

int64_t arena_bytes(const Program& program) { return program.report({}).get_int("arena_bytes"); }

TEST(Indexing, UpdatesInPlaceSaveTheInputOnlyIfTheyMust) {
  for (const auto& [body, is_saved] : {
           std::pair("y = Scatter(x, at, rows) {kind: sum}", false),
           {"y = Concat(top, rows, rest) {axis: 0}", false},
           {"more = Add(part, rows)\ny = Concat(top, more, rest) {axis: 0}", false},
           {"y = Scatter(x, at, part)", true},
           {"y = Concat(top, rest, part) {axis: 0}", true},
       }) {
    const OwnedGraph graph = parse(text(operands, body, "\noutput y = y updates x"));
    graph.remove_dead();
    const Program program(on_cpu(), graph);
    EXPECT_EQ(arena_bytes(program) >= 300 * 70 * 4, is_saved) << body;
    const Tensors expected = interpret(graph, random_inputs(graph));
    for (const bool is_in_place : {false, true}) {
      const Tensors inputs = random_inputs(graph);
      Tensors outputs{is_in_place ? inputs[0] : Tensor()};
      program.run(inputs, outputs);
      EXPECT_TRUE(close(outputs, expected)) << body;
    }
  }
}

TEST(Indexing, AScatterTakesOverABaseThatNothingReadsLater) {
  for (const auto& [other, copies] : {std::pair("x", 1), {"base", 2}}) {
    const OwnedGraph graph = parse(text(operands, R"(base = Neg(x)
        first = Scatter(base, at, rows)
        second = Scatter(first, at, rows) {kind: sum}
        y = Add(second, )",
                                        other, ")\noutput y"));
    graph.remove_dead();
    EXPECT_EQ(arena_bytes(Program(on_cpu("[]"), graph)) / (300 * 70 * 4), copies);
    EXPECT_TRUE(matches_interpreter(on_cpu("[]"), graph));
  }
}

}  // namespace
}  // namespace fusewright::test
