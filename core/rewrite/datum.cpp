// What variables hold, and its way to and from attributes.
#include <algorithm>
#include <bit>

#include "common/spelling.hpp"
#include "rewrite/rule.hpp"

namespace fusewright::core {
namespace {

struct TypeClass {
  std::string_view name;
  bool (*has)(DType);
};

constexpr std::array<TypeClass, 8> kTypeClasses{{
    {"any", [](DType) { return true; }},
    {"float", is_float},
    {"half", is_half},
    {"integer", is_integer},
    {"signed", is_signed},
    {"unsigned", is_unsigned},
    {"number", [](DType dtype) { return is_float(dtype) || is_integer(dtype); }},
    {"complex", is_complex},
}};

std::optional<std::vector<double>> real_numbers(const Datum& datum) {
  if (const auto* floats = std::get_if<std::vector<double>>(&datum)) return *floats;
  const auto* extents = std::get_if<Extents>(&datum);
  if (extents == nullptr || !all_numbers(*extents)) return std::nullopt;
  const Ints numbers = hints_of(*extents);
  return std::vector<double>(numbers.begin(), numbers.end());
}

}  // namespace

bool names_types(const std::string& name) {
  return fw_dtype_from_name(name.c_str()) != 0 ||
         std::ranges::count(kTypeClasses, name, &TypeClass::name) > 0;
}

bool is_of_types(DType dtype, std::string_view name) {
  const auto* found = std::ranges::find(kTypeClasses, name, &TypeClass::name);
  return found != kTypeClasses.end() ? found->has(dtype) : name == name_of(dtype);
}

bool Rule::is_inexact_for(DType dtype) const {
  return std::ranges::any_of(inexact_for, [&](auto& types) { return is_of_types(dtype, types); });
}

std::optional<double> real_number(const Datum& datum) {
  if (const auto* number = std::get_if<double>(&datum)) return *number;
  const auto* extent = std::get_if<Extent>(&datum);
  if (extent == nullptr || !extent->number()) return std::nullopt;
  return static_cast<double>(extent->hint());
}

bool same_datum(const Datum& a, const Datum& b) {
  if (a.index() != b.index()) {
    return (real_number(a) && real_number(a) == real_number(b)) ||
           (real_numbers(a) && real_numbers(a) == real_numbers(b));
  }
  return std::visit(
      [&]<class T>(const T& first) {
        const T& second = std::get<T>(b);
        if constexpr (std::same_as<T, Tensor>) {
          return Attrs{{"", first}} == Attrs{{"", second}};
        } else if constexpr (std::same_as<T, double>) {
          return std::bit_cast<uint64_t>(first) == std::bit_cast<uint64_t>(second);
        } else {
          return first == second;
        }
      },
      a);
}

std::string datum_text(const Datum& datum) {
  return std::visit(
      []<class T>(const T& item) -> std::string {
        if constexpr (std::same_as<T, std::monostate> || std::same_as<T, Absent>) {
          return "absent";
        } else if constexpr (std::same_as<T, Value>) {
          return text(item.symbolic_type());
        } else if constexpr (std::same_as<T, Tensor>) {
          return text("a tensor of type ", item.type());
        } else if constexpr (std::same_as<T, bool>) {
          return item ? "true" : "false";
        } else if constexpr (std::same_as<T, std::vector<double>> || std::same_as<T, Names>) {
          Names items;
          for (const auto& each : item) items.push_back(text(each));
          return '[' + join(items) + ']';
        } else {
          return text(item);
        }
      },
      datum);
}

Datum read_attr(AttrsView attrs, const char* name) {
  switch (fw_attrs_peek(attrs.handle(), name).kind) {
    case FW_ATTR_BOOL: return attrs.get_bool(name);
    case FW_ATTR_INT: return attrs.get_extent(name);
    case FW_ATTR_FLOAT: return attrs.get_float(name);
    case FW_ATTR_STRING: return attrs.get_string(name);
    case FW_ATTR_INTS: return attrs.get_extents(name);
    case FW_ATTR_FLOATS: return attrs.get_floats(name);
    case FW_ATTR_STRINGS: return attrs.get_strings(name);
    case FW_ATTR_TENSOR: return attrs.get_tensor(name);
    default: return Absent();
  }
}

void write_attr(AttrsRef attrs, const char* name, const Datum& datum) {
  std::visit(
      [&]<class T>(const T& item) {
        if constexpr (std::same_as<T, Value>) {
          fail("the attribute '", name, "' cannot be a value; `$c` stands for a constant's number");
        } else if constexpr (!std::same_as<T, std::monostate> && !std::same_as<T, Absent>) {
          attrs.set(name, item);
        }
      },
      datum);
}

}  // namespace fusewright::core
