// A strict YAML tree: one document, no duplicate key, anchor or tag, and a place for every node.
#pragma once

#include <fusewright/types.hpp>

#include "common/spelling.hpp"

namespace fusewright::core {

struct Yaml {
  enum class Form { Null, Scalar, List, Map };

  Form form = Form::Null;
  std::string where{};  // file:line:column
  std::string scalar{};
  bool quoted = false;
  std::string text_where{};   // Of a scalar's first character, past any quote or `|`.
  std::vector<Yaml> keys{};   // Of a map.
  std::vector<Yaml> items{};  // Of a list; or of a map, beside their keys.

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(where, ": ", parts...);
  }
  // "`what` must be `wanted`, not ..."
  [[noreturn]] void refuse_type(std::string_view what, std::string_view wanted) const;

  const Yaml* find(std::string_view key) const;
  // Each fails unless the node has that form. A null is an empty list or map.
  void require_map(std::string_view what, const Names& allowed_keys) const;
  const std::vector<Yaml>& as_list(std::string_view what) const;
  const std::string& as_string(std::string_view what) const;
  bool as_bool(std::string_view what) const;
  int64_t as_int(std::string_view what) const;
  double as_float(std::string_view what) const;
};

Yaml parse_yaml(std::string_view source, const std::string& origin);

}  // namespace fusewright::core
