#include <random>

#include "recorder.hpp"

namespace fusewright::test {
namespace {

constexpr const char* kChain = R"(
input x: float32[2, 3]
a = Exp(x)
b = probe.Square(a)
c = Tanh(b)
d = Reshape(c) {shape: [6]}
y = Neg(d)
output y
)";

std::string backends_of(const Program& program) {
  std::string names;
  for (const Node kernel : program.plan().nodes("Fused"))
    names += program.report(kernel).get_string("backend") + ' ';
  return names;
}

TEST(Runtime, WithNoPassEachPrimitiveIsAKernelAndAReshapeIsNone) {
  const Pipeline plain = pipeline("backend: probe");
  const Program program(plain, parse(kChain));
  EXPECT_EQ(program.report().get_int("kernels"), 4);
  EXPECT_EQ(program.plan().nodes("Reshape").size(), 1U);
  EXPECT_TRUE(matches_interpreter(plain, parse(kChain)));
}

TEST(Runtime, ExpandsRecipesInsideAKernel) {
  const Program program(pipeline("backend: probe\npasses: [probe_fuse]"), parse(kChain));
  EXPECT_EQ(program.report().get_int("kernels"), 1);
  EXPECT_EQ(count(program.plan(), "Mul"), 1U);
}

TEST(Runtime, FlattensNestedKernelsAndUnwrapsViews) {
  const OwnedGraph graph = parse(R"(
input x: float32[4]
y, same = Fused(x) body {
  input x: float32[4]
  e = Fused(x) body {
    input x: float32[4]
    e = Exp(x)
    output e
  }
  y = Neg(e)
  output y
  output x
}
z = Fused(y) body {
  input y: float32[4]
  z = Reshape(y) {shape: [2, 2]}
  output z
}
output z
output same
)");
  EXPECT_EQ(count(Program(pipeline("backend: probe"), graph).plan(), "Fused"), 1U);
  EXPECT_TRUE(matches_interpreter(pipeline("backend: probe"), graph));
}

TEST(Runtime, CutsAKernelThatTheBackendRefuses) {
  const Pipeline small = pipeline("backend: {name: probe, most_nodes: 3}\npasses: [probe_fuse]");
  Recorder recorder;
  EXPECT_EQ(Program(small, parse(kChain), &recorder).report().get_int("kernels"), 2);
  EXPECT_TRUE(recorder.remarks.ends_with("cut a kernel of 5 nodes: too many nodes"));
  EXPECT_TRUE(matches_interpreter(small, parse(kChain)));
}

TEST(Runtime, NeverInterpretsUnlessAskedTo) {
  const std::string lacking = "backend: {name: probe, refuse: [Tanh]}\npasses: [probe_fuse]\n";
  EXPECT_TRUE(fails_with([&] { Program(pipeline(lacking), parse(kChain)); },
                         "backend 'probe' cannot run Tanh(float32[2, 3]): it has no Tanh"));
  EXPECT_TRUE(fails_with(
      [&] { Program(pipeline(lacking + "fallback: {name: probe, most_nodes: 0}"), parse(kChain)); },
      "nor can the fallback 'probe': too many nodes"));

  Recorder recorder;
  const Program program(pipeline(lacking + "fallback: reference"), parse(kChain), &recorder);
  EXPECT_EQ(backends_of(program), "probe reference probe ");
  EXPECT_NE(recorder.remarks.find("gave it to the fallback 'reference'"), std::string::npos);
  std::array<double, 3> seconds{};
  Tensors outputs;
  program.run(random_inputs(program.plan()), outputs, seconds.data());
  EXPECT_TRUE(seconds[0] == 7 && seconds[1] != 7 && seconds[2] == 7);
}

TEST(Runtime, RunsOpaqueOperatorsByTheirHostFunctions) {
  const OwnedGraph graph = parse(R"(
input x: float32[2]
c = Constant() {value: float32[2] (10, 20)}
unused, less = probe.Both(c, x)
y = Neg(less)
output y
)");
  const Program program(pipeline("backend: probe\npasses: [probe_fuse]"), graph);
  EXPECT_EQ(backends_of(program), "host probe ");
  const Tensors outputs = program.run({tensor_of({DType::Float32, {2}}, {1, 2})});
  EXPECT_EQ(values_of(outputs[0]), (std::vector<double>{-9, -18}));
}

// Two inputs, operators for all three runners, and outputs that may repeat, update or be inputs.
OwnedGraph random_mixed_graph(std::mt19937& random) {
  OwnedGraph graph(host().handle());
  const Type type{DType::Float32, {2, 2}};
  Values values{graph.add_input("a", type), graph.add_input("b", type),
                graph.constant(random_tensor(type))};
  const auto any = [&] { return values[random() % values.size()]; };
  for (int i = 0; i < 12; ++i) {
    const Value x = any();
    const Value y = any();
    switch (random() % 5) {
      case 0: values.push_back(x + y); break;
      case 1: values.push_back(graph.add("Max", {x, y})); break;
      case 2: values.push_back(transpose(x, {1, 0})); break;
      case 3: values.push_back(reshape(reshape(x, {4}), {2, 2})); break;
      default: values.push_back(graph.add_node("probe.Both", {x, y}).output(random() % 2));
    }
  }
  graph.add_output("last", values.back());
  graph.add_output("any", any());
  graph.add_output("new_a", any(), 0);
  graph.add_output("new_b", any(), 1);
  return graph;
}

TEST(Runtime, AnyMixOfRunnersGivesTheInterpretersBits) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const Pipeline mixed =
        pipeline(text("backend: {name: probe, refuse: [Max], most_nodes: 4}\n",
                      "fallback: reference\npasses: ", seed % 2 == 0 ? "[probe_fuse]" : "[]"));
    const OwnedGraph graph = random_mixed_graph(random);
    ASSERT_TRUE(matches_interpreter(mixed, graph, 0)) << graph.print();
  }
}

TEST(Runtime, ChecksItsArguments) {
  const Program program(pipeline("passes: []"), parse("input x: int32[2]\ny = Neg(x)\noutput y"));
  const Tensor x = random_tensor({DType::Int32, {2}});
  const auto run = [&](const Tensors& inputs, Tensors outputs) {
    return [=]() mutable { program.run(inputs, outputs); };
  };
  EXPECT_TRUE(fails_with(run({}, {}), "has 1 inputs and 1 outputs, but was given 0 and 1"));
  EXPECT_TRUE(fails_with(run({Tensor()}, {}), "input 'x' is missing"));
  EXPECT_TRUE(fails_with(run({random_tensor({DType::Int64, {2}})}, {}),
                         "input 'x' has the wrong type: expected int32[2], given int64[2]"));
  EXPECT_TRUE(
      fails_with(run({x}, {random_tensor({DType::Int32, {3}})}), "output 'y' has the wrong shape"));
  EXPECT_TRUE(fails_with(run({x}, {x}), "output 'y' shares memory with input 'x'"));
}

}  // namespace
}  // namespace fusewright::test
