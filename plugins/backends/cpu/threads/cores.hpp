// The cores that this process may use.
#pragma once

namespace fusewright::cpu {

// OMP_NUM_THREADS if it is set. Otherwise OpenMP's number, which PyTorch may have changed, but no
// more than the thread's affinity or the container's quota allows.
int default_thread_count();

// Under OMP_PROC_BIND, OpenMP ties the main thread to one place, and a new thread inherits that.
// This frees the calling thread to run in any of the places.
void spread_over_openmp_places();

}  // namespace fusewright::cpu
