#include "rules.hpp"

#include <algorithm>
#include <cfloat>
#include <cstdint>
#include <numeric>

namespace fusewright::kernel_codec {
namespace {

constexpr int64_t kTile = 16;
constexpr size_t kAny = SIZE_MAX;

struct Twin {
  const char* op;
  const char* primitive;
  size_t operands;
};

// Where two ops are one primitive, the first is the one to write.
constexpr std::array kTwins = std::to_array<Twin>({
    {"Add", "Add", 2},         {"TensorAdd", "Add", 2},
    {"Sub", "Sub", 2},         {"Mul", "Mul", 2},
    {"RealDiv", "Div", 2},     {"Pow", "Pow", 2},
    {"Maximum", "Max", 2},     {"Minimum", "Min", 2},
    {"Neg", "Neg", 1},         {"Abs", "Abs", 1},
    {"Sqrt", "Sqrt", 1},       {"Rsqrt", "Rsqrt", 1},
    {"Exp", "Exp", 1},         {"Log", "Log", 1},
    {"Tanh", "Tanh", 1},       {"Floor", "Floor", 1},
    {"Round", "Round", 1},     {"Equal", "Equal", 2},
    {"Less", "Less", 2},       {"LessEqual", "LessEqual", 2},
    {"Complex", "Complex", 2}, {"CReal", "Real", 1},
    {"CImag", "Imag", 1},
});

const Type& declared(const Op& op) { return op.outputs.front().type; }

Ints all_axes(Value x) {
  Ints axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// Permutes the last axes as `tail` says, and leaves those before them.
Value permute_last(Value x, const Ints& tail) {
  Ints perm = all_axes(x);
  const int64_t first = x.rank() - std::ssize(tail);
  for (size_t i = 0; i < tail.size(); ++i) perm[first + i] = first + tail[i];
  return transpose(x, perm);
}

// [..., M, N] to [..., N/16, M/16, 16, 16]. An extent of 1 stays 1, so that it still broadcasts.
Value tile(Value x) {
  Shape shape = x.shape();
  if (shape.size() == 1) shape.insert(shape.begin(), 1);
  const int64_t rows = shape[shape.size() - 2];
  const int64_t columns = shape.back();
  const int64_t height = std::min(rows, kTile);
  const int64_t width = std::min(columns, kTile);
  if (rows % height != 0 || columns % width != 0)
    fail(x.type(), " does not divide into the 16 by 16 tiles of FRACTAL_NZ");
  shape.resize(shape.size() - 2);
  shape.insert(shape.end(), {rows / height, height, columns / width, width});
  return permute_last(reshape(x, shape), {2, 0, 1, 3});
}

Value untile(Value x) {
  if (x.rank() < 4) fail("a FRACTAL_NZ tensor has rank 4 or more, unlike ", x.type());
  const Value rows_first = permute_last(x, {1, 2, 0, 3});
  const auto tiles = rows_first.dims().last(4);
  Shape shape(x.dims().begin(), x.dims().end() - 4);
  shape.insert(shape.end(), {tiles[0] * tiles[1], tiles[2] * tiles[3]});
  return reshape(rows_first, shape);
}

Value twin(const Op& op, const Values& in) { return in[0].graph().add(primitive_for(op.name), in); }

Value add_n(const Op&, const Values& in) {
  return std::accumulate(in.begin() + 1, in.end(), in[0], [](Value a, Value b) { return a + b; });
}

Value truth(Value x) { return cast(x, DType::Bool); }
Value differs(Value a, Value b) { return apply("Not", apply("Equal", a, b)); }

// A test against the largest finite number needs no infinite constant, which JSON cannot write.
Value is_inf(const Op&, const Values& in) {
  if (!is_float(in[0].dtype())) fail("the operand must be a float, not ", in[0].dtype());
  double largest = FLT_MAX;
  if (in[0].dtype() == DType::Float16) largest = 65504;
  if (in[0].dtype() == DType::BFloat16) largest = 0x1.FEp127;
  if (in[0].dtype() == DType::Float64) largest = DBL_MAX;
  return apply("Less", largest, apply("Abs", in[0]));
}

Value reduction(const Op& op, const Values& in) {
  const char* kind = op.name == "ReduceSum" ? "sum" : op.name == "ReduceMax" ? "max" : "min";
  Ints axes = op.attrs.get_ints("axis");
  if (axes.empty()) axes = all_axes(in[0]);
  for (int64_t& axis : axes)
    if (axis < 0 && axis >= -in[0].rank()) axis += in[0].rank();
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return reduce(kind, in[0], axes, op.attrs.get_bool("keep_dims", false));
}

Value elem_any(const Op& op, const Values& in) {
  return cast(reduce("max", truth(in[0]), all_axes(in[0]), false), declared(op).dtype);
}

Value matmul(const Op& op, const Values& in) {
  if (op.attrs.get_bool("pack_b", false))
    fail("pack_b is not supported: the shape of a pre-packed operand does not describe its memory");
  if (in[0].dtype() != in[1].dtype())
    fail("the operands differ: ", in[0].dtype(), " and ", in[1].dtype());
  // Half operands may give float32, and must then not be rounded on the way.
  DType work = in[0].dtype();
  for (const DType dtype : {in.back().dtype(), declared(op).dtype})
    if (is_half(work) && dtype == DType::Float32) work = dtype;

  const auto matrix = [&](size_t i, const char* flag, const char* old_flag) {
    const Value x = cast(op.inputs[i].tiled ? untile(in[i]) : in[i], work);
    if (x.rank() < 2) fail("a matrix has rank 2 or more, unlike ", x.type());
    const bool transposed = op.attrs.get_bool(flag, op.attrs.get_bool(old_flag, false));
    return transposed ? permute_last(x, {1, 0}) : x;
  };
  const Value left = matrix(0, "transpose_a", "transpose_x1");
  Value product = apply("MatMul", left, matrix(1, "transpose_b", "transpose_x2"));
  if (in.size() == 3) product = product + cast(in[2], work);
  if (is_half(declared(op).dtype)) product = cast(product, declared(op).dtype);
  return op.outputs.front().tiled ? tile(product) : product;
}

Ints last_two(const Op& op, const char* name) {
  const Ints given = op.attrs.get_ints(name);
  if (given.size() < 2) fail("attribute '", name, "' must end with a height and a width");
  return {given.end() - 2, given.end()};
}

// Always NHWC, whatever its attribute `format` says.
Value conv2d(const Op& op, const Values& in) {
  const Ints pads = op.attrs.get_ints("pad_list");
  if (pads.size() != 4) fail("attribute 'pad_list' must have 4 entries, not ", pads.size());
  const Values channels_first = {transpose(in[0], {0, 3, 1, 2}), transpose(in[1], {0, 3, 1, 2})};
  const Attrs attrs{{"strides", last_two(op, "stride")},
                    {"dilations", last_two(op, "dilation")},
                    {"low", Ints{pads[0], pads[2]}},
                    {"high", Ints{pads[1], pads[3]}}};
  return transpose(in[0].graph().add("Conv", channels_first, attrs), {0, 2, 3, 1});
}

Value pad(const Op& op, const Values& in) {
  const Tensor fill = Tensor::scalar(in[0].dtype(), op.attrs.get_float("pad_val"));
  if (fw_attrs_find(op.attrs.handle(), "pad_val").kind == FW_ATTR_INT)
    fill.set_int(0, op.attrs.get_int("pad_val"));
  const Graph graph = in[0].graph();
  return graph.add("Pad", {in[0], graph.constant(fill)},
                   {{"low", op.attrs.get_ints("head")}, {"high", op.attrs.get_ints("tail")}});
}

Value unpad(const Op& op, const Values& in) {
  const Ints tail = op.attrs.get_ints("tail");
  Shape shape = in[0].shape();
  if (tail.size() != shape.size()) fail("attribute 'tail' must have one entry for each axis");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (tail[axis] < 0 || tail[axis] >= shape[axis])
      fail("the tail ", tail, " cannot be taken off ", in[0].type());
    shape[axis] -= tail[axis];
  }
  return in[0].graph().add("Slice", {in[0]}, {{"starts", Ints(shape.size(), 0)}, {"shape", shape}});
}

int64_t single_axis(const Op& op) {
  const Ints axes = op.attrs.get_ints("axis");
  if (axes.size() != 1) fail("attribute 'axis' must be one integer");
  return axes.front();
}

// Gather and Concat.
Value along_axis(const Op& op, const Values& in) {
  return in[0].graph().add(op.name, in, {{"axis", single_axis(op)}});
}

Value one_hot(const Op& op, const Values& in) {
  if (!is_integer(in[0].dtype())) fail("the index must be an integer, not ", in[0].dtype());
  const int64_t rank = in[0].rank() + 1;
  int64_t axis = single_axis(op);
  if (axis < -rank || axis >= rank) fail("axis ", axis, " is out of range for rank ", rank);
  if (axis < 0) axis += rank;
  Shape index_shape = in[0].shape();
  index_shape.insert(index_shape.begin() + axis, 1);
  Shape class_shape(rank, 1);
  class_shape[axis] = op.attrs.get_int("depth");
  const Value classes = in[0].graph().add(
      "Iota", {}, {{"dtype", DType::Int64}, {"shape", class_shape}, {"axis", axis}});
  const Value index = reshape(cast(in[0], DType::Int64), index_shape);
  return select(apply("Equal", index, classes), in[1], in[2]);
}

using In = const Values&;

constexpr std::array kRules = std::to_array<Rule>({
    {"AddN", 1, kAny, add_n, true},
    {"Reciprocal", 1, 1, [](const Op&, In in) { return 1 / in[0]; }, true},
    {"Greater", 2, 2, [](const Op&, In in) { return apply("Less", in[1], in[0]); }, true},
    {"GreaterEqual", 2, 2, [](const Op&, In in) { return apply("LessEqual", in[1], in[0]); }, true},
    {"NotEqual", 2, 2, [](const Op&, In in) { return differs(in[0], in[1]); }, true},
    {"IsNan", 1, 1, [](const Op&, In in) { return differs(in[0], in[0]); }, true},
    {"IsInf", 1, 1, is_inf, true},
    {"LogicalNot", 1, 1, [](const Op&, In in) { return apply("Not", truth(in[0])); }, true},
    {"LogicalAnd", 2, 2, [](const Op&, In in) { return apply("And", truth(in[0]), truth(in[1])); },
     true},
    {"LogicalOr", 2, 2, [](const Op&, In in) { return apply("Or", truth(in[0]), truth(in[1])); },
     true},
    // Some producers give the condition as a float.
    {"Select", 3, 3, [](const Op&, In in) { return select(truth(in[0]), in[1], in[2]); }, true},
    {"Cast", 1, 1, [](const Op& op, In in) { return cast(in[0], declared(op).dtype); }, true},
    {"BroadcastTo", 1, 1, [](const Op& op, In in) { return broadcast(in[0], declared(op).shape); },
     true},
    {"Reshape", 1, 1, [](const Op& op, In in) { return reshape(in[0], declared(op).shape); }},
    {"Transpose", 1, 1,
     [](const Op& op, In in) { return transpose(in[0], op.attrs.get_ints("perm")); }},
    {"ReduceSum", 1, 1, reduction},
    {"ReduceMax", 1, 1, reduction},
    {"ReduceMin", 1, 1, reduction},
    {"ElemAny", 1, 1, elem_any},
    {"MatMul", 2, 3, matmul},
    {"Conv2D", 2, 2, conv2d},
    {"PadAkg", 1, 1, pad},
    {"UnPadAkg", 1, 1, unpad},
    {"Gather", 2, 2, along_axis},
    {"Concat", 1, kAny, along_axis},
    {"OneHot", 3, 3, one_hot},
    // Only the op's own result; the importer records the store.
    {"Assign", 2, 2, [](const Op&, In in) { return in[1]; }},
    {"InplaceAssign", 3, 3, [](const Op&, In in) { return in[2]; }},
});

constexpr Rule kUnaryTwin = {"", 1, 1, twin, true};
constexpr Rule kBinaryTwin = {"", 2, 2, twin, true};

}  // namespace

const Rule* find_rule(std::string_view name) {
  for (const Twin& each : kTwins)
    if (name == each.op) return each.operands == 1 ? &kUnaryTwin : &kBinaryTwin;
  const auto found = std::ranges::find(kRules, name, &Rule::name);
  return found == kRules.end() ? nullptr : &*found;
}

const char* primitive_for(std::string_view op) {
  for (const Twin& each : kTwins)
    if (op == each.op) return each.primitive;
  return nullptr;
}

const char* op_for(std::string_view primitive) {
  for (const Twin& each : kTwins)
    if (primitive == each.primitive) return each.op;
  return nullptr;
}

Values align_layouts(const Op& op, Values operands) {
  if (std::ranges::none_of(op.inputs, &Mention::tiled)) return operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    // A plain label on a tensor of the tiled shape is only a label.
    const bool has_tiled_shape = std::ranges::any_of(op.inputs, [&](const Mention& other) {
      return other.tiled && other.type.shape == op.inputs[i].type.shape;
    });
    if (!has_tiled_shape && operands[i].elements() > 1) operands[i] = tile(operands[i]);
  }
  return operands;
}

}  // namespace fusewright::kernel_codec
