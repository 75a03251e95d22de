#include "common/cgroups.hpp"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <vector>

namespace fusewright::core {
namespace {

bool is_listed(const std::string& word, const std::string& with_commas) {
  return (',' + with_commas + ',').find(',' + word + ',') != std::string::npos;
}

struct Membership {
  bool is_version_1 = false;
  std::string path;
};

// Lines are "4:cpu,cpuacct:/a/b" in version 1, and "0::/a/b" in version 2. Where a system has
// both, a controller that version 1 lists is not in version 2.
std::optional<Membership> membership_of(const std::string& root, const std::string& controller) {
  std::optional<Membership> found;
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    if (is_listed(controller, controllers)) return Membership{true, path};
    if (controllers.empty()) found = {false, path};
  }
  return found;
}

// The table of mounts writes a space as \040 and a backslash, which systemd's names have, as \134.
std::string unescaped(const std::string& path) {
  std::string plain;
  for (size_t at = 0; at < path.size(); ++at) {
    const bool is_escape = path[at] == '\\' && at + 3 < path.size();
    const auto digit = [&](size_t nth) { return path[at + nth] - '0'; };
    plain += is_escape ? static_cast<char>(digit(1) * 64 + digit(2) * 8 + digit(3)) : path[at];
    if (is_escape) at += 3;
  }
  return plain;
}

// The folders of the group and of those above it, as far as they are mounted. In a container, the
// top of the mount is often the container's own group.
std::vector<std::string> folders_of(const std::string& root, const std::string& controller) {
  const std::optional<Membership> group = membership_of(root, controller);
  if (!group) return {};
  std::vector<std::string> folders;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream words(line);
    std::string skipped, top, mount_point, type, options;
    words >> skipped >> skipped >> skipped >> top >> mount_point;
    while (words >> skipped && skipped != "-") {
    }
    words >> type >> skipped >> options;
    if (group->is_version_1 ? type != "cgroup" || !is_listed(controller, options)
                            : type != "cgroup2") {
      continue;
    }
    top = top == "/" ? "" : unescaped(top);
    if (!(group->path + '/').starts_with(top + '/')) continue;
    for (std::string below = group->path.substr(top.size());; below.resize(below.rfind('/'))) {
      folders.push_back(root + unescaped(mount_point) + below + '/');
      if (below.empty()) break;
    }
  }
  return folders;
}

// Both "max" and -1 stand for no limit, as does a file that is not there.
void tighten(std::optional<double>& limit, double amount) {
  if (amount > 0) limit = std::min(limit.value_or(amount), amount);
}

double number_in(const std::string& path) {
  double number = 0;
  std::ifstream(path) >> number;
  return number;
}

}  // namespace

std::optional<double> cgroup_cores(const std::string& root) {
  std::optional<double> cores;
  for (const std::string& folder : folders_of(root, "cpu")) {
    double quota = number_in(folder + "cpu.cfs_quota_us");
    double period = number_in(folder + "cpu.cfs_period_us");
    std::ifstream(folder + "cpu.max") >> quota >> period;
    if (period > 0) tighten(cores, quota / period);
  }
  return cores;
}

std::optional<double> cgroup_memory_bytes(const std::string& root) {
  std::optional<double> bytes;
  for (const std::string& folder : folders_of(root, "memory")) {
    tighten(bytes, number_in(folder + "memory.max"));
    tighten(bytes, number_in(folder + "memory.limit_in_bytes"));
  }
  return bytes;
}

}  // namespace fusewright::core
