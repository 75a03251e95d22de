// The steps of the splitter, in the order in which splitter.cpp first takes them.
#pragma once

#include "partition.hpp"

namespace splitter {

// Sparing a smaller value a trip through memory is not worth a price.
constexpr int64_t kLargeValueBytes = 4096;

// Takes each attention out of its region, as a finished kernel. (attention.cpp)
void fuse_attention(fw::Graph graph, Regions& regions, fw::PassContext context);

// Merges what plainly belongs together, with one price for each result. (coarsening.cpp)
void merge_single_use_trees(Partition& partition);
// Cuts large regions without contractions into regular pieces, priced whole. (coarsening.cpp)
void merge_contraction_free_regions(Partition& partition);

// Each of these three says whether it merged anything. (merging.cpp)
enum class Links { Private, All };
// Producers with their consumers, the best gain first. With Links::Private, a value that is
// broadcast to several kernels joins none of them.
bool merge_pairs(Partition& partition, Links which);
// Small sets that gain only as a whole: diamonds, fan-outs, and two contractions with what lies
// between them.
bool merge_sets(Partition& partition);
// Kernels that read the same large value.
bool merge_siblings(Partition& partition, fw::PassContext context);

// Repeats cheap producers in their consumers, and says whether it did. (recompute.cpp)
bool recompute_cheap_values(Partition& partition, fw::Graph graph, fw::PassContext context);

}  // namespace splitter
