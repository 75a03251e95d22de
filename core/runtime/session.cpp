// A model that compiles itself for the inputs that it meets.
#include <cstring>

#include "ir/tensor_link.hpp"
#include "runtime/device_run.hpp"
#include "runtime/script_runner.hpp"
#include "saved/cached_programs.hpp"
#include "saved/saved_model.hpp"
#include "saving/save.hpp"

using namespace fusewright;
using namespace fusewright::core;

struct fw_session {
  static constexpr size_t kDefaultCapacity = 32;

  fw_session(const fw_pipeline& pipeline, const fw_model& opened, size_t capacity)
      : model(opened.opened),
        shared{pipeline, capacity > 0 ? capacity : kDefaultCapacity},
        programs(shared, 0, model->inputs(),
                 [this](fw_request& request) { return model->build(request); }) {
    pipeline.check_order();
    check_extent_names(pipeline, model->inputs());
    const SavedModel* saved = model->saved();
    store = saved != nullptr ? saved->new_store(shared.pipeline) : new_cache_store(shared, *model);
    shared.store = store.get();
    shared.is_quiet = saved != nullptr;
  }

  // Null if one graph serves the model.
  ScriptRunner* script() {
    if (!has_looked_for_script) {
      const std::lock_guard lock(script_mutex);
      const fw_script* written = model->script();
      if (written != nullptr && !runner) runner.emplace(shared, *model, *written);
      has_looked_for_script = true;
    }
    return runner ? &*runner : nullptr;
  }

  void run(TensorList inputs, std::span<fw_tensor*> outputs, const Cancellation& cancellation,
           DeviceRun* device_run) {
    cancellation.check();
    const LentCaller caller(callers, device_run);
    ScriptRunner* steps = script();
    if (steps == nullptr) return programs.run(inputs, outputs, *caller);
    if (device_run != nullptr)
      device_run->need_host("the model has sizes or branches that depend on data");
    steps->run(inputs, outputs, *caller, cancellation);
  }

  std::vector<ProgramCache::EntryRef> entries() {
    std::vector<ProgramCache::EntryRef> all = programs.entries();
    if (has_looked_for_script && runner)
      std::ranges::move(runner->entries(), std::back_inserter(all));
    return all;
  }

  std::shared_ptr<const OpenModel> model;
  ProgramCache::Shared shared;
  std::unique_ptr<ProgramStore> store;
  ProgramCache programs;
  IdlePool<Caller> callers;
  std::mutex script_mutex;
  std::atomic<bool> has_looked_for_script = false;
  std::optional<ScriptRunner> runner;
};

fw_error* fw_session_new(const fw_pipeline* pipeline, const fw_model* model, size_t capacity,
                         fw_session** session) {
  return detail::guarded([&] { *session = new fw_session(*pipeline, *model, capacity); });
}

void fw_session_free(fw_session* session) { delete session; }

fw_error* fw_session_program(fw_session* session, fw_tensor* const* inputs, size_t count,
                             fw_program** program) {
  return detail::guarded([&] {
    const LentCaller caller(session->callers);
    *program =
        new fw_program{session->programs.find_or_compile({inputs, count}, *caller, true)->program};
  });
}

fw_error* fw_session_run(fw_session* session, fw_tensor* const* inputs, size_t input_count,
                         fw_tensor** outputs, size_t output_count) {
  return fw_session_run_until(session, inputs, input_count, outputs, output_count, nullptr,
                              nullptr);
}

fw_error* fw_session_run_until(fw_session* session, fw_tensor* const* inputs, size_t input_count,
                               fw_tensor** outputs, size_t output_count,
                               bool (*cancelled)(void* self), void* self) {
  return detail::guarded([&] {
    session->run({inputs, input_count}, {outputs, output_count}, {cancelled, self}, nullptr);
  });
}

fw_error* fw_session_run_on(fw_session* session, const fw_device* device, fw_stream stream,
                            const fw_operand* inputs, size_t input_count, fw_operand* outputs,
                            size_t output_count, bool (*cancelled)(void* self), void* self) {
  return detail::guarded([&] {
    DeviceRun run(*device, stream);
    run.run({inputs, input_count}, {outputs, output_count},
            [&](TensorList given, std::span<fw_tensor*> results) {
              session->run(given, results, {cancelled, self}, &run);
            });
  });
}

size_t fw_session_compilations(const fw_session* session) { return session->shared.compilations; }

size_t fw_session_cache_hits(const fw_session* session) { return session->shared.cache_hits; }

fw_error* fw_session_save(const fw_session* session, const char* path,
                          const fw_save_options* options, size_t* programs) {
  return detail::guarded([&] {
    fw_save_options known{};
    if (options != nullptr) std::memcpy(&known, options, std::min(options->size, sizeof known));
    const size_t count = save_model(session->shared.pipeline, *session->model, path, known);
    if (programs != nullptr) *programs = count;
  });
}

void fw_session_programs(fw_session* session, void (*sink)(void* self, fw_program* program),
                         void* self) {
  for (const ProgramCache::EntryRef& entry : session->entries()) {
    fw_program program{entry->program};
    sink(self, &program);
  }
}

void fw_session_shrink(fw_session* session) {
  session->callers.clear();
  if (session->has_looked_for_script && session->runner) session->runner->shrink();
  for (const ProgramCache::EntryRef& entry : session->entries()) entry->program->shrink();
  drop_recycled_memory();
}
