// The loads and stores of ValueEmitter. None touches an element outside its active lanes' span.
#include <algorithm>
#include <numeric>

#include "emit/abi.hpp"
#include "emit/gather.hpp"
#include "emit/values.hpp"
#include "ops/ops.hpp"
#include "schedule/jam.hpp"

namespace fusewright::cpu {

namespace {

Val no_alignment(Builder& builder) { return LLVMConstInt(builder.int_type(32), 1, 0); }

}  // namespace

Val ValueEmitter::address(BufferId buffer, Val offset) const {
  return control_.element(memory_type(builder_, function_.kernel.buffers[buffer].dtype, 1),
                          function_.buffers[buffer], offset);
}

Val ValueEmitter::resize(Val value, int count, int lanes, Val filler) const {
  const int given = lanes_of(value);
  if (count == lanes && given == lanes) return value;
  std::vector<int> mask(lanes, given);
  std::iota(mask.begin(), mask.begin() + count, 0);
  return builder_.shuffle(
      value, filler != nullptr ? spread(filler, given) : LLVMConstNull(LLVMTypeOf(value)), mask);
}

// LLVM cuts a vector of any length into loads that stay within it.
Val ValueEmitter::load_run(DType dtype, Val address, int count, int lanes) const {
  Val run = control_.load(with_lanes(memory_type(builder_, dtype, 1), count), address);
  return resize(run, count, lanes);
}

Val ValueEmitter::load_run(DType dtype, Val address, Val count, int lanes) const {
  Ty type = memory_type(builder_, dtype, lanes);
  return builder_.intrinsic(
      "llvm.masked.load", {type, LLVMTypeOf(address)},
      {address, no_alignment(builder_), first_lanes(count, lanes), LLVMConstNull(type)});
}

Val ValueEmitter::load_strided(DType dtype, Val first, Extent step) const {
  if (step == 1 && scope.remaining != nullptr)
    return load_run(dtype, first, scope.remaining, scope.lanes);
  if (step == 1) return load_run(dtype, first, scope.active, scope.lanes);
  Ty element = memory_type(builder_, dtype, 1);
  const int64_t stride = step.number().value_or(INT64_MAX);
  if (std::abs(stride) <= max_shuffled_stride && scope.remaining == nullptr) {
    const int span = static_cast<int>(std::abs(stride)) * (scope.active - 1) + 1;
    const int start = stride < 0 ? span - 1 : 0;
    Val run = control_.load(with_lanes(element, span),
                            control_.element(element, first, builder_.index(-start)));
    std::vector<int> mask(scope.lanes, start);
    for (int lane = 0; lane < scope.active; ++lane) mask[lane] += lane * static_cast<int>(stride);
    return builder_.shuffle(run, nullptr, mask);
  }
  if (stride > 0 && stride <= max_shuffled_stride && bytes_of(dtype) >= 4)
    return load_masked(dtype, first, static_cast<int>(stride), live_lanes(nullptr, scope.lanes));
  Val vector = LLVMConstNull(with_lanes(element, scope.lanes));
  for (int lane = 0; lane < scope.active; ++lane) {
    Val item = control_.load(
        element, control_.element(element, first,
                                  control_.times(clamped_lane(lane), function_.extent(step))));
    vector = LLVMBuildInsertElement(builder_.ir(), vector, item, builder_.index(lane), "");
  }
  return vector;
}

Val ValueEmitter::load_masked(DType dtype, Val first, int stride, Val mask) const {
  const int span = stride * scope.lanes;
  std::vector<int> places(scope.lanes);
  std::vector<int> owners(span, scope.lanes);
  for (int lane = 0; lane < scope.lanes; ++lane) owners[places[lane] = lane * stride] = lane;
  if (stride > 1) mask = builder_.shuffle(mask, LLVMConstNull(LLVMTypeOf(mask)), owners);
  Ty type = with_lanes(memory_type(builder_, dtype, 1), span);
  Val run = builder_.intrinsic("llvm.masked.load", {type, LLVMTypeOf(first)},
                               {first, no_alignment(builder_), mask, LLVMConstNull(type)});
  return stride > 1 ? builder_.shuffle(run, nullptr, places) : run;
}

Val ValueEmitter::gather(BufferId buffer, const AffineExpr& offset, Val guard) const {
  const DType dtype = function_.kernel.buffers[buffer].dtype;
  Ty element = memory_type(builder_, dtype, 1);
  Val mask = live_lanes(guard, scope.lanes);
  const auto by_lanes = [&] {
    Ty type = with_lanes(element, scope.lanes);
    Val where = address(buffer, index_in(offset, scope.lanes));
    return builder_.intrinsic("llvm.masked.gather", {type, LLVMTypeOf(where)},
                              {where, no_alignment(builder_), mask, LLVMConstNull(type)});
  };
  if (guard != nullptr || scope.lanes == 1 ||
      !gathers_from_row(stage_.body, offset, stage_.vector_var) ||
      !can_permute(builder_.machine(), element, scope.lanes)) {
    return by_lanes();
  }
  const IndexSpace& space = stage_.body.space;
  const Term term = *std::ranges::find_if(
      offset.terms, [&](const Term& each) { return (space[each.atom].vars & varying_) != 0; });
  Val positions = scope.exprs[space[term.atom].expr];
  positions = control_.select(
      mask, positions, builder_.shuffle(positions, nullptr, std::vector<int>(scope.lanes, 0)));
  return permuted_gather(builder_, element,
                         address(buffer, index(offset - AffineExpr::of(term.atom))),
                         function_.extent(space[term.atom].extent), positions,
                         stage_.extent(stage_.vector_var).number().value_or(0), by_lanes);
}

Val ValueEmitter::load(BufferId buffer, const AffineExpr& offset, Val guard) const {
  const DType dtype = function_.kernel.buffers[buffer].dtype;
  const std::optional<Extent> stride = stride_of(offset);
  const bool has_mask = guard != nullptr && lanes_of(guard) > 1;
  constexpr int64_t room = sizeof(Frame::zeros) / 2;
  if (stride && !has_mask &&
      (guard == nullptr ||
       (stride->number() && std::abs(stride->hint()) * scope.lanes * bytes_of(dtype) <= room))) {
    Val first = address(buffer, index(offset));
    if (guard != nullptr) {
      Val zeros = control_.element(builder_.int_type(8), function_.frame,
                                   builder_.index(offsetof(Frame, zeros) + room));
      first = control_.select(guard, first, zeros);
    }
    Val stored = *stride == 0 ? load_run(dtype, first, 1, 1) : load_strided(dtype, first, *stride);
    return from_memory(builder_, dtype, stored);
  }
  const int64_t step = stride ? stride->number().value_or(0) : 0;
  if (step < 1 || step > (bytes_of(dtype) >= 4 ? max_shuffled_stride : 1))
    return from_memory(builder_, dtype, gather(buffer, offset, guard));
  return from_memory(builder_, dtype,
                     load_masked(dtype, address(buffer, index(offset)), static_cast<int>(step),
                                 live_lanes(guard, scope.lanes)));
}

// Only whole cache lines can go round the caches cheaply.
void ValueEmitter::stream(Val stored, Val address) const {
  constexpr int line = 64;
  Val number = LLVMBuildPtrToInt(builder_.ir(), address, builder_.int_type(64), "");
  const auto streamed = [&] {
    Val instruction = control_.store(stored, address);
    LLVMSetAlignment(instruction, line);
    constexpr std::string_view kind = "nontemporal";
    Val one = LLVMConstInt(builder_.int_type(32), 1, 0);
    LLVMSetMetadata(instruction,
                    LLVMGetMDKindIDInContext(builder_.context(), kind.data(), kind.size()),
                    LLVMMDNodeInContext(builder_.context(), &one, 1));
  };
  // Being volatile keeps LLVM from merging the two stores into a plain one.
  control_.either(control_.equal(control_.modulo(number, line), 0), streamed,
                  [&] { LLVMSetVolatile(control_.store(stored, address), 1); });
}

// One piece for each bit in the number of lanes that are left.
void ValueEmitter::store_in_pieces(Val stored, Val address) const {
  Ty element = LLVMGetElementType(LLVMTypeOf(stored));
  Val count = control_.least(scope.remaining, builder_.index(scope.lanes));
  Val lanes = builder_.stack_slot(LLVMTypeOf(stored));
  control_.store(stored, lanes);
  for (int size = scope.lanes; size > 0; size /= 2) {
    const auto bits = [&](int64_t mask) {
      return LLVMBuildAnd(builder_.ir(), count, builder_.index(mask), "");
    };
    control_.when(control_.equal(bits(size), size), [&] {
      Val first = size == scope.lanes ? builder_.index(0) : bits(-2 * int64_t{size});
      control_.store(
          control_.load(with_lanes(element, size), control_.element(element, lanes, first)),
          control_.element(element, address, first));
    });
  }
}

void ValueEmitter::store(BufferId buffer, const AffineExpr& offset, Val value,
                         bool may_stream) const {
  Val stored = to_memory(builder_, function_.kernel.buffers[buffer].dtype, value);
  const std::optional<Extent> stride = stride_of(offset);
  const int64_t bytes = scope.lanes * bytes_of(function_.kernel.buffers[buffer].dtype);
  if (lanes_of(stored) == 1) {
    control_.store(stored, address(buffer, index(offset)));
  } else if (scope.remaining != nullptr && stride == 1 &&
             bytes / scope.lanes < builder_.machine().least_masked_store_bytes) {
    store_in_pieces(stored, address(buffer, index(offset)));
  } else if (scope.remaining != nullptr) {
    Val where = address(buffer, index_in(offset, stride == 1 ? 1 : scope.lanes));
    builder_.intrinsic(
        stride == 1 ? "llvm.masked.store" : "llvm.masked.scatter",
        {LLVMTypeOf(stored), LLVMTypeOf(where)},
        {stored, where, no_alignment(builder_), first_lanes(scope.remaining, scope.lanes)});
  } else if (stride == 1 && may_stream && function_.kernel.non_temporal.contains(buffer) &&
             scope.active == scope.lanes && bytes % 64 == 0) {
    stream(stored, address(buffer, index(offset)));
  } else if (stride == 1) {
    control_.store(resize(stored, scope.active, scope.active), address(buffer, index(offset)));
  } else {
    Val offsets = index_in(offset, stride ? 1 : scope.lanes);
    for (int lane = 0; lane < scope.active; ++lane) {
      Val at = stride ? control_.add(offsets, function_.extent(*stride * lane))
                      : builder_.shuffle(offsets, nullptr, {lane});
      control_.store(builder_.shuffle(stored, nullptr, {lane}), address(buffer, at));
    }
  }
}

}  // namespace fusewright::cpu
