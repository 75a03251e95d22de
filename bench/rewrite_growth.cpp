// Times 100 rules over a seeded graph of N nodes and of ten times that: `rewrite_growth [N]`.
// Each rule's operator is common in the graph, so nearly every node is tried by a dozen rules.
#include <algorithm>
#include <chrono>
#include <fusewright/rewrite.hpp>
#include <fusewright/session.hpp>
#include <iostream>
#include <random>

namespace {
namespace fw = fusewright;

constexpr std::array kUnary{"Neg", "Abs", "Exp", "Tanh", "Sqrt"};
constexpr std::array kBinary{"Add", "Mul", "Sub", "Max"};

// 4 * 5 * 5 rules, each of which makes its match smaller. They are there to be matched, not true.
std::string hundred_rules() {
  std::string rules;
  for (const char* outer : kBinary) {
    for (const char* left : kUnary) {
      for (const char* right : kUnary) {
        rules +=
            fw::text("rule r", rules.size(), ": { inner = ", left, "(a); output ", outer,
                     "(inner, ", right, "(b: float[n])) } -> Min(a, b) where uses(inner) == 1\n");
      }
    }
  }
  return rules;
}

fw::OwnedGraph drawn_graph(const fw::Host& host, size_t nodes) {
  std::mt19937 random(1);
  fw::OwnedGraph graph(host.handle());
  fw::Values values{graph.add_input("x", {fw::DType::Float32, {8}})};
  while (values.size() <= nodes) {
    const fw::Value earlier =
        values[values.size() - 1 - random() % std::min<size_t>(values.size(), 50)];
    values.push_back(random() % 2 == 0
                         ? fw::apply(kUnary[random() % kUnary.size()], values.back())
                         : fw::apply(kBinary[random() % kBinary.size()], values.back(), earlier));
  }
  graph.add_output("y", values.back());
  return graph;
}

double least_seconds(const fw::Host& host, size_t nodes) {
  double least = 1e9;
  size_t fired = 0;
  for (int round = 0; round < 2; ++round) {
    const fw::OwnedGraph graph = drawn_graph(host, nodes);
    const auto start = std::chrono::steady_clock::now();
    fired = fw::Rules(hundred_rules()).apply(graph);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    least = std::min(least, taken.count());
  }
  std::cout << nodes << " nodes: " << least << " s, " << fired << " rewrites\n";
  return least;
}

}  // namespace

int main(int count, char** words) {
  const fw::Host host;
  const size_t nodes = count > 1 ? std::stoul(words[1]) : 100'000;
  const double small = least_seconds(host, nodes);
  const double large = least_seconds(host, 10 * nodes);
  std::cout << "ten times the nodes take " << large / small << " times as long\n";
}
