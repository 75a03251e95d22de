// Writing ONNX, checked by reading it back. check_export.py asks ONNX's checker and ONNX Runtime.
#include <fstream>
#include <sstream>

#include "builder.hpp"

namespace fusewright::test {
namespace {

// Reads back what was written for `graph`, and compares the results of the two.
::testing::AssertionResult survives_export(Graph graph, const Scratch& folder,
                                           const Pipeline& writer = pipeline("passes: []")) {
  writer.write(graph, folder.path("out.onnx"));
  const Tensors inputs = random_inputs(graph);
  const Session session(pipeline("passes: []"), Model(host(), folder.path("out.onnx")));
  return close(session.run(inputs), interpret(graph, inputs));
}

proto::Model written_model(const Scratch& folder) {
  proto::Model model;
  EXPECT_TRUE(model.ParseFromString(folder.read("out.onnx")));
  return model;
}

std::string graph_template(const std::string& name, const std::string& dtype) {
  std::ostringstream contents;
  contents << std::ifstream(ONNX_TEST_FOLDER "/primitives/" + name + ".fwir").rdbuf();
  std::string fwir = contents.str();
  for (size_t at = fwir.find("TYPE"); at != std::string::npos; at = fwir.find("TYPE", at))
    fwir.replace(at, 4, dtype);
  return fwir;
}

TEST(OnnxExport, EveryPrimitiveSurvives) {
  const std::vector<std::pair<std::string, Names>> templates{
      {"any", {"bool", "int8", "uint64", "bfloat16", "float32"}},
      {"numbers", {"int8", "uint64", "float32", "float64"}},
      {"integers", {"int8", "uint32", "int64", "uint64"}},
      {"floats", {"float16", "float32"}}};
  for (const auto& [name, dtypes] : templates)
    for (const std::string& dtype : dtypes)
      EXPECT_TRUE(survives_export(parse(graph_template(name, dtype)), Scratch()))
          << name << ' ' << dtype;
}

TEST(OnnxExport, AKernelIsAFunctionAndItsWeightsAreShared) {
  const OwnedGraph graph = parse(R"(
    input x: float32[4, 300]
    w = Constant() {value: float32[300] (0.5)}
    a = Mul(x, w)
    b = Softplus(a)
    c = Add(b, w)
    output c
    output again = c)");
  graph.fuse({graph.nodes("Mul")[0], graph.nodes("Softplus")[0]});
  graph.fuse(graph.nodes("Add"));
  const Scratch folder;
  EXPECT_TRUE(survives_export(graph, folder));
  const proto::Model model = written_model(folder);
  EXPECT_EQ(model.functions_size(), 2);
  EXPECT_EQ(model.graph().initializer_size(), 1);

  const Pipeline external = pipeline("passes: []");
  external.set("onnx.external_data", "true");
  EXPECT_TRUE(survives_export(graph, folder, external));
  EXPECT_FALSE(written_model(folder).graph().initializer(0).has_raw_data());
}

TEST(OnnxExport, NamesDoNotCollide) {
  const OwnedGraph graph = parse(R"(
    input v0: float32[2]
    input vv1: float32[2]
    a = Add(v0, vv1)
    b = Neg(a)
    output v0 = b updates v0
    output vv1)");
  const Scratch folder;
  EXPECT_TRUE(survives_export(graph, folder));
  EXPECT_EQ(written_model(folder).graph().output(0).name(), "v0.new");
}

TEST(OnnxExport, BitCastRaisesTheOpset) {
  const Scratch folder;
  EXPECT_TRUE(
      survives_export(parse("input x: float32[5]\ny = BitCast(x) {to: int32}\noutput y"), folder));
  EXPECT_EQ(written_model(folder).opset_import(0).version(), 26);
}

TEST(OnnxExport, ComplexValuesAreRefused) {
  const OwnedGraph graph = parse("input x: complex64[2]\ny = Real(x)\noutput y");
  EXPECT_TRUE(
      fails_with([&] { survives_export(graph, Scratch()); }, "no operators on complex values"));
}

}  // namespace
}  // namespace fusewright::test
