// Times other schedules of a kernel against the usual one, and remembers which won. Each is the
// usual one under some changed belief about the processor, so all are right.
#pragma once

#include "cache/disk_cache.hpp"
#include "schedule/schedule.hpp"
#include "tune/trial.hpp"

namespace fusewright::cpu {

class Tuner {
public:
  // Compiles a kernel, and gives the hints of the symbols that its code reads.
  using Compile = std::function<Launch(const Kernel&, Ints& symbols)>;

  Tuner(const PlanCompiler::Workers& workers, const cache::DiskCache& cache, Compile compile)
      : workers_(workers), cache_(cache), compile_(std::move(compile)) {}

  // `kernel` is the usual schedule of `body`, and becomes the quickest. It says what was found.
  std::string tune(Graph body, const KernelOptions& options, Kernel& kernel);

private:
  std::string contest(Graph body, const KernelOptions& options, const Kernel& usual) const;

  const PlanCompiler::Workers& workers_;
  const cache::DiskCache& cache_;
  Compile compile_;
  std::unordered_map<std::string, std::string> verdicts_;
};

}  // namespace fusewright::cpu
