#include "ir/scanner.hpp"

#include <algorithm>
#include <charconv>

namespace fusewright::core {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
// Text pasted from a web page is often indented with these.
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
// Each escape's letter, and at the same place its meaning.
constexpr std::string_view kEscapeLetters = "\"\\nrt";
constexpr std::string_view kEscaped = "\"\\\n\r\t";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }
bool is_control(char c) { return is_ascii(c) && (c < ' ' || c == '\x7F'); }
bool is_line_end(char c) { return c == '\n' || c == '\r'; }
bool continues_character(char c) { return (c & 0xC0) == 0x80; }
bool starts_word(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || !is_ascii(c);
}
bool continues_word(char c) { return starts_word(c) || is_digit(c) || c == '.'; }

// The length of the UTF-8 character that starts `rest`, or 0 if none does.
size_t character_length(std::string_view rest) {
  const auto lead = static_cast<unsigned char>(rest[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (rest.size() < length) return 0;
  return std::ranges::all_of(rest.substr(1, length - 1), continues_character) ? length : 0;
}

}  // namespace

Scanner::Scanner(std::string_view source) : source_(source) {
  if (source_.starts_with(kByteOrderMark)) source_.remove_prefix(kByteOrderMark.size());
}

char Scanner::peek() {
  while (offset_ < source_.size()) {
    const char c = source_[offset_];
    if (c == ' ' || c == '\t' || (is_line_end(c) && brackets_ > 0)) {
      ++offset_;
    } else if (c == '#') {
      while (offset_ < source_.size() && !is_line_end(source_[offset_])) ++offset_;
    } else if (!is_ascii(c) && source_.substr(offset_).starts_with(kNoBreakSpace)) {
      offset_ += kNoBreakSpace.size();
    } else {
      blamed_ = offset_;
      return is_line_end(c) ? '\n' : c;
    }
  }
  blamed_ = offset_;
  return '\0';
}

size_t Scanner::position() {
  peek();
  return offset_;
}

bool Scanner::at_end() { return position() == source_.size(); }

bool Scanner::accept(char wanted) {
  if (peek() != wanted) return false;
  ++offset_;
  return true;
}

void Scanner::expect(char wanted) {
  if (!accept(wanted)) fail_expecting(text("'", wanted, "'"));
}

bool Scanner::accept_word(std::string_view word) {
  const size_t start = position();
  if (read_word() == word) return true;
  rewind(start);
  return false;
}

bool Scanner::starts_with(std::string_view wanted) {
  return source_.substr(position()).starts_with(wanted);
}

bool Scanner::accept_text(std::string_view wanted) {
  if (!starts_with(wanted)) return false;
  offset_ += wanted.size();
  return true;
}

bool Scanner::starts_with_word(std::string_view word) {
  const size_t start = position();
  const bool found = accept_word(word);
  rewind(start);
  return found;
}

bool Scanner::at_digit() {
  const size_t first = position() + (peek() == '.' ? 1 : 0);
  return first < source_.size() && is_digit(source_[first]);
}

std::string_view Scanner::since(size_t position) const {
  const std::string_view read = source_.substr(position, offset_ - position);
  return read.substr(0, read.find_last_not_of(" \t\r\n") + 1);
}

std::string_view Scanner::read_decimal() {
  if (!at_digit()) fail_expecting("a number");
  const size_t start = offset_;
  const auto continues = [&](char c) {
    const bool follows_e = offset_ > start && (source_[offset_ - 1] | ' ') == 'e';
    return (continues_word(c) && is_ascii(c)) || (follows_e && (c == '-' || c == '+'));
  };
  while (offset_ < source_.size() && continues(source_[offset_])) ++offset_;
  return source_.substr(start, offset_ - start);
}

bool Scanner::at_name() {
  const char c = peek();
  return starts_word(c) || c == '"';
}

std::string_view Scanner::read_word() {
  if (!starts_word(peek())) return {};
  const size_t start = offset_;
  while (offset_ < source_.size() && continues_word(source_[offset_]) &&
         !source_.substr(offset_).starts_with(kNoBreakSpace))
    ++offset_;
  return source_.substr(start, offset_ - start);
}

std::string Scanner::read_name(const char* what) {
  if (!at_name()) fail_expecting(what);
  return peek() == '"' ? read_quoted() : std::string(read_word());
}

std::string_view Scanner::read_number() {
  const size_t start = position();
  const auto continues = [](char c) {
    return (continues_word(c) && is_ascii(c)) || c == '-' || c == '+';
  };
  while (offset_ < source_.size() && continues(source_[offset_])) ++offset_;
  if (offset_ == start) fail_expecting("a number");
  return source_.substr(start, offset_ - start);
}

std::string_view Scanner::read_digits() {
  const size_t start = position();
  while (offset_ < source_.size() && is_digit(source_[offset_])) ++offset_;
  if (offset_ == start) fail_expecting("an integer or a symbol");
  return source_.substr(start, offset_ - start);
}

std::string_view Scanner::read_suffix() {
  if (offset_ == source_.size() || source_[offset_] != '%') return {};
  const size_t start = ++offset_;
  while (offset_ < source_.size() && is_digit(source_[offset_])) ++offset_;
  if (offset_ == start) fail_expecting("digits after '%'");
  return source_.substr(start, offset_ - start);
}

std::string Scanner::read_quoted() {
  std::string content;
  for (++offset_;;) {
    if (offset_ == source_.size() || is_line_end(source_[offset_]))
      fail("this string has no closing quote");
    char c = source_[offset_++];
    if (c == '"') return content;
    if (c == '\\') c = read_escape();
    if (c == '\0') fail("a string cannot hold a zero byte");
    content += c;
  }
}

char Scanner::read_escape() {
  const std::string_view rest = source_.substr(offset_, 3);
  const size_t simple = rest.empty() ? std::string_view::npos : kEscapeLetters.find(rest[0]);
  if (simple != std::string_view::npos) {
    ++offset_;
    return kEscaped[simple];
  }
  uint8_t byte = 0;
  if (rest.size() < 3 || rest[0] != 'x' ||
      std::from_chars(&rest[1], &rest[2] + 1, byte, 16).ptr != &rest[2] + 1) {
    blame(offset_ - 1);
    fail(R"(unknown escape; there are \", \\, \n, \r, \t and \xHH)");
  }
  offset_ += rest.size();
  return static_cast<char>(byte);
}

std::string Scanner::location() const {
  size_t line = 1;
  size_t column = 1;
  for (size_t i = 0; i < blamed_; ++i) {
    if (is_line_end(source_[i])) {
      if (source_.substr(i, 2) != "\r\n") ++line;
      column = 1;
    } else if (!continues_character(source_[i])) {
      ++column;
    }
  }
  return text(line, ':', column);
}

void Scanner::fail_expecting(std::string_view what) {
  constexpr size_t kLongestShown = 40;
  if (at_end()) fail("expected ", what, ", but the text ends here");
  if (peek() == '\n') fail("expected ", what, ", but the line ends here");
  size_t length = 1;
  const std::string_view rest = source_.substr(offset_, kLongestShown);
  while (continues_word(rest[0]) && length < rest.size() && continues_word(rest[length])) ++length;
  fail("expected ", what, ", but found ", quoted_string(rest.substr(0, length)));
}

bool is_bare_name(std::string_view name) {
  return !name.empty() && starts_word(name[0]) &&
         std::ranges::all_of(name, [](char c) { return continues_word(c) && is_ascii(c); });
}

std::string quoted_string(std::string_view content) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  std::string out = "\"";
  while (!content.empty()) {
    const auto byte = static_cast<unsigned char>(content[0]);
    const size_t length = is_control(content[0]) ? 0 : character_length(content);
    if (const size_t simple = kEscaped.find(content[0]); simple != std::string_view::npos) {
      out += {'\\', kEscapeLetters[simple]};
    } else if (length == 0) {
      out += {'\\', 'x', kHexDigits[byte >> 4], kHexDigits[byte & 15]};
    } else {
      out += content.substr(0, length);
    }
    content.remove_prefix(std::max<size_t>(length, 1));
  }
  return out + '"';
}

std::string written_name(std::string_view name) {
  return is_bare_name(name) ? std::string(name) : quoted_string(name);
}

}  // namespace fusewright::core
