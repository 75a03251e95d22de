// Takes a plugin's definitions, checks them, and keeps copies.
#include <algorithm>
#include <cstring>

#include "loader/library.hpp"

struct fw_registry {
  fusewright::core::Library library;
  bool version_checked = false;
  std::optional<fusewright::core::Cacheable> cacheable{};
};

namespace fusewright::core {
namespace {

Names copy_names(const char* const* list) {
  Names names;
  for (; list != nullptr && *list != nullptr; ++list) names.emplace_back(*list);
  return names;
}

// Every definition starts with size, name and summary. Fields that the plugin lacks stay zero.
template <class Def>
Definition copy_definition(Kind kind, const Def* from, Def Definition::* field) {
  if (from == nullptr || from->size < offsetof(Def, self) + sizeof(void*))
    fail("the definition of a ", name_of(kind), " does not start with its size");
  Definition definition;
  definition.kind = kind;
  std::memcpy(&(definition.*field), from, std::min(from->size, sizeof(Def)));
  definition.name = from->name != nullptr ? from->name : "";
  definition.summary = from->summary != nullptr ? from->summary : "";
  if constexpr (requires { from->options; }) {
    for (const fw_option& option : std::span(from->options, from->option_count)) {
      const fw_attr value = option.default_value;
      if (value.name == nullptr || value.kind < FW_ATTR_BOOL || value.kind > FW_ATTR_STRINGS)
        fail(name_of(kind), " '", definition.name, "' has an option with no name or no valid kind");
      if (definition.defaults.has(value.name))
        fail(name_of(kind), " '", definition.name, "' repeats the option '", value.name, "'");
      definition.defaults.set(value);
      definition.option_summaries.set(value.name, option.summary != nullptr ? option.summary : "");
    }
  }
  return definition;
}

void require(bool holds, const Definition& definition, const char* what) {
  if (!holds) fail(name_of(definition.kind), " '", definition.name, "' needs ", what);
}

void claim(Library& library, Kind kind, const Names& names, const Definition& definition) {
  for (const std::string& name : names) {
    const bool plain = std::ranges::all_of(name, [](unsigned char c) { return c > ' '; });
    if (name.empty() || !plain) fail("'", name, "' cannot be the name of a ", name_of(kind));
    if (kind == Kind::Pass &&
        (name == "repeat" || name == "legalize" || name == "backend" || name == "fallback"))
      fail("a pass cannot be named '", name, "': pipelines reserve that word");
    if (!library.by_key.emplace(key_of(kind, name), &definition).second)
      fail("it registers the ", name_of(kind), " '", name, "' twice");
  }
}

void add(fw_registry* registry, const Definition& added) {
  if (!registry->version_checked) fail("it must call fw_registry_require first");
  Library& library = registry->library;
  Definition& definition = library.definitions.emplace_back(added);
  definition.library = library.path;
  definition.op.name = definition.name.c_str();
  definition.op.summary = definition.summary.c_str();
  claim(library, definition.kind, {definition.name}, definition);
  claim(library, definition.kind, definition.aliases, definition);
  claim(library, Kind::ModelExtension, definition.model_extensions, definition);
  claim(library, Kind::TensorExtension, definition.tensor_extensions, definition);
}

}  // namespace

const char* name_of(Kind kind) {
  constexpr std::array kNames{"pass",   "operator",        "backend",
                              "format", "model extension", "tensor extension"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string key_of(Kind kind, std::string_view name) { return text(name_of(kind), ' ', name); }

bool Definition::is_called(std::string_view name_or_alias) const {
  return name == name_or_alias || std::ranges::find(aliases, name_or_alias) != aliases.end();
}

std::string Definition::title() const {
  return text(name_of(kind), " '", name, "' (", library, ')');
}

void register_plugin(Library& library, const std::function<fw_error*(fw_registry*)>& entry) {
  fw_registry registry{.library = {.path = library.path, .loaded = true}};
  detail::check(entry(&registry));
  for (Definition& definition : registry.library.definitions)
    definition.cacheable = registry.cacheable;
  library = std::move(registry.library);
}

void check_plugin(fw_error* error, const Definition& definition) {
  try {
    detail::check(error);
  } catch (const Error& cause) {
    if (cause.kind() != ErrorKind::Internal) throw;
    throw Error(cause.kind(), text(definition.title(), " failed: ", cause.what()));
  }
}

}  // namespace fusewright::core

using namespace fusewright;
using namespace fusewright::core;

fw_error* fw_registry_require(fw_registry* registry, uint32_t api_version) {
  return detail::guarded([&] {
    if (api_version > FW_API_VERSION)
      fail("it is too new: it needs version ", api_version, " of the plugin API, and Fusewright ",
           FUSEWRIGHT_VERSION, " has version ", FW_API_VERSION);
    registry->version_checked = true;
  });
}

fw_error* fw_registry_add_pass(fw_registry* registry, const fw_pass_def* pass) {
  return detail::guarded([&] {
    Definition definition = copy_definition(Kind::Pass, pass, &Definition::pass);
    require(pass->run != nullptr, definition, "a function to run");
    definition.aliases = copy_names(pass->aliases);
    definition.needs = copy_names(pass->needs);
    definition.after = copy_names(pass->after);
    if (pass->order_reason != nullptr) definition.order_reason = pass->order_reason;
    add(registry, definition);
  });
}

fw_error* fw_registry_add_operator(fw_registry* registry, const fw_operator_def* op) {
  return detail::guarded([&] {
    const Definition definition = copy_definition(Kind::Operator, op, &Definition::op);
    const bool opaque = op->recipe == nullptr;
    const int rules =
        (op->infer != nullptr ? 1 : 0) + (definition.op.infer_symbolic != nullptr ? 1 : 0);
    require(rules == (opaque ? 1 : 0) && (op->compute != nullptr) == opaque, definition,
            "either a recipe, or both a type rule and a host function");
    add(registry, definition);
  });
}

fw_error* fw_registry_add_backend(fw_registry* registry, const fw_backend_def* backend) {
  return detail::guarded([&] {
    const Definition definition = copy_definition(Kind::Backend, backend, &Definition::backend);
    require(backend->create && backend->destroy && backend->target && backend->price &&
                backend->compile && backend->free_executable && backend->new_context &&
                backend->free_context && backend->run,
            definition, "every callback except `report`");
    require(!definition.backend.bind_symbols == !definition.backend.borrow_arena, definition,
            "both `bind_symbols` and `borrow_arena`, or neither");
    require(!definition.backend.takes_symbolic_extents || definition.backend.bind_symbols,
            definition, "`bind_symbols` to take symbolic extents");
    add(registry, definition);
  });
}

fw_error* fw_registry_add_device(fw_registry* registry, const fw_device_def* device) {
  return detail::guarded([&] {
    if (device == nullptr || device->size < offsetof(fw_device_def, copied) + sizeof(void*))
      fail("the definition of a device does not start with its size");
    const std::string name = device->name != nullptr ? device->name : "";
    for (Definition& definition : registry->library.definitions) {
      if (definition.kind != Kind::Backend || definition.name != name) continue;
      require(device->identify && device->allocate && device->free && device->copy &&
                  device->synchronise && device->order && device->is_capturing && device->run &&
                  device->copied,
              definition, "every callback of its device");
      std::memcpy(&definition.device, device, std::min(device->size, sizeof definition.device));
      return;
    }
    fail("it adds a device for the backend '", name, "', which it has not added");
  });
}

fw_error* fw_registry_add_format(fw_registry* registry, const fw_format_def* format) {
  return detail::guarded([&] {
    Definition definition = copy_definition(Kind::Format, format, &Definition::format);
    definition.model_extensions = copy_names(format->model_extensions);
    definition.tensor_extensions = copy_names(format->tensor_extensions);
    require(!format->open || (format->build && format->close), definition,
            "`build` and `close` beside `open`");
    require(definition.tensor_extensions.empty() || format->read_tensor, definition,
            "`read_tensor` for its tensor extensions");
    add(registry, definition);
  });
}

fw_error* fw_registry_add_sizing_operator(fw_registry* registry, const fw_sizing_operator_def* op) {
  return detail::guarded([&] {
    Definition definition = copy_definition(Kind::Operator, op, &Definition::sizing);
    require(op->compute != nullptr, definition, "a host function");
    definition.op.infer = [](void*, const fw_type*, size_t, const fw_attrs*, fw_type_sink, void*) {
      return fw_error_new(FW_ERROR_INPUT,
                          "the size of its result depends on data, so no single graph holds it; a "
                          "session runs it");
    };
    add(registry, definition);
  });
}

fw_error* fw_registry_add_script_reader(fw_registry* registry, const char* format,
                                        fw_error* (*write)(void* self, void* model,
                                                           fw_script* script),
                                        void* self) {
  return detail::guarded([&] {
    for (Definition& definition : registry->library.definitions) {
      if (definition.kind != Kind::Format || definition.name != format) continue;
      require(definition.format.open != nullptr && write != nullptr, definition,
              "`open` and a function that writes its scripts");
      definition.write_script = write;
      definition.script_self = self;
      return;
    }
    fail("it adds a script reader for the format '", format, "', which it has not added");
  });
}

fw_error* fw_registry_add_backend_saving(fw_registry* registry,
                                         const fw_backend_saving_def* saving) {
  return detail::guarded([&] {
    if (saving == nullptr ||
        saving->size < offsetof(fw_backend_saving_def, identity) + sizeof(void*))
      fail("the definition of a backend's saving does not start with its size");
    const std::string name = saving->name != nullptr ? saving->name : "";
    for (Definition& definition : registry->library.definitions) {
      if (definition.kind != Kind::Backend || definition.name != name) continue;
      require(saving->save && saving->load && saving->identity, definition,
              "`save`, `load` and `identity` together");
      std::memcpy(&definition.saving, saving, std::min(saving->size, sizeof definition.saving));
      return;
    }
    fail("it adds saving for the backend '", name, "', which it has not added");
  });
}

fw_error* fw_registry_declare_cacheable(fw_registry* registry, const char* const* file_options,
                                        const char* const* bypass_options) {
  return detail::guarded([&] {
    registry->cacheable = Cacheable{copy_names(file_options), copy_names(bypass_options)};
  });
}
