#include "driver/blas.hpp"

#include <cublas_v2.h>

#include <mutex>

#include "driver/toolkit.hpp"

namespace fusewright::cuda {

// The header overloads this name for C++, so its type cannot be taken from there.
using GemmFunction = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int,
                                        int, int, const void*, const void*, cudaDataType, int,
                                        long long, const void*, cudaDataType, int, long long,
                                        const void*, void*, cudaDataType, int, long long, int,
                                        cublasComputeType_t, cublasGemmAlgo_t);
static_assert(requires { static_cast<GemmFunction>(&cublasGemmStridedBatchedEx); });

struct Cublas {
  Library library;
  FW_IMPORT(cublasGetStatusString);
  FW_IMPORT(cublasCreate);
  FW_IMPORT(cublasDestroy);
  FW_IMPORT(cublasSetStream);
  FW_IMPORT(cublasSetWorkspace);
  FW_IMPORT(cublasSetMathMode);
  Import<GemmFunction> gemm = library.function<GemmFunction>("cublasGemmStridedBatchedEx");

  template <class Pointer, class... Arguments>
  void operator()(const Import<Pointer>& function, Arguments... arguments) const {
    const cublasStatus_t status = function.call(arguments...);
    if (status == CUBLAS_STATUS_SUCCESS) return;
    fail(function.name, " failed: ", cublasGetStatusString.call(status));
  }
};

cudaDataType library_type(DType dtype) {
  switch (dtype) {
    case DType::Float16: return CUDA_R_16F;
    case DType::BFloat16: return CUDA_R_16BF;
    case DType::Float64: return CUDA_R_64F;
    default: return CUDA_R_32F;
  }
}

char* start_of(const Step& step, size_t operand, const GemmCall::Matrix& matrix) {
  return step.regions[operand].address + matrix.offset * bytes_of(matrix.dtype);
}

Blas::Blas(const SharedConnection& connection)
    : api_(std::make_shared<Cublas>(Cublas{open_toolkit_library(
          "cuBLAS (backend.cublas=false does without it)", "libcublas.so", connection->version)})) {
  const Cublas& api = *api_;
  cublasHandle_t handle = nullptr;
  api(api.cublasCreate, &handle);
  handle_ = own(connection, handle, [destroy = api.cublasDestroy.call](cublasHandle_t done) {
    const std::lock_guard waits_for_the_device(capture_mutex);
    destroy(done);
  });
  api(api.cublasSetMathMode, handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
}

// cuBLAS is column-major, so it is asked for the transpose: right' * left'.
void Blas::multiply(const Step& step, CUstream stream) const {
  const GemmCall& gemm = *step.gemm;
  // Setting the stream forgets the workspace, so it comes first.
  (*api_)(api_->cublasSetStream, handle_.get(), stream);
  const Region workspace = step.regions.back();
  (*api_)(api_->cublasSetWorkspace, handle_.get(), workspace.address, workspace.bytes);
  const auto turn = [](const GemmCall::Matrix& matrix) {
    return matrix.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  };
  static constexpr std::array<float, 2> singles{0, 1};
  static constexpr std::array<double, 2> doubles{0, 1};
  const bool is_double = gemm.result.dtype == DType::Float64;
  const auto number = [&](size_t which) {
    return is_double ? static_cast<const void*>(&doubles[which]) : &singles[which];
  };
  const auto& [batches, rows, columns, depth, left, right, result, allows_tf32, bias] = gemm;
  const bool uses_tf32 = allows_tf32 && left.dtype == DType::Float32;
  (*api_)(api_->gemm, handle_.get(), turn(right), turn(left), columns, rows, depth, number(1),
          start_of(step, 1, right), library_type(right.dtype), right.leading, right.batch_stride,
          start_of(step, 0, left), library_type(left.dtype), left.leading, left.batch_stride,
          number(0), start_of(step, 2, result), library_type(result.dtype), result.leading,
          result.batch_stride, batches,
          is_double   ? CUBLAS_COMPUTE_64F
          : uses_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                      : CUBLAS_COMPUTE_32F,
          CUBLAS_GEMM_DEFAULT);
}

}  // namespace fusewright::cuda
