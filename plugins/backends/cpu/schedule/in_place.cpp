#include "schedule/in_place.hpp"

#include <fusewright/build.hpp>

#include "schedule/blocking.hpp"

namespace fusewright::cpu {

bool suits_in_place(Value left, Value right) {
  const DType dtype = right.dtype();
  Value source = right;
  while (const std::optional<Node> view = source.producer("Reshape")) source = view->input(0);
  return (dtype == DType::Float32 || dtype == DType::Float64) && !source.producer() &&
         right.extent(-1).number().value_or(0) * bytes_of(dtype) >= min_streamed_row_bytes &&
         product_of(left.extents()) != 0 && product_of(right.extents()) != 0 &&
         typical(left.extent(-2)) <= max_rows_without_packing;
}

std::optional<Value> product_in_place(Value left, Value right, const Hardware& hardware) {
  if (!suits_in_place(left, right)) return std::nullopt;
  const int64_t columns = right.extent(-1).pin();
  const Graph graph = left.graph();
  const auto product = [&](int64_t first, int64_t count) {
    Extents starts(right.rank());
    Extents shape = right.extents();
    starts.back() = first;
    shape.back() = count;
    return graph.add("MatMul",
                     {left, graph.add("Slice", {right}, {{"starts", starts}, {"shape", shape}})});
  };
  const int64_t rest = columns % panel_width(columns, bytes_of(right.dtype()), hardware);
  const Value whole = product(0, columns - rest);
  if (rest == 0) return whole;
  return graph.add("Concat", {whole, product(columns - rest, rest)}, {{"axis", -1}});
}

}  // namespace fusewright::cpu
