// A model that compiles itself for the inputs that it meets.
#include "ir/tensor_link.hpp"
#include "runtime/model.hpp"
#include "runtime/program_cache.hpp"

using namespace fusewright;
using namespace fusewright::core;

struct fw_session {
  static constexpr size_t kDefaultCapacity = 32;

  fw_session(const fw_pipeline& pipeline, const fw_model& model, size_t capacity)
      : shared{pipeline, capacity > 0 ? capacity : kDefaultCapacity},
        programs(shared, model.opened->inputs(),
                 [opened = model.opened](fw_request& request) { return opened->build(request); }) {
    pipeline.check_order();
    check_extent_names(pipeline, model.opened->inputs());
  }

  ProgramCache::Shared shared;
  ProgramCache programs;
  IdlePool<Caller> callers;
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
  return detail::guarded([&] {
    const LentCaller caller(session->callers);
    session->programs.run({inputs, input_count}, {outputs, output_count}, *caller);
  });
}

size_t fw_session_compilations(const fw_session* session) { return session->shared.compilations; }

void fw_session_programs(fw_session* session, void (*sink)(void* self, fw_program* program),
                         void* self) {
  for (const ProgramCache::EntryRef& entry : session->programs.entries()) {
    fw_program program{entry->program};
    sink(self, &program);
  }
}

void fw_session_shrink(fw_session* session) {
  session->callers.clear();
  for (const ProgramCache::EntryRef& entry : session->programs.entries()) entry->program->shrink();
  drop_recycled_memory();
}
