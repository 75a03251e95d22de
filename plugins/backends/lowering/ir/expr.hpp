// The scalar expressions of one loop nest. Equal expressions are one.
#pragma once

#include <array>
#include <fusewright/types.hpp>
#include <unordered_map>

#include "lowering/ir/affine_expr.hpp"
#include "lowering/ir/op.hpp"

namespace fusewright::lowering {

using BufferId = int;

struct Expr {
  enum class Kind {
    Literal,      // `number`; for a float type, the bits of a double.
    Load,         // `buffer[index]`, or anything at all where the guard is false.
    Apply,        // The element-wise primitive `op`.
    MultiplyAdd,  // a * b + c, rounded once or twice.
    Position,     // `index` as an int64.
    Within,       // 0 <= index < bound.
    Checked,      // The operand as a position on an axis of `bound` elements. Fails the run if it
                  // is none and the guard holds, and then gives 0.
    Product,      // The sum at (m, n) of the stage's Product. `index` counts the two.
    Random,       // Of the seed `number`, and the operands step and position.
    Lookup,  // The operand, a byte, in the table `buffer`. Only a backend's schedule makes one.
  };
  Kind kind = Kind::Literal;
  DType dtype = DType::Int64;
  Op op = Op::None;
  std::vector<ExprId> operands{};
  ExprId guard = none;
  BufferId buffer = none;
  AffineExpr index{};
  int64_t number = 0;
  Extent bound = 0;
  VarSet vars = 0;
  bool is_at_most_zero = false;  // Known of the operand of an Exp, unless that is NaN.

  bool operator==(const Expr&) const = default;
};

// Instructions for one vector, roughly.
int operation_cost(Op op, DType dtype);

// An expression comes after all that it reads.
class Body {
public:
  IndexSpace space;

  const Expr& operator[](ExprId expr) const { return exprs_[expr]; }
  Expr& operator[](ExprId expr) { return exprs_[expr]; }
  int size() const { return static_cast<int>(exprs_.size()); }

  ExprId add(Expr expr);
  ExprId literal(DType dtype, double value);
  ExprId integer(DType dtype, int64_t value);
  // What the reduction `combine` (Add, Mul, Max or Min) gives over no elements.
  ExprId identity(Op combine, DType dtype);
  ExprId load(BufferId buffer, DType dtype, AffineExpr offset, ExprId guard = none);
  ExprId apply(Op op, DType dtype, std::vector<ExprId> operands);
  ExprId cast(ExprId value, DType dtype);
  ExprId position(AffineExpr index);
  // A condition, `none` if it always holds, or nothing if it never does.
  std::optional<ExprId> within(const AffineExpr& index, Extent extent);
  // Either may be `none`, which is true.
  ExprId both(ExprId a, ExprId b);

  // The expressions, in order, and the atoms that these roots depend on.
  struct Reach {
    std::vector<ExprId> exprs;
    std::vector<AtomId> atoms;
  };
  Reach reach(std::vector<ExprId> roots, std::span<const AffineExpr* const> indices) const;
  // Whether the index depends on the loops alone.
  bool is_plain(const AffineExpr& index) const {
    return reach({}, std::array{&index}).exprs.empty();
  }

private:
  std::vector<Expr> exprs_;
  std::unordered_multimap<uint64_t, ExprId> by_hash_;
};

inline uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15;
  return hash ^ (hash >> 29);
}

uint64_t mix(uint64_t hash, const AffineExpr& index);

}  // namespace fusewright::lowering
