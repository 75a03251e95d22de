// Sizing operators, scripts and cancellation in C++. c/script.h has the contracts.
#pragma once

#include <fusewright/c/script.h>

#include <fusewright/session.hpp>

namespace fusewright {

// The results of one call of a sizing operator.
class SizedResults {
public:
  explicit SizedResults(fw_results* handle) : handle_(handle) {}

  // The next one, for the operator to fill.
  Tensor add(const Type& type) const {
    fw_tensor* tensor = nullptr;
    detail::check(fw_results_add(handle_, type.c(), &tensor));
    return Tensor(tensor);
  }

private:
  fw_results* handle_;
};

using SizingFunction = void (*)(const Tensors& operands, AttrsView attrs, SizedResults results);

inline void add_sizing_operator(const Registry& registry, const std::string& name,
                                const std::string& summary, SizingFunction compute) {
  auto def = detail::named<fw_sizing_operator_def>(name, summary);
  def.self = reinterpret_cast<void*>(compute);
  def.compute = [](void* self, fw_tensor* const* operands, size_t count, const fw_attrs* attrs,
                   fw_results* results) {
    return detail::guarded([&] {
      reinterpret_cast<SizingFunction>(self)(detail::wrap_all<Tensor>(operands, count),
                                             AttrsView(attrs), SizedResults(results));
    });
  };
  detail::check(fw_registry_add_sizing_operator(registry.handle(), &def));
}

using Registers = std::vector<fw_register>;

// Meant for designated initialisers; later releases add fields at the end.
struct ScriptStep {
  fw_step_kind kind = 0;
  Registers inputs{};
  Registers outputs{};
  size_t part = 0;
  std::string op{};
  Attrs attrs{};
  std::string source{};
};

// A script that is being written.
class Script {
public:
  explicit Script(fw_script* handle) : handle_(handle) {}

  // Only the names of its input ports matter.
  size_t add_part(std::unique_ptr<ModelReader> part) const {
    const std::vector<Port> ports = part->inputs();
    std::vector<const char*> names(ports.size() + 1);
    for (size_t i = 0; i < ports.size(); ++i) names[i] = ports[i].name.c_str();
    fw_part_def def{};
    def.size = sizeof(fw_part_def);
    def.inputs = names.data();
    def.build = [](void* self, fw_request* request, fw_graph* graph) {
      return detail::guarded(
          [&] { static_cast<ModelReader*>(self)->build(Request(request), Graph(graph)); });
    };
    def.close = [](void* self) { delete static_cast<ModelReader*>(self); };
    def.self = part.release();
    size_t index = 0;
    detail::check(fw_script_add_part(handle_, &def, &index));
    return index;
  }

  void add(const ScriptStep& step) const {
    const fw_step sent{sizeof(fw_step),    step.kind,           step.inputs.data(),
                       step.inputs.size(), step.outputs.data(), step.outputs.size(),
                       step.part,          step.op.c_str(),     step.attrs.handle(),
                       step.source.c_str()};
    detail::check(fw_script_add_step(handle_, &sent));
  }

  bool is_sizing_operator(const std::string& name) const {
    bool answer = false;
    detail::check(fw_script_is_sizing_operator(handle_, name.c_str(), &answer));
    return answer;
  }

private:
  fw_script* handle_;
};

// `model` is what the format's `open` gave.
using ScriptReader = void (*)(const ModelReader& model, Script script);

inline void add_script_reader(const Registry& registry, const Format& format, ScriptReader read) {
  const auto write = [](void* self, void* model, fw_script* script) {
    return detail::guarded([&] {
      reinterpret_cast<ScriptReader>(self)(*static_cast<ModelReader*>(model), Script(script));
    });
  };
  detail::check(fw_registry_add_script_reader(registry.handle(), format.name.c_str(), write,
                                              reinterpret_cast<void*>(read)));
}

// Empty if one graph serves the model.
inline std::string print_script(const Model& model) {
  std::string listing;
  detail::check(fw_model_print_script(model.handle(), detail::append_text, &listing));
  return listing;
}

inline constexpr auto kCancelled = static_cast<ErrorKind>(FW_ERROR_CANCELLED);

// Like Session::run, but it throws an Error of the kind kCancelled once `cancelled()` is true.
// `outputs` has an entry for each port, and `cancelled` must not throw.
template <class Function>
void run_until(const Session& session, const Tensors& inputs, Tensors& outputs,
               Function cancelled) {
  const auto ask = [](void* self) noexcept -> bool { return (*static_cast<Function*>(self))(); };
  detail::check(fw_session_run_until(session.handle(), detail::as_handles(inputs), inputs.size(),
                                     detail::as_handles(outputs), outputs.size(), ask,
                                     static_cast<void*>(&cancelled)));
}

}  // namespace fusewright
