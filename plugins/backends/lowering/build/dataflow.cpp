#include "lowering/build/dataflow.hpp"

#include <algorithm>
#include <unordered_map>

namespace fusewright::lowering {
namespace {

using Kind = Operation::Kind;

// Expressions are built by recursion, and a compiler's time grows faster than their number.
constexpr size_t max_nodes = 2048;
constexpr int64_t max_written_out_terms = 25;
constexpr size_t max_pieces_together = 4;

bool reads_windows(Value value) {
  for (int depth = 0; depth < 4 && value.producer(); ++depth) {
    if (value.producer("Window")) return true;
    if (value.producer()->input_count() == 0) break;
    value = value.producer()->input(0);
  }
  return false;
}

bool is_short(Node reduce, const Marks& marks) {
  if (product_of(reduce.output().extents()) == 0) return true;
  Extent all = 1;
  for (const int64_t axis : reduce.attrs().get_ints("axes")) all *= reduce.input(0).extent(axis);
  if (is_symbolic(all)) return false;
  const int64_t terms = all.hint();
  if (terms <= 1) return true;
  if (marks.stored.contains(reduce)) return false;
  return terms <= max_written_out_terms &&
         (marks.sums_of_products.contains(reduce) || reads_windows(reduce.input(0)));
}

Kind kind_of(Node node, const Marks& marks) {
  if (node.op_class() == OpClass::Elementwise) return Kind::Elementwise;
  if (marks.attentions.contains(node)) return Kind::Attention;
  if (marks.dots.contains(node)) return Kind::Dots;
  if (const auto found = marks.statistics.find(node); found != marks.statistics.end())
    return found->second == Marks::Statistic::Peak ? Kind::RowPeak : Kind::RowTotal;
  static constexpr std::pair<std::string_view, Kind> kinds[] = {
      {"Constant", Kind::Constant}, {"Reshape", Kind::Reshape}, {"Transpose", Kind::Transpose},
      {"Reduce", Kind::Reduce},     {"MatMul", Kind::MatMul},   {"Broadcast", Kind::Broadcast},
      {"Slice", Kind::Slice},       {"Window", Kind::Window},   {"Pad", Kind::Pad},
      {"Concat", Kind::Concat},     {"Gather", Kind::Gather},   {"Iota", Kind::Iota},
      {"Random", Kind::Random},     {"Clean", Kind::Clean},     {"Scan", Kind::Scan},
      {"Sort", Kind::Sort},         {"Scatter", Kind::Scatter}, {"Extent", Kind::Extent}};
  for (const auto& [name, kind] : kinds) {
    if (name != node.op() || node.op_class() == OpClass::Recipe) continue;
    return kind == Kind::Reduce && is_short(node, marks) ? Kind::ShortReduce : kind;
  }
  decline(node.op(), " is not a primitive");
}

Op op_of(Node node, Kind kind) {
  if (kind == Kind::Elementwise) return op_named(node.op());
  if (kind != Kind::ShortReduce && kind != Kind::Reduce && kind != Kind::Scan &&
      kind != Kind::Scatter) {
    return Op::None;
  }
  const std::string name = node.attrs().get_string("kind");
  if (name == "sum") return Op::Add;
  if (name == "prod") return Op::Mul;
  if (name == "max") return Op::Max;
  return name == "min" ? Op::Min : Op::None;
}

// Shortens the latest value if it is a result of a selection. A Slice of all that is left is then
// no more than a Reshape.
void apply_selection(std::vector<Operation>& values, const Marks& marks) {
  Operation& op = values.back();
  if (const auto kept = marks.selections.find(op.node); kept != marks.selections.end())
    op.type.shape[op.attrs().get_int("axis")] = kept->second;
  if (op.kind == Kind::Slice && op.type.shape == values[op.inputs[0]].type.shape &&
      std::ranges::all_of(op.attrs().get_ints("steps"), [](int64_t step) { return step == 1; })) {
    op.kind = Kind::Reshape;
  }
}

}  // namespace

Dataflow::Dataflow(Graph graph, const Marks& marks) {
  const Nodes nodes = graph.nodes();
  const auto computes = [](Node node) { return node.op() != "Constant"; };
  if (static_cast<size_t>(std::ranges::count_if(nodes, computes)) > max_nodes) {
    decline("it has more than ", max_nodes, " nodes");
  }
  std::unordered_map<Value, ValueId> ids;
  for (const Value input : graph.inputs()) {
    ids[input] = size();
    values.push_back({Kind::Input, input.symbolic_type()});
  }
  for (const Node node : nodes) {
    std::vector<ValueId> inputs(node.input_count());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = ids.at(node.input(i));
    for (size_t i = 0; i < node.output_count(); ++i) {
      ids[node.output(i)] = size();
      const Kind kind = i == 0 ? kind_of(node, marks) : Kind::SortPositions;
      values.push_back({.kind = kind,
                        .type = node.output(i).symbolic_type(),
                        .inputs = inputs,
                        .node = node,
                        .op = op_of(node, kind),
                        .sums_products = marks.sums_of_products.contains(node),
                        .is_batched = marks.batched.contains(node),
                        .accumulates = marks.accumulations.contains(node),
                        .is_made_together = marks.made_together.contains(node),
                        .leads = marks.leaders.contains(node),
                        .is_stored = marks.stored.contains(node)});
      if (kind == Kind::Attention) values.back().attention = &marks.attentions.at(node);
      if (!marks.selections.empty()) apply_selection(values, marks);
    }
  }
  for (const Value output : graph.outputs()) {
    outputs.push_back(size());
    values.push_back({Kind::Reshape, output.symbolic_type()});
    values.back().inputs = {ids.at(output)};
  }
  std::unordered_map<const fw_formula*, double> sizes;
  for (Operation& op : values) {
    op.elements = op.type.elements();
    op.typical_elements = static_cast<double>(op.elements.hint());
    if (!has_formula(op.elements)) continue;
    const auto [known, is_new] = sizes.try_emplace(op.elements.c().formula);
    if (is_new) known->second = static_cast<double>(typical(op.elements));
    op.typical_elements = known->second;
  }
}

bool makes_pieces_together(const Dataflow& flow, ValueId concat) {
  const std::vector<ValueId>& pieces = flow[concat].inputs;
  const auto is_like_first = [&](ValueId piece) {
    return flow.shape(piece) == flow.shape(pieces[0]);
  };
  return flow[concat].is_made_together ||
         (pieces.size() <= max_pieces_together && std::ranges::all_of(pieces, is_like_first));
}

std::string describe(const Dataflow& flow, ValueId value) {
  const Operation& op = flow[value];
  const char* unnamed = op.kind == Kind::Input ? "input" : "output";
  std::string line = text('v', value, ": ", op.type, " = ", op.node ? op.node.op() : unnamed);
  for (const ValueId input : op.inputs) line += text(" v", input);
  return line;
}

DType part_type(DType dtype) {
  if (dtype == DType::Complex64) return DType::Float32;
  return dtype == DType::Complex128 ? DType::Float64 : dtype;
}

}  // namespace fusewright::lowering
