#include "ops/quantized.hpp"

namespace fusewright::onnx {

Value centred(Value x, Value zero) {
  if (!is_integer(x.dtype())) fail("quantised values need an integer type, not ", x.dtype());
  const Value wide = cast(x, DType::Int32);
  return zero ? wide - cast(zero, DType::Int32) : wide;
}

Value dequantized(Value x, Value scale, Value zero) {
  if (!scale || !is_float(scale.dtype())) fail("quantised values need a floating-point scale");
  return cast(centred(x, zero), scale.dtype()) * scale;
}

Value quantized(Value ratio, Value zero, DType to) {
  const Value steps = apply("Round", widened(ratio));
  return cast(zero ? steps + cast(zero, steps.dtype()) : steps, to);
}

Quantized dynamically_quantized(Value x) {
  const Ints all = count_from(0, x.rank());
  const Value lowest = apply("Min", reduce("min", x, all, false), 0.0);
  const Value highest = apply("Max", reduce("max", x, all, false), 0.0);
  const Value range = highest - lowest;
  const Value step = range / 255;
  // A tensor of zeros has no range to divide by.
  const Value flat = apply("Equal", range, 0.0);
  const Value scale = select(flat, scalar_like(x, 1), step);
  const Value zero = quantized(-lowest / scale, {}, DType::UInt8);
  return {quantized(x / scale, zero, DType::UInt8), scale, zero};
}

Value scaled_integer_product(const Quantized& a, const Quantized& b) {
  const Value left = centred(a.codes, a.zero);
  const Value sums = numpy_matmul(left, centred(b.codes, b.zero));
  Value scale = a.scale * b.scale;
  if (scale.rank() > sums.rank()) scale = drop_axis(scale, b.codes.rank() == 1 ? -1 : -2);
  const Value y = cast(sums, scale.dtype()) * scale;
  if (y.extents() != sums.extents())
    fail("scales of the shape ", hints_of(scale.extents()), " do not broadcast to ",
         hints_of(sums.extents()));
  return y;
}

Value over_blocks(Value parameter, int64_t axis, int64_t block, Extent extent) {
  // A block that is longer than its axis must not cost its full length.
  if (provably(extent <= block)) block = std::max<int64_t>(extent.most(), 1);
  Extents shape = parameter.extents();
  Extents repeated = shape;
  repeated.insert(repeated.begin() + axis + 1, block);
  shape[axis] = checked_mul(shape[axis], block);
  const Value blocks = broadcast(insert_axis(parameter, axis + 1), repeated);
  return slice_axis(reshape(blocks, shape), axis, 0, extent);
}

Value one_number(Call& call, size_t input) {
  const Value given = call.optional_input(input);
  if (!given) return {};
  if (!has_one_element(given))
    fail("input ", input, " must hold one number, not ", hints_of(given.extents()));
  return widened(reshape(given, {}));
}

Value by_column(Call& call, size_t input, Value matrix) {
  const Value given = call.optional_input(input);
  if (!given || has_one_element(given)) return one_number(call, input);
  expect_rank(matrix, 2);
  Extents wanted = given.rank() == 1 ? Extents{matrix.extent(-1)} : matrix.extents();
  if (given.rank() > 1) wanted[wanted.size() - 2] = 1;
  if (!holds_equal(given.extents(), wanted))
    fail("input ", input, " has the shape ", hints_of(given.extents()), ", not ", hints_of(wanted));
  return widened(given);
}

const NarrowType* narrow_type_of(Call& call) { return find_narrow(call.get_int(kNarrowMark, 0)); }

Value stored_narrow_tensor(Call& call) {
  const NarrowType* type = narrow_type_of(call);
  if (type == nullptr) fail("its packed tensor has no narrow type");
  const Ints shape = call.get_ints(kNarrowShape);
  return reshape(narrow_values(*type, call.input(0), checked_product(shape)), shape);
}

}  // namespace fusewright::onnx
