// Graphs whose extents are symbolic: pinning them, and giving their symbols other values.
#pragma once

#include <functional>
#include <fusewright/graph.hpp>

#include "extents/symbols.hpp"

namespace fusewright::core {

// Null if the graph has never had a symbolic extent.
Symbols* symbols_of(Graph graph);
void adopt_symbols(Graph graph, Symbols* symbols);

// An input's extents as they were given, before any guard rewrote them.
const Extents& written_extents(Value input);

// The input and the axis whose extent each symbol is, if any.
using SymbolSource = std::optional<std::pair<size_t, size_t>>;
std::vector<SymbolSource> find_symbol_sources(Graph graph);

// Turns each Extent node that has been pinned into a Constant.
void fold_pinned_extents(Graph graph);
// Pins every extent, so that code which knows no symbols can take the graph.
void pin_graph(Graph graph);

// A copy in which each symbol is replaced by its entry of `values`. The guards come along, and it
// fails if the values break one. With no values, each symbol is replaced by its hint.
OwnedGraph substitute_symbols(Graph graph, const Extents& values = {});
// Pins every extent, and gives a copy that has no symbols.
OwnedGraph pinned_copy(Graph graph);
// A copy with symbols of its own, so that what is learnt of one does not narrow the other.
OwnedGraph copy_with_own_symbols(Graph graph);

// Like Graph::parse. `given` has the extents of the input of that name, or is null.
void parse_for_inputs(Graph graph, std::string_view source, const char* origin,
                      const std::function<const Extents*(const std::string&)>& given);

}  // namespace fusewright::core
