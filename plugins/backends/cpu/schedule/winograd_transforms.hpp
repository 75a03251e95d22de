// The arithmetic of Winograd's convolution with 3 taps, as nodes of a graph.
#pragma once

#include <array>
#include <fusewright/build.hpp>

namespace fusewright::cpu {

// Tiles of 2 evaluate at 0, 1, -1 and infinity; tiles of 4 also at 2 and -2.
class WinogradTransforms {
public:
  static constexpr int64_t taps = 3;

  WinogradTransforms(Value like, int64_t tile)
      : tile_(tile), two_(scalar_like(like, 2)), four_(scalar_like(like, 4)) {}

  Values input(const Values& d) const {
    if (tile_ == 2) return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
    const Value even = d[4] - d[2] * four_;
    const Value odd = d[3] - d[1] * four_;
    const Value rise = d[4] - d[2];
    const Value step = d[3] - d[1];
    const Value doubled = step * two_;
    return {(d[0] - d[2]) * four_ + rise, even + odd, even - odd, rise + doubled, rise - doubled,
            (d[5] - d[3]) - step * four_};
  }

  Values output(const Values& m) const {
    const Value sum = m[1] + m[2];
    const Value difference = m[1] - m[2];
    if (tile_ == 2) return {m[0] + sum, difference - m[3]};
    const Value far_sum = m[3] + m[4];
    const Value far_difference = (m[3] - m[4]) * two_;
    return {m[0] + sum + far_sum, difference + far_difference, sum + far_sum * four_,
            difference + far_difference * four_ + m[5]};
  }

  // For each point of a tile, the share of each of the nine taps.
  std::vector<double> filter_transform() const {
    using Row = std::array<double, taps>;
    const std::vector<Row> small{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
    const std::vector<Row> large{{1. / 4, 0, 0},
                                 {-1. / 6, -1. / 6, -1. / 6},
                                 {-1. / 6, 1. / 6, -1. / 6},
                                 {1. / 24, 1. / 12, 1. / 6},
                                 {1. / 24, -1. / 12, 1. / 6},
                                 {0, 0, 1}};
    const std::vector<Row>& rows = tile_ == 2 ? small : large;
    std::vector<double> mixes;
    for (const Row& down : rows) {
      for (const Row& across : rows) {
        for (int tap = 0; tap < taps * taps; ++tap)
          mixes.push_back(down[tap / taps] * across[tap % taps]);
      }
    }
    return mixes;
  }

private:
  int64_t tile_;
  Value two_;
  Value four_;
};

// WinogradTransforms a square of values along its rows, and then along its columns.
template <class Transform>
Values in_both_directions(Values square, int64_t side, const Transform& transform) {
  for (int pass = 0; pass < 2; ++pass) {
    const int64_t lines = std::ssize(square) / side;
    Values turned;
    for (int64_t line = 0; line < lines; ++line) {
      const Values done =
          transform({square.begin() + line * side, square.begin() + (line + 1) * side});
      turned.resize(done.size() * lines);
      for (int64_t i = 0; i < std::ssize(done); ++i) turned[i * lines + line] = done[i];
    }
    square = std::move(turned);
  }
  return square;
}

}  // namespace fusewright::cpu
