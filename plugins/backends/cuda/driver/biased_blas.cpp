#include "driver/biased_blas.hpp"

#include <cublasLt.h>

#include <mutex>

#include "driver/blas.hpp"
#include "driver/toolkit.hpp"

namespace fusewright::cuda {

struct CublasLt {
  Library library;
  FW_IMPORT(cublasLtGetStatusString);
  FW_IMPORT(cublasLtCreate);
  FW_IMPORT(cublasLtDestroy);
  FW_IMPORT(cublasLtMatmulDescCreate);
  FW_IMPORT(cublasLtMatmulDescDestroy);
  FW_IMPORT(cublasLtMatmulDescSetAttribute);
  FW_IMPORT(cublasLtMatrixLayoutCreate);
  FW_IMPORT(cublasLtMatrixLayoutDestroy);
  FW_IMPORT(cublasLtMatmulPreferenceCreate);
  FW_IMPORT(cublasLtMatmulPreferenceDestroy);
  FW_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  FW_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  FW_IMPORT(cublasLtMatmul);

  template <class Pointer, class... Arguments>
  void operator()(const Import<Pointer>& function, Arguments... arguments) const {
    const cublasStatus_t status = function.call(arguments...);
    if (status == CUBLAS_STATUS_SUCCESS) return;
    fail(function.name, " failed: ", cublasLtGetStatusString.call(status));
  }

  template <class Object, class Create, class... Arguments>
  std::shared_ptr<Object> make(const Create& create,
                               const Import<cublasStatus_t (*)(Object*)>& destroy,
                               Arguments... arguments) const {
    Object* made = nullptr;
    (*this)(create, &made, arguments...);
    return {made, destroy.call};
  }
};

BiasedBlas::BiasedBlas(const SharedConnection& connection)
    : api_(std::make_shared<CublasLt>(
          CublasLt{open_toolkit_library("cuBLASLt (backend.cublas_bias=false does without it)",
                                        "libcublasLt.so", connection->version)})) {
  cublasLtHandle_t handle = nullptr;
  (*api_)(api_->cublasLtCreate, &handle);
  handle_ = own(connection, handle, [destroy = api_->cublasLtDestroy.call](cublasLtHandle_t done) {
    const std::lock_guard waits_for_the_device(capture_mutex);
    destroy(done);
  });
}

// As in Blas, it is asked for the transpose, whose rows are the columns that the bias goes by.
void BiasedBlas::multiply(const Step& step, CUstream stream) const {
  const CublasLt& api = *api_;
  const GemmCall& gemm = *step.gemm;
  const bool uses_tf32 = gemm.allows_tf32 && gemm.left.dtype == DType::Float32;
  const auto product =
      api.make(api.cublasLtMatmulDescCreate, api.cublasLtMatmulDescDestroy,
               uses_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const auto describe = [&](cublasLtMatmulDescAttributes_t which, const auto& value) {
    api(api.cublasLtMatmulDescSetAttribute, product.get(), which, static_cast<const void*>(&value),
        sizeof value);
  };
  describe(CUBLASLT_MATMUL_DESC_TRANSA, gemm.right.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  describe(CUBLASLT_MATMUL_DESC_TRANSB, gemm.left.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  describe(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, start_of(step, 3, gemm.bias));

  const auto layout = [&](const GemmCall::Matrix& matrix, int64_t rows, int64_t columns) {
    if (matrix.is_transposed) std::swap(rows, columns);
    return api.make(api.cublasLtMatrixLayoutCreate, api.cublasLtMatrixLayoutDestroy,
                    library_type(matrix.dtype), columns, rows, matrix.leading);
  };
  const auto right = layout(gemm.right, gemm.depth, gemm.columns);
  const auto left = layout(gemm.left, gemm.rows, gemm.depth);
  const auto result = layout(gemm.result, gemm.rows, gemm.columns);

  const Region workspace = step.regions.back();
  const auto wishes =
      api.make(api.cublasLtMatmulPreferenceCreate, api.cublasLtMatmulPreferenceDestroy);
  const auto wish = [&](cublasLtMatmulPreferenceAttributes_t which, auto value) {
    api(api.cublasLtMatmulPreferenceSetAttribute, wishes.get(), which, &value, sizeof value);
  };
  wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, static_cast<uint64_t>(workspace.bytes));
  wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
       uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto alignment :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    wish(alignment, uint32_t{16});
  }
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  api(api.cublasLtMatmulAlgoGetHeuristic, handle_.get(), product.get(), right.get(), left.get(),
      result.get(), result.get(), wishes.get(), 1, &best, &found);
  if (found == 0)
    fail("cuBLASLt has no kernel for a product with a bias; set backend.cublas_bias=false");

  static constexpr float one = 1;
  static constexpr float zero = 0;
  char* to = start_of(step, 2, gemm.result);
  api(api.cublasLtMatmul, handle_.get(), product.get(), &one, start_of(step, 1, gemm.right),
      right.get(), start_of(step, 0, gemm.left), left.get(), &zero, to, result.get(), to,
      result.get(), &best.algo, workspace.address, workspace.bytes, stream);
}

}  // namespace fusewright::cuda
