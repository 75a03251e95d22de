#include "script/analysis.hpp"

#include <algorithm>

#include "script/traits.hpp"

namespace fusewright::onnx {
namespace {

constexpr size_t kMostCuts = 16384;
// So short a loop gains more from fusion across its trips than it loses in compiling them.
constexpr int64_t kMostUnrolledTrips = 8;
constexpr int64_t kMostNumbers = 16;

bool is_list_of_numbers(const Port& port) {
  if (!port.dtype || !is_integer(*port.dtype) || !port.shape || port.shape->size() > 1)
    return false;
  return port.shape->empty() || ((*port.shape)[0] >= 0 && (*port.shape)[0] <= kMostNumbers);
}

bool gives_sequence(const Operation& operation) {
  const HostForm* form = host_form(operation);
  return form != nullptr &&
         (form->kind == FW_STEP_SEQUENCE || form->kind == FW_STEP_INSERT ||
          form->kind == FW_STEP_ERASE || form->kind == FW_STEP_CALL_FOR_SEQUENCE);
}

bool handles_containers(const Operation& operation) {
  const HostForm* form = host_form(operation);
  return form != nullptr && (form->kind != FW_STEP_CALL || operation.is("ConcatFromSequence"));
}

// The cuts of one block, while it is being analysed.
struct BlockCuts {
  Block& block;
  size_t count = 0;
  bool needs_script = false;
  std::map<Slot, CutSet> readings{};  // For each computed value that decides a shape.
};

class Analysis {
public:
  Analysis(Script script, Flow& flow, CutSets& sets, bool hosts_containers)
      : script_(script), flow_(flow), sets_(sets), hosts_containers_(hosts_containers) {}

  // Whether the block needs a script.
  bool analyse(Block& block) {
    BlockCuts cuts{block};
    block.calls_host = false;
    for (Operation* operation : block.operations) {
      if (operation->bodies.empty()) {
        analyse_plain(*operation, cuts);
      } else {
        analyse_control(*operation, cuts);
      }
    }
    return cuts.needs_script;
  }

  // Whether a sequence or an optional value would have to pass from one part to another.
  bool containers_cross() const { return containers_cross_; }

private:
  Basis basis_of(Slot slot) const { return slot == kAbsent ? Basis::Constants : flow_[slot].basis; }

  CutSet cuts_of(const Slots& slots, const BlockCuts& cuts) {
    CutSet all = 0;
    for (const Slot slot : slots) {
      if (flow_[slot].block == &cuts.block) all = sets_.united(all, flow_[slot].cuts);
    }
    return all;
  }

  bool any_varies(const Slots& slots) const {
    return std::ranges::any_of(slots, [&](Slot s) { return s != kAbsent && flow_[s].varies; });
  }

  bool all_tensors(const Slots& slots) const {
    return std::ranges::all_of(slots, [&](Slot s) { return s == kAbsent || flow_[s].is_tensor(); });
  }

  CutSet add_cut(CutSet earlier, BlockCuts& cuts) {
    if (cuts.count == kMostCuts)
      fail("the sizes and branches that depend on data exceed the limit of ", kMostCuts);
    cuts.needs_script = true;
    return sets_.with(earlier, cuts.count++);
  }

  void settle(Operation& operation, Role role, Basis basis, bool varies, CutSet waits_for) {
    operation.role = role;
    for (const Slot slot : operation.outputs) {
      if (slot == kAbsent) continue;
      flow_[slot].basis = basis;
      flow_[slot].varies = varies;
      flow_[slot].cuts = waits_for;
    }
  }

  void give_to_host(Operation& operation, BlockCuts& cuts) {
    operation.cut = cuts.count;
    const bool counts = operation.is("SequenceLength") || operation.is("OptionalHasElement");
    settle(operation, Role::Host, Basis::Data, !counts,
           add_cut(cuts_of(operation.operands(), cuts), cuts));
  }

  // In one part, the sizes of unrelated cuts would multiply its programs: each may be 0, 1 or more.
  bool joins_unrelated_sizes(const Operation& operation, const BlockCuts& cuts) {
    Slots varying = operation.operands();
    std::erase_if(varying, [&](Slot slot) { return !flow_[slot].varies; });
    const CutSet all = cuts_of(varying, cuts);
    return all != 0 &&
           std::ranges::none_of(varying, [&](Slot slot) { return cuts_of({slot}, cuts) == all; });
  }

  bool needs_host(const Operation& operation, const BlockCuts& cuts) {
    if (!operation.statement.domain.empty())
      return script_.is_sizing_operator(operation.statement.qualified_op());
    if (host_form(operation) == nullptr) return false;
    if (handles_containers(operation)) return hosts_containers_;
    if (operation.is("Concat")) return joins_unrelated_sizes(operation, cuts);
    if (operation.is("NonZero"))
      return basis_of(operation.input(0)) != Basis::Constants || any_varies(operation.inputs);
    return !operation.is("Range") || std::ranges::any_of(operation.inputs, [&](Slot s) {
      return basis_of(s) == Basis::Data;
    });
  }

  // The importer can read an input of its part, so a computed value must come from an earlier one.
  CutSet wait_for_reading(Slot slot, BlockCuts& cuts) {
    const Variable& value = flow_[slot];
    if (value.basis != Basis::Data || flow_.is_model_input(slot)) return 0;
    cuts.needs_script = true;
    if (value.block != &cuts.block || value.producer == nullptr ||
        value.producer->role == Role::Host)
      return 0;
    const auto [found, is_new] = cuts.readings.emplace(slot, 0);
    if (is_new) found->second = add_cut(value.cuts, cuts);
    return found->second;
  }

  Basis basis_of_results(const Operation& operation) const {
    if (operation.is_random() || (!operation.statement.domain.empty() && operation.inputs.empty()))
      return Basis::Data;
    Basis basis = Basis::Constants;
    for (size_t i = 0; i < operation.inputs.size(); ++i) {
      const Basis own = basis_of(operation.inputs[i]);
      const bool becomes_data = own == Basis::Numbers && !keeps_numbers(operation, i);
      basis = std::max(basis, becomes_data ? Basis::Data : own);
    }
    return basis;
  }

  void note_kind_of_result(const Operation& operation) {
    if (operation.outputs.empty() || operation.outputs[0] == kAbsent) return;
    Variable& result = flow_[operation.outputs[0]];
    const bool unwraps = operation.is("OptionalGetElement") && operation.input(0) != kAbsent;
    result.is_optional = operation.is("Optional");
    result.is_sequence =
        gives_sequence(operation) || (unwraps && flow_[operation.inputs[0]].is_sequence);
  }

  // As an operand, the fill can be an input of a part that several places share.
  void make_fill_an_operand(Operation& operation) {
    const Attrs& attrs = operation.statement.attrs;
    if (operation.inputs.size() != 1 || attrs.size() != 1 ||
        fw_attrs_find(attrs.handle(), "value").kind != FW_ATTR_TENSOR)
      return;
    const Tensor fill = attrs.get_tensor("value");
    if (fill.elements() != 1) return;
    operation.inputs = {flow_.add_literal("fill", fill.view({fill.dtype(), {}})),
                        operation.inputs[0]};
    operation.statement.op = "Expand";
    attrs.erase("value");
  }

  void analyse_plain(Operation& operation, BlockCuts& cuts) {
    note_kind_of_result(operation);
    if (needs_host(operation, cuts)) {
      cuts.block.calls_host = true;
      return give_to_host(operation, cuts);
    }
    CutSet waits_for = cuts_of(operation.operands(), cuts);
    bool varies = any_varies(operation.inputs);
    if (operation.is("Shape") || operation.is("Size") || operation.is("SequenceLength") ||
        operation.is("OptionalHasElement")) {
      const Basis basis = varies ? Basis::Shapes : Basis::Constants;
      return settle(operation, Role::Floating, basis, false, waits_for);
    }
    for (const Slot slot : deciding_inputs(operation)) {
      varies = varies || flow_[slot].basis != Basis::Constants;
      waits_for = sets_.united(waits_for, wait_for_reading(slot, cuts));
      if (handles_containers(operation) && flow_[slot].basis >= Basis::Numbers)
        cuts.needs_script = containers_cross_ = true;
    }
    if (operation.is("ConstantOfShape") && varies) make_fill_an_operand(operation);
    const Basis basis = basis_of_results(operation);
    const bool floats = basis != Basis::Data || !all_tensors(operation.outputs);
    settle(operation, floats ? Role::Floating : Role::Anchored, basis, varies, waits_for);
  }

  void inherit_kind(Slot to, Slot from) {
    if (to == kAbsent || from == kAbsent) return;
    flow_[to].is_sequence |= flow_[from].is_sequence;
    flow_[to].is_optional |= flow_[from].is_optional;
  }

  void describe_body_inputs(const Operation& operation, const std::optional<LoopLayout>& layout) {
    for (const Block* body : operation.bodies) {
      for (const Slot slot : body->inputs) {
        flow_[slot].basis = Basis::Data;
        flow_[slot].varies = true;
      }
    }
    if (!layout) return;
    const Slots& inputs = layout->body->inputs;
    for (size_t i = layout->first_input; i < layout->first_input + layout->carried; ++i)
      inherit_kind(inputs[i], operation.inputs[i]);
    if (!operation.is("Loop")) return;
    flow_[inputs[0]].basis = Basis::Numbers;
    flow_[inputs[0]].varies = false;
  }

  void describe_results(const Operation& operation, const std::optional<LoopLayout>& layout) {
    const size_t hidden = layout ? layout->hidden : 0;
    for (size_t i = 0; i < operation.outputs.size(); ++i) {
      const Slot result = operation.outputs[i];
      if (result != kAbsent && operation.is("SequenceMap")) flow_[result].is_sequence = true;
      for (const Block* body : operation.bodies) {
        if (hidden + i < body->outputs.size()) inherit_kind(result, body->outputs[hidden + i]);
      }
      if (layout && hidden + i < layout->carried)
        inherit_kind(result, operation.inputs[layout->first_input + hidden + i]);
    }
  }

  static bool is_sound_branch(const Operation& operation) {
    const auto fits = [&](const Block* body) {
      return body != nullptr && body->inputs.empty() &&
             body->outputs.size() >= operation.outputs.size();
    };
    return operation.is("If") && operation.inputs.size() == 1 &&
           fits(operation.body("then_branch")) && fits(operation.body("else_branch"));
  }

  bool is_short_and_fixed(const Operation& loop, const Block& body) const {
    const Slot limit = loop.inputs[0];
    if (limit == kAbsent || !flow_.is_literal(limit)) return false;
    const Tensor& trips = flow_[limit].literal;
    if (trips.elements() != 1 || trips.get_int(0) > kMostUnrolledTrips) return false;
    const Slot going_on = body.outputs[0];
    return loop.inputs[1] == kAbsent ||
           (basis_of(loop.inputs[1]) == Basis::Constants &&
            (going_on == body.inputs[1] || basis_of(going_on) == Basis::Constants));
  }

  // An If on an input of the model stays with the importer, which compiles for each of its values.
  bool depends_on_run(const Operation& operation, const std::optional<LoopLayout>& layout) const {
    if (operation.is("If")) {
      const Slot condition = operation.inputs[0];
      return basis_of(condition) == Basis::Data && !flow_.is_model_input(condition);
    }
    return operation.is("Scan") ||
           (operation.is("Loop") && !is_short_and_fixed(operation, *layout->body));
  }

  void analyse_control(Operation& operation, BlockCuts& cuts) {
    const std::optional<LoopLayout> layout = loop_layout(operation);
    describe_body_inputs(operation, layout);
    bool needs_script = false;
    for (Block* body : operation.bodies) {
      needs_script = analyse(*body) || needs_script;
      cuts.block.calls_host = cuts.block.calls_host || body->calls_host;
    }
    describe_results(operation, layout);
    const Slots operands = operation.operands();
    const bool has_containers = !all_tensors(operands) || !all_tensors(operation.outputs);
    containers_cross_ = containers_cross_ || has_containers;
    if ((layout || is_sound_branch(operation)) &&
        (needs_script || (hosts_containers_ && has_containers) ||
         depends_on_run(operation, layout)))
      return give_to_host(operation, cuts);

    const bool chooses = operation.is("If") && !operation.is_random();
    Basis basis = chooses ? basis_of(operation.input(0)) : Basis::Data;
    bool varies = basis != Basis::Constants;
    for (const Block* body : operation.bodies) {
      for (const Slot slot : body->outputs) basis = std::max(basis, basis_of(slot));
      varies = varies || any_varies(body->outputs);
    }
    const bool floats = basis <= Basis::Shapes;
    settle(operation, floats ? Role::Floating : Role::Anchored, floats ? basis : Basis::Data,
           varies, cuts_of(operands, cuts));
  }

  Script script_;
  Flow& flow_;
  CutSets& sets_;
  bool hosts_containers_;
  bool containers_cross_ = false;
};

}  // namespace

bool find_cuts(const Model& model, Script script, Flow& flow, CutSets& sets) {
  for (Slot slot = 0; slot < std::ssize(model.inputs); ++slot) {
    const Port& port = model.inputs[slot];
    // Old files list every weight as an input with a default.
    if (!port.optional) flow[slot].basis = is_list_of_numbers(port) ? Basis::Numbers : Basis::Data;
    flow[slot].varies = !port.shape || std::ranges::count(*port.shape, -1) > 0;
  }
  // Sequences stay with the importer, where they cost nothing, unless one of them cannot.
  Analysis first(script, flow, sets, false);
  if (!first.analyse(flow.blocks[0])) return false;
  if (first.containers_cross()) Analysis(script, flow, sets, true).analyse(flow.blocks[0]);
  return true;
}

}  // namespace fusewright::onnx
