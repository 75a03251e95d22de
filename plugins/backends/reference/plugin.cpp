// The reference backend: a plain interpreter that describes itself as a simple parallel device, so
// that passes can be tested on the same target everywhere.
#include <fusewright/saved.hpp>

#include "reference.hpp"

namespace reference {
namespace {

class ReferenceBackend : public fw::Backend {
public:
  ReferenceBackend(fw::AttrsView options, fw::AttrsView /*settings*/)
      : target_{.size = sizeof(fw::Target),
                .cores = 8,
                .vector_bytes = 32,
                .on_chip_bytes = options.get_int("on_chip_bytes"),
                .bytes_per_second = 20e9,
                .launch_seconds = 2e-6,
                .atomics = options.get_bool("atomics"),
                .grid_barrier = options.get_bool("grid_barrier")} {
    if (target_.on_chip_bytes < 0)
      fw::fail("option 'on_chip_bytes' must be 0 or more, not ", target_.on_chip_bytes);
  }

  fw::Target target() const override { return target_; }
  fw::Price price(fw::Graph kernel) const override { return price_kernel(kernel, target_); }
  std::unique_ptr<fw::Executable> compile(fw::Graph plan) override {
    return make_interpreter(plan);
  }

private:
  fw::Target target_;
};

}  // namespace
}  // namespace reference

FUSEWRIGHT_PLUGIN(registry) {
  fusewright::declare_cacheable(registry);
  fusewright::add_backend<reference::ReferenceBackend>(
      registry, "reference", "A plain interpreter, which defines the right answer",
      {{"atomics", true, "Tell passes that many cores can add into one value"},
       {"grid_barrier", true, "Tell passes that a kernel can wait for all of its cores"},
       {"on_chip_bytes", 65536, "Tell passes that a core has this much room for stitched values"}});
}
