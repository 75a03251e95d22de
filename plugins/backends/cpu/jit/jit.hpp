// Turns modules into object files, and object files into functions. Everything is thread-safe.
#pragma once

#include <memory>
#include <string>

#include "jit/machine.hpp"
#include "jit/object_cache.hpp"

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
  // An empty `cache_directory` turns the disk cache off.
  Jit(Machine machine, std::string cache_directory);

  const Machine& machine() const { return machine_; }
  const ObjectCache& cache() const { return cache_; }

  // Lets code that is loaded from now on call `symbol`.
  void define(const std::string& symbol, void* address);

  // These verify and optimise the builder's module in place, so each module gets one call.
  // `compile` gives an object file, from the disk cache if that has seen the same module.
  std::string compile(Builder& builder) const;
  std::string assembly(Builder& builder) const;
  // For a caller that keeps objects in cache() under keys of its own.
  std::string compile_uncached(Builder& builder) const;

  std::shared_ptr<Code> load(const std::string& object);

private:
  Machine machine_;
  ObjectCache cache_;
  std::shared_ptr<Compiler> compiler_;
  std::shared_ptr<Linker> linker_;
};

}  // namespace fusewright::cpu
