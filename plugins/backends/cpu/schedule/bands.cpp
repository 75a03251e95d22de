#include "schedule/bands.hpp"

#include <algorithm>
#include <fusewright/build.hpp>

#include "schedule/blocking.hpp"
#include "schedule/direct_convolution.hpp"

namespace fusewright::cpu {
namespace {

// Where the loops that make an image can be cut.
enum class Cuts { Nowhere, BetweenRows, Anywhere };

Cuts cuts_of(Value x, const Marks& marks) {
  Cuts cuts = Cuts::Nowhere;
  while (const std::optional<Node> node = x.producer()) {
    if (node->op() == "MatMul") return Cuts::Nowhere;
    if (marks.sums_of_products.contains(*node) || node->op() == "Concat") return Cuts::BetweenRows;
    if (node->input_count() == 0) break;
    if (node->op_class() != OpClass::Movement) cuts = Cuts::Anywhere;
    x = std::ranges::max(node->inputs(), {},
                         [](Value input) { return product_of(input.extents()).hint(); });
  }
  return cuts;
}

bool is_pointwise(Node convolution, Value weights) {
  const AttrsView attrs = convolution.attrs();
  const Ints ones(weights.rank() - 2, 1);
  return weights.dtype() == DType::Float32 && weights.constant() && weights.elements() > 0 &&
         weights.elements() == weights.dims()[0] * weights.dims()[1] &&
         attrs.get_int("groups") == 1 && attrs.get_ints("strides") == ones &&
         attrs.get_ints("input_dilations") == ones;
}

// For each element of the image, in cycles, or less than 0.
double gain_of_bands(int64_t band, int64_t pixels, Value weights, const Hardware& hardware) {
  const int64_t outputs = weights.dims()[0];
  const int64_t inputs = weights.dims()[1];
  if (4 * band * inputs > hardware.l2_bytes / 2 ||
      4 * pixels * inputs < hardware.cores * hardware.l2_bytes / 2)
    return -1;
  const int64_t tile = tile_rows(constant_panel_width(outputs, 4, hardware), 4, hardware);
  // A short tile waits for its sums, and each band reads all weights.
  const int64_t last = band % tile == 0 ? 0 : std::max(band % tile, tile * 2 / 3);
  const double fetching = 4 * weights.elements() > hardware.l2_bytes / 2 ? rows_for_fetching : 0.5;
  const double rows = static_cast<double>(round_up(pixels / band, hardware.cores)) *
                      (static_cast<double>(band - band % tile + last) + fetching);
  const double multiplying = 2.0 * static_cast<double>(outputs) / hardware.vector_bytes;
  return cycles_to_pass_an_element - multiplying * (rows / pixels - 1);
}

}  // namespace

std::optional<Value> convolve_in_bands(Node convolution, const Values& operands, Marks& marks,
                                       const Hardware& hardware) {
  const Value x = operands[0];
  const Value weights = operands[1];
  if (!is_pointwise(convolution, weights) || lies_by_planes(x)) return std::nullopt;
  const Cuts cuts = cuts_of(x, marks);
  Extents shape = convolution.output().extents();
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  const Extent pixels = product_of(std::span(shape).first(shape.size() - 1));
  if (cuts == Cuts::Nowhere || pixels == 0) return std::nullopt;

  const auto gain = [&](Extent band) {
    return gain_of_bands(typical(band), typical(pixels), weights, hardware);
  };
  Extent band = shape.end()[-2];
  if (cuts == Cuts::Anywhere && !is_symbolic(pixels)) {
    for (int64_t size = 1; size <= max_block_m; ++size) {
      if (pixels.hint() % size == 0 && gain(size) > gain(band)) band = size;
    }
  }
  if (gain(band) <= 0) return std::nullopt;

  const int64_t inputs = weights.dims()[1];
  Value left = padded_input(x, convolution.attrs());
  if (band != shape.end()[-2]) {
    left = reshape(left, Extents{*exact_quotient(pixels, band), band, inputs});
    marks.stored.insert(*left.producer());
  }
  const Value right = transpose(reshape(weights, {weights.dims()[0], inputs}), {1, 0});
  const Node product = x.graph().add_node("MatMul", {left, right});
  marks.batched.insert(product);
  return channels_first(reshape(product.output(), shape));
}

}  // namespace fusewright::cpu
