#include "chip.hpp"

#include <dlfcn.h>
#include <yaml-cpp/yaml.h>

#include <fusewright/types.hpp>
#include <map>

namespace fusewright::ascend {
namespace {

constexpr int64_t kLargestSize = int64_t{1} << 30;

std::string chip_path(const std::string& name, const std::string& directory) {
  if (name.starts_with('/')) return name;
  if (name.find_first_of("/.") != std::string::npos)
    return directory.empty() ? name : text(directory, '/', name);
  Dl_info library{};
  if (dladdr(&kLargestSize, &library) == 0) fail("cannot find the installed chip descriptions");
  const std::string file = library.dli_fname;
  return text(file.substr(0, file.rfind('/')), "/../../share/fusewright/chips/", name, ".yaml");
}

// Each key is taken once, so that what is left over is unknown.
class ChipFile {
public:
  explicit ChipFile(std::string path) : path_(std::move(path)) {
    const YAML::Node root = YAML::LoadFile(path_);
    if (!root.IsMap()) fail(path_, ": a chip description is a map of keys to values");
    for (const auto& entry : root) {
      if (!entries_.emplace(entry.first.Scalar(), entry.second).second)
        refuse(entry.first, text("the key '", entry.first.Scalar(), "' is repeated"));
    }
  }

  int64_t size(const char* key) {
    const YAML::Node node = take(key);
    const auto value = node.as<int64_t>(0);
    if (value < 1 || value > kLargestSize)
      refuse(node, text("'", key, "' must be an integer from 1 to ", kLargestSize));
    return value;
  }

  double positive(const char* key) {
    const YAML::Node node = take(key);
    const auto value = node.as<double>(0);
    const bool in_range = value > 1e-30 && value < 1e30;
    if (!in_range) refuse(node, text("'", key, "' must be a positive number"));
    return value;
  }

  void flags(const char* key, const std::map<std::string, bool*>& known) {
    const YAML::Node list = take(key);
    if (!list.IsSequence()) refuse(list, text("'", key, "' must be a list"));
    for (const YAML::Node& item : list) {
      const auto found = known.find(item.Scalar());
      if (found == known.end()) refuse(item, text("unknown unit '", item.Scalar(), "'"));
      *found->second = true;
    }
  }

  void expect_no_more() const {
    for (const auto& [key, node] : entries_) refuse(node, text("unknown key '", key, "'"));
  }

private:
  YAML::Node take(const char* key) {
    const auto entry = entries_.extract(key);
    if (!entry) fail(path_, ": the key '", key, "' is missing");
    return entry.mapped();
  }

  [[noreturn]] void refuse(const YAML::Node& node, const std::string& why) const {
    fail(path_, ':', node.Mark().line + 1, ':', node.Mark().column + 1, ": ", why);
  }

  std::string path_;
  std::map<std::string, YAML::Node> entries_;
};

Chip parse_chip(const std::string& path) {
  ChipFile file(path);
  Chip chip;
  chip.cores = file.size("cores");
  chip.ub_bytes = file.size("ub_bytes");
  chip.l1_bytes = file.size("l1_bytes");
  chip.alignment = file.size("alignment");
  chip.vector_bytes = file.size("vector_bytes");
  chip.cube_multiply_adds = file.size("cube_multiply_adds");
  file.flags("float16_only", {{"cube", &chip.float16_cube},
                              {"max_min_reduction", &chip.float16_max_min_reduction},
                              {"exp_log_compare", &chip.float16_exp_log_compare}});
  chip.clock_hz = file.positive("clock_hz");
  chip.bytes_per_second = file.positive("bytes_per_second");
  chip.launch_seconds = file.positive("launch_seconds");
  file.expect_no_more();
  if (chip.alignment % 16 != 0) fail(path, ": 'alignment' must be a multiple of 16");
  return chip;
}

}  // namespace

Chip read_chip(const std::string& name, const std::string& directory) {
  const std::string path = chip_path(name, directory);
  try {
    return parse_chip(path);
  } catch (const YAML::Exception& error) {
    fail("cannot read the chip description '", path, "': ", error.what());
  } catch (const std::ios_base::failure&) {
    fail("cannot read the chip description '", path, "': it is not a file");
  }
}

}  // namespace fusewright::ascend
