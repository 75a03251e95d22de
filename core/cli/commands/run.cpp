// The commands `run` and `opt`.
#include "cli/check/blame.hpp"
#include "cli/check/checking.hpp"
#include "cli/commands/script_job.hpp"
#include "cli/signals.hpp"
#include "cli/summary.hpp"

namespace fusewright::cli {
namespace {

constexpr size_t kOutputsShown = 20;
constexpr int64_t kElementsShown = 4;

OutputNames output_names(Graph plan) {
  OutputNames names;
  for (size_t i = 0; i < plan.output_count(); ++i) {
    names.push_back({plan.output_name(i)});
    if (const auto updated = plan.output_updates(i))
      names[i].push_back(plan.input(*updated).name());
  }
  return names;
}

void print_outputs(const OutputNames& names, const Tensors& outputs) {
  std::vector<core::Names> rows;
  for (size_t i = 0; i < std::min(outputs.size(), kOutputsShown); ++i) {
    core::Names first;
    for (int64_t k = 0; k < std::min(outputs[i].elements(), kElementsShown); ++k)
      first.push_back(element_text(outputs[i], k));
    if (outputs[i].elements() > kElementsShown) first.emplace_back("...");
    rows.push_back({"  " + names[i][0], text(outputs[i].type()), core::join(first)});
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

void run_script(Job& job, const Flags& flags) {
  const ScriptJob script(job);
  Tensors outputs = script.first_outputs();
  for (int round = 1; round < flags.repeat; ++round) outputs = script.run();
  OutputNames names;
  for (const Port& port : job.scripted_model()->outputs()) names.push_back({port.name});
  if (const Graph plan = script.only_plan()) names = output_names(plan);
  say(text(flags.model, ": ", script.headline()));
  print_outputs(names, outputs);
  job.write_stats(script.report());
  if (!flags.outputs.empty()) write_outputs(names, outputs, flags);
}

}  // namespace

void run_command(const Flags& flags) {
  Job job(flags, Scripts::Allowed);
  if (job.scripted_model()) return run_script(job, flags);
  job.reproducibly([&] {
    Watcher watcher(flags);
    const Program program = job.compile(watcher);
    const Tensors inputs = job.inputs(program.plan());
    Tensors outputs;
    for (int round = 0; round < std::max(flags.repeat, 1); ++round) program.run(inputs, outputs);
    job.print_summary(program);
    print_outputs(output_names(program.plan()), outputs);
    if (flags.check) check(job, flags, inputs, outputs);
    job.write_stats(program.report());
    if (!flags.outputs.empty()) write_outputs(output_names(program.plan()), outputs, flags);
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
