// Runs the cases of operators.txt, whose first lines describe it.
#include <fstream>

#include "builder.hpp"

namespace fusewright::test {
namespace {

struct OperatorCase {
  std::string title;
  std::string op;
  int64_t opset = 0;
  std::string attrs;
  Names inputs;
  Names outputs;
  std::string error;
};

std::vector<OperatorCase> read_operator_cases() {
  std::ifstream file(ONNX_TEST_FOLDER "/operators.txt");
  std::vector<OperatorCase> cases;
  std::string word;
  while (file >> word) {
    if (word == "op") file >> cases.back().op >> cases.back().opset;
    std::string rest;
    std::getline(file, rest);
    rest.erase(0, 1);
    if (word == "case") {
      cases.emplace_back().title = rest;
    } else if (word == "op") {
      cases.back().attrs = rest;
    } else if (word == "in") {
      cases.back().inputs.push_back(rest);
    } else if (word == "out") {
      cases.back().outputs.push_back(rest);
    } else if (word == "error") {
      cases.back().error = rest;
    } else if (word != "#") {
      fail("operators.txt has a line that starts with '", word, "'");
    }
  }
  return cases;
}

void check_operator_case(const OperatorCase& each) {
  Names operands;
  Names inputs;
  Names values;
  for (const std::string& value : each.inputs) {
    operands.push_back(value.empty() ? "" : text("x", operands.size()));
    if (value.empty()) continue;
    inputs.push_back(operands.back());
    values.push_back(value);
  }
  Names outputs{"y0"};
  while (outputs.size() < each.outputs.size()) outputs.push_back(text("y", outputs.size()));
  const TestModel model(
      make_graph(inputs, {make_node(each.op, operands, outputs, each.attrs)}, outputs), each.opset);
  if (each.error.empty()) {
    EXPECT_TRUE(model.gives(values, each.outputs));
  } else {
    EXPECT_TRUE(model.refuses(values, each.error));
  }
}

TEST(OnnxOperators, GiveWhatTheirOpsetDefines) {
  const std::vector<OperatorCase> cases = read_operator_cases();
  ASSERT_FALSE(cases.empty());
  for (const OperatorCase& each : cases) {
    SCOPED_TRACE(each.title);
    EXPECT_NO_THROW(check_operator_case(each));
  }
}

}  // namespace
}  // namespace fusewright::test
