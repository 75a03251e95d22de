// Constant folding. It never makes a constant much larger than what it came from, and leaves
// weights in the tensors that all specialisations of a model share.
#include <algorithm>
#include <cstring>

#include "rewriter.hpp"

namespace fusewright::simplify {
namespace {

constexpr int64_t kSmallBytes = int64_t{4} << 10;
// A table of sines or sums up to this size is cheaper to load than to compute again in each run.
constexpr int64_t kTableBytes = int64_t{1} << 20;
// The reference semantics are slow, so these bound the time that one fold can take.
constexpr int64_t kMaxFoldBytes = int64_t{64} << 20;
constexpr int64_t kMaxFoldProducts = int64_t{1} << 26;

constexpr size_t kLongestUnpacking = 32;

constexpr std::string_view kCostlyOps =
    "Div Rem Pow Sqrt Rsqrt Exp Expm1 Log Log1p Sigmoid Erf Erfc Sin Cos Tan Asin Acos Atan Atan2 "
    "Sinh Cosh Tanh Asinh Acosh Atanh";
// A backend packs weights through these.
constexpr std::string_view kViewOps = "Reshape Transpose Slice";

// Whether a contraction may read `value` through views, and through its scaling if it has 8 bits.
// Unexpanded operators may hide one.
bool may_be_weights(Value value) {
  const bool is_codes = bytes_of(value.dtype()) == 1;
  Values pending{value};
  while (!pending.empty()) {
    const Value next = pending.back();
    pending.pop_back();
    for (const Use& use : next.uses()) {
      if (!use.node) continue;
      if (use.node.op_class() >= OpClass::Contraction) return true;
      const bool scales = is_codes && use.slot == 0 && is_one_of(use.node.op(), "Cast Sub Mul") &&
                          use.node.output().extents() == next.extents();
      if (scales || is_one_of(use.node.op(), kViewOps)) pending.push_back(use.node.output());
    }
  }
  return false;
}

// Whether its first operand's first operand, and so on, is soon a constant.
bool stems_from_constant(Value value) {
  for (size_t step = 0; step < kLongestUnpacking; ++step) {
    const std::optional<Node> node = value.producer();
    if (!node || node->input_count() == 0) return node && node->op() == "Constant";
    value = node->input(0);
  }
  return false;
}

// Whether the node starts to widen large weights or a table, or their scales or zero points. A
// backend does that as it reads them, from tensors that all programs share.
bool widens_weights(const Site& site, int64_t stored_bytes) {
  if (site.node.op_class() != OpClass::Elementwise || has_one_element(site.result)) return false;
  const DType stored = site.operand(0).dtype();
  if (bytes_of(stored) > 2 || hinted_bytes(site.result) <= stored_bytes) return false;
  Values pending{site.result};
  for (size_t next = 0; next < std::min(pending.size(), kLongestUnpacking); ++next) {
    const bool is_large = hinted_bytes(pending[next]) > kSmallBytes;
    for (const Use& use : pending[next].uses()) {
      if (!use.node) continue;
      const std::string_view op = use.node.op();
      const bool reads = op == "MatMul" || (op == "Conv" && is_integer(pending[next].dtype())) ||
                         (op == "Gather" && use.slot == 0);
      if (reads && is_large) return true;
      const bool unpacks = use.node.op_class() == OpClass::Elementwise || op == "Broadcast" ||
                           is_one_of(op, kViewOps);
      if (unpacks && std::ranges::all_of(use.node.inputs(), stems_from_constant))
        pending.push_back(use.node.output());
    }
  }
  return false;
}

bool is_costly(Node node) {
  return node.op_class() >= OpClass::Reduction || is_one_of(node.op(), kCostlyOps);
}

int64_t products_per_element(Node contraction) {
  const Value weights = contraction.input(1);
  if (contraction.op() == "MatMul") return contraction.input(0).extent(-1).hint();
  return element_count(std::span<const int64_t>(weights.hinted_type().shape).subspan(1));
}

bool is_worth_folding(const Site& site) {
  const Node node = site.node;
  int64_t stored_bytes = 0;
  bool all_stored = true;
  bool has_table = false;
  for (const Value operand : node.inputs()) {
    const bool is_stored = bool(made_by(operand, "Constant"));
    if (is_stored) stored_bytes += std::min(operand.bytes(), kMaxFoldBytes + 1);
    all_stored = all_stored && is_stored;
    has_table = has_table || (is_stored && operand.elements() > 1);
  }
  // An Iota or a Broadcast costs a kernel nothing, so a cheap node on top of it stays.
  const bool costly = is_costly(node);
  if (!all_stored && !has_table && !costly) return false;

  const int64_t allowed = std::max(2 * stored_bytes, costly ? kTableBytes : kSmallBytes);
  if (hinted_bytes(site.result) > std::min(allowed, kMaxFoldBytes)) return false;
  if (widens_weights(site, stored_bytes)) return false;
  if (is_one_of(node.op(), kViewOps))
    return stored_bytes <= kSmallBytes || !may_be_weights(site.result);
  if (site.is("Gather")) return true;
  if (stored_bytes > kMaxFoldBytes) return false;
  return node.op_class() != OpClass::Contraction ||
         hinted_elements(site.result) * products_per_element(node) <= kMaxFoldProducts;
}

Value fold_constants(const Site& site) {
  const Node node = site.node;
  if (node.op_class() == OpClass::Source || is_one_of(node.op(), "Broadcast Accumulate")) return {};
  if (const Tensor whole = site.is("Reshape") ? tensor_of(site.operand(0)) : Tensor())
    return node.graph().constant(whole.view(site.result.type()));

  const Values inputs = node.inputs();
  const auto is_known = [](Value input) { return is_computable(input, kTableBytes); };
  if (!is_worth_folding(site) || !std::ranges::all_of(inputs, is_known)) return {};
  if (!has_fixed_shape(site.result) || !has_fixed_attrs(node)) return {};
  std::vector<Tensor> operands;
  for (const Value input : inputs) {
    operands.push_back(compute_constant(input, kTableBytes));
    if (!operands.back()) return {};
  }
  try {
    return node.graph().constant(node.evaluate(operands).at(site.result.index()));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    return {};  // An index out of range is for the run to report.
  }
}

// A float convolution reads each weight many times, and is fastest if a backend can transform them.
Value fold_filters(const Site& site) {
  const Value filters = site.operand(1);
  if (!is_float(site.dtype()) || !made_by(filters, "Mul Cast") || !has_fixed_shape(filters))
    return {};
  const Tensor whole = compute_constant(filters, kMaxFoldBytes);
  if (!whole) return {};
  return with_operands(site.node, {site.operand(0), site.node.graph().constant(whole)});
}

Value fold_empty(const Site& site) {
  if (!is_empty(site.result) || is_one_of(site.node.op(), "Constant Clean")) return {};
  if (has_fixed_shape(site.result)) return site.node.graph().constant(Tensor(site.result.type()));
  // A symbolic shape needs a Broadcast, which is then as simple as it gets.
  if (site.is("Broadcast") && tensor_of(site.operand(0))) return {};
  Shape shape;
  for (const Extent extent : site.result.extents()) shape.push_back(extent.number().value_or(1));
  return site.node.graph().constant(Tensor(Type{site.dtype(), shape}));
}

Value shrink_splat(const Site& site) {
  if (!site.is("Constant")) return {};
  if (site.result.elements() < 2 || site.result.bytes() > kMaxFoldBytes) return {};
  const Tensor tensor = site.result.constant();
  const auto width = static_cast<size_t>(bytes_of(site.dtype()));
  // As bytes, mapped weights need no aligned copy.
  const char* bytes = tensor.view({DType::UInt8, {tensor.bytes()}}).data<char>();
  // Equal to itself shifted by one element.
  const bool is_splat = std::memcmp(bytes, bytes + width, tensor.bytes() - width) == 0;
  // One look may map megabytes of weights that a backend has long since packed.
  tensor.evict();
  if (!is_splat || may_be_weights(site.result)) return {};
  const Tensor element(Type{site.dtype(), {}});
  std::memcpy(element.data(), bytes, width);
  return site.node.graph().constant(element);
}

}  // namespace

Rules folding_rules() {
  return {
      {"empty_result", "", Holds::Always, fold_empty},
      {"fold_constants", "", Holds::Always, fold_constants},
      {"fold_filters", "Conv", Holds::Always, fold_filters},
      {"splat_constant", "", Holds::Always, shrink_splat},
  };
}

}  // namespace fusewright::simplify
