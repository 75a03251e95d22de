#include "nn.hpp"

#include "families.hpp"

namespace fusewright::operators {

void register_nn(const fusewright::Registry& registry) {
  nn::register_activations(registry);
  nn::register_normalizations(registry);
  nn::register_attention(registry);
}

}  // namespace fusewright::operators
