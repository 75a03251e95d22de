// From what trials saw of a part to the requests that it is to serve.
#pragma once

#include "saving/trials.hpp"

namespace fusewright::core {

// The sightings have one form, and `base` is among them. Numbers that were always equal are one
// variable, and one that always was a free extent of the model has that one's range.
Space part_space(const std::vector<Sighting>& sightings, const Sample& base,
                 const std::vector<Port>& ports, const ExtentRanges& model_ranges,
                 const ExtentRanges& given_ranges);

}  // namespace fusewright::core
