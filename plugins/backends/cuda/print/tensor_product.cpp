// A product on tensor cores. The prelude's TensorTile multiplies, and this feeds and finishes it.
#include "print/tile_parts.hpp"
#include "schedule/access.hpp"

namespace fusewright::cuda {
namespace {

void print_epilogue(const GroupCode& out, const Scope& outer, const TensorProduct& product) {
  const Stage& stage = out.group.stages[0];
  Code& code = out.code;
  const int unrolled = stage.live.exprs.size() > max_exprs_to_unroll && product.lanes > 2 ? 1 : 2;
  each_cell(out, {"row", product.slow.size, "column", product.fast.size, product.lanes, unrolled},
            [&] {
              Scope scope = outer;
              scope.bind(product.slow.var, "first_slow + row");
              scope.bind(product.fast.var, "first_fast + column");
              scope.vectorise(product.fast.var, product.lanes);
              code.line("const auto sums = Tile::results<", product.lanes, ">(row, column);");
              if (const ExprId sum = stage.product_result(); sum != none)
                scope.assume(sum, text("sums.at[", scope.lane(), ']'));
              code.when(both(within(code, stage, product.slow.var, product.slow.size),
                             within(code, stage, product.fast.var, product.fast.size)),
                        [&] { store_all(stage, scope); });
            });
}

}  // namespace

void print_tensor_product(const GroupCode& out, const TensorProduct& product) {
  const Stage& stage = out.group.stages[0];
  Code& code = out.code;
  code.line("typedef TensorTile<", product.dtype, ", ", product.slow.size, ", ", product.fast.size,
            ", ", product.tile_depth, ", ", product.warp_rows, ", ", product.warp_columns, ", ",
            product.stages, ", ", product.slow.is_across ? "true" : "false", ", ",
            product.fast.is_across ? "true" : "false", "> Tile;");
  find_part(out, tiles_in(product.depth.steps, product.tile_depth));
  Scope scope(code, stage, out.buffers);
  TileAxis outer{"slow", stage.extent(product.slow.var), product.slow.size};
  TileAxis inner{"fast", stage.extent(product.fast.var), product.fast.size};
  // Neighbouring blocks share a tile of the larger operand, which then leaves memory only once.
  if (typical(inner.extent) > typical(outer.extent)) std::swap(outer, inner);
  find_tile(code, scope, "tile", product.batch, outer, inner);

  code.block(
      "const auto fill = [&](Index step, char* slow_tile, char* fast_tile)",
      [&] {
        const std::string first_deep = text("step * ", product.tile_depth);
        fill_tile(out, scope, product.slow, product.depth,
                  {"Tile::Slow", "slow_tile", "first_slow", first_deep, product.dtype,
                   product.tile_depth});
        fill_tile(out, scope, product.fast, product.depth,
                  {"Tile::Fast", "fast_tile", "first_fast", first_deep, product.dtype,
                   product.tile_depth});
      },
      ";");
  code.line("Tile::multiply(first_step, end_step, fill);");
  code.when(out.parts.count == 1 ? "" : text("Tile::join_parts(", parts_arguments(out), ')'),
            [&] { print_epilogue(out, scope, product); });
}

}  // namespace fusewright::cuda
