// Part of step 1: rewrites attention so that one stage can run it without storing its scores.
//
// The copy holds stand-ins, which mean what Marks says and not what their operators do:
//
//     dots = MatMul(q, Transpose(k))     computed block by block, and never stored
//     y = MatMul(scores, v)              the softmax is part of it
//     peak = Slice(y)                    each row's largest score, if anything reads it
#pragma once

#include <unordered_map>

#include "lowering/build/rules.hpp"

namespace fusewright::lowering {

class Attentions {
public:
  Attentions(const Nodes& nodes, const Rules& rules);

  bool empty() const { return forms_.empty(); }
  // Such a MatMul is to be copied as it is.
  bool holds(Node node) const { return products_.contains(node); }
  // `copies` gives each value's copy, in a graph that has its outputs.
  void rewrite(const std::unordered_map<Value, Value>& copies, Marks& marks) const;

private:
  std::vector<AttentionForm> forms_;
  std::unordered_set<Node> products_;
};

}  // namespace fusewright::lowering
