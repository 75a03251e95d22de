#include "write/emitter.hpp"

#include "codes.hpp"
#include "values.hpp"

namespace fusewright::onnx {
namespace {

void store_inline(const Tensor& tensor, proto::Tensor& stored) {
  describe_tensor(tensor.type(), stored);
  stored.set_raw_data(tensor.bytes() == 0 ? "" : tensor.data<char>(), tensor.bytes());
}

AttributeKind store_attribute(AttrsView attrs, fw_attr attr, proto::Attribute& stored) {
  switch (attr.kind) {
    case FW_ATTR_BOOL: stored.set_i(attrs.get_bool(attr.name) ? 1 : 0); return kIntKind;
    case FW_ATTR_INT: stored.set_i(attrs.get_int(attr.name)); return kIntKind;
    case FW_ATTR_FLOAT:
      stored.set_f(static_cast<float>(attrs.get_float(attr.name)));
      return kFloatKind;
    case FW_ATTR_STRING: stored.set_s(attrs.get_string(attr.name)); return kStringKind;
    case FW_ATTR_INTS:
      for (const int64_t item : attrs.get_ints(attr.name)) stored.add_ints(item);
      return kIntsKind;
    case FW_ATTR_FLOATS:
      for (const double item : attrs.get_floats(attr.name))
        stored.add_floats(static_cast<float>(item));
      return kFloatsKind;
    case FW_ATTR_STRINGS:
      for (const std::string& item : attrs.get_strings(attr.name)) stored.add_strings(item);
      return kStringsKind;
    default: store_inline(attrs.get_tensor(attr.name), *stored.mutable_t()); return kTensorKind;
  }
}

// Runtimes have most operators for these four types only. Casting back rounds or wraps.
DType carrier_of(DType dtype) {
  if (is_float(dtype)) return is_half(dtype) ? DType::Float32 : dtype;
  return bytes_of(dtype) < 4 || dtype == DType::Int32 ? DType::Int32 : DType::Int64;
}

std::string onnx_name_of(std::string_view op, DType dtype) {
  if (op == "Select") return "Where";
  if (op == "LessEqual") return "LessOrEqual";
  const bool logic = op == "And" || op == "Or" || op == "Xor" || op == "Not";
  return text(logic && dtype != DType::Bool ? "Bitwise" : "", op);
}

}  // namespace

void describe_tensor(const Type& type, proto::Tensor& tensor) {
  tensor.set_data_type(code_of(type.dtype));
  for (const int64_t extent : type.shape) tensor.add_dims(extent);
}

proto::Node& Emitter::node(std::string_view op, const Wires& inputs, const Attrs& attrs) {
  proto::Node& added = *nodes_.Add();
  added.set_op_type(std::string(op));
  for (const Wire& input : inputs) added.add_input(input.name);
  for (size_t i = 0; i < attrs.size(); ++i) {
    proto::Attribute& attribute = *added.add_attribute();
    attribute.set_name(attrs.at(i).name);
    attribute.set_type(store_attribute(attrs, attrs.at(i), attribute));
  }
  return added;
}

Wire Emitter::add(std::string_view op, const Wires& inputs, DType result, const Attrs& attrs) {
  Wire output{fresh_name(), result};
  node(op, inputs, attrs).add_output(output.name);
  return output;
}

Wire Emitter::constant(const Tensor& tensor) {
  return add("Constant", {}, tensor.dtype(), {{"value", tensor}});
}

Wire Emitter::list(const Ints& numbers) {
  const Tensor tensor(Type{DType::Int64, {std::ssize(numbers)}});
  std::ranges::copy(numbers, tensor.data<int64_t>());
  return constant(tensor);
}

Wire Emitter::scalar(int64_t number, DType dtype) {
  const Tensor tensor(Type{dtype, {}});
  tensor.set_int(0, number);
  return constant(tensor);
}

Wire Emitter::cast(const Wire& x, DType to) {
  return x.dtype == to ? x : add("Cast", {x}, to, {{"to", code_of(to)}});
}

Wire Emitter::reshape(const Wire& x, const Shape& shape) {
  return add("Reshape", {x, list(shape)}, x.dtype, {{"allowzero", 1}});
}

Wire Emitter::carried(const Wire& x) { return cast(x, carrier_of(x.dtype)); }

// Carried so that order is kept: int64 holds a uint64 in order once the top bit is flipped.
Wire Emitter::ordered(const Wire& x) {
  // ONNX Runtime's Max and Min of int64 misjudge values between 2^31 and 2^32.
  if (x.dtype == DType::UInt32) return cast(x, DType::Float64);
  if (x.dtype != DType::UInt64) return carried(x);
  return add("BitwiseXor", {carried(x), scalar(INT64_MIN)}, DType::Int64);
}

Wire Emitter::from_ordered(const Wire& x, DType original) {
  if (original != DType::UInt64) return cast(x, original);
  return cast(add("BitwiseXor", {x, scalar(INT64_MIN)}, DType::Int64), original);
}

Wire Emitter::iota(Node node) {
  const Type type = node.output().type();
  const int64_t axis = node.attrs().get_int("axis");
  Wire positions = add("Range", {scalar(0), scalar(type.shape[axis]), scalar(1)}, DType::Int64);
  if (type.shape.size() > 1) {
    Shape turned(type.shape.size(), 1);
    turned[axis] = type.shape[axis];
    positions = add("Expand", {reshape(positions, turned), list(type.shape)}, DType::Int64);
  }
  return cast(positions, type.dtype);
}

Wire Emitter::elementwise(Node node, Wires operands) {
  const std::string_view op = node.op();
  const DType dtype = operands.back().dtype;
  const DType result = node.output().dtype();
  if (op == "Cast" || (op == "BitCast" && is_integer(dtype) && is_integer(result)))
    return cast(operands[0], result);
  if (op == "BitCast") {
    uses_bit_cast_ = true;
    return add("BitCast", operands, result, {{"to", code_of(result)}});
  }
  if (op.starts_with("Shift"))
    return add("BitShift", operands, result,
               {{"direction", text(op == "ShiftLeft" ? "LEFT" : "RIGHT")}});
  const std::string name = onnx_name_of(op, dtype);
  const bool logic = op == "And" || op == "Or" || op == "Xor" || op == "Not";
  const bool needs_sign = op == "Div" || op == "Abs" || op == "Sign";
  if (logic || (is_unsigned(dtype) && bytes_of(dtype) >= 4 && needs_sign))
    return add(name, operands, result);

  const bool picks = op == "Max" || op == "Min";
  const bool compares = op == "Equal" || op.starts_with("Less");
  for (size_t i = op == "Select" ? 1 : 0; i < operands.size(); ++i)
    operands[i] = picks || compares ? ordered(operands[i]) : carried(operands[i]);
  if (compares) return add(name, operands, DType::Bool);
  if (op == "Rem") return cast(add("Mod", operands, carrier_of(dtype), {{"fmod", 1}}), result);
  const Wire wide = add(name, operands, operands.back().dtype);
  return picks ? from_ordered(wide, result) : cast(wide, result);
}

Wire Emitter::slice(Node node, const Wire& x) {
  const Ints starts = node.attrs().get_ints("starts");
  const Ints steps = node.attrs().get_ints("steps");
  if (starts.empty()) return x;
  Ints ends = starts;
  for (size_t axis = 0; axis < ends.size(); ++axis) {
    ends[axis] += steps[axis] * (node.output().dims()[axis] - 1) + (steps[axis] < 0 ? -1 : 1);
    if (ends[axis] < 0) ends[axis] = INT64_MIN;  // -1 would count from the end.
  }
  return add("Slice",
             {x, list(starts), list(ends), list(count_from(0, std::ssize(ends))), list(steps)},
             x.dtype);
}

Wire Emitter::movement(Node node, const Wires& operands) {
  const std::string_view op = node.op();
  const AttrsView attrs = node.attrs();
  const Wire& x = operands[0];
  if (op == "Reshape") return reshape(x, node.output().shape());
  if (op == "Slice") return slice(node, x);
  if (op == "Gather")
    return add(op, {x, cast(operands[1], DType::Int64)}, x.dtype,
               {{"axis", attrs.get_int("axis")}});
  if (node.output().rank() == 0) return x;
  if (op == "Transpose" || op == "Concat") return add(op, operands, x.dtype, attrs);
  const Wire wide = carried(x);
  if (op == "Broadcast")
    return cast(add("Expand", {wide, list(node.output().shape())}, wide.dtype), x.dtype);
  const Wire pads = list(joined(attrs.get_ints("low"), attrs.get_ints("high")));
  return cast(add("Pad", {wide, pads, carried(operands[1])}, wide.dtype), x.dtype);
}

Wire Emitter::reduction(Node node, const Wire& x) {
  const AttrsView attrs = node.attrs();
  std::string kind = attrs.get_string("kind");
  const bool picks = kind == "max" || kind == "min";
  kind[0] = static_cast<char>(std::toupper(kind[0]));
  if (node.op() == "Reduce" && attrs.get_ints("axes").empty()) return x;
  const Wire wide = picks ? ordered(x) : carried(x);
  if (node.op() == "Scan") {
    const Attrs how{{"exclusive", attrs.get_bool("exclusive")},
                    {"reverse", attrs.get_bool("reverse")}};
    return cast(add("CumSum", {wide, scalar(attrs.get_int("axis"))}, wide.dtype, how), x.dtype);
  }
  const Attrs how{{"keepdims", attrs.get_bool("keep_dims")}};
  if (node.op() == "ArgReduce") {
    how.set("axis", attrs.get_int("axis"));
    how.set("select_last_index", attrs.get_bool("last"));
    return add("Arg" + kind, {wide}, DType::Int64, how);
  }
  const Wire result = add("Reduce" + kind, {wide, list(attrs.get_ints("axes"))}, wide.dtype, how);
  return picks ? from_ordered(result, x.dtype) : cast(result, x.dtype);
}

Wires Emitter::sort(Node node, const Wire& x) {
  const int64_t axis = node.attrs().get_int("axis");
  const Wires inputs{ordered(x), list({node.output().dims()[axis]})};
  const Wire values{fresh_name(), inputs[0].dtype};
  const Wire positions{fresh_name(), DType::Int64};
  proto::Node& top = this->node("TopK", inputs,
                                {{"axis", axis}, {"largest", node.attrs().get_bool("descending")}});
  top.add_output(values.name);
  top.add_output(positions.name);
  return {from_ordered(values, x.dtype), positions};
}

// ScatterElements, since runtimes apply the rows of ScatterND in no fixed order.
Wire Emitter::scatter(Node node, const Wires& operands) {
  if (node.input(1).elements() == 0) return operands[0];
  std::string kind = node.attrs().get_string("kind");
  const bool picks = kind == "max" || kind == "min";
  if (!picks) kind = kind == "sum" ? "add" : kind == "prod" ? "mul" : "none";
  Shape rows = node.output().shape();
  Shape column(rows.size(), 1);
  rows[0] = column[0] = node.input(1).elements();
  const Wire indices =
      add("Expand", {reshape(cast(operands[1], DType::Int64), column), list(rows)}, DType::Int64);
  const Wire base = picks ? ordered(operands[0]) : carried(operands[0]);
  const Wire updates = reshape(picks ? ordered(operands[2]) : carried(operands[2]), rows);
  const Wire result =
      add("ScatterElements", {base, indices, updates}, base.dtype, {{"reduction", kind}});
  return picks ? from_ordered(result, operands[0].dtype) : cast(result, operands[0].dtype);
}

Wire Emitter::contraction(Node node, const Wires& operands) {
  const AttrsView attrs = node.attrs();
  const Attrs how;
  if (node.op() == "Conv") {
    how.set("strides", attrs.get_ints("strides"));
    how.set("dilations", attrs.get_ints("dilations"));
    how.set("pads", joined(attrs.get_ints("low"), attrs.get_ints("high")));
    how.set("group", attrs.get_int("groups"));
  }
  Wires wide{carried(operands[0]), carried(operands[1])};
  // ONNX Runtime would merge a Transpose into the product, and has no float64 kernel for the two.
  // A sum of one term keeps them apart.
  for (Wire& operand : wide)
    if (operand.dtype == DType::Float64) operand = add("Sum", {operand}, operand.dtype);
  return cast(add(node.op(), wide, wide[0].dtype, how), operands[0].dtype);
}

Wires Emitter::primitive(Node node, const Wires& operands) {
  if (node.output().elements() == 0) {
    Wires empty;
    for (const Value result : node.outputs()) empty.push_back(constant(Tensor(result.type())));
    return empty;
  }
  if (node.op() == "Iota") return {iota(node)};
  if (node.op() == "Sort") return sort(node, operands[0]);
  if (node.op() == "Scatter") return {scatter(node, operands)};
  switch (node.op_class()) {
    case OpClass::Elementwise: return {elementwise(node, operands)};
    case OpClass::Movement: return {movement(node, operands)};
    case OpClass::Reduction: return {reduction(node, operands[0])};
    case OpClass::Contraction: return {contraction(node, operands)};
    default: fail("the operator ", node.op(), " cannot be written as ONNX");
  }
}

}  // namespace fusewright::onnx
