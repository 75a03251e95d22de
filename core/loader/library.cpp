#include "loader/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>
#include <cstring>
#include <fstream>
#include <mutex>

#include "common/files.hpp"
#include "rewrite/recipes.hpp"

namespace fusewright::core {
namespace {

// The dynamic loader maps a library's segments unchecked, and a short file then raises SIGBUS.
void require_whole_library(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  const auto size = static_cast<uint64_t>(file.tellg());
  if (size == 0) fail("the file is empty");
  ElfW(Ehdr) header{};
  file.seekg(0).read(reinterpret_cast<char*>(&header), sizeof header);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) fail("it is not a shared library");
  if (!file) fail("the file is cut off");
  if (header.e_phentsize != sizeof(ElfW(Phdr))) fail("it was built for another kind of machine");
  file.seekg(static_cast<std::streamoff>(header.e_phoff));
  for (size_t i = 0; i < header.e_phnum; ++i) {
    ElfW(Phdr) segment{};
    file.read(reinterpret_cast<char*>(&segment), sizeof segment);
    if (!file || segment.p_offset > size || segment.p_filesz > size - segment.p_offset)
      fail("the file is cut off");
  }
}

decltype(&fw_plugin_entry) entry_of(const std::string& path) {
  namespace dll = boost::dll;
  require_whole_library(path);
  build_of_library(path);
  dll::shared_library library;
  try {
    library.load(path, dll::load_mode::rtld_now | static_cast<dll::load_mode::type>(RTLD_NODELETE));
  } catch (const std::exception& error) {
    const std::string_view cause = error.what();
    const size_t start = cause.find("dlerror: ");
    const size_t end = cause.rfind("): ");
    const bool wrapped = start != cause.npos && end != cause.npos && start < end;
    const bool newer = cause.find("undefined symbol: fw_") != cause.npos;
    fail(wrapped ? cause.substr(start + 9, end - start - 9) : cause,
         newer ? "; it needs a newer Fusewright than " FUSEWRIGHT_VERSION : "");
  }
  if (!library.has("fw_plugin_entry"))
    fail("it is not a Fusewright plugin: it does not export fw_plugin_entry");
  return &library.get<fw_error*(fw_registry*)>("fw_plugin_entry");
}

// Found once, since the path may be relative to a current directory that changes.
const std::string& host_library_path() {
  static const std::string path = resolve_path(boost::dll::this_line_location());
  return path;
}

// While the file is surely the one that was loaded.
[[maybe_unused]] const bool has_own_build = build_of_library().has_value();

}  // namespace

void load_library(Library& library) {
  if (library.loaded) return;
  require_file(library.path, "plugin");
  try {
    if (extension_of(library.path) != ".rules")
      return register_plugin(library, entry_of(library.path));
    const size_t hash = std::hash<std::string>()(read_file(library.path, "plugin"));
    std::shared_ptr<const void> recipes;
    register_plugin(library, [&](fw_registry* registry) {
      return detail::guarded([&] { recipes = register_recipes(registry, library.path); });
    });
    library.recipes = recipes;
    library.rules_hash = hash;
    for (Definition& recipe : library.definitions) recipe.cacheable.emplace();
  } catch (const Error& error) {
    fail("cannot load the plugin '", library.path, "': ", error.what());
  }
}

std::string host_library_folder() { return folder_of(host_library_path()); }

std::optional<std::string> build_of_library(const std::string& path) {
  static std::mutex mutex;
  static auto& first_stamps = *new std::map<std::string, std::string>;
  std::string stamp = stamp_of(path.empty() ? host_library_path() : path);
  const std::lock_guard lock(mutex);
  if (first_stamps.emplace(path, stamp).first->second != stamp) return std::nullopt;
  return stamp;
}

}  // namespace fusewright::core
