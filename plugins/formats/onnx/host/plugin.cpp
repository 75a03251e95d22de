// A library apart from the importer, so that saved programs can call these without protobuf.
#include <fusewright/saved.hpp>

#include "host/host.hpp"

FUSEWRIGHT_PLUGIN(registry) {
  fusewright::declare_cacheable(registry);
  fusewright::onnx::register_region_operators(registry);
  fusewright::onnx::register_recurrences(registry);
}
