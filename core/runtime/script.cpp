#include "runtime/script.hpp"

#include <algorithm>

namespace fusewright::core {
namespace {

constexpr fw_register kMostRegisters = 1 << 24;
constexpr int kAnyCount = -1;

struct StepForm {
  const char* name;
  int inputs;
  int outputs;
};

const StepForm& form_of(fw_step_kind kind) {
  static constexpr std::array<StepForm, FW_STEP_RETURN> kForms{{
      {"part", kAnyCount, kAnyCount},
      {"call", kAnyCount, kAnyCount},
      {"call_for_sequence", kAnyCount, 1},
      {"constant", 0, 1},
      {"copy", kAnyCount, kAnyCount},
      {"has_value", 1, 1},
      {"get_value", 1, 1},
      {"sequence", kAnyCount, 1},
      {"length", 1, 1},
      {"at", 2, 1},
      {"insert", 3, 1},
      {"erase", 2, 1},
      {"if", 1, 0},
      {"else", 0, 0},
      {"loop", kAnyCount, kAnyCount},
      {"end", kAnyCount, kAnyCount},
      {"return", kAnyCount, 0},
  }};
  if (kind < 1 || kind > FW_STEP_RETURN) fail("a script has a step of the unknown kind ", kind);
  return kForms.at(kind - 1);
}

void read_directions(CheckedStep& step, size_t count) {
  step.axes = step.attrs.get_ints("axes", Ints(count, 0));
  step.reversed = step.attrs.get_ints("reversed", Ints(count, 0));
  if (step.axes.size() != count || step.reversed.size() != count)
    fail("`axes` and `reversed` need ", count, " entries");
}

std::string registers_text(const Registers& registers) {
  Names names;
  for (const fw_register each : registers) names.push_back(each < 0 ? "_" : text('r', each));
  return join(names);
}

}  // namespace
}  // namespace fusewright::core

using namespace fusewright;
using namespace fusewright::core;

size_t fw_script::add(ScriptPart part) {
  parts_.push_back(std::move(part));
  return parts_.size() - 1;
}

void fw_script::check_counts(const CheckedStep& step) const {
  const StepForm& form = form_of(step.kind);
  const int64_t inputs = std::ssize(step.inputs);
  const int64_t outputs = std::ssize(step.outputs);
  bool fits = (form.inputs == kAnyCount || form.inputs == inputs) &&
              (form.outputs == kAnyCount || form.outputs == outputs);
  if (step.kind == FW_STEP_PART) {
    if (step.part >= parts_.size()) fail("a script runs the part ", step.part, ", which it lacks");
    fits = step.inputs.size() == parts_[step.part].inputs.size();
  }
  if (step.kind == FW_STEP_COPY || step.kind == FW_STEP_END) fits = inputs == outputs;
  if (step.kind == FW_STEP_LOOP) fits = inputs >= 2 && outputs == inputs - 1;
  if (step.kind == FW_STEP_RETURN) fits = step.inputs.size() == output_count_;
  if (!fits)
    fail("the step `", form.name, "` cannot have ", inputs, " inputs and ", outputs, " outputs");
}

void fw_script::pair_up(CheckedStep& step) {
  if (step.kind == FW_STEP_ELSE || step.kind == FW_STEP_END) {
    const fw_step_kind opening = open_.empty() ? 0 : steps_[open_.back()].kind;
    if (opening == 0 || (step.kind == FW_STEP_ELSE && opening != FW_STEP_IF))
      fail("the step `", form_of(step.kind).name, "` has nothing to close");
    if (opening != FW_STEP_LOOP && !step.inputs.empty()) fail("only a loop collects values");
    steps_[open_.back()].partner = steps_.size();
    step.partner = open_.back();
    open_.pop_back();
  }
  if (step.kind == FW_STEP_IF || step.kind == FW_STEP_ELSE || step.kind == FW_STEP_LOOP)
    open_.push_back(steps_.size());
}

void fw_script::add(CheckedStep step) {
  if (!steps_.empty() && steps_.back().kind == FW_STEP_RETURN) fail("a step follows `return`");
  check_counts(step);
  for (const Registers* list : {&step.inputs, &step.outputs}) {
    for (const fw_register each : *list) {
      if (each < FW_NO_REGISTER || each >= kMostRegisters)
        fail("the register ", each, " is outside the limit of ", kMostRegisters);
      register_count_ = std::max<size_t>(register_count_, each + 1);
    }
  }
  if (step.kind == FW_STEP_CALL || step.kind == FW_STEP_CALL_FOR_SEQUENCE) {
    step.callee = &host_->find(Kind::Operator, step.op);
    if (step.callee->sizing.compute == nullptr) fail("'", step.op, "' is no sizing operator");
  }
  if (step.kind == FW_STEP_CONSTANT) step.constant = step.attrs.get_tensor("value");
  if (step.kind == FW_STEP_LOOP) read_directions(step, step.inputs.size() - 2);
  if (step.kind == FW_STEP_END) read_directions(step, step.inputs.size());
  pair_up(step);
  steps_.push_back(std::move(step));
}

void fw_script::finish() {
  if (steps_.empty()) return;
  if (!open_.empty()) fail("the step `", form_of(steps_[open_.back()].kind).name, "` has no end");
  if (steps_.back().kind != FW_STEP_RETURN) fail("a script must end with `return`");
  find_endings();
}

// A register ends at its last mention; or with the outermost loop around that which it predates.
void fw_script::find_endings() {
  constexpr size_t kNever = SIZE_MAX;
  std::vector<size_t> born(register_count_, kNever);
  std::vector<size_t> last(register_count_, kNever);
  std::fill_n(born.begin(), input_count_, 0);
  std::vector<size_t> loops;
  for (size_t at = 0; at < steps_.size(); ++at) {
    const CheckedStep& step = steps_[at];
    if (step.kind == FW_STEP_LOOP) loops.push_back(at);
    for (const Registers* list : {&step.inputs, &step.outputs}) {
      for (const fw_register each : *list) {
        if (each == FW_NO_REGISTER) continue;
        if (born[each] == kNever) born[each] = at + 1;
        const auto around = std::ranges::lower_bound(loops, born[each]);
        last[each] = around != loops.end() ? steps_[*around].partner : at;
      }
    }
    if (!loops.empty() && steps_[loops.back()].partner == at) loops.pop_back();
  }
  for (size_t each = 0; each < last.size(); ++each) {
    if (last[each] != kNever) steps_[last[each]].ending.push_back(static_cast<fw_register>(each));
  }
}

std::string fw_script::print() const {
  std::string listing;
  size_t depth = 0;
  for (const CheckedStep& step : steps_) {
    if (step.kind == FW_STEP_ELSE || step.kind == FW_STEP_END) --depth;
    listing.append(2 * depth, ' ');
    if (!step.outputs.empty()) listing += registers_text(step.outputs) + " = ";
    listing += form_of(step.kind).name;
    if (step.kind == FW_STEP_PART) listing += text(' ', step.part);
    if (step.callee != nullptr) listing += ' ' + step.op;
    if (step.constant) listing += text(' ', step.constant.type());
    if (!step.inputs.empty()) listing += text('(', registers_text(step.inputs), ')');
    if (!step.source.empty()) listing += "  # " + step.source;
    listing += '\n';
    if (step.kind == FW_STEP_IF || step.kind == FW_STEP_ELSE || step.kind == FW_STEP_LOOP) ++depth;
  }
  return listing;
}

fw_error* fw_script_add_part(fw_script* script, const fw_part_def* part, size_t* index) {
  return detail::guarded([&] {
    if (part == nullptr || part->size < offsetof(fw_part_def, self) + sizeof(void*))
      fail("the definition of a part does not start with its size");
    const auto close = [call = part->close](void* self) {
      if (call != nullptr) call(self);
    };
    ScriptPart added{{}, part->build, {part->self, close}};
    if (part->build == nullptr) fail("a part needs `build`");
    for (const char* const* name = part->inputs; name != nullptr && *name != nullptr; ++name)
      added.inputs.push_back({.name = *name, .optional = true});
    *index = script->add(std::move(added));
  });
}

fw_error* fw_script_add_step(fw_script* script, const fw_step* step) {
  return detail::guarded([&] {
    if (step == nullptr || step->size < offsetof(fw_step, source) + sizeof(void*))
      fail("a step does not start with its size");
    script->add(
        CheckedStep{{.kind = step->kind,
                     .inputs = Registers(step->inputs, step->inputs + step->input_count),
                     .outputs = Registers(step->outputs, step->outputs + step->output_count),
                     .part = step->part,
                     .op = step->op != nullptr ? step->op : "",
                     .attrs = AttrsView(step->attrs),
                     .source = step->source != nullptr ? step->source : ""}});
  });
}

fw_error* fw_script_is_sizing_operator(fw_script* script, const char* name, bool* answer) {
  return detail::guarded([&] {
    const Definition* found = script->host()->try_find(Kind::Operator, name);
    *answer = found != nullptr && found->sizing.compute != nullptr;
  });
}
