// A recurrent layer as a Scan over its step, so that the step compiles once.
#include "ops/recurrent.hpp"
#include "script/flow.hpp"

namespace fusewright::onnx {
namespace {

constexpr int64_t kOpsetOfScan = 16;

Slots chained(std::initializer_list<Slots> lists) {
  Slots all;
  for (const Slots& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

class LayerLoops {
public:
  LayerLoops(const Operation& layer, Block& block, Flow& flow)
      : layer_(layer), block_(block), flow_(flow) {}

  void add() {
    const fw_attr named = fw_attrs_find(layer_.statement.attrs.handle(), "direction");
    const std::string direction =
        named.kind == FW_ATTR_STRING ? layer_.statement.attrs.get_string("direction") : "";
    Slots results = add_direction(0, direction == "reverse");
    if (direction == "bidirectional") results = chained({results, add_direction(1, true)});
    add_stage(recurrent_results, 0, chained({{layer_.input(kRecurrence)}, results}), layer_.outputs,
              block_);
  }

private:
  Slot fresh(const char* what, bool wanted = true) {
    return wanted ? flow_.add_variable(text(layer_.statement.name, '/', what)) : kAbsent;
  }
  Slots fresh_states() {
    return layer_.is("LSTM") ? Slots{fresh("hidden"), fresh("cell")} : Slots{fresh("hidden")};
  }
  // The input's share of the gates, and which sequences are still running.
  Slots fresh_rows() {
    return {fresh("gates"), fresh("running", layer_.input(kSequenceLengths) != kAbsent)};
  }

  void add_stage(Converter stage, int64_t direction, const Slots& inputs, const Slots& outputs,
                 Block& block) {
    Operation operation{layer_.statement, inputs, outputs};
    operation.statement.stage = stage;
    operation.statement.attrs.set(kDirectionOfStage, direction);
    add_operation(std::move(operation), block, flow_);
  }

  Block& step_body(int64_t direction, const Slots& weights) {
    Block& body = flow_.blocks.emplace_back(Block{.role = "body"});
    const Slots states = fresh_states();
    const Slots rows = fresh_rows();
    body.inputs = chained({states, rows});
    std::erase(body.inputs, kAbsent);
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      flow_[body.inputs[i]].block = &body;
      flow_[body.inputs[i]].position = i;
    }
    body.outputs = chained({fresh_states(), {fresh("shown", rows[1] != kAbsent)}});
    add_stage(recurrent_step, direction, chained({weights, rows, states}), body.outputs, body);
    if (body.outputs.back() == kAbsent) body.outputs.back() = body.outputs[0];
    return body;
  }

  // The final states, then all hidden values.
  Slots add_direction(int64_t direction, bool reversed) {
    const Slots weights{fresh("recurrence"), fresh("bias", layer_.is("GRU")),
                        fresh("peepholes", layer_.input(kPeepholes) != kAbsent)};
    add_stage(recurrent_weights, direction,
              {layer_.input(kRecurrence), layer_.input(kBias), layer_.input(kPeepholes)}, weights,
              block_);
    Slots rows = fresh_rows();
    const Slots states = fresh_states();
    add_stage(recurrent_start, direction, layer_.inputs, chained({rows, states}), block_);
    std::erase(rows, kAbsent);

    const bool shows_all = !layer_.outputs.empty() && layer_.outputs[0] != kAbsent;
    Operation scan{
        {}, chained({states, rows}), chained({fresh_states(), {fresh("all", shows_all)}})};
    scan.bodies = {&step_body(direction, weights)};
    scan.statement.name = layer_.statement.name;
    scan.statement.op = "Scan";
    scan.statement.opset = kOpsetOfScan;
    scan.statement.attrs = {{"num_scan_inputs", rows.size()},
                            {"scan_input_directions", Ints(rows.size(), reversed ? 1 : 0)},
                            {"scan_output_directions", Ints{reversed ? 1 : 0}}};
    return add_operation(std::move(scan), block_, flow_).outputs;
  }

  const Operation& layer_;
  Block& block_;
  Flow& flow_;
};

}  // namespace

void add_recurrent_loops(const Operation& layer, Block& block, Flow& flow) {
  LayerLoops(layer, block, flow).add();
}

}  // namespace fusewright::onnx
