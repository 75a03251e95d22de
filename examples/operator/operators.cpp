// Two operators of the domain `example`. An ONNX node with that domain reaches them by name.
#include <algorithm>
#include <cmath>
#include <fusewright/plugin.hpp>

namespace {
namespace fw = fusewright;

// A recipe gives the types, the reference result and fusion with its neighbours.
fw::Values snake(fw::Graph /*graph*/, const fw::Values& operands, fw::AttrsView attrs) {
  if (operands.size() != 1) fw::fail("takes one operand, not ", operands.size());
  const double alpha = attrs.get_float("alpha", 1.0);
  const fw::Value wave = fw::apply("Sin", operands[0] * alpha);
  return {operands[0] + wave * wave / alpha};
}

// A host function can compute anything. It needs a type rule, and nothing fuses with it.
std::vector<fw::Type> median_type(const std::vector<fw::Type>& operands, fw::AttrsView /*attrs*/) {
  if (operands.size() != 1) fw::fail("takes one operand, not ", operands.size());
  fw::Type type = operands[0];
  if (type.dtype != fw::DType::Float32 || type.shape.empty() || type.shape.back() == 0)
    fw::fail("takes float32 rows that are not empty, not ", type);
  type.shape.pop_back();
  return {type};
}

void median(const std::vector<fw::Tensor>& operands, fw::AttrsView /*attrs*/,
            const std::vector<fw::Tensor>& results) {
  std::vector<float> row(operands[0].shape().back());
  const auto middle = row.begin() + (std::ssize(row) - 1) / 2;
  for (int64_t i = 0; i < results[0].elements(); ++i) {
    std::copy_n(operands[0].data<float>() + i * row.size(), row.size(), row.begin());
    const bool has_nan = std::ranges::any_of(row, [](float x) { return std::isnan(x); });
    if (!has_nan) std::ranges::nth_element(row, middle);
    results[0].data<float>()[i] = has_nan ? NAN : *middle;
  }
}

}  // namespace

FUSEWRIGHT_PLUGIN(registry) {
  registry.add_operator("example.Snake", "x + sin(alpha x)^2 / alpha", snake);
  registry.add_operator<median_type, median>("example.Median", "The lower median of each row");
}
