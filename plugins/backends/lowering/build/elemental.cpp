#include "lowering/build/elemental.hpp"

#include <algorithm>

namespace fusewright::lowering {
namespace {

using Kind = Operation::Kind;

// Constants are passed in memory, so that kernels that differ only in them share code. These
// operators are the exception: they are much cheaper with a known operand.
bool wants_literal(Op op, DType dtype) {
  if (op == Op::Max || op == Op::Min) return true;
  return is_integer(dtype) &&
         (op == Op::Div || op == Op::Rem || op == Op::ShiftLeft || op == Op::ShiftRight);
}

bool is_constant_zero(const Operation& scalar) {
  if (scalar.kind != Kind::Constant) return false;
  const Tensor tensor = scalar.attrs().get_tensor("value");
  const Tensor bytes = tensor.view({DType::UInt8, {tensor.bytes()}});
  return std::ranges::all_of(std::span(bytes.data<uint8_t>(), bytes.elements()),
                             [](uint8_t byte) { return byte == 0; });
}

// x - max(x), as in a softmax.
bool is_less_its_maximum(Value value) {
  const std::optional<Node> difference = value.producer("Sub");
  if (!difference) return false;
  const std::optional<Node> peak = difference->input(1).producer("Reduce");
  return peak && peak->input(0) == difference->input(0) && peak->attrs().get_bool("keep_dims") &&
         peak->attrs().get_string("kind") == "max";
}

}  // namespace

Coordinates broadcast_coordinates(const Coordinates& at, std::span<const Extent> operand) {
  Coordinates result(at.end() - static_cast<int64_t>(operand.size()), at.end());
  for (size_t axis = 0; axis < operand.size(); ++axis) {
    if (operand[axis] == 1) result[axis] = {};
  }
  return result;
}

ExprId ElementalBuilder::read(ValueId value, const Coordinates& at, int part) {
  return read(value, place(at, none), part);
}

ExprId ElementalBuilder::compute(ValueId value, const Coordinates& at, int part) {
  return compute(value, place(at, none), part);
}

ElementalBuilder::PlaceId ElementalBuilder::place(Coordinates at, ExprId guard) {
  uint64_t hash = mix(at.size(), guard);
  for (const AffineExpr& index : at) hash = mix(hash, index);
  const auto [first, last] = places_by_hash_.equal_range(hash);
  for (auto same = first; same != last; ++same) {
    if (places_[same->second].guard == guard && places_[same->second].at == at) return same->second;
  }
  places_.push_back({std::move(at), guard});
  return places_by_hash_.emplace(hash, static_cast<PlaceId>(places_.size() - 1))->second;
}

ExprId ElementalBuilder::read(ValueId value, PlaceId where, int part) {
  if (const auto found = forwarded_.find(value); found != forwarded_.end()) return found->second;
  const uint64_t key = static_cast<uint64_t>(where) << 32 | (value * 2 + part);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  if (buffers_[value] == none) return known_[key] = compute(value, where, part);

  const SymbolicType& type = flow_[value].type;
  const AffineExpr offset = body_.space.flatten(places_[where].at, type.shape);
  const Range range = body_.space.range(offset);
  const bool is_safe =
      surely_at_most(0, range.low) && surely_below(range.high, flow_.elements(value));
  return known_[key] = body_.load(buffers_[value], part_type(type.dtype),
                                  offset * part_count(type.dtype) + part,
                                  is_safe ? none : places_[where].guard);
}

ExprId ElementalBuilder::compute(ValueId value, PlaceId where, int part) {
  const Operation& op = flow_[value];
  if (op.is_view()) return read(op.inputs[0], behind_view(value, where), part);
  switch (op.kind) {
    case Kind::Elementwise: return elementwise(value, where, part);
    case Kind::Pad: return pad(value, where, part);
    case Kind::Concat: return concat(value, where, part);
    case Kind::Gather: return gather(value, where, part);
    case Kind::ShortReduce: return short_reduce(value, where);
    default: return source(value, where);
  }
}

ElementalBuilder::PlaceId ElementalBuilder::broadcast_from(ValueId value, ValueId operand,
                                                           PlaceId where) {
  if (flow_.shape(operand) == flow_.shape(value)) return where;
  const ExprId guard = flow_.elements(operand) == 1 ? none : places_[where].guard;
  return place(broadcast_coordinates(places_[where].at, flow_.shape(operand)), guard);
}

ElementalBuilder::PlaceId ElementalBuilder::behind_view(ValueId value, PlaceId where) {
  const Operation& op = flow_[value];
  if (op.kind == Kind::Broadcast) return broadcast_from(value, op.inputs[0], where);
  const Coordinates& at = places_[where].at;
  const Extents& shape = flow_.shape(op.inputs[0]);
  Coordinates from(shape.size());
  if (op.kind == Kind::Reshape) {
    from = body_.space.reshape(at, op.type.shape, shape);
  } else if (op.kind == Kind::Transpose) {
    const Ints perm = op.attrs().get_ints("perm");
    for (size_t axis = 0; axis < perm.size(); ++axis) from[perm[axis]] = at[axis];
  } else if (op.kind == Kind::Slice) {
    const Extents starts = op.attrs().get_extents("starts");
    const Ints steps = op.attrs().get_ints("steps");
    for (size_t axis = 0; axis < from.size(); ++axis) {
      from[axis] = at[axis] * (op.type.shape[axis] == 1 ? 0 : steps[axis]) + starts[axis];
    }
  } else {
    const Ints strides = op.attrs().get_ints("strides");
    const Ints dilations = op.attrs().get_ints("dilations");
    const size_t leading = from.size() - strides.size();
    std::copy_n(at.begin(), leading, from.begin());
    for (size_t i = 0; i < strides.size(); ++i) {
      from[leading + i] = at[leading + i] * strides[i] + at[from.size() + i] * dilations[i];
    }
  }
  return place(std::move(from), places_[where].guard);
}

ExprId ElementalBuilder::source(ValueId value, PlaceId where) {
  const Operation& op = flow_[value];
  const Coordinates& at = places_[where].at;
  if (op.kind == Kind::Clean) return body_.literal(part_type(op.type.dtype), 0);
  if (op.kind == Kind::Extent) return body_.position({op.attrs().get_extent("value")});
  if (op.kind == Kind::Iota) {
    return body_.cast(body_.position(at[op.attrs().get_int("axis")]), op.type.dtype);
  }
  const ExprId step =
      op.inputs.empty() ? body_.integer(DType::Int64, 0) : read(op.inputs[0], Coordinates());
  return body_.add({.kind = Expr::Kind::Random,
                    .dtype = op.type.dtype,
                    .operands = {step, body_.position(body_.space.flatten(at, op.type.shape))},
                    .number = op.attrs().get_int("seed")});
}

ExprId ElementalBuilder::elementwise(ValueId value, PlaceId where, int part) {
  const Operation& op = flow_[value];
  const Op name = op.op;
  const auto operand = [&](size_t slot, int of_part) {
    const ValueId input = op.inputs[slot];
    const DType dtype = flow_[input].type.dtype;
    if (flow_[input].kind == Kind::Constant && flow_.elements(input) == 1 &&
        wants_literal(name, dtype) && dtype != DType::UInt64) {
      const Tensor tensor = flow_[input].attrs().get_tensor("value");
      return is_float(dtype) ? body_.literal(dtype, tensor.get_float(0))
                             : body_.integer(dtype, tensor.get_int(0));
    }
    return read(input, broadcast_from(value, input, where), is_complex(dtype) ? of_part : 0);
  };
  if (name == Op::Complex) return operand(part, 0);
  if (name == Op::Real || name == Op::Imag) return operand(0, name == Op::Real ? 0 : 1);
  std::vector<ExprId> operands(op.inputs.size());
  for (size_t slot = 0; slot < operands.size(); ++slot) operands[slot] = operand(slot, part);
  Expr result{Expr::Kind::Apply, part_type(op.type.dtype), name, std::move(operands)};
  result.is_at_most_zero = name == Op::Exp && is_less_its_maximum(op.node.input(0));
  return body_.add(std::move(result));
}

ExprId ElementalBuilder::pad(ValueId value, PlaceId where, int part) {
  const Operation& op = flow_[value];
  // A backend may get a known zero from the guard of a load for nothing.
  const ExprId fill = is_constant_zero(flow_[op.inputs[1]])
                          ? body_.literal(part_type(op.type.dtype), 0)
                          : read(op.inputs[1], Coordinates(), part);
  const Extents low = op.attrs().get_extents("low");
  const Extents& shape = flow_.shape(op.inputs[0]);
  Coordinates at = places_[where].at;
  ExprId inside = none;
  for (size_t axis = 0; axis < at.size(); ++axis) {
    if (shape[axis] == op.type.shape[axis]) continue;
    at[axis].offset -= low[axis];
    const std::optional<ExprId> condition = body_.within(at[axis], shape[axis]);
    if (!condition) return fill;
    inside = body_.both(inside, *condition);
    if (shape[axis] == 1) at[axis] = {};
  }
  const PlaceId from = place(std::move(at), body_.both(places_[where].guard, inside));
  const ExprId kept = read(op.inputs[0], from, part);
  return inside == none ? kept : body_.apply(Op::Select, body_[kept].dtype, {inside, kept, fill});
}

ExprId ElementalBuilder::concat(ValueId value, PlaceId where, int part) {
  const Operation& op = flow_[value];
  const int64_t axis = op.attrs().get_int("axis");
  ExprId result = none;
  Extent start = 0;
  for (const ValueId input : op.inputs) {
    const Extent extent = flow_.shape(input)[axis];
    Coordinates at = places_[where].at;
    at[axis].offset -= start;
    start += extent;
    const std::optional<ExprId> inside = body_.within(at[axis], extent);
    if (!inside) continue;
    if (extent == 1) at[axis] = {};
    const ExprId piece =
        read(input, place(std::move(at), body_.both(places_[where].guard, *inside)), part);
    const bool is_alone = result == none || *inside == none;
    result =
        is_alone ? piece : body_.apply(Op::Select, body_[piece].dtype, {*inside, piece, result});
  }
  return result != none ? result : body_.literal(part_type(op.type.dtype), 0);
}

AffineExpr ElementalBuilder::checked_index(ValueId indices, const Coordinates& at, Extent extent,
                                           ExprId guard) {
  const ExprId checked = body_.add({.kind = Expr::Kind::Checked,
                                    .operands = {read(indices, place(at, guard), 0)},
                                    .guard = guard,
                                    .bound = extent});
  return AffineExpr::of(
      body_.space.add_computed(checked, extent == 0 ? 1 : extent, body_[checked].vars));
}

ExprId ElementalBuilder::gather(ValueId value, PlaceId where, int part) {
  const Operation& op = flow_[value];
  const auto& [at, guard] = places_[where];
  const int64_t axis = op.attrs().get_int("axis");
  const int64_t batch = op.attrs().get_int("batch_dims");
  const auto after = at.begin() + axis + (std::ssize(flow_.shape(op.inputs[1])) - batch);
  Coordinates which(at.begin(), at.begin() + batch);
  which.insert(which.end(), at.begin() + axis, after);
  const Extent extent = flow_.shape(op.inputs[0])[axis];
  const AffineExpr position = checked_index(op.inputs[1], which, extent, guard);
  const DType dtype = part_type(op.type.dtype);
  if (extent == 0) return body_.cast(body_.position(position), dtype);

  Coordinates from(at.begin(), at.begin() + axis);
  from.push_back(position);
  from.insert(from.end(), after, at.end());
  const ExprId element = read(op.inputs[0], place(std::move(from), guard), part);
  // An operand that is the same all along the axis would leave the index unchecked.
  const std::vector<AtomId> used = body_.reach({element}, {}).atoms;
  if (std::ranges::binary_search(used, position.sole_atom())) return element;
  const ExprId always = body_.apply(Op::LessEqual, DType::Bool,
                                    {body_.integer(DType::Int64, 0), body_.position(position)});
  return body_.apply(Op::Select, dtype, {always, element, body_.literal(dtype, 0)});
}

ExprId ElementalBuilder::short_reduce(ValueId value, PlaceId where) {
  const Operation& op = flow_[value];
  const Extents& shape = flow_.shape(op.inputs[0]);
  const Ints axes = op.attrs().get_ints("axes");
  Extents kept = shape;
  int64_t terms = 1;
  for (const int64_t axis : axes) terms *= std::exchange(kept[axis], 1).pin();
  Coordinates at = body_.space.reshape(places_[where].at, op.type.shape, kept);

  const Op combine = op.op;
  const DType dtype = running_type(op.type.dtype);
  // A sum starts from +0, which changes -0. Without axes there is no sum.
  const bool has_start = terms == 0 || (combine == Op::Add && !axes.empty());
  ExprId result = has_start ? body_.identity(combine, dtype) : none;
  for (int64_t term = 0; term < terms; ++term) {
    int64_t rest = term;
    for (auto axis = axes.rbegin(); axis != axes.rend(); rest /= shape[*axis++].pin()) {
      at[*axis] = {rest % shape[*axis].pin()};
    }
    const ExprId next = body_.cast(read(op.inputs[0], place(at, places_[where].guard), 0), dtype);
    if (op.sums_products && result != none && body_[next].op == Op::Mul) {
      const std::vector<ExprId> factors = body_[next].operands;
      result =
          body_.add({Expr::Kind::MultiplyAdd, dtype, Op::None, {factors[0], factors[1], result}});
    } else {
      result = result == none ? next : body_.apply(combine, dtype, {result, next});
    }
  }
  return body_.cast(result, op.type.dtype);
}

}  // namespace fusewright::lowering
