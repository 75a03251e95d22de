// The passes that plugin.cpp registers.
#pragma once

#include <fusewright/plugin.hpp>

namespace splitter {

void split_shape_ops(fusewright::Graph graph, fusewright::PassContext context);
void split_kernels(fusewright::Graph graph, fusewright::PassContext context);
void pack_independent_kernels(fusewright::Graph graph, fusewright::PassContext context);

}  // namespace splitter
