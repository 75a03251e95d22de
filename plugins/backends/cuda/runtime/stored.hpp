// A Program in a saved file. What it writes must be read by every later release.
#pragma once

#include <fusewright/saved.hpp>

#include "runtime/program.hpp"

namespace fusewright::cuda {

void write_program(Writer writer, const Program& program);
// Fills in all but what belongs to a device.
void read_program(Reader reader, Program& program);

}  // namespace fusewright::cuda
