#include <cublasLt.h>
#include <cublas_v2.h>

#include <cstring>

#include "mock.hpp"

struct cublasContext {
  cudaStream_t stream = nullptr;
  bool has_workspace = false;
};

struct cublasLtContext {
  uint64_t data[1];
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

struct Sizes {
  int batches, m, n, k;
};

void multiply(Matrix a, Matrix b, Matrix c, Sizes sizes, const void* bias) {
  const auto [batches, m, n, k] = sizes;
  mock::state().work.emplace_back(bias != nullptr ? "gemm with a bias" : "gemm");
  for (int i = 0; i < batches * m * n; ++i) {
    const int batch = i / (m * n);
    float sum = 0;
    for (int deep = 0; deep < k; ++deep) {
      sum += a.at(a.place(batch, i % m, deep)) * b.at(b.place(batch, deep, i / m % n));
    }
    if (bias != nullptr) sum += Matrix{bias, c.type, m, 0}.at(i % m);
    const size_t place = c.place(batch, i % m, i / m % n);
    void* result = const_cast<void*>(c.data);
    if (c.type == CUDA_R_32F) {
      static_cast<float*>(result)[place] = sum;
    } else {
      static_cast<__nv_bfloat16*>(result)[place] = sum;
    }
  }
}

// cuBLASLt's descriptions are words, which here hold each attribute at its number.
template <class Object>
cublasStatus_t describe(Object** made, std::initializer_list<uint64_t> words = {}) {
  *made = new Object{};
  std::copy(words.begin(), words.end(), (*made)->data);
  ++mock::state().live_objects;
  return CUBLAS_STATUS_SUCCESS;
}

template <class Object>
cublasStatus_t forget(Object* done) {
  delete done;
  --mock::state().live_objects;
  return CUBLAS_STATUS_SUCCESS;
}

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
  mock::enqueue(handle->stream, [=] { multiply(a, b, c, {batches, m, n, k}, nullptr); });
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasLtGetStatusString(cublasStatus_t status) { return cublasGetStatusString(status); }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  IN_CONTEXT;
  return describe(handle);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  IN_CONTEXT;
  mock::expect(compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F, "it sums in float32");
  return describe(made);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t which,
                                              const void* value, size_t bytes) {
  IN_CONTEXT;
  if (bytes != (which == CUBLASLT_MATMUL_DESC_BIAS_POINTER ? 8 : 4))
    return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&product->data[which], value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* made, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  IN_CONTEXT;
  return describe(made, {type, rows, columns, static_cast<uint64_t>(leading)});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* made) {
  IN_CONTEXT;
  return describe(made);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t,
                                                    cublasLtMatmulPreferenceAttributes_t which,
                                                    const void*, size_t bytes) {
  IN_CONTEXT;
  return bytes == (which == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? 8 : 4)
             ? CUBLAS_STATUS_SUCCESS
             : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t*, int* found) {
  IN_CONTEXT;
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t product, const void*,
                              const void* a_data, cublasLtMatrixLayout_t a_layout,
                              const void* b_data, cublasLtMatrixLayout_t b_layout, const void*,
                              const void*, cublasLtMatrixLayout_t, void* d_data,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t*,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  IN_CONTEXT;
  const auto matrix = [](const void* data, cublasLtMatrixLayout_t layout, uint64_t turn) {
    return Matrix{data, static_cast<cudaDataType>(layout->data[0]),
                  static_cast<int>(layout->data[3]), 0, turn == CUBLAS_OP_T};
  };
  const Matrix a = matrix(a_data, a_layout, product->data[CUBLASLT_MATMUL_DESC_TRANSA]);
  const Matrix b = matrix(b_data, b_layout, product->data[CUBLASLT_MATMUL_DESC_TRANSB]);
  const Matrix d = matrix(d_data, d_layout, CUBLAS_OP_N);
  const auto size = [](cublasLtMatrixLayout_t layout, bool of_rows) {
    return static_cast<int>(layout->data[of_rows ? 1 : 2]);
  };
  const Sizes sizes{1, size(d_layout, true), size(d_layout, false), size(a_layout, a.is_turned)};
  const void* bias = nullptr;
  std::memcpy(static_cast<void*>(&bias), &product->data[CUBLASLT_MATMUL_DESC_BIAS_POINTER],
              sizeof bias);
  if (size(a_layout, !a.is_turned) != sizes.m || size(b_layout, !b.is_turned) != sizes.k ||
      size(b_layout, b.is_turned) != sizes.n || !mock::is_allocated(workspace, workspace_bytes) ||
      product->data[CUBLASLT_MATMUL_DESC_EPILOGUE] != CUBLASLT_EPILOGUE_BIAS) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  mock::enqueue(stream, [=] { multiply(a, b, d, sizes, bias); });
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return forget(handle); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t done) { return forget(done); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t done) { return forget(done); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t done) {
  return forget(done);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
