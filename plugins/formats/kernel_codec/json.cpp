// Between JSON text and a Kernel. This is the only file that includes the JSON library.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "kernel.hpp"

namespace fusewright::kernel_codec {
namespace {

using Json = nlohmann::json;

constexpr size_t kDeepestNesting = 64;

// Builds the document from the parser's events. Unlike the library's own builder, it refuses a
// key that appears twice, and bounds the nesting.
class StrictBuilder {
public:
  explicit StrictBuilder(Json& root) : root_(root) {}

  bool null() { return put(nullptr); }
  bool boolean(bool value) { return put(value); }
  bool number_integer(int64_t value) { return put(value); }
  bool number_unsigned(uint64_t value) { return put(value); }
  bool number_float(double value, const std::string&) { return put(value); }
  bool string(std::string& value) {
    if (value.find('\0') != std::string::npos) fail("a string holds a zero byte");
    return put(std::move(value));
  }
  static bool binary(Json::binary_t&) { return false; }
  bool key(std::string& name) {
    if (open_.back()->contains(name)) fail("the key '", name, "' appears twice in one object");
    key_ = std::move(name);
    return true;
  }
  bool start_object(size_t) { return open(Json::object()); }
  bool start_array(size_t) { return open(Json::array()); }
  bool end_object() { return end_array(); }
  bool end_array() {
    open_.pop_back();
    return true;
  }
  static bool parse_error(size_t, const std::string&, const Json::exception& error) {
    const std::string_view message = error.what();
    fail("this is not valid JSON: ", message.substr(message.find(' ') + 1, 300));
  }

private:
  Json& slot() {
    if (open_.empty()) return root_;
    return open_.back()->is_array() ? open_.back()->emplace_back() : (*open_.back())[key_];
  }
  bool put(Json value) {
    slot() = std::move(value);
    return true;
  }
  bool open(Json container) {
    if (open_.size() == kDeepestNesting)
      fail("the JSON nests more than ", kDeepestNesting, " deep");
    open_.push_back(&(slot() = std::move(container)));
    return true;
  }

  Json& root_;
  std::vector<Json*> open_;
  std::string key_;
};

const Json* find(const Json& object, const char* key) {
  if (!object.is_object()) fail("expected an object with '", key, "', not ", object.type_name());
  const auto found = object.find(key);
  return found == object.end() ? nullptr : &*found;
}

const Json& member(const Json& object, const char* key) {
  const Json* found = find(object, key);
  if (found == nullptr) fail("the key '", key, "' is missing");
  return *found;
}

std::string string_member(const Json& object, const char* key) {
  const Json& value = member(object, key);
  if (!value.is_string()) fail("'", key, "' must be a string, not ", value.type_name());
  return value.get<std::string>();
}

// The format writes an empty list as null or {} too.
const Json& list_member(const Json& object, const char* key) {
  const Json& value = member(object, key);
  if (!value.is_array() && !value.empty()) fail("'", key, "' must be a list");
  return value;
}

bool is_int64(const Json& value) {
  return value.is_number_unsigned() ? value.get<uint64_t>() <= INT64_MAX
                                    : value.is_number_integer();
}

Shape parse_shape(const Json& extents) {
  if (!extents.is_array()) fail("'shape' must be a list");
  Shape shape;
  for (const Json& extent : extents) {
    if (!is_int64(extent)) fail("'shape' must hold integers; dynamic shapes are not supported");
    shape.push_back(extent.get<int64_t>());
  }
  int64_t bytes = bytes_of(DType::Complex128);
  for (const int64_t extent : shape) {
    if (extent < 0) fail("the shape ", shape, " is dynamic, and dynamic shapes are not supported");
    if (extent == 0) fail("the shape ", shape, " is empty, but extents must be positive");
    if (__builtin_mul_overflow(bytes, extent, &bytes)) fail("the shape ", shape, " is too large");
  }
  return shape;
}

Tensor parse_constant(const Json& value, DType dtype) {
  if (value.is_boolean()) return Tensor::scalar(dtype, value.get<bool>() ? 1 : 0);
  if (!value.is_number()) fail("'value' must be one number, not ", value.type_name());
  const auto number = value.get<double>();
  Tensor constant = Tensor::scalar(dtype, number);
  if (!is_integer(dtype)) return constant;
  // A double does not hold every 64-bit integer.
  if (value.is_number_integer()) constant.set_int(0, value.get<int64_t>());
  if (std::abs(constant.get_float(0) - number) >= 1) fail(number, " does not fit in ", dtype);
  return constant;
}

Mention parse_mention(const Json& entry) {
  Mention mention{string_member(entry, "tensor_name"), {}};
  if (mention.name.empty()) fail("a tensor has an empty name");
  try {
    const DType dtype = dtype_named(string_member(entry, "data_type"));
    mention.type = at_least_rank_one({dtype, parse_shape(member(entry, "shape"))});
    const Json* format = find(entry, "format");
    mention.tiled = format != nullptr && *format == "FRACTAL_NZ";
    const Json* value = find(entry, "value");
    if (value != nullptr && !value->is_null()) mention.value = parse_constant(*value, dtype);
  } catch (const Error& error) {
    fail("tensor '", mention.name, "': ", error.what());
  }
  return mention;
}

Mentions parse_inputs(const Json& owner) {
  Mentions inputs;
  for (const Json& group : list_member(owner, "input_desc")) {
    if (!group.is_array()) fail("each entry of 'input_desc' must be a list of tensors");
    for (const Json& entry : group) inputs.push_back(parse_mention(entry));
  }
  return inputs;
}

Mentions parse_outputs(const Json& owner) {
  Mentions outputs;
  for (const Json& entry : list_member(owner, "output_desc"))
    outputs.push_back(parse_mention(entry));
  return outputs;
}

template <class Item>
std::vector<Item> items(const Json& values) {
  std::vector<Item> result;
  for (const Json& value : values) result.push_back(value.get<Item>());
  return result;
}

// The JSON type decides, since older files have no `data_type`.
void set_attribute(const Attrs& attrs, const char* name, const Json& value) {
  const auto all = [&](auto test) { return value.is_array() && std::ranges::all_of(value, test); };
  if (value.is_boolean()) return attrs.set(name, value.get<bool>());
  if (is_int64(value)) return attrs.set(name, value.get<int64_t>());
  if (value.is_number()) return attrs.set(name, value.get<double>());
  if (value.is_string()) return attrs.set(name, value.get<std::string>());
  if (all(is_int64)) return attrs.set(name, items<int64_t>(value));
  if (all(std::mem_fn(&Json::is_number))) return attrs.set(name, items<double>(value));
  if (all(std::mem_fn(&Json::is_string))) return attrs.set(name, items<std::string>(value));
  // No op reads any other kind. As text, it is ignored if it is residue and refused if it is not.
  attrs.set(name, value.dump());
}

Attrs parse_attributes(const Json& op) {
  Attrs attrs;
  if (find(op, "attr") == nullptr) return attrs;
  for (const Json& entry : list_member(op, "attr")) {
    const std::string name = string_member(entry, "name");
    const std::optional<Attrs> before =
        attrs.has(name.c_str()) ? std::optional(attrs) : std::nullopt;
    set_attribute(attrs, name.c_str(), member(entry, "value"));
    if (before && !(*before == attrs)) fail("attribute '", name, "' has two different values");
  }
  return attrs;
}

Op parse_op(const Json& entry, size_t position) {
  std::string name;
  try {
    name = string_member(entry, "name");
    return {name, parse_inputs(entry), parse_outputs(entry), parse_attributes(entry)};
  } catch (const Error& error) {
    fail("op ", position, name.empty() ? "" : text(" (", name, ")"), ": ", error.what());
  }
}

Json constant_json(const Tensor& value) {
  if (value.dtype() == DType::Bool) return value.get_int(0) != 0;
  if (is_unsigned(value.dtype())) return static_cast<uint64_t>(value.get_int(0));
  if (is_signed(value.dtype())) return value.get_int(0);
  return value.get_float(0);
}

Json mention_json(const Mention& mention, const std::string& slot = {}) {
  Json entry;
  entry["tensor_name"] = mention.name;
  entry["shape"] = mention.type.shape;
  entry["data_type"] = name_of(mention.type.dtype);
  entry["format"] = mention.tiled ? "FRACTAL_NZ" : "DefaultFormat";
  if (!slot.empty()) entry["name"] = slot;
  if (mention.value) entry["value"] = constant_json(mention.value);
  return entry;
}

std::pair<const char*, Json> attribute_json(AttrsView attrs, fw_attr attr) {
  switch (attr.kind) {
    case FW_ATTR_BOOL: return {"bool", attrs.get_bool(attr.name)};
    case FW_ATTR_INT: return {"int", attrs.get_int(attr.name)};
    case FW_ATTR_FLOAT: return {"float", attrs.get_float(attr.name)};
    case FW_ATTR_STRING: return {"str", attrs.get_string(attr.name)};
    case FW_ATTR_INTS: return {"listInt", attrs.get_ints(attr.name)};
    case FW_ATTR_FLOATS: return {"listFloat", attrs.get_floats(attr.name)};
    case FW_ATTR_STRINGS: return {"listStr", attrs.get_strings(attr.name)};
    default: fail("kernel JSON cannot express the tensor attribute '", attr.name, "'");
  }
}

Json op_json(const Op& op) {
  Json entry;
  entry["name"] = op.name;
  entry["impl_path"] = "";
  Json& attributes = entry["attr"];
  for (size_t i = 0; i < op.attrs.size(); ++i) {
    Json& attribute = attributes.emplace_back();
    attribute["name"] = op.attrs.at(i).name;
    std::tie(attribute["data_type"], attribute["value"]) = attribute_json(op.attrs, op.attrs.at(i));
  }
  Json& groups = entry["input_desc"] = Json::array();
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (i == 0 || op.name != "Concat") groups.push_back(Json::array());
    groups.back().push_back(mention_json(op.inputs[i], text("input_", i)));
  }
  for (size_t i = 0; i < op.outputs.size(); ++i)
    entry["output_desc"].push_back(mention_json(op.outputs[i], text("output_", i)));
  return entry;
}

std::string print(const Json& document) {
  try {
    return document.dump(1) + '\n';
  } catch (const Json::type_error&) {
    fail("kernel JSON cannot express a name that is not UTF-8");
  }
}

}  // namespace

Kernel parse_kernel(std::string_view json) {
  if (json.starts_with("\xFF\xFE") || json.starts_with("\xFE\xFF"))
    fail("the text is UTF-16; save it as UTF-8");
  if (json.find('\0') != std::string_view::npos)
    fail("the text holds a zero byte, so it is not JSON in UTF-8");
  if (json.find_first_not_of(" \t\r\n") == std::string_view::npos) fail("the file is empty");
  Json document;
  StrictBuilder builder(document);
  Json::sax_parse(json, &builder);
  if (!document.is_object() || !document.contains("op_desc"))
    fail("this JSON is not a composite kernel: it has no 'op_desc'");

  Kernel kernel;
  const Json* name = find(document, "op");
  if (name != nullptr && name->is_string()) kernel.name = name->get<std::string>();
  kernel.inputs = parse_inputs(document);
  kernel.outputs = parse_outputs(document);
  for (const Json& entry : list_member(document, "op_desc"))
    kernel.ops.push_back(parse_op(entry, kernel.ops.size()));
  return kernel;
}

std::string print_kernel(const Kernel& kernel, const std::string& process) {
  Json document;
  document["composite"] = true;
  document["platform"] = "AKG";
  document["process"] = process;
  document["op"] = kernel.name;
  Json& inputs = document["input_desc"];
  for (const Mention& input : kernel.inputs) inputs.emplace_back().push_back(mention_json(input));
  Json& outputs = document["output_desc"] = Json::array();
  for (const Mention& output : kernel.outputs) outputs.push_back(mention_json(output));
  Json& ops = document["op_desc"] = Json::array();
  for (const Op& op : kernel.ops) ops.push_back(op_json(op));
  return print(document);
}

std::string print_op(const Op& op, const std::string& process) {
  Json document = op_json(op);
  document.erase("impl_path");
  document["process"] = process;
  if (document["attr"].is_null()) document["attr"] = Json::array();
  return print(document);
}

}  // namespace fusewright::kernel_codec
