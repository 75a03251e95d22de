// Whole files that hold code, and that other threads and processes may be using.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fusewright::cache {

// Nothing unless it is a regular file of the user's own: another user's code is not to be run.
std::optional<std::string> read_file(const std::string& path, int64_t max_bytes = INT64_MAX);
// Makes the folders above it. Readers see the old file or the whole new one.
bool write_file(const std::string& path, std::string_view bytes);

}  // namespace fusewright::cache
