// Convolutions of every kind, drawn at random, in both layouts.
#include <cstdlib>
#include <random>

#include "support.hpp"

namespace fusewright::test {
namespace {

class Draw {
public:
  explicit Draw(unsigned seed) : random_(seed) {}

  int64_t operator()(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % (most - least + 1));
  }
  int64_t among(const Ints& choices) { return choices[(*this)(0, std::ssize(choices) - 1)]; }

private:
  std::mt19937 random_;
};

// A pointwise convolution in front gives the drawn one an operand with its channels last.
std::string drawn_graph(Draw& draw, bool is_symbolic) {
  const int64_t rank = draw.among({1, 2, 2, 2, 3});
  const int64_t groups = draw.among({1, 1, 2, 5, 19, 40});
  const int64_t inputs = groups > 5 ? 1 : draw.among({1, 3, 4, 9, 18});
  const int64_t outputs = groups > 5 ? draw.among({1, 1, 2}) : draw.among({1, 3, 4, 8, 21});
  const bool is_transposed = draw(0, 2) == 0;
  Ints image{draw(1, 2), groups * inputs};
  Ints weights{groups * outputs, inputs};
  std::array<Ints, 5> lists;
  auto& [strides, dilations, spreads, low, high] = lists;
  for (int64_t axis = 0; axis < rank; ++axis) {
    weights.push_back(draw(1, rank == 3 ? 3 : 5));
    spreads.push_back(is_transposed ? draw(1, 3) : 1);
    strides.push_back(spreads.back() > 1 ? 1 : draw.among({1, 1, 2, 3}));
    dilations.push_back(spreads.back() > 1 ? 1 : draw.among({1, 1, 2}));
    low.push_back(draw(-1, 3));
    high.push_back(draw(0, 3));
    const int64_t span = (weights.back() - 1) * dilations.back() + 1;
    image.push_back(span + draw(1, axis + 1 < rank ? 5 : 100 / rank / rank));
  }
  std::string shape = text(image);
  std::string start;
  if (is_symbolic) {
    start = text("fwir 2\nextent n = ", image.back(), '\n');
    shape = shape.substr(0, shape.rfind(' ')) + " n]";
  }
  Ints mixing(2 + rank, 1);
  mixing[0] = mixing[1] = image[1];
  const char* dtype = draw(0, 7) == 0 ? "float64" : "float32";
  return text(
      start, "input x: ", dtype, shape, "\ninput mix: ", dtype, mixing, "\ninput w: ", dtype,
      weights, "\nfront = ", draw(0, 1) == 0 ? "Conv(x, mix)" : "Neg(x)",
      "\nc = Conv(front, w) {groups: ", groups, ", strides: ", strides, ", dilations: ", dilations,
      ", input_dilations: ", spreads, ", low: ", low, ", high: ", high, "}\ny = Abs(c)\noutput y");
}

// FUSEWRIGHT_TEST_ROUNDS makes this run for longer.
TEST(Convolutions, MatchTheInterpreter) {
  const char* asked = std::getenv("FUSEWRIGHT_TEST_ROUNDS");
  for (int seed = 0; seed < 20 * (asked != nullptr ? std::stoi(asked) : 2); ++seed) {
    Draw draw(seed);
    const bool is_symbolic = seed % 3 == 0;
    const std::string fwir = drawn_graph(draw, is_symbolic);
    const Pipeline on_cpu = pipeline(text("backend: {name: cpu, threads: ", draw(1, 3),
                                          ", isa: ", seed % 5 == 0 ? "sse2" : "native",
                                          "}\npasses: ", seed % 2 == 0 ? "[cluster]" : "[]"));
    const bool has_constant_weights = draw(0, 2) != 0;
    const auto graph = [&] {
      OwnedGraph made = parse(fwir);
      if (has_constant_weights)
        made.replace_uses(made.input(2), made.constant(random_tensor(made.input(2).type(), 7)));
      return made;
    };
    const OwnedGraph pinned = graph();
    const Tensors inputs = random_inputs(pinned);
    EXPECT_TRUE(close(Session(on_cpu, Model(graph())).run(inputs), interpret(pinned, inputs), 1e-4))
        << "seed " << seed << '\n'
        << fwir;
  }
}

}  // namespace
}  // namespace fusewright::test
