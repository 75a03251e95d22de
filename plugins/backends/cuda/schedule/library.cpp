#include "schedule/library.hpp"

#include <algorithm>

#include "schedule/access.hpp"
#include "schedule/few_rows.hpp"
#include "schedule/tensor_cores.hpp"

namespace fusewright::cuda {
namespace {

double work_of(const Gemm& gemm) {
  double work = 1;
  for (const Extent size : {gemm.batches, gemm.rows, gemm.columns, gemm.depth})
    work *= static_cast<double>(typical(size));
  return work;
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
  if (work_of(gemm) < min_library_work) return std::nullopt;
  const auto left = as_operand(stage, loops.left, {loops.m}, loops.k);
  const auto right = as_operand(stage, loops.right, loops.k, {loops.n});
  if (!left || !right || left->dtype != right->dtype || !is_float(loops.accumulator) ||
      !std::ranges::all_of(sizes, [](Extent size) { return holds(size <= INT32_MAX); })) {
    return std::nullopt;
  }
  gemm.left = *left;
  gemm.right = *right;
  return gemm;
}

// Otherwise cuBLAS falls back on kernels that are several times slower.
bool is_aligned(const Gemm::Matrix& matrix) {
  const int64_t lanes = 16 / bytes_of(matrix.dtype);
  return divides(lanes, matrix.offset) && divides(lanes, matrix.leading) &&
         divides(lanes, matrix.batch_stride);
}

// What is behind a Cast to `dtype`, or the value itself if it is no such Cast.
ExprId before_cast(const Stage& stage, ExprId value, DType dtype) {
  const Expr& expr = stage.body[value];
  return expr.op == Op::Cast && expr.dtype == dtype ? expr.operands[0] : value;
}

// The library adds in float32 and rounds once, so a product that is rounded first needs fast_math.
bool take_bias(Gemm& gemm, const Stage& stage, ExprId sum, const Choices& choices) {
  const DType dtype = gemm.left.dtype;
  const Expr& add = stage.body[sum];
  if (!choices.uses_cublas_bias || add.op != Op::Add || gemm.batches != 1 ||
      gemm.result.dtype != dtype || dtype == DType::Float64) {
    return false;
  }
  for (size_t slot = 0; slot < 2; ++slot) {
    const ExprId other = add.operands[1 - slot];
    const ExprId product = choices.fast_math ? before_cast(stage, other, dtype) : other;
    const Expr& bias = stage.body[before_cast(stage, add.operands[slot], DType::Float32)];
    if (product != stage.product_result() || bias.kind != Expr::Kind::Load || bias.guard != none ||
        bias.dtype != dtype ||
        bias.index != AffineExpr::of(stage.product()->n) + bias.index.offset) {
      continue;
    }
    gemm.bias = {bias.buffer, dtype, bias.index.offset};
    return std::ranges::all_of(std::array{gemm.left, gemm.right, gemm.result, gemm.bias},
                               is_aligned);
  }
  return false;
}

// With its result, if all that the stage does is to store its product, perhaps plus a bias.
std::optional<Gemm> whole_stage(Gemm gemm, const Stage& stage, const Choices& choices) {
  if (stage.statements.size() != 1) return std::nullopt;
  const Statement& store = stage.statements[0];
  const auto result = as_matrix(stage, {store.buffer, stage.body[store.value].dtype}, store.offset,
                                {stage.product()->m}, {stage.product()->n});
  if (!result || result->is_transposed) return std::nullopt;
  gemm.result = *result;
  const ExprId stored = before_cast(stage, store.value, gemm.left.dtype);
  if (stored != stage.product_result() && !take_bias(gemm, stage, stored, choices))
    return std::nullopt;
  return gemm;
}

// Whether the library gains more over our own kernel than `extra_seconds`.
bool is_worth_it(const Stage& stage, const Gemm& gemm, double extra_seconds,
                 const std::vector<Buffer>& buffers, const Choices& choices) {
  if (map_few_rows(stage, buffers, choices)) return false;
  if (!tensor_core_type(stage, buffers, choices)) return true;
  const double own = 2 * work_of(gemm) / choices.tensor_flops_per_second();
  return is_aligned(gemm.left) && is_aligned(gemm.right) && is_aligned(gemm.result) &&
         own - own / choices.library_tensor_speed_up() > extra_seconds;
}

// The product, or its rounding to the operands' type if the epilogue reads nothing else of it.
ExprId passed_value(const Stage& stage, DType operands) {
  const ExprId product = stage.product_result();
  std::vector<ExprId> readers = stage.live.exprs;
  std::erase_if(readers, [&](ExprId id) {
    return std::ranges::count(stage.body[id].operands, product) == 0;
  });
  const bool narrows = readers.size() == 1 && stage.body[readers[0]].op == Op::Cast &&
                       stage.body[readers[0]].dtype == operands &&
                       std::ranges::count(stage.statements, product, &Statement::value) == 0;
  return narrows ? readers[0] : product;
}

}  // namespace

std::optional<Mapping> map_library_product(const Stage& stage, const std::vector<Buffer>& buffers,
                                           const Choices& choices) {
  std::optional<Gemm> gemm = choices.uses_cublas ? as_gemm(stage) : std::nullopt;
  if (gemm) gemm = whole_stage(*gemm, stage, choices);
  if (!gemm) return std::nullopt;
  gemm->allows_tf32 = choices.allows_tf32;
  // Products that we generate can share a launch with their siblings.
  if (!is_worth_it(stage, *gemm, launch_seconds / 2, buffers, choices)) return std::nullopt;
  return Mapping{*gemm, gemm->has_bias() ? "cuBLAS with a bias" : "cuBLAS"};
}

std::optional<Stage> split_off_epilogue(Stage& stage, std::vector<Buffer>& buffers,
                                        const Choices& choices) {
  std::optional<Gemm> gemm = choices.uses_cublas ? as_gemm(stage) : std::nullopt;
  if (!gemm || stage.product_result() == none || whole_stage(*gemm, stage, choices))
    return std::nullopt;
  const ExprId passed = passed_value(stage, gemm->left.dtype);
  const Buffer whole{.dtype = stage.body[passed].dtype,
                     .elements = gemm->batches * gemm->rows * gemm->columns};
  gemm->result = {.dtype = whole.dtype, .leading = gemm->columns};
  const double extra_seconds =
      launch_seconds + 2 * static_cast<double>(typical(whole.bytes())) / bytes_per_second;
  if (!is_worth_it(stage, *gemm, extra_seconds, buffers, choices)) return std::nullopt;
  const auto id = static_cast<BufferId>(buffers.size());
  buffers.push_back(whole);

  Stage epilogue = stage;
  epilogue.loops.insert(epilogue.loops.end(), {stage.product()->m, stage.product()->n});
  epilogue.form = lowering::LoopNest();
  const AffineExpr offset = stage.body.space.count(epilogue.loops);
  epilogue.body[passed] = {.kind = Expr::Kind::Load,
                           .dtype = whole.dtype,
                           .buffer = id,
                           .index = offset,
                           .vars = stage.body.space.vars(offset)};
  for (ExprId later = passed + 1; later < epilogue.body.size(); ++later) {
    Expr& expr = epilogue.body[later];
    for (const ExprId operand : expr.operands) expr.vars |= epilogue.body[operand].vars;
  }
  epilogue.find_live();

  stage.statements = {{.buffer = id, .offset = offset, .value = passed}};
  stage.find_live();
  return epilogue;
}

}  // namespace fusewright::cuda
