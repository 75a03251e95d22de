// Turns modules into object files, and object files into functions. Everything is thread-safe.
#pragma once

#include <memory>
#include <string>

#include "jit/machine.hpp"
#include "runtime/code.hpp"

namespace fusewright::cpu {

class Builder;
class Compiler;

class Jit {
public:
  explicit Jit(Machine machine);

  const Machine& machine() const { return machine_; }

  // These verify and optimise the builder's module in place, so each module gets one call.
  // `compile` gives an object file.
  std::string compile(Builder& builder) const;
  std::string assembly(Builder& builder) const;

  std::shared_ptr<Code> load(const std::string& object) const;

private:
  Machine machine_;
  std::shared_ptr<Compiler> compiler_;
};

}  // namespace fusewright::cpu
