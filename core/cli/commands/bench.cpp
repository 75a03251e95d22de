// The command `bench`.
#include <fmt/core.h>

#include <numeric>

#include "cli/commands/script_job.hpp"
#include "cli/commands/timing.hpp"
#include "cli/summary.hpp"

namespace fusewright::cli {
namespace {

// In billions a second.
std::string rate(double amount, double seconds) {
  return amount > 0 && seconds > 0 ? fmt::format("{:.1f}", amount / seconds / 1e9) : "";
}

void print_profile(const Program& program, const std::vector<double>& seconds) {
  const Nodes kernels = program.plan().nodes("Fused");
  const double total = std::accumulate(seconds.begin(), seconds.end(), 0.0);
  std::vector<core::Names> rows{
      {"#", "us", "%", "bytes", "GB/s", "GFLOP/s", "schedule", "result", "operators"}};
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Attrs facts = program.report(kernels[i]);
    const double bytes = bytes_moved(kernels[i], facts);
    rows.push_back({text(i), fmt::format("{:.1f}", seconds[i] * 1e6),
                    fmt::format("{:.1f}", total > 0 ? 100 * seconds[i] / total : 0),
                    bytes_text(bytes), rate(bytes, seconds[i]),
                    rate(facts.get_float("flops", 0), seconds[i]),
                    facts.get_string("schedule", facts.get_string("backend")),
                    text(kernels[i].output().type()), operators_of(kernels[i])});
  }
  rows.push_back({"all", fmt::format("{:.1f}", total * 1e6)});
  say(table(">>>>>><<<", rows));
}

void refuse_emulated(AttrsView facts) {
  if (facts.get_bool("emulated", false))
    fail("this backend is emulated, so its times would mean nothing");
}

void print_times(const std::vector<double>& samples) {
  say(text("median ", seconds_text(median(samples)), " (fastest ", seconds_text(samples.front()),
           ", 90th percentile ", seconds_text(samples[samples.size() * 9 / 10]), ") over ",
           plural(samples.size(), "run")));
}

void bench_script(Job& job, const Flags& flags) {
  const ScriptJob script(job);
  say(text(flags.model, ": ", script.headline()));
  refuse_emulated(script.report());
  const std::vector<double> samples = RunTimer([&] { script.run(); }).time_runs(flags.repeat);
  print_times(samples);
  job.write_stats(script.report(), median(samples));
}

}  // namespace

void bench_command(const Flags& flags) {
  Job job(flags, Scripts::Allowed);
  if (job.scripted_model()) return bench_script(job, flags);
  job.reproducibly([&] {
    Watcher watcher(flags);
    const Program program = job.compile(watcher);
    job.print_summary(program);
    refuse_emulated(program.report());
    Timer timer(program, job.inputs(program.plan()));
    const std::vector<double> samples = timer.time_runs(flags.repeat);
    if (flags.profile) print_profile(program, timer.time_kernels(flags.repeat));
    print_times(samples);
    job.write_stats(program.report(), median(samples));
  });
}

}  // namespace fusewright::cli
