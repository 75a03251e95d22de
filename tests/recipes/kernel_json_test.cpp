// Reading and writing composite-kernel JSON.
#include <map>

#include "arrays.hpp"

namespace fusewright::test {
namespace {

using Strings = std::vector<std::string>;

std::string joined(const Strings& items, const char* open = "", const char* close = "") {
  std::string list;
  for (const std::string& item : items) list += text(list.empty() ? "" : ", ", open, item, close);
  return "[" + list + "]";
}

std::string desc(const std::string& name, const Shape& shape = {2}, const std::string& more = "",
                 const char* dtype = "float32") {
  return text(R"({"tensor_name": ")", name, R"(", "shape": )", shape, R"(, "data_type": ")", dtype,
              '"', more, "}");
}

std::string attr(const char* name, const std::string& value) {
  return text(R"({"name": ")", name, R"(", "value": )", value, "}");
}

std::string op_json(const char* name, const Strings& inputs, const std::string& output,
                    const Strings& attrs = {}) {
  return text(R"({"name": ")", name, R"(", "input_desc": )", joined(inputs, "[", "]"),
              R"(, "output_desc": [)", output, R"(], "attr": )", joined(attrs), "}");
}

std::string kernel_json(const Strings& inputs, const Strings& ops, const Strings& outputs) {
  return text("{\"input_desc\": ", joined(inputs, "[", "]"), ",\n\"op_desc\": ", joined(ops),
              ",\n\"output_desc\": ", joined(outputs), "}\n");
}

std::string one_op(const char* name, const Strings& inputs, const std::string& output,
                   const Strings& attrs = {}) {
  return kernel_json(inputs, {op_json(name, inputs, output, attrs)}, {output});
}

OwnedGraph read_file(const std::string& path) {
  const Model model(host(), path);
  std::vector<std::optional<Type>> types;
  for (const Port& port : model.inputs()) types.emplace_back(Type{*port.dtype, *port.shape});
  return model.build(types);
}

OwnedGraph read_text(const std::string& json) {
  return read_file(Scratch().write("kernel.info", json));
}

std::vector<Numbers> run_on(Graph graph, const std::vector<Numbers>& values) {
  Tensors inputs;
  for (const Value input : graph.inputs())
    inputs.push_back(tensor_of(input.type(), values.at(input.index())));
  std::vector<Numbers> results;
  for (const Tensor& result : interpret(graph, inputs)) results.push_back(values_of(result));
  return results;
}

TEST(KernelJson, AStoreIsSeenOnlyByLaterOps) {
  const OwnedGraph graph = read_text(
      kernel_json({desc("p"), desc("x")},
                  {op_json("Neg", {desc("p")}, desc("before")),
                   op_json("InplaceAssign", {desc("p"), desc("x"), desc("x")}, desc("fake"),
                           {attr("fake_output", "true")}),
                   op_json("Mul", {desc("p"), desc("two", {1}, R"(, "value": 2)")}, desc("after"))},
                  {desc("before"), desc("fake"), desc("after")}));
  EXPECT_EQ(run_on(graph, {{1, 2}, {5, 6}}), (std::vector<Numbers>{{-1, -2}, {10, 12}, {5, 6}}));
  EXPECT_EQ(graph.output_name(2), "p");
  EXPECT_EQ(graph.output_updates(2), 0U);
}

TEST(KernelJson, NoAxesMeansAllAndAScalarHasShapeOne) {
  const OwnedGraph graph =
      read_text(one_op("ReduceSum", {desc("x", {2, 2})}, desc("y", {}), {attr("axis", "[]")}));
  EXPECT_EQ(graph.output(0).shape(), Shape{1});
  EXPECT_EQ(run_on(graph, {{1, 2, 3, 4}})[0], Numbers{10});
}

TEST(KernelJson, APlainOperandIsTiledBesideAFractalOne) {
  const std::string fractal = R"(, "format": "FRACTAL_NZ")";
  const OwnedGraph graph =
      read_text(one_op("Add", {desc("z", {2, 2, 16, 16}, fractal), desc("rows", {32, 1})},
                       desc("y", {2, 2, 16, 16}, fractal)));
  const Numbers rows = tabulate(32, [](size_t i) { return static_cast<double>(i); });
  EXPECT_EQ(run_on(graph, {Numbers(1024), rows})[0],
            tabulate(1024, [&](size_t i) { return rows[i / 16 % 32]; }));
}

TEST(KernelJson, OneHotAndTestsForOverflow) {
  const Strings operands = {desc("i", {2}, "", "int32"), desc("on", {1}), desc("off", {1})};
  const OwnedGraph hot = read_text(
      one_op("OneHot", operands, desc("y", {3, 2}), {attr("axis", "0"), attr("depth", "3")}));
  EXPECT_EQ(run_on(hot, {{2, 0}, {7}, {1}})[0], (Numbers{1, 7, 1, 1, 7, 1}));
  for (const char* name : {"IsInf", "IsNan"}) {
    const OwnedGraph graph =
        read_text(one_op(name, {desc("x", {3}, "", "float16")}, desc("y", {3}, "", "bool")));
    const Numbers expected = name[2] == 'I' ? Numbers{0, 1, 0} : Numbers{0, 0, 1};
    EXPECT_EQ(run_on(graph, {{65504, -INFINITY, NAN}})[0], expected);
  }
}

TEST(KernelJson, AConditionMayBeAFloat) {
  const OwnedGraph graph =
      read_text(kernel_json({desc("a"), desc("b")},
                            {op_json("Greater", {desc("a"), desc("b")}, desc("c")),
                             op_json("Select", {desc("c"), desc("a"), desc("b")}, desc("y"))},
                            {desc("c"), desc("y")}));
  EXPECT_EQ(run_on(graph, {{1, 5}, {2, 3}}), (std::vector<Numbers>{{0, 1}, {2, 5}}));
}

TEST(KernelJson, AByteOrderMarkAndCrlfChangeNothing) {
  const std::string clean = one_op("Neg", {desc("größe")}, desc("y"));
  std::string windows = "\xEF\xBB\xBF";
  for (const char c : clean) windows += c == '\n' ? "\r\n\t" : std::string(1, c);
  EXPECT_EQ(read_text(windows).print(), read_text(clean).print());
  EXPECT_EQ(read_text(windows).input(0).name(), "größe");
}

TEST(KernelJson, RefusesByName) {
  const std::string x = desc("x");
  const std::string y = desc("y");
  const std::string negate = op_json("Neg", {x}, y);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "empty"},
      {"{\"op_desc\": [", "not valid JSON"},
      {"\xFF\xFE{", "UTF-16"},
      {std::string(100000, '['), "nests"},
      {R"({"op_desc": [], "op_desc": []})", "'op_desc' appears twice"},
      {R"({"tuning": 1})", "no 'op_desc'"},
      {one_op("Custom", {x}, y), "Custom is not supported"},
      {kernel_json({x}, {op_json("Foo", {x}, y), op_json("Softmax", {x}, y)}, {y}), "Foo, Softmax"},
      {one_op("MatMul", {x, desc("w")}, y, {attr("pack_b", "true")}), "pack_b"},
      {one_op("Neg", {desc("x", {-1})}, y), "dynamic"},
      {one_op("Neg", {desc("x", {1LL << 40, 1LL << 40})}, y), "too large"},
      {one_op("Neg", {desc("x", {2}, "", "float7")}, y), "float7"},
      {one_op("Neg", {x}, desc("y", {3})), "declared as float32[3]"},
      {one_op("Add", {x}, y), "cannot take 1 operands"},
      {one_op("ReduceSum", {x}, y, {attr("axis", "0"), attr("axis", "1")}), "two different values"},
      {kernel_json({}, {negate}, {y}), "'x' is neither an input"},
      {kernel_json({x}, {negate, negate}, {y}), "'y' is defined twice"},
      {kernel_json({x}, {negate, op_json("Assign", {y, x}, desc("z"))}, {y}), "not an input"},
      {kernel_json({}, {op_json("Neg", {desc("c", {1}, R"(, "value": 300)", "int8")}, y)}, {y}),
       "does not fit"},
  };
  for (const auto& each : cases)
    EXPECT_TRUE(fails_with([&] { read_text(each.first); }, each.second)) << each.second;
}

// Runs the graph on tensors that go by name, and adds its results to them.
void run_by_name(Graph graph, std::map<std::string, Tensor>& tensors) {
  Tensors inputs;
  for (const Value input : graph.inputs())
    inputs.push_back(tensors.at(input.name()).view(input.type()));
  const Tensors results = interpret(graph, inputs);
  for (size_t i = 0; i < results.size(); ++i) tensors[graph.output_name(i)] = results[i];
}

void expect_same_results(Graph original, const Strings& files) {
  const Tensors inputs = random_inputs(original);
  std::map<std::string, Tensor> tensors;
  for (const Value input : original.inputs()) tensors[input.name()] = inputs[input.index()];
  for (const std::string& file : files) run_by_name(read_file(file), tensors);
  const Tensors expected = interpret(original, inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::string name = original.output_name(i);
    EXPECT_TRUE(close({tensors.at(name).view(expected[i].type())}, {expected[i]})) << name;
  }
}

TEST(KernelJson, WhatIsWrittenReadsBackWithTheSameResults) {
  const OwnedGraph graph = parse(R"(
      input a: float32[3, 4]
      input b: float32[3, 4]
      input image: float32[1, 2, 5, 6]
      input weights: float32[3, 2, 2, 3]
      input output_0_0: int32[]
      lowest = Constant() {value: float32[4] (-inf)}
      half = Constant() {value: float32[] (0.5)}
      exact = Constant() {value: int64[] (9007199254740993)}
      turn = Constant() {value: complex64[] ([0, 1])}
      floored = Max(a, lowest)
      active = GeLU(floored)
      soft = Softmax(active) {axis: 0}
      bt = Transpose(b) {perm: [1, 0]}
      product = MatMul(soft, bt)
      padded = Pad(product, half) {low: [1, 0], high: [0, 2]}
      cut = Slice(padded) {starts: [0, 0], shape: [3, 4]}
      up = Ceil(cut)
      both = Concat(up, a) {axis: 1}
      row = Gather(both, output_0_0)
      less = Less(a, b)
      all = Reduce(less) {kind: min, axes: [0]}
      zero = Clean() {dtype: float32, shape: []}
      total = Accumulate(zero, a) {axes: [0, 1]}
      filtered = Conv(image, weights) {strides: [2, 1], dilations: [1, 2], low: [1, 0], high: [0, 2]}
      z = Complex(a, b)
      turned = Mul(z, turn)
      output row
      output again = row
      output all
      output total
      output exact
      output filtered
      output turned
      output a = b updates a
      output b = a updates b)");
  const Scratch scratch;
  pipeline("passes: []").write(graph, scratch.path("whole.json"));
  expect_same_results(graph, {scratch.path("whole.json")});
}

TEST(KernelJson, OneFileForEachKernel) {
  const OwnedGraph graph = parse(R"(
      input x: float32[2, 3]
      e = Fused(x) body {
        input x: float32[2, 3]
        n = Neg(x)
        e = Exp(n)
        output e
      }
      flat = Reshape(e) {shape: [6]}
      y = Softmax(flat)
      output y)");
  const Scratch scratch;
  const Pipeline writer = pipeline("passes: []");
  writer.set("kernel_json.per_kernel", "true");
  writer.write(graph, scratch.path("k.info"));
  expect_same_results(graph, {scratch.path("k_0.info"), scratch.path("k_1.info")});

  writer.write(parse("input x: float32[2]\nw = Constant() {value: float32[2] (1, 2)}\ny = Mul(x, "
                     "w)\noutput y"),
               scratch.path("w.info"));
  EXPECT_EQ(read_file(scratch.path("w_0.info")).input(1).name(), "weights_0");
}

TEST(KernelJson, NamesAllThatItCannotExpressAndWritesNothing) {
  const OwnedGraph graph = parse(R"(
      input x: float32[2]
      w = Constant() {value: float32[2] (1, 2)}
      e = Erf(x)
      s = Scan(e) {kind: sum, axis: 0}
      y = Mul(s, w)
      output y)");
  const Scratch scratch;
  EXPECT_TRUE(fails_with([&] { pipeline("passes: []").write(graph, scratch.path("k.info")); },
                         "cannot express: Erf; Scan; a Constant whose elements differ"));
  EXPECT_TRUE(fails_with([&] { read_file(scratch.path("k.info")); }, "k.info"));
}

}  // namespace
}  // namespace fusewright::test
