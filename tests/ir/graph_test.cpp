// Editing, fusing and expanding graphs, and operators that plugins define.
#include "support.hpp"

namespace fusewright::test {
namespace {

using Strings = std::vector<std::string>;

constexpr std::string_view kDiamond = R"(
  input x: float32[4]
  two = Constant() {value: float32[] (2)}
  a = Mul(x, two) from [scale]
  b = Exp(a) from [left]
  c = Neg(a) from [right]
  d = Add(b, c) from [join]
  output d
  output b)";

Node node_named(Graph graph, const std::string& name) {
  for (const Node node : graph.nodes()) {
    if (node.output().name() == name) return node;
  }
  fail("no node is named ", name);
}

Nodes nodes_named(Graph graph, const Strings& names) {
  Nodes nodes;
  for (const std::string& name : names) nodes.push_back(node_named(graph, name));
  return nodes;
}

TEST(Graph, ReplacingUsesSparesTheNewProducerAndHandsOnSources) {
  const OwnedGraph graph = parse(kDiamond);
  const Value b = node_named(graph, "b").output();
  const Value wrapped = apply("Abs", b);
  graph.replace_uses(b, wrapped);
  graph.verify();
  EXPECT_EQ(graph.output(1), wrapped);
  EXPECT_EQ(b.use_count(), 1U);
  EXPECT_EQ(wrapped.use_count(), 2U);
  EXPECT_EQ(wrapped.producer()->sources(), Strings{"left"});
}

TEST(Graph, SourcesSpreadOnlyToNodesWithNone) {
  const OwnedGraph graph = parse("input x: float32[]\na = Neg(x) from [first]");
  const Value b = apply("Exp", node_named(graph, "a").output());
  const Node c = *apply("Abs", b).producer();
  for (const char* source : {"second", "third", "second"}) c.add_source(source);
  EXPECT_EQ(c.sources(), (Strings{"second", "third"}));
  EXPECT_EQ(b.producer()->sources(), Strings{"second"});
  EXPECT_EQ(node_named(graph, "a").sources(), Strings{"first"});
}

TEST(Graph, RefusesEditsThatWouldBreakIt) {
  const OwnedGraph graph = parse(kDiamond);
  const OwnedGraph other = parse(kDiamond);
  const Value x = graph.input(0);
  const Value two = node_named(graph, "two").output();
  const Value dead = -x;
  graph.remove_dead();
  EXPECT_FALSE(dead.producer()->graph());
  EXPECT_TRUE(fails_with([&] { apply("Abs", dead); }, "was removed"));
  EXPECT_TRUE(fails_with([&] { x + other.input(0); }, "another graph"));
  EXPECT_TRUE(fails_with([&] { graph.replace_uses(x, two); }, "cannot replace"));
  EXPECT_TRUE(fails_with([&] { graph.add_input("x", {}); }, "two inputs are named 'x'"));
  EXPECT_TRUE(fails_with([&] { graph.add_output("y", two, 0); }, "but it updates 'x'"));
  graph.add_output("y", x, 0);
  EXPECT_TRUE(fails_with([&] { graph.add_output("z", x, 0); }, "updated by two outputs"));
  graph.verify();
}

TEST(Graph, VerifierFindsCyclesAndChangedBodies) {
  const OwnedGraph cyclic = parse(kDiamond);
  node_named(cyclic, "a").set_input(0, cyclic.output(0));
  EXPECT_TRUE(fails_with([&] { cyclic.verify(); }, "cycle"));
  EXPECT_TRUE(fails_with([&] { cyclic.fuse({}); }, "needs a node"));

  const OwnedGraph fused = parse(kDiamond);
  fused.fuse(fused.nodes()).body().add_input("extra", {});
  EXPECT_TRUE(fails_with([&] { fused.verify(); }, "its body has 2 inputs"));
}

TEST(Graph, FusingSharesConstantsAndKeepsWhatIsUsedOutside) {
  const OwnedGraph graph = parse(kDiamond);
  const Nodes members = nodes_named(graph, {"b", "a"});
  graph.fuse(members);
  graph.remove_dead();
  EXPECT_FALSE(members[0].graph());
  EXPECT_EQ(graph.print(), R"(fwir 1
input x: float32[4]
a: float32[4], b: float32[4] = Fused(x) from ["scale", "left"] body {
  input x: float32[4]
  two: float32[] = Constant() {value: float32[] (2)}
  a: float32[4] = Mul(x, two) from ["scale"]
  b: float32[4] = Exp(a) from ["left"]
  output a
  output b
}
c: float32[4] = Neg(a) from ["right"]
d: float32[4] = Add(b, c) from ["join"]
output d
output b
)");
}

TEST(Graph, FusingFlattensAndExpandingRestores) {
  const OwnedGraph graph = parse(kDiamond);
  const Tensors inputs = random_inputs(graph);
  const Tensors expected = interpret(graph, inputs);
  const Node first = graph.fuse(nodes_named(graph, {"a", "b"}));
  const Node second = graph.fuse(nodes_named(graph, {"c", "d"}));
  const Node whole = graph.fuse({second, first});
  graph.verify();
  EXPECT_EQ(count(graph, "Fused"), 1U);
  EXPECT_EQ(whole.output_count(), 2U);
  EXPECT_TRUE(close(interpret(graph, inputs), expected, 0));

  EXPECT_EQ(graph.expand(whole).size(), 5U);
  graph.verify();
  EXPECT_EQ(count(graph, "Fused"), 0U);
  EXPECT_EQ(node_named(graph, "c").sources(), Strings{"right"});
  EXPECT_TRUE(close(interpret(graph, inputs), expected, 0));
}

TEST(Graph, FusingDropsWhatServesNoResult) {
  const OwnedGraph graph = parse(R"(
    input x: float32[4]
    input y: float32[4]
    a, b, same = Fused(x, y) body {
      input x: float32[4]
      input y: float32[4]
      a = Neg(x)
      b = Exp(y)
      output a
      output b
      output x
    }
    c = Add(a, same)
    output c)");
  const Node fused = graph.fuse(graph.nodes());
  EXPECT_EQ(fused.inputs(), Values{graph.input(0)});
  EXPECT_EQ(fused.body().nodes().size(), 2U);
  EXPECT_EQ(graph.input(1).use_count(), 0U);
}

// A recursive walk would overflow the stack here, and a quadratic edit would not end in good time.
TEST(Graph, HandlesALongChainOverOneMuchUsedValue) {
  constexpr size_t kLength = 100000;
  const OwnedGraph graph = parse("input x: int32[]\ninput y: int32[]");
  Value sum = graph.input(1);
  for (size_t i = 0; i < kLength; ++i) sum = sum + graph.input(0);
  graph.add_output("sum", sum);
  const Nodes chain = graph.nodes();
  for (size_t i = 0; i < kLength; i += 4) graph.fuse({&chain[i], &chain[i] + 4});
  EXPECT_EQ(graph.input(0).use_count(), kLength / 4);
  const Node whole = graph.fuse(graph.nodes());
  graph.verify();
  const Tensor three = Tensor::scalar(DType::Int32, 3);
  EXPECT_EQ(whole.evaluate({three, three})[0].get_int(0), 3 * int64_t{kLength + 1});
}

std::vector<Type> same_type(const std::vector<Type>& operands, AttrsView /*attrs*/) {
  return operands;
}

void add_one(const Tensors& operands, AttrsView /*attrs*/, const Tensors& results) {
  results[0].set_float(0, operands[0].get_float(0) + 1);
}

OwnedGraph parse_with_test_operators(const std::string& node) {
  const Host own;
  own.add_plugin("operators of the IR tests", [](const Registry& registry) {
    registry.add_operator<same_type, add_one>("test.AddOne", "");
    registry.add_operator("test.Pair", "", [](Graph, const Values& in, AttrsView attrs) -> Values {
      apply("Exp", in[0]);
      return {apply("test.AddOne", in[0] * attrs.get_float("by")), in[0]};
    });
    registry.add_operator("test.Endless", "", [](Graph, const Values& in, AttrsView) -> Values {
      return {apply("test.Endless", in[0])};
    });
  });
  OwnedGraph graph(own.handle());
  graph.parse("fwir 1\ninput x: float32[]\n" + node);
  return graph;
}

TEST(Operators, ARecipeGivesTypesValuesAndItsLiveNodes) {
  const OwnedGraph graph =
      parse_with_test_operators("a, b = test.Pair(x) {by: 3} from [pair]\noutput a\noutput b");
  const Node pair = graph.nodes()[0];
  EXPECT_EQ(graph.nodes().size(), 1U);
  EXPECT_EQ(pair.op_class(), OpClass::Recipe);
  EXPECT_EQ(pair.evaluate({Tensor::scalar(DType::Float32, 2)})[0].get_float(0), 7);
  EXPECT_TRUE(fails_with([&] { pair.evaluate({Tensor::scalar(DType::Int8, 2)}); }, "not int8[]"));

  const Nodes added = graph.expand(pair);
  ASSERT_EQ(added.size(), 3U);
  EXPECT_EQ(added[2].op_class(), OpClass::Opaque);
  EXPECT_EQ(added[1].sources(), Strings{"pair"});
  EXPECT_EQ(graph.output(1), graph.input(0));
  EXPECT_TRUE(fails_with([&] { graph.expand(added[2]); }, "has no recipe"));
}

TEST(Operators, ErrorsNameTheOperator) {
  EXPECT_TRUE(fails_with([] { parse_with_test_operators("a, b = test.Pair(x)"); },
                         "test.Pair(float32[]): attribute 'by' is missing"));
  EXPECT_TRUE(fails_with([] { parse_with_test_operators("a = test.Endless(x)"); },
                         "test.Endless exceeds the limit of 64 nested recipes"));
}

TEST(Operators, PrimitivesNeedNoHost) {
  const OwnedGraph graph(static_cast<fw_host*>(nullptr));
  graph.parse(text("fwir 1\n", kDiamond));
  EXPECT_EQ(graph.nodes().size(), 5U);
  EXPECT_TRUE(fails_with([&] { apply("Relu", graph.input(0)); }, "unknown operator 'Relu'"));
}

}  // namespace
}  // namespace fusewright::test
