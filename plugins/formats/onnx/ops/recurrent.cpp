#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

constexpr int64_t kMostTimeSteps = 8192;

// One direction of a recurrent layer.
struct Cell {
  Value recurrence;      // [hidden, gates * hidden]
  Value recurrent_bias;  // [gates * hidden], for a GRU; the others add it to the input's share.
  Value peepholes;       // [3 * hidden], or null.
  std::vector<std::string> activations;
  double clip = 0;
  bool linear_before_reset = false;

  int64_t hidden() const { return recurrence.dims()[0]; }
  Value gate(Value all, int64_t index, int64_t count = 1) const {
    return slice_axis(all, -1, index * hidden(), count * hidden());
  }
  Value function(size_t index, Value x) const {
    return apply(activations[index] == "Relu" ? "ReLU" : activations[index].c_str(), x);
  }
  Value activate(size_t index, Value x) const {
    return function(index, clip > 0 ? apply("Min", apply("Max", x, -clip), clip) : x);
  }
};

// `input` is the input's share of all gates. A state is the hidden value, then any others.
Values rnn_step(const Cell& cell, Value input, const Values& state) {
  return {cell.activate(0, input + apply("MatMul", state[0], cell.recurrence))};
}

Values gru_step(const Cell& cell, Value input, const Values& state) {
  const auto recurrent = [&](Value hidden, int64_t first, int64_t count) {
    const Value product = apply("MatMul", hidden, cell.gate(cell.recurrence, first, count));
    return product + cell.gate(cell.recurrent_bias, first, count);
  };
  const Value early = recurrent(state[0], 0, cell.linear_before_reset ? 3 : 2);
  const Value gates = cell.activate(0, cell.gate(input, 0, 2) + cell.gate(early, 0, 2));
  const Value update = cell.gate(gates, 0);
  const Value reset = cell.gate(gates, 1);
  const Value past =
      cell.linear_before_reset ? reset * cell.gate(early, 2) : recurrent(reset * state[0], 2, 1);
  const Value fresh = cell.activate(1, cell.gate(input, 2) + past);
  return {(1 - update) * fresh + update * state[0]};
}

// The gates are in the order input, output, forget, cell.
Values lstm_step(const Cell& cell, Value input, const Values& state) {
  const Value all = input + apply("MatMul", state[0], cell.recurrence);
  const auto opening = [&](int64_t index, Value memory) {
    const Value sum = cell.gate(all, index);
    return cell.activate(0, cell.peepholes ? sum + cell.gate(cell.peepholes, index) * memory : sum);
  };
  const Value kept = opening(2, state[1]) * state[1];
  const Value admitted = opening(0, state[1]);
  const Value memory = kept + admitted * cell.activate(1, cell.gate(all, 3));
  const Value shown = opening(1, memory);
  return {shown * cell.function(2, memory), memory};
}

struct CellKind {
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
  Values (*step)(const Cell& cell, Value input, const Values& state);
};

class RecurrentLayer {
public:
  RecurrentLayer(Call& call, CellKind kind)
      : call_(call),
        kind_(std::move(kind)),
        direction_(call.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        batch_first_(call.flag("layout")) {
    expect_rank(call.input(0), 3, 3);
    expect_rank(call.input(2), 3, 3);
    x_ = time_first(widened(call.float_input(0)));
    hidden_ = call.get_int("hidden_size", call.input(2).dims()[2]);
    if (x_.dims()[0] == 0 || x_.dims()[0] > kMostTimeSteps)
      fail("it can be unrolled over 1 to ", kMostTimeSteps, " steps, not ", x_.dims()[0]);
  }

  // All hidden values, then each final state.
  Values results() {
    std::vector<Values> by_output(1 + kind_.states);
    for (int64_t direction = 0; direction < directions_; ++direction) {
      const Values outputs = unroll(direction);
      for (size_t i = 0; i < outputs.size(); ++i) by_output[i].push_back(outputs[i]);
    }
    Values results;
    for (const Values& parts : by_output) {
      const Value whole = stack(parts, -3);
      results.push_back(
          cast(batch_first_ ? move_axis(whole, -2, 0) : whole, call_.input(0).dtype()));
    }
    return results;
  }

private:
  Value time_first(Value x) const { return batch_first_ ? move_axis(x, 1, 0) : x; }

  // One direction's part of an input, which must have that shape. Zeros if it is left out.
  Value part(size_t index, int64_t direction, const Shape& shape, bool is_state = false) const {
    if (index > 2 && !call_.item(index)) return broadcast(scalar_like(x_, 0), shape);
    const Value all = is_state ? time_first(call_.input(index)) : call_.input(index);
    if (all.shape() != joined(Shape{directions_}, shape))
      fail("input ", index, " has the shape ", call_.input(index).shape(), ", which does not fit");
    return widened(drop_axis(slice_axis(all, 0, direction, 1), 0));
  }

  std::vector<std::string> activations(int64_t direction) const {
    if (!call_.has("activations")) return kind_.activations;
    const std::vector<std::string> names = call_.get_strings("activations");
    const int64_t count = std::ssize(kind_.activations);
    if (std::ssize(names) < count * directions_)
      expect_count(names.size(), count * directions_, "activations");
    for (const std::string& name : names)
      if (name != "Sigmoid" && name != "Tanh" && name != "Relu")
        fail("the activation '", name, "' is not supported");
    return {names.begin() + direction * count, names.begin() + (direction + 1) * count};
  }

  Values unroll(int64_t direction) {
    const int64_t steps = x_.dims()[0];
    const int64_t width = checked_mul(kind_.gates, hidden_);
    Cell cell;
    cell.recurrence = transpose(part(2, direction, {width, hidden_}), {1, 0});
    const Values biases = split_axis(part(3, direction, {2 * width}), 0, {width, width});
    cell.recurrent_bias = biases[1];
    if (kind_.states == 2 && call_.item(7)) cell.peepholes = part(7, direction, {3 * hidden_});
    cell.activations = activations(direction);
    cell.clip = call_.get_float("clip", 0);
    cell.linear_before_reset = call_.flag("linear_before_reset");

    const Value weights = transpose(part(1, direction, {width, x_.dims()[2]}), {1, 0});
    const Value bias = kind_.step == gru_step ? biases[0] : biases[0] + biases[1];
    const Value inputs = apply("MatMul", x_, weights) + bias;
    const Value lengths = call_.item(4) ? reshape(call_.input(4), {x_.dims()[1], 1}) : Value();
    Values state;
    for (size_t i = 0; i < kind_.states; ++i)
      state.push_back(part(5 + i, direction, {x_.dims()[1], hidden_}, true));

    Values history(steps);
    for (int64_t i = 0; i < steps; ++i) {
      const int64_t time = direction == 1 || direction_ == "reverse" ? steps - 1 - i : i;
      Values next = kind_.step(cell, drop_axis(slice_axis(inputs, 0, time, 1), 0), state);
      history[time] = next[0];
      if (lengths) {  // Past its length, a sequence keeps its state and gives zeros.
        const Value running = apply("Less", static_cast<double>(time), lengths);
        history[time] = select(running, next[0], scalar_like(x_, 0));
        for (size_t k = 0; k < next.size(); ++k) next[k] = select(running, next[k], state[k]);
      }
      state = next;
    }
    state.insert(state.begin(), stack(history, 0));
    return state;
  }

  Call& call_;
  CellKind kind_;
  std::string_view direction_;
  int64_t directions_;
  bool batch_first_;
  Value x_;
  int64_t hidden_ = 0;
};

Results rnn(Call& call) { return RecurrentLayer(call, {1, 1, {"Tanh"}, rnn_step}).results(); }

Results gru(Call& call) {
  return RecurrentLayer(call, {3, 1, {"Sigmoid", "Tanh"}, gru_step}).results();
}

Results lstm(Call& call) {
  if (call.flag("input_forget")) fail("coupled input and forget gates are not supported");
  return RecurrentLayer(call, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step}).results();
}

}  // namespace

Family recurrent_family() {
  constexpr const char* kNotes = "Unrolled, up to 8,192 steps. Activations: Sigmoid, Tanh, Relu.";
  return {"Recurrent layers",
          {
              {"GRU", 7, gru, kNotes},
              {"LSTM", 7, lstm, kNotes},
              {"RNN", 7, rnn, kNotes},
          }};
}

}  // namespace fusewright::onnx
