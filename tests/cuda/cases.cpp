#include "cases.hpp"

#include <dirent.h>
#include <sys/stat.h>

#include <fstream>

namespace fusewright::test {

std::set<std::string> names_in(const std::string& folder, std::string_view extension) {
  std::set<std::string> names;
  DIR* listing = opendir(folder.c_str());
  if (listing == nullptr) return names;
  while (const dirent* entry = readdir(listing)) {
    const std::string name = entry->d_name;
    if (name.ends_with(extension)) names.insert(name.substr(0, name.size() - extension.size()));
  }
  closedir(listing);
  return names;
}

OwnedGraph graph_of(const std::string& name) {
  const Model model(host(), text(CASES, '/', name, ".fwir"));
  std::vector<std::optional<Type>> types;
  for (const Port& port : model.inputs()) types.emplace_back(Type{*port.dtype, *port.shape});
  return model.build(types);
}

std::string remark_in(const std::string& name, const std::string& label) {
  const std::string start = text("# ", label, ": ");
  std::ifstream file(text(CASES, '/', name, ".fwir"));
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(start)) return line.substr(start.size());
  }
  return "";
}

Pipeline emulated(const Settings& settings) {
  Pipeline pipeline(host(), "cuda");
  pipeline.set("backend.device", "emulate");
  for (const auto& [key, value] : settings) pipeline.set(key, value);
  return pipeline;
}

std::string all_of(const Program& program, const char* fact) {
  std::string all;
  for (const Node kernel : program.plan().nodes("Fused")) {
    all += text(all.empty() ? "" : "; ", program.report(kernel).get_string(fact));
  }
  return all;
}

bool has(const std::string& whole, const char* part) { return whole.find(part) != whole.npos; }

Counted counted(Graph graph, Settings settings) {
  settings.emplace_back("backend.count_accesses", "true");
  const Program program(emulated(settings), graph);
  const Tensors inputs = random_inputs(graph);
  EXPECT_TRUE(close(program.run(inputs), interpret(graph, inputs)));
  const Attrs facts = program.report();
  return {all_of(program, "schedule"), all_of(program, "code"),
          32 * facts.get_int("global_sectors"), facts.get_int("bank_conflicts")};
}

Settings edited(const Scratch& scratch, const std::string& edit) {
  const std::string compiler =
      scratch.write("compiler", text("#!/bin/sh\nfor word; do case $word in *.cpp) sed -i '", edit,
                                     "' \"$word\";; esac; done\nexec c++ \"$@\"\n"));
  chmod(compiler.c_str(), S_IRWXU);
  return {{"backend.host_compiler", compiler}, {"cache_directory", ""}};
}

::testing::AssertionResult is_right_after(const std::string& edit, const std::string& name) {
  const Scratch scratch;
  return matches_interpreter(emulated(edited(scratch, edit)), graph_of(name));
}

}  // namespace fusewright::test
