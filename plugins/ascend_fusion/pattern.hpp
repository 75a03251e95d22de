// Patterns: chains of operators, producer first. docs/plugins/ascend_fusion.md has the notation.
#pragma once

#include "base.hpp"

namespace fusewright::ascend_fusion {

struct Range {
  int64_t least = 0;
  int64_t most = INT64_MAX;

  bool holds(int64_t count) const { return count >= least && count <= most; }
};

// One place in a chain, filled by a run of nodes.
struct Link {
  std::vector<std::string> kinds;  // Operator names or fusion types; any of them will do.
  std::vector<std::string> excluded{};
  Range operands{};
  Range results{};
  Range uses{};
  Range repeats{1, 1};
  // The operands through which the chain may arrive, in the order tried. If empty: operand 0, and
  // then the others of an operator that commutes.
  Ints via{};
  // Operands that a node must make.
  Ints computed{};
};

struct Pattern {
  std::vector<Link> links;
  Range size{2, INT64_MAX};
  bool from_the_end = false;
};

// Fails with the cause, for text that is no pattern.
Pattern parse_pattern(std::string_view source);

// Labels each match whose tiles fit the UB.
void label_matches(Graph graph, PassContext context, const Pattern& pattern);

}  // namespace fusewright::ascend_fusion
