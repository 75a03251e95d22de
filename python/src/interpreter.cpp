#include "interpreter.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace fusewright::python {
namespace {

using namespace std::chrono_literals;

std::atomic<int> busy_threads{0};  // Inside a WithoutGil.
std::atomic<int> pending_forks{0};
thread_local int call_depth = 0;

void start_work() {
  if (call_depth++ > 0) return;
  for (++busy_threads; pending_forks > 0; ++busy_threads) {
    --busy_threads;
    std::this_thread::sleep_for(1ms);
  }
}

// Bounded, since one of them may be in a Python pass that waits for this thread.
void wait_for_other_threads() {
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  const int own = call_depth > 0 ? 1 : 0;
  while (busy_threads > own && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(1ms);
}

// An interpreter that is ending unwinds any daemon thread that asks for the GIL. The compiler's
// frames do not allow that, so the thread stays here until the process is gone.
[[noreturn]] void park_thread() {
  if (call_depth > 0) --busy_threads;
  while (true) pause();
}

void take_gil(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (const abi::__forced_unwind&) {
    park_thread();
  }
}

template <class Function>
Function* openmp_function(const char* name) {
  void* library = dlopen("libgomp.so.1", RTLD_NOW | RTLD_NOLOAD);
  return library != nullptr ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
}

// A child has none of its parent's threads: it would wait for ever for their locks, and for the
// workers of OpenMP. Workers that are dismissed start again, on both sides, when next needed.
bool workers_outlive_fork = false;

void before_fork() {
  ++pending_forks;
  PyThreadState* state = PyEval_SaveThread();
  wait_for_other_threads();
  constexpr int kSoftPause = 1;
  const auto dismiss_workers = openmp_function<int(int)>("omp_pause_resource_all");
  workers_outlive_fork = dismiss_workers == nullptr || dismiss_workers(kSoftPause) != 0;
  take_gil(state);
}

void after_fork_in_child() {
  pending_forks = 0;
  busy_threads = call_depth > 0 ? 1 : 0;
  if (!workers_outlive_fork) return;
  if (const auto limit_levels = openmp_function<void(int)>("omp_set_max_active_levels"))
    limit_levels(0);
}

// Never freed, like the module.
struct ErrorClasses {
  PyObject* base = nullptr;
  PyObject* input = nullptr;
  PyObject* declined = nullptr;
  PyObject* internal = nullptr;
  PyObject* cancelled = nullptr;
} error_classes;

// The latest exception of a Python callback on this thread, and what the compiler was told of it.
struct Raised {
  PyObject* exception = nullptr;
  std::string message;
};
thread_local Raised latest_raised;

fw_error* as_error(const nb::python_error& raised) {
  fw_error_kind kind = FW_ERROR_INTERNAL;
  if (raised.matches(error_classes.input)) kind = FW_ERROR_INPUT;
  if (raised.matches(error_classes.declined)) kind = FW_ERROR_DECLINED;
  std::string message = str_of(raised.value());
  if (!raised.matches(error_classes.base))
    message = class_of(raised.value()) + (message.empty() ? "" : ": ") + message;
  latest_raised.message = message;
  Py_XDECREF(std::exchange(latest_raised.exception, raised.value().inc_ref().ptr()));
  return fw_error_new(kind, message.c_str());
}

void raise_in_python(const Error& error) {
  const std::string said = error.what();
  const nb::object message =
      checked(PyUnicode_DecodeUTF8(said.data(), std::ssize(said), "replace"));
  nb::object cause = nb::steal(std::exchange(latest_raised.exception, nullptr));
  // The compiler may have dealt with that one, and failed later for another reason.
  if (said.find(latest_raised.message) == std::string::npos) cause.reset();
  if (cause.is_valid() && PyErr_GivenExceptionMatches(cause.ptr(), error_classes.base) == 0) {
    if (said != latest_raised.message) cause.attr("add_note")(message);
    return PyErr_SetObject(cause.type().ptr(), cause.ptr());
  }
  PyObject* type = error_classes.internal;
  if (error.kind() == ErrorKind::Input) type = error_classes.input;
  if (error.kind() == ErrorKind::Declined) type = error_classes.declined;
  if (error.kind() == kCancelled) type = error_classes.cancelled;
  const nb::object exception = nb::handle(type)(message);
  if (cause.is_valid()) PyException_SetCause(exception.ptr(), cause.release().ptr());
  PyErr_SetObject(type, exception.ptr());
}

PyObject* add_error_class(nb::module_& module, const char* name, nb::handle bases,
                          const char* doc) {
  const std::string full_name = text("fusewright.", name);
  nb::object type =
      checked(PyErr_NewExceptionWithDoc(full_name.c_str(), doc, bases.ptr(), nullptr));
  module.attr(name) = type;
  return type.release().ptr();
}

}  // namespace

WithoutGil::WithoutGil() : state_(PyEval_SaveThread()) { start_work(); }

WithoutGil::~WithoutGil() {
  if (--call_depth == 0) --busy_threads;
  take_gil(state_);
}

fw_error* call_python(const std::function<void()>& body) noexcept {
  try {
    // Once the interpreter is ending, only the main thread may enter it.
    if (Py_IsInitialized() == 0 && gettid() != getpid()) park_thread();
    const PyGILState_STATE state = PyGILState_Ensure();
    fw_error* error = nullptr;
    try {
      body();
    } catch (const nb::python_error& raised) {
      fw_error* unprintable = detail::guarded([&] { error = as_error(raised); });
      if (unprintable != nullptr) error = unprintable;
    } catch (const std::exception&) {
      error = detail::current_exception_as_error();
    }
    PyGILState_Release(state);
    return error;
  } catch (const abi::__forced_unwind&) {
    park_thread();
  }
}

void bind_interpreter(nb::module_& module) {
  const nb::handle base = error_classes.base =
      add_error_class(module, "Error", PyExc_Exception, "Any failure of the compiler.");
  error_classes.input =
      add_error_class(module, "InputError", nb::make_tuple(base, nb::handle(PyExc_ValueError)),
                      "A model, pipeline, array or plugin is wrong.");
  error_classes.declined =
      add_error_class(module, "DeclinedError", base,
                      "The request is valid, but a recipe or the backend does not take it.");
  error_classes.internal =
      add_error_class(module, "InternalError", base, "A bug in the compiler or in a plugin.");
  error_classes.cancelled =
      add_error_class(module, "CancelledError", base, "RunOptions.terminate stopped the run.");
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      raise_in_python(error);
    }
  });

  // For the command, which prints errors rather than raising them. It has said all of an Error.
  module.def("latest_exception", []() -> nb::object {
    PyObject* raised = latest_raised.exception;
    if (raised == nullptr || PyErr_GivenExceptionMatches(raised, error_classes.base) != 0)
      return nb::none();
    return nb::borrow(raised);
  });

  nb::module_::import_("os").attr("register_at_fork")(
      "before"_a = nb::cpp_function(before_fork),
      "after_in_parent"_a = nb::cpp_function([] { --pending_forks; }),
      "after_in_child"_a = nb::cpp_function(after_fork_in_child));
  // The libraries' destructors must not run under a daemon thread that still compiles.
  Py_AtExit(wait_for_other_threads);
}

}  // namespace fusewright::python
