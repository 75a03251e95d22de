#include "schedule/few_rows.hpp"

#include <algorithm>

#include "schedule/access.hpp"
#include "schedule/packing.hpp"
#include "schedule/tensor_cores.hpp"

namespace fusewright::cuda {
namespace {

// Terms of each sum that a thread takes in one step.
constexpr int max_step_terms = 8;
constexpr int max_thread_sums = 16;

// False if the weights do not run in depth.
bool choose_steps(FewRows& how, const Stage& stage, const Expr& weights) {
  Vars depth = stage.product()->k;
  const auto moves_with = [&](AtomId var) {
    return (stage.body.space.vars(weights.index) & stage.body.space[var].vars) != 0;
  };
  int64_t shared = 1;
  const Extent fields = stage.extent(depth.back());
  if (depth.size() > 1 && !moves_with(depth.back()) && (fields == 2 || fields == 4)) {
    how.within_element = depth.back();
    shared = fields.hint();
    depth.pop_back();
  }
  const AtomId last = depth.back();
  // Digits of the depth, as in a ragged last block of packed weights, still keep to one column.
  const bool is_in_digits = moves_with(last) && weights.index.scale_of(last) == 0;
  if (!is_contiguous(stage, weights.index, last) && !is_in_digits) return false;
  int lanes = std::min<int>(16 / bytes_of(weights.dtype), max_step_terms / shared);
  while (lanes > 1 && !(divides(lanes, stage.extent(last)) &&
                        is_vector(stage, weights.index, weights.guard, last, lanes))) {
    lanes /= 2;
  }
  how.depth = {depth, lanes, tiles_in(extent_of(stage, depth), lanes)};
  return true;
}

}  // namespace

std::optional<Mapping> map_few_rows(const Stage& stage, const std::vector<Buffer>& buffers,
                                    const Choices& choices) {
  const lowering::Product& product = *stage.product();
  const int64_t rows = stage.extent(product.m).most();
  const int64_t most_rows =
      tensor_core_type(stage, buffers, choices) ? max_few_rows / 4 : max_few_rows;
  const Extent depth = extent_of(stage, product.k);
  if (!choices.uses_few_rows || !surely_at_most(stage.extent(product.m), most_rows) ||
      !surely_at_most(depth, max_product_terms * warp_threads) || typical(depth) < warp_threads) {
    return std::nullopt;
  }
  FewRows how{.batch = scalar_loop(stage, stage.loops),
              .rows = static_cast<int>(std::min(rows, most_rows))};
  const ExprId weights = weights_of(stage, buffers);
  if (weights == none || !choose_steps(how, stage, stage.body[weights])) return std::nullopt;

  // Columns of one team share their reads of the left operand, as long as there are warps to spare.
  const int64_t columns = typical(how.batch.steps * stage.extent(product.n));
  const int64_t wanted_warps = choices.limits.multiprocessors * 8;
  const int most_columns =
      std::min(bytes_of(stage.body[weights].dtype) == 1 ? 8 : 4, max_thread_sums / how.rows);
  while (how.columns * 2 <= most_columns && columns / (how.columns * 2) >= wanted_warps)
    how.columns *= 2;
  while (how.team < usual_block_threads && how.team * 4 <= typical(how.depth.steps) &&
         columns / how.columns * (how.team / warp_threads) < wanted_warps) {
    how.team *= 2;
  }
  const Extent tasks = how.batch.steps * tiles_in(stage.extent(product.n),
                                                  usual_block_threads / how.team * how.columns);
  const int64_t shared_bytes = how.team > warp_threads ? 8 * usual_block_threads : 0;
  return Mapping{std::move(how), "few rows", tasks, shared_bytes};
}

}  // namespace fusewright::cuda
