#include "lowering/build/phases.hpp"

#include "lowering/build/moves.hpp"

namespace fusewright::lowering {
namespace {

// Neighbouring phases of one axis that have the same number of taps.
struct Run {
  int64_t first;
  int64_t phases;
  int64_t taps;
};

class Phases {
public:
  Phases(Node convolution, const Values& operands, const ConvolutionRewriter& rewrite)
      : attrs_(convolution.attrs()),
        x_(operands[0]),
        w_(operands[1]),
        rewrite_(rewrite),
        result_(convolution.output().extents()),
        kernel_(w_.shape()),
        spreads_(attrs_.get_ints("input_dilations")) {
    const Extents low = attrs_.get_extents("low");
    for (size_t axis = 0; axis < spreads_.size(); ++axis) {
      const int64_t spread = spreads_[axis];
      // Where the result starts among all that any pixel has a part in.
      const Extent start = spread == 1 ? 0 : kernel_[2 + axis] - 1 - low[axis];
      first_steps_.push_back(floor_div(start, spread));
      skipped_.push_back(start - first_steps_[axis] * spread);
      steps_.push_back(floor_div(skipped_[axis] + result_[2 + axis] - 1, spread) + 1);
    }
  }

  Value result(Marks& marks) {
    const Value phases = all_runs();
    Extents whole{result_[0]};
    for (size_t axis = 0; axis < steps_.size(); ++axis)
      whole.push_back(steps_[axis] * spreads_[axis]);
    whole.push_back(result_[1]);
    const Value image = reshape(phases, whole);
    const auto wanted =
        joined<Extents>({{result_[0]}, {result_.begin() + 2, result_.end()}, {result_[1]}});
    // A product's epilogue interleaves the phases for nothing, which spares readers a division.
    if (!phases.producer("Concat")) marks.stored.insert(*image.producer());
    if (whole == wanted) return image;
    return x_.graph().add("Slice", {image},
                          {{"starts", joined<Extents>({{0}, skipped_, {0}})}, {"shape", wanted}});
  }

private:
  // [N, steps, phases, steps, phases..., channels], for all phases of the axes without a run yet.
  Value all_runs() {
    const size_t axis = runs_.size();
    if (axis == spreads_.size()) return one_convolution();
    const int64_t spread = spreads_[axis];
    const int64_t taps = kernel_[2 + axis] / spread;
    const int64_t longer = kernel_[2 + axis] % spread;
    Values pieces;
    for (const Run run : {Run{0, longer, taps + 1}, Run{longer, spread - longer, taps}}) {
      if (run.phases == 0) continue;
      runs_.push_back(run);
      pieces.push_back(all_runs());
      runs_.pop_back();
    }
    if (pieces.size() == 1) return pieces[0];
    return x_.graph().add("Concat", pieces, {{"axis", static_cast<int64_t>(2 + 2 * axis)}});
  }

  // [groups * phases... * outputs, inputs, taps...], by views alone.
  Value weights_of_runs(const Extents& phases, int64_t groups) const {
    const auto rank = std::ssize(spreads_);
    Extents starts(2);
    Extents shape{kernel_[0], kernel_[1]};
    Extents taps;
    Extents last_phases;
    for (int64_t axis = 0; axis < rank; ++axis) {
      const Run& run = runs_[axis];
      const int64_t reach = spreads_[axis] * (run.taps - 1) + run.phases;
      starts.emplace_back(kernel_[2 + axis] - run.first - reach);
      shape.emplace_back(reach);
      taps.emplace_back(run.taps);
      last_phases.emplace_back(run.phases - 1);
    }
    const Graph graph = x_.graph();
    Value w = graph.add("Slice", {w_}, {{"starts", starts}, {"shape", shape}});
    w = graph.add("Window", {w}, {{"sizes", phases}, {"strides", spreads_}});
    w = graph.add("Slice", {w},
                  {{"starts", joined<Extents>({Extents(2 + rank), last_phases})},
                   {"steps", joined({Ints(2 + rank, 1), Ints(rank, -1)})},
                   {"shape", w.extents()}});
    w = reshape(w, joined<Extents>({{groups, kernel_[0] / groups, kernel_[1]}, taps, phases}));
    w = transpose(w,
                  joined({{0}, axes_between(3 + rank, 3 + 2 * rank), axes_between(1, 3 + rank)}));
    return reshape(w, joined<Extents>({{product_of(phases) * kernel_[0], kernel_[1]}, taps}));
  }

  Value one_convolution() const {
    const auto rank = std::ssize(spreads_);
    const int64_t groups = attrs_.get_int("groups");
    Extents low = attrs_.get_extents("low");
    Extents high = attrs_.get_extents("high");
    Ints dilations = attrs_.get_ints("dilations");
    Extents phases;
    Extents shape{result_[0]};
    Ints order{0};
    bool has_taps = true;
    for (int64_t axis = 0; axis < rank; ++axis) {
      phases.emplace_back(runs_[axis].phases);
      shape.insert(shape.end(), {steps_[axis], phases[axis]});
      order.insert(order.end(), {1 + axis, 2 + rank + axis});
      has_taps &= runs_[axis].taps > 0;
      if (spreads_[axis] == 1) continue;
      low[axis] = runs_[axis].taps - 1 - first_steps_[axis];
      high[axis] = first_steps_[axis] + steps_[axis] - x_.extent(2 + axis);
      dilations[axis] = 1;
    }
    shape.push_back(result_[1]);
    if (!has_taps) return zeros(x_.graph(), {x_.dtype(), shape});

    const Node plain = x_.graph().add_node("Conv", {x_, weights_of_runs(phases, groups)},
                                           {{"strides", attrs_.get_ints("strides")},
                                            {"dilations", dilations},
                                            {"low", low},
                                            {"high", high},
                                            {"groups", groups}});
    const Value y =
        reshape(channels_last(rewrite_(plain)),
                joined<Extents>({{result_[0]}, steps_, {groups}, phases, {kernel_[0] / groups}}));
    return reshape(transpose(y, joined({order, {1 + rank, 2 + 2 * rank}})), shape);
  }

  AttrsView attrs_;
  Value x_;
  Value w_;
  const ConvolutionRewriter& rewrite_;
  Extents result_;
  Shape kernel_;  // The shape of the weights.
  // The rest are by spatial axis. A step is one result of each phase.
  Ints spreads_;
  Extents first_steps_;
  Extents skipped_;  // The results of the first step that are cropped.
  Extents steps_;
  std::vector<Run> runs_;
};

}  // namespace

bool has_phases(Node convolution) {
  const AttrsView attrs = convolution.attrs();
  const Ints spreads = attrs.get_ints("input_dilations");
  const Ints strides = attrs.get_ints("strides");
  const Ints dilations = attrs.get_ints("dilations");
  bool is_spread = false;
  for (size_t axis = 0; axis < spreads.size(); ++axis) {
    if (spreads[axis] == 1) continue;
    if (strides[axis] != 1 || dilations[axis] != 1) return false;
    is_spread = true;
  }
  for (const Value value : {convolution.input(0), convolution.input(1), convolution.output()}) {
    if (product_of(value.extents()) == 0) return false;
  }
  return is_spread;
}

Value convolve_by_phases(Node convolution, const Values& operands, Marks& marks,
                         const ConvolutionRewriter& rewrite) {
  return Phases(convolution, operands, rewrite).result(marks);
}

}  // namespace fusewright::lowering
