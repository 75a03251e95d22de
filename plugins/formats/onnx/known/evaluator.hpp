// Computing the values that decide shapes and branches while the graph is built.
//
// It interprets the primitives behind a value, and only those. An element that depends on symbols
// keeps its formula as far as one exists; where none does, what it depends on is pinned.
#pragma once

#include <fusewright/format.hpp>
#include <unordered_map>

#include "known/ratio.hpp"

namespace fusewright::onnx {

// A tensor at the hints, and the formula of each element that has one.
struct Contents {
  Tensor hints;
  std::vector<std::optional<Ratio>> formulas{};  // Empty if all elements are numbers.

  std::optional<Ratio> formula(int64_t index) const {
    return formulas.empty() ? std::nullopt : formulas[index];
  }
  const Tensor& pinned() const;
};

class Evaluator {
public:
  explicit Evaluator(Request request) : request_(request) {}

  void add_input(Value input, size_t port) { ports_.emplace(input, port); }
  // The graph then serves only these contents.
  Tensor numbers(Value value) { return contents(value).pinned(); }
  // For a value of an integer type.
  Extents extents(Value value);
  // For a value that depends on no input. It keeps nothing, and spends none of the limit.
  Tensor table(Value value) const { return Evaluator(request_).numbers(value); }

private:
  const Contents& contents(Value value);
  Contents given(Value input) const;
  void evaluate(Node node);
  void spend(Node node);

  Request request_;
  std::unordered_map<Value, size_t> ports_;
  std::unordered_map<Value, Contents> known_;
  int64_t evaluated_elements_ = 0;
};

}  // namespace fusewright::onnx
