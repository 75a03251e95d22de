// The limits that Linux's control groups, of version 1 or 2, put on this process. Each is the
// tightest among the process's own group and the groups above it.
#pragma once

#include <optional>
#include <string>

namespace fusewright::core {

// `root` is the folder that holds proc/ and sys/.
std::optional<double> cgroup_cores(const std::string& root = "");
std::optional<double> cgroup_memory_bytes(const std::string& root = "");

}  // namespace fusewright::core
