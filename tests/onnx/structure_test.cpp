// Names, specialisation, functions and control flow.
#include "builder.hpp"

namespace fusewright::test {
namespace {

proto::Node constant_node(const std::string& name, const std::string& value) {
  return make_node("Constant", {}, {name}, "value: " + value);
}

::testing::AssertionResult one_graph_refuses(const TestModel& model, const std::string& input,
                                             std::string_view words) {
  const Tensor given = literal(input);
  return fails_with([&] { model.open().build({given.type()}, {given}); }, words);
}

TEST(OnnxStructure, NodesMayComeInAnyOrder) {
  const TestModel model(make_graph(
      {"x"}, {make_node("Add", {"n", "n"}, {"y"}), make_node("Neg", {"x"}, {"n"})}, {"y"}));
  EXPECT_TRUE(model.gives({"int32[] (2)"}, {"int32[] (-4)"}));
}

TEST(OnnxStructure, BrokenNamesAreRefused) {
  const auto refuses = [](const std::vector<proto::Node>& nodes, const char* words) {
    return TestModel(make_graph({"x"}, nodes, {"y"})).refuses({"int32[] (2)"}, words);
  };
  EXPECT_TRUE(
      refuses({make_node("Neg", {"ghost"}, {"y"})}, "reads 'ghost', which nothing defines"));
  EXPECT_TRUE(refuses({}, "outputs reads 'y'"));
  EXPECT_TRUE(refuses({make_node("Neg", {"x"}, {"y"}), make_node("Abs", {"x"}, {"y"})},
                      "'y' is defined twice"));
  EXPECT_TRUE(refuses({make_node("Neg", {"a"}, {"y"}), make_node("Abs", {"a"}, {"a"})},
                      "cycle through node 'a'"));
  EXPECT_TRUE(refuses({make_node("Neg", {"x"}, {"y", "z"})}, "names 2 outputs"));
}

TEST(OnnxStructure, OneMessageListsAllThatIsLacking) {
  TestModel model(
      make_graph({"x"},
                 {make_node("TfIdfVectorizer", {"x"}, {"a"}), make_node("acme.Relu", {"a"}, {"b"}),
                  make_node("Cast", {"b"}, {"c"}, "to: 27"), make_node("local.F", {"c"}, {"y"})},
                 {"y"}));
  model.add_function("F", make_graph({"x"}, {make_node("StringSplit", {"x"}, {"y"})}, {"y"}), 21);
  model.add_function("Unused", make_graph({"x"}, {make_node("DFT", {"x"}, {"y"})}, {"y"}), 21);
  model.add_initializer("w", literal("int8[1] (0)")).set_data_type(28);
  EXPECT_TRUE(fails_with(
      [&] { model.open(); },
      "unsupported operators: StringSplit, TfIdfVectorizer, acme.Relu; unsupported types: "
      "float6e2m3, float6e3m2"));
}

TEST(OnnxStructure, ACustomDomainReachesARegisteredOperator) {
  const Host extended;
  extended.add_plugin("acme", [](const Registry& registry) {
    registry.add_operator("acme.Scale", "", [](Graph, const Values& operands, AttrsView attrs) {
      return Values{operands.at(0) * attrs.get_float("by")};
    });
  });
  const TestModel model(
      make_graph({"x"}, {make_node("acme.Scale", {"x"}, {"y"}, "by: 3.0")}, {"y"}));
  const Tensors inputs = literals({"float32[] (2)"});
  EXPECT_TRUE(close(interpret(model.open(extended).build({inputs[0].type()}), inputs),
                    literals({"float32[] (6)"})));
  EXPECT_TRUE(model.refuses({"float32[] (2)"}, "unsupported operators: acme.Scale"));
}

TEST(OnnxStructure, AnInitializerIsTheDefaultOfItsInput) {
  TestModel model(make_graph({"w", "x"}, {make_node("Sub", {"x", "w"}, {"y"})}, {"y"}));
  model.add_initializer("w", literal("int32[] (1)"));
  EXPECT_TRUE(model.gives({"", "int32[] (5)"}, {"int32[] (4)"}));
  EXPECT_TRUE(model.gives({"int32[] (3)", "int32[] (5)"}, {"int32[] (2)"}));
}

TEST(OnnxStructure, ShapeArithmeticLeavesNoNodes) {
  const TestModel model(make_graph(
      {"x"},
      {make_node("Shape", {"x"}, {"shape"}), make_node("ReduceProd", {"shape"}, {"size"}),
       make_node("Reshape", {"x", "size"}, {"flat"}), make_node("Identity", {"flat"}, {"y"})},
      {"y"}));
  const OwnedGraph graph = model.open().build({Type{DType::Float32, {100, 70}}});
  ASSERT_EQ(graph.nodes().size(), 1U);
  EXPECT_EQ(graph.output(0).shape(), Shape{7000});
  EXPECT_EQ(graph.nodes()[0].sources(), Names{"flat"});
}

TEST(OnnxStructure, ALongChainOfShapeArithmeticNeedsNoStack) {
  constexpr int kLength = 20000;
  proto::Graph graph = make_graph({"x"}, {make_node("Shape", {"x"}, {"s0"})}, {"y"});
  proto::Node step = make_node("Max", {"", ""}, {""});
  for (int i = 0; i < kLength; ++i) {
    step.set_input(0, text("s", i));
    step.set_input(1, text("s", i));
    step.set_output(0, text("s", i + 1));
    *graph.add_node() = step;
  }
  *graph.add_node() = make_node("ConstantOfShape", {text("s", kLength)}, {"y"});
  EXPECT_TRUE(TestModel(graph).gives({"int8[2] (1)"}, {"float32[2] (0)"}));
}

TEST(OnnxStructure, ASessionSpecialisesOnAnInputThatDecidesAShape) {
  const TestModel model(
      make_graph({"shape"}, {make_node("ConstantOfShape", {"shape"}, {"y"})}, {"y"}));
  const Session session(pipeline("passes: []"), model.open());
  EXPECT_EQ(session.run(literals({"int64[1] (2)"}))[0].shape(), Shape{2});
  EXPECT_EQ(session.run(literals({"int64[1] (3)"}))[0].shape(), Shape{3});
}

TEST(OnnxStructure, BulkDataDecidesAShapeOnlyInAScript) {
  const TestModel model(make_graph(
      {"mask"},
      {make_node("ReduceSum", {"mask"}, {"n"}), make_node("ConstantOfShape", {"n"}, {"y"})},
      {"y"}));
  EXPECT_TRUE(
      one_graph_refuses(model, "int64[5000] (1)", "depends on the data of the input 'mask'"));
  EXPECT_TRUE(model.gives({"int64[5000] (1)"}, {"float32[5000] (0)"}));
}

TEST(OnnxStructure, AShapeMayNotTakeEndlessWork) {
  const TestModel model(make_graph(
      {"n"},
      {make_node("Expand", {"n", "n"}, {"many"}), make_node("ReduceMax", {"many"}, {"top"}),
       make_node("Reshape", {"n", "top"}, {"y"})},
      {"y"}));
  EXPECT_TRUE(
      one_graph_refuses(model, "int64[1] (200000000)", "computing a shape or a branch exceeds"));
}

TEST(OnnxStructure, AFunctionHasItsOwnOpsetAndDefaults) {
  proto::Node softmax = make_node("Softmax", {"x"}, {"y"});
  proto::Attribute& axis = *softmax.add_attribute();
  axis.set_name("axis");
  axis.set_ref_attr_name("from");
  TestModel model(make_graph(
      {"x"}, {make_node("local.F", {"x"}, {"a"}), make_node("local.F", {"x"}, {"b"}, "from: 2")},
      {"a", "b"}));
  *model.add_function("F", make_graph({"x"}, {softmax}, {"y"}), 11).mutable_attribute_proto() =
      make_node("", {}, {}, "from: 0").attribute();
  EXPECT_TRUE(model.gives({"float32[2, 2, 2] (0)"},
                          {"float32[2, 2, 2] (0.125)", "float32[2, 2, 2] (0.5)"}));
  const OwnedGraph graph = model.open().build({Type{DType::Float32, {2, 2, 2}}});
  EXPECT_EQ(graph.output(1).producer()->sources(), Names{"b/y"});
}

TEST(OnnxStructure, OverloadsAreToldApart) {
  proto::Node call = make_node("local.F", {"x"}, {"y"});
  call.set_overload("second");
  TestModel model(make_graph({"x"}, {call}, {"y"}));
  model.add_function("F", make_graph({"x"}, {make_node("Abs", {"x"}, {"y"})}, {"y"}), 21);
  model.add_function("F", make_graph({"x"}, {make_node("Neg", {"x"}, {"y"})}, {"y"}), 21)
      .set_overload("second");
  EXPECT_TRUE(model.gives({"int32[] (2)"}, {"int32[] (-2)"}));
}

TEST(OnnxStructure, RecursionEnds) {
  const proto::Graph body = make_graph({"x"}, {make_node("local.F", {"x"}, {"y"})}, {"y"});
  TestModel model(body);
  model.add_function("F", body, 21);
  EXPECT_TRUE(model.refuses({"int32[] (2)"}, "nesting of functions and subgraphs exceeds"));
}

TEST(OnnxStructure, OnlyTheBranchTakenMustBeSupported) {
  proto::Node branch = make_node("If", {"c"}, {"y"});
  branch =
      with_graph(branch, "then_branch", make_graph({}, {make_node("Neg", {"late"}, {"t"})}, {"t"}));
  branch = with_graph(branch, "else_branch",
                      make_graph({}, {make_node("TfIdfVectorizer", {"x"}, {"t"})}, {"t"}));
  const TestModel model(make_graph({"c", "x"}, {branch, make_node("Abs", {"x"}, {"late"})}, {"y"}));
  EXPECT_TRUE(model.gives({"bool[] (true)", "int32[] (2)"}, {"int32[] (-2)"}));
  EXPECT_TRUE(
      model.refuses({"bool[] (false)", "int32[] (2)"}, "unsupported operators: TfIdfVectorizer"));
}

TEST(OnnxStructure, ALoopEndsOnItsCountOrItsCondition) {
  const proto::Graph body =
      make_graph({"i", "going", "value"},
                 {constant_node("last", "int64[] (2)"), make_node("Less", {"i", "last"}, {"more"}),
                  make_node("Add", {"value", "x"}, {"next"})},
                 {"more", "next", "value"});
  const proto::Node loop =
      with_graph(make_node("Loop", {"n", "go", "x"}, {"y", "all"}), "body", body);
  const TestModel model(
      make_graph({"n", "x"}, {constant_node("go", "bool[] (true)"), loop}, {"y", "all"}));
  EXPECT_TRUE(
      model.gives({"int64[] (2)", "int32[1] (5)"}, {"int32[1] (15)", "int32[2, 1] (5, 10)"}));
  EXPECT_TRUE(
      model.gives({"int64[] (9)", "int32[1] (5)"}, {"int32[1] (20)", "int32[3, 1] (5, 10, 15)"}));
  EXPECT_TRUE(model.gives({"int64[] (0)", "int32[1] (5)"}, {"int32[1] (5)", "int32[0, 1] ()"}));
}

TEST(OnnxStructure, AnEndlessLoopIsRefused) {
  const proto::Node loop = with_graph(make_node("Loop", {"", "go", "x"}, {"y"}), "body",
                                      make_graph({"i", "c", "v"}, {}, {"c", "v"}));
  const TestModel model(make_graph({"go", "x"}, {loop}, {"y"}));
  EXPECT_TRUE(model.refuses({"bool[] (true)", "int32[] (1)"}, "exceeds the limit"));
}

TEST(OnnxStructure, ALoopCarriesASequence) {
  const proto::Graph body = make_graph(
      {"i", "c", "list"},
      {make_node("SequenceAt", {"parts", "i"}, {"part"}), constant_node("front", "int64[] (0)"),
       make_node("SequenceInsert", {"list", "part", "front"}, {"longer"})},
      {"c", "longer"});
  const TestModel model(make_graph(
      {"x"},
      {make_node("SplitToSequence", {"x"}, {"parts"}, "keepdims: 0"),
       make_node("SequenceLength", {"parts"}, {"n"}), make_node("SequenceEmpty", {}, {"none"}),
       with_graph(make_node("Loop", {"n", "", "none"}, {"reversed"}), "body", body),
       make_node("ConcatFromSequence", {"reversed"}, {"y"}, "axis: 0, new_axis: 1")},
      {"y"}));
  EXPECT_TRUE(model.gives({"int32[3] (1, 2, 3)"}, {"int32[3] (3, 2, 1)"}));
}

TEST(OnnxStructure, AScanRunsBackwards) {
  const proto::Graph body = make_graph(
      {"total", "row"}, {make_node("Add", {"total", "row"}, {"next"})}, {"next", "next"});
  const proto::Node scan = make_node("Scan", {"start", "x"}, {"y", "all"},
                                     "num_scan_inputs: 1, scan_input_directions: [1]");
  const TestModel model(make_graph({"start", "x"}, {with_graph(scan, "body", body)}, {"y", "all"}));
  EXPECT_TRUE(
      model.gives({"int32[] (0)", "int32[3] (1, 2, 3)"}, {"int32[] (6)", "int32[3] (3, 5, 6)"}));
}

}  // namespace
}  // namespace fusewright::test
