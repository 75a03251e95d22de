#include "lowering/dataflow.hpp"

#include <algorithm>
#include <unordered_map>

#include "lowering/decompose.hpp"
#include "lowering/winograd.hpp"

namespace fusewright::lowering {
namespace {

using Kind = Operation::Kind;

// Expressions are built by recursion, and LLVM's time grows faster than their number.
constexpr size_t max_nodes = 2048;
constexpr int64_t max_written_out_terms = 25;
constexpr size_t max_pieces_together = 4;

bool reads_windows(Value value) {
  for (int depth = 0; depth < 3 && value.producer(); ++depth) {
    if (value.producer("Window")) return true;
    if (value.producer()->input_count() == 0) break;
    value = value.producer()->input(0);
  }
  return false;
}

bool is_short(Node reduce) {
  if (reduce.output().elements() == 0) return true;
  const int64_t terms = reduce.input(0).elements() / reduce.output().elements();
  if (terms <= 1) return true;
  return terms <= max_written_out_terms &&
         (reduce.labels().has(contracts_label) || reads_windows(reduce.input(0)));
}

Kind kind_of(Node node) {
  if (node.op_class() == OpClass::Elementwise) return Kind::Elementwise;
  static constexpr std::pair<std::string_view, Kind> kinds[] = {
      {"Constant", Kind::Constant}, {"Reshape", Kind::Reshape}, {"Transpose", Kind::Transpose},
      {"Reduce", Kind::Reduce},     {"MatMul", Kind::MatMul},   {"Broadcast", Kind::Broadcast},
      {"Slice", Kind::Slice},       {"Window", Kind::Window},   {"Pad", Kind::Pad},
      {"Concat", Kind::Concat},     {"Gather", Kind::Gather},   {"Iota", Kind::Iota},
      {"Random", Kind::Random},     {"Clean", Kind::Clean},     {"Scan", Kind::Scan},
      {"Sort", Kind::Sort},         {"Scatter", Kind::Scatter}};
  for (const auto& [name, kind] : kinds) {
    if (name != node.op() || node.op_class() == OpClass::Recipe) continue;
    return kind == Kind::Reduce && is_short(node) ? Kind::ShortReduce : kind;
  }
  decline(node.op(), " is not a primitive");
}

}  // namespace

std::string Operation::combine() const {
  const std::string name = attrs().get_string("kind");
  if (name == "sum") return "Add";
  if (name == "prod") return "Mul";
  if (name == "max") return "Max";
  return name == "min" ? "Min" : "";
}

Dataflow::Dataflow(Graph graph) {
  const Nodes nodes = graph.nodes();
  const auto computes = [](Node node) { return node.op() != "Constant"; };
  if (static_cast<size_t>(std::ranges::count_if(nodes, computes)) > max_nodes) {
    decline("it has more than ", max_nodes, " nodes");
  }
  std::unordered_map<Value, ValueId> ids;
  for (const Value input : graph.inputs()) {
    ids[input] = size();
    values.push_back({Kind::Input, input.type()});
  }
  for (const Node node : nodes) {
    std::vector<ValueId> inputs(node.input_count());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = ids.at(node.input(i));
    for (size_t i = 0; i < node.output_count(); ++i) {
      ids[node.output(i)] = size();
      values.push_back(
          {i == 0 ? kind_of(node) : Kind::SortPositions, node.output(i).type(), inputs, node});
    }
  }
  for (const Value output : graph.outputs()) {
    outputs.push_back(size());
    values.push_back({Kind::Reshape, output.type(), {ids.at(output)}});
  }
}

bool makes_pieces_together(const Dataflow& flow, ValueId concat) {
  const std::vector<ValueId>& pieces = flow[concat].inputs;
  const auto is_like_first = [&](ValueId piece) {
    return flow.shape(piece) == flow.shape(pieces[0]);
  };
  return flow[concat].node.labels().has(together_label) ||
         (pieces.size() <= max_pieces_together && std::ranges::all_of(pieces, is_like_first));
}

DType part_type(DType dtype) {
  if (dtype == DType::Complex64) return DType::Float32;
  return dtype == DType::Complex128 ? DType::Float64 : dtype;
}

}  // namespace fusewright::lowering
