#include "cli/job.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fusewright/saved.hpp>
#include <fusewright/script.hpp>
#include <ranges>

#include "cli/check/checking.hpp"
#include "cli/signals.hpp"
#include "cli/summary.hpp"
#include "common/files.hpp"

namespace fusewright::cli {
namespace {

// Makes the value of that name an output.
void keep(Graph graph, const std::string& name) {
  for (size_t i = 0; i < graph.output_count(); ++i) {
    if (graph.output_name(i) == name) return;
  }
  Values values = graph.inputs();
  for (const Node node : graph.nodes()) {
    for (const Value result : node.outputs()) values.push_back(result);
  }
  core::Names known;
  for (const Value value : std::views::reverse(values)) {
    if (value.name() == name) return graph.add_output(name, value);
    if (!value.name().empty()) known.push_back(value.name());
  }
  fail("--keep: the graph has no value named '", name, "'", core::suggestion(name, known));
}

bool looks_at_one_graph(const Flags& flags) {
  return flags.check || flags.profile || flags.time_passes || flags.remarks ||
         !flags.kept.empty() || !flags.print_after.empty() || !flags.dump.empty() ||
         !flags.reproducer.empty();
}

std::string as_comment(std::string_view lines) {
  std::string comment;
  for (const char c : lines) {
    if (comment.empty() || comment.back() == '\n') comment += "# ";
    comment += c;
  }
  return comment;
}

}  // namespace

Host make_host(const Flags& flags) {
  Host host = flags.new_host ? flags.new_host() : Host();
  for (const std::string& path : flags.plugin_paths) host.add_path(path);
  return host;
}

void configure(const Pipeline& pipeline, const Flags& flags) {
  if (flags.threads > 0) pipeline.set("threads", text(flags.threads));
  for (const std::string& setting : flags.settings) {
    const size_t equals = setting.find('=');
    pipeline.set(setting.substr(0, equals), setting.substr(equals + 1));
  }
  for (const std::string& pass : flags.disabled_passes) pipeline.disable(pass);
  if (flags.no_cache) pipeline.set("cache_directory", "");
}

Job::Job(const Flags& flags, Scripts scripts)
    : flags_(flags), host_(make_host(flags)), pipeline_(host_, flags.pipeline) {
  configure(pipeline_, flags);
  set_activity("while reading the model");
  const Stopwatch opening;
  const Model model(host_, flags.model);
  compile_seconds_ = opening.seconds();

  const std::vector<Port> ports = model.inputs();
  const GivenInputs given = read_inputs(host_, ports, flags);
  for (size_t i = 0; i < ports.size(); ++i) given_.emplace(ports[i].name, given.values[i]);
  given_.emplace(FW_RUN_COUNTER, Tensor::scalar(DType::Int64, 0));

  const Stopwatch building;
  if (scripts == Scripts::Allowed && !looks_at_one_graph(flags) &&
      (is_saved(model) || !print_script(model).empty())) {
    scripted_model_ = model;
    compile_seconds_ += building.seconds();
    script_inputs_ = given.values;
    for (size_t i = 0; i < ports.size(); ++i) {
      if (given.types[i] && !given.values[i]) script_inputs_[i] = random_tensor(*given.types[i], i);
    }
    return;
  }
  graph_ = flags.symbolic ? model.build_symbolic(given.types, given.values)
                          : model.build(given.types, given.values);
  for (const std::string& name : flags.kept) keep(graph_, name);
  graph_.remove_dead();
  compile_seconds_ += building.seconds();
  nodes_ = count_nodes(graph_);
}

OwnedGraph Job::optimise() {
  const Stopwatch stopwatch;
  OwnedGraph optimised = graph_.clone();
  Watcher watcher(flags_);
  pipeline_.run(optimised, &watcher);
  compile_seconds_ += stopwatch.seconds();
  watcher.finish();
  return optimised;
}

Program Job::compile(Watcher& watcher) {
  const Stopwatch stopwatch;
  Program program = Program::symbolic(pipeline_, graph_, &watcher);
  compile_seconds_ += stopwatch.seconds();
  watcher.finish();
  // It holds the constants that passes have replaced.
  if (!flags_.check) graph_ = OwnedGraph();
  set_activity("while running");
  return program;
}

Tensors Job::inputs(Graph plan) const {
  Tensors inputs;
  for (const Value input : plan.inputs()) {
    const Tensor& given = given_.at(input.name());
    inputs.push_back(given ? given : random_tensor(input.type(), inputs.size()));
  }
  return inputs;
}

std::string Job::headline(const Program& program) const {
  return headline_of(program, nodes_, compile_seconds_);
}

void Job::print_summary(const Program& program) const {
  say(text(flags_.model, ": ", headline(program)));
  if (program.report().get_bool("simulated", false))
    say("  the device is simulated: measured times are the simulator's own");
  if (program.report().has("backend")) return;
  std::map<std::string, size_t> shares;
  for (const Node kernel : program.plan().nodes("Fused"))
    ++shares[program.report(kernel).get_string("backend")];
  for (const auto& [backend, count] : shares) {
    say(text("  ", plural(count, "kernel"),
             backend == "host" ? " run by host functions" : " run by the backend " + backend));
  }
}

void Job::write_stats(AttrsView facts, std::optional<double> median_seconds) const {
  if (flags_.stats.empty()) return;
  std::string more =
      median_seconds ? fmt::format(R"(, "median_ms": {:.6f})", *median_seconds * 1e3) : "";
  for (const char* name : {"global_memory_bytes", "global_memory_weight_bytes"}) {
    if (facts.has(name)) more += text(", \"", name, "\": ", facts.get_int(name));
  }
  if (facts.get_bool("simulated", false)) more += R"(, "simulated": true)";
  write_report(flags_.stats, fmt::format("{{\"compile_ms\": {:.3f}, \"kernels\": {}{}}}\n",
                                         compile_seconds_ * 1e3, facts.get_int("kernels"), more));
}

void Job::reproducibly(const std::function<void()>& work) const {
  const std::string& file = flags_.reproducer;
  if (!file.empty()) {
    if (core::resolve_path(file) == core::resolve_path(flags_.model))
      fail("--reproducer would overwrite the model");
    // Written first, so that a crash or a hang leaves it too.
    const std::string header = "Replay with `fusewright test`.\n" + pipeline_.print();
    write_report(file, as_comment(header) + graph_.print_symbolic());
  }
  try {
    work();
  } catch (const Error& error) {
    if (file.empty() && error.kind() != ErrorKind::Internal) throw;
    throw Error(error.kind(),
                text(error.what(), "\n  ",
                     file.empty() ? "--reproducer FILE.fwir saves a file that shows this"
                                  : "to replay it: fusewright test " + file));
  }
  if (core::is_file(file)) std::remove(core::resolve_path(file).c_str());
}

void write_report(const std::string& path, std::string_view bytes) {
  std::fflush(stdout);
  const DeferInterrupts interrupts;
  core::write_file(path, bytes);
}

}  // namespace fusewright::cli
