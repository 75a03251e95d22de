#include "runtime/workspace.hpp"

#include <algorithm>
#include <chrono>

#include "ir/tensor_link.hpp"
#include "runtime/device_run.hpp"

namespace fusewright::core {
namespace {

size_t bytes_in(const fw_tensor* tensor) {
  const fw_type type = fw_tensor_type(tensor);
  return element_count({type.dims, type.rank}) * fw_dtype_bytes(type.dtype);
}

// `resize` gives it its shape.
Tensor empty_buffer(const SymbolicType& type) { return Tensor(Type{type.dtype, {0}}); }

}  // namespace

Workspace::Workspace(Graph plan, const Segments& segments,
                     const std::vector<CompiledSegment>& compiled,
                     const std::vector<SymbolicType>& output_types)
    : plan_(plan),
      segments_(segments),
      compiled_(compiled),
      output_types_(output_types),
      result_types_(output_types.size()),
      results_(output_types.size()) {
  ranges_.reserve(plan.input_count() + plan.output_count());
  for (const CompiledSegment& segment : compiled) {
    std::shared_ptr<void>& kept = contexts_.emplace_back();
    if (!segment.backend) continue;
    void* context = nullptr;
    segment.backend->check(
        segment.backend->calls().new_context(segment.executable.get(), &context));
    kept.reset(context, segment.backend->calls().free_context);
  }
  if (!segments.slots.empty()) allocate_slots();
}

// A buffer serves again, for a value of its type, once its last reader has run.
void Workspace::allocate_slots() {
  const std::vector<Slot>& slots = segments_.slots;
  const size_t input_count = plan_.input_count();
  std::vector<size_t> last_use(slots.size());
  for (size_t index = 0; index < segments_.list.size(); ++index) {
    const Segment& segment = segments_.list[index];
    for (const size_t slot : segment.outputs) last_use[slot] = index;
    for (const size_t slot : segment.inputs) last_use[slot] = index;
    arguments_.reserve(segment.inputs.size() + segment.outputs.size());
  }
  segment_seconds_.resize(segments_.kernels.size());
  buffers_.resize(slots.size());
  for (const size_t slot : segments_.output_slots) {
    last_use[slot] = segments_.list.size();
    if (slot < input_count) buffers_[slot] = empty_buffer(slots[slot].type);
  }

  std::map<std::string, std::vector<Tensor>> spare;
  std::vector<std::vector<size_t>> ending(segments_.list.size() + 1);
  for (size_t index = 0; index < segments_.list.size(); ++index) {
    for (const size_t slot : segments_.list[index].outputs) {
      if (slots[slot].output) continue;
      std::vector<Tensor>& fitting = spare[text(slots[slot].type)];
      if (fitting.empty()) fitting.push_back(empty_buffer(slots[slot].type));
      buffers_[slot] = fitting.back();
      fitting.pop_back();
      ending[last_use[slot]].push_back(slot);
    }
    for (const size_t slot : ending[index]) spare[text(slots[slot].type)].push_back(buffers_[slot]);
  }
  for (size_t slot = 0; slot < slots.size(); ++slot)
    slots_.push_back((slots[slot].constant ? slots[slot].constant : buffers_[slot]).handle());
}

void Workspace::resize(const Ints& symbols) {
  if (sized_for_ == symbols) return;
  for (size_t i = 0; i < output_types_.size(); ++i) {
    result_types_[i].dtype = output_types_[i].dtype;
    evaluate_shape(output_types_[i].shape, symbols, result_types_[i].shape);
  }
  for (size_t slot = 0; slot < buffers_.size(); ++slot) {
    if (!buffers_[slot]) continue;
    evaluate_shape(segments_.slots[slot].type.shape, symbols, slot_shape_);
    resize_tensor(buffers_[slot].handle(), slot_shape_);
  }
  sized_for_ = symbols;
}

void Workspace::check_outputs(TensorList outputs) const {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    const fw_type given = fw_tensor_type(outputs[i]);
    const Type& wanted = result_types_[i];
    const bool same_dtype = static_cast<DType>(given.dtype) == wanted.dtype;
    if (same_dtype && std::ranges::equal(std::span(given.dims, given.rank), wanted.shape)) continue;
    fail("output '", plan_.output_name(i), "' has the wrong ", same_dtype ? "shape" : "type",
         ": expected ", wanted, ", given ", Type::from_c(given));
  }
}

void Workspace::run(TensorList inputs, std::span<fw_tensor*> outputs, double* seconds,
                    Caller& caller) {
  resize(caller.symbols);
  check_outputs(outputs);
  refuse_overlap(inputs, outputs);
  std::vector<Tensor> fresh;
  for (size_t i = 0; i < outputs.size(); ++i) {
    results_[i] = outputs[i] != nullptr
                      ? outputs[i]
                      : fresh.emplace_back(new_result(result_types_[i].c())).handle();
  }
  if (segments_.slots.empty()) {
    run_segment(0, inputs, results_, seconds, caller);
  } else {
    run_segments(inputs, results_, seconds, caller);
  }
  for (Tensor& tensor : fresh) tensor.release();
  std::ranges::copy(results_, outputs.begin());
}

// Inputs may overlap one another. An output may only coincide with the input that it updates.
void Workspace::refuse_overlap(TensorList inputs, TensorList outputs) {
  ranges_.clear();
  const auto add = [&](fw_tensor* tensor, size_t argument) {
    const auto begin = reinterpret_cast<uintptr_t>(address_of(tensor));
    const size_t bytes = bytes_in(tensor);
    if (bytes > 0) ranges_.push_back({begin, begin + bytes, argument});
  };
  for (size_t i = 0; i < inputs.size(); ++i) add(inputs[i], i);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != nullptr) add(outputs[i], inputs.size() + i);
  }
  std::ranges::sort(ranges_, {}, [](const ByteRange& e) { return std::pair(e.begin, e.argument); });

  const auto check = [&](const ByteRange& output, const ByteRange& other) {
    const size_t index = output.argument - inputs.size();
    if (other.begin == output.begin && plan_.output_updates(index) == other.argument) return;
    const bool is_input = other.argument < inputs.size();
    fail("output '", plan_.output_name(index), "' shares memory with ",
         is_input ? "input '" + plan_.input(other.argument).name()
                  : "output '" + plan_.output_name(other.argument - inputs.size()),
         "'");
  };
  // Each range meets those that start inside it. Only inputs that overlap can make that slow.
  for (auto first = ranges_.begin(); first != ranges_.end(); ++first) {
    for (auto next = first + 1; next != ranges_.end() && next->begin < first->end; ++next) {
      if (next->argument >= inputs.size()) check(*next, *first);
      if (first->argument >= inputs.size()) check(*first, *next);
    }
  }
}

void Workspace::run_segments(TensorList inputs, TensorList outputs, double* seconds,
                             Caller& caller) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    // An input that is also an output is saved first, since an update may overwrite it.
    if (buffers_[i]) copy_elements(buffers_[i].handle(), inputs[i]);
    if (!buffers_[i]) slots_[i] = inputs[i];
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const size_t slot = segments_.output_slots[i];
    if (segments_.slots[slot].output == i) slots_[slot] = outputs[i];
  }
  for (size_t index = 0; index < segments_.list.size(); ++index) {
    const Segment& segment = segments_.list[index];
    arguments_.clear();
    for (const size_t slot : segment.inputs) arguments_.push_back(slots_[slot]);
    for (const size_t slot : segment.outputs) arguments_.push_back(slots_[slot]);
    const TensorList all = arguments_;
    run_segment(index, all.first(segment.inputs.size()), all.last(segment.outputs.size()),
                seconds != nullptr ? segment_seconds_.data() : nullptr, caller);
    for (size_t k = 0; seconds != nullptr && k < segment.kernel_places.size(); ++k)
      seconds[segment.kernel_places[k]] = segment_seconds_[k];
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    copy_elements(outputs[i], slots_[segments_.output_slots[i]]);
}

void Workspace::run_segment(size_t index, TensorList inputs, TensorList outputs, double* seconds,
                            Caller& caller) {
  const CompiledSegment& segment = compiled_[index];
  if (segment.backend) {
    const fw_backend_def& calls = segment.backend->calls();
    void* context = contexts_[index].get();
    size_t arena_bytes = 0;
    if (calls.bind_symbols != nullptr) {
      segment.backend->check(
          calls.bind_symbols(context, caller.symbols.data(), caller.symbols.size(), &arena_bytes));
    }
    if (arena_bytes > 0) calls.borrow_arena(context, caller.arena_of(arena_bytes));
    if (DeviceRun* on_stream = caller.device_run) {
      if (on_stream->suits(*segment.backend))
        return on_stream->run_segment(context, inputs, outputs);
      on_stream->need_host(
          text("the backend '", segment.backend->definition().name, "' runs a part"));
    }
    return segment.backend->check(
        calls.run(context, inputs.data(), inputs.size(), outputs.data(), outputs.size(), seconds));
  }
  if (caller.device_run != nullptr)
    caller.device_run->need_host(segment.op->name + " is a host function");
  const auto start = std::chrono::steady_clock::now();
  const fw_operator_def& op = segment.op->op;
  check_plugin(op.compute(op.self, inputs.data(), inputs.size(), segment.attrs.handle(),
                          outputs.data(), outputs.size()),
               *segment.op);
  if (seconds != nullptr)
    *seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace fusewright::core
