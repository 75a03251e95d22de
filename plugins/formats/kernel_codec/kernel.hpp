// A composite kernel as its JSON describes it, and the ways to text and to a graph.
#pragma once

#include <fusewright/build.hpp>

namespace fusewright::kernel_codec {

// One mention of a tensor. The format has no rank 0: a scalar has the shape [1].
struct Mention {
  std::string name;
  Type type;
  bool tiled = false;  // Stored as FRACTAL_NZ.
  Tensor value{};      // Of rank 0, for an inline constant.
};

using Mentions = std::vector<Mention>;

struct Op {
  std::string name;
  Mentions inputs;
  Mentions outputs;
  Attrs attrs{};
};

struct Kernel {
  std::string name{};
  Mentions inputs{};
  Mentions outputs{};
  std::vector<Op> ops{};
};

inline Type at_least_rank_one(Type type) {
  if (type.shape.empty()) type.shape.push_back(1);
  return type;
}

Kernel parse_kernel(std::string_view json);
// `process` is the intended target, which changes no result.
std::string print_kernel(const Kernel& kernel, const std::string& process);
std::string print_op(const Op& op, const std::string& process);

enum class Vocabulary {
  Format,   // Only the ops of the file format.
  AnyKnown  // Also every primitive and operator that the host knows, by its own name.
};

struct Result {
  std::string name;
  Value value;
  std::optional<size_t> updates{};  // The position of the input that it overwrites.
};

// Adds the kernel's ops to `graph`, checking each declared type against the inferred one. Gives
// the outputs that are not placeholders, and then the final value of each overwritten input.
std::vector<Result> import_kernel(const Kernel& kernel, Graph graph, const Values& inputs,
                                  Vocabulary vocabulary);

}  // namespace fusewright::kernel_codec
