#include <cublas_v2.h>

#include "mock.hpp"

struct cublasContext {
  cudaStream_t stream = nullptr;
  bool has_workspace = false;
};

namespace {

// Column-major, as cuBLAS sees it. Only float32 and bfloat16 are known.
struct Matrix {
  const void* data;
  cudaDataType type;
  int leading;
  long long batch_stride;
  bool is_turned = false;

  size_t place(int batch, int row, int column) const {
    return batch * batch_stride + (is_turned ? row * leading + column : column * leading + row);
  }
  float at(size_t place) const {
    if (type == CUDA_R_32F) return static_cast<const float*>(data)[place];
    return static_cast<const __nv_bfloat16*>(data)[place];
  }
  bool holds(int batches, int rows, int columns) const {
    const size_t end = place(batches - 1, rows - 1, columns - 1) + 1;
    return leading >= (is_turned ? columns : rows) &&
           mock::is_allocated(data, end * (type == CUDA_R_32F ? 4 : 2));
  }
};

}  // namespace

#define IN_CONTEXT \
  if (!mock::begin_call(__func__)) return CUBLAS_STATUS_INTERNAL_ERROR

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
const char* cublasGetStatusString(cublasStatus_t) { return "an internal operation failed"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  IN_CONTEXT;
  *handle = new cublasContext;
  ++mock::state().live_objects;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  mock::wait_for_device();
  delete handle;
  --mock::state().live_objects;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  IN_CONTEXT;
  *handle = {stream, false};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  IN_CONTEXT;
  handle->has_workspace = mock::is_allocated(workspace, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t) {
  IN_CONTEXT;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t turn_a, cublasOperation_t turn_b, int m, int n, int k,
    const void* alpha, const void* a_data, cudaDataType a_type, int lda, long long a_stride,
    const void* b_data, cudaDataType b_type, int ldb, long long b_stride, const void* beta,
    void* c_data, cudaDataType c_type, int ldc, long long c_stride, int batches,
    cublasComputeType_t compute, cublasGemmAlgo_t) {
  IN_CONTEXT;
  const Matrix a{a_data, a_type, lda, a_stride, turn_a == CUBLAS_OP_T};
  const Matrix b{b_data, b_type, ldb, b_stride, turn_b == CUBLAS_OP_T};
  const Matrix c{c_data, c_type, ldc, c_stride};
  mock::expect(handle->has_workspace, "cuBLAS has a workspace");
  mock::expect(compute == CUBLAS_COMPUTE_32F && *static_cast<const float*>(alpha) == 1 &&
                   *static_cast<const float*>(beta) == 0,
               "it is a plain product, in float32");
  if (a_type != b_type || !a.holds(batches, m, k) || !b.holds(batches, k, n) ||
      !c.holds(batches, m, n)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  mock::enqueue(handle->stream, [=] {
    mock::state().work.emplace_back("gemm");
    for (int i = 0; i < batches * m * n; ++i) {
      const int batch = i / (m * n);
      float sum = 0;
      for (int deep = 0; deep < k; ++deep) {
        sum += a.at(a.place(batch, i % m, deep)) * b.at(b.place(batch, deep, i / m % n));
      }
      const size_t place = c.place(batch, i % m, i / m % n);
      if (c_type == CUDA_R_32F) {
        static_cast<float*>(c_data)[place] = sum;
      } else {
        static_cast<__nv_bfloat16*>(c_data)[place] = sum;
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
