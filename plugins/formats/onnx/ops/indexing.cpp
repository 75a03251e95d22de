#include <algorithm>

#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

Value index_input(Call& call, size_t index) {
  const Value indices = call.input(index);
  if (!is_integer(indices.dtype())) fail("indices need an integer type, not ", indices.dtype());
  return indices;
}

// Merges indices along several axes into one. An index that is out of range along its own axis
// could land on a valid element, so it is turned into one past the end, which fails the run.
class FlatIndex {
public:
  void append_checked(Value index, Extent extent) {
    index = cast(index, DType::Int64);
    const Value end = extent_like(index, extent);
    index = select(apply("Less", index, 0.0), index + end, index);
    const Value not_negative = apply("LessEqual", 0.0, index);
    const Value inside = apply("And", not_negative, apply("Less", index, end));
    valid_ = valid_ ? apply("And", valid_, inside) : inside;
    append(index, extent);
  }

  void append(Value index, Extent extent) {
    position_ = position_ ? position_ * extent_like(position_, extent) + index : index;
    size_ = checked_mul(size_, extent);
  }

  Value value() const { return select(valid_, position_, extent_like(position_, size_)); }

private:
  Value position_;
  Value valid_;
  Extent size_ = 1;
};

// How many axes of x, after `skipped`, the last axis of `indices` holds coordinates for.
int64_t coordinate_count(Value x, Value indices, int64_t skipped) {
  const int64_t count = skipped < 0 || skipped >= indices.rank() ? 0 : indices.extent(-1).pin();
  if (count < 1 || count > x.rank() - skipped)
    fail("indices of the shape ", hints_of(indices.extents()), " do not fit the shape ",
         hints_of(x.extents()));
  return count;
}

Value merge_coordinates(Value indices, const Extents& extents) {
  if (extents.empty()) return reduce("sum", indices, {-1}, false);
  if (extents.size() == 1) return drop_axis(indices, -1);
  FlatIndex flat;
  for (int64_t i = 0; i < std::ssize(extents); ++i)
    flat.append_checked(drop_axis(slice_axis(indices, -1, i, 1), -1), extents[i]);
  return flat.value();
}

Value merge_axes(Value x, int64_t first, int64_t count) {
  Extents shape = extents_between(x, 0, first);
  shape.push_back(checked_product(extents_between(x, first, first + count)));
  return reshape(x, joined(shape, extents_between(x, first + count)));
}

Results gather_slices(Call& call) {
  const Value x = call.input(0);
  const Value indices = index_input(call, 1);
  const int64_t axis = axis_index(call.get_int("axis", 0), x.rank());
  const Tensor fixed = indices.constant();
  if (!fixed || !has_one_element(indices)) return gather(x, indices, axis);

  // One fixed index is a slice, which needs no check at run time.
  const int64_t index = fixed.get_int(0);
  const Extent extent = x.extent(axis);
  if (holds(index < -extent) || holds(index >= extent))
    fail("the index ", index, " is out of range for an axis of ", extent.hint());
  const Extents shape =
      joined(joined(extents_between(x, 0, axis), indices.extents()), extents_between(x, axis + 1));
  return reshape(slice_axis(x, axis, index < 0 ? index + extent : index, 1), shape);
}

Results gather_each(Call& call) {
  const Value x = call.input(0);
  return gather_elements(x, index_input(call, 1), axis_index(call.get_int("axis", 0), x.rank()));
}

Results gather_nd(Call& call) {
  const Value x = call.input(0);
  const Value indices = index_input(call, 1);
  const int64_t batch = call.get_int("batch_dims", 0);
  const int64_t count = coordinate_count(x, indices, batch);
  const Value rows = merge_coordinates(indices, extents_between(x, batch, batch + count));
  return gather(merge_axes(x, batch, count), rows, batch, batch);
}

Value scatter_sum(Value base, Value rows, Value updates) {
  return base.graph().add("Scatter", {base, rows, updates}, {{"kind", "sum"}});
}

// The mean of each element of `base` and its updates. No sum may overflow, so each term is divided
// first. The remainders of integers are added up apart, and the result is rounded down.
Value scatter_mean(Value base, Value rows, Value updates) {
  const DType dtype = base.dtype();
  if (!is_integer(dtype) && !is_float(dtype)) fail("there is no mean of ", dtype);
  const DType wide = is_float(dtype)    ? DType::Float64
                     : is_signed(dtype) ? DType::Int64
                                        : DType::UInt64;
  base = cast(base, wide);
  updates = cast(updates, wide);
  const Value one = scalar_like(base, 1);
  const Extents column(base.rank() - 1, 1);
  const Value ones = broadcast(one, joined(extents_between(base, 0, 1), column));
  const Value counts = scatter_sum(ones, rows, broadcast(one, joined(rows.extents(), column)));
  const Value shares = gather(counts, rows, 0);
  const auto total = [&](const char* op) {
    const Value own = apply(op, base, counts);
    return scatter_sum(own, rows, apply(op, updates, shares));
  };
  const Value quotients = total("Div");
  if (is_float(dtype)) return cast(quotients, dtype);
  const Value rests = total("Rem");
  const Value below = cast(apply("Less", apply("Rem", rests, counts), 0.0), wide);
  return cast(quotients + rests / counts - below, dtype);
}

Value scatter_rows(Value base, Value rows, Value updates, std::string_view reduction) {
  if (reduction == "mean") return scatter_mean(base, rows, updates);
  std::string kind(reduction);
  if (reduction == "none") kind = "replace";
  if (reduction == "add") kind = base.dtype() == DType::Bool ? "max" : "sum";
  if (reduction == "mul") kind = base.dtype() == DType::Bool ? "min" : "prod";
  return base.graph().add("Scatter", {base, rows, updates}, {{"kind", kind}});
}

std::string_view reduction_of(Call& call) {
  if (call.opset() < 29) return call.choice("reduction", {"none", "add", "mul", "max", "min"});
  return call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
}

Results scatter_nd(Call& call) {
  const Value x = call.input(0);
  const Value indices = index_input(call, 1);
  // With no coordinates, each update is for the whole of x.
  const bool whole = indices.rank() > 0 && indices.extent(-1) == 0;
  const int64_t count = whole ? 0 : coordinate_count(x, indices, 0);
  const Value rows = merge_coordinates(indices, extents_between(x, 0, count));
  const Value result =
      scatter_rows(merge_axes(x, 0, count), rows, call.input(2), reduction_of(call));
  return reshape(result, x.extents());
}

// Scatters `updates` along `axis`. The axes of x after those of `indices` move as whole rows.
Value scatter_along(Value x, Value indices, Value updates, int64_t axis,
                    std::string_view reduction) {
  FlatIndex flat;
  for (int64_t i = 0; i < indices.rank(); ++i) {
    if (i == axis) {
      flat.append_checked(indices, x.extent(i));
    } else if (holds(indices.extent(i) <= x.extent(i))) {
      flat.append(along(iota(x.graph(), indices.extent(i)), i, indices.rank()), x.extent(i));
    } else {
      fail("updates of the shape ", hints_of(updates.extents()), " do not fit the shape ",
           hints_of(x.extents()));
    }
  }
  const Value base = merge_axes(x, 0, indices.rank());
  return reshape(scatter_rows(base, flat.value(), updates, reduction), x.extents());
}

Results scatter_each(Call& call) {
  const Value x = call.input(0);
  const Value indices = index_input(call, 1);
  const int64_t axis = axis_index(call.get_int("axis", 0), x.rank());
  expect_rank(indices, x.rank(), x.rank());
  return scatter_along(x, indices, call.input(2), axis, reduction_of(call));
}

Results update_cache(Call& call) {
  const Value cache = call.input(0);
  const Value update = call.input(1);
  const int64_t axis = axis_index(call.get_int("axis", -2), cache.rank());
  if (axis == 0) fail("axis 0 is the batch, and cannot be the sequence");
  expect_rank(update, cache.rank(), cache.rank());
  Value positions = iota(call.graph(), update.extent(axis));
  if (call.item(2)) positions = positions + along(call.input(2), 0, axis + 1);
  if (call.choice("mode", {"linear", "circular"}) == "circular")
    positions = apply("Rem", positions, extent_like(positions, cache.extent(axis)));
  positions =
      broadcast(positions, joined(extents_between(cache, 0, axis), Extents{update.extent(axis)}));
  return scatter_along(cache, positions, update, axis, "none");
}

}  // namespace

Family indexing_family() {
  return {"Indexing",
          {
              {"Gather", 1, gather_slices},
              {"GatherElements", 11, gather_each},
              {"GatherND", 11, gather_nd},
              {"Scatter", 9, scatter_each},
              {"ScatterElements", 11, scatter_each, "Of repeated indices, the last one wins."},
              {"ScatterND", 11, scatter_nd, "Of repeated indices, the last one wins."},
              {"TensorScatter", 24, update_cache},
          }};
}

}  // namespace fusewright::onnx
