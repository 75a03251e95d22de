// Crossing between Python and the compiler: the GIL, exceptions, forks and the interpreter's end.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <functional>
#include <fusewright/script.hpp>
#include <fusewright/session.hpp>

namespace fusewright::python {

namespace nb = nanobind;
using namespace nb::literals;

// Releases the GIL for work in the compiler. A fork, and the end of the process, wait for it.
class WithoutGil {
public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

private:
  PyThreadState* state_;
};

// Runs `body` with the GIL, on any thread. A Python exception travels through the compiler as the
// error returned, and is raised again, with its traceback, where the compiler was called.
fw_error* call_python(const std::function<void()>& body) noexcept;

// Takes over the result of a call of Python's C API, or throws its exception.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

template <class... Parts>
[[noreturn, gnu::cold]] void wrong_type(const Parts&... parts) {
  throw nb::type_error(text(parts...).c_str());
}

// Python's str(), which may hold what UTF-8 cannot.
inline std::string str_of(nb::handle object) {
  const nb::object string = checked(PyObject_Str(object.ptr()));
  return PyBytes_AsString(
      checked(PyUnicode_AsEncodedString(string.ptr(), "utf-8", "backslashreplace")).ptr());
}

inline std::string class_of(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

// Each part of the module adds its own names.
void bind_interpreter(nb::module_& module);
void bind_extents(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_plugins(nb::module_& module);
void bind_program(nb::module_& module);
void bind_session(nb::module_& module);

}  // namespace fusewright::python
