// One program as a record. It starts with the inputs that it serves, so that the rest is only read
// when it is wanted.
#pragma once

#include "runtime/program_cache.hpp"
#include "saved/records.hpp"

namespace fusewright::core {

// Declines if a part of the program cannot be saved.
void write_entry(Writer writer, const ProgramCache::Entry& entry);
InputPattern read_pattern(Reader reader);
// What follows the pattern.
std::shared_ptr<ProgramCache::Entry> read_entry(Reader reader, InputPattern pattern, fw_host* host,
                                                const BackendFinder& backends);

// An operator's name, and its library if that is a third party's.
void write_operator(Writer writer, const Definition& op);
const Definition& read_operator(Reader reader, fw_host* host);

}  // namespace fusewright::core
