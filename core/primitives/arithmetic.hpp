// The scalar rules that element-wise primitives and reductions share.
#pragma once

#include <cmath>

namespace fusewright::core {

// NaN if either operand is, and -0 is less than +0.
inline double float_max(double a, double b) {
  if (a == b) return std::signbit(a) ? b : a;
  return a > b || std::isnan(a) ? a : b;
}

inline double float_min(double a, double b) {
  if (a == b) return std::signbit(a) ? a : b;
  return a < b || std::isnan(a) ? a : b;
}

}  // namespace fusewright::core
