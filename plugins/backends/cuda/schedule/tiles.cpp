#include "schedule/tiles.hpp"

#include <algorithm>

#include "schedule/access.hpp"

namespace fusewright::cuda {
namespace {

// The most lanes, up to `limit` and to 16 bytes, in which all these loads are vectors.
int common_lanes(const Stage& stage, const std::vector<ExprId>& loads, AtomId var, int limit) {
  for (int lanes = limit; lanes > 1; lanes /= 2) {
    const auto fits = [&](ExprId id) {
      const Expr& load = stage.body[id];
      return bytes_of(load.dtype) * lanes <= 16 &&
             is_vector(stage, load.index, load.guard, var, lanes);
    };
    if (divides(lanes, stage.extent(var)) && std::ranges::any_of(loads, fits)) return lanes;
  }
  return 1;
}

TiledProduct::Side side_of(const Stage& stage, AtomId var, ExprId operand) {
  TiledProduct::Side side{var, operand};
  side.thread_tile = power_of_two_for(
      ceil_div(typical(stage.extent(var)), TiledProduct::threads_a_side), max_thread_tile);
  const std::vector<ExprId> loads = loads_behind(stage, operand);
  side.is_read_in_depth = std::ranges::none_of(
      loads, [&](ExprId id) { return is_contiguous(stage, stage.body[id].index, var); });
  side.read_lanes =
      common_lanes(stage, loads, side.is_read_in_depth ? stage.product()->k.back() : var, 8);
  return side;
}

// `major` and `minor` count the rows and the columns.
std::optional<Gemm::Matrix> as_matrix(const Stage& stage, Gemm::Matrix matrix,
                                      const AffineExpr& offset, const Vars& major,
                                      const Vars& minor) {
  AffineExpr rest = offset;
  const auto take_stride = [&](const Vars& vars) {
    const Extent stride = vars.empty() ? 0 : offset.scale_of(vars.back());
    rest = rest - stage.body.space.count(vars) * stride;
    return stride;
  };
  matrix.offset = offset.offset;
  matrix.batch_stride = take_stride(stage.loops);
  const Extent down = take_stride(major);
  const Extent across = take_stride(minor);
  matrix.is_transposed = across != 1;
  matrix.leading = matrix.is_transposed ? across : down;
  const bool is_plain =
      rest.terms.empty() && surely_at_most(0, matrix.batch_stride) &&
      (matrix.is_transposed ? down : across) == 1 &&
      surely_at_most(extent_of(stage, matrix.is_transposed ? major : minor), matrix.leading) &&
      holds(matrix.leading <= INT32_MAX);
  return is_plain ? std::optional(matrix) : std::nullopt;
}

std::optional<Gemm::Matrix> as_operand(const Stage& stage,
                                       const lowering::Product::Operand& operand, const Vars& major,
                                       const Vars& minor) {
  const Expr& load = stage.body[operand.narrow];
  if (load.kind != Expr::Kind::Load || load.guard != none) return std::nullopt;
  return as_matrix(stage, {load.buffer, load.dtype}, load.index, major, minor);
}

// Without its result.
std::optional<Gemm> as_gemm(const Stage& stage) {
  const lowering::Product& loops = *stage.product();
  Gemm gemm{extent_of(stage, stage.loops), stage.extent(loops.m), stage.extent(loops.n),
            extent_of(stage, loops.k)};
  const Extents sizes{gemm.batches, gemm.rows, gemm.columns, gemm.depth};
  double work = 1;
  for (const Extent size : sizes) work *= static_cast<double>(typical(size));
  if (work < min_library_work) return std::nullopt;
  const auto left = as_operand(stage, loops.left, {loops.m}, loops.k);
  const auto right = as_operand(stage, loops.right, loops.k, {loops.n});
  if (!left || !right || left->dtype != right->dtype ||
      !std::ranges::all_of(sizes, [](Extent size) { return holds(size <= INT32_MAX); })) {
    return std::nullopt;
  }
  gemm.left = *left;
  gemm.right = *right;
  return gemm;
}

// The result, if all that the stage does is to store its product.
std::optional<Gemm::Matrix> as_result(const Stage& stage, DType operands) {
  if (stage.statements.size() != 1) return std::nullopt;
  const Statement& store = stage.statements[0];
  const Expr& value = stage.body[store.value];
  const bool narrows = value.op == Op::Cast && value.dtype == operands;
  if ((narrows ? value.operands[0] : store.value) != stage.product_result()) return std::nullopt;
  const auto result = as_matrix(stage, {store.buffer, value.dtype}, store.offset,
                                {stage.product()->m}, {stage.product()->n});
  return result && !result->is_transposed ? result : std::nullopt;
}

}  // namespace

int square_pitch(const Transpose& transpose, DType dtype) {
  return transpose.side + static_cast<int>(ceil_div(4, bytes_of(dtype)));
}

std::optional<Mapping> map_transpose(const Stage& stage, const std::vector<Buffer>& buffers) {
  if (stage.serial != 0 || stage.has(Statement::Kind::Update)) return std::nullopt;
  Vars wide = stage.loops;
  std::erase_if(wide,
                [&](AtomId var) { return typical(stage.extent(var)) < min_transposed_extent; });
  const auto written = std::ranges::find_if(
      wide, [&](AtomId var) { return is_contiguous(stage, stage.statements[0].offset, var); });
  if (written == wide.end()) return std::nullopt;
  Transpose how{.rest = {}, .write_var = *written};
  how.write_lanes = lanes_along(stage, how.write_var, buffers);
  how.side = how.write_lanes > 4 ? 64 : 32;
  int64_t bytes = 0;
  for (const ExprId id : stage.live.exprs) {
    const Expr& load = stage.body[id];
    if (load.kind != Expr::Kind::Load || std::abs(typical(load.index.scale_of(how.write_var))) <= 2)
      continue;
    const auto read = std::ranges::find_if(
        wide, [&](AtomId var) { return is_contiguous(stage, load.index, var); });
    const int64_t square = bytes_of(load.dtype) * how.side * square_pitch(how, load.dtype);
    if (read == wide.end() || *read == how.write_var || bytes + square > max_shared_bytes ||
        (how.read_var != none && how.read_var != *read)) {
      continue;
    }
    how.read_var = *read;
    how.loads.push_back(id);
    bytes += square;
  }
  if (how.loads.empty()) return std::nullopt;
  how.read_lanes = common_lanes(stage, how.loads, how.read_var, 8);
  Vars rest = stage.loops;
  std::erase(rest, how.read_var);
  std::erase(rest, how.write_var);
  how.rest = scalar_loop(stage, std::move(rest));
  const Extent tasks = how.rest.steps * tiles_in(stage.extent(how.read_var), how.side) *
                       tiles_in(stage.extent(how.write_var), how.side);
  return Mapping{std::move(how), "tiled transpose", tasks, bytes};
}

int tile_pitch(const TiledProduct::Side& side) {
  return side.thread_tile * TiledProduct::threads_a_side + 4;
}

Mapping map_product(const Stage& stage, const Choices& choices) {
  std::optional<Gemm> gemm = choices.uses_cublas ? as_gemm(stage) : std::nullopt;
  if (const auto result = gemm ? as_result(stage, gemm->left.dtype) : std::nullopt) {
    gemm->result = *result;
    return {*gemm, "cuBLAS"};
  }
  const lowering::Product& loops = *stage.product();
  TiledProduct how{scalar_loop(stage, stage.loops), scalar_loop(stage, loops.k),
                   side_of(stage, loops.m, loops.left.value),
                   side_of(stage, loops.n, loops.right.value)};
  const Statement& store = stage.statements[0];
  if (store.offset.scale_of(loops.n).hint() > 1) std::swap(how.slow, how.fast);
  how.lanes = how.fast.thread_tile;
  while (!divides(how.lanes, stage.extent(how.fast.var))) how.lanes /= 2;

  Extent tasks = how.batch.steps;
  int64_t elements = 0;
  for (const TiledProduct::Side& side : {how.slow, how.fast}) {
    tasks *= tiles_in(stage.extent(side.var), side.thread_tile * TiledProduct::threads_a_side);
    elements += TiledProduct::tile_depth * tile_pitch(side);
  }
  return {std::move(how), "tiled matmul", tasks, elements * bytes_of(loops.accumulator)};
}

std::optional<Stage> split_off_epilogue(Stage& stage, std::vector<Buffer>& buffers) {
  const std::optional<Gemm> gemm = as_gemm(stage);
  const ExprId product = stage.product_result();
  if (!gemm || product == none || as_result(stage, gemm->left.dtype)) return std::nullopt;
  const auto whole = static_cast<BufferId>(buffers.size());
  buffers.push_back(
      {.dtype = stage.body[product].dtype, .elements = gemm->batches * gemm->rows * gemm->columns});

  Stage epilogue = stage;
  epilogue.loops.insert(epilogue.loops.end(), {stage.product()->m, stage.product()->n});
  epilogue.form = lowering::LoopNest();
  const AffineExpr offset = stage.body.space.count(epilogue.loops);
  epilogue.body[product].kind = Expr::Kind::Load;
  epilogue.body[product].buffer = whole;
  epilogue.body[product].index = offset;
  epilogue.find_live();

  stage.statements = {{.buffer = whole, .offset = offset, .value = product}};
  stage.find_live();
  return epilogue;
}

}  // namespace fusewright::cuda
