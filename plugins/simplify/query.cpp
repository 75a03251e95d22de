#include "query.hpp"

#include <algorithm>
#include <unordered_map>

namespace fusewright::simplify {
namespace {

// Bounds each look behind a value, which keeps a whole pass linear.
constexpr size_t kMaxConstantSteps = 32;

// The bits of magnitude that the type holds exactly.
int64_t precision_of(DType dtype) {
  switch (dtype) {
    case DType::Bool: return 1;
    case DType::BFloat16: return 8;
    case DType::Float16: return 11;
    case DType::Float32: return 24;
    case DType::Float64: return 53;
    default: return 8 * bytes_of(dtype) - (is_signed(dtype) ? 1 : 0);
  }
}

bool can_compute_early(Node node, int64_t max_bytes) {
  if (is_pinned(node)) return false;
  if (node.op() == "Constant") return true;
  if (!has_fixed_shape(node.output()) || !has_fixed_attrs(node)) return false;
  if (node.output().bytes() > max_bytes) return false;
  return node.op() == "Iota" || node.op_class() == OpClass::Elementwise ||
         node.op_class() == OpClass::Movement;
}

// The nodes behind `root`, producers first; empty if they cannot all be computed now.
Nodes constant_steps(Node root, int64_t max_bytes) {
  Nodes steps;
  std::vector<std::pair<Node, size_t>> path{{root, 0}};
  while (!path.empty()) {
    auto& [node, next] = path.back();
    if (next == 0 && !can_compute_early(node, max_bytes)) return {};
    if (next == node.input_count()) {
      steps.push_back(node);
      path.pop_back();
      continue;
    }
    const std::optional<Node> producer = node.input(next++).producer();
    if (!producer || steps.size() + path.size() > kMaxConstantSteps) return {};
    if (std::ranges::find(steps, *producer) == steps.end()) path.emplace_back(*producer, 0);
  }
  return steps;
}

}  // namespace

bool is_pinned(Node node) { return node.labels().get_bool("skip", false); }

bool is_one_of(std::string_view op, std::string_view names) {
  while (!names.empty()) {
    const size_t length = std::min(names.find(' '), names.size());
    if (names.substr(0, length) == op) return true;
    names.remove_prefix(std::min(length + 1, names.size()));
  }
  return false;
}

Node made_by(Value value, std::string_view ops) {
  const std::optional<Node> node = value.producer();
  if (!node || !is_one_of(node->op(), ops)) return {};
  return is_pinned(*node) || node->op_class() == OpClass::Recipe ? Node() : *node;
}

std::vector<Graph> graph_and_bodies(Graph graph) {
  std::vector<Graph> graphs{graph};
  for (size_t i = 0; i < graphs.size(); ++i) {
    for (const Node node : graphs[i].nodes("Fused")) {
      if (!is_pinned(node)) graphs.push_back(node.body());
    }
  }
  return graphs;
}

bool has_fixed_shape(Value value) { return all_numbers(value.extents()); }

bool has_fixed_attrs(Node node) {
  const AttrsView attrs = node.attrs();
  for (size_t i = 0; i < attrs.size(); ++i) {
    const fw_attr_kind kind = fw_attrs_peek(attrs.handle(), attrs.name(i)).kind;
    const bool is_integers = kind == FW_ATTR_INT || kind == FW_ATTR_INTS;
    if (is_integers && !all_numbers(attrs.get_extents(attrs.name(i)))) return false;
  }
  return true;
}

Tensor tensor_of(Value value) { return made_by(value, "Constant") ? value.constant() : Tensor(); }

Tensor splat_of(Value value) {
  if (const Node spread = made_by(value, "Broadcast")) value = spread.input(0);
  if (!has_one_element(value)) return {};
  const Tensor tensor = tensor_of(value);
  return tensor && value.rank() > 0 ? tensor.view({value.dtype(), {}}) : tensor;
}

std::optional<double> number_of(Value value) {
  const Tensor splat = splat_of(value);
  if (!splat || is_complex(splat.dtype())) return std::nullopt;
  return splat.get_float(0);
}

bool is_computable(Value value, int64_t max_bytes) {
  const std::optional<Node> root = value.producer();
  return root && !constant_steps(*root, max_bytes).empty();
}

Tensor compute_constant(Value value, int64_t max_bytes) {
  const std::optional<Node> root = value.producer();
  if (!root) return {};
  std::unordered_map<Value, Tensor> known;
  for (const Node step : constant_steps(*root, max_bytes)) {
    std::vector<Tensor> operands;
    for (const Value operand : step.inputs()) operands.push_back(known.at(operand));
    try {
      known[step.output()] =
          step.op() == "Constant" ? step.output().constant() : step.evaluate(operands).front();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Internal) throw;
      return {};  // An index out of range is for the run to report.
    }
  }
  return known[value];
}

bool holds_every_value(DType wide, DType from) {
  if (wide == from) return true;
  if (is_complex(wide) || is_complex(from) || wide == DType::Bool) return false;
  if (is_float(from)) return is_float(wide) && bytes_of(wide) > bytes_of(from);
  if (is_signed(from) && is_unsigned(wide)) return false;
  return precision_of(wide) >= precision_of(from);
}

bool is_exact_in(DType dtype, double number) {
  return Tensor::scalar(dtype, number).get_float(0) == number;
}

Value with_operands(Node node, const Values& operands) {
  return node.graph().add(node.op(), operands, node.attrs());
}

}  // namespace fusewright::simplify
