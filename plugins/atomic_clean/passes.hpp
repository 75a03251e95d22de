// The passes that plugin.cpp registers.
#pragma once

#include <fusewright/plugin.hpp>

namespace atomic_clean {

void accumulate_final_sums(fusewright::Graph graph, fusewright::PassContext context);
void stitch_across_barriers(fusewright::Graph graph, fusewright::PassContext context);

}  // namespace atomic_clean
