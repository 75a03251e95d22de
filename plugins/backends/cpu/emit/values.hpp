// Emits the expressions of one stage, each in the outermost loop that can compute it.
#pragma once

#include "emit/extents.hpp"
#include "schedule/kernel.hpp"

namespace fusewright::cpu {

// What all stages of one generated function share.
struct FunctionState {
  Builder& builder;
  const Kernel& kernel;
  ExtentEmitter& extent;
  std::vector<Val> buffers{};
  Val chunk = nullptr;
  Val frame = nullptr;
};

class ValueEmitter {
public:
  // What is known inside the current loops. Assigning an older copy leaves them.
  struct Scope {
    std::vector<Val> exprs;
    std::vector<Val> vars;  // For the vector variable, its value in the first lane.
    VarSet unbound = 0;
    int lanes = 1;
    int active = 1;  // The lanes after these lie past the end of the loop.
    // In the tail of a loop whose length only a run knows, all lanes count as active. This is the
    // number of iterations left, at least 1, and a mask keeps the other lanes from memory.
    Val remaining = nullptr;
    // What is added to the jammed variable, and the value of the unrolled one.
    int64_t copy = 0;
    int64_t step = 0;
  };

  ValueEmitter(const FunctionState& function, const ScheduledStage& stage);

  Scope scope;

  void bind(AtomId var, Val value);
  // Emits what the bound variables now allow.
  void hoist();
  // Its operands must have been emitted.
  Val emit(const Expr& expr);
  // With the lanes of the scope.
  Val widened(ExprId expr) const;
  // In the first lane.
  Val index(const AffineExpr& index) const { return index_in(index, 1); }
  Val address(BufferId buffer, Val offset) const;

  // Both work on the active lanes, or on one element if `offset` is the same in all.
  Val load(BufferId buffer, const AffineExpr& offset, Val guard = nullptr) const;
  void store(BufferId buffer, const AffineExpr& offset, Val value, bool may_stream = true) const;
  // The first `count` lanes of `value`, followed by the scalar `filler` up to `lanes`.
  Val resize(Val value, int count, int lanes, Val filler = nullptr) const;
  // `count` consecutive elements in their memory type, as `lanes` lanes.
  Val load_run(DType dtype, Val address, int count, int lanes) const;

  // Likewise, but for at most as many as there are lanes.
  Val load_run(DType dtype, Val address, Val count, int lanes) const;
  // `value`, with the scalar `filler` in the lanes that the mask leaves out.
  Val masked(Val value, Val filler) const;
  // That lane, or the last one that the mask allows.
  Val clamped_lane(int lane) const;

private:
  Val first_lanes(Val count, int lanes) const;
  Val index_in(const AffineExpr& index, int lanes) const;
  Val within(const Expr& expr, int lanes) const;
  Val checked(const Expr& expr, int lanes) const;
  Val spread(Val value, int lanes) const;
  Val live_lanes(Val guard, int lanes) const;
  std::optional<Extent> stride_of(const AffineExpr& index) const;
  void stream(Val stored, Val address) const;
  void store_in_pieces(Val stored, Val address) const;
  Val load_strided(DType dtype, Val first, Extent step) const;
  Val load_masked(DType dtype, Val first, int stride, Val mask) const;
  Val gather(BufferId buffer, const AffineExpr& offset, Val guard) const;
  bool selects_guarded_zero(const Expr& expr) const;

  const FunctionState& function_;
  const ScheduledStage& stage_;
  Builder& builder_;
  Control control_;
  VarSet varying_;
};

}  // namespace fusewright::cpu
