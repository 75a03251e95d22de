// The big operators. Each is only its recipe, from which its types and its results follow.
#include <fusewright/saved.hpp>

#include "define.hpp"

FUSEWRIGHT_PLUGIN(registry) {
  fusewright::declare_cacheable(registry);
  using namespace fusewright::operators;
  register_activations(registry);
  register_arithmetic(registry);
  register_ascend_batch_norm(registry);
  register_ascend_convolutions(registry);
  register_ascend_layouts(registry);
  register_attention(registry);
  register_contractions(registry);
  register_normalisation_gradients(registry);
  register_normalisations(registry);
  register_optimisers(registry);
  register_random(registry);
  register_shapes(registry);
  register_softmaxes(registry);
}
