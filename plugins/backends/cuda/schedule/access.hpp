// How a stage's loads and stores lie in memory.
#pragma once

#include "schedule/plan.hpp"

namespace fusewright::cuda {

Extent extent_of(const Stage& stage, const Vars& vars);
// Rounds up, and keeps the formula plain where nothing is left over.
Extent tiles_in(Extent extent, int64_t tile);
// The stage's loops that are serial, or those that are not.
Vars loops_of(const Stage& stage, bool serial);
// The least power of two that is at least `count`, or `limit` if that is lower.
int power_of_two_for(int64_t count, int64_t limit);

bool is_contiguous(const Stage& stage, const AffineExpr& offset, AtomId var);
// Whether `lanes` steps of `var` are one aligned access.
bool is_vector(const Stage& stage, const AffineExpr& offset, ExprId guard, AtomId var, int lanes);

// The one of `vars` along which most bytes are contiguous; or `none` if there is none.
AtomId contiguous_var(const Stage& stage, const Vars& vars, const std::vector<Buffer>& buffers);
// As many as make the accesses along `var` 16 bytes wide, if its extent allows.
int lanes_along(const Stage& stage, AtomId var, const std::vector<Buffer>& buffers);

// The most lanes, up to `limit` and to 16 bytes, in which one of these loads is a vector.
int common_lanes(const Stage& stage, const std::vector<ExprId>& loads, AtomId var, int limit);

FusedLoop scalar_loop(const Stage& stage, Vars vars);
// With the contiguous variable last, and in vectors where that helps.
FusedLoop vector_loop(const Stage& stage, Vars vars, const std::vector<Buffer>& buffers);

// Vectors along `var` for rows that start anywhere. Every access that moves with it must have the
// same offset, so that one head aligns them all.
struct RaggedRow {
  AffineExpr start;
  int lanes;
};
std::optional<RaggedRow> ragged_row(const Stage& stage, AtomId var,
                                    const std::vector<Buffer>& buffers);

// The loads that `root` depends on.
std::vector<ExprId> loads_behind(const Stage& stage, ExprId root);

}  // namespace fusewright::cuda
