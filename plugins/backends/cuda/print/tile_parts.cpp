#include "print/tile_parts.hpp"

#include <algorithm>

#include "print/operations.hpp"
#include "schedule/access.hpp"

namespace fusewright::cuda {
namespace {

void copy_lanes(const GroupCode& out, Scope& scope, const TileOperand& operand,
                const std::string& to, const std::string& is_inside) {
  const Stage& stage = out.group.stages[0];
  const Expr& load = stage.body[operand.load];
  const std::vector<ExprId> needed =
      stage.body.reach(operand.conditions, std::array{&load.index}).exprs;
  const auto conditions = [&](std::string all) {
    for (const ExprId condition : operand.conditions) all = both(all, scope[condition]);
    return all.empty() ? "true" : all;
  };
  const auto copy = [&](const std::string& from, const std::string& condition) {
    out.code.line("copy_async<", operand.lanes * bytes_of(load.dtype), ">(", to, ", ", from, ", ",
                  condition, ");");
  };
  const auto reads = [&](ExprId id) { return stage.body[id].kind == Expr::Kind::Load; };
  if (is_inside.empty() || std::ranges::none_of(needed, reads)) {
    scope.hoist(needed);
    return copy(scope.address(load.buffer, load.index), conditions(is_inside));
  }
  out.code.when(is_inside, [&] {
    scope.hoist(needed);
    copy(scope.address(load.buffer, load.index), conditions(""));
  });
  out.code.block("else", [&] { copy(buffer_name(out.buffers, load.buffer), "false"); });
}

}  // namespace

void find_tile(Code& code, Scope& scope, const std::string& tile, const FusedLoop& rest,
               const TileAxis& outer, const TileAxis& inner) {
  const Extent outers = tiles_in(outer.extent, outer.size);
  const Extent inners = tiles_in(inner.extent, inner.size);
  code.line("const Index first_", inner.name, " = ", code.remainder(tile, inners), " * ",
            inner.size, ';');
  code.line("const Index first_", outer.name, " = ",
            code.remainder(code.quotient(tile, inners), outers), " * ", outer.size, ';');
  if (!rest.vars.empty()) scope.bind(rest, code.quotient(tile, outers * inners));
}

std::string within(Code& code, const Stage& stage, AtomId var, int size) {
  return code.below(text('i', var), stage.extent(var), size);
}

void each_cell(const GroupCode& out, const Cells& cells, const std::function<void()>& body) {
  const int threads_a_line = cells.width / cells.lanes;
  const int lines_a_round = out.threads / threads_a_line;
  const int64_t rounds = ceil_div(cells.lines, lines_a_round);
  out.code.line("#pragma unroll", rounds > cells.unrolled ? text(' ', cells.unrolled) : "");
  out.code.block(text("for (int round = 0; round < ", rounds, "; ++round)"), [&] {
    out.code.line("const int ", cells.line, " = thread / ", threads_a_line, " + round * ",
                  lines_a_round, ", ", cells.column, " = thread % ", threads_a_line, " * ",
                  cells.lanes, ';');
    out.code.when(out.code.below(cells.line, cells.lines, lines_a_round), body);
  });
}

void fill_tile(const GroupCode& out, const Scope& outer, const TileOperand& operand,
               const FusedLoop& depth, const TileFill& fill) {
  const Stage& stage = out.group.stages[0];
  Code& code = out.code;
  Cells cells = operand.is_read_across
                    ? Cells{"deep", fill.tile_depth, "along", operand.size, operand.lanes}
                    : Cells{"along", operand.size, "deep", fill.tile_depth, operand.lanes};
  // More would hold an address in a register for each round.
  cells.unrolled = 4;
  each_cell(out, cells, [&] {
    Scope scope = outer;
    const std::string deep = text('(', fill.first_deep, " + deep)");
    scope.bind(operand.var, fill.first + " + along");
    scope.bind(depth, deep);
    const std::string to = text(fill.type, "::at(", fill.tile, ", along, deep)");
    const std::string is_inside = both(within(code, stage, operand.var, operand.size),
                                       code.below(deep, depth.steps, fill.tile_depth));
    if (operand.load != none) return copy_lanes(out, scope, operand, to, is_inside);
    scope.vectorise(operand.is_read_across ? operand.var : depth.vars.back(), operand.lanes);
    code.line("Lanes<", fill.dtype, ", ", operand.lanes, "> terms = {};");
    code.when(is_inside, [&] {
      scope.each_lane(stage.body.reach({operand.value}, {}).exprs, [&](Scope& lane) {
        code.line("terms.at[", lane.lane(), "] = ",
                  converted(lane[operand.value], stage.body[operand.value].dtype, fill.dtype), ';');
      });
    });
    code.line("store_lanes(", to, ", terms);");
  });
}

void find_part(const GroupCode& out, Extent steps) {
  Code& code = out.code;
  const Extent parts = out.parts.count;
  if (parts == 1)
    return code.line("const Index tile = task, first_step = 0, end_step = ", code.number(steps),
                     ';');
  const std::string each = code.number(ceil_div(steps, parts));
  code.line("const Index tile = ", code.quotient("task", parts),
            ", part = ", code.remainder("task", parts), ';');
  code.line("const Index first_step = part * ", each, ';');
  code.line("const Index end_step = minimum<Index>(first_step + ", each, ", ", code.number(steps),
            ");");
}

std::string parts_arguments(const GroupCode& out) {
  return text(buffer_name(out.buffers, out.parts.buffer), ", status->counters + ",
              out.parts.first_counter, ", tile, ", out.code.number(out.parts.count), ", part");
}

void store_all(const Stage& stage, const Scope& scope) {
  std::vector<ExprId> roots;
  std::vector<const AffineExpr*> offsets;
  for (const Statement& statement : stage.statements) {
    roots.push_back(statement.value);
    offsets.push_back(&statement.offset);
  }
  scope.each_lane(stage.body.reach(roots, offsets).exprs, [&](Scope& lane) {
    for (const Statement& statement : stage.statements)
      lane.store(statement, lane[statement.value]);
  });
}

}  // namespace fusewright::cuda
