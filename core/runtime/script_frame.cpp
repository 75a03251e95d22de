#include "runtime/script_frame.hpp"

#include <algorithm>

#include "ir/limits.hpp"

struct fw_results {
  std::vector<fusewright::core::Spares>& spares;
  std::vector<fusewright::core::Register>& list;
};

namespace fusewright::core {
namespace {

// A guess: an extent that an operand has on the same axis is as fixed as it is there.
FixedAxes inherited_axes(const Tensor& result, TensorList operands,
                         std::span<const FixedAxes> fixed) {
  const fw_type type = fw_tensor_type(result.handle());
  FixedAxes axes = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] == nullptr || fixed[i] == 0) continue;
    const fw_type other = fw_tensor_type(operands[i]);
    for (size_t axis = 0; other.rank == type.rank && axis < type.rank; ++axis)
      axes |= fixed[i] & FixedAxes{other.dims[axis] == type.dims[axis]} << axis;
  }
  return axes;
}

Register result_of_type(const SymbolicType& type, const Ints& symbols, Spares& spares) {
  std::array<int64_t, kMaxRank> dims;  // Clearing it would cost a tenth of a short trip.
  FixedAxes fixed = 0;
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    dims[axis] = type.shape[axis].at(symbols);
    fixed |= FixedAxes{type.shape[axis].c().formula == nullptr} << axis;
  }
  return {spares.take({static_cast<fw_dtype>(type.dtype), type.shape.size(), dims.data()}), fixed};
}

}  // namespace

ScriptFrame::ScriptFrame(const fw_script& script, std::deque<PartPrograms>& parts,
                         ScriptWatcher* watcher)
    : steps_(script.steps()),
      parts_(parts),
      watcher_(watcher),
      registers_(script.register_count() + 1),
      states_(steps_.size()) {
  for (size_t at = 0; at < steps_.size(); ++at) {
    states_[at].spares.resize(steps_[at].outputs.size());
    if (steps_[at].kind == FW_STEP_END) states_[at].collections.resize(steps_[at].inputs.size());
  }
}

void ScriptFrame::run(Caller& caller, const Cancellation& cancellation) {
  size_t at = 0;
  try {
    while (steps_[at].kind != FW_STEP_RETURN) {
      const size_t next = execute(at, caller, cancellation);
      for (; at < next; ++at) {
        for (const fw_register index : steps_[at].ending) (*this)[index] = {};
      }
      at = next;
    }
  } catch (const Error& error) {
    if (steps_[at].source.empty() || error.kind() == kCancelled) throw;
    throw Error(error.kind(), text(steps_[at].source, ": ", error.what()));
  }
}

size_t ScriptFrame::execute(size_t at, Caller& caller, const Cancellation& cancellation) {
  const CheckedStep& step = steps_[at];
  StepState& state = states_[at];
  switch (step.kind) {
    case FW_STEP_PART:
      cancellation.check();
      run_part(step, state, caller);
      break;
    case FW_STEP_CALL:
    case FW_STEP_CALL_FOR_SEQUENCE:
      cancellation.check();
      call(step, state);
      break;
    case FW_STEP_CONSTANT: set(step.outputs[0], {step.constant, kAllFixed}); break;
    case FW_STEP_GET_VALUE:
      if (!(*this)[step.inputs[0]]) fail("the optional value is absent");
      [[fallthrough]];
    case FW_STEP_COPY: copy(step); break;
    case FW_STEP_HAS_VALUE:
      set_number(step.outputs[0], DType::Bool, (*this)[step.inputs[0]] ? 1 : 0, state.spares[0]);
      break;
    case FW_STEP_LENGTH:
      set_number(step.outputs[0], DType::Int64, sequence_at(step, 0).length(), state.spares[0]);
      break;
    case FW_STEP_AT: set(step.outputs[0], {sequence_at(step, 0).at(number_at(step, 1))}); break;
    case FW_STEP_IF: {
      const bool truth = truth_of(step.inputs[0]);
      return (watcher_ != nullptr ? watcher_->branch(at, truth) : truth) ? at + 1
                                                                         : step.partner + 1;
    }
    case FW_STEP_ELSE: return step.partner + 1;
    case FW_STEP_LOOP: enter_loop(step, state); return next_trip(at, cancellation);
    case FW_STEP_END:
      if (steps_[step.partner].kind != FW_STEP_LOOP) break;
      for (size_t i = 0; i < step.inputs.size(); ++i)
        state.collections[i].add((*this)[step.inputs[i]]);
      ++states_[step.partner].trip;
      return next_trip(step.partner, cancellation);
    default: edit_sequence(step);
  }
  return at + 1;
}

void ScriptFrame::run_part(const CheckedStep& step, StepState& state, Caller& caller) {
  operands_.clear();
  operands_fixed_.clear();
  for (const fw_register index : step.inputs) {
    const Register& operand = (*this)[index];
    if (operand.sequence) fail("input ", operands_.size(), " of a part is a sequence");
    operands_.push_back(operand.tensor.handle());
    operands_fixed_.push_back(operand.fixed);
  }
  if (watcher_ != nullptr) watcher_->before_part(step, operands_, operands_fixed_);
  PartPrograms& part = parts_[step.part];
  const ProgramCache::EntryRef entry = part.find_or_compile(operands_, operands_fixed_, caller);
  const std::vector<SymbolicType>& types = entry->program->symbolic_outputs();
  if (types.size() != step.outputs.size())
    fail("a part has ", types.size(), " outputs, but its step ", step.outputs.size());
  results_.clear();
  for (size_t i = 0; i < types.size(); ++i) {
    staged_.push_back(result_of_type(types[i], caller.symbols, state.spares[i]));
    results_.push_back(staged_.back().tensor.handle());
  }
  part.cache().run(*entry, operands_, results_, caller);
  for (size_t i = 0; i < types.size(); ++i) set(step.outputs[i], std::move(staged_[i]));
  staged_.clear();
}

void ScriptFrame::call(const CheckedStep& step, StepState& state) {
  operands_.clear();
  operands_fixed_.clear();
  for (const fw_register index : step.inputs) {
    const Register& operand = (*this)[index];
    for (const Tensor& tensor :
         operand.sequence ? operand.sequence.tensors() : std::span(&operand.tensor, 1)) {
      operands_.push_back(tensor.handle());
      operands_fixed_.push_back(operand.fixed);
    }
  }
  if (watcher_ != nullptr) watcher_->before_call(operands_);
  fw_results results{state.spares, staged_};
  const fw_sizing_operator_def& op = step.callee->sizing;
  check_plugin(
      op.compute(op.self, operands_.data(), operands_.size(), step.attrs.handle(), &results),
      *step.callee);
  if (step.kind == FW_STEP_CALL_FOR_SEQUENCE) {
    Tensors tensors;
    for (const Register& result : staged_) tensors.push_back(result.tensor);
    set(step.outputs[0], {.sequence = Sequence(std::move(tensors))});
  } else {
    if (staged_.size() < step.outputs.size())
      fail("it names ", step.outputs.size(), " outputs, but has only ", staged_.size());
    for (Register& result : staged_)
      result.fixed = inherited_axes(result.tensor, operands_, operands_fixed_);
    for (size_t i = 0; i < step.outputs.size(); ++i) set(step.outputs[i], std::move(staged_[i]));
  }
  staged_.clear();
}

void ScriptFrame::copy(const CheckedStep& step) {
  for (const fw_register index : step.inputs) staged_.push_back((*this)[index]);
  for (size_t i = 0; i < staged_.size(); ++i) set(step.outputs[i], std::move(staged_[i]));
  staged_.clear();
}

void ScriptFrame::edit_sequence(const CheckedStep& step) {
  if (step.kind == FW_STEP_SEQUENCE) {
    Tensors tensors;
    for (size_t i = 0; i < step.inputs.size(); ++i) tensors.push_back(tensor_at(step, i));
    return set(step.outputs[0], {.sequence = Sequence(std::move(tensors))});
  }
  const Sequence& old = sequence_at(step, 0);
  const size_t last = step.inputs.size() - 1;
  const bool at_end = !(*this)[step.inputs[last]];
  Sequence edited =
      step.kind == FW_STEP_INSERT
          ? old.with(tensor_at(step, 1), at_end ? old.length() : number_at(step, last))
          : old.without(at_end ? -1 : number_at(step, last));
  set(step.outputs[0], {.sequence = std::move(edited)});
}

void ScriptFrame::enter_loop(const CheckedStep& loop, StepState& state) {
  state.trip = 0;
  state.limit = loop.inputs[0] == FW_NO_REGISTER ? INT64_MAX : number_at(loop, 0);
  state.limit_is_fixed = false;
  std::optional<int64_t> rows;
  for (size_t i = 0; i < loop.axes.size(); ++i) {
    const Register& scanned = (*this)[loop.inputs[2 + i]];
    int64_t own = scanned.sequence.length();
    if (!scanned.sequence) {
      const fw_type type = fw_tensor_type(tensor_at(loop, 2 + i).handle());
      const size_t axis = checked_axis(loop.axes[i], type.rank);
      own = type.dims[axis];
      state.limit_is_fixed = (scanned.fixed >> axis & 1) != 0;
    }
    if (rows && *rows != own) fail("the scanned inputs differ in length: ", *rows, " and ", own);
    rows = own;
  }
  state.limit = std::min(state.limit, rows.value_or(INT64_MAX));
  for (Collection& collection : states_[loop.partner].collections) collection.restart();
}

size_t ScriptFrame::next_trip(size_t at, const Cancellation& cancellation) {
  const CheckedStep& loop = steps_[at];
  StepState& state = states_[at];
  if (state.trip < state.limit && (loop.inputs[1] == FW_NO_REGISTER || truth_of(loop.inputs[1])) &&
      (watcher_ == nullptr || watcher_->allows_trip(loop, state.trip))) {
    cancellation.check();
    set_number(loop.outputs[0], DType::Int64, state.trip, state.spares[0]);
    for (size_t i = 0; i < loop.axes.size(); ++i) {
      if (loop.outputs[1 + i] == FW_NO_REGISTER) continue;
      const Register& scanned = (*this)[loop.inputs[2 + i]];
      const int64_t row = loop.reversed[i] != 0 ? -1 - state.trip : state.trip;
      set(loop.outputs[1 + i], row_of(scanned, loop.axes[i], row, state.spares[1 + i]));
    }
    return at + 1;
  }
  const CheckedStep& end = steps_[loop.partner];
  StepState& ending = states_[loop.partner];
  for (size_t i = 0; i < end.outputs.size(); ++i) {
    set(end.outputs[i], ending.collections[i].stack(end.axes[i], end.reversed[i] != 0,
                                                    state.limit_is_fixed, ending.spares[i]));
  }
  return loop.partner + 1;
}

void ScriptFrame::set(fw_register index, Register value) {
  if (index != FW_NO_REGISTER) (*this)[index] = std::move(value);
}

void ScriptFrame::set_number(fw_register index, DType dtype, int64_t number, Spares& spares) {
  if (index == FW_NO_REGISTER) return;
  const Tensor& tensor = spares.take({static_cast<fw_dtype>(dtype), 0, nullptr});
  tensor.set_int(0, number);
  set(index, {tensor});
}

const Tensor& ScriptFrame::tensor_at(const CheckedStep& step, size_t input) {
  const Register& given = (*this)[step.inputs[input]];
  if (!given.tensor) fail("input ", input, given ? " is a sequence, not a tensor" : " is missing");
  return given.tensor;
}

const Sequence& ScriptFrame::sequence_at(const CheckedStep& step, size_t input) {
  const Register& given = (*this)[step.inputs[input]];
  if (!given.sequence) fail("input ", input, " must be a sequence");
  return given.sequence;
}

int64_t ScriptFrame::number_at(const CheckedStep& step, size_t input) {
  const Tensor& tensor = tensor_at(step, input);
  if (!is_integer(tensor.dtype()) || tensor.elements() != 1)
    fail("input ", input, " must hold one integer, not ", tensor.type());
  return tensor.get_int(0);
}

bool ScriptFrame::truth_of(fw_register index) {
  const Tensor& tensor = (*this)[index].tensor;
  if (!tensor || tensor.dtype() != DType::Bool || tensor.elements() != 1)
    fail("a condition must be a tensor of one bool");
  return *tensor.data<uint8_t>() != 0;
}

void ScriptFrame::clear(int64_t most_kept_bytes) {
  std::ranges::fill(registers_, Register());
  staged_.clear();
  for (StepState& state : states_) {
    for (Spares& spares : state.spares) spares.keep_only_free(most_kept_bytes);
    for (Collection& collection : state.collections) collection.forget_larger_than(most_kept_bytes);
  }
}

}  // namespace fusewright::core

fw_error* fw_results_add(fw_results* results, fw_type type, fw_tensor** tensor) {
  return fusewright::detail::guarded([&] {
    const size_t index = results->list.size();
    fusewright::core::Spares unkept;
    auto& spares = index < results->spares.size() ? results->spares[index] : unkept;
    results->list.push_back({spares.take(type)});
    *tensor = results->list.back().tensor.handle();
  });
}
