// A .rules file as a plugin: each of its recipes is an operator.
#pragma once

#include <fusewright/c/plugin.h>

#include <memory>
#include <string>

namespace fusewright::core {

// Gives what the operators need for as long as they are registered.
std::shared_ptr<const void> register_recipes(fw_registry* registry, const std::string& path);

}  // namespace fusewright::core
