// Applies tables of small rules to a graph and to the bodies of its Fused nodes.
#pragma once

#include <unordered_map>

#include "query.hpp"

namespace fusewright::simplify {

// Counts uses as they will be once the nodes that rules have replaced are swept away.
class LiveUses {
public:
  size_t count(Value value) const;
  void replace(Value from, Value to);

private:
  std::unordered_map<Value, size_t> dead_;
};

// The value that a rule may replace.
struct Site {
  Node node;
  Value result;
  const LiveUses& uses;

  Value operand(size_t index) const { return node.input(index); }
  DType dtype() const { return result.dtype(); }
  bool is(std::string_view op) const { return node.op() == op; }
  // A rank-0 constant of the result's element type.
  Value number(double value) const { return scalar_like(result, value); }
  // As made_by, but only if nothing else reads `value`, so that its producer will go.
  Node only_from(Value value, std::string_view ops) const {
    return uses.count(value) == 1 ? made_by(value, ops) : Node();
  }
};

// Where a rule runs without `fast_math`. With it, every rule runs.
enum class Holds { Always, ForIntegers, Never };

struct Rule {
  std::string_view name;
  std::string_view ops;  // Space-separated; empty for every primitive.
  Holds holds;
  // Gives the replacement, which is broadcast to the result's shape; or null, having added no node.
  // With no function, the rule is that of identities.rules.
  Value (*rewrite)(const Site& site);
};

using Rules = std::vector<Rule>;

// Rewrites until no rule applies. Where several do, the first in the table wins.
void apply_rules(Graph graph, PassContext context, const Rules& rules);

// Tries `rewrite(a, b)` on the two operands, then on the two swapped.
template <class Rewrite>
Value either_order(const Site& site, const Rewrite& rewrite) {
  const Value result = rewrite(site.operand(0), site.operand(1));
  return result ? result : rewrite(site.operand(1), site.operand(0));
}

Rules folding_rules();
Rules movement_rules();
Rules exact_rules();
Rules power_rules();
Rules fast_math_rules();
Rules conv_rules();
Rules cast_order_rules();
Rules axis_rules();
Rules reduction_precision_rules();

}  // namespace fusewright::simplify
