// Errors, types, tensors and dictionaries as C++ values. c/types.h has the contracts.
// Names in fusewright::detail are private to these headers.
#pragma once

#include <fusewright/c/types.h>

#include <array>
#include <concepts>
#include <cstdio>
#include <initializer_list>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fusewright {

enum class ErrorKind : fw_error_kind {
  Input = FW_ERROR_INPUT,
  Declined = FW_ERROR_DECLINED,
  Internal = FW_ERROR_INTERNAL,
};

class Error : public std::runtime_error {
public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

private:
  ErrorKind kind_;
};

enum class DType : fw_dtype {
  Bool = FW_BOOL,
  Int8 = FW_INT8,
  Int16 = FW_INT16,
  Int32 = FW_INT32,
  Int64 = FW_INT64,
  UInt8 = FW_UINT8,
  UInt16 = FW_UINT16,
  UInt32 = FW_UINT32,
  UInt64 = FW_UINT64,
  Float16 = FW_FLOAT16,
  BFloat16 = FW_BFLOAT16,
  Float32 = FW_FLOAT32,
  Float64 = FW_FLOAT64,
  Complex64 = FW_COMPLEX64,
  Complex128 = FW_COMPLEX128,
};

constexpr bool is_signed(DType t) { return t >= DType::Int8 && t <= DType::Int64; }
constexpr bool is_unsigned(DType t) { return t >= DType::UInt8 && t <= DType::UInt64; }
constexpr bool is_integer(DType t) { return is_signed(t) || is_unsigned(t); }
constexpr bool is_half(DType t) { return t == DType::Float16 || t == DType::BFloat16; }
constexpr bool is_float(DType t) { return t >= DType::Float16 && t <= DType::Float64; }
constexpr bool is_complex(DType t) { return t == DType::Complex64 || t == DType::Complex128; }
inline int64_t bytes_of(DType t) {
  return static_cast<int64_t>(fw_dtype_bytes(static_cast<fw_dtype>(t)));
}
inline const char* name_of(DType t) {
  const char* name = fw_dtype_name(static_cast<fw_dtype>(t));
  return name != nullptr ? name : "unknown";
}

using Ints = std::vector<int64_t>;
using Shape = std::vector<int64_t>;

inline int64_t element_count(std::span<const int64_t> shape) {
  uint64_t count = 1;  // Unsigned, since the extents before a zero may overflow.
  for (const int64_t extent : shape) count *= static_cast<uint64_t>(extent);
  return static_cast<int64_t>(count);
}

struct Type {
  DType dtype = DType::Float32;
  Shape shape;

  static Type from_c(fw_type type) {
    return {static_cast<DType>(type.dtype), Shape(type.dims, type.dims + type.rank)};
  }
  fw_type c() const { return {static_cast<fw_dtype>(dtype), shape.size(), shape.data()}; }
  int64_t elements() const { return element_count(shape); }
  int64_t bytes() const { return elements() * bytes_of(dtype); }
  bool operator==(const Type&) const = default;
};

namespace detail {

inline void append(std::string& out, std::string_view part) { out += part; }
inline void append(std::string& out, char part) { out += part; }
inline void append(std::string& out, DType part) { out += name_of(part); }
template <std::integral T>
void append(std::string& out, T part) {
  out += std::to_string(part);
}
inline void append(std::string& out, double part) {
  std::array<char, 32> digits{};
  if (std::snprintf(digits.data(), digits.size(), "%g", part) > 0) out += digits.data();
}
inline void append(std::string& out, std::span<const int64_t> part) {
  out += '[';
  for (size_t i = 0; i < part.size(); ++i) out += (i > 0 ? ", " : "") + std::to_string(part[i]);
  out += ']';
}
inline void append(std::string& out, const Type& part) {
  append(out, part.dtype);
  append(out, part.shape);
}

[[noreturn, gnu::noinline]] inline void raise(fw_error* error) {
  const auto kind = static_cast<ErrorKind>(fw_error_get_kind(error));
  const std::string message = fw_error_message(error);
  fw_error_free(error);
  throw Error(kind, message);
}

inline void check(fw_error* error) {
  if (error != nullptr) raise(error);
}

[[gnu::noinline]] inline fw_error* current_exception_as_error() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return fw_error_new(static_cast<fw_error_kind>(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return fw_error_new(FW_ERROR_INPUT, "out of memory");
  } catch (const std::exception& error) {
    return fw_error_new(FW_ERROR_INTERNAL, error.what());
  } catch (...) {
    return fw_error_new(FW_ERROR_INTERNAL, "an exception of an unknown type was thrown");
  }
}

// No exception may cross the C boundary.
template <class Body>
fw_error* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return current_exception_as_error();
  }
}

template <class Wrapper, class Handle>
void collect(void* list, Handle* handle) {
  static_cast<std::vector<Wrapper>*>(list)->emplace_back(handle);
}

template <class Range>
auto handles(const Range& wrappers) {
  std::vector<decltype(wrappers.begin()->handle())> list;
  list.reserve(wrappers.size());
  for (const auto& wrapper : wrappers) list.push_back(wrapper.handle());
  return list;
}

inline void append_text(void* out, const char* piece, size_t length) {
  static_cast<std::string*>(out)->append(piece, length);
}

}  // namespace detail

// Joins strings, numbers, element types, shapes and types.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string out;
  (detail::append(out, parts), ...);
  return out;
}

// The user's model, pipeline or data is wrong.
template <class... Parts>
[[noreturn, gnu::cold]] void fail(const Parts&... parts) {
  throw Error(ErrorKind::Input, text(parts...));
}

// The request is valid, but not one that this recipe or backend takes.
template <class... Parts>
[[noreturn, gnu::cold]] void decline(const Parts&... parts) {
  throw Error(ErrorKind::Declined, text(parts...));
}

inline DType dtype_named(const std::string& name) {
  const fw_dtype dtype = fw_dtype_from_name(name.c_str());
  if (dtype == 0) fail("unknown element type '", name, "'");
  return static_cast<DType>(dtype);
}

// A shared reference to a tensor, or to none.
class Tensor {
public:
  Tensor() = default;
  explicit Tensor(const Type& type) { detail::check(fw_tensor_new(type.c(), &handle_)); }
  explicit Tensor(fw_tensor* borrowed) : handle_(borrowed) {
    if (handle_ != nullptr) fw_tensor_retain(handle_);
  }
  Tensor(const Tensor& other) : Tensor(other.handle_) {}
  Tensor(Tensor&& other) noexcept : handle_(other.release()) {}
  Tensor& operator=(Tensor other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Tensor() {
    if (handle_ != nullptr) fw_tensor_release(handle_);
  }

  static Tensor scalar(DType dtype, double value) {
    Tensor tensor(Type{dtype, {}});
    tensor.set_float(0, value);
    return tensor;
  }
  // The caller keeps `data` alive, unless `release` is given.
  static Tensor wrap(const Type& type, void* data, void (*release)(void*) = nullptr,
                     void* owner = nullptr) {
    Tensor tensor;
    detail::check(fw_tensor_wrap(type.c(), data, release, owner, &tensor.handle_));
    return tensor;
  }
  static Tensor map(const Type& type, const std::string& path, uint64_t offset) {
    Tensor tensor;
    detail::check(fw_tensor_map(type.c(), path.c_str(), offset, &tensor.handle_));
    return tensor;
  }
  Tensor view(const Type& type) const {
    Tensor tensor;
    detail::check(fw_tensor_view(handle_, type.c(), &tensor.handle_));
    return tensor;
  }

  explicit operator bool() const { return handle_ != nullptr; }
  Type type() const { return Type::from_c(fw_tensor_type(handle_)); }
  DType dtype() const { return static_cast<DType>(fw_tensor_type(handle_).dtype); }
  Shape shape() const { return type().shape; }
  int64_t elements() const {
    const fw_type type = fw_tensor_type(handle_);
    return element_count({type.dims, type.rank});
  }
  int64_t bytes() const { return elements() * bytes_of(dtype()); }
  uint64_t id() const { return fw_tensor_id(handle_); }
  void evict() const { fw_tensor_evict(handle_); }

  template <class T = void>
  T* data() const {
    return static_cast<T*>(fw_tensor_data(handle_));
  }
  double get_float(int64_t index) const { return fw_tensor_get_float(handle_, index); }
  int64_t get_int(int64_t index) const { return fw_tensor_get_int(handle_, index); }
  void set_float(int64_t index, double value) const { fw_tensor_set_float(handle_, index, value); }
  void set_int(int64_t index, int64_t value) const { fw_tensor_set_int(handle_, index, value); }

  fw_tensor* handle() const { return handle_; }
  // Hands this reference over to C.
  fw_tensor* release() { return std::exchange(handle_, nullptr); }
  // Takes over a reference that C gave as owned.
  static Tensor adopt(fw_tensor* owned) {
    Tensor tensor;
    tensor.handle_ = owned;
    return tensor;
  }

private:
  fw_tensor* handle_ = nullptr;
};

// Reads a dictionary that something else owns. A missing entry without a fallback, or one of
// another kind, is an Error that names it. An integer reads as a float or a list of one, and an
// empty list as any list.
class AttrsView {
public:
  explicit AttrsView(const fw_attrs* handle) : view_(handle) {}

  size_t size() const { return fw_attrs_count(view_); }
  fw_attr at(size_t index) const { return fw_attrs_at(view_, index); }
  bool has(const char* name) const { return fw_attrs_find(view_, name).kind != 0; }

  bool get_bool(const char* name) const {
    return *static_cast<const bool*>(expect(name, FW_ATTR_BOOL, "true or false").data);
  }
  int64_t get_int(const char* name) const {
    return *static_cast<const int64_t*>(expect(name, FW_ATTR_INT, "an integer").data);
  }
  double get_float(const char* name) const {
    if (is(name, FW_ATTR_INT)) return static_cast<double>(get_int(name));
    return *static_cast<const double*>(expect(name, FW_ATTR_FLOAT, "a number").data);
  }
  std::string get_string(const char* name) const {
    return static_cast<const char*>(expect(name, FW_ATTR_STRING, "a string").data);
  }
  DType get_dtype(const char* name) const { return dtype_named(get_string(name)); }
  Ints get_ints(const char* name) const {
    if (is(name, FW_ATTR_INT)) return {get_int(name)};
    return list<int64_t, int64_t>(name, FW_ATTR_INTS, "a list of integers");
  }
  std::vector<double> get_floats(const char* name) const {
    if (is(name, FW_ATTR_INTS)) return list<double, int64_t>(name, FW_ATTR_INTS, "");
    return list<double, double>(name, FW_ATTR_FLOATS, "a list of numbers");
  }
  std::vector<std::string> get_strings(const char* name) const {
    return list<std::string, const char*>(name, FW_ATTR_STRINGS, "a list of strings");
  }
  Tensor get_tensor(const char* name) const {
    const void* tensor = expect(name, FW_ATTR_TENSOR, "a tensor").data;
    return Tensor(static_cast<fw_tensor*>(const_cast<void*>(tensor)));
  }

  bool get_bool(const char* name, bool fallback) const {
    return has(name) ? get_bool(name) : fallback;
  }
  int64_t get_int(const char* name, int64_t fallback) const {
    return has(name) ? get_int(name) : fallback;
  }
  double get_float(const char* name, double fallback) const {
    return has(name) ? get_float(name) : fallback;
  }
  std::string get_string(const char* name, const std::string& fallback) const {
    return has(name) ? get_string(name) : fallback;
  }
  Ints get_ints(const char* name, const Ints& fallback) const {
    return has(name) ? get_ints(name) : fallback;
  }

  bool operator==(const AttrsView& other) const { return fw_attrs_equal(view_, other.view_); }
  uint64_t hash() const { return fw_attrs_hash(view_); }
  const fw_attrs* handle() const { return view_; }

private:
  bool is(const char* name, fw_attr_kind kind) const {
    return fw_attrs_find(view_, name).kind == kind;
  }
  [[gnu::noinline]] fw_attr expect(const char* name, fw_attr_kind kind, const char* wanted) const {
    const fw_attr attr = fw_attrs_find(view_, name);
    if (attr.kind == 0) fail("attribute '", name, "' is missing");
    if (attr.kind != kind) fail("attribute '", name, "' must be ", wanted);
    return attr;
  }
  template <class Item, class Stored>
  std::vector<Item> list(const char* name, fw_attr_kind kind, const char* wanted) const {
    const fw_attr found = fw_attrs_find(view_, name);
    if (found.kind >= FW_ATTR_INTS && found.kind <= FW_ATTR_STRINGS && found.count == 0) return {};
    const auto* items = static_cast<const Stored*>(expect(name, kind, wanted).data);
    return std::vector<Item>(items, items + found.count);
  }

  const fw_attrs* view_;
};

// Edits a dictionary that something else owns.
class AttrsRef : public AttrsView {
public:
  explicit AttrsRef(fw_attrs* handle) : AttrsView(handle) {}

  void set(fw_attr attr) const { fw_attrs_set(handle(), attr); }
  void set(const char* name, bool value) const { set({name, FW_ATTR_BOOL, 1, &value}); }
  template <std::integral T>
  void set(const char* name, T value) const {
    const auto wide = static_cast<int64_t>(value);
    set({name, FW_ATTR_INT, 1, &wide});
  }
  void set(const char* name, double value) const { set({name, FW_ATTR_FLOAT, 1, &value}); }
  void set(const char* name, const char* value) const { set({name, FW_ATTR_STRING, 1, value}); }
  void set(const char* name, const std::string& value) const { set(name, value.c_str()); }
  void set(const char* name, DType value) const { set(name, name_of(value)); }
  void set(const char* name, const Ints& value) const {
    set({name, FW_ATTR_INTS, value.size(), value.data()});
  }
  void set(const char* name, const std::vector<double>& value) const {
    set({name, FW_ATTR_FLOATS, value.size(), value.data()});
  }
  void set(const char* name, const std::vector<std::string>& value) const {
    std::vector<const char*> items;
    items.reserve(value.size());
    for (const std::string& item : value) items.push_back(item.c_str());
    set({name, FW_ATTR_STRINGS, items.size(), static_cast<const void*>(items.data())});
  }
  void set(const char* name, const Tensor& value) const {
    set({name, FW_ATTR_TENSOR, 1, value.handle()});
  }
  void erase(const char* name) const { fw_attrs_erase(handle(), name); }

  fw_attrs* handle() const { return const_cast<fw_attrs*>(AttrsView::handle()); }
};

// A dictionary of its own: Attrs{{"axes", Ints{1}}, {"keep_dims", true}}.
class Attrs : public AttrsRef {
public:
  // Refers to its value, so it is only good as an argument.
  class Entry {
  public:
    template <class T>
    Entry(const char* name, const T& value)
        : name_(name),
          value_(static_cast<const void*>(&value)),
          put_([](const AttrsRef& to, const char* key, const void* item) {
            to.set(key, *static_cast<const T*>(item));
          }) {}

  private:
    friend class Attrs;
    const char* name_;
    const void* value_;
    void (*put_)(const AttrsRef&, const char*, const void*);
  };

  Attrs() : AttrsRef(fw_attrs_new(nullptr)) {}
  Attrs(std::initializer_list<Entry> entries) : Attrs() {
    for (const Entry& entry : entries) entry.put_(*this, entry.name_, entry.value_);
  }
  Attrs(const AttrsView& other) : AttrsRef(fw_attrs_new(other.handle())) {}
  Attrs(const Attrs& other) : AttrsRef(fw_attrs_new(other.handle())) {}
  Attrs& operator=(Attrs other) noexcept {
    std::swap<AttrsRef>(*this, other);
    return *this;
  }
  ~Attrs() { fw_attrs_free(handle()); }
};

}  // namespace fusewright
