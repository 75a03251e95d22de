#include "define.hpp"

#include <algorithm>
#include <cctype>

namespace fusewright::operators {
namespace {

// From 0 to 1. Order does not count, since most slips swap, drop or double a letter.
double share_of_common_letters(std::string_view a, std::string_view b) {
  std::string rest(b);
  for (const char letter : a) {
    const size_t found = rest.find(static_cast<char>(std::tolower(static_cast<uint8_t>(letter))));
    if (found != std::string::npos) rest.erase(found, 1);
  }
  return static_cast<double>(b.size() - rest.size()) /
         static_cast<double>(std::max(a.size(), b.size()));
}

std::string describe_unknown(std::string_view name, const std::vector<std::string_view>& known) {
  if (known.empty()) return text("unknown attribute '", name, "'; it takes none");
  std::string message = text("unknown attribute '", name, "'; it takes ");
  for (size_t i = 0; i < known.size(); ++i) message += text(i > 0 ? ", " : "", known[i]);
  const auto likeness = [name](std::string_view each) {
    return share_of_common_letters(name, each);
  };
  const std::string_view nearest = std::ranges::max(known, {}, likeness);
  const bool close = likeness(nearest) > 0.6 || nearest.starts_with(name);
  return close ? text(message, "; did you mean '", nearest, "'?") : message;
}

void check_attributes(const Definition& definition, AttrsView attrs) {
  for (size_t i = 0; i < attrs.size(); ++i) {
    const std::string_view name = attrs.name(i);
    if (std::ranges::count(definition.attributes, name) > 0) continue;
    const std::string message = describe_unknown(name, definition.attributes);
    if (definition.unknown == Unknown::Refused) fail(message);
    warn(definition.name, " ignores the ", message);
  }
}

}  // namespace

std::string summary_of(const Definition& definition) {
  std::string names;
  for (const std::string_view name : definition.attributes)
    names += text(names.empty() ? "" : ", ", name);
  return names.empty() ? definition.summary : text(definition.summary, " {", names, '}');
}

Values prepare(const Definition& definition, const Values& operands, AttrsView attrs) {
  check_attributes(definition, attrs);
  if (definition.precision == Precision::AsGiven) return operands;

  Values widened = operands;
  for (size_t i = 0; i < widened.size(); ++i) {
    const DType dtype = widened[i].dtype();
    if (definition.precision == Precision::Widened && !is_float(dtype))
      fail("operand ", i, " must be a float, not ", dtype);
    if (is_half(dtype)) widened[i] = cast(widened[i], DType::Float32);
  }
  return widened;
}

Values finish(const Definition& definition, const Values& operands, Values results) {
  if (definition.precision == Precision::AsGiven) return results;
  for (size_t i = 0; i < results.size(); ++i) {
    const size_t like = i < definition.typed_like.size() ? definition.typed_like[i] : 0;
    if (like != kUnrounded) results[i] = cast(results[i], operands[like].dtype());
  }
  return results;
}

void expect_operands(const Values& operands, size_t least, size_t most) {
  if (operands.size() >= least && operands.size() <= most) return;
  const char* bound = operands.size() < least ? "at least " : "at most ";
  const size_t wanted = operands.size() < least ? least : most;
  fail("it takes ", least == most ? "" : bound, wanted, wanted == 1 ? " operand" : " operands",
       ", not ", operands.size());
}

}  // namespace fusewright::operators
