// Turns modules into object files, and object files into functions. Everything is thread-safe.
#pragma once

#include <memory>
#include <string>

#include "jit/machine.hpp"

namespace fusewright::cpu {

class Builder;
class Compiler;
class Linker;

// A loaded object. Its symbols are its own, and its memory goes with it. It may outlive its Jit.
class Code {
public:
  virtual ~Code() = default;
  virtual void* function(const std::string& name) const = 0;
};

class Jit {
public:
  explicit Jit(Machine machine);

  const Machine& machine() const { return machine_; }

  // Lets code that is loaded from now on call `symbol`.
  void define(const std::string& symbol, void* address);

  // These verify and optimise the builder's module in place, so each module gets one call.
  // `compile` gives an object file.
  std::string compile(Builder& builder) const;
  std::string assembly(Builder& builder) const;

  std::shared_ptr<Code> load(const std::string& object);

private:
  Machine machine_;
  std::shared_ptr<Compiler> compiler_;
  std::shared_ptr<Linker> linker_;
};

}  // namespace fusewright::cpu
