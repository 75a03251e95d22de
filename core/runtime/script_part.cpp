#include "runtime/script_part.hpp"

namespace fusewright::core {

PartPrograms::PartPrograms(ProgramCache::Shared& shared, const OpenModel& model,
                           const fw_script& script, size_t part, std::vector<Port> ports)
    : cache_(shared, 1 + part, std::move(ports),
             [this, &model, &script, part](fw_request& request) {
               fix_extents(request);
               return model.build(script.parts()[part], request);
             }) {}

ProgramCache::EntryRef PartPrograms::find_or_compile(TensorList inputs,
                                                     std::span<const FixedAxes> fixed,
                                                     Caller& caller) {
  if (ProgramCache::EntryRef known = cache_.find(inputs, caller)) return known;
  const std::lock_guard lock(compile_mutex_);
  note_extents(inputs, fixed);
  return cache_.find_or_compile(inputs, caller);
}

void PartPrograms::note_extents(TensorList inputs, std::span<const FixedAxes> fixed) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    const Shape given = Tensor(inputs[i]).shape();
    Shape& shape = shapes_.try_emplace({i, given.size()}, given).first->second;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != given[axis] || (fixed[i] >> axis & 1) == 0) shape[axis] = -1;
    }
  }
}

void PartPrograms::fix_extents(fw_request& request) const {
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    if (!request.inputs[i].type) continue;
    Extents& extents = request.inputs[i].type->shape;
    const Shape& shape = shapes_.at({i, extents.size()});
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] >= 0) extents[axis] = extents[axis].hint();
    }
  }
}

}  // namespace fusewright::core
