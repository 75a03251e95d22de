#include "saving/search.hpp"

#include <algorithm>
#include <cmath>

#include "saving/region.hpp"

namespace fusewright::core {
namespace {

constexpr size_t kMostPrograms = 512;
constexpr size_t kMostAttempts = 4096;
// A range of at most so many sizes may have a program for each.
constexpr int64_t kNarrowRange = 64;
// Small sizes are pinned in passing, as strides bring them to 1. This many large ones are a habit.
constexpr int64_t kSmallSize = 16;
constexpr int kMostLargePins = 6;
// A space of at most so many points is checked at every one.
constexpr double kSmallSpace = 1 << 20;
// With more, those that the model ties together are moved together.
constexpr size_t kMostLooseVariables = 6;
// How many refusals in a row are followed, before and after a first program is found.
constexpr int kLongestFirstDetour = 32;
constexpr int kLongestDetour = 2;

bool is_wide(const Variable& variable) { return variable.most - variable.least >= kNarrowRange; }

Ints sizes_to_try(const Variable& variable) {
  Ints sizes{variable.typical, variable.most, variable.most - 1};
  for (int64_t step = 0; step < kNarrowRange; ++step) {
    sizes.push_back(variable.least + step);
    sizes.push_back(variable.typical + step);
  }
  for (int64_t power = kNarrowRange; power < variable.most; power *= 2)
    sizes.insert(sizes.end(), {power, power + 1, power + power / 2});
  return sizes;
}

// A program is tuned for the first point of its region, so the most typical come first.
void put_in_order(Ints& sizes, const Variable& variable) {
  std::erase_if(sizes, [&](int64_t size) { return size < variable.least || size > variable.most; });
  const int64_t typical = variable.typical > 1 ? variable.typical : kDefaultTypicalSize;
  std::ranges::sort(sizes, {}, [&](int64_t size) {
    const double ratio = (std::abs(static_cast<double>(size)) + 1) / static_cast<double>(typical);
    return std::pair(std::abs(std::log(ratio)), size);
  });
  sizes.erase(std::ranges::unique(sizes).begin(), sizes.end());
}

}  // namespace

class ProgramSearch::Walk {
public:
  Walk(ProgramSearch& search, Space& space) : search_(search), space_(space) {}

  std::optional<Error> run() {
    start();
    if (served_ == 0) return first_refusal_;
    unite_variables();
    next_ = 0;
    expand_all();
    check_every_point();
    for (size_t v = 0; v < space_.variables.size(); ++v) {
      const auto serves_zero = [&](const Found& each) {
        return each.detour == 0 && each.region.witness()[v] == 0;
      };
      Variable& variable = space_.variables[v];
      if (variable.is_open && variable.least == 0 && std::ranges::none_of(found_, serves_zero))
        variable.least = 1;
    }
    return std::nullopt;
  }

private:
  struct Found {
    Region region;
    int detour;  // 0 for a program; else the refusals in a row that led here.
  };

  // An image may have to be larger than is typical, or a sequence shorter.
  void start() {
    for (const int64_t size : {-1, 224, 512, 16, 3}) {
      Ints point = space_.typical_point();
      for (size_t v = 0; size > 0 && v < point.size(); ++v) {
        const Variable& variable = space_.variables[v];
        if (point[v] == kDefaultTypicalSize)
          point[v] = std::clamp(size, variable.least, variable.most);
      }
      if (size > 0 && point == space_.typical_point()) return;
      attempt(point, 1);
      while (served_ == 0 && next_ < found_.size()) expand(found_[next_++], true);
      if (served_ > 0) return;
    }
  }

  void expand_all() {
    while (next_ < found_.size()) expand(found_[next_++], false);
  }

  void expand(const Found& from, bool stops_at_a_program) {
    if (from.detour > (stops_at_a_program ? kLongestFirstDetour : kLongestDetour)) return;
    const Region& region = from.region;
    for (size_t v = space_.variables.size(); v-- > 0;) {
      if (!region.depends_on(v)) continue;
      Ints sizes = region.turning_points(v);
      if (from.detour == 0)
        std::ranges::copy(sizes_to_try(space_.variables[v]), std::back_inserter(sizes));
      put_in_order(sizes, space_.variables[v]);
      for (const int64_t size : sizes) {
        Ints point = region.witness();
        point[v] = size;
        if (from.detour == 0 && !region.contains(point)) {
          for (const Ints& mended : region.mended(point, v)) visit(mended, 1);
        }
        visit(point, from.detour + 1);
        if (stops_at_a_program && served_ > 0) return;
      }
    }
  }

  void check_every_point() {
    std::vector<size_t> moving;
    double points = 1;
    Ints point = space_.typical_point();
    for (size_t v = 0; v < point.size(); ++v) {
      if (std::ranges::none_of(found_, [&](const Found& e) { return e.region.depends_on(v); }))
        continue;
      moving.push_back(v);
      point[v] = space_.variables[v].least;
      points *= static_cast<double>(space_.variables[v].most - point[v] + 1);
    }
    if (points > kSmallSpace) return;
    const auto advance = [&](size_t v) {
      if (++point[v] <= space_.variables[v].most) return true;
      point[v] = space_.variables[v].least;
      return false;
    };
    do {
      visit(point, kLongestDetour + 1);
    } while (std::ranges::any_of(moving, advance));
  }

  void visit(const Ints& point, int detour) {
    for (size_t v = 0; v < point.size(); ++v) {
      if (point[v] < space_.variables[v].least || point[v] > space_.variables[v].most) return;
    }
    // Neighbours mostly share a region, so the latest one is asked first.
    if (latest_ < found_.size() && found_[latest_].region.contains(point)) return;
    for (latest_ = 0; latest_ < found_.size(); ++latest_) {
      if (found_[latest_].region.contains(point)) return;
    }
    attempt(point, detour);
  }

  void attempt(const Ints& point, int detour) {
    if (found_.size() == kMostAttempts || search_.entries_.size() == kMostPrograms) {
      fail("the ranges need more than ", kMostPrograms, " programs or ", kMostAttempts,
           " attempts, as at ", space_.describe(point), "; narrow them with `extents`");
    }
    const Sample sample = space_.at(point);
    std::vector<fw_type> types;
    types.reserve(sample.types.size());
    for (const std::optional<Type>& type : sample.types)
      types.push_back(type ? type->c() : fw_type{});
    const std::vector<fw_tensor*> values = detail::handles(sample.values);
    fw_request request{types, values,
                       search_.why_pinned_.empty() ? std::make_shared<Symbols>() : nullptr};
    request.prepare(search_.programs_.ports());
    OwnedGraph graph = import(request, point);
    if (!graph) {
      found_.push_back({{space_, point, {request.inputs, request.symbols.get()}}, detour});
      return;
    }
    try {
      search_.entries_.push_back(search_.programs_.compile_graph(request, std::move(graph)));
    } catch (const Error& error) {
      throw located(error, point);
    }
    ++served_;
    found_.push_back({{space_, point, search_.entries_.back()->pattern}, 0});
    for (size_t v = 0; v < point.size(); ++v) weigh_pin(found_.back().region, v);
  }

  // Null if the model refuses the request, or if nobody would want it.
  OwnedGraph import(fw_request& request, const Ints& point) {
    OwnedGraph graph;
    try {
      graph = search_.programs_.import(request);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Input) throw located(error, point);
      if (!first_refusal_) first_refusal_ = located(error, point);
      return {};
    }
    const auto is_empty = [](Value output) { return output.hinted_type().elements() == 0; };
    for (size_t v = 0; served_ > 0 && v < point.size(); ++v) {
      const Variable& variable = space_.variables[v];
      if (point[v] == 0 && variable.is_open && variable.typical != 0 &&
          std::ranges::any_of(graph.outputs(), is_empty))
        return {};
    }
    return graph;
  }

  Error located(const Error& error, const Ints& point) const {
    if (point.empty()) return error;
    return {error.kind(), text("with ", space_.describe(point), ": ", error.what())};
  }

  void weigh_pin(const Region& region, size_t v) {
    Variable& variable = space_.variables[v];
    const int64_t size = region.witness()[v];
    const bool is_baked =
        region.is_baked(v) || (!search_.why_pinned_.empty() && region.depends_on(v));
    const Guard* pin = region.pin_of(v);
    if (!is_wide(variable) || (!is_baked && pin == nullptr)) return;
    const std::string cause = pin != nullptr ? text(pin->asker, " pinned ", guard_text(*pin))
                              : search_.why_pinned_.empty()
                                  ? text("the model needs ", variable.name, " as a constant")
                                  : search_.why_pinned_;
    if (variable.may_stay && size == variable.typical) {
      variable.least = variable.most = size;
      search_.stayed_.push_back(text(variable.name, " = ", size, ", since ", cause));
      return;
    }
    if (!is_baked && size >= kSmallSize) large_pins_[v].insert(size);
    if (!is_baked && std::ssize(large_pins_[v]) <= kMostLargePins) return;
    fail(cause, ", so each value of ", variable.name, " would need a program of its own; give it ",
         variable.places[0].is_element
             ? "in an example"
             : text("a range of at most ", kNarrowRange, " sizes with `extents`, or an example"));
  }

  void unite_variables() {
    if (space_.variables.size() <= kMostLooseVariables) return;
    const Region first = std::ranges::find(found_, 0, &Found::detour)->region;
    std::vector<Variable> united;
    std::vector<size_t> leaders;
    Ints witness;
    for (size_t v = 0; v < space_.variables.size(); ++v) {
      const Variable& variable = space_.variables[v];
      const auto leader =
          std::ranges::find_if(leaders, [&](size_t other) { return first.unites(other, v); });
      if (leader == leaders.end()) {
        leaders.push_back(v);
        united.push_back(variable);
        witness.push_back(first.witness()[v]);
        continue;
      }
      Variable& into = united[leader - leaders.begin()];
      into.places.insert(into.places.end(), variable.places.begin(), variable.places.end());
      into.least = std::max(into.least, variable.least);
      into.most = std::min(into.most, variable.most);
      into.is_open &= variable.is_open;
    }
    space_.variables = united;
    large_pins_.clear();
    found_.clear();
    found_.push_back({{space_, witness, first.pattern()}, 0});
  }

  ProgramSearch& search_;
  Space& space_;
  std::deque<Found> found_;
  size_t next_ = 0;  // To be expanded.
  size_t latest_ = 0;
  size_t served_ = 0;
  std::optional<Error> first_refusal_;
  std::map<size_t, std::set<int64_t>> large_pins_;  // By variable.
};

std::optional<Error> ProgramSearch::cover(Space& space) { return Walk(*this, space).run(); }

bool ProgramSearch::serves(const Sample& sample) const {
  // A pattern reads only values as small as those that a sample keeps.
  alignas(64) static char unread = 0;
  Tensors inputs = sample.values;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (sample.types[i] && !inputs[i]) inputs[i] = Tensor::wrap(*sample.types[i], &unread);
  }
  const std::vector<fw_tensor*> handles = detail::handles(inputs);
  Ints symbols;
  return std::ranges::any_of(entries_, [&](const ProgramCache::EntryRef& entry) {
    return entry->pattern.bind(handles, symbols);
  });
}

}  // namespace fusewright::core
