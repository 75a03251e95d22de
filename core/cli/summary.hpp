// Short descriptions of kernels and sizes, and tables of them.
#pragma once

#include <fusewright/session.hpp>

#include "common/spelling.hpp"

namespace fusewright::cli {

// A kernel's operators, the costliest kinds first: "MatMul, Add x2, Erf".
std::string operators_of(Node kernel, size_t most = 6);
// The model's own nodes that it came from: "a, b and 7 more".
std::string sources_of(Node node, size_t most = 2);
// The backend's figure, or else the size of the kernel's operands, constants and results.
double bytes_moved(Node kernel, AttrsView facts);
// "700 nodes -> 60 kernels, compiled in 400 ms"
std::string headline_of(const Program& program, size_t nodes, double compile_seconds);

std::string bytes_text(double bytes);
std::string seconds_text(double seconds);
std::string plural(size_t count, const std::string& noun);

// `alignment` has '<' or '>' for each column.
std::string table(std::string_view alignment, const std::vector<core::Names>& rows);

// To standard output, and to standard error. Both make control characters harmless.
void say(std::string_view lines);
void warn(std::string_view lines);

}  // namespace fusewright::cli
