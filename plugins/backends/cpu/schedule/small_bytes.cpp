#include "schedule/small_bytes.hpp"

#include <algorithm>
#include <map>
#include <mutex>

namespace fusewright::cpu {
namespace {

constexpr int max_small_byte = 64;
constexpr int64_t scanned_together = 256;

std::optional<int64_t> scan_for_centre(const uint8_t* bytes, int64_t count, uint8_t flip) {
  uint8_t low = UINT8_MAX;
  uint8_t high = 0;
  const auto add = [&](int64_t position) {
    low = std::min<uint8_t>(low, bytes[position] ^ flip);
    high = std::max<uint8_t>(high, bytes[position] ^ flip);
  };
  const auto fits = [&] { return high - low <= 2 * max_small_byte; };
  int64_t done = 0;
  for (; done + scanned_together <= count && fits(); done += scanned_together) {
    for (int64_t i = 0; i < scanned_together; ++i) add(done + i);
  }
  for (; done < count && fits(); ++done) add(done);
  if (!fits()) return std::nullopt;
  return std::clamp(128, high - max_small_byte, low + max_small_byte);
}

}  // namespace

std::optional<int64_t> centre_of_small_bytes(const Field& codes) {
  const Tensor& source = codes.source;
  if (codes.bits != 8 || bytes_of(source.dtype()) != 1) return std::nullopt;
  static std::mutex mutex;
  static std::map<std::pair<uint64_t, uint8_t>, std::optional<int64_t>> known;
  const std::pair key(source.id(), codes.flip);
  if (const std::lock_guard lock(mutex); known.contains(key)) return known[key];
  const auto centre = scan_for_centre(source.data<uint8_t>(), source.bytes(), codes.flip);
  source.evict();
  const std::lock_guard lock(mutex);
  return known[key] = centre;
}

}  // namespace fusewright::cpu
