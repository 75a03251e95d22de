// One function for each parser, shared by the fuzzer and by the test that replays its corpus.
#pragma once

#include <string_view>

namespace fusewright::fuzz {

// Gives the bytes to the parser of that name, and returns whether it took them. A refusal is fine;
// an exception is a finding.
bool feed(std::string_view target, std::string_view bytes);

}  // namespace fusewright::fuzz
