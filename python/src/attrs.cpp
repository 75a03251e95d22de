#include "attrs.hpp"

#include "arrays.hpp"
#include "extents.hpp"

namespace fusewright::python {
namespace {

nb::object attr_value(AttrsView attrs, fw_attr attr) {
  switch (attr.kind) {
    case FW_ATTR_BOOL: return nb::cast(attrs.get_bool(attr.name));
    case FW_ATTR_INT: return nb::cast(attrs.get_int(attr.name));
    case FW_ATTR_FLOAT: return nb::cast(attrs.get_float(attr.name));
    case FW_ATTR_STRING: return nb::cast(attrs.get_string(attr.name));
    case FW_ATTR_INTS: return nb::cast(attrs.get_ints(attr.name));
    case FW_ATTR_FLOATS: return nb::cast(attrs.get_floats(attr.name));
    case FW_ATTR_STRINGS: return nb::cast(attrs.get_strings(attr.name));
    case FW_ATTR_TENSOR: return to_numpy(attrs.get_tensor(attr.name), false);
    default: return nb::none();
  }
}

bool is_whole(nb::handle number) { return PyIndex_Check(number.ptr()) != 0; }

Extent whole_number(const std::string& name, nb::handle number) {
  const std::optional<Extent> extent = to_extent(number);
  if (!extent) fail("attribute '", name, "' does not fit in 64 bits");
  return *extent;
}

void set_list(const AttrsRef& attrs, const std::string& name, const nb::list& items) {
  std::vector<double> floats;
  std::vector<std::string> strings;
  if (std::all_of(items.begin(), items.end(), is_whole)) {
    Extents extents;
    for (const nb::handle item : items) extents.push_back(whole_number(name, item));
    attrs.set(name.c_str(), extents);
  } else if (nb::try_cast(items, strings)) {
    attrs.set(name.c_str(), strings);
  } else if (nb::try_cast(items, floats)) {
    attrs.set(name.c_str(), floats);
  } else {
    wrong_type("the items of attribute '", name, "' must all be numbers, or all strings");
  }
}

}  // namespace

nb::dict to_dict(AttrsView attrs) {
  nb::dict entries;
  for (size_t i = 0; i < attrs.size(); ++i)
    entries[attrs.at(i).name] = attr_value(attrs, attrs.at(i));
  return entries;
}

void set_attr(const AttrsRef& attrs, const std::string& name, nb::handle value) {
  const char* key = name.c_str();
  if (value.is_none()) return attrs.erase(key);
  if (nb::isinstance<nb::bool_>(value)) return attrs.set(key, value.is(Py_True));
  if (nb::isinstance<nb::str>(value)) return attrs.set(key, nb::cast<std::string>(value));
  if (nb::isinstance<nb::float_>(value)) return attrs.set(key, nb::cast<double>(value));
  if (is_array(value)) return attrs.set(key, copy_to_tensor(value, {}, {"attribute", name}));
  if (is_whole(value)) return attrs.set(key, whole_number(name, value));
  if (nb::isinstance<nb::sequence>(value) && !nb::isinstance<nb::bytes>(value))
    return set_list(attrs, name, nb::list(value));
  const nb::module_ numpy = nb::module_::import_("numpy");
  if (value.is_type() || nb::isinstance(value, numpy.attr("dtype")))
    return attrs.set(key, to_dtype(value));
  if (nb::isinstance(value, numpy.attr("bool_"))) return attrs.set(key, bool(nb::bool_(value)));
  if (nb::isinstance(value, numpy.attr("floating"))) return attrs.set(key, nb::cast<double>(value));
  wrong_type("attribute '", name, "' cannot be a ", class_of(value));
}

Attrs to_attrs(const nb::dict& entries) {
  Attrs attrs;
  for (const auto [name, value] : entries) set_attr(attrs, str_of(name), value);
  return attrs;
}

}  // namespace fusewright::python
