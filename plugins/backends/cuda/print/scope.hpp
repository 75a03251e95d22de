// Prints the expressions of a stage, each once in a scope, and its loads and stores in vectors.
#pragma once

#include <functional>

#include "print/code.hpp"
#include "schedule/plan.hpp"

namespace fusewright::cuda {

std::string buffer_name(const std::vector<Buffer>& buffers, BufferId id);

// Cheap to copy: a copy is a nested scope.
class Scope {
public:
  Scope(Code& code, const Stage& stage, const std::vector<Buffer>& buffers);

  // Declares the variables of `fused` at the step that the expression `step` gives.
  void bind(const FusedLoop& fused, const std::string& step);
  void bind(AtomId var, const std::string& value);
  // Gives an expression a value that needs no printing.
  void assume(ExprId expr, std::string value) { names_[expr] = std::move(value); }
  // From now on `var` stands for `lanes` neighbouring values.
  void vectorise(AtomId var, int lanes);
  // Likewise, where the value of `var` aligns every access that moves with it.
  void vectorise_aligned(AtomId var, int lanes);

  // Prints those of `exprs` that can be known here, and are the same in all lanes.
  void hoist(const std::vector<ExprId>& exprs);
  // Likewise, and also the loads among them that can be made in vectors here.
  void load_ahead(const std::vector<ExprId>& exprs);
  // Prints the rest of `exprs` in a loop over the lanes, and then what `body` prints.
  void each_lane(const std::vector<ExprId>& exprs, const std::function<void(Scope&)>& body) const;
  // The number of the lane, within that loop.
  std::string lane() const { return lanes_ > 1 ? "lane" : "0"; }

  const std::string& operator[](ExprId expr) const { return names_[expr]; }
  std::string index(const AffineExpr& index) const;
  std::string address(BufferId buffer, const AffineExpr& offset) const;
  // Within each_lane. `shift` is added to the address, and must keep it aligned.
  void store(const Statement& statement, const std::string& value, const std::string& shift = "");

private:
  bool is_one_access(const AffineExpr& offset, ExprId guard) const;
  std::string atom(AtomId id) const;
  std::string expression(const Expr& expr) const;
  void define(ExprId id);
  void load_lanes(ExprId id);

  Code* code_;
  const Stage* stage_;
  const std::vector<Buffer>* buffers_;
  std::vector<std::string> names_;
  lowering::VarSet unbound_ = 0;
  AtomId vector_var_ = none;
  int lanes_ = 1;
  bool is_aligned_ = false;
  // Set within the loop over the lanes.
  std::optional<Code::Place> before_lanes_;
  std::vector<std::string> after_lanes_;
};

}  // namespace fusewright::cuda
