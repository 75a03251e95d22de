// The command `schema`: a JSON Schema of pipelines, from the plugins that the host can see.
#include <fmt/core.h>

#include "cli/job.hpp"
#include "cli/summary.hpp"
#include "common/attr_text.hpp"

namespace fusewright::cli {
namespace {

// The fields are the names of passes, their forms with options, and the forms of backends.
constexpr const char* kSchema = R"({{
"$schema": "http://json-schema.org/draft-07/schema#",
"title": "Fusewright pipeline",
"type": "object",
"additionalProperties": false,
"anyOf": [{{"required": ["backend"]}}, {{"required": ["extends"]}}],
"properties": {{
  "backend": {{"$ref": "#/definitions/backend"}},
  "fallback": {{"anyOf": [{{"$ref": "#/definitions/backend"}}, {{"type": "null"}}]}},
  "fast_math": {{"type": "boolean", "description": "Allow rewrites that change IEEE results"}},
  "deterministic": {{"type": "boolean", "description": "The same bits with any number of threads"}},
  "pin_shapes": {{"type": "boolean", "description": "A program for each set of input shapes"}},
  "extents": {{"type": "object", "description": "typical, [least, most] or [least, typical, most]",
    "additionalProperties": {{"type": ["integer", "array"], "items": {{"type": "integer"}}}}}},
  "plugins": {{"type": "array", "items": {{"type": "string"}}}},
  "passes": {{"$ref": "#/definitions/steps"}},
  "extends": {{"type": "string", "description": "The pipeline to start from"}},
  "remove": {{"type": "array", "items": {{"$ref": "#/definitions/name"}}}},
  "replace": {{"type": "object", "propertyNames": {{"$ref": "#/definitions/name"}},
    "additionalProperties": {{"$ref": "#/definitions/step"}}}},
  "insert": {{"type": "array", "items": {{"type": "object", "additionalProperties": false,
    "required": ["pass"], "minProperties": 2, "maxProperties": 2, "properties": {{
      "pass": {{"$ref": "#/definitions/step"}},
      "after": {{"$ref": "#/definitions/name"}},
      "before": {{"$ref": "#/definitions/name"}}}}}}}}
}},
"definitions": {{
  "name": {{"enum": [{}]}},
  "steps": {{"type": ["array", "null"], "items": {{"$ref": "#/definitions/step"}}}},
  "step": {{"anyOf": [{{"$ref": "#/definitions/name"}}, {{"type": "object",
    "minProperties": 1, "maxProperties": 1, "additionalProperties": false, "properties": {{{}
    "repeat": {{"type": "object", "required": ["passes"], "additionalProperties": false,
      "properties": {{"passes": {{"$ref": "#/definitions/steps"}},
        "max": {{"type": "integer", "minimum": 1, "maximum": 1000}}}}}}}}}}]}},
  "backend": {{"anyOf": [
    {}]}}
}}
}})";

const char* json_type_of(fw_attr_kind kind) {
  switch (kind) {
    case FW_ATTR_BOOL: return R"("type": "boolean")";
    case FW_ATTR_INT: return R"("type": "integer")";
    case FW_ATTR_FLOAT: return R"("type": "number")";
    case FW_ATTR_STRING: return R"("type": "string")";
    case FW_ATTR_INTS: return R"("type": "array", "items": {"type": "integer"})";
    case FW_ATTR_FLOATS: return R"("type": "array", "items": {"type": "number"})";
    default: return R"("type": "array", "items": {"type": "string"})";
  }
}

// The rest of an object whose properties are `properties` and the entry's options.
std::string options_schema(const Entry& entry, core::Names properties) {
  for (size_t i = 0; i < entry.defaults.size(); ++i) {
    const fw_attr option = entry.defaults.at(i);
    // The default goes in the description, since JSON cannot hold every float.
    const std::string description = text(entry.option_summaries.get_string(option.name),
                                         " (default: ", core::value_text(option), ')');
    properties.push_back(text("\n      ", core::quoted_text(option.name), ": {",
                              json_type_of(option.kind), R"(, "description": )",
                              core::quoted_text(description), '}'));
  }
  return text(R"("description": )", core::quoted_text(entry.summary),
              R"(, "additionalProperties": false, "properties": {)", core::join(properties, ","),
              "}}");
}

}  // namespace

void schema_command(const Flags& flags) {
  std::vector<Entry> entries;
  make_host(flags).entries(entries);
  core::Names pass_names;
  std::string passes;
  core::Names backends;
  for (const Entry& entry : entries) {
    core::Names names = entry.details.get_strings("aliases");
    names.insert(names.begin(), entry.name);
    for (const std::string& plain : names) {
      const std::string name = core::quoted_text(plain);
      if (entry.kind == "pass") {
        pass_names.push_back(name);
        passes += text("\n    ", name, R"(: {"type": ["object", "null"], )",
                       options_schema(entry, {}), ',');
      } else if (entry.kind == "backend") {
        backends.push_back(text(R"({"const": )", name, '}'));
        backends.push_back(R"({"type": "object", "required": ["name"], )" +
                           options_schema(entry, {text(R"("name": {"const": )", name, '}')}));
      }
    }
  }
  if (backends.empty()) fail("no backend was found");
  say(fmt::format(kSchema, core::join(pass_names), passes, core::join(backends, ",\n    ")));
}

}  // namespace fusewright::cli
