#include "ir/symbolic.hpp"

#include <unordered_map>

#include "ir/structure.hpp"

namespace fusewright::core {
namespace {

class Substitution {
public:
  Substitution(Symbols& symbols, Extents values) : symbols_(symbols), values_(std::move(values)) {
    for (size_t i = values_.size(); i < symbols.count(); ++i)
      values_.emplace_back(symbols.symbol(i).hint());
  }

  // The graph was built on the assumption of each symbol's range, and of each guard.
  void check_assumptions() {
    for (size_t i = 0; i < values_.size(); ++i) {
      if (!holds(values_[i] >= FW_LEAST_SYMBOL) || !holds(values_[i] <= FW_GREATEST_SYMBOL))
        fail("the graph was built for ", symbols_.name(i), " >= 2, and it is ", values_[i].hint());
    }
    for (const Guard& guard : symbols_.guards()) {
      const Asking asking(symbols_of(values_), guard.asker);
      if (!holds({guard.relation, translate(guard.difference), 0}))
        fail("the graph was built for ", guard_text(guard), ", which these inputs break");
    }
  }

  GraphPtr copy(const fw_graph& source) {
    auto graph = std::make_unique<fw_graph>(source.host);
    graph->labels.entries = source.labels.entries;
    std::unordered_map<const fw_value*, fw_value*> twins;
    for (const auto& input : source.inputs)
      twins[input.get()] = add_input(*graph, input->name, translate(input->type));
    for (const fw_node* node : sorted_nodes(source)) {
      ValueList operands = operands_of(*node);
      for (fw_value*& operand : operands) operand = twins.at(operand);
      fw_node* twin = node->body ? append_fused(*graph, operands, copy(*node->body))
                                 : copy_operation(*graph, *node, operands);
      twin->labels.entries = node->labels.entries;
      twin->sources = node->sources;
      for (fw_value& result : twin->results) {
        result.name = node->results[result.index].name;
        twins[&node->results[result.index]] = &result;
      }
    }
    for (const GraphOutput& output : source.outputs)
      add_output(*graph, output.name, twins.at(output.link.value), output.updates);
    return graph;
  }

private:
  Extent translate(fw_extent extent) {
    if (extent.formula == nullptr) return extent.hint;
    if (const auto known = known_.find(extent.formula); known != known_.end()) return known->second;
    fw_extent_op op = 0;
    fw_extent left{};
    fw_extent right{};
    if (!fw_extent_split(extent, &op, &left, &right)) return values_[fw_extent_symbol(extent)];
    const Extent first = translate(left);
    const Extent result = first.apply(op, translate(right));
    return known_[extent.formula] = result;
  }

  SymbolicType translate(SymbolicType type) {
    for (Extent& extent : type.shape) extent = translate(extent.c());
    return type;
  }

  fw_node* copy_operation(fw_graph& graph, const fw_node& node, ValueSpan operands) {
    std::vector<SymbolicType> types = result_types(node);
    for (SymbolicType& type : types) type = translate(type);
    fw_node* twin = append_node(graph, node.operation, operands, types);
    twin->attrs.entries = node.attrs.entries;
    map_extents(twin->attrs, [&](Extent extent) { return translate(extent.c()); });
    adopt_symbols(Graph(&graph), symbols_of(twin->attrs));
    return twin;
  }

  Symbols& symbols_;
  Extents values_;
  std::unordered_map<const fw_formula*, Extent> known_;
};

void pin_extents(const fw_graph& graph) {
  for (const auto& input : graph.inputs) pin_all(input->type.shape);
  for (const auto& node : graph.nodes) {
    if (node->removed) continue;
    pin_node(*node);
    if (node->body) pin_extents(*node->body);
  }
}

}  // namespace

Symbols* symbols_of(Graph graph) { return graph.handle()->symbols.get(); }

void adopt_symbols(Graph graph, Symbols* symbols) {
  SymbolsRef& own = graph.handle()->symbols;
  if (symbols == nullptr || symbols == own.get()) return;
  if (own) fail("an extent belongs to the symbols of another graph");
  own = symbols->shared_from_this();
  if (const fw_node* parent = graph.handle()->parent) adopt_symbols(Graph(parent->graph), symbols);
}

const Extents& written_extents(Value input) { return input.handle()->type.shape; }

std::vector<SymbolSource> find_symbol_sources(Graph graph) {
  std::vector<SymbolSource> sources(symbols_of(graph) != nullptr ? symbols_of(graph)->count() : 0);
  for (const Value input : graph.inputs()) {
    const Extents& extents = written_extents(input);
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      const int64_t symbol = fw_extent_symbol(extents[axis].c());
      if (symbol >= 0 && !sources[symbol]) sources[symbol].emplace(input.index(), axis);
    }
  }
  return sources;
}

void pin_node(const fw_node& node) {
  if (!node.graph->symbols) return;
  for (const Link& operand : node.operands) pin_all(operand.value->type.shape);
  for (const fw_value& result : node.results) pin_all(result.type.shape);
  for (size_t i = 0; i < node.attrs.entries.size(); ++i) fw_attrs_at(&node.attrs, i);
}

void fold_pinned_extents(Graph graph) {
  for (const Node node : graph.nodes()) {
    if (node.body()) fold_pinned_extents(node.body());
    if (node.op() != "Extent") continue;
    const Extent value = node.attrs().get_extent("value");
    if (!value.number()) continue;
    graph.replace_uses(node.output(), graph.extent_value(value));
    remove_node(*node.handle());
  }
}

void pin_graph(Graph graph) {
  if (symbols_of(graph) != nullptr) pin_extents(*graph.handle());
  fold_pinned_extents(graph);
}

OwnedGraph substitute_symbols(Graph graph, const Extents& values) {
  if (symbols_of(graph) == nullptr) return graph.clone();
  Substitution substitution(*symbols_of(graph), values);
  substitution.check_assumptions();
  OwnedGraph copy(substitution.copy(*graph.handle()).release());
  adopt_symbols(copy, symbols_of(values));
  fold_pinned_extents(copy);
  return copy;
}

OwnedGraph copy_with_own_symbols(Graph graph) {
  Symbols* old = symbols_of(graph);
  const auto own = std::make_shared<Symbols>();
  Extents values;
  for (const SymbolSource& source : find_symbol_sources(graph)) {
    const int64_t hint = old->symbol(values.size()).hint();
    values.push_back(source ? own->add_symbol(old->name(values.size()), hint) : hint);
  }
  return substitute_symbols(graph, values);
}

OwnedGraph pinned_copy(Graph graph) {
  if (symbols_of(graph) != nullptr) pin_extents(*graph.handle());
  OwnedGraph copy = substitute_symbols(graph);
  fold_pinned_extents(copy);
  return copy;
}

}  // namespace fusewright::core

namespace fw = fusewright;
namespace core = fusewright::core;

fw_extent fw_graph_add_symbol(fw_graph* graph, const char* name, int64_t hint) {
  if (!graph->symbols)
    core::adopt_symbols(fw::Graph(graph), std::make_shared<core::Symbols>().get());
  return graph->symbols->add_symbol(name != nullptr ? name : "", hint).c();
}

void fw_graph_guards(const fw_graph* graph,
                     void (*sink)(void* self, const char* condition, const char* asker, bool pins),
                     void* self) {
  if (!graph->symbols) return;
  for (const core::Guard& guard : graph->symbols->guards())
    sink(self, core::guard_text(guard).c_str(), guard.asker.c_str(), guard.pins);
}
