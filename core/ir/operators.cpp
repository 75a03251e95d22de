// Adding a node: finding its operator, and inferring the types of its results.
#include <algorithm>

#include "ir/host_link.hpp"
#include "ir/limits.hpp"
#include "ir/structure.hpp"
#include "primitives/primitive.hpp"

namespace fusewright::core {
namespace {

thread_local int recipe_depth = 0;

struct Inferred {
  Operation operation;
  Types results;
  Attrs attrs;
};

// A recipe runs in a graph of its own, so it cannot see the producers or leave anything behind.
GraphPtr run_recipe(fw_host* host, const Operation& operation, ValueSpan operands,
                    const fw_attrs& attrs) {
  auto graph = std::make_unique<fw_graph>(host);
  Values inputs;
  inputs.reserve(operands.size());
  for (const fw_value* operand : operands)
    inputs.emplace_back(add_input(*graph, "", operand->type));

  adopt_symbols(Graph(graph.get()), symbols_of(attrs));
  Symbols* symbols = graph->symbols.get();
  const Asking asking(symbols, symbols != nullptr ? text("the recipe of ", operation.name) : "");
  Values results;
  if (const fw_operator_def* def = operation.registered) {
    detail::check(def->recipe(def->self, graph.get(), detail::handles(inputs).data(), inputs.size(),
                              &attrs, detail::collect<Value, fw_value>, &results));
  } else {
    results = {operation.primitive->on_complex(inputs, AttrsView(&attrs))};
  }
  if (graph->inputs.size() != operands.size() || !graph->outputs.empty())
    fail_internally("a recipe may not add inputs or outputs to its graph");
  for (const Value result : results) add_output(*graph, "", result.handle());
  return graph;
}

Types output_types(const fw_graph& graph) {
  Types types(graph.outputs.size());
  for (size_t i = 0; i < types.size(); ++i) types[i] = graph.outputs[i].link.value->type;
  return types;
}

Inferred infer_primitive(const Primitive& primitive, ValueSpan operands, AttrsView attrs) {
  Inferred inferred{{primitive.name, primitive.op_class, &primitive, nullptr}, {}, {}};
  std::vector<const SymbolicType*> types(operands.size());
  for (size_t i = 0; i < types.size(); ++i) types[i] = &operands[i]->type;
  inferred.results = infer_types(primitive, types, attrs, inferred.attrs);
  const bool has_complex =
      is_complex(inferred.results[0].dtype) || (!types.empty() && is_complex(types[0]->dtype));
  if (has_complex && primitive.on_complex != nullptr) inferred.operation.op_class = OpClass::Recipe;
  return inferred;
}

Types infer_opaque(const fw_operator_def& def, ValueSpan operands, const fw_attrs* attrs) {
  Symbols* symbols = operands.empty() ? nullptr : operands[0]->graph->symbols.get();
  const Asking asking(symbols, text("the type rule of ", def.name));
  // A host function reads its attributes while it runs, when it is too late to pin them.
  for (size_t i = 0; i < fw_attrs_count(attrs); ++i) fw_attrs_at(attrs, i);
  Types results;
  if (def.infer_symbolic != nullptr) {
    std::vector<fw_symbolic_type> types(operands.size());
    for (size_t i = 0; i < types.size(); ++i) types[i] = operands[i]->type.c();
    const auto collect = [](void* list, fw_symbolic_type type) {
      static_cast<Types*>(list)->push_back(SymbolicType::from_c(type));
    };
    detail::check(
        def.infer_symbolic(def.self, types.data(), types.size(), attrs, collect, &results));
    return results;
  }
  std::vector<fw_type> types(operands.size());
  std::ranges::transform(operands, types.begin(), fw_value_type);
  const auto collect = [](void* list, fw_type type) {
    static_cast<Types*>(list)->push_back(SymbolicType::of(Type::from_c(type)));
  };
  detail::check(def.infer(def.self, types.data(), types.size(), attrs, collect, &results));
  return results;
}

Inferred infer_registered(fw_host* host, const fw_operator_def& def, ValueSpan operands,
                          AttrsView attrs) {
  const OpClass op_class = def.recipe != nullptr ? OpClass::Recipe : OpClass::Opaque;
  Inferred inferred{{def.name, op_class, nullptr, &def}, {}, attrs};
  if (def.recipe != nullptr) {
    const RecipeNesting nesting(def.name);
    inferred.results =
        output_types(*run_recipe(host, inferred.operation, operands, *inferred.attrs.handle()));
  } else {
    inferred.results = infer_opaque(def, operands, inferred.attrs.handle());
  }
  if (inferred.results.empty()) fail("it gives no result");
  return inferred;
}

// "Add(float32[2], float32[3])"
std::string describe_call(std::string_view op, ValueSpan operands) {
  constexpr size_t kMostShown = 6;
  std::string call = text(op, '(');
  for (size_t i = 0; i < std::min(operands.size(), kMostShown); ++i)
    call += text(i > 0 ? ", " : "", hinted_type(*operands[i]));
  return call + (operands.size() > kMostShown ? ", ...)" : ")");
}

const fw_operator_def& find_registered(fw_host* host, std::string_view op) {
  if (op == "Fused") fail("a Fused node needs a body");
  if (host == nullptr)
    fail("unknown operator '", op, "': a graph with no host has only primitives");
  return find_operator(host, op);
}

Inferred infer_node(fw_host* host, std::string_view op, ValueSpan operands, AttrsView attrs) {
  // Deeper calls add nothing that the user could act on.
  constexpr int kDeepestDescribed = 2;
  const Primitive* primitive = find_primitive(op);
  const fw_operator_def* def = primitive == nullptr ? &find_registered(host, op) : nullptr;
  try {
    Inferred inferred = primitive != nullptr ? infer_primitive(*primitive, operands, attrs)
                                             : infer_registered(host, *def, operands, attrs);
    for (SymbolicType& type : inferred.results) admit_type(type);
    return inferred;
  } catch (const Error& error) {
    if (recipe_depth > kDeepestDescribed) throw;
    throw Error(error.kind(), text(describe_call(op, operands), ": ", error.what()));
  }
}

}  // namespace

RecipeNesting::RecipeNesting(const char* op) {
  if (recipe_depth == kMaxRecipeNesting)
    fail("the recipe of ", op, " exceeds the limit of ", kMaxRecipeNesting, " nested recipes");
  ++recipe_depth;
}

RecipeNesting::~RecipeNesting() { --recipe_depth; }

GraphPtr recipe_graph(const fw_node& node) {
  GraphPtr graph = run_recipe(node.graph->host, node.operation, operands_of(node), node.attrs);
  if (!std::ranges::equal(output_types(*graph), result_types(node), types_agree))
    fail_internally("the recipe of ", describe_node(node), " gave other types than the node has");
  return graph;
}

fw_node* add_node(fw_graph& graph, std::string_view op, ValueSpan operands, const fw_attrs* attrs) {
  for (const fw_value* operand : operands) check_belongs(graph, operand);
  Inferred inferred = infer_node(graph.host, op, operands, AttrsView(attrs));
  adopt_symbols(Graph(&graph), symbols_of(*inferred.attrs.handle()));
  fw_node* node = append_node(graph, inferred.operation, operands, std::move(inferred.results));
  node->attrs.entries = std::move(inferred.attrs.handle()->entries);
  return node;
}

}  // namespace fusewright::core

fw_error* fw_graph_add(fw_graph* graph, const char* op, fw_value* const* operands,
                       size_t operand_count, const fw_attrs* attrs, fw_node** node) {
  return fusewright::detail::guarded(
      [&] { *node = fusewright::core::add_node(*graph, op, {operands, operand_count}, attrs); });
}

fw_error* fw_graph_has_operator(const fw_graph* graph, const char* op, bool* known) {
  namespace core = fusewright::core;
  return fusewright::detail::guarded([&] {
    *known = core::find_primitive(op) != nullptr ||
             (graph->host != nullptr && core::has_operator(graph->host, op));
  });
}
