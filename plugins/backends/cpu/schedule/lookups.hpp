// A quantised activation is a function of one byte, however long its formula. So it is looked up in
// a table of its 256 results, which the primitives' own definitions fill.
#pragma once

#include "lowering/build/lower.hpp"
#include "schedule/schedule.hpp"

namespace fusewright::cpu {

// A table has rows of this many bytes, in two halves. Each row but the first of its half is stored
// as its exclusive or with the row before, so that byte shuffles can look it up without blends.
constexpr int lookup_row = 16;
constexpr int lookup_half = 128;

// Puts a Lookup in the place of each long formula from a byte to a byte. `kernel` gives the host.
void tabulate_bytes(Nests& nests, Graph kernel, const KernelOptions& options);

}  // namespace fusewright::cpu
