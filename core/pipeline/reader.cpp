// Reads a pipeline file, and those that it extends.
#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "common/files.hpp"
#include "pipeline/pipeline.hpp"

namespace fusewright::core {
namespace {

constexpr size_t kLargestFile = 1 << 20;
constexpr size_t kMostPasses = 1000;
constexpr int64_t kDefaultRounds = 8;
constexpr int64_t kMostRounds = 1000;

struct Document {
  Yaml root;
  std::string path;       // Resolved; empty for text.
  std::string directory;  // The base of relative paths.
};

// Gives errors from `action` the place of `node`.
template <class Action>
decltype(auto) at(const Yaml& node, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    node.refuse(error.what());
  }
}

Document parse_document(std::string_view source, const std::string& origin) {
  Document document{parse_yaml(source, origin), "", resolve_path(folder_of(origin))};
  if (document.root.form == Yaml::Form::Null) fail(origin, ": the pipeline is empty");
  document.root.require_map(
      "a pipeline", {"backend", "fallback", "fast_math", "deterministic", "pin_shapes", "extents",
                     "plugins", "passes", "extends", "insert", "remove", "replace"});
  return document;
}

std::string installed_pipeline(const std::string& name) {
  const std::string folder = resolve_path("../share/fusewright", host_library_folder());
  std::string path = text(folder, '/', name, ".yaml");
  if (is_file(path)) return path;
  Names known;
  for (const std::string& file : files_in(folder, ".yaml")) {
    const std::string file_name = file_name_of(file);
    known.push_back(file_name.substr(0, file_name.rfind('.')));
  }
  fail("unknown pipeline '", name, "'", suggestion(name, known), "\n  looked in: ", folder);
}

bool names_a_file(const std::string& source) { return source.find_first_of("/.") != source.npos; }

Document read_document(const std::string& source) {
  const std::string path = names_a_file(source) ? source : installed_pipeline(source);
  Document document = parse_document(read_file(path, "pipeline", kLargestFile), path);
  document.path = resolve_path(path);
  // A path that is set on an installed pipeline is the user's, so it starts from where they are.
  if (!names_a_file(source)) document.directory = resolve_path(".");
  return document;
}

// The document and its ancestors, the oldest first.
std::vector<Document> with_ancestors(Document document) {
  std::vector<Document> chain{std::move(document)};
  while (const Yaml* extends = chain.front().root.find("extends")) {
    std::string source = extends->as_string("`extends`");
    if (names_a_file(source)) source = resolve_path(source, chain.front().directory);
    Document parent = at(*extends, [&] { return read_document(source); });
    if (std::ranges::count(chain, parent.path, &Document::path) > 0)
      extends->refuse("'", parent.path, "' extends itself");
    chain.insert(chain.begin(), std::move(parent));
  }
  return chain;
}

std::string default_cache_directory() {
  if (const char* chosen = secure_getenv("FUSEWRIGHT_CACHE_DIR"))
    return *chosen == '\0' ? "" : resolve_path(chosen);
  const char* cache = secure_getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache == '/') return text(cache, "/fusewright");
  const char* home = secure_getenv("HOME");
  return home != nullptr && *home == '/' ? text(home, "/.cache/fusewright") : "";
}

// Names are resolved only after all edits, so a pass that is removed need not be installed. Until
// then, a pass's options wait as the one item of its `name` node.
class Reader {
public:
  explicit Reader(fw_host* host) : pipeline_{.host = share(host)} {}

  fw_pipeline read(Document document) {
    const std::vector<Document> chain = with_ancestors(std::move(document));
    for (const Document& each : chain) load_plugins(each);
    for (const Document& each : chain) apply(each);
    if (backend_ == nullptr) chain.back().root.refuse("the pipeline needs `backend` or `extends`");
    pipeline_.backend_choice = choose_backend(*backend_);
    if (fallback_ != nullptr && fallback_->form != Yaml::Form::Null)
      pipeline_.fallback_choice = choose_backend(*fallback_);
    for_each_pass(pipeline_.steps, [this](Step& step) { resolve(step); });
    pipeline_.check_order();
    pipeline_.cache_directory = default_cache_directory();
    pipeline_.renew_backends();
    return std::move(pipeline_);
  }

private:
  void load_plugins(const Document& document) {
    const Yaml* plugins = document.root.find("plugins");
    if (plugins == nullptr) return;
    for (const Yaml& item : plugins->as_list("`plugins`")) {
      const std::string path = resolve_path(item.as_string("a plugin"), document.directory);
      at(item, [&] {
        pipeline_.libraries.push_back(&pipeline_.host->load(path));
        pipeline_.host->prefer_operators_and_formats(*pipeline_.libraries.back());
      });
    }
  }

  void apply(const Document& document) {
    const Yaml& root = document.root;
    pipeline_.directory = document.directory;
    if (const Yaml* passes = root.find("passes")) pipeline_.steps = read_steps(*passes);
    for (size_t i = 0; i < root.keys.size(); ++i) {
      const std::string& key = root.keys[i].scalar;
      const Yaml& value = root.items[i];
      if (key == "backend") backend_ = &value;
      if (key == "fallback") fallback_ = &value;
      if (key == "fast_math") pipeline_.fast_math = value.as_bool("`fast_math`");
      if (key == "deterministic") pipeline_.deterministic = value.as_bool("`deterministic`");
      if (key == "pin_shapes") pipeline_.pin_shapes = value.as_bool("`pin_shapes`");
      if (key == "extents") read_extent_ranges(value, pipeline_.extents);
      if (key == "insert") insert_all(value);
      if (key == "remove") remove_all(value);
      if (key == "replace") replace_all(value);
    }
  }

  Steps read_steps(const Yaml& list) {
    Steps steps;
    for (const Yaml& item : list.as_list("`passes`")) steps.push_back(read_step(item));
    return steps;
  }

  Step read_step(const Yaml& item) {
    if (++passes_read_ > kMostPasses) item.refuse("more than ", kMostPasses, " passes");
    if (item.keys.size() > 1)
      item.keys[1].refuse("'", item.keys[1].scalar, "' stands beside the pass '",
                          item.keys[0].scalar, "'; indent it further if it is an option");
    const bool bare = item.form == Yaml::Form::Scalar;
    if (!bare && item.keys.empty()) item.refuse_type("a pass", "a name, or `name: {options}`");
    Step step{.name = bare ? item : item.keys[0], .directory = pipeline_.directory};
    const Yaml options = bare ? Yaml{.where = item.where} : item.items[0];
    if (!step.is_repeat()) {
      step.name.items = {options};
      return step;
    }
    options.require_map("`repeat`", {"passes", "max"});
    if (options.find("passes") == nullptr) step.name.refuse("`repeat` needs `passes`");
    step.repeated = read_steps(*options.find("passes"));
    const Yaml* most = options.find("max");
    step.most_rounds = most != nullptr ? most->as_int("`max`") : kDefaultRounds;
    if (most != nullptr && (step.most_rounds < 1 || step.most_rounds > kMostRounds))
      most->refuse_type("`max`", text("from 1 to ", kMostRounds));
    return step;
  }

  void insert_all(const Yaml& list) {
    // Several passes after one anchor keep the order in which they are written.
    std::map<std::string, ptrdiff_t> already_after;
    for (const Yaml& item : list.as_list("`insert`")) {
      item.require_map("an insertion", {"pass", "after", "before"});
      const Yaml* after = item.find("after");
      const Yaml* anchor = after != nullptr ? after : item.find("before");
      if (item.keys.size() != 2 || item.find("pass") == nullptr || anchor == nullptr)
        item.refuse("an insertion needs `pass`, and either `after` or `before`");
      const Place place = places_of(*anchor).front();
      const ptrdiff_t offset = after != nullptr ? ++already_after[anchor->scalar] : 0;
      const ptrdiff_t index = std::min(place.index + offset, std::ssize(*place.list));
      place.list->insert(place.list->begin() + index, read_step(*item.find("pass")));
    }
  }

  void remove_all(const Yaml& list) {
    for (const Yaml& name : list.as_list("`remove`")) {
      const std::vector<Place> places = places_of(name);
      for (const Place& place : std::views::reverse(places))
        place.list->erase(place.list->begin() + place.index);
    }
  }

  void replace_all(const Yaml& map) {
    if (map.form == Yaml::Form::Scalar || map.form == Yaml::Form::List)
      map.refuse_type("`replace`", "a map, such as {splitter: mine}");
    // All places are found first, so that two passes can change places.
    std::vector<std::vector<Place>> places;
    places.reserve(map.keys.size());
    for (const Yaml& name : map.keys) places.push_back(places_of(name));
    for (size_t i = 0; i < places.size(); ++i) {
      for (const Place& place : places[i]) (*place.list)[place.index] = read_step(map.items[i]);
    }
  }

  struct Place {
    Steps* list;
    ptrdiff_t index;
  };

  // Every place of the pass, in order. Fails if there is none.
  std::vector<Place> places_of(const Yaml& name) {
    std::vector<Place> places;
    collect_places(pipeline_.steps, true_name(name), places);
    if (places.empty())
      name.refuse("the pipeline has no pass '", name.scalar, "'",
                  suggestion(name.scalar, pass_names(pipeline_.steps)));
    return places;
  }

  void collect_places(Steps& steps, const std::string& name, std::vector<Place>& places) {
    for (Step& step : steps) {
      if (step.is_repeat()) {
        collect_places(step.repeated, name, places);
      } else if (true_name(step.name) == name) {
        places.push_back({&steps, &step - steps.data()});
      }
    }
  }

  // The name that an alias stands for.
  std::string true_name(const Yaml& name) {
    const std::string& written = name.as_string("the name of a pass");
    const Definition* pass = at(
        name, [&] { return pipeline_.host->try_find(Kind::Pass, written, pipeline_.libraries); });
    return pass != nullptr ? pass->name : written;
  }

  Choice choose(Kind kind, const Yaml& name) {
    const std::string& written = name.as_string(text("the name of a ", name_of(kind)));
    const Definition* definition =
        at(name, [&] { return &pipeline_.host->find(kind, written, pipeline_.libraries); });
    return {definition, definition->defaults};
  }

  void resolve(Step& step) {
    step.pass = choose(Kind::Pass, step.name);
    const Yaml options = std::move(step.name.items.front());
    step.name.items.clear();
    if (options.form == Yaml::Form::Scalar || options.form == Yaml::Form::List)
      options.refuse_type(text("the options of '", step.name.scalar, "'"), "a map");
    for (size_t i = 0; i < options.keys.size(); ++i)
      step.pass.set(options.keys[i], options.items[i]);
  }

  Choice choose_backend(const Yaml& node) {
    const Yaml* name = node.form == Yaml::Form::Map ? node.find("name") : &node;
    if (name == nullptr) node.refuse("a backend needs a `name`");
    Choice choice = choose(Kind::Backend, *name);
    for (size_t i = 0; i < node.keys.size(); ++i) {
      if (&node.items[i] != name) choice.set(node.keys[i], node.items[i]);
    }
    return choice;
  }

  fw_pipeline pipeline_;
  const Yaml* backend_ = nullptr;
  const Yaml* fallback_ = nullptr;
  size_t passes_read_ = 0;
};

}  // namespace
}  // namespace fusewright::core

using namespace fusewright;

fw_error* fw_pipeline_load(fw_host* host, const char* source, fw_pipeline** pipeline) {
  return detail::guarded(
      [&] { *pipeline = new fw_pipeline(core::Reader(host).read(core::read_document(source))); });
}

fw_error* fw_pipeline_parse(fw_host* host, const char* text, size_t length, const char* origin,
                            fw_pipeline** pipeline) {
  return detail::guarded([&] {
    core::Document document = core::parse_document({text, length}, origin);
    *pipeline = new fw_pipeline(core::Reader(host).read(std::move(document)));
  });
}
