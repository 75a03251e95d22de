#include "ir/attrs.hpp"

#include <algorithm>

#include "ir/structure.hpp"

namespace fusewright::core {

class AttrEntry {
public:
  explicit AttrEntry(fw_attr attr) : name_(attr.name), attr_{name_.c_str(), attr.kind, 1, nullptr} {
    switch (attr.kind) {
      case FW_ATTR_BOOL: copy_bytes(attr.data, sizeof(bool)); break;
      case FW_ATTR_INT:
      case FW_ATTR_FLOAT: copy_bytes(attr.data, sizeof(int64_t)); break;
      case FW_ATTR_INTS:
      case FW_ATTR_FLOATS:
        attr_.count = attr.count;
        copy_bytes(attr.data, attr.count * sizeof(int64_t));
        break;
      case FW_ATTR_STRING: {
        const auto* characters = static_cast<const char*>(attr.data);
        copy_bytes(characters, std::string_view(characters).size() + 1);
        break;
      }
      case FW_ATTR_STRINGS:
        attr_.count = attr.count;
        copy_strings({static_cast<const char* const*>(attr.data), attr.count});
        break;
      default:
        tensor_ = Tensor(static_cast<fw_tensor*>(const_cast<void*>(attr.data)));
        attr_.data = tensor_.handle();
    }
  }
  AttrEntry(const char* name, fw_attr_kind kind, Extents extents)
      : AttrEntry({name, kind, extents.size(), hints_of(extents).data()}) {
    if (Symbols* symbols = symbols_of(extents)) {
      symbols_ = symbols->shared_from_this();
      extents_ = std::move(extents);
    }
  }
  AttrEntry(const AttrEntry&) = delete;
  AttrEntry& operator=(const AttrEntry&) = delete;

  std::string_view name() const { return name_; }
  // Symbolic extents appear as their hints.
  fw_attr attr() const { return attr_; }
  fw_attr pinned() const {
    for (const Extent extent : extents_) extent.pin();
    return attr_;
  }
  Symbols* symbols() const { return symbols_.get(); }
  Extents extents() const {
    return symbols_ ? extents_ : to_extents({static_cast<const int64_t*>(attr_.data), attr_.count});
  }

  bool operator==(const AttrEntry& other) const {
    if (name_ != other.name_ || attr_.kind != other.attr_.kind) return false;
    if (symbols_ || other.symbols_) return extents() == other.extents();
    if (!tensor_) return bytes_ == other.bytes_;
    if (tensor_.type() != other.tensor_.type()) return false;
    return compares_by_identity() ? tensor_.id() == other.tensor_.id() : bits() == other.bits();
  }

  void append_key(const FormulaNumber& number, std::string& key) const {
    key += text(name_.size(), ':', name_, attr_.kind);
    if (tensor_) key += text(tensor_.type());
    if (compares_by_identity()) {
      key += text('#', tensor_.id(), ';');
    } else {
      key += text(bits().size(), ':', bits());
    }
    for (size_t i = 0; i < extents_.size(); ++i) {
      if (const fw_formula* formula = fw_extent_simplify(extents_[i].c()).formula)
        key += text(i, '=', number(*formula), ';');
    }
  }

private:
  static constexpr int64_t kLargestComparedBytes = 4096;

  bool compares_by_identity() const { return tensor_ && tensor_.bytes() > kLargestComparedBytes; }

  std::string_view bits() const {
    if (tensor_) return {tensor_.data<char>(), static_cast<size_t>(tensor_.bytes())};
    return {bytes_.data(), bytes_.size()};
  }

  void copy_bytes(const void* data, size_t size) {
    const auto* first = static_cast<const char*>(data);
    bytes_.assign(first, first + size);
    attr_.data = bytes_.data();
  }

  void copy_strings(std::span<const char* const> strings) {
    for (const std::string_view item : strings) {
      bytes_.insert(bytes_.end(), item.begin(), item.end());
      bytes_.push_back('\0');
    }
    const char* next = bytes_.data();
    for (const std::string_view item : strings) {
      strings_.push_back(next);
      next += item.size() + 1;
    }
    attr_.data = static_cast<const void*>(strings_.data());
  }

  std::string name_;
  fw_attr attr_;
  std::vector<char> bytes_;  // From operator new, so aligned for any number.
  std::vector<const char*> strings_;
  Tensor tensor_;
  SymbolsRef symbols_;
  Extents extents_;  // Only with symbols.
};

void append_attrs_key(const fw_attrs& attrs, const FormulaNumber& number, std::string& key) {
  for (const auto& entry : attrs.entries) entry->append_key(number, key);
}

Symbols* symbols_of(const fw_attrs& attrs) {
  for (const auto& entry : attrs.entries) {
    if (entry->symbols() != nullptr) return entry->symbols();
  }
  return nullptr;
}

void map_extents(fw_attrs& attrs, const std::function<Extent(Extent)>& map) {
  for (auto& entry : attrs.entries) {
    if (entry->symbols() == nullptr) continue;
    Extents extents = entry->extents();
    std::ranges::transform(extents, extents.begin(), map);
    entry = std::make_shared<const AttrEntry>(entry->attr().name, entry->attr().kind, extents);
  }
}

namespace {

// Where the entry of that name is, or would go.
size_t entry_place(const fw_attrs* attrs, std::string_view name) {
  const auto before = [name](const auto& entry) { return entry->name() < name; };
  return std::partition_point(attrs->entries.begin(), attrs->entries.end(), before) -
         attrs->entries.begin();
}

bool has_entry_at(const fw_attrs* attrs, size_t place, std::string_view name) {
  return place < attrs->entries.size() && attrs->entries[place]->name() == name;
}

const AttrEntry* find_entry(const fw_attrs* attrs, std::string_view name) {
  if (attrs == nullptr) return nullptr;
  const size_t place = entry_place(attrs, name);
  return has_entry_at(attrs, place, name) ? attrs->entries[place].get() : nullptr;
}

void put_entry(fw_attrs* attrs, const std::shared_ptr<const AttrEntry>& entry) {
  const size_t place = entry_place(attrs, entry->name());
  if (!has_entry_at(attrs, place, entry->name())) {
    attrs->entries.insert(attrs->entries.begin() + static_cast<ptrdiff_t>(place), entry);
  } else {
    if (attrs->labelled != nullptr && *attrs->entries[place] == *entry) return;
    attrs->entries[place] = entry;
  }
  count_edit(attrs->labelled);
}

bool is_well_formed(fw_attr attr) {
  if (attr.name == nullptr || attr.kind < FW_ATTR_BOOL || attr.kind > FW_ATTR_TENSOR) return false;
  const bool is_list = attr.kind >= FW_ATTR_INTS && attr.kind <= FW_ATTR_STRINGS;
  return attr.data != nullptr || (is_list && attr.count == 0);
}

}  // namespace
}  // namespace fusewright::core

namespace core = fusewright::core;

fw_attrs* fw_attrs_new(const fw_attrs* source) {
  return source != nullptr ? new fw_attrs{source->entries} : new fw_attrs;
}

void fw_attrs_free(fw_attrs* attrs) { delete attrs; }

void fw_attrs_set(fw_attrs* attrs, fw_attr attr) {
  if (!core::is_well_formed(attr)) return;  // Whoever needs the entry reports it as missing.
  core::put_entry(attrs, std::make_shared<const core::AttrEntry>(attr));
}

void fw_attrs_set_extents(fw_attrs* attrs, const char* name, fw_attr_kind kind,
                          const fw_extent* extents, size_t count) {
  if (name == nullptr || (kind != FW_ATTR_INTS && (kind != FW_ATTR_INT || count != 1))) return;
  fusewright::Extents list(extents, extents + count);
  // A label is a note, which outlives the symbols when its graph is copied.
  if (attrs->labelled != nullptr) list = fusewright::to_extents(fusewright::pin_all(list));
  core::put_entry(attrs, std::make_shared<const core::AttrEntry>(name, kind, std::move(list)));
}

void fw_attrs_erase(fw_attrs* attrs, const char* name) {
  const size_t place = core::entry_place(attrs, name);
  if (!core::has_entry_at(attrs, place, name)) return;
  attrs->entries.erase(attrs->entries.begin() + static_cast<ptrdiff_t>(place));
  core::count_edit(attrs->labelled);
}

size_t fw_attrs_count(const fw_attrs* attrs) {
  return attrs != nullptr ? attrs->entries.size() : 0;
}

fw_attr fw_attrs_at(const fw_attrs* attrs, size_t index) {
  return index < fw_attrs_count(attrs) ? attrs->entries[index]->pinned() : fw_attr{};
}

const char* fw_attrs_name(const fw_attrs* attrs, size_t index) {
  return index < fw_attrs_count(attrs) ? attrs->entries[index]->attr().name : nullptr;
}

fw_attr fw_attrs_find(const fw_attrs* attrs, const char* name) {
  const core::AttrEntry* entry = core::find_entry(attrs, name);
  return entry != nullptr ? entry->pinned() : fw_attr{};
}

fw_attr fw_attrs_peek(const fw_attrs* attrs, const char* name) {
  const core::AttrEntry* entry = core::find_entry(attrs, name);
  if (entry == nullptr) return {};
  return {entry->attr().name, entry->attr().kind, entry->attr().count, nullptr};
}

void fw_attrs_extents(const fw_attrs* attrs, const char* name, fw_extent* extents) {
  for (const fusewright::Extent extent : core::find_entry(attrs, name)->extents())
    *extents++ = fw_extent_simplify(extent.c());
}

bool fw_attrs_equal(const fw_attrs* a, const fw_attrs* b) {
  if (fw_attrs_count(a) != fw_attrs_count(b)) return false;
  for (size_t i = 0; i < fw_attrs_count(a); ++i) {
    if (a->entries[i] != b->entries[i] && *a->entries[i] != *b->entries[i]) return false;
  }
  return true;
}

uint64_t fw_attrs_hash(const fw_attrs* attrs) {
  std::string key;
  if (attrs != nullptr) core::append_attrs_key(*attrs, &fw_formula::id, key);
  return std::hash<std::string>()(key);
}
