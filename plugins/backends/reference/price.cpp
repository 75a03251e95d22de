// The cost model: a launch, and the bytes that enter and leave the kernel.
#include <algorithm>
#include <unordered_map>

#include "reference.hpp"

namespace reference {
namespace {

// A smaller sum is not worth sharing among cores.
constexpr int64_t kManyElements = 4096;
// Index spaces may be far larger than memory, and a sum of their sizes must not overflow.
constexpr int64_t kMostBytes = int64_t{1} << 62;

fw::Value reduced_operand(fw::Node node) { return node.input(node.input_count() - 1); }

// Cores share out the outermost axis, so all of them take part in a sum along it.
bool is_shared_sum(fw::Node node) {
  const std::string_view op = node.op();
  if (op != "Reduce" && op != "Accumulate" && op != "Scatter") return false;
  if (node.attrs().get_string("kind", "sum") != "sum") return false;
  if (reduced_operand(node).elements() < kManyElements) return false;
  if (op == "Scatter") return true;
  const auto dims = reduced_operand(node).dims();
  const auto outermost = std::ranges::find_if(dims, [](int64_t extent) { return extent > 1; });
  return std::ranges::binary_search(node.attrs().get_ints("axes"), outermost - dims.begin());
}

bool is_read_inside(fw::Value value) {
  return std::ranges::any_of(value.uses(), [](const fw::Use& use) { return !!use.node; });
}

// A reduction whose result is broadcast again is stitched: its row waits on chip meanwhile.
int64_t longest_stitched_row(const fw::Nodes& nodes) {
  std::unordered_map<fw::Value, int64_t> row_behind;
  int64_t longest = 0;
  for (const fw::Node node : nodes) {
    const int64_t elements = node.output_count() > 0 ? node.output().elements() : 0;
    if (elements == 0) continue;
    int64_t row = 0;
    for (const fw::Value operand : node.inputs()) {
      const auto found = row_behind.find(operand);
      if (found == row_behind.end()) continue;
      int64_t& extended = elements > operand.elements() ? longest : row;
      extended = std::max(extended, found->second);
    }
    if ((node.op() == "Reduce" || node.op() == "ArgReduce") && !is_shared_sum(node))
      row = std::max(row, reduced_operand(node).bytes() / elements);
    if (row > 0) row_behind[node.output()] = row;
  }
  return longest;
}

}  // namespace

fw::Price price_kernel(fw::Graph kernel, const fw::Target& target) {
  fw::Price price;
  const auto transfer = [&](fw::Value value) {
    price.global_bytes = std::min(price.global_bytes + value.bytes(), kMostBytes);
  };
  std::ranges::for_each(kernel.inputs(), transfer);
  std::ranges::for_each(kernel.outputs(), transfer);
  const fw::Nodes nodes = kernel.nodes();
  for (const fw::Node node : nodes) {
    if (node.op() == "Constant" && node.output().elements() > 1) transfer(node.output());
    if (!is_shared_sum(node)) continue;
    price.accumulates = true;
    // No core may add before all have cleaned, or read before all have added.
    const bool cleans = node.op() != "Reduce" && node.input(0).producer("Clean");
    price.barrier = price.barrier || cleans || is_read_inside(node.output());
  }
  price.on_chip_bytes = longest_stitched_row(nodes);
  // A row that does not fit goes through memory, as if between two kernels.
  price.barrier = price.barrier || price.on_chip_bytes > target.on_chip_bytes;
  price.seconds = target.launch_seconds * (price.barrier ? 1.5 : 1) +
                  static_cast<double>(price.global_bytes) / target.bytes_per_second;
  return price;
}

}  // namespace reference
