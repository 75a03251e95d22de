#include <cmath>

#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

// The axes of one Reduce node, which may be none.
class Reducer {
public:
  explicit Reducer(Call& call) : keep_dims_(call.flag("keepdims", true)) {
    const int64_t rank = call.input(0).rank();
    const int64_t moved = call.op() == "ReduceSum" ? 13 : 18;
    const bool empty_is_none = call.flag("noop_with_empty_axes");
    axes_ = axis_indices(call.moved_ints("axes", 1, moved).value_or(Ints{}), rank);
    if (axes_.empty() && !empty_is_none) axes_ = count_from(0, rank);
  }

  const Ints& axes() const { return axes_; }
  Value operator()(const char* kind, Value x) const {
    return axes_.empty() ? x : reduce(kind, x, axes_, keep_dims_);
  }

private:
  Ints axes_;
  bool keep_dims_;
};

template <Value (*formula)(Value x, const Reducer& over)>
Results reduction(Call& call) {
  const Value x = call.input(0);
  return cast(formula(x, Reducer(call)), x.dtype());
}

Value sum_of(Value x, const Reducer& over) { return over("sum", x); }
Value product_of(Value x, const Reducer& over) { return over("prod", x); }
Value max_of(Value x, const Reducer& over) { return over("max", x); }
Value min_of(Value x, const Reducer& over) { return over("min", x); }
Value l1_norm(Value x, const Reducer& over) { return over("sum", apply("Abs", x)); }
Value log_sum(Value x, const Reducer& over) { return apply("Log", over("sum", as_real(x))); }

Value sum_square(Value x, const Reducer& over) {
  const Value wide = widened(x);
  return over("sum", wide * wide);
}

Value l2_norm(Value x, const Reducer& over) { return apply("Sqrt", sum_square(as_real(x), over)); }

Value mean_of(Value x, const Reducer& over) {
  Extent count = 1;
  for (const int64_t axis : over.axes()) count = checked_mul(count, x.extent(axis));
  const bool narrow_integer = is_integer(x.dtype()) && bytes_of(x.dtype()) < 8;
  const Value sum = over("sum", narrow_integer ? cast(x, DType::Int64) : widened(x));
  return sum / extent_like(sum, count);
}

Value log_sum_exp(Value x, const Reducer& over) {
  if (over.axes().empty()) return x;
  const Value real = as_real(x);
  const Value peak = reduce("max", real, over.axes(), true);
  // Subtracting an infinite peak would give NaN where the result is that infinity.
  const Value finite = apply("Less", apply("Abs", peak), HUGE_VAL);
  const Value shift = select(finite, peak, scalar_like(peak, 0));
  const Value rest = apply("Log", over("sum", apply("Exp", real - shift)));
  return rest + reshape(shift, rest.extents());
}

Results position_of_extreme(Call& call) {
  const char* kind = call.op() == "ArgMax" ? "max" : "min";
  return call.graph().add("ArgReduce", {call.input(0)},
                          {{"kind", std::string(kind)},
                           {"axis", call.get_int("axis", 0)},
                           {"keep_dims", call.flag("keepdims", true)},
                           {"last", call.flag("select_last_index")}});
}

Results cumulative_log_sum(Call& call) {
  const Value x = call.float_input(0);
  const int64_t axis = call.get_int("axis", 0);
  const Value sums = apply("onnx.LogCumSumExp", move_axis(widened(x), axis, -1));
  return cast(move_axis(sums, -1, axis), x.dtype());
}

Results cumulative(Call& call) {
  const char* kind = call.op() == "CumSum" ? "sum" : "prod";
  return call.graph().add("Scan", {call.input(0)},
                          {{"kind", std::string(kind)},
                           {"axis", call.known_int(1)},
                           {"reverse", call.flag("reverse")},
                           {"exclusive", call.flag("exclusive")}});
}

Results top_k(Call& call) {
  const Value x = call.input(0);
  const int64_t axis = axis_index(call.get_int("axis", -1), x.rank());
  const Extent count = call.opset() < 10 ? call.get_int("k") : call.known_extent(1);
  if (holds(count < 0) || holds(count > x.extent(axis)))
    fail("k = ", count.hint(), " is out of range for an axis of ", x.extent(axis).hint());
  call.ignore("sorted");
  const Attrs order{{"axis", axis}, {"descending", call.flag("largest", true)}};
  Values results = call.graph().add_node("Sort", {x}, order).outputs();
  for (Value& result : results) result = slice_axis(result, axis, 0, count);
  return results;
}

}  // namespace

Family reduction_family() {
  constexpr const char* kAxes = "Known: `axes`.";
  return {"Reductions",
          {
              {"ArgMax", 1, position_of_extreme},
              {"ArgMin", 1, position_of_extreme},
              {"CumProd", 26, cumulative, "Known: `axis`."},
              {"CumSum", 11, cumulative, "Known: `axis`."},
              {"LogCumSumExp", 29, cumulative_log_sum, "A host function."},
              {"ReduceL1", 1, reduction<l1_norm>, kAxes},
              {"ReduceL2", 1, reduction<l2_norm>, kAxes},
              {"ReduceLogSum", 1, reduction<log_sum>, kAxes},
              {"ReduceLogSumExp", 1, reduction<log_sum_exp>, kAxes},
              {"ReduceMax", 1, reduction<max_of>, kAxes},
              {"ReduceMean", 1, reduction<mean_of>, kAxes},
              {"ReduceMin", 1, reduction<min_of>, kAxes},
              {"ReduceProd", 1, reduction<product_of>, kAxes},
              {"ReduceSum", 1, reduction<sum_of>, kAxes},
              {"ReduceSumSquare", 1, reduction<sum_square>, kAxes},
              {"TopK", 1, top_k, "Known: `K`. The results are always sorted."},
          }};
}

}  // namespace fusewright::onnx
