// What the IR needs from the host that owns the registry. The loader defines these.
#pragma once

#include <fusewright/c/plugin.h>

#include <string_view>

namespace fusewright::core {

void retain_host(fw_host* host);
void release_host(fw_host* host);

// Loads the operator's library if need be. Throws an Error that says where it looked.
// The definition lives as long as the host.
const fw_operator_def& find_operator(fw_host* host, std::string_view name);
bool has_operator(fw_host* host, std::string_view name);

}  // namespace fusewright::core
