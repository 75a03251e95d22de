#include "core.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace fusewright::ascend {
namespace {

// Far beyond any chip, and small enough that sums of tiles do not overflow.
constexpr int64_t kHugeTile = int64_t{1} << 46;

const char* combiner(const Step& step) {
  const std::string kind = step.node.attrs().get_string("kind", "sum");
  if (kind == "sum") return "Add";
  if (kind == "prod") return "Mul";
  return kind == "max" ? "Max" : "Min";
}

}  // namespace

double Usage::total_bytes() const { return std::accumulate(bytes.begin(), bytes.end(), 0.0); }

int64_t UbSpace::take(int64_t bytes) {
  int64_t start = 0;
  auto next = used_.begin();
  for (; next != used_.end() && next->first - start < bytes; ++next) start = next->second;
  used_.insert(next, {start, start + bytes});
  return start;
}

void UbSpace::give_back(int64_t offset) {
  std::erase_if(used_, [offset](const auto& range) { return range.first == offset; });
}

Core::Core(const Kernel& kernel, const Chip& chip, const Memory* memory)
    : kernel_(kernel),
      chip_(chip),
      memory_(memory),
      tiles_(kernel.slots.size()),
      regions_(kernel.steps.size()),
      shares_(kernel.sinks.size()),
      has_share_(kernel.sinks.size()),
      totals_(kernel.sinks.size()) {
  take_usage();
}

Usage Core::take_usage() {
  const size_t count = kernel_.buffers.size() + kernel_.body.output_count();
  return std::exchange(usage_, Usage{std::vector<double>(count)});
}

void Core::run_tile(const Shape& grid, const Ints& position) {
  ub_.clear();
  for (Tile& tile : tiles_) {
    tile.wanted = false;
    tile.readers = 0;
    tile.offset = kNone;
  }
  for (size_t i = 0; i < kernel_.sinks.size(); ++i) {
    has_share_[i] = find_share(kernel_.sinks[i], grid, position, shares_[i]);
    if (has_share_[i]) want(kernel_.sinks[i].slot, shares_[i]);
  }
  for (size_t i = kernel_.steps.size(); i-- > 0;) plan_step(i);
  for (size_t i = 0; i < kernel_.steps.size(); ++i) run_step(i);
  for (size_t i = 0; i < kernel_.sinks.size(); ++i) {
    if (kernel_.slots[kernel_.sinks[i].slot].is_global()) store(i);
  }
}

// A sink that an axis of the grid does not cut belongs to the first tile along it.
bool Core::find_share(const Sink& sink, const Shape& grid, const Ints& position, Box& box) const {
  for (int axis = 0; axis < std::ssize(grid); ++axis) {
    if (position[axis] > 0 && std::ranges::count(sink.cut_by, axis) == 0) return false;
  }
  box.size = sink.domain;
  box.start.assign(box.size.size(), 0);
  for (size_t axis = 0; axis < box.size.size(); ++axis) {
    const int by = sink.cut_by[axis];
    if (by == kNone) continue;
    const int64_t length = ceil_div(sink.domain[axis], grid[by]);
    const int64_t first = position[by] * length;
    if (first >= sink.domain[axis]) return false;
    box.set(axis, first, std::min(length, sink.domain[axis] - first));
  }
  return true;
}

void Core::want(int slot, const Box& box) {
  Tile& tile = tiles_[slot];
  if (tile.wanted) {
    tile.box.include(box);
  } else {
    tile.box = box;
  }
  tile.wanted = true;
  ++tile.readers;
}

bool Core::is_in_ub(size_t index, size_t operand) const {
  const Step& step = kernel_.steps[index];
  if (regions_[index][operand].elements() == 0) return false;
  if (step.partial_sink != kNone && operand + 1 < step.operands.size()) {
    // Only the first part of a sum adds what it starts from.
    const Box& terms = regions_[index].back();
    if (std::ranges::any_of(step.axes, [&](int64_t axis) { return terms.start[axis] > 0; }))
      return false;
  }
  return !step.fetches(operand) || !kernel_.slots[step.operands[operand]].is_global();
}

void Core::plan_step(size_t index) {
  const Step& step = kernel_.steps[index];
  Tile& made = tiles_[step.results[0]];
  Tile& second = tiles_[step.results.back()];
  if (&second != &made && second.wanted) {
    want(step.results[0], second.box);
    --made.readers;
  }
  if (!made.wanted) return;
  find_regions(kernel_, step, made.box, regions_[index]);
  second.box = made.box;
  for (size_t i = 0; i < step.operands.size(); ++i) {
    if (is_in_ub(index, i)) want(step.operands[i], regions_[index][i]);
  }
}

void Core::run_step(size_t index) {
  const Step& step = kernel_.steps[index];
  if (!tiles_[step.results[0]].wanted) return;
  const Work work{kernel_, step, tiles_[step.results[0]].box, regions_[index]};
  std::vector<View> operands;
  for (size_t i = 0; i < step.operands.size(); ++i) {
    const int slot = step.operands[i];
    if (is_in_ub(index, i)) {
      load(slot);
    } else if (step.fetches(i)) {
      count_read(slot,
                 step.kind == Kind::Gather ? work.box.elements() : work.regions[i].elements());
    }
    if (memory_ != nullptr) operands.push_back(view(slot, is_in_ub(index, i)));
  }
  usage_.cycles += estimate_cycles(work, chip_);
  if (step.is_contraction()) {
    usage_.l1_least = std::max(usage_.l1_least, least_l1_bytes(work, chip_));
    if (memory_ != nullptr && usage_.l1_least > chip_.l1_bytes)
      throw Error(ErrorKind::Internal, "a tile's operands do not fit the simulated L1 buffer");
  }
  std::vector<Tensor> results;
  if (memory_ != nullptr) results = compute(work, operands, chip_, memory_->l1);

  // The vector unit may write over an operand that nothing else will read.
  const bool overwrites = step.kind == Kind::Elementwise;
  const auto release_operands = [&] {
    for (size_t i = 0; i < step.operands.size(); ++i) {
      if (is_in_ub(index, i)) release(step.operands[i]);
    }
  };
  if (overwrites) release_operands();
  for (size_t i = 0; i < step.results.size(); ++i) {
    const int slot = step.results[i];
    const DType dtype = kernel_.type(slot).dtype;
    place(slot, step.partial_sink == kNone ? dtype : accumulator_type(dtype));
    if (memory_ != nullptr) std::memcpy(tensor(slot).data(), results[i].data(), results[i].bytes());
  }
  if (step.partial_sink != kNone) store_part(step, work.regions);
  if (!overwrites) release_operands();
  for (size_t i = 0; i < kernel_.sinks.size() && step.partial_sink == kNone; ++i) {
    if (std::ranges::count(step.results, kernel_.sinks[i].slot) > 0) store(i);
  }
}

void Core::store(size_t index) {
  if (!has_share_[index]) return;
  const Sink& sink = kernel_.sinks[index];
  load(sink.slot);
  usage_.bytes[kernel_.buffers.size() + sink.output] +=
      static_cast<double>(shares_[index].elements() * bytes_of(kernel_.type(sink.slot).dtype));
  if (memory_ != nullptr) {
    copy_box(shares_[index], view(sink.slot, true),
             View::of(memory_->outputs[sink.output], Box::whole(sink.domain)));
  }
  release(sink.slot);
}

// The running total lies in global memory. An atomic addition only writes to it; otherwise it is
// read into the UB and written back. The last part rounds it to the result's type.
void Core::store_part(const Step& step, const std::vector<Box>& regions) {
  const Sink& sink = kernel_.sinks[step.partial_sink];
  const Type& type = kernel_.type(sink.slot);
  const Tile& tile = tiles_[sink.slot];
  const Box& terms = regions.back();
  const bool is_first =
      std::ranges::all_of(step.axes, [&](int64_t axis) { return terms.start[axis] == 0; });
  const bool is_last = std::ranges::all_of(
      step.axes, [&](int64_t axis) { return terms.end(axis) == sink.domain[axis]; });
  const int64_t wide_bytes = tile.box.elements() * bytes_of(tile.dtype);
  double& traffic = usage_.bytes[kernel_.buffers.size() + sink.output];
  if (!is_first && !sink.atomic) {
    ub_.give_back(reserve(wide_bytes));
    traffic += static_cast<double>(wide_bytes);
  }
  traffic += static_cast<double>(is_last ? tile.box.elements() * bytes_of(type.dtype) : wide_bytes);

  if (memory_ != nullptr) {
    const Box whole = Box::whole(type.shape);
    Tensor& totals = totals_[step.partial_sink];
    if (!totals && !is_last) totals = Tensor(Type{tile.dtype, type.shape});
    Tensor sum = tensor(sink.slot);
    if (!is_first || step.operands.size() == 2) {
      const Tensor before(Type{is_first ? type.dtype : tile.dtype, tile.box.size});
      copy_box(tile.box, is_first ? view(step.operands[0], true) : View::of(totals, whole),
               View::of(before, tile.box));
      sum = evaluate(kernel_, combiner(step), {converted(kernel_, before, tile.dtype), sum})[0];
    }
    if (is_last) sum = converted(kernel_, sum, type.dtype);
    copy_box(tile.box, View::of(sum, tile.box),
             View::of(is_last ? memory_->outputs[sink.output] : totals, whole));
  }
  release(sink.slot);
}

int64_t Core::reserve(int64_t bytes) {
  const int64_t size = chip_.aligned(std::min(bytes, kHugeTile));
  const int64_t offset = ub_.take(size);
  usage_.ub_peak = std::max(usage_.ub_peak, offset + size);
  if (memory_ != nullptr && offset + size > chip_.ub_bytes) {
    throw Error(ErrorKind::Internal, text("a tile of ", bytes, " bytes at ", offset,
                                          " does not fit the simulated UB of ", chip_.ub_bytes));
  }
  return offset;
}

void Core::place(int slot, DType dtype) {
  Tile& tile = tiles_[slot];
  tile.dtype = dtype;
  tile.offset = reserve(tile.box.elements() * bytes_of(dtype));
}

void Core::load(int slot) {
  const Tile& tile = tiles_[slot];
  if (tile.offset != kNone) return;
  place(slot, kernel_.type(slot).dtype);
  count_read(slot, tile.box.elements());
  if (memory_ != nullptr) copy_box(tile.box, view(slot, false), view(slot, true));
}

void Core::release(int slot) {
  if (--tiles_[slot].readers == 0) ub_.give_back(tiles_[slot].offset);
}

void Core::count_read(int slot, int64_t elements) {
  const Slot& source = kernel_.slots[slot];
  if (!source.is_global() || kernel_.buffers[source.buffer].is_immediate()) return;
  usage_.bytes[source.buffer] += static_cast<double>(elements * bytes_of(source.type.dtype));
}

Tensor Core::tensor(int slot) const {
  const Tile& tile = tiles_[slot];
  return Tensor::wrap({tile.dtype, tile.box.size}, memory_->ub + tile.offset);
}

// A value that is in neither memory is not read.
View Core::view(int slot, bool in_ub) const {
  const Tile& tile = tiles_[slot];
  if (in_ub) return {memory_->ub + tile.offset, bytes_of(tile.dtype), Layout::of(tile.box)};
  const Slot& source = kernel_.slots[slot];
  if (!source.is_global()) return {};
  return {memory_->buffers[source.buffer].data<std::byte>(), bytes_of(source.type.dtype),
          source.layout};
}

}  // namespace fusewright::ascend
