#include <algorithm>

#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

// Each change copies a sequence, so this also bounds the work on one.
constexpr int64_t kLongestSequence = 16384;

Results branch(Call& call) {
  return call.run(call.subgraph(call.known_truth(call.item(0)) ? "then_branch" : "else_branch"),
                  {});
}

// The state of a Loop or a Scan: values carried from one trip to the next, and values collected.
class Trips {
public:
  // The body's first `skipped` outputs belong to neither.
  Trips(Call& call, Items carried, size_t skipped)
      : call_(call), body_(call.subgraph("body")), carried_(std::move(carried)), skipped_(skipped) {
    if (body_.outputs.size() < skipped + carried_.size())
      fail("its body has only ", body_.outputs.size(), " outputs");
    collected_.resize(body_.outputs.size() - skipped - carried_.size());
  }

  const Items& carried() const { return carried_; }
  size_t collected_count() const { return collected_.size(); }

  Items run(const Items& before, const Items& after) {
    Items results = call_.run(body_, arguments(before, after));
    std::copy_n(results.begin() + skipped_, carried_.size(), carried_.begin());
    for (size_t i = 0; i < collected_.size(); ++i) collected_[i].push_back(collected(results, i));
    return results;
  }

  // With no trip, the body is built once and dropped, to learn the types of what it collects.
  Items finish(const Items& before, const Items& after, const Ints& axes, const Ints& reversed) {
    const bool no_trip = !collected_.empty() && collected_[0].empty();
    const Items sample = no_trip ? call_.run(body_, arguments(before, after)) : Items();
    Items results = carried_;
    for (size_t i = 0; i < collected_.size(); ++i) {
      if (reversed[i] != 0) std::ranges::reverse(collected_[i]);
      results.emplace_back(
          no_trip ? slice_axis(insert_axis(collected(sample, i), axes[i]), axes[i], 0, 0)
                  : stack(collected_[i], axes[i]));
    }
    return results;
  }

private:
  Items arguments(Items before, const Items& after) const {
    before.insert(before.end(), carried_.begin(), carried_.end());
    before.insert(before.end(), after.begin(), after.end());
    return before;
  }

  Value collected(const Items& results, size_t index) const {
    const Value value = results[skipped_ + carried_.size() + index].tensor;
    if (!value) fail("its body may collect tensors only");
    return value;
  }

  Call& call_;
  const Body& body_;
  Items carried_;
  size_t skipped_;
  std::vector<Values> collected_;
};

Items items_between(Call& call, size_t first, size_t end) {
  Items items;
  for (size_t i = first; i < end; ++i) items.push_back(call.item(i));
  return items;
}

Results loop(Call& call) {
  const Graph graph = call.graph();
  const int64_t most = call.item(0) ? call.known_int(0) : INT64_MAX;
  const bool conditional = static_cast<bool>(call.item(1));
  if (!call.item(0) && !conditional)
    fail("with neither a trip count nor a condition it never ends");
  Item condition = conditional ? call.item(1) : int_constant(graph, 1, DType::Bool);
  Trips trips(call, items_between(call, 2, call.input_count()), 1);
  for (int64_t trip = 0; trip < most && (!conditional || call.known_truth(condition)); ++trip)
    condition = trips.run({int_constant(graph, trip), condition}, {})[0];
  const Ints zeros(trips.collected_count(), 0);
  return trips.finish({int_constant(graph, 0), condition}, {}, zeros, zeros);
}

Ints scan_setting(Call& call, const char* name, size_t count) {
  Ints list = call.get_ints(name, Ints(count, 0));
  expect_count(list.size(), static_cast<int64_t>(count), name);
  return list;
}

Results scan(Call& call) {
  const int64_t count = call.get_int("num_scan_inputs");
  if (count < 1 || static_cast<size_t>(count) > call.input_count())
    fail("'num_scan_inputs' is out of range: ", count);
  const size_t first = call.input_count() - count;
  const Ints axes = scan_setting(call, "scan_input_axes", count);
  const Ints reversed = scan_setting(call, "scan_input_directions", count);
  Values scanned;
  for (int64_t i = 0; i < count; ++i) {
    scanned.push_back(move_axis(call.input(first + i), axes[i], 0));
    if (scanned[i].dims()[0] != scanned[0].dims()[0]) fail("the scanned inputs differ in length");
  }
  const int64_t length = scanned[0].dims()[0];
  Trips trips(call, items_between(call, 0, first), 0);
  Items rows(count);
  for (int64_t i = 0; i < count; ++i)
    rows[i] = broadcast(scalar_like(scanned[i], 0), joined({}, scanned[i].dims().subspan(1)));
  for (int64_t trip = 0; trip < length; ++trip) {
    for (int64_t i = 0; i < count; ++i)
      rows[i] =
          drop_axis(slice_axis(scanned[i], 0, reversed[i] != 0 ? length - 1 - trip : trip, 1), 0);
    trips.run({}, rows);
  }
  return trips.finish({}, rows, scan_setting(call, "scan_output_axes", trips.collected_count()),
                      scan_setting(call, "scan_output_directions", trips.collected_count()));
}

void expect_sequence_length(int64_t length) {
  if (length > kLongestSequence)
    fail("a sequence of ", length, " tensors exceeds the limit of ", kLongestSequence);
}

// `last` is the highest position allowed, and the one meant if the input is left out.
int64_t sequence_position(Call& call, size_t index, int64_t length, int64_t last) {
  const int64_t given = call.item(index) ? call.known_int(index) : last;
  if (given < -length || given > last)
    fail("position ", given, " is out of range for a sequence of ", length);
  return given < 0 ? given + length : given;
}

Results sequence_empty(Call& call) {
  call.ignore("dtype");
  return Item::sequence_of({});
}

Results sequence_construct(Call& call) { return Item::sequence_of(call.all_inputs()); }

Results sequence_length(Call& call) {
  return int_constant(call.graph(), std::ssize(call.sequence(0)));
}

Results sequence_at(Call& call) {
  const Values& values = call.sequence(0);
  if (!call.item(1)) fail("input 1 is missing");
  return values[sequence_position(call, 1, std::ssize(values), std::ssize(values) - 1)];
}

Results sequence_insert(Call& call) {
  Values values = call.sequence(0);
  const int64_t length = std::ssize(values);
  expect_sequence_length(length + 1);
  values.insert(values.begin() + sequence_position(call, 2, length, length), call.input(1));
  return Item::sequence_of(std::move(values));
}

Results sequence_erase(Call& call) {
  Values values = call.sequence(0);
  const int64_t length = std::ssize(values);
  values.erase(values.begin() + sequence_position(call, 1, length, length - 1));
  return Item::sequence_of(std::move(values));
}

Results sequence_map(Call& call) {
  const Body& body = call.subgraph("body");
  const size_t length = call.sequence(0).size();
  const Items inputs = items_between(call, 0, call.input_count());
  for (const Item& input : inputs)
    if (input.sequence && input.sequence->size() != length) fail("the sequences differ in length");
  std::vector<Values> mapped(body.outputs.size());
  for (size_t position = 0; position < length; ++position) {
    Items arguments = inputs;
    for (Item& argument : arguments)
      if (argument.sequence) argument = Value((*argument.sequence)[position]);
    const Items results = call.run(body, arguments);
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i].tensor) fail("its body may give tensors only");
      mapped[i].push_back(results[i].tensor);
    }
  }
  Items sequences;
  for (Values& values : mapped) sequences.push_back(Item::sequence_of(std::move(values)));
  return sequences;
}

Results split_to_sequence(Call& call) {
  const Value x = call.input(0);
  const int64_t axis = axis_index(call.get_int("axis", 0), x.rank());
  const int64_t extent = x.dims()[axis];
  const Value split = call.optional_input(1);
  const bool drop = !call.flag("keepdims", true) && !split;
  Ints sizes = split ? call.known_ints(1) : Ints{1};
  if (!split || split.rank() == 0) {
    const int64_t size = sizes[0];
    if (size < 1) fail("parts cannot have the size ", size);
    expect_sequence_length(ceil_div(extent, size));
    sizes.assign(extent / size, size);
    if (extent % size != 0) sizes.push_back(extent % size);
  }
  Values parts = split_axis(x, axis, sizes);
  for (Value& part : parts) part = drop ? drop_axis(part, axis) : part;
  return Item::sequence_of(std::move(parts));
}

Results concat_from_sequence(Call& call) {
  const int64_t axis = call.get_int("axis");
  return call.flag("new_axis") ? stack(call.sequence(0), axis) : concat(call.sequence(0), axis);
}

Results optional_of(Call& call) { return call.item(0); }

Results optional_has_element(Call& call) {
  return int_constant(call.graph(), call.item(0) ? 1 : 0, DType::Bool);
}

Results optional_get_element(Call& call) {
  if (!call.item(0)) fail("the optional value is absent");
  return call.item(0);
}

}  // namespace

Family control_family() {
  return {"Control flow, sequences and optional values",
          {
              {"ConcatFromSequence", 11, concat_from_sequence},
              {"If", 1, branch, "Known: the condition."},
              {"Loop", 1, loop, "Known: the trip count and every condition. It is unrolled."},
              {"Optional", 15, optional_of},
              {"OptionalGetElement", 15, optional_get_element},
              {"OptionalHasElement", 15, optional_has_element},
              {"Scan", 9, scan, "It is unrolled."},
              {"SequenceAt", 11, sequence_at, "Known: `position`."},
              {"SequenceConstruct", 11, sequence_construct},
              {"SequenceEmpty", 11, sequence_empty},
              {"SequenceErase", 11, sequence_erase, "Known: `position`."},
              {"SequenceInsert", 11, sequence_insert, "Known: `position`."},
              {"SequenceLength", 11, sequence_length},
              {"SequenceMap", 17, sequence_map},
              {"SplitToSequence", 11, split_to_sequence, "Known: `split`."},
          }};
}

}  // namespace fusewright::onnx
