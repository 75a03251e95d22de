#include "saving/part_space.hpp"

#include <algorithm>

namespace fusewright::core {
namespace {

// Each triples the programs, so if more never varied, they are taken not to reach 0 or 1.
constexpr int64_t kMostStillVariables = 3;

Ints history_of(const std::vector<Sighting>& sightings, const NumberPlace& place) {
  Ints history;
  for (const Sighting& sighting : sightings) history.push_back(place.in(sighting.sample));
  return history;
}

bool varies(const Ints& history) { return std::ranges::min(history) != std::ranges::max(history); }

std::vector<NumberPlace> free_places(const std::vector<Sighting>& sightings) {
  std::vector<NumberPlace> places;
  const Sample& first = sightings[0].sample;
  for (size_t i = 0; i < first.types.size(); ++i) {
    if (!first.types[i]) continue;
    const size_t known = places.size();
    for (size_t axis = 0; axis < first.types[i]->shape.size(); ++axis) {
      const auto is_free = [&](const Sighting& each) { return (each.fixed[i] >> axis & 1) == 0; };
      if (std::ranges::any_of(sightings, is_free) || varies(history_of(sightings, {i, axis})))
        places.push_back({i, axis});
    }
    if (places.size() > known || !is_few_integers(*first.types[i])) continue;
    // In a list, such as a shape, what never varied is taken for a constant.
    const int64_t count = first.types[i]->elements();
    for (size_t k = 0; std::cmp_less(k, count); ++k) {
      if (count == 1 || varies(history_of(sightings, {i, k, true}))) places.push_back({i, k, true});
    }
  }
  return places;
}

Variable variable_of(const Ints& history, const NumberPlace& place, const Sample& base,
                     const Port& port) {
  const DType dtype = base.types[place.input]->dtype;
  const int64_t usual_most = !place.is_element      ? kDefaultMostSize
                             : dtype == DType::Bool ? 1
                             : bytes_of(dtype) < 4  ? INT8_MAX
                                                    : kDefaultMostSize;
  const auto large = std::ranges::find_if(history, [](int64_t size) { return size > 1; });
  const int64_t now = place.in(base);
  Variable variable{.name = place.is_element ? text(port.name, '[', place.index, ']')
                                             : extent_name(port, place.index),
                    .most = std::max(usual_most, std::ranges::max(history)),
                    .typical = now > 1 || large == history.end() ? now : *large,
                    .may_stay = !varies(history)};
  if (now < 0 || now > FW_GREATEST_SYMBOL) variable.least = variable.most = variable.typical = now;
  variable.most = std::min(variable.most, std::max(now, FW_GREATEST_SYMBOL));
  return variable;
}

const ExtentRange* followed_range(const std::vector<Sighting>& sightings, const Ints& history,
                                  const std::string& name, const ExtentRanges& model_ranges) {
  for (const auto& [other, range] : model_ranges) {
    bool follows = other == name || varies(history);
    for (size_t i = 0; follows && i < sightings.size(); ++i) {
      const auto size = sightings[i].sizes.find(other);
      follows = size != sightings[i].sizes.end() && size->second == history[i];
    }
    if (follows) return &range;
  }
  return nullptr;
}

}  // namespace

Space part_space(const std::vector<Sighting>& sightings, const Sample& base,
                 const std::vector<Port>& ports, const ExtentRanges& model_ranges,
                 const ExtentRanges& given_ranges) {
  Space space{base};
  std::vector<Ints> histories;
  for (const NumberPlace& place : free_places(sightings)) {
    const Ints history = history_of(sightings, place);
    const Port& port = ports[place.input];
    const bool is_flag = place.is_element && base.types[place.input]->dtype == DType::Bool;
    size_t v = std::ranges::find(histories, history) - histories.begin();
    if (v == histories.size() || is_flag || (place.is_element && !varies(history))) {
      v = histories.size();
      histories.push_back(is_flag ? Ints() : history);
      space.variables.push_back(variable_of(history, place, base, port));
    }
    Variable& variable = space.variables[v];
    variable.places.push_back(place);
    if (is_flag) continue;
    const std::string name = place.is_element ? "" : extent_name(port, place.index);
    if (const ExtentRange* range = followed_range(sightings, history, name, model_ranges)) {
      variable.least = range->least;
      variable.most = range->most;
      variable.typical = std::clamp(variable.typical, range->least, range->most);
      variable.may_stay &= range->least != range->most;
    }
    const ExtentRange* given =
        place.is_element ? nullptr : range_of(given_ranges, port, place.index);
    if (given != nullptr) variable.keep_within(*given);
  }
  const auto is_still = [](const Variable& each) {
    return each.may_stay && !each.places[0].is_element;
  };
  if (std::ranges::count_if(space.variables, is_still) <= kMostStillVariables) return space;
  for (Variable& variable : space.variables) {
    if (!is_still(variable)) continue;
    variable.least = std::min<int64_t>(variable.typical, FW_LEAST_SYMBOL);
    if (variable.typical < FW_LEAST_SYMBOL) variable.most = variable.typical;
  }
  return space;
}

}  // namespace fusewright::core
