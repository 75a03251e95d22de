// Tensors that are computed once from a constant. c/derived.h has the contract.
#pragma once

#include <fusewright/c/derived.h>

#include <fusewright/types.hpp>

namespace fusewright {

// `derive()` gives a std::vector<Tensor>.
template <class Derive>
std::vector<Tensor> derived_tensors(const Tensor& source, const std::string& key, Derive derive) {
  const auto call = [](void* self, fw_tensor_sink made, void* made_self) {
    return detail::guarded([&] {
      for (const Tensor& tensor : (*static_cast<Derive*>(self))()) made(made_self, tensor.handle());
    });
  };
  std::vector<Tensor> kept;
  detail::check(fw_tensor_derived(source.handle(), key.c_str(), call, &derive,
                                  detail::collect<Tensor, fw_tensor>, &kept));
  return kept;
}

}  // namespace fusewright
