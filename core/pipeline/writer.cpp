// Writes a graph through the format that claims the file's extension.
#include "common/files.hpp"
#include "ir/symbolic.hpp"
#include "pipeline/pipeline.hpp"

using namespace fusewright;
using namespace fusewright::core;

struct fw_files {
  std::string name;
  StagedFiles staged;
};

const char* fw_files_name(const fw_files* files) { return files->name.c_str(); }

fw_error* fw_files_append(fw_files* files, const char* name, const void* data, size_t size) {
  return detail::guarded(
      [&] { files->staged.append(name, {static_cast<const char*>(data), size}); });
}

fw_error* fw_pipeline_write(const fw_pipeline* pipeline, const fw_graph* graph, const char* path) {
  return detail::guarded([&] {
    const Definition& writer = pipeline->host->format_for(Kind::ModelExtension, path);
    if (writer.format.write == nullptr) fail(writer.title(), " cannot write models");
    const auto chosen = pipeline->formats.find(writer.name);
    const bool has_options = chosen != pipeline->formats.end();
    const Attrs& options = has_options ? chosen->second.options : writer.defaults;
    const Graph given(const_cast<fw_graph*>(graph));
    const OwnedGraph copy =
        writer.format.writes_symbolic_extents ? given.clone() : pinned_copy(given);
    fw_files files{file_name_of(path), StagedFiles(folder_of(path))};
    check_plugin(writer.format.write(writer.format.self, copy.handle(), options.handle(), &files),
                 writer);
    files.staged.commit();
  });
}
