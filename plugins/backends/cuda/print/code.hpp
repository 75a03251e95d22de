// Indented lines of source, and the numbers that they need from each run.
#pragma once

#include <fusewright/types.hpp>

namespace fusewright::cuda {

// An argument of a kernel: an extent, or what lets the kernel divide by it with a multiplication.
struct Number {
  Extent extent;
  bool is_inverse = false;

  bool operator==(const Number&) const = default;
  int64_t at(std::span<const int64_t> symbols) const;
};

class Code {
public:
  // Digits, or the name of an argument.
  std::string number(Extent extent);
  // Of a value that is not negative. Unsigned division takes fewer instructions.
  std::string quotient(const std::string& value, Extent divisor);
  std::string remainder(const std::string& value, Extent divisor);
  // A condition that `value` is below `end`. It is empty if steps of `tile` never pass the end.
  std::string below(const std::string& value, Extent end, int64_t tile);
  // The arguments so far. The one at position i is named `n` and i.
  const std::vector<Number>& numbers() const { return numbers_; }

  template <class... Parts>
  void line(const Parts&... parts) {
    add(text(parts...));
  }
  void add(const std::string& line) { insert(end(), line); }

  // Prints `head`, and in braces what `body` prints.
  template <class Body>
  void block(const std::string& head, const Body& body, const char* after = "") {
    add(head.empty() ? "{" : head + " {");
    ++depth_;
    body();
    --depth_;
    line('}', after);
  }
  // An empty condition always holds.
  template <class Body>
  void when(const std::string& condition, const Body& body) {
    condition.empty() ? body() : block("if (" + condition + ")", body);
  }
  template <class Body>
  void unrolled(const std::string& counter, int64_t end, const Body& body, int64_t step = 1) {
    add("#pragma unroll");
    block(
        text("for (int ", counter, " = 0; ", counter, " < ", end, "; ", counter, " += ", step, ')'),
        body);
  }

  struct Place {
    size_t offset;
    size_t depth;
  };
  Place end() const { return {text_.size(), depth_}; }
  void insert(Place place, const std::string& line) {
    text_.insert(place.offset, std::string(2 * place.depth, ' ') + line + '\n');
  }

  const std::string& source() const { return text_; }

private:
  std::string argument(const Number& wanted);
  std::string division(const char* function, const std::string& value, Extent divisor);

  std::vector<Number> numbers_;
  std::string text_;
  size_t depth_ = 0;
};

inline std::string both(const std::string& a, const std::string& b) {
  return a.empty() || b.empty() ? a + b : a + " && " + b;
}

inline std::string joined(const std::vector<std::string>& parts, const char* between = ", ") {
  std::string all;
  for (const std::string& part : parts) all += all.empty() ? part : between + part;
  return all;
}

}  // namespace fusewright::cuda
