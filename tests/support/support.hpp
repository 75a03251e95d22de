// Helpers for tests written in C++. tests/README.md shows them in use.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <fusewright/session.hpp>

namespace fusewright::test {

// Finds the built plugins, and those of fusewright_add_test_plugin.
const Host& host();

// The first line, which gives the format's version, may be left out.
OwnedGraph parse(std::string_view fwir);

// From YAML text, such as "passes: [cluster]". The backend is `reference` unless it names one.
Pipeline pipeline(const std::string& yaml);

// Floats in [-1, 1), and integers of 0 or 1.
Tensor random_tensor(const Type& type, uint64_t seed = 0);
Tensors random_inputs(Graph graph, uint64_t seed = 0);
Tensor tensor_of(const Type& type, const std::vector<double>& values);
std::vector<double> values_of(const Tensor& tensor);

// The graph's outputs by the reference semantics, with no pass and no backend.
Tensors interpret(Graph graph, const Tensors& inputs);

// Equal types, and values within `tolerance`, which is relative to the expected value plus the
// tensor's typical size. The default suits the element type; 0 asks for the same bits, except in a
// NaN. Integers are always compared exactly.
::testing::AssertionResult close(const Tensors& got, const Tensors& expected,
                                 std::optional<double> tolerance = {});

// Compiles the graph, runs it twice on random inputs, and compares with the interpreter.
::testing::AssertionResult matches_interpreter(const Pipeline& pipeline, Graph graph,
                                               std::optional<double> tolerance = {});

// Nodes of that operator, those in the bodies of Fused nodes included.
size_t count(Graph graph, std::string_view op);

// Whether `action` throws an Error whose message holds `words`.
::testing::AssertionResult fails_with(const std::function<void()>& action, std::string_view words);

// An empty folder that is removed with this object.
class Scratch {
public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string path(const std::string& name = {}) const;
  // Makes the file, with the folders above it, and gives its path.
  std::string write(const std::string& name, std::string_view bytes) const;
  std::string read(const std::string& name) const;

private:
  std::string folder_;
};

}  // namespace fusewright::test
