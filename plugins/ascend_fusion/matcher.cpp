// The one matcher. It walks from a chain's last node towards its producers, and never backtracks.
#include <algorithm>

#include "pattern.hpp"

namespace fusewright::ascend_fusion {
namespace {

std::optional<Node> computing_node(const Operator& reader, int64_t operand) {
  if (operand >= std::ssize(reader.operands) || !reader.operands[operand]) return std::nullopt;
  const std::optional<Node> producer = reader.operands[operand].producer();
  return producer && producer->op() != "Constant" ? producer : std::nullopt;
}

bool fills(Node node, const Link& link) {
  if (!may_fuse(node) || is_claimed(node)) return false;
  const Operator op = describe(node);
  const auto names_it = [&](const std::string& kind) {
    return kind == op.name || kind == op.fusion_type;
  };
  const auto is_computed = [&](int64_t operand) { return computing_node(op, operand).has_value(); };
  return std::ranges::any_of(link.kinds, names_it) &&
         std::ranges::none_of(link.excluded, names_it) &&
         link.operands.holds(std::ssize(op.operands)) &&
         link.results.holds(static_cast<int64_t>(node.output_count())) &&
         link.uses.holds(total_uses(node)) && std::ranges::all_of(link.computed, is_computed);
}

std::optional<Node> step_back(Node reader, const Link& reader_link, const Link& wanted) {
  const Operator op = describe(reader);
  Ints ways = reader_link.via;
  if (ways.empty()) {
    for (int64_t i = 0; i < (op.commutes ? std::ssize(op.operands) : 1); ++i) ways.push_back(i);
  }
  for (const int64_t operand : ways) {
    const std::optional<Node> producer = computing_node(op, operand);
    if (producer && fills(*producer, wanted)) return producer;
  }
  return std::nullopt;
}

// The members, producers first; or none.
Nodes match(Node anchor, const Pattern& pattern) {
  const Link* reached = &pattern.links.back();
  if (!fills(anchor, *reached)) return {};
  Nodes members{anchor};
  for (auto link = pattern.links.rbegin() + 1; link != pattern.links.rend(); ++link) {
    int64_t count = 0;
    for (; count < link->repeats.most && std::ssize(members) < pattern.size.most; ++count) {
      const std::optional<Node> producer = step_back(members.back(), *reached, *link);
      if (!producer) break;
      members.push_back(*producer);
      reached = &*link;
    }
    if (count < link->repeats.least) return {};
  }
  if (!pattern.size.holds(std::ssize(members))) return {};
  std::ranges::reverse(members);
  return members;
}

}  // namespace

void label_matches(Graph graph, PassContext context, const Pattern& pattern) {
  Nodes anchors = graph.nodes();
  if (pattern.from_the_end) std::ranges::reverse(anchors);
  for (const Node anchor : anchors) {
    const Nodes members = match(anchor, pattern);
    if (members.empty()) continue;
    const Decision fits = price_expanded(context, members).possible;
    if (fits) claim(graph, members);
    context.remark(anchor, fits ? allow("labelled a chain of ", members.size())
                                : refuse("the chain matches, but ", fits.reason));
  }
}

}  // namespace fusewright::ascend_fusion
