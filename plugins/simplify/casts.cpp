// Moves casts between float types so that type-blind operators work on the narrower type.
// Rounding is monotonic and symmetric, so it commutes with each of them exactly.
#include "rewriter.hpp"

namespace fusewright::simplify {
namespace {

bool is_wider(DType wide, DType narrow) {
  return is_float(wide) && is_float(narrow) && bytes_of(wide) > bytes_of(narrow);
}

// Select's condition and Gather's indices are not data.
bool is_data(Node node, size_t slot) { return node.input(slot).dtype() == node.output().dtype(); }

// The type that all data operands were widened from, constants aside.
std::optional<DType> narrow_source(const Site& site) {
  std::optional<DType> narrow;
  for (size_t slot = 0; slot < site.node.input_count(); ++slot) {
    if (!is_data(site.node, slot) || number_of(site.operand(slot))) continue;
    const Node widen = site.only_from(site.operand(slot), "Cast");
    if (!widen || (narrow && widen.input(0).dtype() != narrow)) return std::nullopt;
    narrow = widen.input(0).dtype();
  }
  return narrow && is_wider(site.dtype(), *narrow) ? narrow : std::nullopt;
}

Value widen_later(const Site& site) {
  const std::optional<DType> narrow = narrow_source(site);
  if (!narrow) return {};
  Values operands = site.node.inputs();
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    const std::optional<double> number = number_of(operands[slot]);
    if (is_data(site.node, slot) && number && !is_exact_in(*narrow, *number)) return {};
  }
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    if (!is_data(site.node, slot)) continue;
    const Value wide = operands[slot];
    const std::optional<double> number = number_of(wide);
    operands[slot] =
        number ? broadcast(wide.graph().constant(Tensor::scalar(*narrow, *number)), wide.extents())
               : wide.producer()->input(0);
  }
  return cast(with_operands(site.node, operands), site.dtype());
}

Value narrow_earlier(const Site& site) {
  if (!is_wider(site.operand(0).dtype(), site.dtype())) return {};
  // Not Slice or Gather, before which there is more to convert.
  const Node blind =
      site.only_from(site.operand(0), "Reshape Transpose Broadcast Pad Neg Abs Max Min Select");
  if (!blind) return {};
  Values operands = blind.inputs();
  int casts = 0;
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    if (is_data(blind, slot) && !number_of(operands[slot])) ++casts;
  }
  if (casts > 1) return {};
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    if (!is_data(blind, slot)) continue;
    const Value wide = operands[slot];
    const std::optional<double> number = number_of(wide);
    operands[slot] =
        number ? broadcast(site.number(*number), wide.extents()) : cast(wide, site.dtype());
  }
  return with_operands(blind, operands);
}

}  // namespace

Rules cast_order_rules() {
  return {
      {"widen_later", "Reshape Transpose Slice Concat Gather Neg Abs Max Min Select", Holds::Always,
       widen_later},
      {"narrow_earlier", "Cast", Holds::Always, narrow_earlier},
  };
}

}  // namespace fusewright::simplify
