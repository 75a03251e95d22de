#include "ops/recurrent.hpp"

#include <algorithm>

#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

constexpr int64_t kMostTimeSteps = 8192;

struct GateFunction {
  const char* name;
  Value (*apply)(Value x, double alpha, double beta);
  // The defaults of the parameters that it takes.
  std::optional<double> alpha{};
  std::optional<double> beta{};
};

Value with_alpha(const char* op, Value x, double alpha) {
  return x.graph().add(op, {x}, {{"alpha", alpha}});
}

const GateFunction& gate_function(const std::string& name) {
  using Real = double;
  static const std::array<GateFunction, 11> kFunctions{{
      {"Sigmoid", [](Value x, Real, Real) { return apply("Sigmoid", x); }},
      {"Tanh", [](Value x, Real, Real) { return apply("Tanh", x); }},
      {"Relu", [](Value x, Real, Real) { return apply("ReLU", x); }},
      {"Softplus", [](Value x, Real, Real) { return apply("Softplus", x); }},
      {"Softsign", [](Value x, Real, Real) { return x / (1 + apply("Abs", x)); }},
      {"Elu", [](Value x, Real a, Real) { return with_alpha("Elu", x, a); }, 1},
      {"LeakyRelu", [](Value x, Real a, Real) { return with_alpha("LeakyRelu", x, a); }, 0.01},
      {"ThresholdedRelu",
       [](Value x, Real a, Real) { return select(apply("Less", x, a), scalar_like(x, 0), x); }, 1},
      {"Affine", [](Value x, Real a, Real b) { return a * x + b; }, 1, 0},
      {"ScaledTanh", [](Value x, Real a, Real b) { return a * apply("Tanh", b * x); }, 1, 1},
      {"HardSigmoid",
       [](Value x, Real a, Real b) { return apply("Min", apply("Max", a * x + b, 0.0), 1.0); }, 0.2,
       0.5},
  }};
  const auto same_letter = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  for (const GateFunction& function : kFunctions) {
    if (std::ranges::equal(std::string_view(function.name), name, same_letter)) return function;
  }
  fail("the activation '", name, "' is not supported");
}

// Those of all directions, with the parameters that they consume in turn.
std::vector<GateFunction> gate_functions(Call& call, const std::vector<std::string>& names) {
  std::vector<GateFunction> functions;
  functions.reserve(names.size());
  for (const std::string& name : names) functions.push_back(gate_function(name));
  const auto consume = [&](const char* attribute, std::optional<double> GateFunction::* parameter) {
    if (!call.has(attribute)) return;
    const std::vector<double> given = call.get_floats(attribute);
    auto next = given.begin();
    for (GateFunction& function : functions) {
      if (function.*parameter && next != given.end()) function.*parameter = *next++;
    }
  };
  consume("activation_alpha", &GateFunction::alpha);
  consume("activation_beta", &GateFunction::beta);
  return functions;
}

// One direction's weights, in the form that a step reads.
struct CellWeights {
  Value recurrence;      // [hidden, gates * hidden]
  Value recurrent_bias;  // [gates * hidden], for a GRU; the others add it to the input's share.
  Value peepholes;       // [3 * hidden], or null.
};

// A state is the hidden value, then any others.
struct CellStart {
  Value gates;    // [steps, batch, gates * hidden]
  Value running;  // [steps, batch, 1], or null.
  Values state;
};

// What a layer's attributes say, and the stages that do not depend on how its loop is run.
class RecurrentLayer {
public:
  explicit RecurrentLayer(Call& call)
      : call_(call),
        is_lstm_(call.op() == "LSTM"),
        is_gru_(call.op() == "GRU"),
        direction_(call.choice("direction", {"forward", "reverse", "bidirectional"})),
        batch_first_(call.flag("layout")),
        clip_(call.get_float("clip", 0)),
        linear_before_reset_(is_gru_ && call.flag("linear_before_reset")),
        couples_gates_(is_lstm_ && call.flag("input_forget")) {
    call.ignore("hidden_size");
    std::vector<std::string> names;
    for (int64_t i = 0; i < directions(); ++i) {
      if (is_lstm_ || is_gru_) names.emplace_back("Sigmoid");
      names.resize((i + 1) * functions_a_step(), "Tanh");
    }
    const int64_t wanted = std::ssize(names);
    if (call.has("activations")) names = call.get_strings("activations");
    if (std::ssize(names) < wanted) expect_count(names.size(), wanted, "activations");
    functions_ = gate_functions(call, names);
  }

  int64_t directions() const { return direction_ == "bidirectional" ? 2 : 1; }
  bool is_reversed(int64_t direction) const { return direction == 1 || direction_ == "reverse"; }
  size_t states() const { return is_lstm_ ? 2 : 1; }

  CellWeights weights(int64_t direction, Value recurrence, Value bias, Value peepholes) const {
    const int64_t hidden = hidden_size(recurrence);
    const int64_t width = checked_mul(gates(), hidden);
    CellWeights weights;
    weights.recurrence =
        transpose(part(recurrence, kRecurrence, direction, {width, hidden}), {1, 0});
    if (is_gru_) weights.recurrent_bias = biases(bias, direction, width, weights.recurrence)[1];
    if (peepholes) weights.peepholes = part(peepholes, kPeepholes, direction, {3 * hidden});
    return weights;
  }

  // The input's product for all steps at once.
  CellStart start(int64_t direction) const {
    expect_rank(call_.input(0), 3, 3);
    const Value x = time_first(widened(call_.float_input(0)));
    const int64_t hidden = hidden_size(call_.input(kRecurrence));
    const int64_t width = checked_mul(gates(), hidden);
    const Value weights = part(call_.input(1), 1, direction, {width, x.extent(2)});
    const Values bias = biases(call_.optional_input(kBias), direction, width, x);
    CellStart start;
    start.gates =
        apply("MatMul", x, transpose(weights, {1, 0})) + (is_gru_ ? bias[0] : bias[0] + bias[1]);
    if (const Value lengths = call_.optional_input(kSequenceLengths)) {
      const Value times = along(iota(x.graph(), x.extent(0), lengths.dtype()), 0, 3);
      start.running = apply("Less", times, reshape(lengths, Extents{x.extent(1), 1}));
    }
    const Extents shape{x.extent(1), hidden};
    for (size_t input = 5; input < 5 + states(); ++input) {
      const Value given = call_.optional_input(input);
      if (given) expect_rank(given, 3, 3);
      start.state.push_back(given ? part(time_first(given), input, direction, shape)
                                  : broadcast(scalar_like(x, 0), shape));
    }
    return start;
  }

  Value peepholes() const { return is_lstm_ ? call_.optional_input(kPeepholes) : Value(); }

  // The next state, then the output. Past its length, a sequence keeps its state and gives zeros.
  Values step(int64_t direction, const CellWeights& weights, const CellStart& now) const {
    const Cell cell{weights, std::span(functions_).subspan(direction * functions_a_step()), clip_};
    Values next = is_lstm_  ? lstm_step(cell, now.gates, now.state)
                  : is_gru_ ? gru_step(cell, now.gates, now.state[0])
                            : Values{cell.activate(0, now.gates + cell.product(now.state[0]))};
    next.push_back(next[0]);
    for (size_t i = 0; now.running && i < next.size(); ++i)
      next[i] = select(now.running, next[i], i < states() ? now.state[i] : scalar_like(next[i], 0));
    return next;
  }

  // For each direction, the last states and then the outputs of all steps, which may be null.
  Values results(const Values& by_direction, DType dtype) const {
    Values results;
    for (size_t output = 0; output <= states(); ++output) {
      Values parts;
      for (size_t i = output == 0 ? states() : output - 1; i < by_direction.size();
           i += states() + 1)
        parts.push_back(by_direction[i]);
      results.emplace_back();
      if (!parts[0]) continue;
      const Value whole = stack(parts, -3);
      results.back() = cast(batch_first_ ? move_axis(whole, -2, 0) : whole, dtype);
    }
    return results;
  }

private:
  struct Cell {
    CellWeights weights;
    std::span<const GateFunction> functions;
    double clip;

    Value gate(Value all, int64_t index, int64_t count = 1) const {
      const int64_t hidden = weights.recurrence.extent(0).pin();
      return slice_axis(all, -1, index * hidden, count * hidden);
    }
    Value product(Value hidden) const { return apply("MatMul", hidden, weights.recurrence); }
    Value function(size_t index, Value x) const {
      const GateFunction& chosen = functions[index];
      return chosen.apply(x, chosen.alpha.value_or(0), chosen.beta.value_or(0));
    }
    Value activate(size_t index, Value x) const {
      return function(index, clip > 0 ? apply("Min", apply("Max", x, -clip), clip) : x);
    }
  };

  int64_t gates() const { return is_lstm_ ? 4 : is_gru_ ? 3 : 1; }
  int64_t functions_a_step() const { return is_lstm_ ? 3 : is_gru_ ? 2 : 1; }
  Value time_first(Value x) const { return batch_first_ ? move_axis(x, 1, 0) : x; }

  int64_t hidden_size(Value recurrence) const {
    expect_rank(recurrence, 3, 3);
    return call_.get_int("hidden_size", recurrence.extent(2).pin());
  }

  // One direction's part of an input, which must have that shape.
  Value part(Value all, size_t input, int64_t direction, const Extents& shape) const {
    Extents whole = shape;
    whole.insert(whole.begin(), directions());
    if (!holds_equal(all.extents(), whole))
      fail("input ", input, " has the shape ", hints_of(all.extents()), ", which does not fit");
    return widened(drop_axis(slice_axis(all, 0, direction, 1), 0));
  }

  // That of the input, and that of the recurrence.
  Values biases(Value given, int64_t direction, int64_t width, Value like) const {
    if (!given) return Values(2, broadcast(scalar_like(like, 0), Shape{width}));
    return split_axis(part(given, kBias, direction, {checked_mul(2, width)}), 0,
                      Ints{width, width});
  }

  Values gru_step(const Cell& cell, Value input, Value old) const {
    const auto recurrent = [&](Value hidden, int64_t first, int64_t count) {
      const Value product =
          apply("MatMul", hidden, cell.gate(cell.weights.recurrence, first, count));
      return product + cell.gate(cell.weights.recurrent_bias, first, count);
    };
    const Value early = recurrent(old, 0, linear_before_reset_ ? 3 : 2);
    const Value gates = cell.activate(0, cell.gate(input, 0, 2) + cell.gate(early, 0, 2));
    const Value update = cell.gate(gates, 0);
    const Value reset = cell.gate(gates, 1);
    const Value past =
        linear_before_reset_ ? reset * cell.gate(early, 2) : recurrent(reset * old, 2, 1);
    const Value fresh = cell.activate(1, cell.gate(input, 2) + past);
    return {(1 - update) * fresh + update * old};
  }

  // The gates are in the order input, output, forget, cell.
  Values lstm_step(const Cell& cell, Value input, const Values& state) const {
    const Value all = input + cell.product(state[0]);
    const Value peepholes = cell.weights.peepholes;
    const auto opening = [&](int64_t index, Value memory) {
      const Value sum = cell.gate(all, index);
      return cell.activate(0, peepholes ? sum + cell.gate(peepholes, index) * memory : sum);
    };
    const Value admitted = opening(0, state[1]);
    const Value kept = (couples_gates_ ? 1 - admitted : opening(2, state[1])) * state[1];
    const Value memory = kept + admitted * cell.activate(1, cell.gate(all, 3));
    const Value shown = opening(1, memory);
    return {shown * cell.function(2, memory), memory};
  }

  Call& call_;
  bool is_lstm_;
  bool is_gru_;
  std::string_view direction_;
  bool batch_first_;
  double clip_;
  bool linear_before_reset_;
  bool couples_gates_;
  std::vector<GateFunction> functions_;
};

// The last states, and the outputs of all steps.
Values unroll_direction(Call& call, const RecurrentLayer& layer, int64_t direction) {
  CellStart start = layer.start(direction);
  const CellWeights weights = layer.weights(direction, call.input(kRecurrence),
                                            call.optional_input(kBias), layer.peepholes());
  const int64_t steps = start.gates.extent(0).pin();
  if (steps == 0 || steps > kMostTimeSteps)
    fail("in one graph it can be unrolled over 1 to ", kMostTimeSteps, " steps, not ", steps,
         "; a session runs any number");
  Values history(steps);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t time = layer.is_reversed(direction) ? steps - 1 - i : i;
    const auto row = [&](Value all) {
      return all ? drop_axis(slice_axis(all, 0, time, 1), 0) : all;
    };
    start.state =
        layer.step(direction, weights, {row(start.gates), row(start.running), start.state});
    history[time] = start.state.back();
    start.state.pop_back();
  }
  start.state.push_back(stack(history, 0));
  return start.state;
}

Results unrolled_layer(Call& call) {
  const RecurrentLayer layer(call);
  Values all;
  for (int64_t direction = 0; direction < layer.directions(); ++direction)
    std::ranges::copy(unroll_direction(call, layer, direction), std::back_inserter(all));
  return layer.results(all, call.input(0).dtype());
}

Values inputs_from(Call& call, size_t first) {
  Values values;
  for (size_t i = first; i < call.input_count(); ++i) values.push_back(call.optional_input(i));
  return values;
}

}  // namespace

Results recurrent_weights(Call& call) {
  const CellWeights weights =
      RecurrentLayer(call).weights(call.get_int(kDirectionOfStage), call.input(0),
                                   call.optional_input(1), call.optional_input(2));
  return Values{weights.recurrence, weights.recurrent_bias, weights.peepholes};
}

Results recurrent_start(Call& call) {
  const RecurrentLayer layer(call);
  CellStart start = layer.start(call.get_int(kDirectionOfStage));
  layer.peepholes();
  start.state.insert(start.state.begin(), {start.gates, start.running});
  return start.state;
}

Results recurrent_step(Call& call) {
  const CellWeights weights{call.input(0), call.optional_input(1), call.optional_input(2)};
  return RecurrentLayer(call).step(call.get_int(kDirectionOfStage), weights,
                                   {call.input(3), call.optional_input(4), inputs_from(call, 5)});
}

Results recurrent_results(Call& call) {
  return RecurrentLayer(call).results(inputs_from(call, 1), call.input(0).dtype());
}

Family recurrent_family() {
  constexpr const char* kNotes = "A session compiles one step. One graph unrolls up to 8,192.";
  return {"Recurrent layers",
          {
              {"GRU", 7, unrolled_layer, kNotes},
              {"LSTM", 7, unrolled_layer, kNotes},
              {"RNN", 7, unrolled_layer, kNotes},
          }};
}

}  // namespace fusewright::onnx
