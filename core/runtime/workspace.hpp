// What one caller needs to run one program, apart from the arena that its programs share.
#pragma once

#include "runtime/program.hpp"

namespace fusewright::core {

// Once `shape` has room, nothing is allocated.
inline void evaluate_shape(const Extents& extents, const Ints& symbols, Shape& shape) {
  shape.clear();
  for (const Extent extent : extents) shape.push_back(extent.at(symbols));
}

class Workspace {
public:
  Workspace(Graph plan, const Segments& segments, const std::vector<CompiledSegment>& compiled,
            const std::vector<SymbolicType>& output_types);

  // A null entry of `outputs` gets a new tensor, if the run succeeds.
  void run(TensorList inputs, std::span<fw_tensor*> outputs, double* seconds, Caller& caller);

private:
  // The bytes of one argument. Inputs are numbered first, then outputs.
  struct ByteRange {
    uintptr_t begin;
    uintptr_t end;
    size_t argument;
  };

  void allocate_slots();
  void resize(const Ints& symbols);
  void check_outputs(TensorList outputs) const;
  void refuse_overlap(TensorList inputs, TensorList outputs);
  void run_segments(TensorList inputs, TensorList outputs, double* seconds, Caller& caller);
  void run_segment(size_t index, TensorList inputs, TensorList outputs, double* seconds,
                   Caller& caller);

  Graph plan_;
  const Segments& segments_;
  const std::vector<CompiledSegment>& compiled_;
  const std::vector<SymbolicType>& output_types_;
  std::vector<std::shared_ptr<void>> contexts_;
  std::optional<Ints> sized_for_;  // The symbols' values that the shapes below follow.
  std::vector<Type> result_types_;
  std::vector<ByteRange> ranges_;
  std::vector<fw_tensor*> results_;
  // Only for a plan of several segments.
  std::vector<Tensor> buffers_;
  std::vector<fw_tensor*> slots_;
  Shape slot_shape_;
  std::vector<fw_tensor*> arguments_;
  std::vector<double> segment_seconds_;
};

}  // namespace fusewright::core
