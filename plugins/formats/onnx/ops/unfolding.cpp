// Operators that put the contents of windows back into an image.
#include "ops/sliding.hpp"

namespace fusewright::onnx {
namespace {

Value zeros_like(Value like, const Extents& shape) {
  return broadcast(scalar_like(like, 0), shape);
}

// Each element of a block is added to its pixel of the padded image, for all channels at once.
Results columns_to_image(Call& call) {
  const Value columns = widened(call.input(0));
  expect_rank(columns, 3, 3);
  const Sliding sliding(call, call.known_extents(1), call.known_ints(2));
  const Extents places = sliding.positions();
  const Extent block = product_of(to_extents(sliding.kernel));
  if (!holds(equal(floor_mod(columns.extent(1), block), 0)) ||
      !holds(equal(columns.extent(2), product_of(places)))) {
    fail("columns of the shape ", hints_of(columns.extents()), " do not hold ", hints_of(places),
         " blocks of ", sliding.kernel);
  }
  const Extents leading{columns.extent(0), floor_div(columns.extent(1), block)};

  Extents padded;
  Value pixels = int_constant(call.graph(), 0);
  for (int64_t axis = 0; axis < sliding.rank; ++axis) {
    padded.push_back(sliding.low[axis] + sliding.extents[axis] + sliding.high[axis]);
    pixels =
        pixels * extent_like(pixels, padded.back()) + sliding.padded_pixels(call.graph(), axis);
  }
  const Extent planes = product_of(leading);
  const Extent count = block * columns.extent(2);
  const Value sums = call.graph().add(
      "Scatter",
      {zeros_like(columns, {product_of(padded), planes}), reshape(pixels, Extents{count}),
       transpose(reshape(columns, Extents{planes, count}), {1, 0})},
      {{"kind", "sum"}});
  Value image = reshape(transpose(sums, {1, 0}), joined(leading, padded));
  for (int64_t axis = 0; axis < sliding.rank; ++axis)
    image = slice_axis(image, 2 + axis, sliding.low[axis], sliding.extents[axis]);
  return cast(image, call.input(0).dtype());
}

Results unpool(Call& call) {
  const Value x = call.input(0);
  const Value indices = call.input(1);
  if (!holds_equal(x.extents(), indices.extents()))
    fail("indices of the shape ", hints_of(indices.extents()), " do not match values of ",
         hints_of(x.extents()));
  const Sliding sliding(call, x, call.get_ints("kernel_shape"));
  Extents shape = x.extents();
  for (int64_t axis = 0; axis < sliding.rank; ++axis) {
    shape[2 + axis] = (shape[2 + axis] - 1) * sliding.strides[axis] + sliding.span(axis) -
                      sliding.low[axis] - sliding.high[axis];
  }
  if (call.item(2)) shape = call.known_extents(2);
  expect_count(shape.size(), x.rank(), "output_shape");
  return reshape(call.graph().add("Scatter", {zeros_like(x, {product_of(shape)}), indices, x}),
                 shape);
}

}  // namespace

Family unfolding_family() {
  return {"From windows to images",
          {
              {"Col2Im", 18, columns_to_image, "Known: `image_shape`, `block_shape`."},
              {"MaxUnpool", 9, unpool, "Known: `output_shape`, in which the indices `count`."},
          }};
}

}  // namespace fusewright::onnx
