// The register tiles of products with narrow weights. Each is a subroutine.
#pragma once

#include "emit/control.hpp"
#include "schedule/narrow_format.hpp"

namespace fusewright::cpu {

struct NarrowTile {
  // Whole tiles share out the fetching of the next panel. A lone one fetches a little ahead of
  // itself. Unpacked weights are in the cache already.
  enum class Fetches { NextPanel, Ahead, Nothing };

  NarrowFormat format;
  int64_t rows = 0;
  int64_t result_stride = 0;
  Fetches fetches = Fetches::Nothing;
  int64_t banks = 1;
};

struct TileOperands {
  Val left;
  Val panel;
  Val result;
  // An i1: whether float results are added to what is there.
  Val adds;
  // For Fetches::NextPanel: where this tile's share starts, and its bytes for each line.
  Val ahead = nullptr;
  Val ahead_step = nullptr;
};

// Multiplies one tile of copied rows by a panel.
void multiply_tile(Builder& builder, const NarrowTile& tile, const TileOperands& operands);

// Writes the weights of so many groups as rows of float32.
void unpack_groups(Builder& builder, const NarrowFormat& format, int64_t groups, Val first,
                   Val floats);

}  // namespace fusewright::cpu
