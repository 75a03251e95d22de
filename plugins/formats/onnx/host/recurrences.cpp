// Operators in which each step needs the result of the one before.
#include <algorithm>
#include <cmath>

#include "host/host.hpp"

namespace fusewright::onnx {
namespace {

using Tensors = std::vector<Tensor>;

SymbolicTypes determinant_type(const SymbolicTypes& operands, AttrsView) {
  expect_operands(operands, {-2});
  const auto& [dtype, shape] = operands[0];
  if (!holds(equal(shape.end()[-2], shape.back()))) fail("matrices of ", shape, " are not square");
  return {{dtype, Extents(shape.begin(), shape.end() - 2)}};
}

// Gaussian elimination, with the largest entry of each column as its pivot.
double eliminate(std::vector<double>& matrix, int64_t n) {
  double product = 1;
  for (int64_t column = 0; column < n; ++column) {
    const auto entry = [&](int64_t row) { return &matrix[row * n + column]; };
    int64_t best = column;
    for (int64_t row = column + 1; row < n; ++row) {
      if (std::isnan(*entry(row)) || std::abs(*entry(row)) > std::abs(*entry(best))) best = row;
    }
    if (best != column) std::swap_ranges(entry(best), entry(best) + (n - column), entry(column));
    const double* pivot = entry(column);
    product *= best != column ? -*pivot : *pivot;
    for (int64_t row = column + 1; row < n && *pivot != 0; ++row) {
      double* line = entry(row);
      const double factor = *line / *pivot;
      for (int64_t i = 1; i < n - column; ++i) line[i] -= factor * pivot[i];
    }
  }
  return product;
}

void determinant(const Tensors& operands, AttrsView, const Tensors& results) {
  const int64_t n = operands[0].shape().back();
  std::vector<double> matrix;
  for (int64_t which = 0; which < results[0].elements(); ++which) {
    matrix.resize(n * n);
    for (int64_t i = 0; i < n * n; ++i) matrix[i] = operands[0].get_float(which * n * n + i);
    results[0].set_float(which, eliminate(matrix, n));
  }
}

SymbolicTypes same_type(const SymbolicTypes& operands, AttrsView) {
  expect_operands(operands, {-1});
  return operands;
}

template <class T>
void running_log_sums(const Tensor& x, const Tensor& y) {
  const int64_t length = x.shape().back(), elements = x.elements();
  const T* in = x.data<T>();
  T* out = y.data<T>();
  double sum = 0;
  for (int64_t i = 0; i < elements; ++i) {
    const double next = in[i];
    // Equal infinities have no difference.
    const double gap = sum == next ? 0 : std::abs(sum - next);
    sum = i % length == 0 ? next : std::max(sum, next) + std::log1p(std::exp(-gap));
    out[i] = static_cast<T>(sum);
  }
}

void log_cumulative_sum(const Tensors& operands, AttrsView, const Tensors& results) {
  const bool is_single = results[0].dtype() == DType::Float32;
  (is_single ? running_log_sums<float> : running_log_sums<double>)(operands[0], results[0]);
}

SymbolicTypes attended_types(const SymbolicTypes& operands, AttrsView attrs) {
  expect_operands(operands, {4, 4, 4, 4, 4, 3});
  if (operands[0].dtype != DType::Float32) fail("it takes float32, not ", operands[0].dtype);
  const Extents &q = operands[0].shape, &v = operands[2].shape;
  const int64_t query_heads = q[2].pin(), key_heads = operands[1].shape[2].pin(),
                heads = v[2].pin();
  const int64_t most_heads = std::max(query_heads, heads);
  if (std::min({query_heads, key_heads, heads}) < 1 || heads % key_heads != 0 ||
      most_heads % heads != 0 || most_heads % query_heads != 0) {
    fail(query_heads, " query, ", key_heads, " key and ", heads, " value heads do not form groups");
  }
  const Extent decays = holds(equal(operands[4].shape[3], 1)) ? 1 : q[3];
  const std::vector<Extents> wanted{q,
                                    {q[0], q[1], key_heads, q[3]},
                                    {q[0], q[1], heads, v[3]},
                                    {q[0], heads, q[3], v[3]},
                                    {q[0], q[1], heads, decays},
                                    {q[0], q[1], heads}};
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!holds_equal(operands[i].shape, wanted[i]))
      fail("by heads, operand ", i, " has the shape ", operands[i].shape, ", not ", wanted[i]);
  }
  SymbolicTypes types{{DType::Float32, {q[0], q[1], most_heads, v[3]}}, operands[3]};
  if (attrs.get_bool("every_state"))
    types.push_back({DType::Float32, {q[0], q[1], heads, q[3], v[3]}});
  return types;
}

// One head's memory: a matrix with a row for each element of a key.
struct Memory {
  float* rows;
  int64_t key_width, value_width;

  void fade(const float* kept, int64_t step) const {
    for (int64_t i = 0; i < key_width; ++i) {
      const float factor = kept[i * step];
      for (int64_t j = 0; j < value_width; ++j) rows[i * value_width + j] *= factor;
    }
  }
  void read(const float* key, float* value) const {
    std::fill_n(value, value_width, 0.0F);
    for (int64_t i = 0; i < key_width; ++i) {
      const float factor = key[i];
      for (int64_t j = 0; j < value_width; ++j) value[j] += factor * rows[i * value_width + j];
    }
  }
  void write(const float* key, const float* value) const {
    for (int64_t i = 0; i < key_width; ++i) {
      const float factor = key[i];
      for (int64_t j = 0; j < value_width; ++j) rows[i * value_width + j] += factor * value[j];
    }
  }
};

void attend_linearly(const Tensors& operands, AttrsView attrs, const Tensors& results) {
  const Shape state = operands[3].shape();
  const int64_t heads = state[1], size = state[2] * state[3];
  const int64_t steps = operands[0].shape()[1], result_heads = results[0].shape()[2];
  const int64_t query_heads = operands[0].shape()[2], key_heads = operands[1].shape()[2];
  const int64_t decays = operands[4].shape()[3], readers = result_heads / heads;
  const float *q = operands[0].data<float>(), *k = operands[1].data<float>(),
              *v = operands[2].data<float>();
  const float *kept = operands[4].data<float>(), *rates = operands[5].data<float>();
  const bool corrects = attrs.get_bool("delta");
  std::copy_n(operands[3].data<float>(), operands[3].elements(), results[1].data<float>());
  std::vector<float> update(state[3]);
  for (int64_t line = 0; line < state[0] * heads; ++line) {
    const Memory memory{results[1].data<float>() + line * size, state[2], state[3]};
    const int64_t head = line % heads;
    for (int64_t token = line / heads * steps, end = token + steps; token < end; ++token) {
      const int64_t at = token * heads + head;
      const float* key = k + (token * key_heads + head * key_heads / heads) * state[2];
      memory.fade(kept + at * decays, decays > 1 ? 1 : 0);
      if (corrects) memory.read(key, update.data());
      for (int64_t j = 0; j < state[3]; ++j)
        update[j] = rates[at] * (v[at * state[3] + j] - (corrects ? update[j] : 0));
      memory.write(key, update.data());
      for (int64_t reader = head * readers; reader < (head + 1) * readers; ++reader) {
        memory.read(q + (token * query_heads + reader * query_heads / result_heads) * state[2],
                    results[0].data<float>() + (token * result_heads + reader) * state[3]);
      }
      if (results.size() > 2) std::copy_n(memory.rows, size, results[2].data<float>() + at * size);
    }
  }
}

}  // namespace

void register_recurrences(const Registry& registry) {
  registry.add_symbolic_operator<determinant_type, determinant>(
      "onnx.Det", "(x): the determinant of the last two axes");
  registry.add_symbolic_operator<same_type, log_cumulative_sum>(
      "onnx.LogCumSumExp", "(x): log(cumsum(exp(x))) along the last axis");
  registry.add_symbolic_operator<attended_types, attend_linearly>(
      "onnx.LinearAttention",
      "(q, k, v, state, kept, rate) {delta, every_state} -> (y, state, [states])");
}

}  // namespace fusewright::onnx
