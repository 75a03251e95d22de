#include "pipeline/options.hpp"

#include "common/attr_text.hpp"

namespace fusewright::core {
namespace {

template <class Item, class Read>
std::vector<Item> read_list(const Yaml& list, const std::string& what, Read read) {
  std::vector<Item> items;
  for (const Yaml& item : list.as_list(what)) items.push_back((item.*read)("an item of " + what));
  return items;
}

}  // namespace

Yaml scalar_at(const std::string& origin, const std::string& word) {
  return {.form = Yaml::Form::Scalar, .where = origin, .scalar = word};
}

void Choice::set(const Yaml& name, const Yaml& value) {
  const char* key = name.scalar.c_str();
  const std::string owner = text(name_of(definition->kind), " '", definition->name, "'");
  const std::string what = text("option '", key, "' of ", owner);
  switch (fw_attrs_find(options.handle(), key).kind) {
    case FW_ATTR_BOOL: return options.set(key, value.as_bool(what));
    case FW_ATTR_INT: return options.set(key, value.as_int(what));
    case FW_ATTR_FLOAT: return options.set(key, value.as_float(what));
    case FW_ATTR_STRING:
      places.erase(key);
      if (!value.text_where.empty()) places.emplace(key, value.text_where);
      return options.set(key, value.as_string(what));
    case FW_ATTR_INTS: return options.set(key, read_list<int64_t>(value, what, &Yaml::as_int));
    case FW_ATTR_FLOATS: return options.set(key, read_list<double>(value, what, &Yaml::as_float));
    case FW_ATTR_STRINGS:
      return options.set(key, read_list<std::string>(value, what, &Yaml::as_string));
    default: break;
  }
  Names known;
  for (size_t i = 0; i < options.size(); ++i) known.emplace_back(options.at(i).name);
  name.refuse(owner, " has no option '", key, "'",
              known.empty() ? "; it has none at all" : suggestion(key, known));
}

void Choice::set(const std::string& name, const std::string& value, const std::string& origin) {
  const Yaml key = scalar_at(origin, name);
  if (fw_attrs_find(options.handle(), name.c_str()).kind >= FW_ATTR_INTS)
    return set(key, parse_yaml(value.starts_with('[') ? value : '[' + value + ']', origin));
  const bool quoted = value.starts_with('"') || value.starts_with('\'');
  set(key, quoted ? parse_yaml(value, origin) : scalar_at(origin, value));
}

Names Choice::changed_options() const {
  Names changed;
  for (size_t i = 0; i < options.size(); ++i) {
    const std::string value = value_text(options.at(i));
    if (value != value_text(definition->defaults.at(i)))
      changed.push_back(text(options.at(i).name, ": ", value));
  }
  return changed;
}

}  // namespace fusewright::core
