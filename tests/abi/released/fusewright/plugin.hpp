// The one header that a pass or an operator needs. c/plugin.h has the contracts.
// Backends add backend.hpp, and formats format.hpp.
#pragma once

#include <fusewright/c/plugin.h>

#include <fusewright/build.hpp>

namespace fusewright {

// A yes, or a no with its reason.
struct Decision {
  bool allowed = true;
  std::string reason;
  explicit operator bool() const { return allowed; }
};

template <class... Parts>
Decision allow(const Parts&... why) {
  return {true, text(why...)};
}
template <class... Parts>
Decision refuse(const Parts&... why) {
  return {false, text(why...)};
}

using Target = fw_target;

// What a kernel would cost; or, if `possible` is false, why the backend cannot make it.
struct Price : fw_price {
  Price() : fw_price() { size = sizeof(fw_price); }
  Decision possible;
};

// A typed option: {"stitch", true, "Keep reductions and their readers in one kernel"}.
class Option {
public:
  template <class T>
  Option(const char* name, const T& default_value, std::string summary)
      : entry_{{name, default_value}}, summary_(std::move(summary)) {}
  fw_option c() const { return {entry_.at(0), summary_.c_str()}; }

private:
  Attrs entry_;
  std::string summary_;
};

class PassContext {
public:
  explicit PassContext(fw_pass_context* handle) : handle_(handle) {}

  AttrsView options() const { return AttrsView(fw_pass_options(handle_)); }
  AttrsView settings() const { return AttrsView(fw_pass_settings(handle_)); }
  Target target() const {
    Target target{};
    target.size = sizeof(Target);
    detail::check(fw_pass_target(handle_, &target));
    return target;
  }
  Price price(const Nodes& kernel) const {
    Price price;
    fw_error* error = fw_pass_price(handle_, detail::handles(kernel).data(), kernel.size(), &price);
    if (error == nullptr) return price;
    if (fw_error_get_kind(error) != FW_ERROR_DECLINED) detail::raise(error);
    price.possible = refuse(fw_error_message(error));
    fw_error_free(error);
    return price;
  }
  void remark(Node node, const Decision& decision) const {
    fw_pass_remark(handle_, node.handle(), decision.allowed, decision.reason.c_str());
  }

  fw_pass_context* handle() const { return handle_; }

private:
  fw_pass_context* handle_;
};

using PassFunction = void (*)(Graph graph, PassContext context);

// Meant for designated initialisers; later releases add fields at the end.
struct Pass {
  std::string name;
  std::string summary;
  PassFunction run = nullptr;
  std::vector<Option> options{};
  std::vector<const char*> aliases{};
  std::vector<const char*> needs{};
  std::vector<const char*> after{};
  std::string order_reason{};
};

using Recipe = Values (*)(Graph graph, const Values& operands, AttrsView attrs);
using TypeRule = std::vector<Type> (*)(const std::vector<Type>& operands, AttrsView attrs);
using HostFunction = void (*)(const std::vector<Tensor>& operands, AttrsView attrs,
                              const std::vector<Tensor>& results);

namespace detail {

inline std::vector<fw_option> c_options(const std::vector<Option>& options) {
  std::vector<fw_option> list;
  list.reserve(options.size());
  for (const Option& option : options) list.push_back(option.c());
  return list;
}

inline std::vector<const char*> null_ended(std::vector<const char*> names) {
  names.push_back(nullptr);
  return names;
}

template <class Wrapper, class Handle>
std::vector<Wrapper> wrap_all(Handle* const* list, size_t count) {
  return std::vector<Wrapper>(list, list + count);
}

template <class Definition>
Definition named(const std::string& name, const std::string& summary) {
  Definition definition{};
  definition.size = sizeof(Definition);
  definition.name = name.c_str();
  definition.summary = summary.c_str();
  return definition;
}

}  // namespace detail

class Registry {
public:
  explicit Registry(fw_registry* handle) : handle_(handle) {}

  void add_pass(const std::string& name, const std::string& summary, PassFunction run) const {
    add_pass({.name = name, .summary = summary, .run = run});
  }

  void add_pass(const Pass& pass) const {
    const auto options = detail::c_options(pass.options);
    const auto aliases = detail::null_ended(pass.aliases);
    const auto needs = detail::null_ended(pass.needs);
    const auto after = detail::null_ended(pass.after);
    auto def = detail::named<fw_pass_def>(pass.name, pass.summary);
    def.options = options.data();
    def.option_count = options.size();
    def.aliases = aliases.data();
    def.needs = needs.data();
    def.after = after.data();
    def.order_reason = pass.order_reason.c_str();
    def.self = reinterpret_cast<void*>(pass.run);
    def.run = [](void* self, fw_graph* graph, fw_pass_context* context) {
      return detail::guarded(
          [&] { reinterpret_cast<PassFunction>(self)(Graph(graph), PassContext(context)); });
    };
    detail::check(fw_registry_add_pass(handle_, &def));
  }

  // An operator that is defined by its recipe.
  [[gnu::noinline]] void add_operator(const std::string& name, const std::string& summary,
                                      Recipe recipe) const {
    auto def = detail::named<fw_operator_def>(name, summary);
    def.self = reinterpret_cast<void*>(recipe);
    def.recipe = [](void* self, fw_graph* graph, fw_value* const* operands, size_t count,
                    const fw_attrs* attrs, fw_value_sink result, void* result_self) {
      return detail::guarded([&] {
        const Values given = detail::wrap_all<Value>(operands, count);
        for (const Value value :
             reinterpret_cast<Recipe>(self)(Graph(graph), given, AttrsView(attrs)))
          result(result_self, value.handle());
      });
    };
    detail::check(fw_registry_add_operator(handle_, &def));
  }

  // An operator with a type rule and a host function of its own.
  template <TypeRule Infer, HostFunction Compute>
  void add_operator(const std::string& name, const std::string& summary) const {
    auto def = detail::named<fw_operator_def>(name, summary);
    def.infer = [](void*, const fw_type* operands, size_t count, const fw_attrs* attrs,
                   fw_type_sink result, void* result_self) {
      return detail::guarded([&] {
        std::vector<Type> types(count);
        for (size_t i = 0; i < count; ++i) types[i] = Type::from_c(operands[i]);
        for (const Type& type : Infer(types, AttrsView(attrs))) result(result_self, type.c());
      });
    };
    def.compute = [](void*, fw_tensor* const* operands, size_t count, const fw_attrs* attrs,
                     fw_tensor* const* results, size_t result_count) {
      return detail::guarded([&] {
        Compute(detail::wrap_all<Tensor>(operands, count), AttrsView(attrs),
                detail::wrap_all<Tensor>(results, result_count));
      });
    };
    detail::check(fw_registry_add_operator(handle_, &def));
  }

  fw_registry* handle() const { return handle_; }

private:
  fw_registry* handle_;
};

}  // namespace fusewright

// Defines the plugin's entry point; the braces that follow register what it offers.
#define FUSEWRIGHT_PLUGIN(registry)                                             \
  static void fusewright_register(const ::fusewright::Registry&);               \
  extern "C" FW_API fw_error* fw_plugin_entry(fw_registry* handle) {            \
    return ::fusewright::detail::guarded([handle] {                             \
      ::fusewright::detail::check(fw_registry_require(handle, FW_API_VERSION)); \
      fusewright_register(::fusewright::Registry(handle));                      \
    });                                                                         \
  }                                                                             \
  static void fusewright_register(const ::fusewright::Registry&(registry))
