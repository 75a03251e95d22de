// fusewright-manifest LIBRARY writes LIBRARY.manifest, the names that the plugin registers, so that
// a host need not load the library to learn them.
#include <fusewright/session.hpp>

#include "common/files.hpp"

namespace {

using namespace fusewright;

std::string manifest_of(const std::string& library) {
  std::vector<Entry> entries;
  Host().entries(entries, library);
  std::string lines;
  for (const Entry& entry : entries) {
    const auto add = [&](const std::string& kind, const core::Names& names) {
      for (const std::string& name : names) lines += text(kind, ' ', name, '\n');
    };
    add(entry.kind, {entry.name});
    add(entry.kind, entry.details.get_strings("aliases"));
    add("model extension", entry.details.get_strings("model_extensions"));
    add("tensor extension", entry.details.get_strings("tensor_extensions"));
  }
  return lines;
}

}  // namespace

int main(int count, char** words) {
  if (count != 2) {
    std::fputs("usage: fusewright-manifest LIBRARY\n", stderr);
    return 2;
  }
  const std::string manifest = text(words[1], ".manifest");
  try {
    core::write_file(manifest, manifest_of(words[1]));
    return 0;
  } catch (const std::exception& error) {
    std::remove(manifest.c_str());
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
