#include "lowering/build/placement.hpp"

#include <algorithm>

namespace fusewright::lowering {
namespace {

using Kind = Operation::Kind;

// A value this cheap is quicker to compute again than to store and load.
constexpr double cheap_cost = 6;
// Reading one more operand from memory takes about as long as this many instructions.
constexpr double stream_cost = 24;
constexpr double min_saving = 2048;
// Bounds the code that reading one value at several indices may add.
constexpr double max_copied_size = 256;
constexpr size_t max_selected_operands = 4;
// So few rows read each key about once, so a converted copy of the keys would gain nothing.
constexpr int64_t max_rows_converting_keys = 8;

// The expression that a value stands for, down to the values in memory.
struct Tree {
  double cost = 0;
  double size = 1;
  // The first value in memory that it reads in full, and whether there is another.
  ValueId stream = none;
  bool several_streams = false;

  bool is_expensive() const { return cost >= cheap_cost || several_streams; }
};

// One index map through which some loop nest reads a value.
struct IndexedUse {
  uint64_t map;
  double evaluations;
  double copies;
};

class Placer {
public:
  Placer(const Dataflow& flow, const std::vector<Advice>& advice, const Rules& rules)
      : flow_(flow), advice_(advice), rules_(rules), places_(flow.size()), trees_(flow.size()) {}

  std::vector<Placement> place() {
    place_outputs();
    for (ValueId value = 0; value < flow_.size(); ++value) place_required(value);
    for (ValueId value = 0; value < flow_.size(); ++value) measure(value);
    place_reused();
    // Storing an operand may have made a value cheap after all.
    for (ValueId value = 0; value < flow_.size(); ++value) {
      measure(value);
      if (places_[value].kind == Placement::Kind::MaterializedForReuse &&
          !trees_[value].is_expensive()) {
        places_[value].kind = Placement::Kind::Inline;
      }
    }
    return std::move(places_);
  }

private:
  bool has_buffer(ValueId value) const {
    return flow_[value].is_in_memory() || places_[value].is_materialized();
  }

  void store(ValueId value) {
    if (!flow_[value].is_in_memory()) places_[value].kind = Placement::Kind::Materialized;
  }

  // A Reshape keeps the order of its elements, so what is behind it can write the output.
  void place_outputs() {
    for (size_t position = 0; position < flow_.outputs.size(); ++position) {
      ValueId value = flow_.outputs[position];
      while (flow_[value].kind == Kind::Reshape && !has_buffer(flow_[value].inputs[0])) {
        value = flow_[value].inputs[0];
      }
      store(value);
      places_[value].output = static_cast<int>(position);
    }
  }

  void place_required(ValueId value) {
    const Operation& op = flow_[value];
    if (op.needs_loops() || op.is_stored || advice_[value] == Advice::Materialize) store(value);
    if (op.kind == Kind::Concat && op.inputs.size() > max_selected_operands) store(value);
    places_[value].may_be_epilogue = advice_[value] != Advice::LeaveEpilogue;
    if (op.kind == Kind::Sort) store(op.inputs[0]);
    if (op.kind == Kind::Dots || op.kind == Kind::Attention) {
      const Extent rows = op.type.shape[op.type.shape.size() - 2];
      const bool converts =
          rules_.keeps_keys_narrow() || (rows.number() && rows.hint() <= max_rows_converting_keys);
      store_operand(op.inputs[1], converts ? OperandReads::ViewsCastsAndPads : OperandReads::Views);
    }
    if (op.kind != Kind::MatMul) return;
    for (size_t slot = 0; slot < 2; ++slot)
      store_operand(op.inputs[slot], rules_.operand_reads(op.node, slot));
  }

  // A product reads each element many times, so it computes next to nothing on the way.
  void store_operand(ValueId value, OperandReads reads) {
    if (reads == OperandReads::Anything) return;
    const auto is_read_through = [&](const Operation& op) {
      const bool is_simple = op.op == Op::Cast || op.kind == Kind::Pad;
      return op.is_view() || (reads == OperandReads::ViewsCastsAndPads && is_simple);
    };
    while (is_read_through(flow_[value]) && !has_buffer(value)) value = flow_[value].inputs[0];
    store(value);
  }

  double terms(ValueId value) const {
    const Operation& op = flow_[value];
    if (op.kind != Kind::ShortReduce || flow_.elements(value) == 0) return 1;
    return flow_.typical_elements(op.inputs[0]) / flow_.typical_elements(value);
  }

  // How many consecutive elements of `value` share one element of its operand.
  int64_t shared_run(ValueId value, ValueId operand) const {
    const Extents& wide = flow_.shape(value);
    const Extents& narrow = flow_.shape(operand);
    if (flow_[value].kind != Kind::Elementwise && flow_[value].kind != Kind::Broadcast) return 1;
    Extent run = 1;
    for (size_t back = 1; back <= wide.size(); ++back) {
      if (back <= narrow.size() && narrow[narrow.size() - back] != 1) break;
      run *= wide[wide.size() - back];
    }
    return std::max<int64_t>(typical(run), 1);
  }

  void measure(ValueId value) {
    const Operation& op = flow_[value];
    Tree tree;
    if (op.kind == Kind::Elementwise) tree.cost = operation_cost(op.op, op.type.dtype);
    if (op.kind == Kind::Gather) tree.cost = 2;
    if (op.kind == Kind::Random) tree.cost = 40;
    if (op.kind == Kind::ShortReduce || op.kind == Kind::Pad || op.kind == Kind::Concat) {
      tree.cost = 1;
    }
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      const ValueId input = op.inputs[slot];
      if (slot > 0 && input == op.inputs[slot - 1]) continue;
      const Tree from = has_buffer(input) ? Tree{.stream = input} : trees_[input];
      tree.cost += from.cost / shared_run(value, input);
      tree.size += from.size;
      if (from.stream == none || flow_.typical_elements(input) < flow_.typical_elements(value))
        continue;
      tree.several_streams |=
          from.several_streams || (tree.stream != none && tree.stream != from.stream);
      tree.stream = from.stream;
    }
    // Shared operands are counted once for each path, so the sums need a ceiling.
    tree.cost = std::min(tree.cost * terms(value), 1000.0);
    tree.size = std::min(tree.size * terms(value), 1000.0);
    trees_[value] = tree;
  }

  void decide(ValueId value, const std::vector<IndexedUse>& uses) {
    double evaluations = 0;
    double copies = 0;
    for (const IndexedUse& use : uses) {
      evaluations += use.evaluations;
      copies += use.copies;
    }
    const Operation& op = flow_[value];
    // What is behind a view is never larger, and is decided in its turn.
    if (op.is_view() || op.inputs.empty()) return;
    const Tree& tree = trees_[value];
    if ((copies - 1) * tree.size > max_copied_size) return store(value);
    const auto elements = flow_.typical_elements(value);
    const double saving =
        (evaluations - elements) * (tree.cost + (tree.several_streams ? stream_cost : 1));
    if (advice_[value] == Advice::Recompute || evaluations < 1.5 * elements) return;
    if (tree.is_expensive() && saving >= min_saving) {
      places_[value] = {.kind = Placement::Kind::MaterializedForReuse, .saving = saving};
    }
  }

  // Goes from the results to the operands, so that each value knows all its uses.
  void place_reused() {
    std::vector<std::vector<IndexedUse>> uses(flow_.size());
    for (ValueId value = flow_.size() - 1; value >= 0; --value) {
      const Operation& op = flow_[value];
      if (!has_buffer(value)) decide(value, uses[value]);
      if (has_buffer(value)) {
        uses[value] = {{mix(0, value), flow_.typical_elements(value), 1}};
      }
      for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
        const ValueId input = op.inputs[slot];
        if (has_buffer(input)) continue;
        for (const IndexedUse& use : uses[value]) {
          const IndexedUse next = through(use, value, slot);
          if (std::ranges::count(uses[input], next.map, &IndexedUse::map) == 0) {
            uses[input].push_back(next);
          }
        }
      }
    }
  }

  IndexedUse through(IndexedUse use, ValueId value, size_t slot) const {
    const Operation& op = flow_[value];
    const ValueId input = op.inputs[slot];
    // Whatever it would save, storing a mask would take memory for each row and key.
    if (op.kind == Kind::Attention) return {mix(mix(use.map, value), slot), 0, 1};
    if (op.needs_loops() || (op.kind == Kind::Concat && has_buffer(value))) {
      const bool shares_loops = op.kind == Kind::Concat && makes_pieces_together(flow_, value);
      return {mix(mix(use.map, value), shares_loops ? 0 : slot), flow_.typical_elements(input), 1};
    }
    if (flow_.elements(input) == 1) return {1, 1, 1};
    if (op.kind == Kind::Elementwise || op.kind == Kind::Reshape || op.kind == Kind::Broadcast) {
      if (flow_.elements(input) == flow_.elements(value)) return use;
      for (const Extent extent : flow_.shape(input)) use.map = mix(use.map, extent.hint());
      use.evaluations /= shared_run(value, input);
      return use;
    }
    return {mix(mix(use.map, value), slot), use.evaluations * terms(value),
            use.copies * terms(value)};
  }

  const Dataflow& flow_;
  const std::vector<Advice>& advice_;
  const Rules& rules_;
  std::vector<Placement> places_;
  std::vector<Tree> trees_;
};

}  // namespace

std::vector<Placement> place_values(const Dataflow& flow, const std::vector<Advice>& advice,
                                    const Rules& rules) {
  return Placer(flow, advice, rules).place();
}

}  // namespace fusewright::lowering
