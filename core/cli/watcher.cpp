#include "cli/watcher.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "cli/check/checking.hpp"
#include "cli/signals.hpp"
#include "cli/summary.hpp"
#include "common/files.hpp"

namespace fusewright::cli {
namespace {

constexpr double kQuietSeconds = 0.3;
constexpr size_t kManyKernels = 50;

core::Names table_row(const std::string& pass, const std::string& time, Graph graph) {
  return {pass, time, text(count_nodes(graph)), text(count_nodes(graph, "Fused"))};
}

}  // namespace

std::string remark_text(std::string_view pass, const Decision& decision) {
  return text(pass, decision ? ": applied: " : ": refused: ", decision.reason);
}

void Watcher::before_pass(std::string_view pass, Graph graph) {
  if (passes_.empty()) {
    dump("input", graph);
    if (flags_.time_passes) rows_.push_back(table_row("(input)", "", graph));
  }
  passes_.emplace_back(pass);
  set_activity(text("in pass '", pass, "'"));
  if (stopwatch_.seconds() > kQuietSeconds) show_progress(text("pass ", pass));
}

void Watcher::after_pass(std::string_view pass, Graph graph, bool changed, double seconds) {
  show_progress({});
  if (flags_.time_passes) {
    rows_.push_back(table_row(std::string(pass), seconds_text(seconds), graph));
    if (!changed) rows_.back().emplace_back("unchanged");
  }
  if (changed) dump(pass, graph);
  if (std::ranges::count(flags_.print_after, pass) > 0 ||
      (changed && std::ranges::count(flags_.print_after, "all") > 0))
    say(text("# After ", pass, '\n', graph.print(true)));
  std::erase(unseen_, pass);
  if (pass != "legalize") return;
  set_activity("while the backend compiled");
  const size_t kernels = graph.nodes("Fused").size();
  if (stopwatch_.seconds() > kQuietSeconds || kernels > kManyKernels)
    show_progress("generating " + plural(kernels, "kernel"));
}

void Watcher::remark(std::string_view pass, Node node, const Decision& decision) {
  if (!flags_.remarks) return;
  show_progress({});
  std::string place;
  if (node) place = text(" [", node.op(), node.sources().empty() ? "" : " ", sources_of(node), ']');
  warn(core::printable(remark_text(pass, decision) + place));
}

void Watcher::finish() {
  show_progress({});
  if (flags_.time_passes) {
    rows_.insert(rows_.begin(), {"pass", "time", "nodes", "fused"});
    warn(table("<>>><", rows_));
  }
  std::erase(unseen_, "all");
  if (!unseen_.empty())
    fail("--print-after: no pass named '", unseen_[0], "' ran",
         core::suggestion(unseen_[0], passes_));
}

void Watcher::show_progress(const std::string& activity) {
  if ((activity.empty() && !progress_shown_) || ::isatty(STDERR_FILENO) == 0) return;
  progress_shown_ = !activity.empty();
  std::fprintf(stderr, "\r\033[K%s%s", progress_shown_ ? "compiling: " : "", activity.c_str());
}

void Watcher::dump(std::string_view pass, Graph graph) const {
  if (flags_.dump.empty()) return;
  const DeferInterrupts interrupts;
  core::StagedFiles files(flags_.dump);
  files.append(fmt::format("{:02}-{}.fwir", passes_.size(), pass), graph.print(true));
  files.commit();
}

}  // namespace fusewright::cli
