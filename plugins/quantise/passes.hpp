#pragma once

#include <fusewright/plugin.hpp>

namespace fusewright::quantise {

void make_integer_products(Graph graph, PassContext context);
void quantise_weights(Graph graph, PassContext context);

}  // namespace fusewright::quantise
