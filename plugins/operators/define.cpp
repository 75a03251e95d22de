#include "define.hpp"

#include <algorithm>

namespace fusewright::operators {

Values prepare(const Definition& definition, const Values& operands, AttrsView attrs) {
  for (size_t i = 0; i < attrs.size(); ++i) {
    const std::string_view name = attrs.at(i).name;
    if (std::ranges::find(definition.attributes, name) != definition.attributes.end()) continue;
    std::string known;
    for (const std::string_view each : definition.attributes)
      known += text(known.empty() ? "" : ", ", each);
    fail("unknown attribute '", name, "'; it takes ", known.empty() ? "none" : known);
  }
  if (definition.precision == Precision::AsGiven) return operands;

  Values widened = operands;
  for (size_t i = 0; i < widened.size(); ++i) {
    const DType dtype = widened[i].dtype();
    if (definition.precision == Precision::Widened && !is_float(dtype))
      fail("operand ", i, " must be a float, not ", dtype);
    if (is_half(dtype)) widened[i] = cast(widened[i], DType::Float32);
  }
  return widened;
}

Values finish(const Definition& definition, const Values& operands, Values results) {
  if (definition.precision == Precision::AsGiven) return results;
  for (size_t i = 0; i < results.size(); ++i) {
    const size_t like = i < definition.typed_like.size() ? definition.typed_like[i] : 0;
    results[i] = cast(results[i], operands[like].dtype());
  }
  return results;
}

void expect_operands(const Values& operands, size_t least, size_t most) {
  if (operands.size() >= least && operands.size() <= most) return;
  const char* bound = operands.size() < least ? "at least " : "at most ";
  const size_t wanted = operands.size() < least ? least : most;
  fail("it takes ", least == most ? "" : bound, wanted, wanted == 1 ? " operand" : " operands",
       ", not ", operands.size());
}

}  // namespace fusewright::operators
