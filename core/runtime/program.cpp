#include "runtime/program.hpp"

#include "runtime/workspace.hpp"

namespace fusewright::core {
namespace {

[[noreturn]] void refuse_argument(const char* role, const std::string& name, fw_type expected,
                                  fw_tensor* given) {
  if (given == nullptr) fail(role, " '", name, "' is missing");
  const fw_type type = fw_tensor_type(given);
  fail(role, " '", name, "' has the wrong ", type.dtype != expected.dtype ? "type" : "shape",
       ": expected ", Type::from_c(expected), ", given ", Type::from_c(type));
}

}  // namespace

CompiledProgram::CompiledProgram(const fw_pipeline& pipeline, OwnedGraph graph,
                                 const fw_observer* observer)
    : plan_(std::move(graph)) {
  Driver driver(pipeline, plan_, observer);
  driver.run_passes();
  stages_ = divide(plan_, legalize(plan_, driver));
  for (const Stage& stage : stages_.list) {
    CompiledStage& compiled = compiled_.emplace_back();
    if (stage.runner == Runner::HostFunction) {
      compiled.op = &plan_.host()->find(Kind::Operator, stage.opaque.op());
      continue;
    }
    compiled.backend = stage.runner == Runner::Backend ? pipeline.backend : pipeline.fallback;
    compiled.executable = compiled.backend->compile(stage.plan);
  }
  for (const Value value : plan_.inputs()) input_types_.push_back(fw_value_type(value.handle()));
  for (const Value value : plan_.outputs()) output_types_.push_back(fw_value_type(value.handle()));
}

CompiledProgram::~CompiledProgram() = default;

Attrs CompiledProgram::stage_report(size_t index, Node kernel) const {
  const CompiledStage& stage = compiled_[index];
  const Attrs facts;
  if (stage.backend && stage.backend->calls().report != nullptr) {
    stage.backend->check(
        stage.backend->calls().report(stage.executable.get(), kernel.handle(), facts.handle()));
  }
  facts.set("backend", stage.backend ? stage.backend->definition().name : "host");
  return facts;
}

void CompiledProgram::report(Node kernel, AttrsRef facts) const {
  const auto add = [&](const Attrs& more) {
    for (size_t i = 0; i < more.size(); ++i) facts.set(more.at(i));
  };
  if (kernel) {
    const auto found = stages_.kernels.find(kernel);
    if (found == stages_.kernels.end()) fail("the node is not a kernel of this program's plan");
    return add(stage_report(found->second.first, found->second.second));
  }
  int64_t launches = 0;
  for (size_t index = 0; index < compiled_.size(); ++index) {
    const bool whole = stages_.slots.empty();
    const size_t kernels =
        whole ? stages_.kernels.size() : stages_.list[index].kernel_places.size();
    const Attrs own = stage_report(index, {});
    launches += own.get_int("kernels", static_cast<int64_t>(kernels));
    if (whole) add(own);  // The facts of one stage among several say nothing of the whole.
  }
  facts.set("kernels", launches);
}

void CompiledProgram::check_arguments(TensorList inputs, TensorList outputs) const {
  if (inputs.size() != input_types_.size() || outputs.size() != output_types_.size())
    fail("the program has ", input_types_.size(), " inputs and ", output_types_.size(),
         " outputs, but was given ", inputs.size(), " and ", outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr || !same_type(fw_tensor_type(inputs[i]), input_types_[i]))
      refuse_argument("input", plan_.input(i).name(), input_types_[i], inputs[i]);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != nullptr && !same_type(fw_tensor_type(outputs[i]), output_types_[i]))
      refuse_argument("output", plan_.output_name(i), output_types_[i], outputs[i]);
  }
}

std::unique_ptr<Workspace> CompiledProgram::take_workspace() const {
  std::unique_lock lock(idle_mutex_);
  if (idle_.empty()) {
    lock.unlock();
    return std::make_unique<Workspace>(plan_, stages_, compiled_);
  }
  std::unique_ptr<Workspace> workspace = std::move(idle_.back());
  idle_.pop_back();
  return workspace;
}

void CompiledProgram::run(TensorList inputs, std::span<fw_tensor*> outputs, double* seconds) const {
  check_arguments(inputs, outputs);
  // A run that fails may leave anything in its workspace, so that one is not used again.
  std::unique_ptr<Workspace> workspace = take_workspace();
  workspace->run(inputs, outputs, seconds);
  const std::lock_guard lock(idle_mutex_);
  idle_.push_back(std::move(workspace));
}

}  // namespace fusewright::core

using namespace fusewright;

fw_error* fw_program_new(const fw_pipeline* pipeline, const fw_graph* graph,
                         const fw_observer* observer, fw_program** program) {
  return detail::guarded([&] {
    *program = new fw_program{std::make_shared<core::CompiledProgram>(
        *pipeline, Graph(const_cast<fw_graph*>(graph)).clone(), observer)};
  });
}

void fw_program_free(fw_program* program) { delete program; }

fw_graph* fw_program_plan(const fw_program* program) { return program->compiled->plan().handle(); }

fw_error* fw_program_report(const fw_program* program, const fw_node* kernel, fw_attrs* facts) {
  return detail::guarded(
      [&] { program->compiled->report(Node(const_cast<fw_node*>(kernel)), AttrsRef(facts)); });
}

fw_error* fw_program_run(const fw_program* program, fw_tensor* const* inputs, size_t input_count,
                         fw_tensor** outputs, size_t output_count, double* seconds) {
  return detail::guarded(
      [&] { program->compiled->run({inputs, input_count}, {outputs, output_count}, seconds); });
}
