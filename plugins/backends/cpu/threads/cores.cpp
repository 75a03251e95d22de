#include "threads/cores.hpp"

#include <fusewright/c/machine.h>
#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <vector>

namespace fusewright::cpu {

int default_thread_count() {
  int count = omp_get_max_threads();
  const char* asked = std::getenv("OMP_NUM_THREADS");
  if (asked != nullptr && std::strtol(asked, nullptr, 10) > 0) return count;
  // OpenMP's own number follows the affinity only as it was when OpenMP was loaded.
  const int allowed = omp_get_num_procs();
  if (allowed < sysconf(_SC_NPROCESSORS_ONLN)) count = std::min(count, allowed);
  const double quota = fw_cpu_quota();
  return quota > 0 && quota < count ? static_cast<int>(std::ceil(quota)) : count;
}

void spread_over_openmp_places() {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> ids(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, ids.data());
    for (const int id : ids) CPU_SET(id, &cores);
  }
  if (CPU_COUNT(&cores) > 0) sched_setaffinity(0, sizeof cores, &cores);
}

}  // namespace fusewright::cpu
