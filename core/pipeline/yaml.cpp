#include "pipeline/yaml.hpp"

#include <algorithm>
#include <charconv>

namespace fusewright::core {
namespace {

template <class Number>
Number as_number(const Yaml& node, std::string_view what, std::string_view wanted) {
  std::string_view digits = node.scalar;
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (node.quoted || error != std::errc() || end != digits.end()) node.refuse_type(what, wanted);
  return number;
}

}  // namespace

void Yaml::refuse_type(std::string_view what, std::string_view wanted) const {
  const std::array<std::string, 4> found{
      "nothing", text(quoted ? "the quoted text '" : "'", scalar, "'"), "a list", "a map"};
  refuse(what, " must be ", wanted, ", not ", found.at(static_cast<size_t>(form)));
}

const Yaml* Yaml::find(std::string_view key) const {
  const auto found = std::ranges::find(keys, key, &Yaml::scalar);
  return found == keys.end() ? nullptr : &items[found - keys.begin()];
}

void Yaml::require_map(std::string_view what, const Names& allowed_keys) const {
  if (form != Form::Map && form != Form::Null) refuse_type(what, "a map");
  for (const Yaml& key : keys) {
    if (std::ranges::count(allowed_keys, key.scalar) == 0)
      key.refuse("unknown key '", key.scalar, "' in ", what, suggestion(key.scalar, allowed_keys));
  }
}

const std::vector<Yaml>& Yaml::as_list(std::string_view what) const {
  if (form != Form::List && form != Form::Null) refuse_type(what, "a list, such as [a, b]");
  return items;
}

const std::string& Yaml::as_string(std::string_view what) const {
  if (form != Form::Scalar) refuse_type(what, "a string");
  return scalar;
}

bool Yaml::as_bool(std::string_view what) const {
  if (!quoted && (scalar == "true" || scalar == "True" || scalar == "TRUE")) return true;
  if (!quoted && (scalar == "false" || scalar == "False" || scalar == "FALSE")) return false;
  refuse_type(what, "true or false");
}

int64_t Yaml::as_int(std::string_view what) const {
  return as_number<int64_t>(*this, what, "an integer");
}

double Yaml::as_float(std::string_view what) const {
  return as_number<double>(*this, what, "a number");
}

}  // namespace fusewright::core
