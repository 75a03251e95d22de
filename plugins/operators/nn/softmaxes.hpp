// What softmax, its logarithm and attention share.
#pragma once

#include <cmath>

#include "axes.hpp"

namespace fusewright::operators {

// Taking the largest element off keeps exp from overflowing. The lowering knows x - max(x).
struct Exponentials {
  Exponentials(Value x, const Ints& axes)
      : peak(reduce("max", x, axes, true)),
        shifted(x - peak),
        each(apply("Exp", shifted)),
        total(sum_keeping(each, axes)) {}

  Value probabilities() const { return each * (1 / total); }
  Value log_probabilities() const { return shifted - apply("Log", total); }
  Value log_sum() const { return peak + apply("Log", total); }
  // Zeros in place of the NaN of rows that hold only -infinity.
  Value unless_masked(Value result) const {
    const Value masked = apply("Equal", peak, -HUGE_VAL);
    return select(masked, scalar_like(result, 0), result);
  }

  Value peak;
  Value shifted;
  Value each;
  Value total;
};

}  // namespace fusewright::operators
