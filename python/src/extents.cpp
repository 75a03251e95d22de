#include "extents.hpp"

namespace fusewright::python {
namespace {

using Self = const HeldExtent&;

nb::object not_implemented() { return nb::borrow(Py_NotImplemented); }

// Beside a float, or for an operation that no formula has, an extent is pinned and acts as an int.
nb::object as_int(Self self, const std::string& method, nb::handle other) {
  const nb::object number = nb::int_(self.get().pin());
  if (PyFloat_Check(other.ptr())) return nb::float_(number).attr(method.c_str())(other);
  return number.attr(method.c_str())(
      PyIndex_Check(other.ptr()) != 0 ? checked(PyNumber_Index(other.ptr())) : nb::borrow(other));
}

// `Result combine(Extent self, Extent other)` serves when the other is whole too.
template <class Combine>
void bind_binary(nb::class_<HeldExtent>& type, const std::string& method, Combine combine) {
  const auto call = [=](Self self, nb::handle other) -> nb::object {
    const std::optional<Extent> second = to_extent(other);
    if (!second) {
      const bool is_number = PyFloat_Check(other.ptr()) || PyLong_Check(other.ptr());
      return is_number ? as_int(self, method, other) : not_implemented();
    }
    const auto result = combine(self.get(), *second);
    if constexpr (std::same_as<decltype(result), const bool>) {
      return nb::bool_(result);
    } else {
      return to_python(self.hold(result));
    }
  };
  type.def(method.c_str(), call, nb::arg().none(), nb::is_operator());
}

Extent checked_divisor(Extent divisor) {
  if (holds(unequal(divisor, 0))) return divisor;
  PyErr_SetString(PyExc_ZeroDivisionError, "an extent is divided by zero");
  throw nb::python_error();
}

void bind_arithmetic(nb::class_<HeldExtent>& type) {
  for (const auto& [name, op] : {std::pair{"add", FW_EXTENT_ADD},
                                 {"sub", FW_EXTENT_SUB},
                                 {"mul", FW_EXTENT_MUL},
                                 {"floordiv", FW_EXTENT_FLOOR_DIV},
                                 {"mod", FW_EXTENT_FLOOR_MOD}}) {
    const auto combine = [op = op](Extent a, Extent b) {
      const bool divides = op == FW_EXTENT_FLOOR_DIV || op == FW_EXTENT_FLOOR_MOD;
      return a.apply(op, divides ? checked_divisor(b) : b);
    };
    bind_binary(type, text("__", name, "__"), combine);
    bind_binary(type, text("__r", name, "__"), [=](Extent a, Extent b) { return combine(b, a); });
  }
  for (const char* method : {"__truediv__", "__rtruediv__", "__pow__", "__rpow__"}) {
    const auto call = [=](Self self, nb::handle other) {
      const bool is_number = PyFloat_Check(other.ptr()) || PyIndex_Check(other.ptr()) != 0;
      return is_number ? as_int(self, method, other) : not_implemented();
    };
    type.def(method, call, nb::is_operator());
  }
  type.def("__neg__", [](Self self) { return to_python(self.hold(-self.get())); })
      .def("__abs__", [](Self self) { return to_python(self.hold(max(self.get(), -self.get()))); });
  bind_binary(type, "min", [](Extent a, Extent b) { return min(a, b); });
  bind_binary(type, "max", [](Extent a, Extent b) { return max(a, b); });
}

void bind_questions(nb::class_<HeldExtent>& type) {
  bind_binary(type, "__eq__", [](Extent a, Extent b) { return holds(equal(a, b)); });
  bind_binary(type, "__ne__", [](Extent a, Extent b) { return holds(unequal(a, b)); });
  bind_binary(type, "__lt__", [](Extent a, Extent b) { return holds(a < b); });
  bind_binary(type, "__le__", [](Extent a, Extent b) { return holds(a <= b); });
  bind_binary(type, "__gt__", [](Extent a, Extent b) { return holds(a > b); });
  bind_binary(type, "__ge__", [](Extent a, Extent b) { return holds(a >= b); });
  for (const char* method : {"__index__", "__int__", "__hash__"})
    type.def(method, [](Self self) { return self.get().pin(); });
  type.def("__bool__", [](Self self) { return holds(unequal(self.get(), 0)); })
      .def_prop_ro(
          "hint", [](Self self) { return self.get().hint(); },
          "Its value in the request being compiled: for prices and messages, not for correctness.")
      .def_prop_ro(
          "least", [](Self self) { return self.get().least(); },
          "It is provably no less. The lowest int64 stands for no bound.")
      .def_prop_ro(
          "most", [](Self self) { return self.get().most(); },
          "It is provably no more. The highest int64 stands for no bound.");
}

// For a program's owner, who knows the value of each of its graph's symbols.
std::vector<Shape> evaluate(const nb::list& lists, const Ints& symbols) {
  std::vector<Shape> results;
  results.reserve(lists.size());
  for (const nb::handle list : lists) {
    Shape& numbers = results.emplace_back();
    for (const Extent extent : to_extents(list, "a list")) numbers.push_back(extent.at(symbols));
  }
  return results;
}

}  // namespace

nb::object to_python(const HeldExtent& extent) {
  const std::optional<int64_t> number = extent.get().number();
  return number ? nb::int_(*number) : nb::cast(HeldExtent(extent));
}

std::optional<Extent> to_extent(nb::handle object) {
  if (nb::isinstance<HeldExtent>(object)) return nb::cast<const HeldExtent&>(object).get();
  int64_t number = 0;
  if (PyIndex_Check(object.ptr()) == 0 ||
      !nb::try_cast(checked(PyNumber_Index(object.ptr())), number))
    return std::nullopt;
  return number;
}

Extents to_extents(nb::handle items, const char* what) {
  Extents extents;
  for (const nb::handle item : items) {
    const std::optional<Extent> extent = to_extent(item);
    if (!extent) wrong_type(what, " must hold 64-bit integers or Extents, not ", str_of(item));
    extents.push_back(*extent);
  }
  return extents;
}

void bind_extents(nb::module_& module) {
  nb::class_<HeldExtent> type(
      module, "Extent",
      "An integer that is known only when a program runs. Arithmetic gives another. A comparison "
      "answers by the hint and records a guard; int() and hash() pin it.");
  bind_arithmetic(type);
  bind_questions(type);
  type.def("__repr__",
           [](Self self) { return self.expired() ? text("<Extent, expired>") : text(self.get()); });
  nb::class_<ExtentGuard>(module, "Guard", "A condition under which a graph or a program is valid.")
      .def_ro("condition", &ExtentGuard::condition)
      .def_ro("asker", &ExtentGuard::asker, "Who recorded it.")
      .def_ro("pins", &ExtentGuard::pins, "Whether it leaves an extent only one value.")
      .def("__repr__", [](const ExtentGuard& self) {
        return text("<Guard ", self.condition, ", from ", self.asker, '>');
      });
  module.def("evaluate_extents", evaluate);
}

}  // namespace fusewright::python
