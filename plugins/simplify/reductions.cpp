// Rules for Reduce. A node already stores its axes sorted and non-negative; these make reductions
// that mean the same look the same.
#include <algorithm>

#include "rewriter.hpp"

namespace fusewright::simplify {
namespace {

std::string kind_of(Node reduction) { return reduction.attrs().get_string("kind"); }
Ints axes_of(Node reduction) { return reduction.attrs().get_ints("axes"); }
bool keeps_dims(Node reduction) { return reduction.attrs().get_bool("keep_dims"); }

Value reduce_nothing(const Site& site) {
  const Value x = site.operand(0);
  const Ints axes = axes_of(site.node);
  if (axes.empty()) return x;
  if (!std::ranges::all_of(axes, [x](int64_t axis) { return x.extent(axis) == 1; })) return {};
  const Value same = reshape(x, site.result.extents());
  // A sum starts from +0, which turns -0 into +0.
  return kind_of(site.node) == "sum" && is_float(site.dtype()) ? same + 0.0 : same;
}

Value drop_unit_axes(const Site& site) {
  if (!keeps_dims(site.node)) return {};
  const Value x = site.operand(0);
  Ints axes = axes_of(site.node);
  if (std::erase_if(axes, [x](int64_t axis) { return x.extent(axis) == 1; }) == 0) return {};
  if (axes.empty()) return {};
  return reduce(kind_of(site.node).c_str(), x, axes, true);
}

Value keep_dims_instead(const Site& site) {
  const Node reduction = site.only_from(site.operand(0), "Reduce");
  if (!reduction || keeps_dims(reduction)) return {};
  Extents kept = reduction.input(0).extents();
  for (const int64_t axis : axes_of(reduction)) kept[axis] = 1;
  if (kept != site.result.extents()) return {};
  return reduce(kind_of(reduction).c_str(), reduction.input(0), axes_of(reduction), true);
}

Value merge_reductions(const Site& site) {
  const Node first = site.only_from(site.operand(0), "Reduce");
  const std::string kind = kind_of(site.node);
  if (!first || kind_of(first) != kind) return {};
  // Sums may be reordered, but not products; and a half type rounds between the two.
  if (is_float(site.dtype()) && (kind == "prod" || (kind == "sum" && is_half(site.dtype()))))
    return {};
  const Value x = first.input(0);
  Ints axes = axes_of(first);
  Ints survivors;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (keeps_dims(first) || !std::ranges::binary_search(axes, axis)) survivors.push_back(axis);
  }
  for (const int64_t axis : axes_of(site.node)) axes.push_back(survivors[axis]);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  const bool keep = keeps_dims(first) && keeps_dims(site.node);
  return reshape(reduce(kind.c_str(), x, axes, keep), site.result.extents());
}

Value sum_in_float32(const Site& site) {
  if (!is_half(site.dtype()) || kind_of(site.node) != "sum") return {};
  return cast(with_operands(site.node, {cast(site.operand(0), DType::Float32)}), site.dtype());
}

Value read_wide_sum(const Site& site) {
  const Node narrow = made_by(site.operand(0), "Cast");
  if (!narrow || !is_half(narrow.output().dtype())) return {};
  const Value sum = narrow.input(0);
  return sum.dtype() == site.dtype() && made_by(sum, "Reduce") ? sum : Value();
}

}  // namespace

Rules axis_rules() {
  using enum Holds;
  return {
      {"reduce_nothing", "Reduce", Always, reduce_nothing},
      {"drop_unit_axes", "Reduce", Always, drop_unit_axes},
      {"merge_reductions", "Reduce", Always, merge_reductions},
      {"keep_dims", "Reshape", Always, keep_dims_instead},
  };
}

Rules reduction_precision_rules() {
  return {
      {"sum_in_float32", "Reduce", Holds::Always, sum_in_float32},
      {"read_wide_sum", "Cast", Holds::Never, read_wide_sum},
  };
}

}  // namespace fusewright::simplify
