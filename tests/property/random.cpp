#include "random.hpp"

#include <cmath>

namespace property {
namespace {

double edge_float(fw::DType dtype, Random& random) {
  const bool is_double = dtype == fw::DType::Float64;
  const double tiny = dtype == fw::DType::Float16 ? 3e-7 : is_double ? 1e-310 : 1e-39;
  const double huge = dtype == fw::DType::Float16 ? 6e4 : is_double ? 1e308 : 3e38;
  const double size = random.pick<double>({0, 0, 1, 0.5, 2.5, 30, 300, tiny, huge, INFINITY, NAN});
  return random.percent(50) ? -size : size;
}

int64_t edge_integer(fw::DType dtype, Random& random) {
  const int64_t width = 8 * fw::bytes_of(dtype);
  const auto top_bit = static_cast<int64_t>(uint64_t{1} << (width - 1));
  return random.pick<int64_t>({0, -1, top_bit, ~top_bit, width, width - 1});
}

}  // namespace

fw::Tensor as_real(const fw::Tensor& tensor) {
  fw::Type type = tensor.type();
  if (!fw::is_complex(type.dtype)) return tensor;
  type.dtype = type.dtype == fw::DType::Complex64 ? fw::DType::Float32 : fw::DType::Float64;
  type.shape.push_back(2);
  return tensor.view(type);
}

fw::Tensor random_tensor(const fw::Type& type, Random& random) {
  fw::Tensor tensor(type);
  const fw::Tensor parts = as_real(tensor);
  const fw::DType dtype = parts.dtype();
  const bool is_coarse = random.percent(65);
  const bool is_positive = random.percent(20);
  const int64_t edge_percent = random.pick({0, 0, 0, 3, 30});
  for (int64_t i = 0, count = parts.elements(); i < count; ++i) {
    const bool is_edge = random.percent(edge_percent);
    if (dtype == fw::DType::Bool) {
      parts.set_int(i, random.below(2));
    } else if (fw::is_integer(dtype)) {
      const int64_t number = is_coarse ? random.between(fw::is_signed(dtype) ? -4 : 0, 9)
                                       : static_cast<int64_t>(random.bits());
      parts.set_int(i, is_edge ? edge_integer(dtype, random) : number);
    } else {
      const double number = is_coarse ? static_cast<double>(random.between(-16, 16)) / 8
                                      : std::ldexp(static_cast<int64_t>(random.bits()), -62);
      const double plain = is_positive ? std::abs(number) + 0.125 : number;
      parts.set_float(i, is_edge ? edge_float(dtype, random) : plain);
    }
  }
  return tensor;
}

fw::Tensors inputs_for(fw::Graph graph) {
  fw::Tensors inputs;
  for (const fw::Value input : graph.inputs()) {
    uint64_t seed = graph.labels().get_int("seed", 0);
    for (const char letter : input.name()) seed = Random(seed + letter).bits();
    Random random(seed);
    inputs.push_back(random_tensor(input.type(), random));
  }
  return inputs;
}

}  // namespace property
