// Attention as one kernel gives what its formula does, whatever the mask hides.
#include <algorithm>
#include <cmath>
#include <random>

#include "support.hpp"

namespace fusewright::test {
namespace {

Pipeline cpu(const char* isa = "native", const char* more = "") {
  return pipeline(text("extends: cpu\nbackend: {name: cpu, threads: 2, isa: ", isa, more, "}"));
}

struct Sizes {
  int64_t queries;
  int64_t keys;
  int64_t depth = 24;
  int64_t columns = 20;
  const char* dtype = "float32";
};

std::string inputs_of(const Sizes& size) {
  return text("input q: ", size.dtype, Ints{2, 4, size.queries, size.depth},
              "\ninput k: ", size.dtype, Ints{2, 2, size.keys, size.depth},
              "\ninput v: ", size.dtype, Ints{2, 2, size.keys, size.columns}, '\n');
}

OwnedGraph attention(const Sizes& size, const std::string& attrs, const Ints& bias = {}) {
  const std::string mask = bias.empty() ? "" : text("input bias: ", size.dtype, bias, '\n');
  return parse(text(inputs_of(size), mask, "y, a, b, c, d, sums = Attention(q, k, v",
                    bias.empty() ? "" : ", bias", ") {log_sum_exp: true", attrs, "}\n",
                    "side_by_side = Transpose(y) {perm: [0, 2, 1, 3]}\n",
                    "output side_by_side\noutput sums"));
}

std::string code_of(const Program& program) {
  std::string code;
  for (const Node kernel : program.plan().nodes("Fused"))
    code += program.report(kernel).get_string("code");
  return code;
}

bool holds(const Program& program, const char* words) {
  return code_of(program).find(words) != std::string::npos;
}

void fill(const Tensor& tensor, const std::function<std::optional<double>(int64_t)>& value) {
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    if (const std::optional<double> number = value(i)) tensor.set_float(i, *number);
  }
}

TEST(Attention, MatchesTheInterpreterAtRaggedSizes) {
  std::mt19937 random(5);
  const auto draw = [&](int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random() % (most - least + 1));
  };
  const char* const attrs[] = {"", ", causal: true", ", softcap: 0.5, causal: true"};
  for (int round = 0; round < 24; ++round) {
    const Sizes size{round % 2 == 0 ? draw(1, 4) : draw(5, 70), draw(2, 150), draw(4, 40),
                     draw(4, 70), round % 5 == 4 ? "float16" : "float32"};
    const Ints biases[] = {{}, {2, 1, 1, size.keys}, {size.queries, size.keys}, {}};
    const OwnedGraph graph = attention(size, attrs[round % 3], biases[round / 2 % 4]);
    const Pipeline chosen = cpu(round % 7 < 3 ? "sse2" : "native");
    EXPECT_TRUE(holds(Program(chosen, graph), "attention of softmax")) << graph.print();
    EXPECT_TRUE(matches_interpreter(chosen, graph)) << graph.print();
  }
}

TEST(Attention, FollowsTheFormulaWhereTheMaskHidesBlocks) {
  constexpr int64_t keys = 200;
  for (const int64_t queries : {1, 53}) {
    const Sizes size{queries, keys};
    const OwnedGraph graph = attention(size, "", {queries, keys});
    const Program program(cpu(), graph);
    EXPECT_EQ(holds(program, "skipping hidden ones"), queries > 1);
    const auto check = [&](const char* name, const auto& is_hidden, double hiding, size_t spoilt,
                           double special) {
      const Tensors inputs = random_inputs(graph);
      fill(inputs[3], [&](int64_t i) { return is_hidden(i / keys, i % keys) ? hiding : 0; });
      inputs[spoilt].set_float(inputs[spoilt].elements() - 3, special);
      EXPECT_TRUE(close(program.run(inputs), interpret(graph, inputs))) << name << ' ' << queries;
    };
    const auto late = [](int64_t, int64_t key) { return key >= 60; };
    check("empty rows", [](int64_t row, int64_t) { return row % 3 == 0; }, -HUGE_VAL, 0, 1);
    check("all rows empty", [](int64_t, int64_t) { return true; }, -HUGE_VAL, 0, 1);
    check("leading blocks", [](int64_t, int64_t key) { return key < 150; }, -HUGE_VAL, 0, 1);
    check(
        "the lowest float hides nothing if it is everywhere", [](int64_t, int64_t) { return true; },
        -3e38, 0, 1);
    check("a NaN in a hidden key", late, -HUGE_VAL, 1, NAN);
    check("a NaN in a hidden value", late, -HUGE_VAL, 2, NAN);
    check("an infinity in a hidden value", late, -3e38, 2, HUGE_VAL);
    check("a key that outweighs its mask", late, -1e4, 1, 1e7);
  }
}

TEST(Attention, ACausalMaskHidesANaNKeyFromEarlierQueries) {
  const OwnedGraph graph = attention({150, 150}, ", causal: true");
  const Tensors inputs = random_inputs(graph);
  inputs[1].set_float(inputs[1].elements() - 1, NAN);
  const Tensors results = Program(cpu(), graph).run(inputs);
  EXPECT_TRUE(close(results, interpret(graph, inputs)));
  EXPECT_EQ(std::ranges::count_if(values_of(results[0]), [](double x) { return std::isnan(x); }),
            2 * 20);
}

// As PyTorch exports it: both operands are scaled, the mask is bool, and NaN weights become 0.
TEST(Attention, IsFoundInAnExport) {
  for (const int64_t queries : {1, 30}) {
    const OwnedGraph graph =
        parse(text("input q: float32", Ints{3, queries, 16}, "\ninput k: float32[3, 16, 70]\n",
                   "input v: float32[3, 70, 16]\ninput seen: bool", Ints{3, queries, 70}, R"(
        c = Constant() {value: float32[] (0.5)}
        zero = Constant() {value: float32[] (0)}
        never = Constant() {value: float32[] (-inf)}
        qs = Mul(q, c)
        ks = Mul(k, c)
        dots = MatMul(qs, ks)
        scores = Select(seen, dots, never)
        p = Softmax(scores)
        is_number = Equal(p, p)
        weights = Select(is_number, p, zero)
        y = MatMul(weights, v)
        output y)"));
    const Program program(cpu(), graph);
    EXPECT_TRUE(holds(program, "0 if NaN"));
    const Tensors inputs = random_inputs(graph);
    for (int64_t key = 0; key < 70; ++key) inputs[3].set_int(key, 0);
    EXPECT_TRUE(close(program.run(inputs), interpret(graph, inputs)));
  }
}

TEST(Attention, LeavesScoresThatOthersReadAndHasAnOffSwitch) {
  const OwnedGraph shown = parse(
      inputs_of({20, 30}) + "y, a, b, c, weights = Attention(q, k, v)\noutput y\noutput weights");
  EXPECT_FALSE(holds(Program(cpu(), shown), "attention of"));
  EXPECT_TRUE(matches_interpreter(cpu(), shown));
  const OwnedGraph plain = attention({20, 30}, "");
  EXPECT_FALSE(holds(Program(cpu("native", ", attention: false"), plain), "attention of"));
  EXPECT_TRUE(matches_interpreter(cpu("native", ", attention: false"), plain));
}

OwnedGraph training_step(int64_t length) {
  std::string inputs;
  for (const char* name : {"q", "k", "v", "dy"})
    inputs += text("input ", name, ": float32", Ints{1, 2, length, 8}, '\n');
  return parse(inputs + R"(
      input saved_y: float32[1, 2, )" +
               text(length) + R"(, 8]
      input saved_sums: float32[1, 2, )" +
               text(length) + R"(]
      dq, dk, dv = AttentionGrad(dy, q, k, v, saved_y, saved_sums) {causal: true}
      output dq
      output dk
      output dv)");
}

TEST(Attention, LongGradientsComputeTheirScoresAgain) {
  const OwnedGraph graph = training_step(371);
  EXPECT_TRUE(holds(Program(cpu(), graph), "skipping hidden ones"));
  EXPECT_TRUE(matches_interpreter(cpu(), graph, 1e-4));
}

TEST(Attention, TakesMemoryLinearInTheLength) {
  const auto arena = [](const OwnedGraph& graph) {
    return Program(cpu(), graph).report({}).get_int("arena_bytes");
  };
  constexpr int64_t length = 20'000;
  EXPECT_LT(arena(attention({length, length}, ", causal: true")), 200 * length);
  EXPECT_LT(arena(training_step(length)), 200 * length);
}

TEST(Attention, CompilesForOtherProcessors) {
  for (const char* isa : {"avx2", "avx512", "neon"}) {
    for (const int64_t queries : {1, 40})
      EXPECT_TRUE(
          holds(Program(cpu(isa), attention({queries, 99}, ", causal: true")), "attention"));
  }
}

}  // namespace
}  // namespace fusewright::test
