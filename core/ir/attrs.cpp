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
  AttrEntry(const AttrEntry&) = delete;
  AttrEntry& operator=(const AttrEntry&) = delete;

  std::string_view name() const { return name_; }
  fw_attr attr() const { return attr_; }

  bool operator==(const AttrEntry& other) const {
    if (name_ != other.name_ || attr_.kind != other.attr_.kind) return false;
    if (!tensor_) return bytes_ == other.bytes_;
    if (tensor_.type() != other.tensor_.type()) return false;
    return compares_by_identity() ? tensor_.id() == other.tensor_.id() : bits() == other.bits();
  }

  void append_key(std::string& key) const {
    key += text(name_.size(), ':', name_, attr_.kind);
    if (tensor_) key += text(tensor_.type());
    if (compares_by_identity()) {
      key += text('#', tensor_.id(), ';');
    } else {
      key += text(bits().size(), ':', bits());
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
};

void append_attrs_key(const fw_attrs& attrs, std::string& key) {
  for (const auto& entry : attrs.entries) entry->append_key(key);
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
  auto entry = std::make_shared<const core::AttrEntry>(attr);
  const size_t place = core::entry_place(attrs, entry->name());
  if (!core::has_entry_at(attrs, place, entry->name())) {
    attrs->entries.insert(attrs->entries.begin() + static_cast<ptrdiff_t>(place), entry);
  } else {
    if (attrs->labelled != nullptr && *attrs->entries[place] == *entry) return;
    attrs->entries[place] = entry;
  }
  core::count_edit(attrs->labelled);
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
  return index < fw_attrs_count(attrs) ? attrs->entries[index]->attr() : fw_attr{};
}

fw_attr fw_attrs_find(const fw_attrs* attrs, const char* name) {
  if (attrs == nullptr) return {};
  const size_t place = core::entry_place(attrs, name);
  return core::has_entry_at(attrs, place, name) ? attrs->entries[place]->attr() : fw_attr{};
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
  if (attrs != nullptr) core::append_attrs_key(*attrs, key);
  return std::hash<std::string>()(key);
}
