// The command `explain`.
#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>

#include "cli/check/checking.hpp"
#include "cli/commands/timing.hpp"
#include "cli/explain/explanation.hpp"
#include "cli/job.hpp"
#include "cli/summary.hpp"
#include "common/files.hpp"

namespace fusewright::cli {
namespace {

constexpr size_t kLongestLayer = 256;
constexpr size_t kKernelsListed = 40;
constexpr size_t kGuardsListed = 20;

// Nodes do not outlive a pass, so a remark finds its kernel by what the node was.
core::Names marks_of(Node node) {
  if (node.body()) node = node.body().output(0).producer().value_or(node);
  if (fw_node_source_count(node.handle()) == 0) return {};
  const std::string source = fw_node_source(node.handle(), 0);
  return {text(source, '\n', node.op(), node.output().hinted_type()), source};
}

class RemarkCollector : public Watcher {
public:
  using Watcher::Watcher;

  void remark(std::string_view pass, Node node, const Decision& decision) override {
    Watcher::remark(pass, node, decision);
    if (decision.reason.empty()) return;
    if (!node) return general_.push_back({std::string(pass), decision.reason});
    remarks_.push_back({marks_of(node), {decision.allowed, text(pass, ": ", decision.reason)}});
  }

  void hand_out(Explanation& explanation) const {
    std::set<std::string> pins;  // Those are listed with the guards.
    for (const ExtentGuard& guard : explanation.plan.guards())
      pins.insert(text(guard.asker, " pinned ", guard.condition));
    for (const auto& [pass, reason] : general_) {
      if (!pins.contains(reason)) explanation.notes.push_back(text(pass, ": ", reason));
    }
    std::unordered_map<std::string, KernelStory*> by_mark;
    for (KernelStory& kernel : explanation.kernels) {
      for (const Node member : kernel.node.body().nodes()) {
        if (member.op() == "Constant") continue;
        for (const std::string& mark : marks_of(member)) by_mark.emplace(mark, &kernel);
      }
    }
    std::set<std::pair<const core::Names*, std::string_view>> told;
    for (const auto& [marks, decision] : remarks_) {
      const auto mark = std::ranges::find_if(marks, [&](auto& m) { return by_mark.contains(m); });
      if (mark == marks.end() && decision) continue;
      core::Names* list = &explanation.other_refusals;
      if (mark != marks.end())
        list = decision ? &by_mark[*mark]->changes : &by_mark[*mark]->refusals;
      if (told.emplace(list, decision.reason).second) list->push_back(decision.reason);
    }
  }

private:
  std::vector<std::pair<core::Names, Decision>> remarks_;
  std::vector<std::pair<std::string, std::string>> general_;
};

// A graph that was typed by hand has no sources, so its nodes become their own.
void name_sources(Graph graph) {
  for (const Node node : graph.nodes()) {
    if (fw_node_source_count(node.handle()) > 0) continue;
    const std::string name = node.output().name();
    node.add_source(name.empty() ? text(node.op(), '#', node.id()) : name);
  }
}

void measure(Explanation& explanation, const Program& program, const Tensors& inputs) {
  try {
    const std::vector<double> seconds = Timer(program, inputs).time_kernels(0);
    for (size_t i = 0; i < seconds.size(); ++i) {
      explanation.kernels[i].seconds = seconds[i];
      explanation.seconds += seconds[i];
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    warn(text("note: no times, since the model did not run: ", error.what()));
  }
}

Explanation explanation_of(const Program& program, const Pipeline& pipeline,
                           const std::string& title, const std::string& headline,
                           const RemarkCollector& remarks) {
  Explanation explanation{title, headline, pipeline.print(), program.plan()};
  for (const Node node : program.plan().nodes("Fused")) {
    const Attrs facts = program.report(node);
    explanation.kernels.push_back({node, facts, bytes_moved(node, facts)});
  }
  std::vector<ExtentGuard> guards = program.plan().guards();
  std::ranges::stable_partition(guards, &ExtentGuard::pins);
  for (const ExtentGuard& guard : guards)
    explanation.guards.push_back(
        text(guard.condition, guard.pins ? ", pinned by " : ", for ", guard.asker));
  remarks.hand_out(explanation);
  fold_repeats(explanation.kernels);
  return explanation;
}

std::string plain_text(const Explanation& explanation) {
  std::vector<const KernelStory*> listed;
  for (const KernelStory& kernel : explanation.kernels) {
    if (!kernel.instances.empty()) listed.push_back(&kernel);
  }
  const size_t kinds = listed.size();
  std::ranges::stable_sort(listed, {}, [&](auto* each) { return -explanation.seconds_of(*each); });
  listed.resize(std::min(kinds, kKernelsListed));
  std::ranges::sort(listed, {}, &KernelStory::stands_as);

  std::vector<core::Names> rows{{"#", "count", "time", "bytes", "schedule", "result", "operators"}};
  std::map<std::string, core::Names> kernels_by_reason;
  for (const KernelStory* kernel : listed) {
    rows.push_back({text(kernel->stands_as), text(kernel->instances.size()),
                    explanation.time_text(*kernel), bytes_text(kernel->bytes),
                    kernel->facts.get_string("schedule", kernel->facts.get_string("backend")),
                    text(kernel->node.output().symbolic_type()), operators_of(kernel->node, 5)});
    for (const std::string& reason : kernel->refusals)
      kernels_by_reason[reason].push_back(text('#', kernel->stands_as));
  }
  std::string lines = table(">>>><<<", rows);
  if (kinds > listed.size())
    lines += text("and ", kinds - listed.size(), " faster kinds, which -o report.html shows\n");
  if (!kernels_by_reason.empty()) lines += "\nWhy the kernels are no larger:\n";
  for (const auto& [reason, kernels] : kernels_by_reason)
    lines += text("  ", core::printable(reason), " (", core::join(kernels, " "), ")\n");
  if (!explanation.notes.empty()) lines += "\nOf the whole graph:\n";
  for (const std::string& note : explanation.notes)
    lines += text("  ", core::printable(note), '\n');
  const core::Names& guards = explanation.guards;
  if (!guards.empty()) lines += "\nThe program serves the shapes for which:\n";
  for (const std::string& guard : guards | std::views::take(kGuardsListed))
    lines += text("  ", core::printable(guard), '\n');
  if (guards.size() > kGuardsListed)
    lines += text("  and ", guards.size() - kGuardsListed, " more, which -o report.html shows\n");
  return lines;
}

}  // namespace

double Explanation::seconds_of(const KernelStory& kernel) const {
  double total = 0;
  for (const size_t instance : kernel.instances) total += kernels[instance].seconds.value_or(0);
  return total;
}

std::string Explanation::time_text(const KernelStory& kernel) const {
  if (!kernel.seconds || seconds == 0) return {};
  return fmt::format("{} {:3.0f}%", seconds_text(seconds_of(kernel)),
                     100 * seconds_of(kernel) / seconds);
}

void fold_repeats(std::vector<KernelStory>& kernels) {
  std::vector<size_t> kinds;
  for (const KernelStory& kernel : kernels) {
    std::string kind = operators_of(kernel.node, -1);
    for (const Value value : kernel.node.inputs()) kind += text(' ', value.type());
    for (const Value value : kernel.node.outputs()) kind += text('>', value.type());
    kinds.push_back(std::hash<std::string>()(kind));
  }
  for (size_t start = 0; start < kinds.size();) {
    // The period whose repetitions from here hide the most kernels. The last may be partial.
    size_t period = 1;
    size_t hidden = 0;
    for (size_t tried = 1; tried <= kLongestLayer && start + 2 * tried <= kinds.size(); ++tried) {
      const auto from = kinds.begin() + static_cast<ptrdiff_t>(start);
      const auto next = from + static_cast<ptrdiff_t>(tried);
      const size_t alike = std::mismatch(next, kinds.end(), from).first - next;
      if (alike < tried || alike <= std::max<size_t>(hidden, 2)) continue;
      hidden = alike;
      period = tried;
    }
    for (size_t i = 0; i < period + hidden; ++i) {
      kernels[start + i].stands_as = start + i % period;
      kernels[start + i % period].instances.push_back(start + i);
    }
    start += period + hidden;
  }
}

Report explain_graph(const std::string& title, const Pipeline& pipeline, Graph graph,
                     const Tensors& inputs) {
  graph.remove_dead();
  name_sources(graph);
  const Flags none;
  RemarkCollector remarks(none);
  const Stopwatch compiling;
  const Program program = Program::symbolic(pipeline, graph, &remarks);
  const std::string headline = headline_of(program, count_nodes(graph), compiling.seconds());
  Explanation explanation = explanation_of(program, pipeline, title, headline, remarks);
  measure(explanation, program, inputs.empty() ? random_inputs(graph, 0) : inputs);
  return {text(title, ": ", headline, '\n', plain_text(explanation)), html_page(explanation)};
}

void explain_command(const Flags& given) {
  Flags flags = given;
  flags.symbolic = true;
  if (!flags.output_file.empty() && !core::extension_of(flags.output_file).starts_with(".htm"))
    fail("explain writes HTML, so '", flags.output_file, "' must end in .html");
  Job job(flags);
  job.reproducibly([&] {
    name_sources(job.graph());
    RemarkCollector remarks(flags);
    const Program program = job.compile(remarks);
    Explanation explanation = explanation_of(
        program, job.pipeline(), core::file_name_of(flags.model), job.headline(program), remarks);
    measure(explanation, program, job.inputs(program.plan()));
    job.print_summary(program);
    say(plain_text(explanation));
    if (!flags.output_file.empty()) write_report(flags.output_file, html_page(explanation));
    job.write_stats(program.report());
  });
}

}  // namespace fusewright::cli
