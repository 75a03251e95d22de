// Attention as one kernel.
#include <cmath>

#include "cases.hpp"

namespace fusewright::test {
namespace {

TEST(Attention, EachMissingWaitOrBarrierIsFound) {
  const auto is_found = [](const std::string& edit, const char* name) {
    return fails_with([&] { is_right_after(edit, name) ? void() : fail("a wrong result"); }, "");
  };
  EXPECT_TRUE(is_found("/^        wait_for_copies<0>/d", "attention"));
  for (const char* barrier : {"Between steps", "Before parking", "After parking"})
    EXPECT_TRUE(is_found(text('/', barrier, "/d"), "attention")) << barrier;
  for (const char* barrier : {"After the query", "After the weights"})
    EXPECT_TRUE(is_found(text('/', barrier, "/d"), "attention_by_rows")) << barrier;
}

// The first head has no key, the second none in its first tiles, and the third a NaN.
TEST(Attention, MaskedRowsGiveWhatTheSoftmaxDoes) {
  for (const char* type : {"float16", "float32"}) {
    for (const char* zero : {"true", "false"}) {
      const OwnedGraph graph = parse(text("input q: ", type, "[3, 2, 8]\ninput k: ", type,
                                          "[3, 520, 8]\ninput bias: ", type, R"([3, 1, 520]
          factor = Constant() {value: )",
                                          type, R"([] (0.25)}
          scaled = Mul(k, factor)
          turned = Transpose(scaled) {perm: [0, 2, 1]}
          dots = MatMul(q, turned)
          scores = Add(dots, bias)
          weights = Softmax(scores) {axis: 2, zero_if_masked: )",
                                          zero, "}\ny = MatMul(weights, k)\noutput y"));
      const Tensors inputs = random_inputs(graph);
      for (int key = 0; key < 520 + 400; ++key) inputs[2].set_float(key, -INFINITY);
      inputs[2].set_float(2 * 520 + 7, NAN);
      const Program program(emulated(), graph);
      EXPECT_TRUE(has(all_of(program, "schedule"), "attention")) << type;
      EXPECT_TRUE(close(program.run(inputs), interpret(graph, inputs))) << type << zero;
    }
  }
}

TEST(Attention, CanBeTurnedOff) {
  const Pipeline without = emulated({{"backend.attention", "false"}});
  EXPECT_FALSE(has(all_of(Program(without, graph_of("attention")), "schedule"), "attention"));
  EXPECT_TRUE(matches_interpreter(without, graph_of("attention")));
}

}  // namespace
}  // namespace fusewright::test
