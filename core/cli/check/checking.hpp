// Seeded inputs, the interpreter, and comparing results with it.
#pragma once

#include <functional>
#include <fusewright/session.hpp>

namespace fusewright::cli {

struct Range {
  double low = 0;
  double high = 0;
};

// Uniform in the range: by default [-1, 1) for floats, and 0 or 1 for the other types.
Tensor random_tensor(const Type& type, uint64_t seed, std::optional<Range> range = {});
Tensors random_inputs(Graph graph, uint64_t seed = 0);
// Turns about a third of a float tensor into NaN, infinities, zeros and subnormals.
void mix_in_special_values(const Tensor& tensor, uint64_t seed);
Tensor copy_of(const Tensor& tensor);

using NodeVisitor = std::function<void(Node, const Tensors& operands, const Tensors& results)>;

// The graph's outputs by the reference semantics, with no pass and no backend.
Tensors interpret(Graph graph, const Tensors& inputs, const NodeVisitor& visit = {});

double default_tolerance(DType dtype);
// That of the least precise float type in the graph.
double default_tolerance(Graph graph);

// Empty if they agree, else how they differ. The tolerance is relative to the expected value plus
// the tensor's typical size; 0 asks for the same bits, except in a NaN. Integers must be equal.
std::string difference(const Tensor& got, const Tensor& expected, double tolerance);
// The same for the outputs of a graph, naming the first that differs.
std::string difference(Graph graph, const Tensors& got, const Tensors& expected, double tolerance);
// Runs twice, since an accumulator that is not cleared shows only the second time.
std::string difference_in_two_runs(const Program& program, const Tensors& inputs,
                                   const Tensors& expected, double tolerance);

// Nodes of that operator, those in bodies included. With none, all but Fused and Constant.
size_t count_nodes(Graph graph, std::string_view op = {});

// Makes the whole graph one kernel, unless it computes nothing.
void fuse_all(Graph graph);

// One element, for reading.
std::string element_text(const Tensor& tensor, int64_t index);

}  // namespace fusewright::cli
