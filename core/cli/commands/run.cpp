// The commands `run` and `opt`.
#include "cli/check/blame.hpp"
#include "cli/check/checking.hpp"
#include "cli/signals.hpp"
#include "cli/summary.hpp"

namespace fusewright::cli {
namespace {

constexpr size_t kOutputsShown = 20;
constexpr int64_t kElementsShown = 4;

void print_outputs(Graph plan, const Tensors& outputs) {
  std::vector<core::Names> rows;
  for (size_t i = 0; i < std::min(outputs.size(), kOutputsShown); ++i) {
    core::Names first;
    for (int64_t k = 0; k < std::min(outputs[i].elements(), kElementsShown); ++k)
      first.push_back(element_text(outputs[i], k));
    if (outputs[i].elements() > kElementsShown) first.emplace_back("...");
    rows.push_back({"  " + plan.output_name(i), text(outputs[i].type()), core::join(first)});
  }
  if (!rows.empty()) say(table("<<<", rows));
  if (outputs.size() > rows.size()) say(text("  and ", outputs.size() - rows.size(), " more"));
}

void check(const Job& job, const Flags& flags, const Tensors& inputs, const Tensors& outputs) {
  set_activity("while checking the results");
  const double tolerance = flags.tolerance.value_or(default_tolerance(job.graph()));
  const Tensors expected = interpret(job.graph(), inputs);
  const std::string found = difference(job.graph(), outputs, expected, tolerance);
  if (!found.empty())
    fail("the check failed: ", found, "\n  ", blame(job, inputs, expected, tolerance));
  say(text("check passed: the outputs match the reference interpreter within ", tolerance));
}

}  // namespace

void run_command(const Flags& flags) {
  Job job(flags);
  job.reproducibly([&] {
    Watcher watcher(flags);
    const Program program = job.compile(watcher);
    const Tensors inputs = job.inputs(program.plan());
    Tensors outputs;
    for (int round = 0; round < std::max(flags.repeat, 1); ++round) program.run(inputs, outputs);
    job.print_summary(program);
    print_outputs(program.plan(), outputs);
    if (flags.check) check(job, flags, inputs, outputs);
    job.write_stats(program.report());
    if (!flags.outputs.empty()) write_outputs(program.plan(), outputs, flags);
  });
}

void opt_command(const Flags& flags) {
  Job job(flags);
  job.reproducibly([&] {
    const OwnedGraph graph = job.optimise();
    set_activity("while writing the graph");
    if (!flags.output_file.empty()) {
      const DeferInterrupts interrupts;
      job.pipeline().write(graph, flags.output_file);
    } else if (flags.print_after.empty()) {
      say(graph.print_symbolic(true));
    }
    const size_t views = graph.nodes("Constant").size() + graph.nodes("Reshape").size();
    job.write_stats(Attrs{{"kernels", graph.nodes().size() - views}});
  });
}

}  // namespace fusewright::cli
