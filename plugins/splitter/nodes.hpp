// Small facts about nodes that the passes of this plugin share.
#pragma once

#include <algorithm>
#include <fusewright/plugin.hpp>

#include "common/hinted.hpp"
#include "common/merge_test.hpp"

namespace splitter {

namespace fw = fusewright;

// A value for each node of one graph, which starts as T().
template <class T>
class NodeTable {
public:
  T& operator[](fw::Node node) {
    const uint64_t id = node.id();
    if (id >= entries_.size()) entries_.resize(2 * id + 1);
    return entries_[id];
  }
  T get(fw::Node node) const {
    const uint64_t id = node.id();
    return id < entries_.size() ? entries_[id] : T();
  }

private:
  std::vector<T> entries_;
};

// The region that each node was in before splitting, counted from 1; 0 for none.
using Regions = NodeTable<int>;

inline bool is_constant(fw::Node node) {
  return node.op_class() == fw::OpClass::Source && node.op() == "Constant";
}

inline bool is_constant(fw::Value value) {
  const auto producer = value.producer();
  return producer && is_constant(*producer);
}

inline bool is_reshape(fw::Node node) {
  return node.op_class() == fw::OpClass::Movement && node.op() == "Reshape";
}

// Movement that only changes how one operand is indexed.
inline bool is_view(fw::Node node) {
  if (node.op_class() != fw::OpClass::Movement) return false;
  const std::string_view op = node.op();
  return op == "Reshape" || op == "Transpose" || op == "Slice" || op == "Broadcast";
}

inline bool is_pinned(fw::Node node) { return node.labels().get_bool("skip", false); }

// What a node counts towards `max_nodes`. Each operand of a wide Concat needs code of its own.
inline int64_t weight_of(fw::Node node) {
  return std::max<int64_t>(1, static_cast<int64_t>(node.input_count()) - 2);
}

inline int64_t positive_option(fw::PassContext context, const char* name) {
  const int64_t value = context.options().get_int(name);
  if (value < 1) fw::fail("option '", name, "' must be at least 1, not ", value);
  return value;
}

namespace merge_test = fw::merge_test;
using merge_test::microseconds;

}  // namespace splitter
