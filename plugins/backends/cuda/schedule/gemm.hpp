// A product that cuBLAS computes. Its matrices are row-major unless they are transposed.
#pragma once

#include "lowering/ir/expr.hpp"

namespace fusewright::cuda {

template <class Size>
struct GemmOf {
  struct Matrix {
    lowering::BufferId buffer = lowering::none;
    DType dtype = DType::Float32;
    Size offset = 0;
    Size leading = 0;
    Size batch_stride = 0;
    bool is_transposed = false;
    bool operator==(const Matrix&) const = default;
  };
  Size batches = 1;
  Size rows = 0;
  Size columns = 0;
  Size depth = 0;
  Matrix left{};
  Matrix right{};
  Matrix result{};
  bool allows_tf32 = false;
  Matrix bias{};  // One row, which is added to each; or with no buffer.

  bool has_bias() const { return bias.buffer != lowering::none; }
  bool operator==(const GemmOf&) const = default;
};

using Gemm = GemmOf<Extent>;
using GemmCall = GemmOf<int64_t>;

// With memory of its own, cuBLAS allocates nothing while a graph is captured.
constexpr int64_t library_workspace_bytes = 32 << 20;

inline GemmCall call_of(const Gemm& gemm, std::span<const int64_t> symbols) {
  const auto sized = [&](const Gemm::Matrix& matrix) {
    return GemmCall::Matrix{matrix.buffer,
                            matrix.dtype,
                            matrix.offset.at(symbols),
                            matrix.leading.at(symbols),
                            matrix.batch_stride.at(symbols),
                            matrix.is_transposed};
  };
  return {gemm.batches.at(symbols), gemm.rows.at(symbols), gemm.columns.at(symbols),
          gemm.depth.at(symbols),   sized(gemm.left),      sized(gemm.right),
          sized(gemm.result),       gemm.allows_tf32,      sized(gemm.bias)};
}

}  // namespace fusewright::cuda
