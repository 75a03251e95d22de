#include "arrays.hpp"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <nanobind/ndarray.h>
#include <numpy/arrayobject.h>

#include <cstring>
#include <numeric>

namespace fusewright::python {
namespace {

using DlpackCode = nb::dlpack::dtype_code;
using DlpackArray = nb::ndarray<nb::ro>;

struct Spelling {
  DType dtype;
  int numpy;
  DlpackCode dlpack;
};

// In the order of DType.
constexpr auto kSpellings = std::to_array<Spelling>({
    {DType::Bool, NPY_BOOL, DlpackCode::Bool},
    {DType::Int8, NPY_INT8, DlpackCode::Int},
    {DType::Int16, NPY_INT16, DlpackCode::Int},
    {DType::Int32, NPY_INT32, DlpackCode::Int},
    {DType::Int64, NPY_INT64, DlpackCode::Int},
    {DType::UInt8, NPY_UINT8, DlpackCode::UInt},
    {DType::UInt16, NPY_UINT16, DlpackCode::UInt},
    {DType::UInt32, NPY_UINT32, DlpackCode::UInt},
    {DType::UInt64, NPY_UINT64, DlpackCode::UInt},
    {DType::Float16, NPY_FLOAT16, DlpackCode::Float},
    {DType::BFloat16, NPY_NOTYPE, DlpackCode::Bfloat},
    {DType::Float32, NPY_FLOAT32, DlpackCode::Float},
    {DType::Float64, NPY_FLOAT64, DlpackCode::Float},
    {DType::Complex64, NPY_COMPLEX64, DlpackCode::Complex},
    {DType::Complex128, NPY_COMPLEX128, DlpackCode::Complex},
});

template <class... Parts>
[[noreturn, gnu::cold]] void refuse_array(Role role, const Parts&... why) {
  fail(role.kind, role.name.empty() ? "" : text(" '", role.name, "'"), ' ', why...);
}

PyArrayObject* as_ndarray(nb::handle array) {
  return reinterpret_cast<PyArrayObject*>(array.ptr());
}

// A new reference, which NumPy's functions take over.
PyArray_Descr* numpy_type(DType dtype) {
  if (dtype != DType::BFloat16)
    return PyArray_DescrFromType(kSpellings.at(static_cast<size_t>(dtype) - 1).numpy);
  const nb::object bfloat16 = nb::module_::import_("ml_dtypes").attr("bfloat16");
  PyArray_Descr* type = nullptr;
  if (PyArray_DescrConverter(bfloat16.ptr(), &type) == 0) throw nb::python_error();
  return type;
}

std::optional<DType> from_numpy_type(const PyArray_Descr* type) {
  int number = type->type_num;
  if (number == NPY_LONGLONG) number = NPY_INT64;
  if (number == NPY_ULONGLONG) number = NPY_UINT64;
  for (const Spelling& spelling : kSpellings) {
    if (spelling.numpy == number) return spelling.dtype;
  }
  if (std::string_view(type->typeobj->tp_name).ends_with("bfloat16")) return DType::BFloat16;
  return std::nullopt;
}

DType element_type(nb::handle array, Role role) {
  if (const auto dtype = from_numpy_type(PyArray_DESCR(as_ndarray(array)))) return *dtype;
  refuse_array(role, "has the element type ", str_of(array.attr("dtype")),
               ", which is not supported");
}

nb::object numpy_view(fw_type type, void* data, const npy_intp* strides, bool writable,
                      nb::object owner) {
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, numpy_type(static_cast<DType>(type.dtype)), static_cast<int>(type.rank),
      type.dims, strides, data, writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (PyArray_SetBaseObject(as_ndarray(array), owner.release().ptr()) != 0)
    throw nb::python_error();
  return array;
}

nb::object dlpack_capsule(nb::handle array, Role role) {
  // PyTorch exports such a view without its sign.
  if (nb::hasattr(array, "is_neg") && array.attr("is_neg")().is(Py_True))
    refuse_array(role, "is a negated view: call resolve_neg() on it");
  try {
    return array.attr("__dlpack__")("max_version"_a = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    if (error.matches(PyExc_TypeError)) return array.attr("__dlpack__")();
    if (!error.matches(PyExc_BufferError)) throw;
    refuse_array(role, "cannot be shared: ", str_of(error.value()));
  }
}

// NumPy's own from_dlpack does not know bfloat16.
nb::object from_dlpack(nb::handle array, Role role, bool to_write) {
  const nb::object capsule = dlpack_capsule(array, role);
  auto shared = std::make_unique<DlpackArray>();
  // Only a versioned capsule says whether its memory may be written.
  nb::ndarray<> writable;
  if (to_write && PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0 &&
      nb::try_cast(capsule, writable, false)) {
    *shared = DlpackArray(writable);
  } else if (!nb::try_cast(capsule, *shared, false)) {
    refuse_array(role, "did not give a DLPack capsule that can be read");
  }
  const int device = shared->device_type();
  if (device != nb::device::cpu::value && device != nb::device::cuda_host::value)
    refuse_array(role, "is on a device (DLPack type ", device, "): move it to the CPU");

  const nb::dlpack::dtype given = shared->dtype();
  const auto spelling = std::ranges::find_if(kSpellings, [&](const Spelling& each) {
    return static_cast<uint8_t>(each.dlpack) == given.code && given.lanes == 1 &&
           8 * bytes_of(each.dtype) == given.bits;
  });
  if (spelling == kSpellings.end()) {
    refuse_array(role, "has an element type that is not supported (DLPack code ", given.code, ", ",
                 given.bits, " bits)");
  }
  const fw_type type{static_cast<fw_dtype>(spelling->dtype), shared->ndim(), shared->shape_ptr()};
  if (shared->data_handle() == nullptr && shared->size() > 0) refuse_array(role, "has no data");
  Ints strides(type.rank);
  for (size_t axis = 0; axis < type.rank; ++axis)
    strides[axis] = shared->stride(axis) * bytes_of(spelling->dtype);
  void* data = const_cast<void*>(shared->data());
  nb::capsule owner(shared.release(),
                    [](void* kept) noexcept { delete static_cast<DlpackArray*>(kept); });
  return numpy_view(type, data, strides.data(), writable.is_valid(), std::move(owner));
}

nb::object converted(nb::handle data, PyArray_Descr* type, int requirements) {
  return checked(PyArray_FromAny(data.ptr(), type, 0, 0, requirements, nullptr));
}

// Numbers may be rounded to a float type. Any other change of value is refused.
nb::object from_numbers(nb::handle data, std::optional<DType> dtype, Role role) {
  nb::object natural = converted(data, nullptr, 0);
  if (!from_numpy_type(PyArray_DESCR(as_ndarray(natural))))
    refuse_array(role, "must be an array, a list of numbers or a number, not ", class_of(data));
  const DType from = element_type(natural, role);
  if (!dtype || from == *dtype) return natural;
  if (is_complex(from) && !is_complex(*dtype)) refuse_array(role, "is complex, not ", *dtype);
  nb::object result = converted(natural, numpy_type(*dtype), NPY_ARRAY_FORCECAST);
  const bool rounds = is_float(*dtype) || is_complex(*dtype);
  if (!rounds && !result.attr("tolist")().equal(natural.attr("tolist")()))
    refuse_array(role, "has a value that ", *dtype, " cannot hold");
  return result;
}

nb::object as_numpy(nb::handle data, std::optional<DType> dtype, Role role) {
  if (PyArray_Check(data.ptr())) return nb::borrow(data);
  if (PyArray_IsScalar(data.ptr(), Generic)) return converted(data, nullptr, 0);
  if (nb::hasattr(data, "__dlpack__")) return from_dlpack(data, role, false);
  return from_numbers(data, dtype, role);
}

// NumPy takes any byte but zero as true, and kernels only one.
bool has_loose_bools(PyArrayObject* array) {
  const auto* bytes = static_cast<const uint8_t*>(PyArray_DATA(array));
  return std::reduce(bytes, bytes + PyArray_SIZE(array), uint8_t{0}, std::bit_or<uint8_t>()) > 1;
}

// The array itself if it has a tensor's layout, and else a copy that has.
nb::object dense(nb::object array, DType dtype) {
  const bool fits = PyArray_ISCARRAY_RO(as_ndarray(array));
  if (!fits) array = converted(array, numpy_type(dtype), NPY_ARRAY_CARRAY_RO);
  if (dtype != DType::Bool || !has_loose_bools(as_ndarray(array))) return array;
  return converted(array.attr("view")("uint8"), numpy_type(dtype), NPY_ARRAY_FORCECAST);
}

Tensor borrow_memory(nb::handle object, DType dtype) {
  PyArrayObject* array = as_ndarray(object);
  const fw_type type{static_cast<fw_dtype>(dtype), static_cast<size_t>(PyArray_NDIM(array)),
                     PyArray_DIMS(array)};
  // NumPy calls an empty array aligned wherever it points.
  void* data = PyArray_SIZE(array) > 0 ? PyArray_DATA(array) : nullptr;
  fw_tensor* tensor = nullptr;
  detail::check(fw_tensor_wrap(type, data, nullptr, nullptr, &tensor));
  return Tensor::adopt(tensor);
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

Arguments::Arguments(size_t input_count, size_t output_count)
    : inputs(input_count), outputs(output_count), results_(output_count) {
  lenders_.reserve(input_count + output_count);
}

void Arguments::set_input(size_t index, nb::handle array, std::string_view name,
                          std::optional<DType> expected) {
  const Role role{"input", name};
  nb::object given = as_numpy(array, expected, role);
  const DType dtype = element_type(given, role);
  inputs[index] = borrow_memory(lenders_.emplace_back(dense(std::move(given), dtype)), dtype);
}

void Arguments::set_output(size_t index, nb::handle array, std::string_view name) {
  const Role role{"the buffer for output", name};
  if (!is_array(array)) refuse_array(role, "must be an array, not ", class_of(array));
  const nb::handle buffer = lenders_.emplace_back(
      PyArray_Check(array.ptr()) ? nb::borrow(array) : from_dlpack(array, role, true));
  PyArrayObject* layout = as_ndarray(buffer);
  if (!PyArray_ISWRITEABLE(layout)) refuse_array(role, "is read-only");
  if (!PyArray_IS_C_CONTIGUOUS(layout)) refuse_array(role, "is not contiguous in row-major order");
  if (!PyArray_ISALIGNED(layout)) refuse_array(role, "is not aligned to its elements");
  if (!PyArray_ISNOTSWAPPED(layout)) refuse_array(role, "is byte-swapped");
  outputs[index] = borrow_memory(buffer, element_type(buffer, role));
  results_[index] = nb::borrow(array);
}

nb::object Arguments::result(size_t index) {
  if (!results_[index].is_valid()) results_[index] = to_numpy(std::move(outputs[index]), true);
  return results_[index];
}

Tensor copy_to_tensor(nb::handle data, std::optional<DType> dtype, Role role) {
  nb::object array = as_numpy(data, dtype, role);
  if (dtype) array = from_numbers(array, dtype, role);
  const DType stored = element_type(array, role);
  array = dense(array, stored);
  const Tensor lent = borrow_memory(array, stored);
  Tensor copy(lent.type());
  std::copy_n(lent.data<char>(), lent.bytes(), copy.data<char>());
  return copy;
}

nb::object to_numpy(Tensor tensor, bool writable) {
  const fw_type type = fw_tensor_type(tensor.handle());
  void* data = tensor.data();
  nb::capsule owner(tensor.release(),
                    [](void* kept) noexcept { fw_tensor_release(static_cast<fw_tensor*>(kept)); });
  return numpy_view(type, data, nullptr, writable, std::move(owner));
}

DType to_dtype(nb::handle dtype) {
  if (nb::isinstance<nb::str>(dtype)) return dtype_named(nb::cast<std::string>(dtype));
  PyArray_Descr* type = nullptr;
  if (PyArray_DescrConverter(dtype.ptr(), &type) == 0) throw nb::python_error();
  const nb::object kept = nb::steal(reinterpret_cast<PyObject*>(type));
  if (const auto known = from_numpy_type(type)) return *known;
  fail("unknown element type '", str_of(kept), "'");
}

bool is_array(nb::handle object) {
  return PyArray_Check(object.ptr()) ||
         (!PyType_Check(object.ptr()) && nb::hasattr(object, "__dlpack__"));
}

}  // namespace fusewright::python
