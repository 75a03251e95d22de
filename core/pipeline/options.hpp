// Typed options, to and from YAML.
#pragma once

#include "loader/library.hpp"
#include "pipeline/yaml.hpp"

namespace fusewright::core {

// A pass, backend or format with a value for each of its options.
struct Choice {
  const Definition* definition = nullptr;
  Attrs options{};
  std::map<std::string, std::string> places{};  // Where each string that a file gave starts.

  // Fails unless the definition declares the option, and the value has its type.
  void set(const Yaml& name, const Yaml& value);
  // The same for the text of a flag, where strings need no quotes and lists no brackets.
  void set(const std::string& name, const std::string& value, const std::string& origin);
  // "name: value" for each option that differs from its default.
  Names changed_options() const;
};

// A word from a flag, as a YAML node.
Yaml scalar_at(const std::string& origin, const std::string& word);

}  // namespace fusewright::core
