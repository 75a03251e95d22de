// Wording shared by messages.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fusewright::core {

using Names = std::vector<std::string>;

// "; did you mean 'x'?" if a choice is close, else the choices if they are few, else nothing.
std::string suggestion(std::string_view wrong, const Names& choices);

std::string join(const Names& names, std::string_view separator = ", ");

// Whether the text is well-formed UTF-8, with none of the control characters U+0080 to U+009F.
bool is_utf8(std::string_view text);

// The text with control characters and invalid UTF-8 as \xNN, so that it is safe on a terminal.
std::string printable(std::string_view text, bool keep_lines = false);

// In double quotes, as both JSON and YAML read it.
std::string quoted_text(std::string_view text);

}  // namespace fusewright::core
