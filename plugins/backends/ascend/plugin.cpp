// A simulator of an Ascend NPU. It computes real results on the host, and drives no device.
#include <fusewright/saved.hpp>

#include "program.hpp"
#include "tiling.hpp"

namespace fusewright::ascend {
namespace {

class SimulatedAscend : public Backend {
public:
  SimulatedAscend(AttrsView options, AttrsView settings)
      : chip_(read_chip(options.get_string("chip"), settings.get_string("directory", ""))) {}

  Target target() const override {
    return {.size = sizeof(Target),
            .cores = chip_.cores,
            .vector_bytes = chip_.vector_bytes,
            .on_chip_bytes = chip_.ub_bytes,
            .bytes_per_second = chip_.bytes_per_second,
            .launch_seconds = chip_.launch_seconds,
            .atomics = true,
            .grid_barrier = false};
  }

  Price price(Graph body) const override {
    const Kernel kernel(body);
    const Tiling tiling = choose_tiling(kernel, chip_);
    Price price;
    price.seconds = tiling.estimated_seconds;
    price.global_bytes = static_cast<int64_t>(tiling.usage.total_bytes());
    price.on_chip_bytes = tiling.usage.ub_peak;
    price.accumulates = suits_atomics(kernel, chip_);
    return price;
  }

  std::unique_ptr<Executable> compile(Graph plan) override { return compile_plan(plan, chip_); }

private:
  Chip chip_;
};

}  // namespace
}  // namespace fusewright::ascend

FUSEWRIGHT_PLUGIN(registry) {
  fusewright::declare_cacheable(registry);
  fusewright::add_backend<fusewright::ascend::SimulatedAscend>(
      registry, "ascend", "A simulator of an Ascend NPU: real results and traffic, estimated times",
      {{"chip", "ascend910", "An installed chip description, or the path of one"}});
}
