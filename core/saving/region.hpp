// The points of a space that one compilation answers for: by its program, or by its refusal.
#pragma once

#include "runtime/input_pattern.hpp"
#include "saving/space.hpp"

namespace fusewright::core {

class Region {
public:
  // `pattern` is that of the request at the point `witness`.
  Region(const Space& space, Ints witness, InputPattern pattern);

  const Ints& witness() const { return witness_; }
  const InputPattern& pattern() const { return pattern_; }
  bool contains(const Ints& point) const;
  // Whether the variable had any part in the compilation.
  bool depends_on(size_t variable) const;
  // Whether it was a number, though a symbol could have had its value.
  bool is_baked(size_t variable) const { return is_baked_[variable]; }
  // Null if no guard pins a formula of it.
  const Guard* pin_of(size_t variable) const;
  // Whether the compilation proved the two equal.
  bool unites(size_t a, size_t b) const;

  // The values of one variable, on the line through the witness, around which a guard turns.
  Ints turning_points(size_t variable) const;
  // Points that keep this value of `moved`, and change others so that the guards hold again.
  std::vector<Ints> mended(const Ints& point, size_t moved) const;

private:
  const Ints& symbols_at(const Ints& point) const;
  std::optional<int64_t> crossing(const Guard& guard, Ints point, size_t variable) const;
  void mend(const Ints& point, std::vector<bool> is_held, size_t first_guard,
            std::vector<Ints>& found) const;

  const Space* space_;
  Ints witness_;
  InputPattern pattern_;
  std::vector<Guard> guards_;
  // By variable.
  std::vector<std::vector<size_t>> symbols_;
  std::vector<bool> is_fixed_;
  std::vector<bool> is_baked_;
  mutable Ints values_;  // By symbol.
};

}  // namespace fusewright::core
