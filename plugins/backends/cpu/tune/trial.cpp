#include "tune/trial.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace fusewright::cpu {
namespace {

constexpr double seconds_for_each_turn = 1e-3;

// Zero is a valid index, and no slower than any other number.
Tensor zero_bytes(int64_t count) {
  const Tensor tensor(Type{DType::UInt8, {count}});
  std::memset(tensor.data(), 0, count);
  return tensor;
}

Launch at_hints(Launch launch) {
  for (Launch::Group& group : launch.groups) {
    for (Extent* extent : {&group.chunks, &group.spare_work, &group.scratch_bytes})
      *extent = extent->hint();
    for (Extent& argument : group.arguments) argument = argument.hint();
  }
  return launch;
}

}  // namespace

Trial::Trial(const Kernel& kernel, Launch launch, const Ints& symbols, Shared& shared) {
  for (const auto& [id, packing] : kernel.packings)
    matrices_.push_back(shared.weights.request(packing));
  shared.workers.run(shared.weights.take_jobs(), shared.workers.threads);

  Program program;
  program.launches.push_back(at_hints(std::move(launch)));
  std::vector<Location>& locations = program.storage.buffers.emplace_back();
  auto matrix = matrices_.begin();
  for (const Buffer& buffer : kernel.buffers) {
    const int64_t bytes = buffer.bytes().hint();
    Tensor tensor = buffer.constant;
    if (buffer.kind == Buffer::Kind::Prepared) {
      tensor = Tensor::wrap({DType::UInt8, {bytes}}, (*matrix++)->data);
    } else if (buffer.kind == Buffer::Kind::Global) {
      tensor = zero_bytes(bytes);
    } else if (buffer.kind == Buffer::Kind::Input || buffer.kind == Buffer::Kind::Output) {
      Tensor& operand = shared.operands[{buffer.kind, buffer.position}];
      if (!operand || operand.bytes() < bytes) operand = zero_bytes(bytes);
      tensor = operand;
    }
    locations.push_back({Location::Kind::Constant, 0, tensor});
  }
  executable_ = shared.workers.make_runnable(std::move(program), shared.workers.threads);
  context_ = executable_->new_context();
  arena_ = zero_bytes(static_cast<int64_t>(context_->bind_symbols(symbols)));
  context_->borrow_arena(arena_.data());
}

double Trial::seconds() const {
  double least = HUGE_VAL;
  double total = 0;
  for (int runs = 0; runs < 2 || total < seconds_for_each_turn; ++runs) {
    double seconds = 0;
    context_->run({}, {}, &seconds);
    least = std::min(least, seconds);
    total += std::max(seconds, 1e-6);
  }
  return least;
}

}  // namespace fusewright::cpu
