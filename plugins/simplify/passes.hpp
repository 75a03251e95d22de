// The passes that are not tables of rules.
#pragma once

#include "query.hpp"

namespace fusewright::simplify {

void merge_common_nodes(Graph graph, PassContext context);
void merge_sibling_products(Graph graph, PassContext context);
void remove_dead_code(Graph graph, PassContext context);
void store_assignments_once(Graph graph, PassContext context);
void narrow_transfers(Graph graph, PassContext context);

}  // namespace fusewright::simplify
