// Tests a rule for its author, by running both of its sides through the interpreter.
#pragma once

#include "rewrite/replacement.hpp"

namespace fusewright::core {

struct Verdict {
  bool passed = false;
  std::string report;  // It reads on from the rule's name.
};

Verdict check_rule(const Rule& rule, fw_host* host, Callback callback);

}  // namespace fusewright::core
