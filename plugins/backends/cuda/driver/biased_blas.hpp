// Products that add a bias, by cuBLASLt, which is opened when the first is needed.
#pragma once

#include "driver/api.hpp"
#include "runtime/device.hpp"

struct cublasLtContext;

namespace fusewright::cuda {

struct CublasLt;

// All calls need the context to be current.
class BiasedBlas {
public:
  explicit BiasedBlas(const SharedConnection& connection);

  void multiply(const Step& step, CUstream stream) const;

private:
  std::shared_ptr<const CublasLt> api_;
  std::shared_ptr<cublasLtContext> handle_;
};

}  // namespace fusewright::cuda
