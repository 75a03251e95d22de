// What the user says of a model's free extents: a typical size, a range, or both.
#pragma once

#include <map>

#include "pipeline/yaml.hpp"

namespace fusewright::core {

struct ExtentRange {
  int64_t least = 0;
  std::optional<int64_t> typical{};
  int64_t most = FW_GREATEST_SYMBOL;
};

// By the extent's name in the model, or by INPUT.AXIS.
using ExtentRanges = std::map<std::string, ExtentRange>;

// 128, [1, 512] or [1, 128, 512].
ExtentRange read_extent_range(const Yaml& value);
void read_extent_ranges(const Yaml& map, ExtentRanges& into);
std::string ranges_text(const ExtentRanges& ranges);

}  // namespace fusewright::core
