// rewrite: applies rules that stand in the pipeline file, or in files beside it.
#include <filesystem>
#include <fstream>
#include <fusewright/rewrite.hpp>
#include <fusewright/saved.hpp>

namespace {
namespace fw = fusewright;

void add_file(const fw::Rules& rules, const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || !std::filesystem::is_regular_file(path))
    fw::fail("cannot read the rules in '", path.string(), "'");
  rules.add(std::string(std::istreambuf_iterator(file), {}), path);
}

void rewrite(fw::Graph graph, fw::PassContext context) {
  const std::string written = context.options().get_string("rules");
  const std::vector<std::string> files = context.options().get_strings("files");
  if (written.empty() && files.empty()) fw::fail("it needs the option 'rules' or 'files'");
  const fw::Rules rules(written, {}, context.settings().get_string("place_of_rules", "<rules>"));
  const std::filesystem::path folder = context.settings().get_string("directory");
  for (const std::string& file : files) add_file(rules, folder / file);
  rules.apply(graph, context);
}

}  // namespace

FUSEWRIGHT_PLUGIN(registry) {
  fw::declare_cacheable(registry, {"files"});
  std::vector<fw::Option> options = fw::rule_options();
  options.emplace_back("rules", "", "The rules, as text");
  options.emplace_back("files", std::vector<std::string>(), "Files of rules, beside the pipeline");
  registry.add_pass({
      .name = "rewrite",
      .summary = "Apply rules: patterns, and what replaces them",
      .run = rewrite,
      .options = options,
  });
}
