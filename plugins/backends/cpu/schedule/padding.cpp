#include "schedule/padding.hpp"

#include <cmath>

#include "schedule/intervals.hpp"
#include "schedule/kernel.hpp"

namespace fusewright::cpu {
namespace {

bool is_positive_zero(Value fill) {
  const Tensor number = fill.constant();
  return number && number.get_float(0) == 0 && !std::signbit(number.get_float(0));
}

}  // namespace

bool reads_through_padding(Node product) {
  const Value left = product.input(0);
  const std::optional<Node> pad = behind_views(left).producer("Pad");
  if (!pad || left.dtype() != DType::Float32 || !is_positive_zero(pad->input(1))) return false;
  // The views are those of a convolution without groups or cropping.
  bool has_window = false;
  for (Value x = left; x != pad->output(); x = x.producer()->input(0)) {
    if (x.producer("Slice")) return false;
    has_window |= x.producer("Window").has_value();
  }
  const std::optional<Node> last = pad->input(0).producer("Transpose");
  const std::optional<Node> first = last ? last->input(0).producer("Transpose") : std::nullopt;
  // An image that this kernel computes needs a pass anyway, and that can pad it.
  return has_window && first && !first->input(0).producer() && left.rank() == 3 &&
         left.extent(0) == 1 && first->attrs().get_ints("perm")[1] == first->output().rank() - 1 &&
         pad->output().extent(-1) == first->input(0).extent(-1) &&
         pad->output().extent(-1).number().value_or(0) >= min_channels_read_in_place;
}

const Expr& left_load(const Stage& stage) {
  const Expr& left = stage.body[stage.product()->left.value];
  return left.op == Op::Select ? stage.body[left.operands[1]] : left;
}

void guard_left(Stage& stage) {
  Product& product = *stage.product();
  Body& body = stage.body;
  if (body[product.left.value].op != Op::Select) return;
  const Expr load = left_load(stage);
  const ExprId guard = body[product.left.value].operands[0];
  product.left.value = product.left.narrow = body.load(load.buffer, load.dtype, load.index, guard);
  stage.find_live();
  if (product.k.size() < 2) return;
  // 0 <= tap < taps says the same as 0 <= channels * tap + channel < channels * taps.
  const AtomId channel = product.k.back();
  const AtomId tap = product.k.end()[-2];
  for (const ExprId id : body.reach({guard}, {}).exprs) {
    Expr& test = body[id];
    for (const ExprId part : test.operands) test.vars |= body[part].vars;
    if (test.kind != Expr::Kind::Within || test.index.scale_of(tap) != 1 ||
        load.index.scale_of(tap) != stage.extent(channel)) {
      continue;
    }
    test.index = test.index * stage.extent(channel) + AffineExpr::of(channel);
    test.bound *= stage.extent(channel);
    test.vars |= body.space[channel].vars;
  }
}

}  // namespace fusewright::cpu
