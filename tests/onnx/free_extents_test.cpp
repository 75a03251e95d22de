// Runs the cases of free_extents.txt, whose first lines describe it.
#include <fstream>
#include <regex>

#include "builder.hpp"

namespace fusewright::test {
namespace {

struct FreeCase {
  std::string title;
  int64_t opset = 21;
  size_t most_programs = 1;
  Names inputs;
  Names types;
  Names outputs;
  std::vector<proto::Node> nodes;
};

Names words_of(const std::string& list) {
  const std::regex comma(", ");
  return {std::sregex_token_iterator(list.begin(), list.end(), comma, -1), {}};
}

void add_statement(FreeCase& each, const std::string& line) {
  static const std::regex form(R"((.+) = (\w+)\((.*?)\)(?: \{(.*)\})?)");
  std::smatch parts;
  if (!std::regex_match(line, parts, form)) fail("free_extents.txt has the line '", line, "'");
  Names operands = parts[3].length() > 0 ? words_of(parts[3]) : Names();
  for (std::string& operand : operands) {
    if (operand.empty() || std::isalpha(operand[0]) != 0) continue;
    const std::string value = std::regex_replace(operand, std::regex(" "), ", ");
    const char* kind = value.find('.') != std::string::npos ? "value_float" : "value_int";
    operand = text("c", each.nodes.size());
    each.nodes.push_back(
        make_node("Constant", {}, {operand}, text(kind, value[0] == '[' ? "s" : "", ": ", value)));
  }
  each.nodes.push_back(make_node(parts[2], operands, words_of(parts[1]), parts[4]));
}

std::vector<FreeCase> read_free_cases() {
  std::ifstream file(ONNX_TEST_FOLDER "/free_extents.txt");
  std::vector<FreeCase> cases;
  for (std::string line; std::getline(file, line);) {
    if (line.empty() || line[0] == '#') continue;
    const std::string word = line.substr(0, line.find(' '));
    const std::string rest = line.substr(word.size() + 1);
    if (word == "case") {
      cases.emplace_back().title = rest;
    } else if (word == "opset") {
      cases.back().opset = std::stoi(rest);
    } else if (word == "programs") {
      cases.back().most_programs = std::stoi(rest);
    } else if (word == "in") {
      cases.back().inputs.push_back(rest.substr(0, rest.find(':')));
      cases.back().types.push_back(rest.substr(rest.find(':') + 2));
    } else if (word == "out") {
      cases.back().outputs = words_of(rest);
    } else {
      add_statement(cases.back(), line);
    }
  }
  return cases;
}

// Such as "float32[2, n]", whose letters are free.
Tensor tensor_at(std::string spelling, int64_t n, int64_t m, uint64_t seed) {
  spelling = std::regex_replace(spelling, std::regex(R"(\bn\b)"), text(n));
  spelling = std::regex_replace(spelling, std::regex(R"(\bm\b)"), text(m));
  return random_tensor(literal(spelling + " (0)").type(), seed);
}

void declare(proto::ValueInfo& input, const std::string& spelling) {
  const Shape one = tensor_at(spelling, 1, 1, 0).shape();
  const Shape other = tensor_at(spelling, 2, 2, 0).shape();
  auto& shape = *input.mutable_type()->mutable_tensor_type()->mutable_shape();
  for (size_t axis = 0; axis < one.size(); ++axis)
    shape.add_dim()->set_dim_value(one[axis] == other[axis] ? one[axis] : -1);
}

// Stands in for a session and a backend: it keeps symbolic graphs as text, and interprets the first
// whose guards hold.
class KeptGraphs {
public:
  explicit KeptGraphs(Model model) : model_(std::move(model)) {}

  Tensors run(const std::vector<std::optional<Type>>& types, const Tensors& inputs) {
    for (const Model& kept : kept_) {
      OwnedGraph graph;
      if (!fails_with([&] { graph = kept.build(types); }, "")) return interpret(graph, inputs);
    }
    const OwnedGraph graph = model_.build_symbolic(types, inputs);
    newest = graph.print_symbolic();
    kept_.emplace_back(host(), folder_.write(text(kept_.size(), ".fwir"), newest));
    return interpret(graph, inputs);
  }
  size_t count() const { return kept_.size(); }

  std::string newest;

private:
  Model model_;
  Scratch folder_;
  std::vector<Model> kept_;
};

void check_free_case(const FreeCase& each) {
  proto::Graph graph = make_graph(each.inputs, each.nodes, each.outputs);
  for (size_t i = 0; i < each.types.size(); ++i)
    declare(*graph.mutable_input(static_cast<int>(i)), each.types[i]);
  const TestModel written(graph, each.opset);
  const Model model = written.open();
  KeptGraphs graphs(model);
  // The first eight are counted. The rest cross the bounds at which formulas change.
  const std::vector<std::pair<int64_t, int64_t>> sizes{
      {13, 16}, {20, 11}, {12, 12}, {30, 17}, {21, 9}, {10, 23}, {11, 10},
      {33, 14}, {2, 3},   {5, 2},   {3, 7},   {1, 4},  {4, 1}};
  for (size_t call = 0; call < sizes.size(); ++call) {
    const auto [n, m] = sizes[call];
    SCOPED_TRACE(text("n = ", n, ", m = ", m));
    Tensors inputs;
    std::vector<std::optional<Type>> types;
    for (const std::string& type : each.types)
      types.emplace_back(inputs.emplace_back(tensor_at(type, n, m, inputs.size())).type());
    // A symbol is 2 or more.
    const Tensors got = std::min(n, m) < 2 ? interpret(model.build_symbolic(types, inputs), inputs)
                                           : graphs.run(types, inputs);
    EXPECT_TRUE(close(got, interpret(model.build(types, inputs), inputs)));
    if (call != 7) continue;
    EXPECT_LE(graphs.count(), each.most_programs) << graphs.newest;
  }
}

TEST(OnnxFreeExtents, OneProgramServesManySizes) {
  const std::vector<FreeCase> cases = read_free_cases();
  ASSERT_FALSE(cases.empty());
  for (const FreeCase& each : cases) {
    SCOPED_TRACE(each.title);
    EXPECT_NO_THROW(check_free_case(each));
  }
}

TEST(OnnxFreeExtents, AnIntegerInputThatIsASizeIsNotPinned) {
  const TestModel model(make_graph({"x", "k"}, {make_node("TopK", {"x", "k"}, {"y", "i"})}, {"y"}));
  const Tensors inputs = literals({"float32[40] (0)", "int64[1] (7)"});
  const OwnedGraph graph =
      model.open().build_symbolic({inputs[0].type(), inputs[1].type()}, inputs);
  EXPECT_EQ(graph.output(0).extent(0).hint(), 7);
  EXPECT_FALSE(graph.output(0).extent(0).number());
}

}  // namespace
}  // namespace fusewright::test
