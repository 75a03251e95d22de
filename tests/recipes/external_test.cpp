// External recipes: the example, and executables that go wrong in each way.
#include <sys/stat.h>

#include "arrays.hpp"

namespace fusewright::test {
namespace {

std::string mention(const char* name, const char* shape = "[4]") {
  return text(R"({"tensor_name": ")", name, R"(", "data_type": "float32", "shape": )", shape, "}");
}

std::string reply(const char* op, const char* input = "input_0", const char* shape = "[4]") {
  const std::string ends = text(R"("input_desc": [[)", mention(input), R"(]], "output_desc": [)",
                                mention("y", shape), "]");
  return text("echo '{", ends, R"(, "op_desc": [{"name": ")", op, "\", ", ends, "}]}'");
}

struct External : ::testing::Test {
  // Runs the expander with a shell script as the executable.
  void expand(const std::string& script, const std::string& options = "") const {
    const std::string path = scratch.write("recipe", "#!/bin/sh\n" + script + "\n");
    ASSERT_EQ(chmod(path.c_str(), 0700), 0);
    const std::string yaml =
        "backend: reference\npasses: [expander: {external: recipe" + options + "}]";
    Pipeline(with_halve, scratch.write("pipeline.yaml", yaml)).run(graph);
  }

  static std::vector<Type> same_types(const std::vector<Type>& operands, AttrsView) {
    return operands;
  }
  static void halve(const Tensors& operands, AttrsView, const Tensors& results) {
    for (int64_t i = 0; i < results[0].elements(); ++i)
      results[0].set_float(i, operands[0].get_float(i) / 2);
  }

  void use(const std::string& nodes) {
    graph = OwnedGraph(with_halve.handle());
    graph.parse("fwir 1\ninput x: float32[4]\n" + nodes + "\noutput y");
  }

  void SetUp() override {
    with_halve.add_plugin("test", [](const Registry& registry) {
      registry.add_operator<same_types, halve>("acme.Halve", "x / 2");
    });
    use("t = External(x) {op: acme.Thing}\ny = External(t) {op: acme.Thing}");
  }

  Host with_halve;
  Scratch scratch;
  OwnedGraph graph;
};

TEST_F(External, TheExampleGivesSoftCap) {
  const Model model(host(), EXAMPLE_FOLDER "/model.fwir");
  const OwnedGraph example = model.build({Type{DType::Float32, *model.inputs()[0].shape}});
  const Tensor x = random_inputs(example).front();
  const Pipeline expander =
      pipeline("passes: [expander: {external: " EXAMPLE_FOLDER "/recipes.py}]");
  const Tensor y = Program(expander, example).run({x}).front();
  const auto expected = [&](int64_t i) { return 30 * std::tanh(100 * x.get_float(i) / 30); };
  EXPECT_TRUE(
      is_near({y.shape(), values_of(y)}, x.shape(), tabulate(x.elements(), expected), 1e-6));
}

TEST_F(External, EqualOperatorsAskOnceAndTheReplyMayUseRecipes) {
  expand(text("cat >> ", scratch.path("requests"), "\n", reply("ReLU")));
  EXPECT_EQ(count(graph, "Max"), 2U);
  EXPECT_EQ(count(graph, "External"), 0U);
  const std::string requests = scratch.read("requests");
  EXPECT_NE(requests.find("acme.Thing"), std::string::npos);
  EXPECT_EQ(requests.find("acme.Thing"), requests.rfind("acme.Thing"));
}

TEST_F(External, AnEmptyReplyKeepsTheNode) {
  expand("echo");
  EXPECT_EQ(count(graph, "External"), 2U);
  EXPECT_TRUE(
      fails_with([&] { interpret(graph, random_inputs(graph)); }, "acme.Thing has no recipe"));
}

TEST_F(External, EachFailureNamesItsCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"echo broken >&2; exit 3", "status 3: broken"},
      {"kill -KILL $$", "signal 9"},
      {"echo null", "replied null"},
      {"echo '{\"op_desc\": '", "not valid JSON"},
      {"yes", "printed over 64 MiB"},
      {reply("Frobnicate"), "Frobnicate"},
      {reply("Neg", "stranger"), "'stranger' is not in the request"},
      {reply("Neg", "input_0", "[5]"), "declared as float32[5]"},
      {reply("Reshape", "input_0", "[2, 2]"), "result 0 is float32[2, 2], not float32[4]"},
  };
  for (const auto& each : cases)
    EXPECT_TRUE(fails_with([&] { expand(each.first); }, each.second)) << each.first;
  EXPECT_TRUE(
      fails_with([&] { expand("sleep 600", ", external_timeout: 0.05"); }, "no reply within"));
  EXPECT_TRUE(fails_with(
      [&] {
        pipeline("passes: [expander: {external: absent}]").run(parse("input x: bool[]\noutput x"));
      },
      "does not exist"));
}

TEST_F(External, AHostFunctionStaysUnlessEnabledAndSurvivesACrash) {
  use("y = acme.Halve(x)");
  expand(reply("Neg"));
  EXPECT_EQ(count(graph, "acme.Halve"), 1U);
  expand("exit 1", ", enable_ops: [acme.Halve]");
  EXPECT_EQ(count(graph, "acme.Halve"), 1U);
  expand(reply("Neg"), ", enable_ops: [acme.Halve]");
  EXPECT_EQ(count(graph, "Neg"), 1U);
}

TEST_F(External, ResultsMayHaveTypesOfTheirOwn) {
  use(R"(y, n = External(x) {op: acme.Thing, results: ["float16[2, 3]", "int64[]"]})");
  const Node node = graph.nodes().front();
  EXPECT_EQ(text(node.output(0).type(), node.output(1).type()), "float16[2, 3]int64[]");
  EXPECT_TRUE(fails_with([&] { use(R"(y = External(x) {op: a.B, results: ["bool[n]"]})"); },
                         "list of extents"));
}

TEST_F(External, ANativeRecipeIsNeverOffered) {
  use("y = Square(x)");
  expand(reply("Neg"));
  EXPECT_EQ(count(graph, "Mul"), 1U);
}

}  // namespace
}  // namespace fusewright::test
