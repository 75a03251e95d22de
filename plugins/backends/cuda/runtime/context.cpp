// The arena holds the tables of arguments, the workspace of cuBLAS, the values between kernels, and
// then a copy of each input and output that kernels cannot use where it is: one on the host, one
// that is not aligned for vectors, and an input that cannot be updated in place.
#include "runtime/context.hpp"

#include <algorithm>
#include <bit>

namespace fusewright::cuda {
namespace {

using lowering::Location;

// The byte more keeps an empty buffer from sharing its address with the next.
int64_t room_for(int64_t bytes) { return lowering::round_up(bytes + 1, 256); }

}  // namespace

Context::Context(const Program& program)
    : program_(program),
      runner_(program.module->new_runner()),
      value_bytes_(program.storage.arena.size()),
      offsets_(program.storage.arena.size()) {
  for (const Extent bytes : program.input_bytes) inputs_.push_back({bytes});
  for (const Extent bytes : program.output_bytes) outputs_.push_back({bytes});
  for (size_t kernel = 0; kernel < program.kernels.size(); ++kernel) {
    for (const Program::Call& call : program.kernels[kernel].calls) {
      steps_.list.push_back({kernel, call.function, 0, call.is_cooperative});
      if (call.gemm) {
        workspace_bytes_ = library_workspace_bytes;
      } else if (program.functions[call.function].has_table) {
        tables_.resize(tables_.size() + call.operands.size() + call.numbers.size());
      }
      for (const BufferId id : call.operands) {
        const Location& location = program.storage.buffers[kernel][id];
        if (location.kind == Location::Kind::Input) inputs_[location.position].is_used = true;
        if (location.kind == Location::Kind::Output) outputs_[location.position].is_used = true;
        if (location.kind == Location::Kind::Arena)
          value_bytes_[location.position] = program.kernels[kernel].buffer_bytes[id];
      }
    }
  }
  for (const lowering::Copy& copy : program.storage.copies) {
    if (copy.from.kind == Location::Kind::Input) inputs_[copy.from.position].is_used = true;
  }
  table_bytes_ = room_for(std::ssize(tables_) * 8);
}

// The program's code and weights may be freed next.
Context::~Context() {
  for (const std::shared_ptr<StreamMemory>& memory : memories_) {
    const std::lock_guard use(memory->in_use);
    memory->drain();
  }
}

size_t Context::bind_symbols(std::span<const int64_t> symbols) {
  if (std::ranges::equal(symbols, symbols_)) return 0;
  symbols_.assign(symbols.begin(), symbols.end());
  is_stale_ = true;
  return 0;
}

void Context::run(std::span<fw_tensor* const> inputs, std::span<fw_tensor* const> outputs,
                  double* seconds) {
  for (size_t i = 0; i < inputs.size(); ++i) inputs_[i].given = {fw_tensor_data(inputs[i]), false};
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs_[i].given = {fw_tensor_data(outputs[i]), false};
  const StreamMemories::Lease lease = program_.memories->take(std::nullopt, memories_);
  enqueue(*lease.memory, seconds);
  lease.memory->finish();
}

void Context::run_on(std::span<const fw_place> inputs, std::span<const fw_place> outputs,
                     fw_stream stream) {
  for (size_t i = 0; i < inputs.size(); ++i) inputs_[i].given = inputs[i];
  for (size_t i = 0; i < outputs.size(); ++i) outputs_[i].given = outputs[i];
  const bool is_captured = program_.device->is_capturing(stream);
  const StreamMemories::Lease lease =
      is_captured ? program_.memories->take_for_capture(stream, needed_by_a_graph())
                  : program_.memories->take(stream, memories_);
  lease.memory->check_earlier_work();
  enqueue(*lease.memory, nullptr);
  if (!std::ranges::all_of(outputs, &fw_place::is_on_device)) return lease.memory->finish();
  lease.memory->leave_running(program_.checks_indices);
  if (program_.checks_indices && !is_captured) program_.memories->watch(lease.memory);
}

std::vector<std::shared_ptr<const void>> Context::needed_by_a_graph() const {
  std::vector<std::shared_ptr<const void>> needed{program_.module};
  for (const auto& [id, memory] : program_.constants) needed.push_back(memory);
  for (const Program::Kernel& kernel : program_.kernels) {
    for (const auto& [id, memory] : kernel.packed) needed.push_back(memory);
  }
  return needed;
}

void Context::enqueue(StreamMemory& memory, double* seconds) {
  memory.forget_downloads();
  place(memory);
  if (is_stale_) size_steps();
  memory.copy({arena_, true}, {tables_.data(), false}, std::ssize(tables_) * 8);
  for (const Operand& input : inputs_) {
    if (input.is_used && !input.is_direct)
      memory.copy({input.address, true}, input.given, input.bytes);
  }
  if (seconds != nullptr) {
    runner_->time(steps_, memory.stream(), {seconds, program_.kernels.size()});
  } else if (memory.is_captured) {
    runner_->launch_each(steps_, memory.stream());
  } else {
    runner_->run(steps_, memory.stream());
  }
  for (const Operand& output : outputs_) {
    if (output.is_used && !output.is_direct)
      memory.copy(output.given, {output.address, true}, output.bytes);
  }
  for (const lowering::Copy& copy : program_.storage.copies) {
    const Operand& output = outputs_[copy.output];
    memory.copy(output.given, {address_of(copy.from), true}, output.bytes);
  }
}

bool Context::values_fit() const {
  return laid_out_for_ && std::ranges::all_of(value_bytes_, [&](Extent bytes) {
           return bytes.at(symbols_) <= bytes.at(*laid_out_for_);
         });
}

// A symbol that has grown gets room to grow further, so that few addresses change in each run.
void Context::lay_out_values() {
  if (values_fit()) return;
  Ints roomy = symbols_;
  for (size_t i = 0; laid_out_for_ && i < roomy.size(); ++i) {
    if (roomy[i] > (*laid_out_for_)[i]) roomy[i] += roomy[i] / 8;
  }
  laid_out_for_ = std::move(roomy);
  if (!values_fit()) laid_out_for_ = symbols_;
  values_end_ = room_for(program_.storage.arena.lay_out(*laid_out_for_, offsets_));
}

void Context::place(StreamMemory& memory) {
  if (is_stale_) lay_out_values();
  const auto each_used = [&](const auto& visit) {
    for (std::vector<Operand>* side : {&inputs_, &outputs_}) {
      for (Operand& operand : *side) {
        if (operand.is_used) visit(operand);
      }
    }
  };
  for (std::vector<Operand>* side : {&inputs_, &outputs_}) {
    for (Operand& operand : *side) {
      if (is_stale_) operand.bytes = operand.size.at(symbols_);
      operand.is_direct = operand.given.is_on_device && operand.bytes > 0 &&
                          std::bit_cast<uintptr_t>(operand.given.address) % 16 == 0;
    }
  }
  for (const auto& [input, output] : program_.updates)
    inputs_[input].is_direct &= inputs_[input].given.address != outputs_[output].given.address;
  const int64_t start = table_bytes_ + workspace_bytes_ + values_end_;
  int64_t end = start;
  each_used(
      [&](const Operand& operand) { end += operand.is_direct ? 0 : room_for(operand.bytes); });
  char* arena = memory.arena_of(end);
  is_stale_ |= std::exchange(arena_, arena) != arena;
  is_stale_ |= std::exchange(status_, memory.status()) != memory.status();
  char* next = arena + start;
  each_used([&](Operand& operand) {
    char* address = operand.is_direct ? static_cast<char*>(operand.given.address)
                                      : std::exchange(next, next + room_for(operand.bytes));
    is_stale_ |= std::exchange(operand.address, address) != address;
  });
}

char* Context::address_of(const Location& location) const {
  switch (location.kind) {
    case Location::Kind::Input: return inputs_[location.position].address;
    case Location::Kind::Output: return outputs_[location.position].address;
    case Location::Kind::Constant: return program_.constants.at(location.constant.id()).get();
    default: return arena_ + table_bytes_ + workspace_bytes_ + offsets_[location.position];
  }
}

void Context::size_steps() {
  char* table = arena_;
  auto step = steps_.list.begin();
  for (const Program::Kernel& kernel : program_.kernels) {
    for (const Program::Call& call : kernel.calls) size_step(*step++, call, table);
  }
  steps_.scratch.assign(1, {arena_ + table_bytes_ + workspace_bytes_, values_end_});
  for (const Operand& output : outputs_) {
    const bool is_in_place = std::ranges::count(inputs_, output.address, &Operand::address) > 0;
    if (output.is_used && !is_in_place) steps_.scratch.push_back({output.address, output.bytes});
  }
  ++steps_.version;
  is_stale_ = false;
}

void Context::size_step(Step& step, const Program::Call& call, char*& table) {
  step.arguments.assign(1, std::bit_cast<long long>(status_.address));
  step.regions.clear();
  for (const BufferId id : call.operands) {
    const Location& location = program_.storage.buffers[step.kernel][id];
    char* address = location.kind == Location::Kind::Elsewhere
                        ? program_.kernels[step.kernel].packed.at(id).get()
                        : address_of(location);
    step.arguments.push_back(std::bit_cast<long long>(address));
    step.regions.push_back({address, program_.kernels[step.kernel].buffer_bytes[id].at(symbols_)});
  }
  if (call.gemm) {
    step.gemm = call_of(*call.gemm, symbols_);
    step.regions.push_back({arena_ + table_bytes_, workspace_bytes_});
    return;
  }
  step.blocks = call.blocks.at(symbols_);
  if (step.blocks > INT32_MAX)
    fail("at these sizes, a kernel needs more blocks than a launch can have");
  for (const Number& number : call.numbers) step.arguments.push_back(number.at(symbols_));
  step.regions.push_back(status_);
  if (!program_.functions[call.function].has_table) return;
  std::copy(step.arguments.begin() + 1, step.arguments.end(),
            tables_.begin() + (table - arena_) / 8);
  step.regions.push_back({table, (std::ssize(step.arguments) - 1) * 8});
  step.arguments = {step.arguments[0], std::bit_cast<long long>(table)};
  table += step.regions.back().bytes;
}

}  // namespace fusewright::cuda
