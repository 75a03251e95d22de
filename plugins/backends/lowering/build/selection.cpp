#include "lowering/build/selection.hpp"

namespace fusewright::lowering {
namespace {

// How far along each line the results of `sort` are read, if only Slices read them.
std::optional<Extent> read_length(Node sort) {
  const int64_t axis = sort.attrs().get_int("axis");
  Extent length = 0;
  for (const Value result : sort.outputs()) {
    for (const Use& use : result.uses()) {
      if (!use.node || use.node.op() != "Slice") return std::nullopt;
      const Extent count = use.node.output().extent(axis);
      if (count == 0) continue;
      const int64_t step = std::max<int64_t>(use.node.attrs().get_ints("steps")[axis], 0);
      const Extent end = use.node.attrs().get_extents("starts")[axis] + (count - 1) * step + 1;
      length = length == 0 ? end : max(length, end);
    }
  }
  return length;
}

}  // namespace

void mark_selections(Graph kernel, Marks& marks) {
  for (const Node sort : kernel.nodes("Sort")) {
    const std::optional<Extent> length = read_length(sort);
    if (length && surely_at_most(is_symbolic(*length) ? 2 : 1, *length))
      marks.selections.emplace(sort, *length);
  }
}

}  // namespace fusewright::lowering
