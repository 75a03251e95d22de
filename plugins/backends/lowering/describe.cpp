// Prints everything that decides the generated code, since the text is also the code's key.
#include <bit>

#include "lowering/kernel.hpp"

namespace fusewright::lowering {
namespace {

class StagePrinter {
public:
  StagePrinter(const Stage& stage, std::string& out) : stage_(stage), out_(out) {}

  void print() {
    if (const std::optional<Sorting>& sort = stage_.sorting) {
      return line("sort b", sort->keys, " as ", Ints{sort->outer, sort->length, sort->inner},
                  sort->descending ? " down" : " up", " into b", sort->values, ", b",
                  sort->positions);
    }
    out_ += text("  rows", loops(stage_.outer), "; for", loops(stage_.loops));
    if (stage_.tile_start != none) out_ += text("; tile at i", stage_.tile_start);
    if (stage_.vector_var != none)
      out_ += text("; ", stage_.lanes, " lanes of i", stage_.vector_var);
    if (stage_.transposed_var != none) out_ += text("; transposing i", stage_.transposed_var);
    out_ += '\n';
    if (stage_.contraction) print(*stage_.contraction);
    for (const ExprId id : stage_.live.exprs) {
      line('%', id, ": ", stage_.body[id].dtype, " = ", expression(stage_.body[id]));
    }
    for (const Leg& leg : stage_.legs)
      line("leg ", Ints(leg.computed.begin(), leg.computed.end()),
           leg.begins == none ? "" : text(", and half of %", leg.begins));
    for (const auto& [buffer, offset] : stage_.prefetches)
      line("prefetch b", buffer, '[', index(offset), ']');
    for (const Statement& statement : stage_.statements) print(statement);
  }

private:
  template <class... Parts>
  void line(const Parts&... parts) {
    out_ += text("    ", parts..., '\n');
  }

  std::string loops(const std::vector<AtomId>& vars) const {
    std::string list;
    for (const AtomId var : vars) {
      list += text(stage_.is_serial(var) ? " serial i" : " i", var, '<', stage_.extent(var));
    }
    return list;
  }

  std::string atom(AtomId id) const {
    const Atom& atom = stage_.body.space[id];
    if (atom.kind == Atom::Kind::Var) return text('i', id);
    if (atom.kind == Atom::Kind::Computed) return text('%', atom.expr);
    return text("((", index(atom.of), ')', atom.divisor > 1 ? text(" / ", atom.divisor) : "",
                atom.wraps ? text(" mod ", atom.extent) : "", ')');
  }

  std::string index(const Index& index) const {
    std::string sum;
    for (const Term& term : index.terms) {
      sum += text(sum.empty() ? "" : " + ", term.scale == 1 ? "" : text(term.scale, '*'),
                  atom(term.atom));
    }
    if (sum.empty()) return text(index.offset);
    return index.offset == 0 ? sum : text(sum, " + ", index.offset);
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
        return text(expr.op, operands, expr.is_at_most_zero ? ", which is at most 0" : "");
      case Expr::Kind::MultiplyAdd: return "multiply-add" + operands;
      case Expr::Kind::Position: return index(expr.index);
      case Expr::Kind::Within: return text("0 <= ", index(expr.index), " < ", expr.number);
      case Expr::Kind::Checked: return text("check", operands, " against ", expr.number, guard);
      default: return text("random ", expr.number, operands);
    }
  }

  void print(const Contraction& product) {
    line('b', product.tile, " = sum of %", product.left, " * %", product.right, " over",
         loops(product.depth), " for", loops({product.row, product.column}), " in blocks ",
         Ints{product.block_rows, product.block_columns, product.block_depth}, ", tiles ",
         Ints{product.tile_rows, product.panel_width},
         product.left_copy == none ? "" : text(", left copied to b", product.left_copy));
  }

  void print(const Statement& statement) {
    static constexpr const char* verbs[] = {"", "reduce ", "partial ", "scan ", "update "};
    line('b', statement.buffer, '[', index(statement.offset),
         "] = ", statement.exclusive ? "exclusive " : "", verbs[static_cast<int>(statement.kind)],
         statement.combine, statement.combine.empty() ? "%" : " %", statement.value);
  }

  const Stage& stage_;
  std::string& out_;
};

}  // namespace

std::string describe(const Kernel& kernel) {
  static constexpr const char* kinds[] = {"input",  "output", "constant",
                                          "packed", "shared", "local"};
  std::string out;
  for (size_t id = 0; id < kernel.buffers.size(); ++id) {
    const Buffer& buffer = kernel.buffers[id];
    out += text('b', id, ": ", kinds[static_cast<int>(buffer.kind)], ' ', buffer.dtype, '[',
                buffer.elements, ']',
                buffer.kind == Buffer::Kind::Local ? text(" at ", buffer.scratch_offset) : "",
                buffer.streams ? ", streamed" : "", '\n');
  }
  for (const Group& group : kernel.groups) {
    out += text("phase ", group.phase, ": ", group.rows, " rows in runs of ", group.run,
                ", tiles of ", group.tile, ", ", group.parts, " parts\n");
    for (const Stage& stage : group.stages) StagePrinter(stage, out).print();
  }
  return out;
}

}  // namespace fusewright::lowering
