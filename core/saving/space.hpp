// The requests that a saved file is to serve: one sample, and the numbers in it that may vary.
#pragma once

#include <fusewright/session.hpp>

#include "pipeline/extent_ranges.hpp"

namespace fusewright::core {

// Where no range is given, regimes are looked for up to this size.
inline constexpr int64_t kDefaultMostSize = 65536;
inline constexpr int64_t kDefaultTypicalSize = 64;

struct Sample {
  std::vector<std::optional<Type>> types{};
  Tensors values{};  // Of small inputs, which may decide shapes.

  // It copies what it keeps.
  static Sample of(std::span<fw_tensor* const> inputs);
};

// An extent of an input, or one of its elements.
struct NumberPlace {
  size_t input = 0;
  size_t index = 0;
  bool is_element = false;

  int64_t in(const Sample& sample) const;
};

struct Variable {
  std::string name;
  std::vector<NumberPlace> places{};
  int64_t least = 0;
  int64_t most = kDefaultMostSize;
  int64_t typical = kDefaultTypicalSize;
  // No range was given for it, so 0 counts only where no result is empty: a cache's length may be
  // 0, and a batch need not.
  bool is_open = false;
  // If something pins it, that value is enough.
  bool may_stay = false;

  void keep_within(const ExtentRange& range);
};

struct Space {
  Sample base;
  std::vector<Variable> variables{};

  Ints typical_point() const;
  // `point` has a value for each variable.
  Sample at(const Ints& point) const;
  std::string describe(const Ints& point) const;
};

// Whether each element of such an input is a variable.
bool is_few_integers(const Type& type);

// The requests to a model that are like the example; or with none, that leave out what is optional.
// With `ties_axes`, extents of one name are equal even on different axes.
Space model_space(const std::vector<Port>& ports, const ExtentRanges& ranges, const Sample* example,
                  bool ties_axes);

}  // namespace fusewright::core
