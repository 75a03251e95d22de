// Builds what a rule puts in the place of its match.
#pragma once

#include "rewrite/matcher.hpp"

struct fw_match {
  fusewright::core::Matcher& matcher;
  fusewright::Attrs variables;
};

namespace fusewright::core {

struct Callback {
  fw_replacer replace = nullptr;
  void* self = nullptr;
};

struct Replacement {
  Values values;        // One for each result; none if it was not built.
  std::string problem;  // Why not, unless the callback chose to leave the match alone.
};

// A replacement has the very types of the results. If it fails, the graph and its guards are as
// they were.
Replacement build_replacement(Matcher& matcher, Callback callback);

// Whether the rule is inexact for the element type of any value that it matched.
bool is_inexact_here(Matcher& matcher);

// Fails, with the place, unless the graph knows every operator of the rule and it can be applied.
void check_usable(const Rule& rule, Graph graph, Callback callback);

// Removes the node if nothing reads it, and then its producers likewise. Gives those removed.
Nodes remove_unread(Node node);

}  // namespace fusewright::core
