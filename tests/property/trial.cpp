#include "trial.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <sstream>

#include "oracle.hpp"
#include "sizes.hpp"

namespace property {
namespace {

// Far beyond any trial, even under sanitizers on a busy machine.
constexpr unsigned kHangSeconds = 300;

void conclude(Outcome& outcome, Outcome::Kind kind, const std::string& message) {
  outcome.kind = kind;
  const std::string whole = outcome.message.data() + message;
  std::snprintf(outcome.message.data(), outcome.message.size(), "%s", whole.c_str());
}

// Stale memory must not pass for a result.
fw::Tensors poisoned_outputs(fw::Graph graph) {
  fw::Tensors outputs;
  for (const fw::Value output : graph.outputs()) {
    const fw::Tensor& tensor = outputs.emplace_back(output.type());
    std::memset(tensor.data(), 0x5B, tensor.bytes());
  }
  return outputs;
}

// The first run has outputs of its own; the second writes each update over its input.
template <class Runner>
std::string compare_runs(const Runner& program, fw::Graph graph,
                         const std::vector<Bounded>& expected) {
  const fw::Tensors originals = inputs_for(graph);
  const fw::Tensors inputs = inputs_for(graph);
  for (const bool in_place : {false, true}) {
    fw::Tensors outputs = poisoned_outputs(graph);
    std::vector<bool> written(inputs.size());
    for (size_t i = 0; in_place && i < outputs.size(); ++i) {
      const std::optional<size_t> input = graph.output_updates(i);
      if (!input) continue;
      outputs[i] = inputs[*input];
      written[*input] = true;
    }
    program.run(inputs, outputs);
    const char* run = in_place ? "On the second run, in place, " : "On the first run, ";
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string mismatch = find_mismatch(outputs[i], expected[i]);
      if (!mismatch.empty()) return fw::text(run, graph.output_name(i), ' ', mismatch);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!written[i] && std::memcmp(inputs[i].data(), originals[i].data(), inputs[i].bytes()) != 0)
        return fw::text(run, "the input ", graph.input(i).name(), " was changed");
    }
  }
  return {};
}

void count_elements(const std::vector<Bounded>& expected, Outcome& outcome) {
  for (const Bounded& output : expected) {
    const fw::Tensor radii = as_real(output.radius);
    for (const double radius : std::span(radii.data<double>(), radii.elements()))
      ++(radius == 0 ? outcome.exact : std::isinf(radius) ? outcome.unknown : outcome.bounded);
  }
}

// As a file, since only text can be read again for a size of 0 or 1.
fw::Model model_of(const fw::Host& host, const std::string& printed) {
  std::string fwir;
  std::istringstream lines(printed);
  for (std::string line; std::getline(lines, line);) {
    if (!line.ends_with(" >= 2 from \"the printer\"")) fwir += line + '\n';
  }
  const int file = memfd_create("trial", 0);
  if (file < 0 || write(file, fwir.data(), fwir.size()) != std::ssize(fwir))
    fw::fail("cannot write the graph");
  return {host, fw::text("/proc/self/fd/", file), "fwir"};
}

// One session meets every size, and is compared with the interpreter on a graph of that size.
void run_sizes(const fw::Host& host, const fw::Pipeline& pipeline, const Trial& trial,
               fw::Graph graph, Outcome& outcome) {
  pipeline.set("pin_shapes", "false");
  const fw::Model model = model_of(host, trial.fwir);
  const fw::Session session(pipeline, model);
  for (const auto& types : sizes_to_try(graph)) {
    fw::OwnedGraph pinned;
    std::vector<Bounded> expected;
    try {
      pinned = model.build(types);
      if (is_too_large(pinned)) continue;
      expected = bounded_outputs(pinned, inputs_for(pinned));
    } catch (const fw::Error& error) {
      if (error.kind() == fw::ErrorKind::Internal) throw;
      continue;  // The graph does not take this size.
    }
    count_elements(expected, outcome);
    // It stays there if the run crashes or fails.
    conclude(outcome, Outcome::Kind::Passed, fw::text("At the sizes ", types[0]->shape, ": "));
    const std::string mismatch = compare_runs(session, pinned, expected);
    if (!mismatch.empty()) return conclude(outcome, Outcome::Kind::WrongValue, mismatch);
    outcome.message[0] = '\0';
    ++outcome.sizes;
    outcome.programs = static_cast<int64_t>(session.compilations());
  }
}

void run_here(const fw::Host& host, const Trial& trial, Outcome& outcome) {
  Outcome::Kind kind_of_error = Outcome::Kind::Invalid;
  try {
    const fw::Pipeline pipeline = fw::Pipeline::parse(host, trial.pipeline.yaml());
    pipeline.set("cache_directory", "");  // Off.
    const fw::OwnedGraph graph(host.handle());
    graph.parse(trial.fwir);
    if (graph.input_count() > 0 && graph.input(0).name() == kSizesInput) {
      kind_of_error = Outcome::Kind::Error;
      return run_sizes(host, pipeline, trial, graph, outcome);
    }
    const std::vector<Bounded> expected = bounded_outputs(graph, inputs_for(graph));
    count_elements(expected, outcome);

    kind_of_error = Outcome::Kind::Error;
    const fw::Program program(pipeline, graph);
    const std::string plan = program.plan().print();
    const fw::OwnedGraph reread(host.handle());
    reread.parse(plan);
    if (reread.print() != plan) fw::fail("the text of the plan does not round-trip");
    const std::string mismatch = compare_runs(program, graph, expected);
    if (!mismatch.empty()) conclude(outcome, Outcome::Kind::WrongValue, mismatch);
  } catch (const std::exception& error) {
    conclude(outcome, kind_of_error, fw::text("Error: ", error.what()));
  }
}

// Splits at the commas that are outside all brackets.
std::vector<std::string> list_items(std::string_view list) {
  std::vector<std::string> items(1);
  int depth = 0;
  for (const char c : list) {
    if (c == ']' || c == '}') --depth;
    if (depth == 1 && c == ',') {
      items.emplace_back();
    } else if (depth > 0 && (c != ' ' || !items.back().empty())) {
      items.back() += c;
    }
    if (c == '[' || c == '{') ++depth;
  }
  std::erase(items, "");
  return items;
}

}  // namespace

void load_cpu_compiler(const fw::Host& host) {
  // One thread, since a child has only the one that forked it.
  const fw::Pipeline pipeline =
      fw::Pipeline::parse(host, "backend: {name: cpu, threads: 1}\npasses: []\n");
  pipeline.set("cache_directory", "");
  const fw::OwnedGraph graph(host.handle());
  graph.add_output("y", graph.add("Exp", {graph.add_input("x", {fw::DType::Float32, {64}})}));
  const fw::Program program(pipeline, graph);
}

Outcome run_trial(const fw::Host& host, const Trial& trial) {
  static void* const shared =
      mmap(nullptr, sizeof(Outcome), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) fw::fail("cannot share memory with a child process");
  Outcome& outcome = *new (shared) Outcome;
  const pid_t child = fork();
  if (child == 0) {
    alarm(kHangSeconds);
    run_here(host, trial, outcome);
    _exit(0);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) fw::fail("cannot run a child process");
  if (status != 0) {
    conclude(outcome, Outcome::Kind::Crash,
             WIFSIGNALED(status) ? fw::text("Ended by signal ", WTERMSIG(status))
                                 : fw::text("Ended with status ", WEXITSTATUS(status)));
  }
  return outcome;
}

std::string file_text(const Trial& trial, const Outcome& outcome) {
  std::string message = outcome.message.data();
  std::ranges::replace(message, '\n', ' ');
  return fw::text("# ", message, '\n', trial.pipeline.yaml("# "), trial.fwir);
}

Trial read_trial(const std::string& path) {
  std::ifstream file(path);
  if (!file) fw::fail("cannot read '", path, "'");
  Trial trial{{"reference", {}, {}}, {}};
  for (std::string line; std::getline(file, line);) {
    const std::string value = line.substr(line.find(':') + 1);
    if (line.starts_with("# backend:")) {
      trial.pipeline.backend = value;
    } else if (line.starts_with("# passes:")) {
      trial.pipeline.passes = list_items(value);
    } else if (line.starts_with("# deterministic:")) {
      trial.pipeline.settings.push_back(line.substr(2));
    } else {
      trial.fwir += line + '\n';
    }
  }
  return trial;
}

}  // namespace property
