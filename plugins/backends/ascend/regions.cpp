// For each primitive, the part of its operands that a part of its result depends on.
#include <algorithm>

#include "kernel.hpp"

namespace fusewright::ascend {
namespace {

void follow(Box& operand, size_t axis, const Box& result, size_t result_axis) {
  operand.set(axis, result.start[result_axis], result.size[result_axis]);
}

// Axes line up from the right, leaving out the last `skipped`, and an extent of 1 is broadcast.
void follow_broadcast(Box& operand, const Box& result, size_t skipped = 0) {
  const size_t shift = result.size.size() - operand.size.size();
  for (size_t axis = 0; axis + skipped < operand.size.size(); ++axis) {
    if (operand.size[axis] != 1) follow(operand, axis, result, axis + shift);
  }
}

// The operand lies in the result from `origin` on.
void follow_overlap(Box& operand, size_t axis, const Box& result, int64_t origin) {
  const int64_t first = std::clamp<int64_t>(result.start[axis] - origin, 0, operand.size[axis]);
  const int64_t end = std::clamp<int64_t>(result.end(axis) - origin, 0, operand.size[axis]);
  operand.set(axis, first, end - first);
}

// In each group of axes, the operand's box is one unbroken run of elements.
void reshape_region(const Step& step, const Shape& shape, const Box& box, Box& x) {
  for (const AxisGroup& group : step.axis_groups) {
    int64_t first = 0;
    int64_t last = 0;
    int64_t stride = 1;
    for (size_t axis = group.to_begin; axis < group.to_end; ++axis) {
      first = first * shape[axis] + box.start[axis];
      last = last * shape[axis] + box.end(axis) - 1;
      stride *= shape[axis];
    }
    for (size_t axis = group.from_begin; axis < group.from_end; ++axis) {
      stride /= x.size[axis];
      x.set(axis, first / stride, last / stride - first / stride + 1);
      if (x.size[axis] > 1) break;
      first %= stride;
      last %= stride;
    }
  }
}

void slice_region(const Step& step, const Box& box, Box& x) {
  for (size_t axis = 0; axis < x.size.size(); ++axis) {
    const int64_t first = step.low[axis] + box.start[axis] * step.strides[axis];
    const int64_t reach = (box.size[axis] - 1) * step.strides[axis];
    x.set(axis, std::min(first, first + reach), std::abs(reach) + 1);
  }
}

void window_region(const Step& step, const Box& box, Box& x) {
  const size_t count = step.strides.size();
  const size_t leading = x.size.size() - count;
  for (size_t axis = 0; axis < leading; ++axis) follow(x, axis, box, axis);
  for (size_t i = 0; i < count; ++i) {
    const size_t axis = leading + i;
    x.set(axis, box.start[axis] * step.strides[i] + box.start[axis + count] * step.dilations[i],
          (box.size[axis] - 1) * step.strides[i] +
              (box.size[axis + count] - 1) * step.dilations[i] + 1);
  }
}

void concat_regions(const Step& step, const Box& box, std::vector<Box>& operands) {
  const auto joined = static_cast<size_t>(step.axes[0]);
  int64_t origin = 0;
  for (Box& operand : operands) {
    const int64_t extent = operand.size[joined];
    for (size_t axis = 0; axis < box.size.size(); ++axis)
      follow_overlap(operand, axis, box, axis == joined ? origin : 0);
    origin += extent;
  }
}

void gather_regions(const Step& step, const Box& box, Box& x, Box& indices) {
  const auto gathered = static_cast<size_t>(step.axes[0]);
  const auto batch = static_cast<size_t>(step.batch_dims);
  for (size_t axis = 0; axis < x.size.size(); ++axis) {
    if (axis < gathered) follow(x, axis, box, axis);
    if (axis > gathered) follow(x, axis, box, axis + box.size.size() - x.size.size());
  }
  for (size_t axis = 0; axis < indices.size.size(); ++axis)
    follow(indices, axis, box, axis < batch ? axis : axis - batch + gathered);
}

void reduce_regions(const Step& step, const Shape& shape, Box& box, std::vector<Box>& operands) {
  Box& x = operands.back();
  const bool in_parts = step.partial_sink != kNone;
  if (in_parts) {
    x = box;
    box = Box::whole(shape);
  }
  size_t kept = 0;
  for (size_t axis = 0; axis < x.size.size(); ++axis) {
    if (std::ranges::binary_search(step.axes, static_cast<int64_t>(axis))) {
      if (shape.size() == x.size.size()) ++kept;
    } else if (in_parts) {
      follow(box, kept++, x, axis);
    } else {
      follow(x, axis, box, kept++);
    }
  }
  if (operands.size() == 2) operands[0] = box;
}

void scatter_regions(const Shape& shape, Box& box, Box& base, Box& updates) {
  box.set(0, 0, shape[0]);
  base = box;
  for (size_t axis = 1; axis < shape.size(); ++axis)
    follow(updates, axis + updates.size.size() - shape.size(), box, axis);
}

void matmul_regions(const Box& box, Box& a, Box& b) {
  follow_broadcast(a, box, 2);
  follow_broadcast(b, box, 2);
  follow(a, a.size.size() - 2, box, box.size.size() - 2);
  follow(b, b.size.size() - 1, box, box.size.size() - 1);
}

void conv_regions(const Step& step, Box& box, Box& x, Box& w) {
  // A tile lies within one group of channels, or holds whole groups.
  const int64_t per_group = w.size[0] / step.groups;
  const int64_t first_group = box.start[1] / per_group;
  const int64_t groups = ceil_div(box.end(1), per_group) - first_group;
  if (groups > 1) box.set(1, first_group * per_group, groups * per_group);
  follow(w, 0, box, 1);
  follow(x, 0, box, 0);
  x.set(1, first_group * w.size[1], groups * w.size[1]);
  for (size_t i = 0; i < step.strides.size(); ++i) {
    const size_t axis = i + 2;
    if (x.size[axis] == 0) continue;
    const int64_t begin = box.start[axis] * step.strides[i] - step.low[i];
    const int64_t reach =
        (box.size[axis] - 1) * step.strides[i] + (w.size[axis] - 1) * step.dilations[i];
    const int64_t spacing = step.input_dilations[i];
    const int64_t first = std::clamp<int64_t>(ceil_div(begin, spacing), 0, x.size[axis] - 1);
    const int64_t last = std::clamp<int64_t>((begin + reach) / spacing, first, x.size[axis] - 1);
    x.set(axis, first, last - first + 1);
  }
}

}  // namespace

void find_regions(const Kernel& kernel, const Step& step, Box& box, std::vector<Box>& operands) {
  const Shape& shape = kernel.shape(step.results[0]);
  operands.resize(step.operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    operands[i].size = kernel.shape(step.operands[i]);
    operands[i].start.assign(operands[i].size.size(), 0);
  }
  switch (step.kind) {
    case Kind::Clean:
    case Kind::Iota:
    case Kind::Random: return;
    case Kind::Elementwise:
    case Kind::Broadcast:
      for (Box& operand : operands) follow_broadcast(operand, box);
      return;
    case Kind::Transpose:
      for (size_t axis = 0; axis < shape.size(); ++axis)
        follow(operands[0], step.axes[axis], box, axis);
      return;
    case Kind::Pad:
      for (size_t axis = 0; axis < shape.size(); ++axis)
        follow_overlap(operands[0], axis, box, step.low[axis]);
      return;
    case Kind::Along:
      box.set(step.axes[0], 0, shape[step.axes[0]]);
      operands[0] = box;
      return;
    case Kind::Reshape: return reshape_region(step, shape, box, operands[0]);
    case Kind::Slice: return slice_region(step, box, operands[0]);
    case Kind::Window: return window_region(step, box, operands[0]);
    case Kind::Concat: return concat_regions(step, box, operands);
    case Kind::Gather: return gather_regions(step, box, operands[0], operands[1]);
    case Kind::Reduce: return reduce_regions(step, shape, box, operands);
    case Kind::Scatter: return scatter_regions(shape, box, operands[0], operands[2]);
    case Kind::MatMul: return matmul_regions(box, operands[0], operands[1]);
    case Kind::Conv: return conv_regions(step, box, operands[0], operands[1]);
  }
}

}  // namespace fusewright::ascend
