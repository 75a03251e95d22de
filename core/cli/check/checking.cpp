#include "cli/check/checking.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <unordered_map>

namespace fusewright::cli {
namespace {

// SplitMix64. The standard distributions give different numbers in different libraries.
class Generator {
public:
  explicit Generator(uint64_t seed) : state_(seed * 0xD1342543DE82EF95) {}

  uint64_t next() {
    uint64_t z = state_ += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
  }
  double next_unit() { return static_cast<double>(next() >> 11) * 0x1p-53; }

private:
  uint64_t state_;
};

// A complex tensor as twice as many real numbers; any other as it is.
Tensor as_reals(const Tensor& tensor) {
  if (!is_complex(tensor.dtype())) return tensor;
  const DType part = tensor.dtype() == DType::Complex64 ? DType::Float32 : DType::Float64;
  return tensor.view({part, {2 * tensor.elements()}});
}

double smallest_subnormal(DType dtype) {
  switch (dtype) {
    case DType::Float16: return 0x1p-24;
    case DType::BFloat16: return 0x1p-133;
    case DType::Float32: return 0x1p-149;
    default: return std::numeric_limits<double>::denorm_min();
  }
}

// The mean magnitude of the finite elements.
double typical_size(const Tensor& tensor) {
  double mean = 0;
  int64_t finite = 0;
  for (int64_t i = 0, count = tensor.elements(); i < count; ++i) {
    const double value = std::abs(tensor.get_float(i));
    if (std::isfinite(value)) mean += (value - mean) / static_cast<double>(++finite);
  }
  return mean;
}

bool floats_agree(double got, double expected, double tolerance, double floor) {
  if (std::isnan(got) || std::isnan(expected)) return std::isnan(got) && std::isnan(expected);
  if (tolerance == 0) return got == expected && std::signbit(got) == std::signbit(expected);
  if (std::isinf(got) || std::isinf(expected)) return got == expected;
  return std::abs(got - expected) <= tolerance * std::abs(expected) + floor;
}

Ints position_of(int64_t index, const Shape& shape) {
  Ints position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    position[axis] = index % shape[axis];
  return position;
}

// Visits the nodes of the graph and of the bodies in it.
void for_each_node(Graph graph, const std::function<void(Node)>& visit) {
  for (std::vector<Graph> pending{graph}; !pending.empty();) {
    const Graph next = pending.back();
    pending.pop_back();
    for (const Node node : next.nodes()) {
      visit(node);
      if (node.body()) pending.push_back(node.body());
    }
  }
}

}  // namespace

Tensor random_tensor(const Type& type, uint64_t seed, std::optional<Range> range) {
  Tensor tensor(type);
  const Tensor reals = as_reals(tensor);
  const bool floats = is_float(reals.dtype());
  const auto [low, high] = range.value_or(floats ? Range{-1, 1} : Range{0, 2});
  Generator generator(seed);
  for (int64_t i = 0, count = reals.elements(); i < count; ++i) {
    const double value = low + (high - low) * generator.next_unit();
    reals.set_float(i, floats ? value : std::floor(value));
  }
  return tensor;
}

Tensors random_inputs(Graph graph, uint64_t seed) {
  Tensors inputs;
  for (const Value input : graph.inputs())
    inputs.push_back(random_tensor(input.type(), seed * 1000003 + inputs.size()));
  return inputs;
}

void mix_in_special_values(const Tensor& tensor, uint64_t seed) {
  const Tensor reals = as_reals(tensor);
  if (!is_float(reals.dtype())) return;
  const double infinity = std::numeric_limits<double>::infinity();
  const std::array specials{std::nan(""), -0.0, infinity,
                            -infinity,    0.0,  smallest_subnormal(reals.dtype())};
  Generator generator(~seed);
  size_t next = seed;
  for (int64_t i = 0, count = reals.elements(); i < count; ++i) {
    if (generator.next() % 3 == 0) reals.set_float(i, specials.at(next++ % specials.size()));
  }
}

Tensor copy_of(const Tensor& tensor) {
  Tensor copy(tensor.type());
  std::copy_n(tensor.data<char>(), tensor.bytes(), copy.data<char>());
  return copy;
}

Tensors interpret(Graph graph, const Tensors& inputs, const NodeVisitor& visit) {
  struct Held {
    Tensor tensor;
    size_t uses_left;
  };
  std::unordered_map<Value, Held> live;
  const auto keep = [&](const Values& values, const Tensors& tensors) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i].use_count() > 0) live[values[i]] = {tensors.at(i), values[i].use_count()};
    }
  };
  const auto take = [&](const Values& values) {
    Tensors tensors;
    for (const Value value : values) {
      Held& held = live.at(value);
      tensors.push_back(held.tensor);
      if (--held.uses_left == 0) live.erase(value);
    }
    return tensors;
  };
  keep(graph.inputs(), inputs);
  for (const Node node : graph.nodes()) {
    const Tensors operands = take(node.inputs());
    const Tensors results = node.evaluate(operands);
    if (visit) visit(node, operands, results);
    keep(node.outputs(), results);
  }
  return take(graph.outputs());
}

double default_tolerance(DType dtype) {
  switch (dtype) {
    case DType::BFloat16: return 3e-2;
    case DType::Float16: return 4e-3;
    case DType::Float32:
    case DType::Complex64: return 1e-4;
    default: return 1e-10;
  }
}

double default_tolerance(Graph graph) {
  double loosest = default_tolerance(DType::Float64);
  for_each_node(graph, [&](Node node) {
    for (const Value value : node.outputs())
      loosest = std::max(loosest, default_tolerance(value.dtype()));
  });
  return loosest;
}

std::string difference(const Tensor& got, const Tensor& expected, double tolerance) {
  if (got.type() != expected.type()) return text("it is ", got.type(), ", not ", expected.type());
  const Tensor ours = as_reals(got);
  const Tensor theirs = as_reals(expected);
  const bool floats = is_float(theirs.dtype());
  const double floor =
      floats ? tolerance * typical_size(theirs) + smallest_subnormal(theirs.dtype()) : 0;
  const int64_t parts = is_complex(got.dtype()) ? 2 : 1;
  int64_t wrong = 0;
  int64_t first = 0;
  for (int64_t i = 0, count = theirs.elements(); i < count; ++i) {
    const bool agree = floats
                           ? floats_agree(ours.get_float(i), theirs.get_float(i), tolerance, floor)
                           : ours.get_int(i) == theirs.get_int(i);
    if (!agree && wrong++ == 0) first = i / parts;
  }
  if (wrong == 0) return {};
  return text(wrong, " of ", theirs.elements(), " numbers differ; the first, at ",
              position_of(first, got.shape()), ", is ", element_text(got, first), ", not ",
              element_text(expected, first));
}

std::string difference(Graph graph, const Tensors& got, const Tensors& expected, double tolerance) {
  for (size_t i = 0; i < graph.output_count(); ++i) {
    const std::string found = difference(got.at(i), expected.at(i), tolerance);
    if (!found.empty()) return text("output '", graph.output_name(i), "': ", found);
  }
  return {};
}

std::string difference_in_two_runs(const Program& program, const Tensors& inputs,
                                   const Tensors& expected, double tolerance) {
  const Graph plan = program.plan();
  std::string found = difference(plan, program.run(inputs), expected, tolerance);
  if (!found.empty()) return found;
  // This time the outputs start as rubbish, and updates happen in place.
  Tensors consumed = inputs;
  Tensors outputs;
  for (size_t i = 0; i < plan.output_count(); ++i) {
    const std::optional<size_t> updated = plan.output_updates(i);
    if (updated) consumed[*updated] = copy_of(inputs[*updated]);
    outputs.push_back(updated ? consumed[*updated] : random_tensor(plan.output(i).type(), ~i));
  }
  program.run(consumed, outputs);
  found = difference(plan, outputs, expected, tolerance);
  return found.empty() ? found : "in the second run, " + found;
}

size_t count_nodes(Graph graph, std::string_view op) {
  size_t count = 0;
  for_each_node(graph, [&](Node node) {
    count += op.empty() ? !node.body() && node.op() != "Constant" : node.op() == op;
  });
  return count;
}

void fuse_all(Graph graph) {
  Nodes members = graph.nodes();
  std::erase_if(members, [](Node node) { return node.op() == "Constant"; });
  if (!members.empty()) graph.fuse(members);
}

std::string element_text(const Tensor& tensor, int64_t index) {
  const DType dtype = tensor.dtype();
  if (is_complex(dtype)) {
    const Tensor reals = as_reals(tensor);
    return text('(', element_text(reals, 2 * index), ", ", element_text(reals, 2 * index + 1), ')');
  }
  if (dtype == DType::Bool) return tensor.get_int(index) != 0 ? "true" : "false";
  if (is_unsigned(dtype)) return text(static_cast<uint64_t>(tensor.get_int(index)));
  if (is_signed(dtype)) return text(tensor.get_int(index));
  std::array<char, 32> digits{};
  const double value = tensor.get_float(index);
  const auto end = dtype == DType::Float64
                       ? std::to_chars(digits.begin(), digits.end(), value)
                       : std::to_chars(digits.begin(), digits.end(), static_cast<float>(value));
  return {digits.data(), end.ptr};
}

}  // namespace fusewright::cli
