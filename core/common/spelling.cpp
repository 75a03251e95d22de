#include "common/spelling.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>

namespace fusewright::core {
namespace {

constexpr size_t kMostChoicesListed = 16;

size_t edit_distance(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (lower(letter) == lower(b[j]) ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

// The length of the well-formed UTF-8 character that starts the text, or 0.
size_t character_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return 1;
  if (first < 0xC2 || first > 0xF4) return 0;
  const size_t length = 2 + (first >= 0xE0 ? 1 : 0) + (first >= 0xF0 ? 1 : 0);
  if (text.size() < length) return 0;
  char32_t code = first & (0x7F >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3F);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool reserved = code < 0xA0 || (code >= 0xD800 && code < 0xE000) || code > 0x10FFFF;
  return overlong || reserved ? 0 : length;
}

// Writes each byte that is not printable text as `prefix` and two hexadecimal digits.
std::string escaped(std::string_view text, std::string_view prefix, bool keep_lines) {
  std::string out;
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text[0]);
    const bool control = (byte < 0x20 && (!keep_lines || byte != '\n')) || byte == 0x7F;
    const size_t length = control ? 0 : character_length(text);
    if (length > 0) {
      out += text.substr(0, length);
    } else {
      out += prefix;
      out += "0123456789abcdef"[byte >> 4];
      out += "0123456789abcdef"[byte & 15];
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

}  // namespace

std::string suggestion(std::string_view wrong, const Names& choices) {
  const std::string* best = nullptr;
  size_t least = std::min<size_t>(wrong.size() / 3 + 2, 4);
  for (const std::string& choice : choices) {
    if (wrong.size() > choice.size() + least || choice.size() > wrong.size() + least) continue;
    const size_t distance = edit_distance(wrong, choice);
    if (distance >= least || distance >= std::max(wrong.size(), choice.size())) continue;
    least = distance;
    best = &choice;
  }
  if (best != nullptr) return "; did you mean '" + *best + "'?";
  if (choices.empty() || choices.size() > kMostChoicesListed) return {};
  return "; the choices are " + join(choices);
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const size_t length = character_length(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

std::string join(const Names& names, std::string_view separator) {
  std::string out;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i > 0) out += separator;
    out += names[i];
  }
  return out;
}

std::string printable(std::string_view text, bool keep_lines) {
  return escaped(text, "\\x", keep_lines);
}

std::string quoted_text(std::string_view text) {
  std::string inside;
  for (const char c : text) {
    if (c == '"' || c == '\\') inside += '\\';
    inside += c;
  }
  return '"' + escaped(inside, "\\u00", false) + '"';
}

}  // namespace fusewright::core
