#include "cli/commands/timing.hpp"

#include <algorithm>

#include "cli/check/checking.hpp"
#include "cli/watcher.hpp"

namespace fusewright::cli {
namespace {

constexpr double kWarmUpSeconds = 0.25;
constexpr double kRunSeconds = 1;
constexpr double kProfileSeconds = 0.5;
constexpr double kFewestRuns = 5;
constexpr double kMostRuns = 100000;
constexpr int kMostProfiledRuns = 500;

// Empty, but for an output that updates an input: that is a copy, which replaces the input too.
Tensors outputs_in_place(Graph plan, Tensors& inputs) {
  Tensors outputs(plan.output_count());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const auto updated = plan.output_updates(i))
      outputs[i] = inputs[*updated] = copy_of(inputs[*updated]);
  }
  return outputs;
}

}  // namespace

RunTimer::RunTimer(std::function<void()> run) : run_(std::move(run)) {
  run_();
  const Stopwatch warming;
  for (int runs = 1; runs == 1 || warming.seconds() < kWarmUpSeconds; ++runs) {
    run_();
    seconds_a_run_ = warming.seconds() / runs;
  }
}

int RunTimer::runs_in(double seconds) const {
  return static_cast<int>(std::clamp(seconds / seconds_a_run_, kFewestRuns, kMostRuns));
}

std::vector<double> RunTimer::time_runs(int runs) const {
  std::vector<double> samples(runs > 0 ? runs : runs_in(kRunSeconds));
  for (double& sample : samples) {
    const Stopwatch stopwatch;
    run_();
    sample = stopwatch.seconds();
  }
  std::ranges::sort(samples);
  return samples;
}

Timer::Timer(Program program, Tensors inputs)
    : program_(std::move(program)),
      inputs_(std::move(inputs)),
      outputs_(outputs_in_place(program_.plan(), inputs_)),
      runs_([this] { program_.run(inputs_, outputs_); }) {}

std::vector<double> Timer::time_kernels(int runs) {
  std::vector<double> seconds(program_.plan().nodes("Fused").size());
  std::vector<std::vector<double>> samples(seconds.size());
  runs = std::min(runs > 0 ? runs : runs_.runs_in(kProfileSeconds), kMostProfiledRuns);
  for (int run = 0; run < runs; ++run) {
    program_.run(inputs_, outputs_, seconds.data());
    for (size_t i = 0; i < seconds.size(); ++i) samples[i].push_back(seconds[i]);
  }
  std::ranges::transform(samples, seconds.begin(), median);
  return seconds;
}

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return (samples[samples.size() / 2] + samples[(samples.size() - 1) / 2]) / 2;
}

}  // namespace fusewright::cli
