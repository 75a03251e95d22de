// The files of cases/. Each names the schedule that it is there for, in a line "# Schedule: ...".
#pragma once

#include <set>

#include "support.hpp"

namespace fusewright::test {

using Settings = std::vector<std::pair<std::string, std::string>>;

std::set<std::string> names_in(const std::string& folder, std::string_view extension);
OwnedGraph graph_of(const std::string& name);
// What follows "# LABEL: " in that case, if anything does.
std::string remark_in(const std::string& name, const std::string& label);

Pipeline emulated(const Settings& settings = {});
// One fact of each kernel.
std::string all_of(const Program& program, const char* fact);
bool has(const std::string& whole, const char* part);

struct Counted {
  std::string schedule;
  std::string code;
  int64_t global_bytes;
  int64_t bank_conflicts;
};
// Checks one run against the interpreter, and counts its accesses.
Counted counted(Graph graph, Settings settings = {});

// For a compiler that first edits the source by the sed script `edit`.
Settings edited(const Scratch& scratch, const std::string& edit);
::testing::AssertionResult is_right_after(const std::string& edit, const std::string& name);

}  // namespace fusewright::test
