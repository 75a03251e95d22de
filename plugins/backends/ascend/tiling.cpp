#include "tiling.hpp"

#include <algorithm>
#include <cmath>

namespace fusewright::ascend {
namespace {

constexpr int64_t kMostTiles = int64_t{1} << 22;
// Tiles of a fused kernel may repeat work and transfers, but not without bound.
constexpr double kMostRepetition = 16;
// A guess at the fixed cost of one step on one tile.
constexpr double kStepCycles = 16;

// A grid, judged by one of its tiles.
struct Trial {
  Shape grid;
  double fullness = 0;  // Above 1, it does not fit.
  double bytes = 0;
  double cycles = 0;
};

class Tiler {
public:
  Tiler(const Kernel& kernel, const Chip& chip)
      : kernel_(kernel), chip_(chip), core_(kernel, chip), sample_(kernel.space.size()) {}

  Tiling choose() {
    const Trial whole = judge(Shape(kernel_.space.size(), 1));
    if (whole.fullness > 1 && judge(kernel_.space).fullness > 1) return give_up();
    Trial best = whole;
    for (;;) {
      while (best.fullness > 1) {
        if (best.grid == kernel_.space) return give_up();
        best = shrink(best);
      }
      best = spread(best);
      if (element_count(best.grid) > kMostTiles)
        decline("it would take more than ", kMostTiles, " tiles");
      if (kernel_.steps.size() > 1 && best.cycles > kMostRepetition * whole.cycles + 1e4)
        decline("tiles that fit the UB would repeat most of their work");
      if (const std::optional<Usage> usage = walk(best.grid)) {
        return {best.grid, busy_cores(best.grid), false, *usage,
                seconds(best.grid, usage->total_bytes(), usage->cycles)};
      }
      best = judge(best.grid);
    }
  }

private:
  double fullness(const Usage& usage) const {
    return std::max(static_cast<double>(usage.ub_peak) / static_cast<double>(chip_.ub_bytes),
                    static_cast<double>(usage.l1_least) / static_cast<double>(chip_.l1_bytes));
  }

  Trial judge(const Shape& grid) {
    Ints position(grid.size());
    for (size_t axis = 0; axis < grid.size(); ++axis) {
      position[axis] = sample_[axis] / ceil_div(kernel_.space[axis], grid[axis]);
    }
    core_.run_tile(grid, position);
    const Usage usage = core_.take_usage();
    const auto tiles = static_cast<double>(element_count(grid));
    return {grid, fullness(usage), usage.total_bytes() * tiles, usage.cycles * tiles};
  }

  // Tiles differ, so all are checked. One that overflows becomes the sample.
  std::optional<Usage> walk(const Shape& grid) {
    Ints position(grid.size());
    do {
      core_.run_tile(grid, position);
      if (fullness(core_.usage()) <= 1) continue;
      for (size_t axis = 0; axis < grid.size(); ++axis)
        sample_[axis] = position[axis] * ceil_div(kernel_.space[axis], grid[axis]);
      core_.take_usage();
      return std::nullopt;
    } while (advance(position, grid));
    return core_.take_usage();
  }

  // The grid with tiles about `factor` times shorter along the axis.
  Shape cut(Shape grid, size_t axis, double factor) const {
    const int64_t extent = kernel_.space[axis];
    const int64_t length = ceil_div(extent, grid[axis]);
    const auto count = static_cast<int64_t>(std::ceil(static_cast<double>(grid[axis]) * factor));
    grid[axis] = ceil_div(extent, std::min(length - 1, ceil_div(extent, count)));
    return grid;
  }

  // Cuts the axis that frees the most room for the least added cost; on a tie, the outermost.
  Trial shrink(const Trial& now) {
    const auto cost = [&](const Trial& trial) {
      return 1 + trial.bytes +
             trial.cycles / static_cast<double>(chip_.cores) / chip_.clock_hz *
                 chip_.bytes_per_second;
    };
    std::optional<Trial> best;
    double best_score = 0;
    for (size_t axis = 0; axis < now.grid.size(); ++axis) {
      if (now.grid[axis] == kernel_.space[axis]) continue;
      const Trial trial = judge(cut(now.grid, axis, now.fullness > 3 ? 2 : 1.25));
      const double freed = std::max(std::log(now.fullness / trial.fullness), 1e-6);
      const double score = (std::max(std::log(cost(trial) / cost(now)), 0.0) + 1e-3) / freed;
      if (best && score >= best_score * 0.99) continue;
      best = trial;
      best_score = score;
    }
    return *best;
  }

  // Cuts further for idle cores, while the time falls by a larger factor than the traffic grows.
  Trial spread(Trial now) {
    const auto cost = [&](const Trial& trial) {
      return seconds(trial.grid, trial.bytes, trial.cycles) * (trial.bytes + 1);
    };
    while (busy_cores(now.grid) < chip_.cores) {
      Trial best = now;
      for (size_t axis = 0; axis < now.grid.size(); ++axis) {
        if (now.grid[axis] == kernel_.space[axis]) continue;
        const Trial trial = judge(cut(now.grid, axis, 2));
        if (trial.fullness <= 1 && cost(trial) < 0.98 * cost(best)) best = trial;
      }
      if (best.grid == now.grid) break;
      now = best;
    }
    return now;
  }

  // The parts of one reduction follow each other on one core, unless they add atomically.
  int64_t busy_cores(Shape grid) const {
    for (const Sink& sink : kernel_.sinks) {
      if (sink.partial_step == kNone || sink.atomic) continue;
      for (const int64_t axis : kernel_.steps[sink.partial_step].axes) {
        if (sink.cut_by[axis] != kNone) grid[sink.cut_by[axis]] = 1;
      }
    }
    return std::min(element_count(grid), chip_.cores);
  }

  double seconds(const Shape& grid, double bytes, double cycles) const {
    const auto steps =
        static_cast<double>(element_count(grid)) * static_cast<double>(kernel_.steps.size());
    return chip_.launch_seconds + bytes / chip_.bytes_per_second +
           (cycles + steps * kStepCycles) / static_cast<double>(busy_cores(grid)) / chip_.clock_hz;
  }

  Tiling give_up() {
    const Step* step = kernel_.steps.size() == 1 ? kernel_.steps.data() : nullptr;
    if (step == nullptr || (step->kind != Kind::Along && step->kind != Kind::Scatter &&
                            step->node.op() != "ArgReduce")) {
      decline("its smallest tile does not fit the UB of ", chip_.ub_bytes, " bytes and the L1 of ",
              chip_.l1_bytes);
    }
    Tiling tiling{Shape(), 1, true, core_.take_usage()};
    const size_t buffers = kernel_.buffers.size();
    for (const int slot : step->operands) {
      tiling.usage.bytes[kernel_.slots[slot].buffer] +=
          static_cast<double>(kernel_.type(slot).bytes());
    }
    for (size_t i = 0; i < kernel_.body.output_count(); ++i)
      tiling.usage.bytes[buffers + i] = static_cast<double>(kernel_.body.output(i).bytes());
    const double bytes = tiling.usage.total_bytes();
    tiling.estimated_seconds = seconds({}, bytes, bytes);
    return tiling;
  }

  const Kernel& kernel_;
  const Chip& chip_;
  Core core_;
  Ints sample_;  // A point of the space, whose tile stands for all.
};

}  // namespace

Tiling choose_tiling(const Kernel& kernel, const Chip& chip) {
  return Tiler(kernel, chip).choose();
}

Usage run_grid(Core& core, const Shape& grid) {
  Ints position(grid.size());
  do {
    core.run_tile(grid, position);
  } while (advance(position, grid));
  return core.take_usage();
}

bool suits_atomics(const Kernel& kernel, const Chip& chip) {
  return std::ranges::any_of(kernel.sinks, [&](const Sink& sink) {
    if (sink.partial_step == kNone) return false;
    const Step& step = kernel.steps[sink.partial_step];
    const Type& terms = kernel.type(step.operands.back());
    if (terms.dtype != DType::Float32 || step.node.attrs().get_string("kind", "sum") != "sum")
      return false;
    const int64_t rows = element_count(std::span(terms.shape).first(step.axes[0]));
    // A sum that one tile holds is not worth the launch that cleans its result.
    return rows < chip.cores && terms.bytes() > chip.ub_bytes;
  });
}

}  // namespace fusewright::ascend
