#include "runtime/program.hpp"

#include "ir/symbolic.hpp"
#include "runtime/workspace.hpp"

namespace fusewright::core {

CompiledProgram::CompiledProgram(const fw_pipeline& pipeline, OwnedGraph graph,
                                 const fw_observer* observer)
    : plan_(std::move(graph)) {
  const std::string why_pinned = pipeline.why_shapes_are_pinned();
  if (!why_pinned.empty() && symbols_of(plan_) != nullptr) {
    const Asking asking(symbols_of(plan_), text("the host, since ", why_pinned));
    pin_graph(plan_);
  }
  Driver driver(pipeline, plan_, observer);
  driver.run_passes();
  segments_ = divide(plan_, legalize(plan_, driver));
  for (const Segment& segment : segments_.list) {
    CompiledSegment& compiled = compiled_.emplace_back();
    if (segment.runner == Runner::HostFunction) {
      compiled.op = &plan_.host()->find(Kind::Operator, segment.opaque.op());
      compiled.attrs = segment.opaque.attrs();
      continue;
    }
    compiled.backend = segment.runner == Runner::Backend ? pipeline.backend : pipeline.fallback;
    compiled.executable = compiled.backend->compile(segment.plan);
  }
  if (Symbols* symbols = symbols_of(plan_)) symbols->freeze();
  for (const Value output : plan_.outputs()) output_types_.push_back(output.symbolic_type());
  find_pattern();
}

void CompiledProgram::find_pattern() {
  std::vector<InputRule> rules;
  for (const Value input : plan_.inputs())
    rules.push_back({SymbolicType{input.dtype(), written_extents(input)}});
  pattern_ = InputPattern(std::move(rules), symbols_of(plan_));
}

CompiledProgram::~CompiledProgram() = default;

Attrs CompiledProgram::segment_report(size_t index, Node kernel) const {
  const CompiledSegment& segment = compiled_[index];
  const Attrs facts;
  if (segment.backend && segment.backend->calls().report != nullptr) {
    segment.backend->check(
        segment.backend->calls().report(segment.executable.get(), kernel.handle(), facts.handle()));
  }
  facts.set("backend", segment.backend ? segment.backend->definition().name : "host");
  return facts;
}

void CompiledProgram::report(Node kernel, AttrsRef facts) const {
  const auto add = [&](const Attrs& more) {
    for (size_t i = 0; i < more.size(); ++i) facts.set(more.at(i));
  };
  if (kernel) {
    const auto found = segments_.kernels.find(kernel);
    if (found == segments_.kernels.end()) fail("the node is not a kernel of this program's plan");
    return add(segment_report(found->second.first, found->second.second));
  }
  int64_t launches = 0;
  for (size_t index = 0; index < compiled_.size(); ++index) {
    const bool whole = segments_.slots.empty();
    const size_t kernels =
        whole ? segments_.kernels.size() : segments_.list[index].kernel_places.size();
    const Attrs own = segment_report(index, {});
    launches += own.get_int("kernels", static_cast<int64_t>(kernels));
    if (whole) add(own);  // The facts of one segment among several say nothing of the whole.
  }
  facts.set("kernels", loaded_kernels_.value_or(launches));
}

std::optional<std::vector<Type>> CompiledProgram::output_types(TensorList inputs) const {
  const LentCaller caller(callers_);
  if (!pattern_.bind(inputs, caller->symbols)) return std::nullopt;
  std::vector<Type> types;
  for (const SymbolicType& type : output_types_) {
    types.push_back({type.dtype, {}});
    evaluate_shape(type.shape, caller->symbols, types.back().shape);
  }
  return types;
}

void CompiledProgram::run(TensorList inputs, std::span<fw_tensor*> outputs, double* seconds,
                          DeviceRun* device_run) const {
  const LentCaller caller(callers_, device_run);
  if (inputs.size() == plan_.input_count() && !pattern_.bind(inputs, caller->symbols))
    fail(pattern_.explain(inputs, [&](size_t input) { return plan_.input(input).name(); }));
  run(inputs, outputs, is_loaded() ? nullptr : seconds, *caller);
}

void CompiledProgram::run(TensorList inputs, std::span<fw_tensor*> outputs, double* seconds,
                          Caller& caller) const {
  if (inputs.size() != plan_.input_count() || outputs.size() != output_types_.size())
    fail("the program has ", plan_.input_count(), " inputs and ", output_types_.size(),
         " outputs, but was given ", inputs.size(), " and ", outputs.size());
  // A run that fails may leave anything in its workspace, so that one is not used again.
  std::unique_ptr<Workspace> workspace = workspaces_.take();
  if (!workspace)
    workspace = std::make_unique<Workspace>(plan_, segments_, compiled_, output_types_);
  workspace->run(inputs, outputs, seconds, caller);
  workspaces_.put(std::move(workspace));
}

void CompiledProgram::shrink() const {
  workspaces_.clear();
  callers_.clear();
}

}  // namespace fusewright::core

using namespace fusewright;

fw_error* fw_program_new(const fw_pipeline* pipeline, const fw_graph* graph,
                         const fw_observer* observer, fw_program** program) {
  return detail::guarded([&] {
    *program = new fw_program{std::make_shared<core::CompiledProgram>(
        *pipeline, core::pinned_copy(Graph(const_cast<fw_graph*>(graph))), observer)};
  });
}

fw_error* fw_program_new_symbolic(const fw_pipeline* pipeline, const fw_graph* graph,
                                  const fw_observer* observer, fw_program** program) {
  return detail::guarded([&] {
    *program = new fw_program{std::make_shared<core::CompiledProgram>(
        *pipeline, core::copy_with_own_symbols(Graph(const_cast<fw_graph*>(graph))), observer)};
  });
}

bool fw_program_accepts(const fw_program* program, fw_tensor* const* inputs, size_t count,
                        fw_type_sink sink, void* self) {
  const auto types = program->compiled->output_types({inputs, count});
  for (size_t i = 0; types && sink != nullptr && i < types->size(); ++i)
    sink(self, (*types)[i].c());
  return types.has_value();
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
