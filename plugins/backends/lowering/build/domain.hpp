// The loops over a shape. An axis is split into several loops where that removes a division.
//
// A nest over [24] that reads a transposed [4, 6] first gets the index (i / 4) + 6*(i % 4). Its
// loop is split into i0 < 6 and i1 < 4, and the nest is built again, now with the index i0 + 6*i1.
#pragma once

#include "lowering/ir/stage.hpp"

namespace fusewright::lowering {

class Domain {
public:
  explicit Domain(const Extents& shape);

  // Calls fill(stage, coordinates) on a fresh stage, again after each round of splits.
  template <class Fill>
  Stage build(const Fill& fill) {
    for (int round = 0;; ++round) {
      Stage stage;
      fill(stage, add_loops(stage));
      stage.find_live();
      if (round == max_rounds || !split_loops(stage)) return stage;
    }
  }

  // The loops of one axis of the latest stage, outermost first.
  const std::vector<AtomId>& vars(size_t axis) const { return vars_[axis]; }
  void make_serial(Stage& stage, size_t axis) const;

private:
  static constexpr int max_rounds = 6;

  Coordinates add_loops(Stage& stage);
  bool split_loops(const Stage& stage);

  std::vector<Extents> factors_;
  std::vector<std::vector<AtomId>> vars_;
};

}  // namespace fusewright::lowering
