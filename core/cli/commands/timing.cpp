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

}  // namespace

Timer::Timer(Program program, Tensors inputs)
    : program_(std::move(program)), inputs_(std::move(inputs)) {
  const Graph plan = program_.plan();
  outputs_.resize(plan.output_count());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (const auto updated = plan.output_updates(i))
      outputs_[i] = inputs_[*updated] = copy_of(inputs_[*updated]);
  }
  program_.run(inputs_, outputs_);
  const Stopwatch warming;
  for (int runs = 1; runs == 1 || warming.seconds() < kWarmUpSeconds; ++runs) {
    program_.run(inputs_, outputs_);
    seconds_a_run_ = warming.seconds() / runs;
  }
}

int Timer::runs_in(double seconds) const {
  return static_cast<int>(std::clamp(seconds / seconds_a_run_, kFewestRuns, kMostRuns));
}

std::vector<double> Timer::time_runs(int runs) {
  std::vector<double> samples(runs > 0 ? runs : runs_in(kRunSeconds));
  for (double& sample : samples) {
    const Stopwatch stopwatch;
    program_.run(inputs_, outputs_);
    sample = stopwatch.seconds();
  }
  std::ranges::sort(samples);
  return samples;
}

std::vector<double> Timer::time_kernels(int runs) {
  std::vector<double> seconds(program_.plan().nodes("Fused").size());
  std::vector<std::vector<double>> samples(seconds.size());
  runs = std::min(runs > 0 ? runs : runs_in(kProfileSeconds), kMostProfiledRuns);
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
