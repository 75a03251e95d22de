// Graphs, nodes and values as Python holds them: handles that know whether they are still valid.
#pragma once

#include "interpreter.hpp"

namespace fusewright::python {

// The life of a graph and its parts: as long as Python refers to them, if the graph is its own;
// or until the pass or recipe that borrowed the graph returns.
struct Lease {
  OwnedGraph owned;
  bool expired = false;
};

template <class Handle>
class Held {
public:
  Held(std::shared_ptr<Lease> lease, Handle handle) : lease_(std::move(lease)), handle_(handle) {}

  Handle get() const {
    if (lease_->expired) fail("this object belongs to a pass or a recipe that has returned");
    return handle_;
  }
  bool expired() const { return lease_->expired; }

  // Another part of the same graph.
  template <class Part>
  Held<Part> hold(Part part) const {
    return {lease_, part};
  }
  template <class Part>
  std::vector<Held<Part>> hold(const std::vector<Part>& parts) const {
    std::vector<Held<Part>> held;
    held.reserve(parts.size());
    for (const Part& part : parts) held.push_back(hold(part));
    return held;
  }
  template <class Part>
  std::optional<Held<Part>> hold_if_any(Part part) const {
    return part ? std::optional(hold(part)) : std::nullopt;
  }

  bool same_as(const Held& other) const {
    return lease_ == other.lease_ && handle_ == other.handle_;
  }
  size_t hash() const { return std::hash<const void*>()(handle_.handle()); }

private:
  std::shared_ptr<Lease> lease_;
  Handle handle_;
};

using HeldGraph = Held<Graph>;
using HeldNode = Held<Node>;
using HeldValue = Held<Value>;
using HeldNodes = std::vector<HeldNode>;

inline HeldGraph hold_owned(OwnedGraph graph) {
  const Graph handle = graph;
  return {std::make_shared<Lease>(std::move(graph)), handle};
}

template <class Handle>
std::vector<Handle> get_all(const std::vector<Held<Handle>>& held) {
  std::vector<Handle> handles;
  handles.reserve(held.size());
  for (const Held<Handle>& each : held) handles.push_back(each.get());
  return handles;
}

}  // namespace fusewright::python
