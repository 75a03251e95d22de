// A program in a saved file, as docs/saved-format.md defines it.
#pragma once

#include <fusewright/saved.hpp>

#include "runtime/program.hpp"

namespace fusewright::cpu {

void write_program(Writer writer, const Program& program);
// It declines if this processor lacks the instructions.
Program read_program(Reader reader);

}  // namespace fusewright::cpu
