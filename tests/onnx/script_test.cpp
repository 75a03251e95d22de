// Where a model is cut, and what its script promises. tests/python/test_control_flow.py has values.
#include <fusewright/script.hpp>
#include <thread>

#include "builder.hpp"
#include "ops/table.hpp"
#include "script/traits.hpp"

namespace fusewright::test {
namespace {

size_t steps_named(const TestModel& model, std::string_view name, const Host& with = host()) {
  const std::string listing = print_script(model.open(with));
  size_t found = 0;
  for (size_t at = 0; (at = listing.find(name, at)) != std::string::npos; ++at) ++found;
  return found;
}

proto::Node literal_node(const std::string& name, const std::string& value) {
  return make_node("Constant", {}, {name}, "value: " + value);
}

// It adds x to itself `n` times.
proto::Node summing_loop() {
  return with_graph(
      make_node("Loop", {"n", "", "x"}, {"y"}), "body",
      make_graph({"i", "c", "old"}, {make_node("Add", {"old", "x"}, {"new"})}, {"c", "new"}));
}

TEST(OnnxScript, WhatFollowsFromShapesAndInputsIsNoCut) {
  proto::Node branch = make_node("If", {"flag"}, {"y"});
  branch = with_graph(branch, "then_branch", make_graph({}, {}, {"flat"}));
  branch = with_graph(branch, "else_branch", make_graph({}, {}, {"given"}));
  const TestModel model(
      make_graph({"x", "shape", "flag"},
                 {make_node("Neg", {"x"}, {"a"}), make_node("Shape", {"a"}, {"extents"}),
                  make_node("ReduceProd", {"extents"}, {"size"}),
                  make_node("Reshape", {"a", "size"}, {"flat"}),
                  make_node("Reshape", {"a", "shape"}, {"given"}), branch},
                 {"y"}));
  EXPECT_EQ(print_script(model.open()), "");
}

TEST(OnnxScript, EachOperatorThatNeedsAValueCanWaitForIt) {
  for (const onnx::Family& family : onnx::families()) {
    for (const onnx::Operator& op : family.operators) {
      if (std::string_view(op.notes).find("Known") == std::string_view::npos) continue;
      onnx::Operation operation{.statement = {}, .inputs = onnx::Slots(9, 0), .outputs = {1}};
      operation.statement.op = op.name;
      EXPECT_TRUE(!onnx::deciding_inputs(operation).empty() || onnx::host_form(operation))
          << op.name;
    }
  }
}

TEST(OnnxScript, OnlyAShortLoopOfFixedLengthIsUnrolled) {
  const auto with_trips = [](const char* count) {
    return make_graph({"x"}, {literal_node("n", count), summing_loop()}, {"y"});
  };
  EXPECT_EQ(steps_named(TestModel(with_trips("int64[] (8)")), "loop"), 0U);
  const TestModel model(with_trips("int64[] (3000)"));
  const Session session(pipeline("passes: []"), model.open());
  EXPECT_TRUE(close(session.run(literals({"int32[] (2)"})), literals({"int32[] (6002)"})));
  EXPECT_EQ(session.compilations(), 1U);
}

TEST(OnnxScript, OneGraphStillHoldsAnUnrolledLoop) {
  const TestModel model(make_graph({"n", "x"}, {summing_loop()}, {"y"}));
  const Tensors inputs = literals({"int64[] (5)", "int32[] (2)"});
  const Session session(pipeline("passes: []"), model.open());
  const Program program = session.program(inputs);
  EXPECT_EQ(count(program.plan(), "Add"), 5U);
  Tensors outputs{Tensor(program.plan().output(0).type())};
  const void* memory = outputs[0].data();
  session.run(inputs, outputs);
  EXPECT_EQ(outputs[0].data(), memory);
  EXPECT_TRUE(close(outputs, literals({"int32[] (12)"})));
  outputs = {inputs[1]};
  EXPECT_TRUE(fails_with([&] { session.run(inputs, outputs); }, "shares memory with input 'x'"));
  outputs = literals({"int32[2] (0)"});
  EXPECT_TRUE(fails_with([&] { session.run(inputs, outputs); }, "'y' has the wrong shape"));
}

TEST(OnnxScript, AResultIsTheCallersOwn) {
  const TestModel model(make_graph({"n", "x"}, {summing_loop()}, {"y", "y"}));
  const Tensors inputs = literals({"int64[] (0)", "int32[] (2)"});
  const Tensors outputs = model.run(inputs);
  EXPECT_TRUE(close(outputs, {inputs[1], inputs[1]}));
  EXPECT_NE(outputs[0].data(), inputs[1].data());
  EXPECT_NE(outputs[0].data(), outputs[1].data());
}

TEST(OnnxScript, ARunIsCancelledBetweenTrips) {
  const TestModel model(make_graph({"n", "x"}, {summing_loop()}, {"y"}));
  const Session session(pipeline("passes: []"), model.open());
  Tensors outputs(1);
  int asked = 0;
  try {
    run_until(session, literals({"int64[] (9000000000000)", "int32[] (2)"}), outputs,
              [&] { return ++asked == 100; });
    ADD_FAILURE() << "the run ended";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kCancelled);
  }
  EXPECT_FALSE(outputs[0]);
  EXPECT_TRUE(
      close(session.run(literals({"int64[] (3)", "int32[] (2)"})), literals({"int32[] (8)"})));
  EXPECT_EQ(session.compilations(), 1U);
}

TEST(OnnxScript, SeveralThreadsRunOneScript) {
  const TestModel model(make_graph({"n", "x"}, {summing_loop()}, {"y"}));
  const Session session(pipeline("passes: []"), model.open());
  std::vector<std::jthread> threads;
  for (int own = 1; own <= 4; ++own) {
    threads.emplace_back(
        [&, own, inputs = literals({"int64[] (200)", text("int32[] (", own, ")")})] {
          for (int round = 0; round < 5; ++round)
            EXPECT_EQ(session.run(inputs)[0].get_int(0), 201 * own);
        });
  }
}

TEST(OnnxScript, AThirdPartysOperatorChoosesItsSize) {
  const Host extended;
  extended.add_plugin("acme", [](const Registry& registry) {
    add_sizing_operator(registry, "acme.Repeat", "",
                        [](const Tensors& operands, AttrsView attrs, SizedResults results) {
                          const Tensor y = results.add({DType::Int32, {operands.at(0).get_int(0)}});
                          std::fill_n(y.data<int32_t>(), y.elements(), attrs.get_int("value"));
                        });
  });
  const TestModel model(make_graph(
      {"x"},
      {make_node("Abs", {"x"}, {"n"}), make_node("acme.Repeat", {"n"}, {"many"}, "value: 7"),
       make_node("Neg", {"many"}, {"y"})},
      {"y"}));
  const Session session(Pipeline::parse(extended, "backend: reference"), model.open(extended));
  EXPECT_TRUE(close(session.run(literals({"int64[] (-3)"})), literals({"int32[3] (-7)"})));
  EXPECT_TRUE(fails_with(
      [&] { session.run(literals({"int64[] (9000000000000000)"})); },
      "node 'many' (acme.Repeat): a tensor of type int32[9000000000000000] is too large"));
  EXPECT_TRUE(fails_with([&] { session.program(literals({"int64[] (3)"})); },
                         "the size of its result depends on data"));
}

TEST(OnnxScript, ARepeatedNonZeroIsOneCut) {
  const TestModel model(
      make_graph({"x"},
                 {make_node("NonZero", {"x"}, {"a"}), make_node("NonZero", {"x"}, {"b"}),
                  make_node("Add", {"a", "b"}, {"y"})},
                 {"y"}));
  EXPECT_EQ(steps_named(model, "sizing.NonZero"), 1U);
  EXPECT_TRUE(model.gives({"float32[4] (-0.0, nan, 0, 2)"}, {"int64[1, 2] (2, 6)"}));
}

TEST(OnnxScript, AComputedBranchThatIsNotTakenMayHoldAnything) {
  proto::Node branch = make_node("If", {"turned"}, {"y"});
  branch =
      with_graph(branch, "then_branch", make_graph({}, {make_node("Neg", {"x"}, {"t"})}, {"t"}));
  branch = with_graph(branch, "else_branch",
                      make_graph({}, {make_node("Cast", {"x"}, {"t"}, "to: 8")}, {"t"}));
  const TestModel model(
      make_graph({"c", "x"}, {make_node("Not", {"c"}, {"turned"}), branch}, {"y"}));
  EXPECT_TRUE(model.gives({"bool[] (false)", "int32[] (2)"}, {"int32[] (-2)"}));
  EXPECT_TRUE(model.refuses({"bool[] (true)", "int32[] (2)"}, "unsupported types: string"));
}

TEST(OnnxScript, ADefaultServesAStepToo) {
  TestModel model(make_graph({"keep", "x"}, {make_node("Compress", {"x", "keep"}, {"y"})}, {"y"}));
  model.add_initializer("keep", literal("bool[2] (false, true)"));
  EXPECT_TRUE(model.gives({"", "int32[2] (4, 5)"}, {"int32[1] (5)"}));
  EXPECT_TRUE(model.gives({"bool[1] (true)", "int32[2] (4, 5)"}, {"int32[1] (4)"}));
  EXPECT_TRUE(model.refuses({"bool[3] (true)", "int32[2] (4, 5)"}, "beyond an axis of 2"));
}

TEST(OnnxScript, ALoopMayNotCollectValuesOfSeveralShapes) {
  const proto::Node loop = with_graph(
      make_node("Loop", {"n", "", "x"}, {"y", "all"}), "body",
      make_graph({"i", "c", "old"}, {make_node("Concat", {"old", "x"}, {"new"}, "axis: 0")},
                 {"c", "new", "new"}));
  EXPECT_TRUE(TestModel(make_graph({"n", "x"}, {loop}, {"all"}))
                  .refuses({"int64[] (2)", "int32[1] (5)"}, "trip 1 collects int32[3]"));
}

TEST(OnnxScript, AScanOfOpset8HasABatchAndLengths) {
  const proto::Graph body = make_graph(
      {"total", "row"}, {make_node("Add", {"total", "row"}, {"next"})}, {"next", "next"});
  const proto::Node scan = make_node("Scan", {"lengths", "start", "x"}, {"y", "all"},
                                     "num_scan_inputs: 1, directions: [1]");
  const TestModel model(
      make_graph({"lengths", "start", "x"}, {with_graph(scan, "body", body)}, {"y", "all"}), 8);
  EXPECT_TRUE(model.gives({"int64[2] (3, 2)", "int32[2] (0)", "int32[2, 3] (1, 2, 3, 4, 5, 6)"},
                          {"int32[2] (6, 9)", "int32[2, 3] (3, 5, 6, 5, 9, 0)"}));
}

TEST(OnnxScript, ARecurrentLayerGivesWhatItsUnrolledGraphDoes) {
  const TestModel model(make_graph(
      {"x", "w", "r"},
      {make_node("LSTM", {"x", "w", "r"}, {"y", "h", "c"}, "direction: bidirectional, layout: 1")},
      {"y", "h", "c"}));
  const Session session(pipeline("passes: []"), model.open());
  Tensors inputs{random_tensor({DType::Float32, {2, 6, 3}}, 1),
                 random_tensor({DType::Float32, {2, 16, 3}}, 2),
                 random_tensor({DType::Float32, {2, 16, 4}}, 3)};
  EXPECT_TRUE(close(session.run(inputs), session.program(inputs).run(inputs)));
  inputs[0] = Tensor(Type{DType::Float32, {2, 0, 3}});
  EXPECT_TRUE(close(session.run(inputs), literals({"float32[2, 0, 2, 4] ()", "float32[2, 2, 4] (0)",
                                                   "float32[2, 2, 4] (0)"})));
}

}  // namespace
}  // namespace fusewright::test
