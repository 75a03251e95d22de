// One element of a small tensor that depends on symbols, and the arithmetic that keeps it so.
//
// Exporters compute sizes in floats too, as in floor(float(n) * 0.5). So an element is an extent
// over a whole number, which stays exact while the float type has enough digits for it.
#pragma once

#include <fusewright/types.hpp>
#include <optional>

namespace fusewright::onnx {

struct Ratio {
  // How the float that the model computes relates to the quotient.
  enum class Fit {
    Exact,
    // Rounded, but equal to it if that is whole, and else between the same two whole numbers.
    Rounded,
    // Likewise, but it may lie just beyond a whole quotient, as a multiple of 0.6F may.
    Overshooting,
    // Or just short of it, as a multiple of 1.3F may.
    Undershooting,
  };

  Extent numerator;
  int64_t denominator = 1;
  Fit fit = Fit::Exact;
};

// None for a float that is no simple fraction.
std::optional<Ratio> ratio_of(const Tensor& tensor, int64_t index);

// An element-wise primitive, on operands of the type `from`, with a result of the type `to`. None
// if no formula gives exactly what the primitive would. A comparison is decided, and so guarded.
std::optional<Ratio> compute(std::string_view op, std::span<const Ratio> operands, DType from,
                             DType to);

}  // namespace fusewright::onnx
