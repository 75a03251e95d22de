#include "runtime/routines.hpp"

#include "runtime/sort.hpp"

namespace fusewright::cpu {
namespace {

void sort(std::span<const int64_t> arguments, void* const* buffers, void* scratch, int64_t chunk,
          int64_t chunks) {
  Sort sort;
  sort.keys = static_cast<BufferId>(arguments[1]);
  sort.values = static_cast<BufferId>(arguments[2]);
  sort.positions = static_cast<BufferId>(arguments[3]);
  sort.outer = arguments[4];
  sort.length = arguments[5];
  sort.inner = arguments[6];
  sort.kept = arguments[7];
  sort.descending = arguments[8] != 0;
  sort_lines(sort, static_cast<DType>(arguments[0]), buffers, scratch, {}, chunk, chunks);
}

}  // namespace

Routine routine_named(std::string_view name, size_t argument_count) {
  if (name == "sort" && argument_count == 9) return sort;
  fail("a kernel calls the routine '", name, "', which this Fusewright lacks");
}

const void* helper_named(std::string_view name) {
  static const std::map<std::string_view, const void*> helpers{};
  const auto found = helpers.find(name);
  return found != helpers.end() ? found->second : nullptr;
}

}  // namespace fusewright::cpu
