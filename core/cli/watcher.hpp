// Watches a compilation for the debugging flags, and shows progress on a terminal.
#pragma once

#include <chrono>
#include <fusewright/session.hpp>

#include "cli/commands.hpp"
#include "common/spelling.hpp"

namespace fusewright::cli {

class Stopwatch {
public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// "PASS: applied: REASON" or "PASS: refused: REASON".
std::string remark_text(std::string_view pass, const Decision& decision);

class Watcher : public Observer {
public:
  explicit Watcher(const Flags& flags) : flags_(flags), unseen_(flags.print_after) {}
  ~Watcher() override { show_progress({}); }

  void before_pass(std::string_view pass, Graph graph) override;
  void after_pass(std::string_view pass, Graph graph, bool changed, double seconds) override;
  void remark(std::string_view pass, Node node, const Decision& decision) override;
  // Prints what was collected. Fails if --print-after named a pass that never ran.
  void finish();

private:
  void show_progress(const std::string& activity);
  void dump(std::string_view pass, Graph graph) const;

  const Flags& flags_;
  Stopwatch stopwatch_;
  bool progress_shown_ = false;
  core::Names unseen_;
  core::Names passes_;
  std::vector<core::Names> rows_;
};

}  // namespace fusewright::cli
