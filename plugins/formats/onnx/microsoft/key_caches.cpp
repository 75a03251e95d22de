#include "microsoft/key_caches.hpp"

#include "common/block_products.hpp"
#include "ops/quantized.hpp"

namespace fusewright::onnx {
namespace {

constexpr int kZeroOfNibbles = 8;

}  // namespace

CacheCodes::CacheCodes(Call& call, const char* attribute, size_t scale_input, Value rows)
    : dtype_(rows.dtype()), bits_(call.get_int("kv_cache_bit_width", 0)) {
  const std::string_view kind = call.choice(attribute, {"NONE", "PER_TENSOR", "PER_CHANNEL"});
  if (kind == "NONE") return;
  if (bits_ != 4 && bits_ != 8) fail("'kv_cache_bit_width' must be 4 or 8, not ", bits_);
  const Extents shape =
      kind == "PER_TENSOR" ? Extents() : Extents{rows.extent(1), 1, rows.extent(3)};
  const Value given = cast(call.float_input(scale_input), DType::Float32);
  if (!holds(equal(product_of(given.extents()), product_of(shape))))
    fail("input ", scale_input, " has the shape ", hints_of(given.extents()), ", not ",
         hints_of(shape));
  scale_ = reshape(given, shape);
}

Value CacheCodes::encoded(Value rows) const {
  if (!scale_) return rows;
  const Value ratio = cast(rows, DType::Float32) / scale_;
  if (bits_ == 8) return quantized(ratio, {}, DType::Int8);
  const Value zero = scalar_like(ratio, kZeroOfNibbles);
  const Value codes = apply("Min", quantized(ratio, zero, DType::UInt8), 15);
  const Extent pairs = ceil_div(rows.extent(3), 2);
  const Value even = with_length(codes, 2 * pairs);
  const Value high = apply("ShiftLeft", slice_axis(even, 3, 1, pairs, 2), 4);
  return apply("Or", slice_axis(even, 3, 0, pairs, 2), high);
}

Value CacheCodes::decoded(Value stored) const {
  if (!scale_) return stored;
  const Value codes = cast(bits_ == 8 ? stored : unpacked_fields(stored, 4), DType::Float32);
  return cast((bits_ == 8 ? codes : codes - kZeroOfNibbles) * scale_, dtype_);
}

WindowCache::WindowCache(Extent capacity, int64_t window, Value starts, Value lengths, Extent count)
    : capacity_(capacity),
      count_(count),
      window_(window),
      starts_(along(starts, 0, 2)),
      lengths_(along(lengths, 0, 2)) {
  if (window < 1 || !holds(capacity >= window))
    fail("a sliding cache of ", capacity.hint(), " rows does not hold a 'local_window_size' of ",
         window);
  past_positions_ = oldest(starts_) + iota(starts.graph(), capacity);
}

Value WindowCache::oldest(Value lengths) const {
  const Graph graph = lengths.graph();
  const Value freed = graph.extent_value(capacity_ - window_ + 1);
  const Value beyond = apply("Max", lengths - graph.extent_value(capacity_), 0.0);
  return (beyond + freed - 1) / freed * freed;
}

Value WindowCache::joined(Value past, Value rows) const {
  if (rows.extent(2) != count_) fail("a sliding cache needs keys for the new tokens");
  // An unused row may hold anything, and a NaN would get through its mask.
  const Value is_used =
      reshape(apply("Less", past_positions_, starts_), {past.extent(0), 1, capacity_, 1});
  return concat({select(is_used, past, scalar_like(past, 0)), rows}, 2);
}

Value WindowCache::positions() const {
  const Graph graph = starts_.graph();
  const Value never = starts_ + graph.extent_value(count_);
  const Value past = select(apply("Less", past_positions_, starts_), past_positions_, never);
  const Value all = concat({past, starts_ + iota(graph, count_)}, 1);
  return reshape(all, {all.extent(0), 1, 1, all.extent(1)});
}

Value WindowCache::columns_of(Value bias) const {
  const Value last = bias.graph().extent_value(bias.extent(3) - 1);
  const Value columns = apply("Min", positions(), last);
  Extents shape = bias.extents();
  shape[0] = columns.extent(0);
  return gather(broadcast(bias, shape), reshape(columns, {shape[0], columns.extent(3)}), 3, 1);
}

Value WindowCache::kept(Value both) const {
  const Graph graph = both.graph();
  const Value wanted = oldest(lengths_) + iota(graph, capacity_);
  const Value in_past = wanted - oldest(starts_);
  const Value fresh = apply("Min", wanted - starts_, graph.extent_value(count_ - 1));
  const Value in_new = fresh + graph.extent_value(capacity_);
  return gather(both, select(apply("Less", wanted, starts_), in_past, in_new), 2, 1);
}

}  // namespace fusewright::onnx
