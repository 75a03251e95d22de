#include "base.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace fusewright::ascend_fusion {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool is_number(Value value) { return value.constant() && value.elements() == 1; }

// Importers give some of the library's operators as primitives.
std::string library_name(Node node) {
  const std::string_view op = node.op();
  if (op == "Conv") {
    const Ints spacing = node.attrs().get_ints("input_dilations");
    if (std::ranges::max(spacing) > 1) return "Conv2DBackpropInput";
    const bool depthwise = node.attrs().get_int("groups") > 1 && node.input(1).dims()[1] == 1;
    return depthwise ? "DepthwiseConv2dNative" : "Conv2D";
  }
  if (op == "MatMul" || op == "BatchMatMul")
    return node.input(1).rank() == 2 ? "MatMul" : "BatchMatMul";
  if (op == "Max" && is_number(node.input(1)) && node.input(1).constant().get_float(0) == 0)
    return "ReLU";
  return std::string(op);
}

const char* natural_type(Node node, std::string_view name) {
  if (name == "Conv2D") return "CONV";
  if (name == "Scatter" || name == "UnsortedSegmentSum") return "SEGMENT";
  if (is_among(name, {"Reduce", "Accumulate", "ReduceMean", "BiasAddGrad", "SquareSumV1"}))
    return "COMMREDUCE";
  const bool elementwise = node.op_class() == OpClass::Elementwise ||
                           is_among(name, {"AddN",        "BiasAdd",
                                           "Celu",        "DropoutGrad",
                                           "Elu",         "FusedMulAdd",
                                           "GeLU",        "GeLUGrad",
                                           "Gelu",        "HardSigmoid",
                                           "HardSwish",   "LeakyRelu",
                                           "Mish",        "ReLU",
                                           "ReLUV2",      "ReluGrad",
                                           "ReluGradV2",  "Selu",
                                           "SigmoidGrad", "Softplus",
                                           "Softsign",    "SqrtGrad",
                                           "Square",      "Swish",
                                           "TanhGrad",    "SquaredDifference"});
  return elementwise ? "ELEMWISE" : "OPAQUE";
}

// Which member gives a Fused node its name and type.
int prominence(Node node) {
  if (node.op_class() == OpClass::Contraction) return 4;
  if (is_among(node.op(), {"Constant", "Reshape", "Broadcast"})) return 0;
  const std::string_view type = natural_type(node, library_name(node));
  if (type == "ELEMWISE") return 1;
  return type == "OPAQUE" ? 3 : 2;
}

// Copies nodes into another graph, and expands them there.
class Expansion {
public:
  explicit Expansion(fw_host* host) : graph_(host) {}

  void add(Node node) {
    Values operands;
    for (const Value operand : node.inputs()) operands.push_back(twin(operand));
    Values results;
    if (const Graph body = node.body()) {
      for (size_t i = 0; i < operands.size(); ++i) twins_[body.input(i)] = operands[i];
      for (const Node member : body.nodes()) add(member);
      for (const Value result : body.outputs()) results.push_back(twin(result));
    } else {
      results = graph_.add_node(node.op(), operands, node.attrs()).outputs();
    }
    for (size_t i = 0; i < results.size(); ++i) twins_[node.output(i)] = results[i];
  }

  void keep(Value value) { graph_.add_output(text("out", graph_.output_count()), twin(value)); }

  Nodes primitives() {
    constexpr int kDeepestRecipe = 64;
    for (int depth = 0; depth < kDeepestRecipe; ++depth) {
      Nodes recipes = graph_.nodes();
      std::erase_if(recipes, [](Node node) { return node.op_class() != OpClass::Recipe; });
      if (recipes.empty()) break;
      for (const Node node : recipes) graph_.expand(node);
    }
    graph_.remove_dead();
    Nodes nodes = graph_.nodes();
    std::erase_if(nodes, [](Node node) { return node.op() == "Constant"; });
    return nodes;
  }

private:
  Value twin(Value value) {
    Value& found = twins_[value];
    if (found) return found;
    if (const Tensor constant = value.constant()) return found = graph_.constant(constant);
    return found = graph_.add_input(text("in", graph_.input_count()), value.type());
  }

  OwnedGraph graph_;
  std::unordered_map<Value, Value> twins_;
};

}  // namespace

Operator describe(Node node) {
  Operator result;
  for (const Value operand : node.inputs()) {
    if (!is_number(operand)) result.operands.push_back(operand);
  }
  Node chief = node;
  size_t members = 0;
  for (const Node member : node.body() ? node.body().nodes() : Nodes{node}) {
    if (member.op() != "Constant") {
      if (members++ == 0 || prominence(member) >= prominence(chief)) chief = member;
    } else if (!is_number(member.output())) {
      result.operands.emplace_back();
    }
  }
  result.name = library_name(chief);
  const std::string type =
      chief.labels().get_string("fusion_type", natural_type(chief, result.name));
  result.fusion_type = node.labels().get_string("fusion_type", type);
  result.commutes = members == 1 &&
                    is_among(chief.op(), {"Add", "AddN", "Mul", "Max", "Min", "And", "Or", "Xor"});
  return result;
}

int64_t total_uses(Node node) {
  int64_t uses = 0;
  for (const Value result : node.outputs()) uses += static_cast<int64_t>(result.use_count());
  return uses;
}

bool may_fuse(Node node) {
  return node.op() != "Constant" && node.op_class() != OpClass::Opaque &&
         !node.labels().get_bool("skip", false);
}

bool is_claimed(Node node) { return node.labels().has(kFusionId); }

void claim(Graph graph, const Nodes& members) {
  const int64_t id = graph.labels().get_int(kLastFusionId, 0) + 1;
  graph.labels().set(kLastFusionId, id);
  for (const Node member : members) member.labels().set(kFusionId, id);
}

Price price_expanded(PassContext context, const Nodes& nodes) {
  const std::unordered_set<Node> members(nodes.begin(), nodes.end());
  Expansion expansion(nodes[0].graph().host());
  for (const Node node : nodes) {
    expansion.add(node);
    for (const Value result : node.outputs()) {
      const auto is_outside = [&](const Use& use) { return !members.contains(use.node); };
      if (std::ranges::any_of(result.uses(), is_outside)) expansion.keep(result);
    }
  }
  const Nodes primitives = expansion.primitives();
  const auto is_view = [](Node node) { return node.op() == "Reshape"; };
  return std::ranges::all_of(primitives, is_view) ? Price() : context.price(primitives);
}

}  // namespace fusewright::ascend_fusion
