// Checking, editing and printing a pipeline that has been read.
#include "pipeline/pipeline.hpp"

#include <algorithm>

#include "common/files.hpp"

using namespace fusewright;
using namespace fusewright::core;

namespace {

void set_threads(Choice& backend, const std::string& value, const std::string& origin) {
  if (backend.options.has("threads")) backend.set("threads", value, origin);
}

void set_setting(fw_pipeline& pipeline, const std::string& key, const Yaml& value) {
  if (key == "fast_math") {
    pipeline.fast_math = value.as_bool(key);
  } else if (key == "deterministic") {
    pipeline.deterministic = value.as_bool(key);
  } else if (key == "pin_shapes") {
    pipeline.pin_shapes = value.as_bool(key);
  } else if (key == "cache_directory") {
    pipeline.cache_directory = value.scalar.empty() ? "" : resolve_path(value.scalar);
  } else if (key == "threads") {
    if (value.as_int(key) < 0) value.refuse_type(key, "0 or more");
    set_threads(pipeline.backend_choice, value.scalar, value.where);
    if (pipeline.fallback_choice) set_threads(*pipeline.fallback_choice, value.scalar, value.where);
  } else {
    value.refuse("unknown setting '", key, "'",
                 suggestion(key, {"fast_math", "deterministic", "pin_shapes", "cache_directory",
                                  "threads", "extents.NAME", "PASS.OPTION", "backend.OPTION"}));
  }
}

// The backend, the passes or the format that `owner` names.
std::vector<Choice*> choices_named(fw_pipeline& pipeline, const std::string& owner) {
  if (owner == "backend") return {&pipeline.backend_choice};
  if (owner == "fallback" && pipeline.fallback_choice) return {&*pipeline.fallback_choice};
  std::vector<Choice*> choices;
  for_each_pass(pipeline.steps, [&](Step& step) {
    if (step.name.scalar == owner || step.pass.definition->is_called(owner))
      choices.push_back(&step.pass);
  });
  if (!choices.empty()) return choices;
  if (const Definition* format = pipeline.host->try_find(Kind::Format, owner))
    return {&pipeline.formats.try_emplace(owner, Choice{format, format->defaults}).first->second};
  return {};
}

void set(fw_pipeline& pipeline, const std::string& key, const std::string& value) {
  const std::string origin = key + '=' + value;
  if (constexpr std::string_view kPrefix = "extents."; key.starts_with(kPrefix)) {
    const std::string list = value.starts_with('[') ? value : '[' + value + ']';
    pipeline.extents[key.substr(kPrefix.size())] = read_extent_range(parse_yaml(list, origin));
    return;
  }
  const size_t dot = key.rfind('.');
  if (dot == std::string::npos) return set_setting(pipeline, key, scalar_at(origin, value));
  const std::string owner = key.substr(0, dot);
  const std::vector<Choice*> choices = choices_named(pipeline, owner);
  if (choices.empty()) {
    Names known = pass_names(pipeline.steps);
    known.emplace_back("backend");
    fail(origin, ": the pipeline has no '", owner, "'", suggestion(owner, known));
  }
  for (Choice* choice : choices) choice->set(key.substr(dot + 1), value, origin);
}

size_t remove_pass(Steps& steps, const std::string& name) {
  size_t removed = std::erase_if(steps, [&](const Step& step) {
    return !step.is_repeat() && (step.name.scalar == name || step.pass.definition->is_called(name));
  });
  for (Step& step : steps) removed += remove_pass(step.repeated, name);
  return removed;
}

std::string yaml_of(const Steps& steps) {
  Names items;
  for (const Step& step : steps) {
    if (step.is_repeat()) {
      items.push_back(
          text("{repeat: {passes: ", yaml_of(step.repeated), ", max: ", step.most_rounds, "}}"));
      continue;
    }
    const std::string& name = step.pass.definition->name;
    const Names options = step.pass.changed_options();
    items.push_back(options.empty() ? name : text('{', name, ": {", join(options), "}}"));
  }
  return '[' + join(items) + ']';
}

std::string yaml_of(const Choice& backend) {
  const Names options = backend.changed_options();
  const std::string& name = backend.definition->name;
  return options.empty() ? name : text("{name: ", name, ", ", join(options), '}');
}

std::string yaml_of(const fw_pipeline& pipeline) {
  std::string yaml = text("backend: ", yaml_of(pipeline.backend_choice), '\n');
  if (pipeline.fallback_choice)
    yaml += text("fallback: ", yaml_of(*pipeline.fallback_choice), '\n');
  if (pipeline.fast_math) yaml += "fast_math: true\n";
  if (pipeline.deterministic) yaml += "deterministic: true\n";
  if (pipeline.pin_shapes)
    yaml += *pipeline.pin_shapes ? "pin_shapes: true\n" : "pin_shapes: false\n";
  if (!pipeline.extents.empty()) yaml += text("extents: ", ranges_text(pipeline.extents), '\n');
  Names libraries;
  for (const Library* library : pipeline.libraries) libraries.push_back(quoted_text(library->path));
  if (!libraries.empty()) yaml += text("plugins: [", join(libraries), "]\n");
  return text(yaml, "passes: ", yaml_of(pipeline.steps), '\n');
}

}  // namespace

Names fusewright::core::pass_names(const Steps& steps) {
  Names names;
  for_each_pass(steps, [&](const Step& step) {
    if (std::ranges::count(names, step.name.scalar) == 0) names.push_back(step.name.scalar);
  });
  return names;
}

Attrs fw_pipeline::settings(const std::string& base_directory) const {
  return {
      {"fast_math", fast_math}, {"deterministic", deterministic}, {"directory", base_directory}};
}

// A symbolic program is tuned for the request that came first, and so its sums have another order
// after another history.
std::string fw_pipeline::why_shapes_are_pinned() const {
  if (pin_shapes.value_or(false)) return "the pipeline sets pin_shapes";
  if (!backend->calls().takes_symbolic_extents)
    return text("backend '", backend->definition().name, "' takes only fixed shapes");
  if (!pin_shapes && deterministic)
    return "`deterministic` pins shapes, unless pin_shapes is false";
  return "";
}

void fw_pipeline::renew_backends() {
  const Attrs all = settings(directory);
  all.set("cache_directory", cache_directory);
  backend = std::make_shared<BackendInstance>(host, backend_choice, all);
  if (fallback_choice) fallback = std::make_shared<BackendInstance>(host, *fallback_choice, all);
}

void fw_pipeline::check_order() const {
  std::vector<const Step*> order;
  for_each_pass(steps, [&](const Step& step) { order.push_back(&step); });
  for (auto at = order.begin(); at != order.end(); ++at) {
    const Definition& pass = *(*at)->pass.definition;
    const auto check = [&](const std::string& other, bool needed) {
      const auto first = std::ranges::find_if(
          order, [&](const Step* step) { return step->pass.definition->is_called(other); });
      if (first <= at || (first == order.end() && !needed)) return;
      (*at)->name.refuse("pass '", pass.name, "' must come after '", other, "'",
                         first == order.end() ? ", which is not in the pipeline" : "",
                         pass.order_reason.empty() ? "" : ": ", pass.order_reason);
    };
    for (const std::string& other : pass.needs) check(other, true);
    for (const std::string& other : pass.after) check(other, false);
  }
}

void fw_pipeline_free(fw_pipeline* pipeline) { delete pipeline; }

fw_error* fw_pipeline_set(fw_pipeline* pipeline, const char* key, const char* value) {
  return detail::guarded([&] {
    set(*pipeline, key, value);
    pipeline->renew_backends();
  });
}

// The order is checked again at the next use, so that passes can be disabled in any order.
fw_error* fw_pipeline_disable(fw_pipeline* pipeline, const char* pass) {
  return detail::guarded([&] {
    if (remove_pass(pipeline->steps, pass) == 0)
      fail("cannot disable '", pass, "': the pipeline has no such pass",
           suggestion(pass, pass_names(pipeline->steps)));
  });
}

fw_error* fw_pipeline_print(const fw_pipeline* pipeline, fw_text_sink sink, void* self) {
  return detail::guarded([&] {
    const std::string yaml = yaml_of(*pipeline);
    sink(self, yaml.data(), yaml.size());
  });
}
