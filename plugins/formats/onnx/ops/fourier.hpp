// The discrete Fourier transform in primitives, in n log n steps for any length n.
#pragma once

#include <fusewright/build.hpp>

namespace fusewright::onnx {

// Two floats of one type and shape.
struct ComplexParts {
  Value real;
  Value imaginary;  // Null for zeros.

  // The same step, such as a reshape, on both parts.
  template <class Step>
  ComplexParts map(const Step& step) const {
    return {step(real), imaginary ? step(imaginary) : Value()};
  }
  ComplexParts conjugate() const { return {real, imaginary ? -imaginary : Value()}; }
};

// These transform the last axis, and give both parts.
ComplexParts fourier_transform(const ComplexParts& x);
ComplexParts inverse_fourier_transform(const ComplexParts& x);

}  // namespace fusewright::onnx
