// What a small .fwir case cannot show of cluster, splitter and atomic_clean: large graphs, other
// backends and operators, files, and many runs.
#include <fusewright/backend.hpp>
#include <random>

#include "support.hpp"

namespace {
namespace fw = fusewright;
namespace test = fusewright::test;

constexpr const char* kAllPasses =
    "passes: [cluster, shape_ops_splitter, splitter, atomic_clean, stitch_atomic_clean, "
    "parallel_fusion]";

// A backend that only prices: a launch, and the bytes that cross the kernel's border. It declines
// any kernel that holds a Tanh beside something else, and counts the nodes that it is shown.
class Counting : public fw::Backend {
public:
  static inline size_t priced_nodes = 0;

  Counting(fw::AttrsView /*options*/, fw::AttrsView /*settings*/) {}
  fw::Target target() const override {
    return {sizeof(fw::Target), 1, 16, 1024, 1e9, 1e-6, false, false};
  }
  fw::Price price(fw::Graph kernel) const override {
    const fw::Nodes nodes = kernel.nodes();
    priced_nodes += nodes.size();
    const size_t contractions = kernel.nodes("MatMul").size();
    if (nodes.size() > 1 && !kernel.nodes("Tanh").empty()) fw::decline("Tanh stands alone");
    fw::Price price;
    for (const fw::Value value : kernel.inputs()) price.global_bytes += value.bytes();
    for (const fw::Value value : kernel.outputs()) price.global_bytes += value.bytes();
    price.seconds = 1e-6 + static_cast<double>(price.global_bytes) * 1e-9;
    // Of kernels with a reduction and a MatMul, it has a schedule for whole attention only.
    price.barrier = contractions == 1 && !kernel.nodes("Reduce").empty();
    return price;
  }
  std::unique_ptr<fw::Executable> compile(fw::Graph /*plan*/) override {
    fw::fail("this backend runs nothing");
  }
};

std::vector<fw::Type> same_type(const std::vector<fw::Type>& operands, fw::AttrsView /*attrs*/) {
  return {operands.at(0)};
}

void double_elements(const fw::Tensors& operands, fw::AttrsView /*attrs*/,
                     const fw::Tensors& results) {
  for (int64_t i = 0; i < results[0].elements(); ++i)
    results[0].set_float(i, 2 * operands[0].get_float(i));
}

class Passes : public ::testing::Test {
protected:
  static void SetUpTestSuite() {
    test::host().add_plugin("passes_test", [](const fw::Registry& registry) {
      fw::add_backend<Counting>(registry, "counting", "Prices kernels, and counts");
      registry.add_operator<same_type, double_elements>("test.Double", "Twice its operand");
    });
  }

  static fw::OwnedGraph empty_graph() { return fw::OwnedGraph(test::host().handle()); }
  static void split_with_counting(fw::Graph graph) {
    test::pipeline("backend: counting\npasses: [cluster, splitter]").run(graph);
  }
};

// Operators that are safe on any values, with rows and columns reduced, and an opaque one.
void add_random_nodes(fw::Graph graph, int count, uint32_t seed) {
  std::mt19937 random(seed);
  const fw::Shape square{64, 64};
  fw::Values values{graph.add_input("x", {fw::DType::Float32, square}),
                    graph.add_input("y", {fw::DType::Float32, square})};
  const auto pick = [&] {
    return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 6)];
  };
  for (int i = 0; i < count; ++i) {
    const fw::Value a = pick();
    const fw::Value b = pick();
    const auto axis = static_cast<int64_t>(random() % 2);
    switch (random() % 8) {
      case 0: values.push_back(fw::apply("Sin", a)); break;
      case 1: values.push_back(fw::apply("Max", a, b)); break;
      case 2: values.push_back(fw::transpose(a, {1, 0})); break;
      case 3: values.push_back(fw::reshape(-fw::reshape(a, {4096}), square)); break;
      case 4: values.push_back(b - fw::reduce("sum", a, {axis}, true) / 128); break;
      case 5: values.push_back(fw::broadcast(fw::reduce("max", a, {axis}, true), square)); break;
      case 6: values.push_back(fw::apply("test.Double", a) * 0.5); break;
      default: values.push_back((a + b) * 0.5);
    }
    if (i % 7 == 3 || i + 1 == count) graph.add_output(fw::text("out", i), values.back());
  }
}

TEST_F(Passes, UserDefinedOperatorIsWrappedAloneAndStillRuns) {
  const auto graph = test::parse(R"(
    input x: float32[8]
    a = Abs(x)
    d = test.Double(a)
    y = Add(a, d)
    output y)");
  const fw::Pipeline pipeline = test::pipeline(kAllPasses);
  EXPECT_TRUE(test::matches_interpreter(pipeline, graph));
  pipeline.run(graph);
  const fw::Nodes kernels = graph.nodes("Fused");
  ASSERT_EQ(kernels.size(), 3U);
  ASSERT_EQ(kernels[1].body().nodes().size(), 1U);
  EXPECT_EQ(kernels[1].body().nodes()[0].op(), "test.Double");
}

TEST_F(Passes, DumpListsEachRegionAndAppends) {
  const test::Scratch scratch;
  const fw::Pipeline pipeline =
      test::pipeline("passes: [cluster: {dump: \"" + scratch.path("regions.txt") + "\"}]");
  for (int run = 0; run < 2; ++run)
    pipeline.run(test::parse("input x: int8[2]\na = Abs(x) from [\"a\\nb\"]\noutput a"));
  const std::string dump = scratch.read("regions.txt");
  EXPECT_TRUE(dump.starts_with("Fused #")) << dump;
  EXPECT_NE(dump.find("\n  Abs #"), std::string::npos) << dump;
  EXPECT_NE(dump.find("int8[2] @a?b\n----\nFused #"), std::string::npos) << dump;

  pipeline.set("cluster.dump", scratch.path("no/such/folder"));
  EXPECT_TRUE(
      test::fails_with([&] { pipeline.run(test::parse("input x: int8[2]\na = Abs(x)\noutput a")); },
                       "cannot write"));
}

TEST_F(Passes, BackendThatDeclinesCutsASingleUseTree) {
  const auto graph = test::parse(R"(
    input x: float32[8]
    a = Abs(x)
    b = Neg(a)
    t = Tanh(b)
    c = Exp(t)
    y = Sqrt(c)
    output y)");
  split_with_counting(graph);
  EXPECT_EQ(test::count(graph, "Fused"), 3U);
}

TEST_F(Passes, TwoContractionsMergeThoughNeitherPairDoes) {
  const auto graph = test::parse(R"(
    input q: float32[16, 8]
    input k: float32[8, 16]
    input v: float32[16, 8]
    scores = MatMul(q, k)
    top = Reduce(scores) {kind: max, axes: [1], keep_dims: true}
    shifted = Sub(scores, top)
    e = Exp(shifted)
    total = Reduce(e) {kind: sum, axes: [1], keep_dims: true}
    p = Div(e, total)
    y = MatMul(p, v)
    output y)");
  split_with_counting(graph);
  EXPECT_EQ(test::count(graph, "Fused"), 1U);
}

TEST_F(Passes, RandomGraphsKeepTheirValuesAndGetOnePlan) {
  const fw::Pipeline pipeline = test::pipeline(kAllPasses);
  for (uint32_t seed = 0; seed < 24; ++seed) {
    pipeline.set("splitter.max_nodes", seed % 3 == 0 ? "5" : "256");
    const fw::OwnedGraph graph = empty_graph();
    add_random_nodes(graph, 40, seed);
    EXPECT_TRUE(test::matches_interpreter(pipeline, graph)) << "seed " << seed;
    // The twin's nodes lie at other addresses.
    const fw::OwnedGraph twin = empty_graph();
    add_random_nodes(twin, 40, seed);
    pipeline.run(graph);
    pipeline.run(twin);
    EXPECT_EQ(graph.print(), twin.print()) << "seed " << seed;
  }
}

TEST_F(Passes, EachNodeOfAnIrregularGraphIsPricedAFewTimes) {
  const fw::OwnedGraph graph = empty_graph();
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test must repeat.
  fw::Value x = graph.add_input("x", {fw::DType::Float32, {4, 32}});
  for (int i = 0; i < 2000; ++i) {
    const fw::Value y = fw::apply(random() % 2 == 0 ? "Sin" : "Cos", x);
    x = random() % 2 == 0 ? x + y : y - fw::reduce("max", y, {1}, true);
  }
  graph.add_output("y", x);
  const size_t nodes = graph.nodes().size();
  Counting::priced_nodes = 0;
  split_with_counting(graph);
  EXPECT_LT(Counting::priced_nodes, 4 * nodes);
  EXPECT_LT(test::count(graph, "Fused"), nodes / 100);
}

TEST_F(Passes, StackedDiamondsGiveFewKindsOfKernel) {
  const fw::OwnedGraph graph = empty_graph();
  fw::Value x = graph.add_input("x", {fw::DType::Float32, {4, 32}});
  for (int i = 0; i < 3000; ++i) x = x - fw::reduce("sum", x * x, {1}, true);
  graph.add_output("y", x);
  test::pipeline(kAllPasses).run(graph);
  const fw::Nodes kernels = graph.nodes("Fused");
  ASSERT_EQ(kernels.size(), 36U);  // 85 blocks of three nodes fit in one.
  for (size_t i = 2; i + 1 < kernels.size(); ++i)
    EXPECT_EQ(kernels[i].body().nodes().size(), kernels[1].body().nodes().size());
}

TEST_F(Passes, WideConcatBecomesATreeThatTakesItsOperands) {
  const fw::OwnedGraph graph = empty_graph();
  fw::Values parts;
  for (int i = 0; i < 601; ++i)
    parts.push_back(-graph.add_input(fw::text("x", i), {fw::DType::Int32, {2, 1 + i % 3}}));
  graph.add_output("y", graph.add("Concat", parts, {{"axis", 1}}));
  const fw::Pipeline pipeline = test::pipeline("passes: [cluster, splitter]");
  EXPECT_TRUE(test::matches_interpreter(pipeline, graph));
  pipeline.run(graph);
  EXPECT_EQ(test::count(graph, "Concat"), 12U);
  EXPECT_LE(test::count(graph, "Fused"), 11U);
}

TEST_F(Passes, ManyReadersOfOneValueShareKernels) {
  const fw::OwnedGraph graph = empty_graph();
  const fw::Value x = graph.add_input("x", {fw::DType::Float32, {4, 16}});
  for (int i = 0; i < 1000; ++i)
    graph.add_output(fw::text("y", i), fw::reduce("max", x - i, {i % 2}, true));
  split_with_counting(graph);
  EXPECT_EQ(test::count(graph, "Fused"), 8U);
}

TEST_F(Passes, CopyingStackedDiamondsIsBounded) {
  const fw::OwnedGraph graph = empty_graph();
  fw::Value x = graph.add_input("x", {fw::DType::Int32, {2}});
  for (int i = 0; i < 40; ++i) x = (x + 1) + (x + 2);
  graph.add_output("y", x);
  const fw::Pipeline pipeline =
      test::pipeline("passes: [cluster, shape_ops_splitter: {ops: [Add]}]");
  EXPECT_TRUE(test::matches_interpreter(pipeline, graph));
  pipeline.run(graph);
  EXPECT_LT(test::count(graph, "Add"), 4000U);
}

TEST_F(Passes, AccumulatorsStartFromZeroOnEveryRun) {
  const auto graph = test::parse(R"(
    input x: float32[64, 128]
    total = Reduce(x) {kind: sum, axes: [0, 1]}
    y = Mul(x, total)
    columns = Reduce(y) {kind: sum, axes: [0]}
    output columns)");
  const fw::Tensors inputs = test::random_inputs(graph);
  const fw::Program program(test::pipeline(kAllPasses), graph);
  ASSERT_EQ(test::count(program.plan(), "Accumulate"), 2U);
  const fw::Tensors first = program.run(inputs);
  fw::Tensors last;
  for (int run = 1; run < 100; ++run) program.run(inputs, last);
  EXPECT_TRUE(test::close(last, first, 0));
}

}  // namespace
