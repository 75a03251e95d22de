#include "ops/einsum.hpp"
#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

Results matrix_product(Call& call) { return numpy_matmul(call.input(0), call.input(1)); }

Results gemm(Call& call) {
  const double alpha = call.get_float("alpha", 1);
  const double beta = call.get_float("beta", 1);
  const auto factor = [&](size_t index, const char* flag) {
    Value x = call.input(index);
    const bool any_rank = index == 0 && call.opset() >= 29;
    expect_rank(x, any_rank ? 1 : 2, any_rank ? INT64_MAX : 2);
    // A product that is still to be scaled might not fit a half type.
    if (alpha != 1) x = widened(x);
    return call.flag(flag) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  const Value a = factor(0, "transA");
  Value y = numpy_matmul(a, factor(1, "transB"));
  const Extents shape = y.extents();
  Value bias = call.optional_input(2);
  if (beta == 0) bias = {};
  if (alpha != 1 || (bias && beta != 1)) {
    y = as_real(y);
    if (bias) bias = as_real(bias);
  }
  if (alpha != 1) y = y * alpha;
  if (bias) y = y + (beta == 1 ? bias : bias * beta);
  if (y.extents() != shape)
    fail("a bias of the shape ", hints_of(bias.extents()), " does not broadcast to ",
         hints_of(shape));
  return cast(y, call.input(0).dtype());
}

Results einstein_sum(Call& call) { return einsum(call.get_string("equation"), call.all_inputs()); }

Results determinant(Call& call) {
  const Value x = call.float_input(0);
  return cast(apply("onnx.Det", widened(x)), x.dtype());
}

}  // namespace

Family matrix_family() {
  return {"Matrix products",
          {
              {"Det", 11, determinant, "A host function."},
              {"Einsum", 12, einstein_sum, "Operands are multiplied from left to right."},
              {"Gemm", 7, gemm},
              {"MatMul", 1, matrix_product},
          }};
}

}  // namespace fusewright::onnx
