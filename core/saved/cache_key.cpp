#include "saved/cache_key.hpp"

#include <algorithm>

#include "common/attr_text.hpp"
#include "common/files.hpp"

namespace fusewright::core {
namespace {

// Says whether the definition, with these options, may be cached. `directory` is the base of paths.
bool add_choice(const Choice& choice, const std::string& directory, std::string& key) {
  const Definition& definition = *choice.definition;
  if (!definition.cacheable) return false;
  key += definition.title();
  for (size_t i = 0; i < choice.options.size(); ++i) {
    const fw_attr option = choice.options.at(i);
    if (std::ranges::count(definition.cacheable->bypass_options, option.name) > 0 &&
        value_text(option) != value_text(definition.defaults.at(i)))
      return false;
    if (std::ranges::count(definition.cacheable->file_options, option.name) == 0) continue;
    const Names paths = option.kind == FW_ATTR_STRING
                            ? Names{choice.options.get_string(option.name)}
                            : choice.options.get_strings(option.name);
    for (const std::string& path : paths) {
      if (!path.empty()) key += hex_of(digest_of(read_file(resolve_path(path, directory), "file")));
    }
  }
  return true;
}

}  // namespace

std::optional<Digest> cache_key(const fw_pipeline& pipeline, const OpenModel& model) {
  const Definition* format = model.format();
  if (format == nullptr || !format->cacheable || !pipeline.backend->can_save()) return std::nullopt;
  std::string key = format->title();
  bool is_covered = add_choice(pipeline.backend_choice, pipeline.directory, key);
  if (pipeline.fallback_choice)
    is_covered &= add_choice(*pipeline.fallback_choice, pipeline.directory, key);
  for_each_pass(pipeline.steps, [&](const Step& step) {
    is_covered &= add_choice(step.pass, step.directory, key);
  });
  const std::optional<std::string> libraries = pipeline.host->identity();
  if (!is_covered || !libraries) return std::nullopt;
  const std::optional<Digest> source = model.source().digest();
  if (!source) return std::nullopt;
  detail::check(fw_pipeline_print(&pipeline, detail::append_text, &key));
  return digest_of(text(key, *libraries, pipeline.backend->identity(), hex_of(*source)));
}

}  // namespace fusewright::core
