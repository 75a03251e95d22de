// The pass `rewrite`, and recipes in files of rules.
#include "support.hpp"

namespace fusewright {
namespace {

class Remarks : public Observer {
public:
  void remark(std::string_view /*pass*/, Node /*node*/, const Decision& decision) override {
    all += decision.reason + '\n';
  }
  std::string all;
};

constexpr const char* kQuotient =
    "input x: float32[64]\ninput y: float32[64]\nsize = Abs(y)\nroot = Sqrt(size)\n"
    "q = Div(x, root)\nr = Neg(q)\noutput r";

testing::AssertionResult says(const std::string& options, const char* words,
                              const char* more = "") {
  Remarks remarks;
  test::pipeline(text(more, "passes: [rewrite: {", options, "}]"))
      .run(test::parse(kQuotient), &remarks);
  if (remarks.all.find(words) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << remarks.all;
}

TEST(RewritePass, AnInexactRuleRunsOnlyWhenAllowed) {
  const std::string rules = "rules: 'rule r: a / Sqrt(b) -> a * Rsqrt(b) inexact'";
  EXPECT_TRUE(says(rules, "it needs `fast_math`, or `allow: [r]`"));
  EXPECT_TRUE(says(rules + ", allow: [r]", "rule 'r' fired 1 time"));
  EXPECT_TRUE(says(rules, "rule 'r' fired 1 time", "fast_math: true\n"));
  EXPECT_TRUE(
      says("rules: 'rule r: a / Sqrt(b) -> a * Rsqrt(b) inexact for half'", "fired 1 time"));
  EXPECT_TRUE(test::fails_with([&] { says(rules + ", allow: [s]", ""); }, "unknown rule 's'"));
}

TEST(RewritePass, ANearMissNamesWhatDiffered) {
  EXPECT_TRUE(
      says("rules: 'rule r: a / Sqrt(Exp(b)) -> a'", "at Div 'q', `Exp(b)` met Abs 'size'"));
  EXPECT_TRUE(says("rules: 'rule r: a / Sqrt(Abs(a)) -> a'", "`a` is both the input 'x' and"));
  EXPECT_TRUE(says("rules: 'rule r: a / b -> a where rank(a) > 1'",
                   "`rank(a) > 1` does not hold: its sides are 1 and 1"));
  EXPECT_TRUE(
      says("rules: 'rule r: (a: half) / b -> a'", "`a` has the type float32[64], not half"));
  EXPECT_TRUE(says("rules: 'rule r: Tan(a) -> a'", "its operator is not in the graph"));
}

TEST(RewritePass, RulesThatUndoEachOtherAreStoppedAndNamed) {
  EXPECT_TRUE(says("rules: 'rule in: -(a / b) -> -a / b  rule out: -a / b -> -(a / b)'",
                   "the rules 'in' and 'out' undo each other"));
  EXPECT_TRUE(says("rules: 'rule grow: Abs(a) -> Abs(-a)'", "the rule 'grow' never ends"));
}

TEST(RewritePass, ABadRuleIsPlacedInThePipelineFile) {
  const auto refuses = [](const char* rules, const char* words) {
    const std::string yaml =
        text("backend: reference\npasses:\n  - rewrite:\n      rules: ", rules);
    return test::fails_with(
        [&] { Pipeline::parse(test::host(), yaml, "p.yaml").run(test::parse(kQuotient)); }, words);
  };
  EXPECT_TRUE(
      refuses("|\n        rule a: --x -> x\n        rule b: --x -> y\n", "p.yaml:6:24: 'y'"));
  EXPECT_TRUE(refuses("'rule b: --x -> y'", "p.yaml:4:30: 'y'"));
  EXPECT_TRUE(
      refuses("'rule b: x * 0 -> 0'\n      check: true", "p.yaml:4:15: rule 'b' is refuted"));
}

TEST(RewritePass, AMatchCanBecomeOneKernel) {
  const Pipeline pipeline = test::pipeline(
      "passes: [rewrite: {rules: 'rule r: a / Sqrt(b) -> fuse'}, cluster, splitter]");
  const OwnedGraph graph = test::parse(kQuotient);
  EXPECT_TRUE(test::matches_interpreter(pipeline, graph));
  pipeline.run(graph);
  EXPECT_EQ(graph.nodes("Fused").at(1).body().nodes().size(), 2U);
}

TEST(RewritePass, AnOperatorThatItAddsIsExpandedInTimeToFuse) {
  const auto kernels = [](const char* first) {
    const char* rest = "rewrite: {rules: 'rule r: Sqrt(a) -> Softplus(a)'}, cluster, splitter]";
    const Program program(test::pipeline(text("passes: [", first, rest)), test::parse(kQuotient));
    return program.plan().nodes("Fused").size();
  };
  EXPECT_EQ(kernels("expander, "), 1U);
  EXPECT_GT(kernels("expander: {disable_ops: [Softplus]}, "), 1U);
  EXPECT_GT(kernels(""), 1U);
}

TEST(RecipesInText, ServeAsOperators) {
  const test::Scratch folder;
  const Host host;
  host.add_path(folder.write("snake.rules", R"(
recipe example.Snake(x: float, shift?) {alpha: 1.0, axis: _} -> {
  wave = Sin(Add?(x, shift) * $alpha)
  output x + wave * wave / $alpha, Reduce(x) {kind: sum, axes: [$axis]} / extent(x, $axis)
})"));
  const OwnedGraph graph(host.handle());
  const Value x = graph.add_input("x", {DType::Float32, {2}});
  const Node snake = graph.add_node("example.Snake", {x}, {{"alpha", 2.0}, {"axis", 0}});
  const Tensors results = snake.evaluate({test::tensor_of(x.type(), {0.5, 1.5})});
  EXPECT_NEAR(results[0].get_float(0), 0.8540367, 1e-6);
  EXPECT_EQ(results[1].get_float(0), 1);
  EXPECT_TRUE(test::fails_with([&] { graph.add("example.Snake", {x}); }, "'axis' is missing"));
  EXPECT_TRUE(
      test::fails_with([&] { graph.add("example.Snake", {x}, {{"axis", 0}, {"alhpa", 1}}); },
                       "did you mean 'alpha'?"));
  EXPECT_TRUE(
      test::fails_with([&] { graph.add("example.Snake", {cast(x, DType::Int8)}, {{"axis", 0}}); },
                       "`x` has the type int8[2], not float"));
}

}  // namespace
}  // namespace fusewright
