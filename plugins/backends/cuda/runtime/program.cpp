#include "runtime/program.hpp"

#include "runtime/context.hpp"

namespace fusewright::cuda {

std::unique_ptr<RunContext> Program::new_context() const {
  if (device == nullptr) fail(why_no_device);
  return std::make_unique<Context>(*this);
}

void Program::report(Node kernel, AttrsRef facts) const {
  if (!kernel) {
    size_t launches = 0;
    for (const Kernel& each : kernels) launches += each.calls.size();
    facts.set("kernels", launches);
    facts.set("arena_bytes", storage.arena.hinted_bytes());
    if (is_emulated) facts.set("emulated", true);
    if (const auto counts = module != nullptr ? module->counts() : std::nullopt) {
      facts.set("global_sectors", counts->global_sectors);
      facts.set("bank_conflicts", counts->bank_conflicts);
    }
    return;
  }
  const Kernel& compiled = kernels[positions.at(kernel)];
  std::string code;
  for (const Call& call : compiled.calls) {
    code += call.gemm ? "// A call of cuBLAS.\n" : functions[call.function].text;
  }
  facts.set("schedule", compiled.schedule);
  facts.set("code", code);
  facts.set("bytes", compiled.cost.bytes);
  facts.set("flops", static_cast<int64_t>(std::min(compiled.cost.flops, 1e18)));
}

}  // namespace fusewright::cuda
