#include "tune/tuner.hpp"

#include <algorithm>
#include <cmath>

#include "schedule/cost.hpp"

namespace fusewright::cpu {
namespace {

constexpr int turns = 3;
// Less could be noise.
constexpr double min_gain = 1.05;
// Quicker kernels take about as long as their launch.
constexpr double min_tuned_seconds = 4 * launch_seconds;

struct Variant {
  const char* name;
  void (*change)(KernelOptions&);
};

constexpr Variant variants[] = {
    {"no Winograd", [](KernelOptions& to) { to.winograd = false; }},
    {"Winograd by 2", [](KernelOptions& to) { to.winograd_tile = 2; }},
    {"Winograd by 4", [](KernelOptions& to) { to.winograd_tile = 4; }},
    {"fewer registers", [](KernelOptions& to) { to.hardware.vector_registers = 16; }},
    {"smaller blocks", [](KernelOptions& to) { to.hardware.l2_bytes /= 4; }},
    {"deeper blocks", [](KernelOptions& to) { to.hardware.l1_bytes *= 4; }},
    {"more tasks", [](KernelOptions& to) { to.hardware.cores *= 4; }},
    {"cached stores", [](KernelOptions& to) { to.hardware.l3_bytes = INT64_MAX / 4; }},
    {"streamed stores", [](KernelOptions& to) {
       to.hardware.streams = true;
       to.hardware.l3_bytes /= 4;
     }}};

Kernel schedule_as(const Variant& variant, Graph body, KernelOptions options) {
  variant.change(options);
  return schedule(body, options);
}

std::string ratio_text(double ratio) { return text(std::round(100 * ratio) / 100); }

}  // namespace

std::string Tuner::contest(Graph body, const KernelOptions& options, const Kernel& usual) const {
  Trial::Shared shared{workers_};
  const auto trial_of = [&](const Kernel& kernel) {
    Ints symbols;
    Launch launch = compile_(kernel, symbols);
    return Trial(kernel, std::move(launch), symbols, shared);
  };
  const Trial holder = trial_of(usual);
  const double price = estimate(usual, options.hardware).seconds;
  std::set<std::string> tried{describe(usual)};
  std::string winner;
  double best_gain = min_gain;
  double usual_seconds = holder.seconds();
  for (const Variant& variant : variants) {
    const Kernel kernel = schedule_as(variant, body, options);
    if (!tried.insert(describe(kernel)).second) continue;
    const Trial challenger = trial_of(kernel);
    // They take turns, so that both meet the same noise.
    double held = HUGE_VAL;
    double challenged = HUGE_VAL;
    for (int turn = 0; turn < turns; ++turn) {
      held = std::min(held, holder.seconds());
      challenged = std::min(challenged, challenger.seconds());
    }
    usual_seconds = std::min(usual_seconds, held);
    if (held <= best_gain * challenged) continue;
    best_gain = held / challenged;
    winner = text(variant.name, ", ", ratio_text(best_gain), "x as fast, priced ",
                  ratio_text(price / estimate(kernel, options.hardware).seconds), 'x');
  }
  return text(winner.empty() ? "usual" : winner, "; the usual takes ",
              ratio_text(usual_seconds / price), "x its price");
}

std::string Tuner::tune(Graph body, const KernelOptions& options, Kernel& kernel) {
  if (estimate(kernel, options.hardware).seconds < min_tuned_seconds) return "";
  std::string key = text("tuned for ", workers_.threads.count, " threads, at");
  for (const Buffer& buffer : kernel.buffers) key += text(' ', buffer.elements.hint());
  key += text(options.winograd ? "\n" : ", without Winograd\n", describe(kernel));

  std::string& verdict = verdicts_[key];
  if (verdict.empty()) verdict = cache_.find(key).value_or("");
  if (verdict.empty()) {
    try {
      verdict = contest(body, options, kernel);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Internal) throw;
      return text("not timed, since ", error.what());
    }
    cache_.store(key, verdict);
  }
  for (const Variant& variant : variants) {
    if (verdict.starts_with(variant.name)) kernel = schedule_as(variant, body, options);
  }
  return verdict;
}

}  // namespace fusewright::cpu
