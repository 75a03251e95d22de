#include "schedule/direct_convolution.hpp"

#include <algorithm>

#include "lowering/build/moves.hpp"
#include "schedule/tuning.hpp"

namespace fusewright::cpu {
namespace {

// The elements of a value that only moves or converts a constant; or null. A price needs no
// numbers.
Tensor moved_constant(Value value, bool for_price) {
  if (const Tensor tensor = value.constant()) return tensor;
  const std::optional<Node> node = value.producer();
  if (!node || node->input_count() != 1 ||
      (node->op_class() != OpClass::Movement && node->op() != "Cast") ||
      !all_numbers(value.extents())) {
    return {};
  }
  const Tensor source = moved_constant(node->input(0), for_price);
  if (!source) return {};
  if (node->op() == "Reshape") return source.view(value.type());
  return for_price ? Tensor(value.type()) : node->evaluate({source})[0];
}

// As when a transformer's tokens become an image.
bool regroups_pixels(Node reshape) {
  const Extents from = reshape.input(0).extents();
  const Extents to = reshape.output().extents();
  return std::min(from.size(), to.size()) >= 3 && from[0] == to[0] && from[1] == to[1];
}

class DirectConvolution {
public:
  DirectConvolution(Node node, const Values& operands, Marks& marks, const KernelOptions& options)
      : attrs_(node.attrs()),
        x_(operands[0]),
        w_(operands[1]),
        marks_(marks),
        options_(options),
        result_(node.output().extents()),
        pixels_(result_.begin() + 2, result_.end()),
        taps_(w_.dims().begin() + 2, w_.dims().end()),
        rank_(std::ssize(taps_)),
        groups_(attrs_.get_int("groups")),
        inputs_(w_.dims()[1]),
        outputs_(w_.dims()[0] / groups_) {}

  std::optional<Value> result() {
    if (!beats_product()) return std::nullopt;
    const int64_t lanes = options_.hardware.vector_bytes / 4;
    const bool is_planar = lies_by_planes(x_) || x_.extent(1) == 1;
    const int64_t across = across_channels();
    const bool has_rows = attrs_.get_ints("strides").back() <= 2 &&
                          typical(pixels_.back()) >= std::min(lanes * 3 / 4, 2 * across);
    const bool rows_win = is_planar ? outputs_ < lanes : across < lanes / 4;
    return has_rows && rows_win ? along_rows() : channels_first(with_channels_last(is_planar));
  }

private:
  bool beats_product() const {
    if (inputs_ == 1 && groups_ > 1) return true;
    if (!is_float(x_.dtype())) return false;
    const bool has_window = product_of(taps_) != 1;
    if (outputs_ < min_product_columns) return true;
    if (groups_ > 1) return has_window && inputs_ <= max_direct_group_inputs;
    // For so few results, a product's padded copy of the image would cost as much as the sums.
    if (outputs_ <= options_.hardware.vector_bytes / 4 && can_guard_scalars() &&
        attrs_.get_extents("low") != Extents(rank_)) {
      return true;
    }
    const int64_t run =
        inputs_ * (attrs_.get_ints("dilations").back() == 1 ? taps_.back().pin() : 1);
    return has_window && run < min_product_run && inputs_ <= max_direct_group_inputs / 2;
  }

  // A jam along rows of a fixed length proves most of its guards.
  bool can_guard_scalars() const {
    return rank_ == 2 && inputs_ <= max_guarded_inputs && !lies_by_planes(x_) &&
           !is_symbolic(pixels_.back()) && taps_.back() == 3 &&
           attrs_.get_ints("dilations").back() == 1;
  }

  bool groups_go_last() const { return inputs_ == 1 && groups_ > outputs_; }
  bool inputs_go_last() const { return outputs_ < min_product_columns && inputs_ > outputs_; }
  // The length of the loop that vectors would run along, with the channels last.
  int64_t across_channels() const {
    if (groups_go_last()) return groups_;
    return inputs_go_last() ? inputs_ : outputs_;
  }

  Value stored(Value value) const {
    if (value.producer()) marks_.stored.insert(*value.producer());
    return value;
  }

  // Pixels that are a large power of two apart would share few sets of the L1 cache.
  Value copied(Value image) const {
    const int64_t bytes = bytes_of(image.dtype());
    if (groups_ * inputs_ * bytes % crowding_stride != 0) return stored(image);
    Extents spare(image.rank());
    spare.back() = cache_line / bytes;
    const Value wider = x_.graph().add("Pad", {image, scalar_like(image, 0)},
                                       {{"low", Extents(image.rank())}, {"high", spare}});
    return x_.graph().add("Slice", {stored(wider)},
                          {{"starts", Extents(image.rank())}, {"shape", image.extents()}});
  }

  // [N, C, pixels..., taps...]
  Value windows(Value padded) const {
    return x_.graph().add("Window", {padded},
                          {{"sizes", taps_},
                           {"strides", attrs_.get_ints("strides")},
                           {"dilations", attrs_.get_ints("dilations")}});
  }

  bool is_padded(Value padded) const { return padded.extents() != x_.extents(); }

  Value sum_of_products(Value a, Value b, int64_t axes) const {
    const Value terms = a * b;
    const Value sum = reduce("sum", terms, axes_between(terms.rank() - axes, terms.rank()), false);
    marks_.sums_of_products.insert(*sum.producer());
    return stored(sum);
  }

  // Weights are read many times, so they are laid out beforehand.
  Value laid_out(Value weights) const {
    const Tensor tensor = moved_constant(weights, options_.for_price);
    return tensor ? x_.graph().constant(tensor) : stored(weights);
  }

  // The terms are [N, groups, outputs, pixels..., inputs, taps...].
  Value along_rows() const {
    Value padded = channels_first(padded_input(widened(x_), attrs_));
    // A copy with its zeros costs less than a mask on each load.
    if (is_padded(padded) || !lies_by_planes(x_)) stored(padded);
    Value x = reshape(windows(padded),
                      joined<Extents>({{result_[0], groups_, 1, inputs_}, pixels_, taps_}));
    x = transpose(
        x,
        joined(
            {{0, 1, 2}, axes_between(4, 4 + rank_), {3}, axes_between(4 + rank_, 4 + 2 * rank_)}));
    const Value w = reshape(
        widened(w_), joined<Extents>({{groups_, outputs_}, Extents(rank_, 1), {inputs_}, taps_}));
    return cast(reshape(sum_of_products(x, w, 1 + rank_), result_), x_.dtype());
  }

  // The terms are [N, pixels..., groups, outputs, inputs, taps...], or have the outputs before the
  // groups.
  Value with_channels_last(bool is_planar) const {
    Value padded = padded_input(widened(x_), attrs_);
    const bool reads_vectors = groups_go_last() || inputs_go_last();
    // A guard on each scalar would cost as much as its multiply-add.
    const bool has_zeros = is_padded(channels_first(padded));
    if (is_planar ? reads_vectors : !reads_vectors && has_zeros && !can_guard_scalars())
      padded = copied(padded);
    padded = channels_first(padded);
    if (is_planar && !reads_vectors && has_zeros) stored(padded);

    const Ints channels = groups_go_last() ? Ints{2, 1, 3} : Ints{1, 2, 3};
    Value x = reshape(windows(padded),
                      joined<Extents>({{result_[0], groups_, 1, inputs_}, pixels_, taps_}));
    x = transpose(
        x,
        joined(
            {{0}, axes_between(4, 4 + rank_), channels, axes_between(4 + rank_, 4 + 2 * rank_)}));
    Value w = weights_for_channels_last(is_planar);
    // Neighbouring inputs share a cache line, which the next pixels' lines may push out.
    if (!is_planar) {
      x = with_inputs_last(x);
      w = with_inputs_last(w);
    }
    Value sums = sum_of_products(x, w, 1 + rank_);
    if (groups_go_last())
      sums = transpose(sums, joined({axes_between(0, 1 + rank_), {2 + rank_, 1 + rank_}}));
    return cast(reshape(sums, joined<Extents>({{result_[0]}, pixels_, {result_[1]}})), x_.dtype());
  }

  Value with_inputs_last(Value terms) const {
    const int64_t inputs = terms.rank() - rank_ - 1;
    return transpose(
        terms, joined({axes_between(0, inputs), axes_between(inputs + 1, terms.rank()), {inputs}}));
  }

  // A view, with the axes of the terms, of weights that are contiguous along the vectors.
  Value weights_for_channels_last(bool is_planar) const {
    const Value w = reshape(widened(w_), Extents{groups_, outputs_, inputs_, product_of(taps_)});
    Ints order = is_planar ? Ints{0, 2, 3, 1} : Ints{0, 3, 2, 1};
    if (groups_go_last()) order = {1, 2, 3, 0};
    if (inputs_go_last()) order = {0, 1, 3, 2};
    Ints back(4);
    for (int64_t axis = 0; axis < 4; ++axis) back[order[axis]] = axis;
    if (groups_go_last()) std::swap(back[0], back[1]);
    const Value view = transpose(laid_out(transpose(w, order)), back);
    return reshape(view, joined<Extents>({{view.extent(0), view.extent(1), inputs_}, taps_}));
  }

  AttrsView attrs_;
  Value x_;
  Value w_;
  Marks& marks_;
  const KernelOptions& options_;
  Extents result_;
  Extents pixels_;
  Extents taps_;
  int64_t rank_;  // Of the pixels.
  int64_t groups_;
  int64_t inputs_;  // These two are of one group.
  int64_t outputs_;
};

}  // namespace

bool lies_by_planes(Value x) {
  while (const std::optional<Node> node = x.producer()) {
    if (node->op() == "Transpose") return node->attrs().get_ints("perm").back() == x.rank() - 1;
    if (node->input_count() == 0 || (node->op() == "Reshape" && !regroups_pixels(*node))) break;
    x = std::ranges::max(node->inputs(), {},
                         [](Value input) { return product_of(input.extents()).hint(); });
  }
  return true;
}

std::optional<Value> convolve_directly(Node convolution, const Values& operands, Marks& marks,
                                       const KernelOptions& options) {
  for (const Value value : {operands[0], operands[1], convolution.output()}) {
    if (product_of(value.extents()) == 0) return std::nullopt;
  }
  return DirectConvolution(convolution, operands, marks, options).result();
}

}  // namespace fusewright::cpu
