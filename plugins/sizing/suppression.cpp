// Non-maximum suppression: of boxes that overlap, only the best is kept.
#include <algorithm>
#include <cmath>

#include "sizing.hpp"

namespace fusewright::sizing {
namespace {

struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;
  float area;
};

Box box_from(const float* numbers, bool by_centre) {
  Box box{};
  for (size_t axis = 0; axis < 2; ++axis) {
    const float first = numbers[axis];
    const float second = numbers[axis + 2];
    box.low[axis] = by_centre ? first - second / 2 : std::min(first, second);
    box.high[axis] = by_centre ? first + second / 2 : std::max(first, second);
  }
  box.area = (box.high[0] - box.low[0]) * (box.high[1] - box.low[1]);
  return box;
}

// The boxes kept so far, by coordinate, so that a candidate meets many of them at once.
class KeptBoxes {
public:
  void add(const Box& box) {
    for (size_t axis = 0; axis < 2; ++axis) {
      low_[axis].push_back(box.low[axis]);
      high_[axis].push_back(box.high[axis]);
    }
    area_.push_back(box.area);
  }

  bool overlap(const Box& box, float most_overlap) const {
    constexpr size_t kAtOnce = 64;
    for (size_t first = 0; first < area_.size(); first += kAtOnce) {
      const size_t end = std::min(first + kAtOnce, area_.size());
      int found = 0;
      for (size_t i = first; i < end; ++i) {
        const float height = shared_length(box, 0, i);
        const float width = shared_length(box, 1, i);
        const float shared = height * width;
        found |= static_cast<int>(std::min(height, width) > 0) &
                 static_cast<int>(shared / (box.area + area_[i] - shared) > most_overlap);
      }
      if (found != 0) return true;
    }
    return false;
  }

private:
  float shared_length(const Box& box, size_t axis, size_t other) const {
    const float high = high_[axis][other];
    const float low = low_[axis][other];
    return (high < box.high[axis] ? high : box.high[axis]) -
           (low > box.low[axis] ? low : box.low[axis]);
  }

  std::array<std::vector<float>, 2> low_;
  std::array<std::vector<float>, 2> high_;
  std::vector<float> area_;
};

// None if the operand is left out, or is empty.
Tensor setting(const Tensors& operands, size_t index) {
  if (index >= operands.size() || !operands[index] || operands[index].elements() == 0) return {};
  if (operands[index].elements() > 1)
    fail("input ", index, " must hold one number, not ", operands[index].elements());
  return operands[index];
}

struct Suppression {
  Suppression(const Tensors& operands, AttrsView attrs)
      : by_centre(attrs.get_int("center_point_box", 0) != 0) {
    if (const Tensor given = setting(operands, 2)) most_boxes = given.get_int(0);
    if (const Tensor given = setting(operands, 3))
      most_overlap = static_cast<float>(given.get_float(0));
    if (const Tensor given = setting(operands, 4))
      threshold = static_cast<float>(given.get_float(0));
    if (std::isnan(most_overlap) || most_overlap < 0 || most_overlap > 1)
      fail("the limit on overlap is ", double{most_overlap}, ", which is not between 0 and 1");
  }

  // The positions of the boxes that stay, best first. Of equal scores, the earlier is better.
  Ints choose(const float* boxes, std::span<const float> scores) const {
    Ints candidates;
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      if (threshold ? scores[i] > *threshold : !std::isnan(scores[i])) candidates.push_back(i);
    }
    const auto is_worse = [&](int64_t a, int64_t b) {
      return scores[a] < scores[b] || (scores[a] == scores[b] && a > b);
    };
    std::ranges::make_heap(candidates, is_worse);
    Ints chosen;
    KeptBoxes kept;
    for (; !candidates.empty() && std::ssize(chosen) < most_boxes; candidates.pop_back()) {
      std::ranges::pop_heap(candidates, is_worse);
      const Box box = box_from(boxes + 4 * candidates.back(), by_centre);
      if (kept.overlap(box, most_overlap)) continue;
      kept.add(box);
      chosen.push_back(candidates.back());
    }
    return chosen;
  }

  bool by_centre;
  int64_t most_boxes = 0;
  float most_overlap = 0;
  std::optional<float> threshold;
};

}  // namespace

void non_max_suppression(const Tensors& operands, AttrsView attrs, SizedResults results) {
  expect_operands(operands, 2, 5);
  expect_attributes(attrs, {"center_point_box"});
  const Type boxes = operands[0].type();
  const Type scores = operands[1].type();
  if (scores.dtype != DType::Float32 || scores.shape.size() != 3 ||
      boxes != Type{DType::Float32, {scores.shape[0], scores.shape[2], 4}})
    fail("it needs boxes float32[batches, n, 4] and scores float32[batches, classes, n], not ",
         boxes, " and ", scores);
  const Suppression suppression(operands, attrs);
  const int64_t classes = scores.shape[1];
  const int64_t count = scores.shape[2];
  Ints triples;
  for (int64_t row = 0; count > 0 && row < scores.shape[0] * classes; ++row) {
    const int64_t batch = row / classes;
    const std::span own_scores(operands[1].data<float>() + row * count, count);
    for (const int64_t box :
         suppression.choose(operands[0].data<float>() + batch * count * 4, own_scores))
      triples.insert(triples.end(), {batch, row % classes, box});
  }
  std::ranges::copy(triples,
                    results.add({DType::Int64, {std::ssize(triples) / 3, 3}}).data<int64_t>());
}

}  // namespace fusewright::sizing
