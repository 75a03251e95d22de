// Applies one operator to plain arrays, for comparison with formulas written as loops.
#pragma once

#include <cmath>

#include "support.hpp"

namespace fusewright::test {

using Numbers = std::vector<double>;

struct Array {
  Shape shape;
  Numbers values;
  DType dtype = DType::Float64;
};

using Arrays = std::vector<Array>;

inline Array drawn(const Shape& shape, uint64_t seed, double low = -2, double high = 2) {
  Numbers values = values_of(random_tensor({DType::Float64, shape}, seed));
  for (double& value : values) value = low + (value + 1) / 2 * (high - low);
  return {shape, values};
}

inline Array number(double value, DType dtype = DType::Float64) { return {{}, {value}, dtype}; }

inline Arrays results_of(const char* op, const Arrays& operands, const Attrs& attrs = {}) {
  const OwnedGraph graph(host().handle());
  Tensors tensors;
  for (const Array& operand : operands) {
    tensors.push_back(tensor_of({operand.dtype, operand.shape}, operand.values));
    graph.add_input(text("x", tensors.size()), tensors.back().type());
  }
  Arrays results;
  for (const Tensor& result : graph.add_node(op, graph.inputs(), attrs).evaluate(tensors))
    results.push_back({result.shape(), values_of(result), result.dtype()});
  return results;
}

inline Array result_of(const char* op, const Arrays& operands, const Attrs& attrs = {}) {
  return results_of(op, operands, attrs).front();
}

inline ::testing::AssertionResult is_near(const Array& got, const Shape& shape,
                                          const Numbers& expected, double tolerance = 1e-12) {
  if (got.shape != shape || got.values.size() != expected.size())
    return ::testing::AssertionFailure() << text("the shape is ", got.shape, ", not ", shape);
  for (size_t i = 0; i < expected.size(); ++i) {
    const double error = std::abs(got.values[i] - expected[i]);
    if (got.values[i] != expected[i] && !(error <= tolerance * (1 + std::abs(expected[i]))))
      return ::testing::AssertionFailure()
             << "element " << i << " is " << got.values[i] << ", not " << expected[i];
  }
  return ::testing::AssertionSuccess();
}

// The numbers formula(0), ..., formula(count - 1).
inline Numbers tabulate(size_t count, const std::function<double(size_t)>& formula) {
  Numbers values(count);
  for (size_t i = 0; i < count; ++i) values[i] = formula(i);
  return values;
}

inline double sum_of(size_t count, const std::function<double(size_t)>& term) {
  double total = 0;
  for (size_t i = 0; i < count; ++i) total += term(i);
  return total;
}

}  // namespace fusewright::test
