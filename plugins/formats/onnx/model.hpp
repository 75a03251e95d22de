// An ONNX model as plain values: read and checked once, then shared by all its specialisations.
#pragma once

#include <unistd.h>

#include <fusewright/format.hpp>
#include <map>
#include <set>

namespace fusewright::onnx {

struct Statement;
class Call;
struct Results;

using Converter = Results (*)(Call& call);

struct Initializer {
  std::string name;
  Tensor value;  // None if its element type is not supported.
};

// The model's graph, a subgraph of If or Loop, or the inside of a function.
struct Body {
  std::string role;  // For a subgraph, the attribute that holds it.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Port> declared;  // The types that a subgraph states for its outputs.
  std::vector<Initializer> initializers;
  std::vector<Statement> statements;  // Producers first.
  std::set<std::string> unsupported_types;
};

// An attribute inside a function that takes its value from an attribute of the call.
struct AttributeReference {
  std::string name;
  std::string source;
};

// One ONNX node. An empty input or output name stands for one that is left out.
struct Statement {
  std::string name;
  std::string domain;  // Empty for ONNX's own operators.
  std::string op;
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attrs attrs;
  std::vector<AttributeReference> references;
  std::vector<Body> subgraphs;
  // Only in the parts of a script.
  int64_t opset = 0;          // That of the function that it came from.
  Converter stage = nullptr;  // In place of the operator's own, for a piece of a recurrent layer.

  std::string qualified_op() const { return domain.empty() ? op : domain + '.' + op; }
  std::string label() const { return text("node '", name, "' (", qualified_op(), ")"); }
};

struct Function {
  Body body;
  Attrs defaults;
  int64_t opset = 0;
};

// A function's domain, name and overload.
using FunctionKey = std::array<std::string, 3>;

inline int64_t fresh_entropy() {
  int64_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) fail("the system gives no random numbers");
  return bits;
}

struct Model {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Body body;
  int64_t opset = 0;  // Of ONNX's own operators; 0 if the model uses none.
  std::map<FunctionKey, Function> functions;
  // For random operators that state no seed. Each opening of a model has its own.
  int64_t entropy = fresh_entropy();

  const Function* callee(const Statement& statement) const {
    if (functions.empty()) return nullptr;
    const auto found = functions.find({statement.domain, statement.op, statement.overload});
    return found == functions.end() ? nullptr : &found->second;
  }
};

// Runs `action`, and puts `where()` in front of the message of any Error.
template <class Where, class Action>
auto within(const Where& where, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    const bool ours = error.kind() == ErrorKind::Internal;
    throw Error(ours ? ErrorKind::Internal : ErrorKind::Input, text(where(), ": ", error.what()));
  }
}

}  // namespace fusewright::onnx
