// Pieces of code that the schedules with tiles have in common.
#pragma once

#include "print/groups.hpp"
#include "print/scope.hpp"

namespace fusewright::cuda {

struct TileAxis {
  const char* name;
  Extent extent;
  int size;
};

// Declares `first_NAME`, where the tile numbered `tile` starts along each axis, and binds the other
// variables. Neighbouring tiles differ along `inner`.
void find_tile(Code& code, Scope& scope, const std::string& tile, const FusedLoop& rest,
               const TileAxis& outer, const TileAxis& inner);
// Empty if tiles of `size` never reach past the end of `var`.
std::string within(Code& code, const Stage& stage, AtomId var, int size);

// Shares out `lines` lines of `width` elements among the threads, which find theirs in the
// variables of these names. At most `unrolled` rounds are written out.
struct Cells {
  const char* line;
  int lines;
  const char* column;
  int width;
  int lanes;
  int unrolled = INT32_MAX;
};
void each_cell(const GroupCode& out, const Cells& cells, const std::function<void()>& body);

// Fills the OperandTile of the type `type` at `tile`, with zeros past the end of either axis.
// `first` and `first_deep` say where it starts.
struct TileFill {
  std::string type;
  std::string tile;
  std::string first;
  std::string first_deep;
  DType dtype;
  int tile_depth;
};
void fill_tile(const GroupCode& out, const Scope& outer, const TileOperand& operand,
               const FusedLoop& depth, const TileFill& fill);

// Declares `tile` and `part`, and then `first_step` and `end_step`: this block's share of `steps`.
void find_part(const GroupCode& out, Extent steps);
// The arguments of the prelude's join_parts.
std::string parts_arguments(const GroupCode& out);

// The statements of the stage.
void store_all(const Stage& stage, const Scope& scope);

}  // namespace fusewright::cuda
