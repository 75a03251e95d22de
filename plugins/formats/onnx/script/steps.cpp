#include "script/steps.hpp"

#include <algorithm>

#include "script/analysis.hpp"
#include "script/parts.hpp"
#include "script/traits.hpp"
#include "values.hpp"

namespace fusewright::onnx {
namespace {

// Copies that happen together.
struct Moves {
  void add(Slot source, Slot target) {
    if (source == target) return;
    from.push_back(source);
    to.push_back(target);
  }

  Slots from;
  Slots to;
};

// The `axes` and `reversed` of a step, for some of the values that a Scan scans or collects.
Attrs scan_directions(const Operation& loop, const std::string& role, size_t count,
                      const std::vector<size_t>& chosen) {
  if (!loop.is("Scan")) return {};
  const auto setting = [&](const std::string& name) {
    const Ints all = loop.statement.attrs.get_ints(name.c_str(), Ints(count, 0));
    expect_count(all.size(), static_cast<int64_t>(count), name.c_str());
    Ints some;
    for (const size_t index : chosen) some.push_back(all[index]);
    return some;
  };
  return {{"axes", setting(text("scan_", role, "_axes"))},
          {"reversed", setting(text("scan_", role, "_directions"))}};
}

class StepWriter {
public:
  StepWriter(Script script, const Flow& flow, const CutSets& sets, const Plan& plan,
             const std::string& gaps)
      : script_(script),
        flow_(flow),
        sets_(sets),
        plan_(plan),
        gaps_(gaps),
        next_register_(static_cast<Slot>(flow.variables.size())) {}

  void write_model() {
    write_block(flow_.blocks[0]);
    add({.kind = FW_STEP_RETURN, .inputs = flow_.blocks[0].outputs});
  }

private:
  Slot constant(const Tensor& value) {
    script_.add(
        {.kind = FW_STEP_CONSTANT, .outputs = {next_register_}, .attrs = {{"value", value}}});
    return next_register_++;
  }

  void add(ScriptStep step) {
    for (Slot& slot : step.inputs) {
      if (slot != kAbsent && slot < std::ssize(flow_.variables) && flow_.is_literal(slot))
        slot = constant(flow_[slot].literal);
    }
    script_.add(step);
  }

  void add(const Moves& moves) {
    if (!moves.to.empty()) add({.kind = FW_STEP_COPY, .inputs = moves.from, .outputs = moves.to});
  }

  void add(const Group& group) {
    add({.kind = FW_STEP_PART,
         .inputs = group.arguments,
         .outputs = group.outputs,
         .part = group.part});
  }

  Slot if_needed(Slot slot) const { return plan_.needs(slot) ? slot : kAbsent; }

  // Each group comes right after the last cut that it waits for.
  void write_block(const Block& block) {
    if (!block.unsupported_types.empty()) {
      Model refusal;
      refusal.body.unsupported_types = block.unsupported_types;
      return add({.kind = FW_STEP_PART, .part = add_part(script_, std::move(refusal), gaps_)});
    }
    std::multimap<std::pair<size_t, size_t>, const Group*> waiting;
    if (const auto own = plan_.groups.find(&block); own != plan_.groups.end()) {
      for (const auto& [cuts, group] : own->second) waiting.emplace(sets_.rank(cuts), &group);
    }
    auto next = waiting.begin();
    const auto add_groups_before = [&](size_t cut) {
      for (; next != waiting.end() && next->first.first <= cut; ++next) add(*next->second);
    };
    for (const Operation* operation : block.operations) {
      if (!plan_.host_operations.contains(operation)) continue;
      add_groups_before(operation->cut);
      within([&] { return operation->statement.label(); }, [&] { write_operation(*operation); });
    }
    add_groups_before(SIZE_MAX);
  }

  void write_operation(const Operation& operation) {
    if (operation.bodies.empty()) return write_call(operation);
    if (operation.is("If")) return write_branch(operation);
    if (operation.is("SequenceMap")) return write_map(operation);
    write_loop(operation, *loop_layout(operation));
  }

  void write_call(const Operation& operation) {
    const Statement& statement = operation.statement;
    const HostForm* form = host_form(operation);
    Slots inputs = operation.inputs;
    while (!inputs.empty() && inputs.back() == kAbsent) inputs.pop_back();
    if (form != nullptr && form->inputs > 0) inputs.resize(form->inputs, kAbsent);
    add({.kind = form != nullptr ? form->kind : FW_STEP_CALL,
         .inputs = inputs,
         .outputs = operation.outputs,
         .op = form != nullptr ? form->callee : statement.qualified_op(),
         .attrs = statement.attrs,
         .source = statement.label()});
  }

  void write_branch(const Operation& branch) {
    const auto write_side = [&](const Block& body) {
      write_block(body);
      Moves results;
      for (size_t i = 0; i < branch.outputs.size(); ++i) {
        if (plan_.needs(branch.outputs[i])) results.add(body.outputs[i], branch.outputs[i]);
      }
      add(results);
    };
    add({.kind = FW_STEP_IF, .inputs = branch.inputs, .source = branch.statement.label()});
    write_side(*branch.body("then_branch"));
    add({.kind = FW_STEP_ELSE});
    write_side(*branch.body("else_branch"));
    add({.kind = FW_STEP_END});
  }

  void write_map(const Operation& map) {
    const Block& body = *map.body("body");
    const std::string source = map.statement.label();
    ScriptStep opening{FW_STEP_LOOP, {kAbsent, kAbsent}, {kAbsent}};
    opening.source = source;
    Moves shared;
    for (size_t i = 0; i < map.inputs.size(); ++i) {
      if (i == 0 || (map.inputs[i] != kAbsent && flow_[map.inputs[i]].is_sequence)) {
        opening.inputs.push_back(map.inputs[i]);
        opening.outputs.push_back(body.inputs[i]);
      } else {
        shared.add(map.inputs[i], body.inputs[i]);
      }
    }
    add(shared);
    for (const Slot result : map.outputs) add({.kind = FW_STEP_SEQUENCE, .outputs = {result}});
    add(opening);
    write_block(body);
    for (size_t i = 0; i < map.outputs.size(); ++i) {
      const Slot result = map.outputs[i];
      if (!plan_.needs(result)) continue;
      add({.kind = FW_STEP_INSERT,
           .inputs = {result, body.outputs[i], kAbsent},
           .outputs = {result},
           .source = source});
    }
    add({.kind = FW_STEP_END});
  }

  void open_loop(const Operation& loop, const LoopLayout& layout) {
    const Slots& names = layout.body->inputs;
    const size_t first_scanned = layout.first_input + layout.carried;
    Moves initial;
    for (size_t i = layout.first_input; i < first_scanned; ++i) {
      if (!plan_.needs(names[i])) continue;
      const bool is_unconditional = i < 2 * layout.hidden && loop.inputs[i] == kAbsent;
      initial.add(is_unconditional ? constant(Tensor::scalar(DType::Bool, 1)) : loop.inputs[i],
                  names[i]);
    }
    add(initial);
    ScriptStep opening{FW_STEP_LOOP, {kAbsent, kAbsent}, {kAbsent}};
    if (loop.is("Loop")) {
      opening.inputs = {loop.inputs[0], loop.inputs[1] == kAbsent ? kAbsent : names[1]};
      opening.outputs = {if_needed(names[0])};
    }
    std::vector<size_t> scanned;
    for (size_t i = first_scanned; i < names.size(); ++i) {
      scanned.push_back(i - first_scanned);
      opening.inputs.push_back(loop.inputs[i]);
      opening.outputs.push_back(if_needed(names[i]));
    }
    opening.attrs = scan_directions(loop, "input", scanned.size(), scanned);
    opening.source = loop.statement.label();
    add(opening);
  }

  void write_loop(const Operation& loop, const LoopLayout& layout) {
    const Block& body = *layout.body;
    open_loop(loop, layout);
    write_block(body);

    Moves next;
    Moves finals;
    ScriptStep closing{.kind = FW_STEP_END, .source = loop.statement.label()};
    std::vector<size_t> collected;
    for (size_t i = 0; i < body.outputs.size(); ++i) {
      const bool is_result = i >= layout.hidden && i - layout.hidden < loop.outputs.size();
      const Slot result = is_result ? if_needed(loop.outputs[i - layout.hidden]) : kAbsent;
      if (i < layout.carried) {
        const Slot name = body.inputs[layout.first_input + i];
        if (plan_.needs(name)) next.add(body.outputs[i], name);
        if (result != kAbsent) finals.add(name, result);
      } else if (result != kAbsent) {
        // It may be a carried value, which is about to be overwritten.
        next.add(body.outputs[i], next_register_);
        closing.inputs.push_back(next_register_++);
        closing.outputs.push_back(result);
        collected.push_back(i - layout.carried);
      }
    }
    closing.attrs =
        scan_directions(loop, "output", body.outputs.size() - layout.carried, collected);
    add(next);
    add(closing);
    add(finals);
    if (!closing.outputs.empty()) write_empty_results(loop, closing.outputs);
  }

  void write_empty_results(const Operation& loop, const Slots& results) {
    const Slot had_trips = next_register_++;
    add({.kind = FW_STEP_HAS_VALUE, .inputs = {results[0]}, .outputs = {had_trips}});
    add({.kind = FW_STEP_IF, .inputs = {had_trips}});
    add({.kind = FW_STEP_ELSE});
    for (const Slot result : results) {
      if (const Tensor empty = declared_empty_result(loop, flow_[result].position))
        add({.kind = FW_STEP_CONSTANT, .outputs = {result}, .attrs = {{"value", empty}}});
    }
    if (const auto idle = plan_.without_trips.find(&loop); idle != plan_.without_trips.end())
      add(idle->second);
    add({.kind = FW_STEP_END});
  }

  Script script_;
  const Flow& flow_;
  const CutSets& sets_;
  const Plan& plan_;
  const std::string& gaps_;
  Slot next_register_;
};

}  // namespace

void write_script(const Model& model, const std::string& gaps, Script script) {
  Flow flow;
  CutSets sets;
  if (!flatten(model, flow) || !find_cuts(model, script, flow, sets)) return;
  Plan plan = make_plan(flow);
  add_parts(script, flow, plan, gaps);
  StepWriter(script, flow, sets, plan, gaps).write_model();
}

}  // namespace fusewright::onnx
