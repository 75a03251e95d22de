#include "cli/commands/script_job.hpp"

#include "cli/signals.hpp"
#include "cli/summary.hpp"

namespace fusewright::cli {

ScriptJob::ScriptJob(Job& job)
    : session_(job.pipeline(), *job.scripted_model()), inputs_(job.script_inputs()) {
  set_activity("while running the model's script");
  const Stopwatch stopwatch;
  first_outputs_ = run();
  first_seconds_ = stopwatch.seconds();
  job.add_compile_time(first_seconds_);
}

std::string ScriptJob::headline() const {
  return text("a script of ", plural(session_.compilations(), "program"), " -> ",
              plural(report().get_int("kernels"), "kernel"), ", compiled and first run in ",
              seconds_text(first_seconds_));
}

Attrs ScriptJob::report() const {
  struct Sum {
    Attrs facts{{"kernels", 0}};
    fw_error* error = nullptr;
  } sum;
  const auto add = [](void* self, fw_program* program) {
    auto& [facts, error] = *static_cast<Sum*>(self);
    const Attrs own;
    if (error == nullptr) error = fw_program_report(program, nullptr, own.handle());
    facts.set("kernels", facts.get_int("kernels") + own.get_int("kernels", 0));
    for (const char* flag : {"emulated", "simulated"}) {
      if (own.get_bool(flag, false)) facts.set(flag, true);
    }
  };
  fw_session_programs(session_.handle(), add, &sum);
  detail::check(sum.error);
  return sum.facts;
}

}  // namespace fusewright::cli
