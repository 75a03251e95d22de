// hoist_scale: (a @ b) * c becomes (a * c) @ b, where a has fewer elements than the product.
// Attention scales its scores in this way. The two forms round differently.
#include <fusewright/plugin.hpp>

namespace {
namespace fw = fusewright;

fw::Decision can_hoist(fw::Node product) {
  const fw::Value result = product.output();
  if (!fw::is_float(result.dtype())) return fw::refuse("an integer quotient would be truncated");
  if (result.use_count() > 1) return fw::refuse("the unscaled product has another reader");
  if (product.input(0).elements() >= result.elements())
    return fw::refuse("the left operand is no smaller than the product");
  return fw::allow("scales ", product.input(0).type(), " in place of ", result.type());
}

void hoist_scale(fw::Graph graph, fw::PassContext context) {
  for (const fw::Node scaling : graph.nodes()) {  // A snapshot, so editing is safe.
    if (scaling.op() != "Mul" && scaling.op() != "Div") continue;
    const auto product = scaling.input(0).producer("MatMul");
    const fw::Value scale = scaling.input(1);
    if (!product || scale.rank() > 0) continue;

    const fw::Decision decision = can_hoist(*product);
    context.remark(scaling, decision);
    if (!decision) continue;
    const fw::Value scaled = graph.add(scaling.op(), {product->input(0), scale});
    graph.replace_uses(scaling.output(), graph.add("MatMul", {scaled, product->input(1)}));
  }
}

}  // namespace

FUSEWRIGHT_PLUGIN(registry) {
  registry.add_pass("hoist_scale", "Scale a product's operand, not its result", hoist_scale);
}
