// The two passes, and the walk that they share.
#pragma once

#include <functional>
#include <fusewright/plugin.hpp>

namespace fusewright::expander {

void expand_operators(Graph graph, PassContext context);
void expand_complex(Graph graph, PassContext context);

inline bool is_pinned(Node node) { return node.labels().get_bool("skip", false); }
// A primitive that has a recipe only because its values are complex.
bool is_complex_primitive(Node node);

// The graph, and the body of each Fused node in it that is not pinned.
std::vector<Graph> with_bodies(Graph graph);
// Offers each node to `replace`, producers first, and then the nodes that it gives back.
void replace_nodes(Graph graph, const std::function<Nodes(Node)>& replace);

}  // namespace fusewright::expander
