// What the commands that take a model have in common.
#pragma once

#include <functional>
#include <map>

#include "cli/tensor_files/tensor_files.hpp"
#include "cli/watcher.hpp"

namespace fusewright::cli {

Host make_host(const Flags& flags);
// Applies --set, --disable-pass, --threads and --no-cache.
void configure(const Pipeline& pipeline, const Flags& flags);

// Whether a command can run a model's script. Flags that look at one graph rule it out too.
enum class Scripts { Refused, Allowed };

// A model with its pipeline, and its graph for the inputs that the flags give.
class Job {
public:
  explicit Job(const Flags& flags, Scripts scripts = Scripts::Refused);

  const Host& host() const { return host_; }
  const Pipeline& pipeline() const { return pipeline_; }
  // As it was read. It is null after compile(), unless --check still needs it.
  Graph graph() const { return graph_; }

  // Only if it is a saved program or its script is to be run, in which case there is no graph.
  const std::optional<Model>& scripted_model() const { return scripted_model_; }
  // For that model's ports: those of the files, or else seeded random ones.
  const Tensors& script_inputs() const { return script_inputs_; }
  void add_compile_time(double seconds) { compile_seconds_ += seconds; }

  // Runs the passes only, on a copy.
  OwnedGraph optimise();
  Program compile(Watcher& watcher);
  // For the plan's inputs: those of the files, or else seeded random ones.
  Tensors inputs(Graph plan) const;

  std::string headline(const Program& program) const;
  // The headline, and each backend's share if there are several.
  void print_summary(const Program& program) const;
  // For --stats.
  void write_stats(AttrsView facts, std::optional<double> median_seconds = {}) const;
  // Runs `work`; if that fails, it leaves the file that --reproducer asks for.
  void reproducibly(const std::function<void()>& work) const;

private:
  const Flags& flags_;
  Host host_;
  Pipeline pipeline_;
  std::map<std::string, Tensor> given_;
  OwnedGraph graph_;
  std::optional<Model> scripted_model_;
  Tensors script_inputs_;
  size_t nodes_ = 0;
  double compile_seconds_ = 0;
};

// Writes a file that the user named, whole or not at all.
void write_report(const std::string& path, std::string_view bytes);

}  // namespace fusewright::cli
