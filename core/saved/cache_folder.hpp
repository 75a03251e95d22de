// The folders of cached programs: one for each key, which is used and dropped as a whole.
#pragma once

#include <memory>
#include <string>

namespace fusewright::core {

// What all of them may hold, from FUSEWRIGHT_CACHE_MIB. With 0, programs are not cached.
int64_t cache_limit_bytes();

// Makes the folder, and keeps other writers out of it until the result is freed. Null if it cannot,
// or if another is writing.
std::shared_ptr<void> lock_cache_folder(const std::string& folder);
void mark_cache_folder_used(const std::string& folder);
void remove_cache_folder(const std::string& folder);
// Drops the folders beside this one that were used longest ago, until it can take so many more
// bytes. False if it cannot, or if they would fill the disk.
bool make_room_in_cache(const std::string& folder, int64_t bytes, int64_t limit_bytes);

}  // namespace fusewright::core
