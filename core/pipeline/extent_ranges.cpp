#include "pipeline/extent_ranges.hpp"

#include <algorithm>

namespace fusewright::core {

ExtentRange read_extent_range(const Yaml& value) {
  Ints sizes;
  for (const Yaml& item : value.form == Yaml::Form::List ? value.items : std::vector{value})
    sizes.push_back(item.as_int("a size"));
  if (sizes.empty() || sizes.size() > 3 || !std::ranges::is_sorted(sizes) || sizes.front() < 0 ||
      sizes.back() > FW_GREATEST_SYMBOL) {
    value.refuse("an extent takes a typical size, [least, most] or [least, typical, most], rising ",
                 "from 0 to 2^40, not ", sizes);
  }
  if (sizes.size() == 1) return {.typical = sizes[0]};
  return {sizes.front(), sizes.size() == 3 ? std::optional(sizes[1]) : std::nullopt, sizes.back()};
}

void read_extent_ranges(const Yaml& map, ExtentRanges& into) {
  if (map.form == Yaml::Form::Scalar || map.form == Yaml::Form::List)
    map.refuse_type("`extents`", "a map, such as {length: [1, 128, 512]}");
  for (size_t i = 0; i < map.keys.size(); ++i)
    into[map.keys[i].scalar] = read_extent_range(map.items[i]);
}

std::string ranges_text(const ExtentRanges& ranges) {
  Names entries;
  for (const auto& [name, range] : ranges) {
    Ints sizes{range.least, range.most};
    if (range.typical) sizes.insert(sizes.begin() + 1, *range.typical);
    entries.push_back(text(quoted_text(name), ": ", sizes));
  }
  return '{' + join(entries) + '}';
}

}  // namespace fusewright::core
