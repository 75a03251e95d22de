// The characters of .fwir text: spacing, words, names and strings, and how they are written.
#pragma once

#include <fusewright/types.hpp>

namespace fusewright::core {

class Scanner {
public:
  explicit Scanner(std::string_view source);

  // The next character that is not spacing or a comment: '\n' for any line end, 0 at the end.
  char peek();
  bool at_end();
  bool accept(char wanted);
  void expect(char wanted);
  bool accept_word(std::string_view word);
  bool accept_text(std::string_view wanted);
  bool starts_with(std::string_view wanted);
  bool starts_with_word(std::string_view word);
  bool at_name();
  bool at_digit();
  // Letters, digits, '_' and '.', or nothing.
  std::string_view read_word();
  // A word or a quoted string.
  std::string read_name(const char* what);
  // A word that may also hold signs, as numbers do.
  std::string_view read_number();
  std::string_view read_digits();
  // A number with no sign before it, which ends where an operator starts: "1e-3" of "1e-3-x".
  std::string_view read_decimal();
  // The digits of a "%12" that follows at once, or nothing.
  std::string_view read_suffix();

  // Reads "open item, item close", over any number of lines.
  template <class ReadItem>
  void read_list(char open, char close, const ReadItem& read_item) {
    expect(open);
    ++brackets_;
    while (peek() != close) {
      read_item();
      if (!accept(',')) break;
    }
    if (peek() != close) fail_expecting(text("',' or '", close, "'"));
    --brackets_;
    expect(close);
  }

  // Where the next token starts.
  size_t position();
  void rewind(size_t position) { offset_ = position; }
  // Makes this the place that location() reports; reading on moves it again.
  void blame(size_t position) { blamed_ = position; }
  size_t blamed() const { return blamed_; }
  // What has been read from there on, without the spacing after it.
  std::string_view since(size_t position) const;
  // "line:column" of the token last looked at.
  std::string location() const;
  [[noreturn]] void fail_expecting(std::string_view what);

private:
  std::string read_quoted();
  char read_escape();

  std::string_view source_;
  size_t offset_ = 0;
  size_t blamed_ = 0;
  int brackets_ = 0;
};

bool is_bare_name(std::string_view name);
std::string quoted_string(std::string_view content);
// Quoted only if it has to be.
std::string written_name(std::string_view name);

}  // namespace fusewright::core
