#include "loader/host.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "common/files.hpp"
#include "ir/host_link.hpp"

using namespace fusewright;
using namespace fusewright::core;

namespace {

constexpr std::string_view kManifestSuffix = ".manifest";

Names split(std::string_view list, char separator) {
  Names parts;
  while (!list.empty()) {
    const size_t end = std::min(list.find(separator), list.size());
    if (end > 0) parts.emplace_back(list.substr(0, end));
    list.remove_prefix(std::min(end + 1, list.size()));
  }
  return parts;
}

Names manifest_keys(const std::string& manifest) {
  return split(read_file(manifest, "manifest"), '\n');
}

std::string clash(const std::string& key, const Library& first, const Library& second) {
  return text("two libraries offer the ", key, ": '", first.path, "' and '", second.path, "'");
}

void visit_entries(const Library& library, void (*sink)(void*, const fw_entry*), void* self) {
  for (const Definition& definition : library.definitions) {
    std::vector<fw_option> options(definition.defaults.size());
    for (size_t i = 0; i < options.size(); ++i) {
      options[i] = {definition.defaults.at(i),
                    static_cast<const char*>(definition.option_summaries.at(i).data)};
    }
    const Attrs details{{"aliases", definition.aliases},
                        {"needs", definition.needs},
                        {"after", definition.after},
                        {"model_extensions", definition.model_extensions},
                        {"tensor_extensions", definition.tensor_extensions}};
    const fw_entry entry{sizeof(fw_entry),        name_of(definition.kind),
                         definition.name.c_str(), definition.summary.c_str(),
                         library.path.c_str(),    options.data(),
                         options.size(),          details.handle()};
    sink(self, &entry);
  }
}

}  // namespace

fw_host::fw_host() : paths_{plugin_folder()} {
  const char* listed = secure_getenv("FUSEWRIGHT_PLUGIN_PATH");
  for (const std::string& path : split(listed != nullptr ? listed : "", ':'))
    paths_.push_back(resolve_path(path));
}

void fw_host::add_path(const std::string& path) {
  if (!is_folder(path)) require_file(path, "plugin path");
  const std::lock_guard lock(mutex_);
  if (is_file(path)) load(path);  // A library that was asked for by name must not fail quietly.
  paths_.push_back(resolve_path(path));
}

void fw_host::add_plugin(const std::string& name,
                         const std::function<fw_error*(fw_registry*)>& entry) {
  Library library{.path = name};
  try {
    register_plugin(library, entry);
  } catch (const Error& error) {
    fail("cannot add the plugin '", name, "': ", error.what());
  }
  for (Definition& definition : library.definitions) definition.cacheable.reset();
  const std::lock_guard lock(mutex_);
  for (const auto& [key, definition] : library.by_key) {
    if (preferred_.contains(key)) fail(clash(key, *preferred_[key], library));
  }
  const Library& kept = in_process_.emplace_back(std::move(library));
  for (const auto& [key, definition] : kept.by_key) prefer(key, kept);
}

const Library& fw_host::load(const std::string& path) {
  const std::lock_guard lock(mutex_);
  Library& library = library_at(path);
  load_library(library);
  return library;
}

void fw_host::prefer_operators_and_formats(const Library& library) {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, definition] : library.by_key) {
    if (definition->kind == Kind::Operator || definition->kind == Kind::Format)
      prefer(key, library);
  }
}

void fw_host::prefer(const std::string& key, const Library& library) {
  const Library* winner = preferred_.emplace(key, &library).first->second;
  if (winner != &library) fail(clash(key, *winner, library));
}

const Definition* fw_host::try_find(Kind kind, std::string_view name, const Libraries& listed) {
  const Definition* found = look_up(kind, name, listed);
  if (found != nullptr && kind == Kind::Operator && !found->cacheable)
    has_served_uncacheable_operator_ = true;
  return found;
}

const Definition* fw_host::look_up(Kind kind, std::string_view name, const Libraries& listed) {
  const std::string key = key_of(kind, name);
  const std::lock_guard lock(mutex_);
  const Library* chosen = nullptr;
  for (const Library* library : listed) {
    if (!library->by_key.contains(key)) continue;
    if (chosen != nullptr && chosen != library) fail(clash(key, *chosen, *library));
    chosen = library;
  }
  if (chosen == nullptr && preferred_.contains(key)) chosen = preferred_[key];
  if (chosen != nullptr) return chosen->by_key.at(key);

  index_new_paths();
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  const std::vector<Library*>& offers = found->second;
  if (offers.size() > 1)
    fail(clash(key, *offers[0], *offers[1]), "; list one under `plugins:` in the pipeline");
  load_library(*offers[0]);
  if (!offers[0]->by_key.contains(key))
    fail("the plugin '", offers[0]->path, "' lacks the ", key, ", which its manifest lists");
  return offers[0]->by_key.at(key);
}

const Definition& fw_host::find(Kind kind, std::string_view name, const Libraries& listed) {
  if (const Definition* found = try_find(kind, name, listed)) {
    // An alias leads to whatever has taken the place of its pass.
    return kind == Kind::Pass ? *try_find(kind, found->name, listed) : *found;
  }
  const std::lock_guard lock(mutex_);
  const std::string prefix = key_of(kind, "");
  std::set<std::string> known;
  const auto collect = [&](const auto& by_key) {
    for (const auto& [key, unused] : by_key) {
      if (key.starts_with(prefix)) known.insert(key.substr(prefix.size()));
    }
  };
  collect(index_);
  collect(preferred_);
  for (const Library* library : listed) collect(library->by_key);
  fail("unknown ", name_of(kind), " '", name, "'", suggestion(name, {known.begin(), known.end()}),
       where_it_looked(key_of(kind, name)));
}

const Definition& fw_host::format_for(Kind extension_kind, const std::string& path) {
  try {
    return find(Kind::Format, find(extension_kind, extension_of(path)).name);
  } catch (const Error& error) {
    fail(path, ": ", error.what());
  }
}

Libraries fw_host::load_all(Names& problems) {
  const std::lock_guard lock(mutex_);
  index_new_paths();
  problems = unusable_;
  Libraries loaded;
  for (Library* library : offered_) {
    try {
      load_library(*library);
      loaded.push_back(library);
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
  }
  for (const auto& [key, offers] : index_) {
    if (offers.size() > 1 && !preferred_.contains(key))
      problems.push_back(clash(key, *offers[0], *offers[1]));
  }
  for (const Library& library : in_process_) loaded.push_back(&library);
  return loaded;
}

std::optional<std::string> fw_host::identity() {
  const std::lock_guard lock(mutex_);
  index_new_paths();
  std::optional<std::string> all = build_of_library();
  for (const auto& [path, library] : libraries_) {
    const std::optional<std::string> build =
        library.recipes ? text(library.rules_hash) : build_of_library(path);
    if (!all || !build) return std::nullopt;
    *all += text('\n', path, ' ', *build);
  }
  for (const auto& [key, library] : preferred_) {
    if (all && !key.starts_with(key_of(Kind::Pass, "")))
      *all += text('\n', key, ' ', library->path);
  }
  return all;
}

Library& fw_host::library_at(const std::string& path) {
  const std::string resolved = resolve_path(path);
  return libraries_.try_emplace(resolved, Library{.path = resolved}).first->second;
}

void fw_host::index_new_paths() {
  for (; indexed_paths_ < paths_.size(); ++indexed_paths_) {
    const std::string path = paths_[indexed_paths_];
    for (const std::string& library : is_file(path) ? Names{path} : files_in(path, ".so"))
      index_library(library);
  }
}

void fw_host::index_library(const std::string& path) {
  Library& library = library_at(path);
  if (std::ranges::find(offered_, &library) != offered_.end()) return;
  const std::string manifest = text(library.path, kManifestSuffix);
  Names keys;
  try {
    if (is_file(manifest)) keys = manifest_keys(manifest);
    if (keys.empty()) load_library(library);
  } catch (const Error& error) {
    unusable_.emplace_back(error.what());
    return;
  }
  if (library.loaded) keys.clear();
  for (const auto& [key, definition] : library.by_key) keys.push_back(key);
  for (const std::string& key : std::set(keys.begin(), keys.end())) index_[key].push_back(&library);
  offered_.push_back(&library);
}

std::string fw_host::where_it_looked(const std::string& key) const {
  std::string notes = "\n  looked in: " + join(paths_);
  for (const std::string& folder : paths_) {
    for (const std::string& manifest : files_in(folder, kManifestSuffix)) {
      const std::string library = manifest.substr(0, manifest.size() - kManifestSuffix.size());
      if (!is_file(library) && std::ranges::count(manifest_keys(manifest), key) > 0)
        notes += text("\n  it belongs to '", library, "', which is missing");
    }
  }
  for (const std::string& problem : unusable_) notes += "\n  " + problem;
  return notes;
}

namespace fusewright::core {

void retain_host(fw_host* host) { ++host->references; }

void release_host(fw_host* host) {
  if (--host->references == 0) delete host;
}

HostRef share(fw_host* host) {
  retain_host(host);
  return {host, release_host};
}

bool has_operator(fw_host* host, std::string_view name) {
  return host->try_find(Kind::Operator, name) != nullptr;
}

const fw_operator_def& find_operator(fw_host* host, std::string_view name) {
  return host->find(Kind::Operator, name).op;
}

}  // namespace fusewright::core

fw_error* fw_host_new(fw_host** host) {
  return detail::guarded([&] { *host = new fw_host(); });
}

void fw_host_free(fw_host* host) {
  if (host != nullptr) release_host(host);
}

fw_error* fw_host_add_path(fw_host* host, const char* path) {
  return detail::guarded([&] { host->add_path(path); });
}

fw_error* fw_host_add_plugin(fw_host* host, const char* name,
                             fw_error* (*entry)(void* self, fw_registry* registry), void* self) {
  return detail::guarded([&] {
    host->add_plugin(name, [&](fw_registry* registry) { return entry(self, registry); });
  });
}

fw_error* fw_host_entries(fw_host* host, const char* library,
                          void (*sink)(void* self, const fw_entry* entry), void* self) {
  return detail::guarded([&] {
    Names problems;
    const Libraries asked =
        library != nullptr ? Libraries{&host->load(library)} : host->load_all(problems);
    for (const Library* each : asked) visit_entries(*each, sink, self);
    if (!problems.empty()) fail(join(problems, "\n"));
  });
}

fw_error* fw_host_read_tensor(fw_host* host, const char* path, fw_tensor** tensor) {
  return detail::guarded([&] {
    require_file(path, "tensor file");
    const Definition& reader = host->format_for(Kind::TensorExtension, path);
    if (reader.format.read_tensor == nullptr) fail(reader.title(), " cannot read tensors");
    check_plugin(reader.format.read_tensor(reader.format.self, path, tensor), reader);
  });
}
