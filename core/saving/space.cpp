#include "saving/space.hpp"

#include <algorithm>

#include "runtime/program_cache.hpp"

namespace fusewright::core {
namespace {

constexpr int64_t kLargestSampledBytes = 4096;
constexpr int64_t kMostVariableElements = 8;
// For a batch, or an element.
constexpr int64_t kSmallTypicalSize = 4;

Tensor copy_of(const Tensor& tensor) {
  Tensor copy(tensor.type());
  std::copy_n(tensor.data<char>(), tensor.bytes(), copy.data<char>());
  return copy;
}

bool has_free_extent(const Port& port) {
  return !port.shape || std::ranges::count(*port.shape, -1) > 0;
}

Sample sample_of_ports(const std::vector<Port>& ports) {
  Sample sample{{}, Tensors(ports.size())};
  for (const Port& port : ports) {
    std::optional<Type>& type = sample.types.emplace_back();
    if (port.optional) continue;
    if (!port.dtype || !port.shape)
      fail("input '", port.name, "' has no declared type or shape, so saving needs an example");
    type = Type{*port.dtype, *port.shape};
    if (has_free_extent(port) || !is_few_integers(*type)) continue;
    const Tensor& value = sample.values[sample.types.size() - 1] = Tensor(*type);
    for (int64_t k = 0; k < value.elements(); ++k) value.set_int(k, kSmallTypicalSize);
  }
  return sample;
}

// Extents of one name on one axis are one variable, unless the example shows them to differ. On
// different axes they may be a sequence and a cache of it that is still empty, so the model
// decides.
void add_extent(Space& space, const Port& port, NumberPlace place, const ExtentRanges& ranges,
                bool ties_axes) {
  const std::string name = extent_name(port, place.index);
  const int64_t given = place.in(space.base);
  const auto namesake = std::ranges::find(space.variables, name, &Variable::name);
  const size_t axis = namesake != space.variables.end() ? namesake->places[0].index : place.index;
  auto variable = std::ranges::find_if(space.variables, [&](const Variable& each) {
    const NumberPlace& first = each.places[0];
    return each.name == name && !first.is_element && first.in(space.base) == given &&
           (ties_axes || first.index == place.index);
  });
  if (variable == space.variables.end()) {
    const int64_t usual = axis == 0 ? kSmallTypicalSize : kDefaultTypicalSize;
    variable = space.variables.insert(variable, {.name = name,
                                                 .most = std::max(kDefaultMostSize, given),
                                                 .typical = given >= 0 ? given : usual,
                                                 .is_open = true,
                                                 .may_stay = given >= 0});
  }
  variable->places.push_back(place);
  if (const ExtentRange* range = range_of(ranges, port, place.index)) variable->keep_within(*range);
}

}  // namespace

Sample Sample::of(std::span<fw_tensor* const> inputs) {
  Sample sample;
  for (fw_tensor* handle : inputs) {
    const Tensor input(handle);
    sample.types.push_back(input ? std::optional(input.type()) : std::nullopt);
    sample.values.push_back(input && input.bytes() <= kLargestSampledBytes ? copy_of(input)
                                                                           : Tensor());
  }
  return sample;
}

int64_t NumberPlace::in(const Sample& sample) const {
  return is_element ? sample.values[input].get_int(static_cast<int64_t>(index))
                    : sample.types[input]->shape[index];
}

void Variable::keep_within(const ExtentRange& range) {
  if (range.least > 0 || range.most < FW_GREATEST_SYMBOL) {
    least = std::max(least, range.least);
    most = is_open ? range.most : std::min(most, range.most);
    is_open = may_stay = false;
  }
  if (least > most) fail("`extents` leaves no size for ", name);
  typical = std::clamp(range.typical.value_or(typical), least, most);
}

Ints Space::typical_point() const {
  Ints point;
  for (const Variable& variable : variables) point.push_back(variable.typical);
  return point;
}

Sample Space::at(const Ints& point) const {
  Sample sample = base;
  for (size_t v = 0; v < variables.size(); ++v) {
    for (const NumberPlace& place : variables[v].places) {
      if (place.in(sample) == point[v]) continue;
      Tensor& value = sample.values[place.input];
      if (place.is_element) {
        value = copy_of(value);
        value.set_int(static_cast<int64_t>(place.index), point[v]);
      } else {
        sample.types[place.input]->shape[place.index] = point[v];
        value = Tensor();
      }
    }
  }
  return sample;
}

std::string Space::describe(const Ints& point) const {
  Names parts;
  for (size_t v = 0; v < variables.size(); ++v)
    parts.push_back(text(variables[v].name, " = ", point[v]));
  return join(parts);
}

bool is_few_integers(const Type& type) {
  return (is_integer(type.dtype) || type.dtype == DType::Bool) &&
         type.elements() <= kMostVariableElements;
}

Space model_space(const std::vector<Port>& ports, const ExtentRanges& ranges, const Sample* example,
                  bool ties_axes) {
  Space space{example != nullptr ? *example : sample_of_ports(ports)};
  for (size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    const std::optional<Type>& type = space.base.types[i];
    if (!type) continue;
    for (size_t axis = 0; axis < type->shape.size(); ++axis) {
      if (!port.shape || (*port.shape)[axis] < 0)
        add_extent(space, port, {i, axis}, ranges, ties_axes);
    }
    if (has_free_extent(port) || !is_few_integers(*type)) continue;
    for (size_t k = 0; std::cmp_less(k, type->elements()); ++k) {
      const NumberPlace place{i, k, true};
      const int64_t given = place.in(space.base);
      const int64_t most = type->dtype == DType::Bool  ? 1
                           : bytes_of(type->dtype) < 4 ? INT8_MAX
                                                       : kDefaultMostSize;
      space.variables.push_back({.name = text(port.name, '[', k, ']'),
                                 .places = {place},
                                 .least = given < 0 ? given : 0,
                                 .most = given < 0 ? given : std::max(most, given),
                                 .typical = given,
                                 .may_stay = example != nullptr});
    }
  }
  return space;
}

}  // namespace fusewright::core
