// Keeps the programs that a model has most recently been compiled into.
#include <algorithm>
#include <list>

#include "runtime/model.hpp"
#include "runtime/program.hpp"

namespace fusewright::core {

constexpr size_t kDefaultCapacity = 32;

struct Specialisation {
  std::vector<std::optional<Type>> types;  // By port.
  std::vector<Tensor> shape_values;        // By port; none unless it decided a shape.
  std::vector<size_t> ports;               // Of each input of the program.
  bool takes_all_in_order = false;
  std::shared_ptr<const CompiledProgram> program;

  bool serves(TensorList inputs) const {
    if (inputs.size() != types.size()) return false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if ((inputs[i] != nullptr) != types[i].has_value()) return false;
      if (types[i] && !same_type(fw_tensor_type(inputs[i]), types[i]->c())) return false;
      const Tensor& value = shape_values[i];
      if (value && !std::equal(value.data<char>(), value.data<char>() + value.bytes(),
                               static_cast<const char*>(fw_tensor_data(inputs[i]))))
        return false;
    }
    return true;
  }
};

using SpecialisationRef = std::shared_ptr<const Specialisation>;

}  // namespace fusewright::core

using namespace fusewright;
using namespace fusewright::core;

struct fw_session {
public:
  fw_session(fw_pipeline pipeline, const fw_model& model, size_t capacity)
      : pipeline_(std::move(pipeline)), model_(model.opened), capacity_(capacity) {
    pipeline_.check_order();
  }

  SpecialisationRef specialise(TensorList inputs) {
    if (SpecialisationRef known = find(inputs)) return known;
    // Shapes that are known keep running while another compiles.
    const std::lock_guard compiling(compile_mutex_);
    if (SpecialisationRef known = find(inputs)) return known;
    SpecialisationRef made = compile(inputs);
    std::list<SpecialisationRef> dropped;  // Freed after the lock, since that may take a while.
    const std::lock_guard lock(recent_mutex_);
    recent_.push_front(made);
    if (recent_.size() > capacity_) dropped.splice(dropped.end(), recent_, --recent_.end());
    return made;
  }

private:
  SpecialisationRef find(TensorList inputs) {
    const std::lock_guard lock(recent_mutex_);
    const auto found =
        std::ranges::find_if(recent_, [&](const auto& each) { return each->serves(inputs); });
    if (found == recent_.end()) return nullptr;
    recent_.splice(recent_.begin(), recent_, found);
    return *found;
  }

  SpecialisationRef compile(TensorList inputs) const {
    auto made = std::make_shared<Specialisation>();
    std::vector<fw_type> types;
    for (fw_tensor* input : inputs) {
      types.push_back(input != nullptr ? fw_tensor_type(input) : fw_type{});
      made->types.emplace_back();
      if (input != nullptr) made->types.back() = Type::from_c(types.back());
    }
    fw_request request{types, inputs};
    OwnedGraph graph = model_->build(request);
    made->shape_values = std::move(request.values_read);
    made->ports = model_->ports_of(graph);
    made->takes_all_in_order =
        made->ports.size() == inputs.size() && std::ranges::is_sorted(made->ports);
    made->program = std::make_shared<CompiledProgram>(pipeline_, std::move(graph), nullptr);
    return made;
  }

  fw_pipeline pipeline_;
  std::shared_ptr<const OpenModel> model_;
  size_t capacity_;
  std::mutex compile_mutex_;
  std::mutex recent_mutex_;
  std::list<SpecialisationRef> recent_;
};

fw_error* fw_session_new(const fw_pipeline* pipeline, const fw_model* model, size_t capacity,
                         fw_session** session) {
  return detail::guarded([&] {
    *session = new fw_session(*pipeline, *model, capacity > 0 ? capacity : kDefaultCapacity);
  });
}

void fw_session_free(fw_session* session) { delete session; }

fw_error* fw_session_program(fw_session* session, fw_tensor* const* inputs, size_t count,
                             fw_program** program) {
  return detail::guarded(
      [&] { *program = new fw_program{session->specialise({inputs, count})->program}; });
}

fw_error* fw_session_run(fw_session* session, fw_tensor* const* inputs, size_t input_count,
                         fw_tensor** outputs, size_t output_count) {
  return detail::guarded([&] {
    TensorList given(inputs, input_count);
    const SpecialisationRef chosen = session->specialise(given);
    std::vector<fw_tensor*> reordered;
    if (!chosen->takes_all_in_order) {
      reordered.reserve(chosen->ports.size());
      for (const size_t port : chosen->ports) reordered.push_back(inputs[port]);
      given = reordered;
    }
    chosen->program->run(given, {outputs, output_count}, nullptr);
  });
}
