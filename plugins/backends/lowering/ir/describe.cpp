#include "lowering/ir/describe.hpp"

#include <bit>

namespace fusewright::lowering {
namespace {

class StagePrinter {
public:
  StagePrinter(const Stage& stage, std::string& out) : stage_(stage), out_(out) {}

  void print(std::string_view remarks) {
    if (const Sort* sort = stage_.sort()) {
      return line("sort b", sort->keys, " as ",
                  spelled(Extents{sort->outer, sort->length, sort->inner}),
                  sort->descending ? " down" : " up",
                  sort->kept == sort->length ? "" : ", keeping " + spelled(sort->kept), " into b",
                  sort->values, ", b", sort->positions);
    }
    out_ += text("  rows", loops(stage_.outer), "; for", loops(stage_.loops), remarks, '\n');
    if (stage_.product()) print(*stage_.product());
    if (stage_.attention()) print(*stage_.attention());
    for (const ExprId id : stage_.live.exprs) {
      line('%', id, ": ", stage_.body[id].dtype, " = ", expression(stage_.body[id]));
    }
    for (const Statement& statement : stage_.statements) print(statement);
  }

  std::string index(const AffineExpr& index) const {
    std::string sum;
    for (const Term& term : index.terms) {
      sum += text(sum.empty() ? "" : " + ", term.scale == 1 ? "" : text(spelled(term.scale), '*'),
                  atom(term.atom));
    }
    if (sum.empty()) return spelled(index.offset);
    return index.offset == 0 ? sum : text(sum, " + ", spelled(index.offset));
  }

private:
  template <class... Parts>
  void line(const Parts&... parts) {
    out_ += text("    ", parts..., '\n');
  }

  std::string loops(const std::vector<AtomId>& vars) const {
    std::string list;
    for (const AtomId var : vars) {
      list +=
          text(stage_.is_serial(var) ? " serial i" : " i", var, '<', spelled(stage_.extent(var)));
    }
    return list;
  }

  std::string atom(AtomId id) const {
    const Atom& atom = stage_.body.space[id];
    if (atom.kind == Atom::Kind::Var) return text('i', id);
    if (atom.kind == Atom::Kind::Computed) return text('%', atom.expr);
    return text("((", index(atom.of), ')',
                atom.divisor != 1 ? text(" / ", spelled(atom.divisor)) : "",
                atom.wraps ? text(" mod ", spelled(atom.extent)) : "", ')');
  }

  std::string expression(const Expr& expr) const {
    std::string operands;
    for (const ExprId operand : expr.operands) operands += text(" %", operand);
    const std::string guard = expr.guard == none ? "" : text(" if %", expr.guard);
    switch (expr.kind) {
      case Expr::Kind::Literal:
        if (!is_float(expr.dtype)) return text(expr.number);
        return text(std::bit_cast<double>(expr.number), " (bits ", expr.number, ')');
      case Expr::Kind::Load: return text('b', expr.buffer, '[', index(expr.index), ']', guard);
      case Expr::Kind::Apply:
        return text(name_of(expr.op), operands, expr.is_at_most_zero ? ", which is at most 0" : "");
      case Expr::Kind::MultiplyAdd: return "multiply-add" + operands;
      case Expr::Kind::Lookup: return text("look up", operands, " in b", expr.buffer);
      case Expr::Kind::Position: return index(expr.index);
      case Expr::Kind::Within: return text("0 <= ", index(expr.index), " < ", spelled(expr.bound));
      case Expr::Kind::Checked:
        return text("check", operands, " against ", spelled(expr.bound), guard);
      case Expr::Kind::Product:
        return expr.number == 0 ? "the product" : text("part ", expr.number, " of the attention");
      default: return text("random ", expr.number, operands);
    }
  }

  void print(const Product& product) {
    line(product.accumulator, " product of %", product.left.value, " and %", product.right.value,
         " over", loops(product.k), " for", loops({product.m, product.n}));
  }

  void print(const Attention& attention) {
    static constexpr const char* empty_rows[] = {"", ", 0 if empty", ", 0 if NaN"};
    line("attention of ", attention.has_softmax ? "softmax %" : "%", attention.score,
         empty_rows[static_cast<int>(attention.empty_rows)], " and %", attention.value, " over",
         loops({attention.key}), " for", loops({attention.m, attention.n}));
    for (const Attention::Dots& dots : attention.dots) {
      line("with %", dots.result, " the dots of %", dots.query, " and %", dots.key, " over",
           loops({dots.depth}));
    }
  }

  void print(const Statement& statement) {
    static constexpr const char* verbs[] = {"", "reduce ", "split ", "scan ", "update "};
    line('b', statement.buffer, '[', index(statement.offset),
         "] = ", statement.exclusive ? "exclusive " : "", statement.sums_products ? "fused " : "",
         verbs[static_cast<int>(statement.kind)], name_of(statement.combine),
         statement.combine == Op::None ? "%" : " %", statement.value,
         statement.copy_stride == 0 ? "" : ", in copies of " + spelled(statement.copy_stride));
  }

  const Stage& stage_;
  std::string& out_;
};

}  // namespace

std::string describe(const Stage& stage, const AffineExpr& index) {
  std::string unused;
  return StagePrinter(stage, unused).index(index);
}

std::string spelled(const Extents& list) {
  std::string out;
  for (const Extent extent : list) out += (out.empty() ? "" : ", ") + spelled(extent);
  return '[' + out + ']';
}

std::string describe(const Buffer& buffer, BufferId id) {
  static constexpr const char* kinds[] = {"input",    "output", "constant",
                                          "prepared", "global", "on chip"};
  return text('b', id, ": ", kinds[static_cast<int>(buffer.kind)], ' ', buffer.dtype, '[',
              spelled(buffer.elements), ']');
}

std::string describe(const Stage& stage, std::string_view remarks) {
  std::string out;
  StagePrinter(stage, out).print(remarks);
  return out;
}

}  // namespace fusewright::lowering
