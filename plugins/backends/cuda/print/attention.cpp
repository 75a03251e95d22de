// Attention as one kernel. The prelude's AttentionTile or AttentionRow runs it, and this feeds and
// finishes them.
#include "schedule/attention.hpp"

#include "print/operations.hpp"
#include "print/tile_parts.hpp"
#include "schedule/access.hpp"

namespace fusewright::cuda {
namespace {

class AttentionPrinter {
public:
  AttentionPrinter(const GroupCode& out, const FusedAttention& how)
      : out_(out),
        code_(out.code),
        how_(how),
        stage_(out.group.stages[0]),
        form_(*stage_.attention()),
        dots_(form_.dots[0]),
        scope_(out.code, stage_, out.buffers) {}

  void print() {
    find_part(out_, tiles_in(stage_.extent(form_.key), how_.tile_keys));
    const Extent tiles = tiles_in(stage_.extent(form_.m), how_.tile_rows);
    code_.line("const Index first_row = ", code_.remainder("tile", tiles), " * ", how_.tile_rows,
               ';');
    if (!how_.heads.vars.empty()) scope_.bind(how_.heads, code_.quotient("tile", tiles));
    how_.uses_tensor_cores ? attend_by_tiles() : attend_by_row();
    const std::string rows =
        text("minimum<Index>(", end_of(form_.m), " - first_row, ", how_.tile_rows, ')');
    code_.when(out_.parts.count == 1
                   ? ""
                   : text("Tile::join_parts(", parts_arguments(out_), ", ", rows, ')'),
               [&] { finish(); });
  }

private:
  std::string end_of(AtomId var) { return code_.number(stage_.extent(var)); }
  std::vector<ExprId> behind(ExprId root) const { return stage_.body.reach({root}, {}).exprs; }
  int64_t used(AtomId var) const { return lowering::round_up(stage_.extent(var).most(), 16); }

  // Past the end it takes the last again, since a branch would hold back the loads.
  void bind_within(Scope& scope, AtomId var, const std::string& value, int tile) {
    const bool overhangs = !divides(tile, stage_.extent(var));
    scope.bind(var, overhangs ? text("minimum<Index>(", value, ", ", end_of(var), " - 1)") : value);
  }

  void return_score(Scope& scope, const std::string& dots) {
    scope.assume(dots_.result, dots);
    scope.hoist(behind(form_.score));
    const std::string is_key = code_.below("key", stage_.extent(form_.key), how_.tile_keys);
    code_.line("return ",
               is_key.empty() ? scope[form_.score]
                              : text(is_key, " ? ", scope[form_.score], " : minus_infinity()"),
               ';');
  }

  void attend_by_tiles() {
    code_.line("typedef AttentionTile<", how_.dtype, ", ", out_.threads, ", ", how_.tile_depth,
               ", ", used(dots_.depth), ", ", how_.tile_width, ", ", used(form_.n), ", ",
               how_.queries.is_across ? "true" : "false", "> Tile;");
    const FusedLoop depth = scalar_loop(stage_, {dots_.depth});
    fill_tile(out_, scope_, how_.queries, depth,
              {"Tile::Queries", "shared_memory()", "first_row", "0", how_.dtype, how_.tile_depth});
    code_.block(
        "const auto fill = [&](Index step, char* key_tile, char* value_tile)",
        [&] {
          const std::string first_key = text("step * ", how_.tile_keys);
          fill_tile(out_, scope_, how_.keys, depth,
                    {"Tile::Keys", "key_tile", first_key, "0", how_.dtype, how_.tile_depth});
          fill_tile(out_, scope_, how_.values, scalar_loop(stage_, {form_.key}),
                    {"Tile::Values", "value_tile", "0", first_key, how_.dtype, how_.tile_keys});
        },
        ";");
    code_.block(
        "const auto score = [&](int row, Index key, float dots) -> float",
        [&] {
          Scope scope = scope_;
          bind_within(scope, form_.m, "first_row + row", how_.tile_rows);
          bind_within(scope, form_.key, "key", how_.tile_keys);
          if (how_.scaling != none) {
            const Expr& scaled = stage_.body[how_.scaling];
            scope.hoist(behind(scaled.operands[1]));
            code_.line("dots *= ", scaled.op == Op::Div ? "1 / " : "", scope[scaled.operands[1]],
                       ';');
          }
          return_score(scope, "dots");
        },
        ";");
    code_.line("Tile::attend(first_step, end_step, fill, score);");
  }

  void attend_by_row() {
    code_.line("typedef AttentionRow<", out_.threads, ", ", how_.tile_width, "> Tile;");
    code_.when("thread < " + end_of(dots_.depth), [&] {
      Scope scope = scope_;
      scope.bind(form_.m, "first_row");
      scope.bind(dots_.depth, "thread");
      scope.hoist(behind(dots_.query));
      code_.line("store(Tile::query() + thread, ", scope[dots_.query], ");");
    });
    code_.block(
        "const auto score = [&](Index key) -> float",
        [&] {
          Scope scope = scope_;
          scope.bind(form_.m, "first_row");
          bind_within(scope, form_.key, "key", how_.tile_keys);
          print_dots(scope);
          return_score(scope, "dots");
        },
        ";");
    code_.block(
        "const auto value = [&](Index key, int column) -> float",
        [&] {
          Scope scope = scope_;
          bind_within(scope, form_.key, "key", how_.tile_keys);
          bind_within(scope, form_.n, "column", how_.tile_width);
          scope.hoist(behind(form_.value));
          const std::string is_key = code_.below("key", stage_.extent(form_.key), how_.tile_keys);
          code_.line("return ", is_key.empty() ? "true" : is_key, " ? widen(", scope[form_.value],
                     ") : 0;");
        },
        ";");
    code_.line("Tile::attend(first_step, end_step, score, value);");
  }

  void print_dots(Scope scope) {
    const int lanes = common_lanes(stage_, {dots_.key}, dots_.depth, 8);
    code_.line("float dots = 0;");
    code_.line("#pragma unroll 8");
    code_.block(text("for (int deep = 0; deep < ", end_of(dots_.depth), "; deep += ", lanes, ')'),
                [&] {
                  scope.bind(dots_.depth, "deep");
                  scope.vectorise(dots_.depth, lanes);
                  code_.line("const auto query = load_lanes<", lanes, ">(Tile::query() + deep);");
                  scope.each_lane(behind(dots_.key), [&](Scope& lane) {
                    code_.line("dots = fmaf(query.at[", lane.lane(), "], widen(", lane[dots_.key],
                               "), dots);");
                  });
                });
  }

  void finish() {
    static constexpr const char* empty_rows[] = {"GiveNaN", "GiveZero", "GiveZeroIfNaN"};
    each_cell(out_, {"row", how_.tile_rows, "column", how_.tile_width, how_.lanes, 2}, [&] {
      Scope scope = scope_;
      scope.bind(form_.m, "first_row + row");
      scope.bind(form_.n, "column");
      scope.vectorise(form_.n, how_.lanes);
      code_.when(both(within(code_, stage_, form_.m, how_.tile_rows),
                      within(code_, stage_, form_.n, how_.tile_width)),
                 [&] {
                   code_.line("const auto sums = Tile::results<", how_.lanes, ", ",
                              empty_rows[static_cast<int>(form_.empty_rows)], ">(row, column);");
                   if (const ExprId sums = attention_result(stage_, lowering::Attention::sums);
                       sums != none)
                     scope.assume(sums, text("sums.at[", scope.lane(), ']'));
                   store_all(stage_, scope);
                 });
    });
  }

  const GroupCode& out_;
  Code& code_;
  const FusedAttention& how_;
  const Stage& stage_;
  const lowering::Attention& form_;
  const lowering::Attention::Dots& dots_;
  Scope scope_;
};

}  // namespace

void print_attention(const GroupCode& out, const FusedAttention& attention) {
  AttentionPrinter(out, attention).print();
}

}  // namespace fusewright::cuda
