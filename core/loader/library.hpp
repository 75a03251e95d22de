// One plugin library, and the host's copies of what it registered.
#pragma once

#include <fusewright/c/device.h>
#include <fusewright/c/saved.h>
#include <fusewright/c/script.h>

#include <deque>
#include <functional>
#include <fusewright/graph.hpp>
#include <map>
#include <memory>

#include "common/spelling.hpp"

namespace fusewright::core {

// What can be looked up: the four kinds of definition, and the file extensions that formats claim.
enum class Kind { Pass, Operator, Backend, Format, ModelExtension, TensorExtension };

const char* name_of(Kind kind);
// "pass cluster": the key of a look-up, and a line of a manifest.
std::string key_of(Kind kind, std::string_view name);

// As fw_registry_declare_cacheable.
struct Cacheable {
  Names file_options;
  Names bypass_options;
};

struct Definition {
  Kind kind = Kind::Pass;
  std::string name;
  std::string summary;
  std::string library;
  Attrs defaults;
  Attrs option_summaries;
  Names aliases, needs, after;
  std::string order_reason;
  Names model_extensions, tensor_extensions;
  // The one that `kind` selects holds the callbacks.
  fw_pass_def pass{};
  fw_operator_def op{};
  fw_backend_def backend{};
  fw_format_def format{};
  fw_device_def device{};           // For a backend that offers memory.
  fw_sizing_operator_def sizing{};  // For an operator that only a script can call.
  // For a format that writes scripts.
  fw_error* (*write_script)(void* self, void* model, fw_script* script) = nullptr;
  void* script_self = nullptr;
  fw_backend_saving_def saving{};  // For a backend that saves its executables.
  std::optional<Cacheable> cacheable;

  bool is_called(std::string_view name_or_alias) const;
  // "pass 'cluster' (path of the library)"
  std::string title() const;
};

struct Library {
  std::string path;
  bool loaded = false;
  std::deque<Definition> definitions{};
  std::map<std::string, const Definition*> by_key{};
  std::shared_ptr<const void> recipes{};  // What the operators of a .rules file refer to.
  size_t rules_hash = 0;                  // Of that file, as it was read.
};

// Fills the library from an entry function, or leaves it as it was.
void register_plugin(Library& library, const std::function<fw_error*(fw_registry*)>& entry);

// Maps the file, for good, and registers it. Does nothing if it is loaded.
void load_library(Library& library);

// The folder that holds libfusewright.so.
std::string host_library_folder();
// The folder of the installed plugins.
inline std::string plugin_folder() { return host_library_folder() + "/fusewright"; }

// Tells one build of a library from another; with no path, of this one. None if it has been
// replaced since this process first asked or loaded it, since a library is never loaded again.
std::optional<std::string> build_of_library(const std::string& path = {});

// Throws an error from a plugin's callback with the plugin named. A refusal keeps its kind.
void check_plugin(fw_error* error, const Definition& definition);

}  // namespace fusewright::core
