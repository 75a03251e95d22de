// Large matrix products by cuBLAS, which is opened when the first is needed.
#pragma once

#include <library_types.h>

#include "driver/api.hpp"
#include "runtime/device.hpp"

struct cublasContext;

namespace fusewright::cuda {

struct Cublas;

cudaDataType library_type(DType dtype);
// Of a matrix that is that operand of the step.
char* start_of(const Step& step, size_t operand, const GemmCall::Matrix& matrix);

// All calls need the context to be current.
class Blas {
public:
  explicit Blas(const SharedConnection& connection);

  void multiply(const Step& step, CUstream stream) const;

private:
  std::shared_ptr<const Cublas> api_;
  std::shared_ptr<cublasContext> handle_;
};

}  // namespace fusewright::cuda
