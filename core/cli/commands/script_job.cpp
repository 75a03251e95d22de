#include "cli/commands/script_job.hpp"

#include <fusewright/saved.hpp>
#include <fusewright/script.hpp>

#include "cli/signals.hpp"
#include "cli/summary.hpp"

namespace fusewright::cli {

ScriptJob::ScriptJob(Job& job)
    : is_saved_(is_saved(*job.scripted_model())),
      session_(job.pipeline(), *job.scripted_model()),
      inputs_(job.script_inputs()) {
  set_activity(is_saved_ ? "while running the saved program" : "while running the model's script");
  first_outputs_ = run();
  first_seconds_ = stopwatch_.seconds();
  job.add_compile_time(first_seconds_);
  const auto note_plan = [](void* plan, fw_program* program) {
    *static_cast<Graph*>(plan) = Graph(fw_program_plan(program));
  };
  if (is_saved_ && print_script(*job.scripted_model()).empty())
    fw_session_programs(session_.handle(), note_plan, &only_plan_);
}

std::string ScriptJob::headline() const {
  if (is_saved_) {
    return text("a saved program of ", plural(report().get_int("kernels"), "kernel"),
                ", loaded and first run in ", seconds_text(first_seconds_));
  }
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
