// Large matrix products by cuBLAS, which is opened when the first is needed.
#pragma once

#include "driver/api.hpp"
#include "runtime/device.hpp"

struct cublasContext;

namespace fusewright::cuda {

struct Cublas;

// All calls need the context to be current.
class Blas {
public:
  // With memory of its own, cuBLAS allocates nothing while a graph is captured.
  static constexpr int64_t workspace_bytes = 32 << 20;

  Blas(const SharedConnection& connection, CUstream stream, Memory workspace);

  void multiply(const Step& step) const;

private:
  std::shared_ptr<const Cublas> api_;
  Memory workspace_;
  std::shared_ptr<cublasContext> handle_;
};

}  // namespace fusewright::cuda
