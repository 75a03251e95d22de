#include "emulator/access_log.hpp"

#include <algorithm>
#include <array>
#include <set>

namespace fusewright::cuda {

void AccessLog::add(const void* site, int thread, bool is_shared, uintptr_t address, int bytes) {
  const int count = made_[{site, is_shared, thread}]++;
  instructions_[{site, is_shared, thread / warp_threads, count}].push_back(
      {thread % warp_threads, address, bytes});
}

// Global memory moves in sectors of 32 bytes.
void AccessLog::count_global(const std::vector<Access>& accesses, AccessCounts& counts) {
  std::set<uintptr_t> sectors;
  for (const Access& access : accesses) {
    for (uintptr_t sector = access.address / 32; sector * 32 < access.address + access.bytes;
         ++sector)
      sectors.insert(sector);
  }
  counts.global_sectors += std::ssize(sectors);
}

// Shared memory has 32 banks of four bytes. It serves as many lanes together as ask for 128 bytes,
// and takes one more pass for each further word that they want of one bank.
void AccessLog::count_shared(const std::vector<Access>& accesses, AccessCounts& counts) {
  const int bytes = std::clamp(accesses[0].bytes, 4, 16);
  for (int piece = 0; piece < accesses[0].bytes; piece += bytes) {
    std::map<int, std::set<uintptr_t>> words;  // By the lanes that go together.
    for (const Access& access : accesses) {
      for (int byte = 0; byte < bytes; byte += 4)
        words[access.lane / (128 / bytes)].insert((access.address + piece + byte) / 4);
    }
    for (const auto& [lanes, wanted] : words) {
      std::array<int, 32> banks{};
      for (const uintptr_t word : wanted) ++banks[word % 32];
      counts.bank_conflicts += std::ranges::max(banks) - 1;
    }
  }
}

void AccessLog::count_into(AccessCounts& counts) {
  for (const auto& [instruction, accesses] : instructions_)
    std::get<bool>(instruction) ? count_shared(accesses, counts) : count_global(accesses, counts);
  instructions_.clear();
  made_.clear();
}

}  // namespace fusewright::cuda
