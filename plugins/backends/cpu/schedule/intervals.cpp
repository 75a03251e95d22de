#include "schedule/intervals.hpp"

#include <cmath>

#include "schedule/narrow_weights.hpp"

namespace fusewright::cpu {
namespace {

constexpr int64_t max_scanned_elements = 4096;
constexpr int max_bound_nesting = 8;

}  // namespace

bool is_view(Node node) { return is_plain_view(node) || node.op() == "Window"; }

Value behind_views(Value value) {
  while (value.producer() && is_view(*value.producer())) value = value.producer()->input(0);
  return value;
}

Interval interval_of(DType dtype) {
  const double count = std::exp2(8.0 * static_cast<double>(bytes_of(dtype)));
  return is_signed(dtype) ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

Interval interval_of(Value value, int nesting) {
  value = behind_views(value);
  const Interval whole = interval_of(value.dtype());
  const std::optional<Node> node = value.producer();
  if (!node || nesting == max_bound_nesting) return whole;
  const auto of = [&](size_t slot) { return interval_of(node->input(slot), nesting + 1); };
  Interval found = whole;
  if (const Tensor tensor = value.constant(); tensor && tensor.elements() <= max_scanned_elements) {
    found = {0, 0};
    for (int64_t i = 0; i < tensor.elements(); ++i)
      found = {std::min(found.low, tensor.get_float(i)), std::max(found.high, tensor.get_float(i))};
  } else if (node->op() == "Cast" && is_integer(node->input(0).dtype())) {
    found = of(0);
  } else if (node->op() == "Sub" || node->op() == "Add" || node->op() == "Pad") {
    const Interval a = of(0);
    const Interval b = of(1);
    found = {std::min(a.low, b.low), std::max(a.high, b.high)};
    if (node->op() == "Sub") found = {a.low - b.high, a.high - b.low};
    if (node->op() == "Add") found = {a.low + b.low, a.high + b.high};
  }
  return found.lies_in(whole) ? found : whole;
}

}  // namespace fusewright::cpu
