// sibling_products: narrow products of one operand become one product, and slices of it.
//
// Alone, each would read the whole operand to fill part of a register tile. Wide products gain
// nothing, and would lose their epilogues to the slices.
#include <algorithm>
#include <unordered_map>

#include "passes.hpp"

namespace fusewright::simplify {
namespace {

constexpr int64_t kMaxColumns = 32;
constexpr int64_t kTileColumns = 16;
constexpr int64_t kMinOperandBytes = 256 << 10;
constexpr int64_t kCachedBytes = 4 << 20;
// The slices pass over the results once more, so those must be the smaller part of the traffic.
constexpr int64_t kMinTermsPerColumn = 2;

// Only moved, since a conversion may be what keeps quantised weights narrow.
Tensor plain_weights(Value weights) {
  const Node turn = made_by(weights, "Transpose");
  const Tensor tensor = tensor_of(turn ? turn.input(0) : weights);
  return tensor && turn ? turn.evaluate({tensor})[0] : tensor;
}

// The axis of the weights that becomes the result's columns, or its channels.
int64_t column_axis(Node product) { return product.op() == "Conv" ? 0 : 1; }

bool is_narrow_product(Node node) {
  if (!is_one_of(node.op(), "MatMul Conv") || is_pinned(node)) return false;
  const Value weights = node.input(1);
  const bool is_plain =
      node.op() == "Conv" ? node.attrs().get_int("groups") == 1 : weights.rank() == 2;
  if (!is_plain || weights.dtype() != DType::Float32 || !has_fixed_shape(weights) ||
      is_empty(weights))
    return false;
  const int64_t columns = weights.dims()[column_axis(node)];
  return columns <= kMaxColumns && weights.elements() >= kMinTermsPerColumn * columns * columns &&
         hinted_bytes(node.input(0)) >= kMinOperandBytes && plain_weights(weights);
}

// Whether it wastes tiles, prepares windows that it could share, or reads from main memory.
bool gains_from_merging(Node product) {
  const Value weights = product.input(1);
  return weights.dims()[column_axis(product)] < kTileColumns ||
         weights.elements() > weights.dims()[0] * weights.dims()[1] ||
         hinted_bytes(product.input(0)) > kCachedBytes;
}

bool are_alike(Node a, Node b) {
  if (a.op() != b.op() || a.attrs() != b.attrs()) return false;
  return a.op() == "MatMul" ||
         std::ranges::equal(a.input(1).dims().subspan(1), b.input(1).dims().subspan(1));
}

void merge_products(const Nodes& siblings, PassContext context) {
  const Node first = siblings[0];
  const Graph graph = first.graph();
  Values parts;
  std::vector<Tensor> tensors;
  for (const Node sibling : siblings) {
    parts.push_back(sibling.input(1));
    tensors.push_back(plain_weights(parts.back()));
  }
  const Node joined = graph.add_node("Concat", parts, {{"axis", column_axis(first)}});
  const Value all =
      with_operands(first, {first.input(0), graph.constant(joined.evaluate(tensors)[0])});
  const int64_t axis = first.op() == "Conv" ? 1 : all.rank() - 1;
  Extents starts(all.rank());
  for (const Node sibling : siblings) {
    const Extents shape = sibling.output().extents();
    context.remark(sibling, allow("merged with the other narrow products of its operand"));
    graph.replace_uses(sibling.output(),
                       graph.add("Slice", {all}, {{"starts", starts}, {"shape", shape}}));
    starts[axis] += shape[axis];
  }
}

}  // namespace

void merge_sibling_products(Graph graph, PassContext context) {
  std::vector<Nodes> families;
  std::unordered_map<Value, std::vector<size_t>> families_of;
  for (const Node node : graph.nodes()) {
    if (!is_narrow_product(node)) continue;
    std::vector<size_t>& known = families_of[node.input(0)];
    const auto family = std::ranges::find_if(
        known, [&](size_t each) { return are_alike(families[each][0], node); });
    if (family != known.end()) {
      families[*family].push_back(node);
    } else {
      known.push_back(families.size());
      families.push_back({node});
    }
  }
  for (const Nodes& siblings : families) {
    if (siblings.size() > 1 && std::ranges::any_of(siblings, gains_from_merging))
      merge_products(siblings, context);
  }
}

}  // namespace fusewright::simplify
