// Cycle-safe grouping, against a brute-force model and at scale.
#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "support.hpp"

namespace fusewright::test {
namespace {

using Ids = std::set<uint64_t>;

// Knows each node's group by its id, and searches the whole graph for every answer.
class SlowGroups {
public:
  explicit SlowGroups(const Nodes& nodes) : group_(nodes.size()) {
    std::iota(group_.begin(), group_.end(), 0);
    for (const Node node : nodes) {
      for (const Value operand : node.inputs()) {
        if (operand.producer()) edges_.emplace_back(operand.producer()->id(), node.id());
      }
    }
  }

  Ids groups_of(const Nodes& nodes) const {
    Ids groups;
    for (const Node node : nodes) groups.insert(group_[node.id()]);
    return groups;
  }

  Ids neighbours(const Ids& groups, bool forward) const {
    Ids found;
    for (auto [from, to] : edges_) {
      if (!forward) std::swap(from, to);
      if (groups.contains(group_[from]) && !groups.contains(group_[to])) found.insert(group_[to]);
    }
    return found;
  }

  bool merge(const Nodes& nodes) {
    const Ids chosen = groups_of(nodes);
    for (Ids reached = neighbours(chosen, true), more = reached; !more.empty();) {
      more = neighbours(reached, true);
      for (const uint64_t group : more) {
        if (chosen.contains(group)) return false;
        reached.insert(group);
      }
    }
    for (uint64_t& group : group_) group = chosen.contains(group) ? *chosen.begin() : group;
    return true;
  }

  size_t size(Node node) const { return std::ranges::count(group_, group_[node.id()]); }

private:
  std::vector<uint64_t> group_;
  std::vector<std::pair<uint64_t, uint64_t>> edges_;
};

void expect_same_group(const Groups& groups, const SlowGroups& slow, Node node) {
  const Ids own = slow.groups_of({node});
  const Nodes members = groups.members(node);
  EXPECT_EQ(slow.groups_of(members), own);
  EXPECT_EQ(members.size(), slow.size(node));
  EXPECT_TRUE(std::ranges::is_sorted(members, {}, &Node::id));
  for (const bool forward : {true, false}) {
    const Nodes found = forward ? groups.consumers(node) : groups.producers(node);
    EXPECT_EQ(slow.groups_of(found), slow.neighbours(own, forward));
    EXPECT_EQ(slow.groups_of(found).size(), found.size());
    for (const Node leader : found) EXPECT_EQ(groups.leader(leader), leader);
  }
}

TEST(Groups, AgreeWithBruteForce) {
  std::array<int, 2> outcomes{};
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    const OwnedGraph graph = parse("input x: int8[]");
    Values values(1 + seed % 20, graph.input(0));
    const auto any_value = [&] { return values[random() % values.size()]; };
    for (int i = 0; i < 30; ++i) values.push_back(graph.add("Add", {any_value(), any_value()}));
    const Nodes nodes = graph.nodes();
    Groups groups(graph);
    SlowGroups slow(nodes);
    for (int step = 0; step < 40; ++step) {
      Nodes chosen(2 + random() % 5 / 4);
      for (Node& node : chosen) node = nodes[random() % nodes.size()];
      const bool expected = slow.merge(chosen);
      ASSERT_EQ(groups.can_merge(chosen), expected) << "seed " << seed << ", step " << step;
      ASSERT_EQ(groups.merge(chosen), expected);
      expect_same_group(groups, slow, chosen[0]);
      ++outcomes[expected ? 1 : 0];
    }
  }
  EXPECT_GT(std::min(outcomes[0], outcomes[1]), 500);
}

TEST(Groups, LeaveOutConstantsAndLaterNodes) {
  const OwnedGraph graph = parse("c = Constant() {value: int8[] (1)}\na = Neg(c)\nb = Abs(c)");
  const Nodes nodes = graph.nodes();
  Groups groups(graph);
  const Node later = *apply("Neg", nodes[1].output()).producer();
  EXPECT_FALSE(groups.leader(nodes[0]));
  EXPECT_FALSE(groups.leader(later));
  EXPECT_TRUE(groups.producers(nodes[1]).empty());
  EXPECT_FALSE(groups.merge({nodes[1], later}));
  EXPECT_TRUE(groups.merge(nodes));
  EXPECT_EQ(groups.size(nodes[1]), 2U);
}

// A hub feeds 100,000 nodes, which one node joins. Quadratic work would not end in good time.
TEST(Groups, GrowAcrossAWideFanFromEitherEnd) {
  const OwnedGraph graph = parse("input x: int8[1]\nhub = Neg(x)");
  const Node hub = graph.nodes()[0];
  Values fan(100000);
  for (Value& value : fan) value = apply("Abs", hub.output());
  const Node join = graph.add_node("Concat", fan, {{"axis", 0}});
  Groups groups(graph);
  for (size_t i = 0; i < fan.size(); ++i) {
    ASSERT_FALSE(groups.can_merge({hub, join}));
    ASSERT_TRUE(groups.merge({i % 2 == 0 ? hub : join, *fan[i * 7919 % fan.size()].producer()}));
  }
  EXPECT_EQ(groups.consumers(hub), Nodes{groups.leader(join)});
  EXPECT_TRUE(groups.merge({hub, join}));
  EXPECT_EQ(groups.size(hub), fan.size() + 2);
}

TEST(Groups, GrowAlongALongLadder) {
  const OwnedGraph graph = parse("input x: int8[]\nfirst = Neg(x)");
  Value rung = graph.nodes()[0].output();
  for (int i = 0; i < 33333; ++i) rung = graph.add("Max", {apply("Abs", rung), -rung});
  const Nodes nodes = graph.nodes();
  Groups groups(graph);
  for (size_t i = 1; i < nodes.size(); i += 3) {
    ASSERT_FALSE(groups.merge({nodes[0], nodes[i + 2]}));
    for (const size_t step : {1, 0, 2}) ASSERT_TRUE(groups.merge({nodes[0], nodes[i + step]}));
  }
  EXPECT_EQ(groups.members(nodes[0]), nodes);
}

}  // namespace
}  // namespace fusewright::test
