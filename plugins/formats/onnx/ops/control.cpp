// Control flow as one graph holds it: unrolled. script/ runs whatever depends on data.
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

// Runs the body over the first axis of each value in `scanned`. It gives the last rows.
Items scan_rows(Trips& trips, const Values& scanned, const Ints& reversed) {
  const int64_t length = scanned[0].extent(0).pin();
  Items rows;
  for (const Value all : scanned) {
    const Extents shape = all.extents();
    if (!holds(equal(shape[0], length))) fail("the scanned inputs differ in length");
    rows.emplace_back(broadcast(scalar_like(all, 0), Extents(shape.begin() + 1, shape.end())));
  }
  for (int64_t trip = 0; trip < length; ++trip) {
    for (size_t i = 0; i < rows.size(); ++i) {
      const int64_t row = reversed[i] != 0 ? length - 1 - trip : trip;
      rows[i] = drop_axis(slice_axis(scanned[i], 0, row, 1), 0);
    }
    trips.run({}, rows);
  }
  return rows;
}

// In opset 8, each input has a batch axis first, and each sequence may have a length of its own.
Values batched_scan(Call& call, size_t first) {
  const Ints reversed = scan_setting(call, "directions", call.input_count() - first);
  expect_rank(call.input(first), 2);
  const int64_t batch = call.input(first).extent(0).pin();
  const int64_t longest = call.input(first).extent(1).pin();
  if (batch == 0 || batch > kLongestSequence)
    fail("it can be unrolled over 1 to ", kLongestSequence, " sequences, not ", batch);
  const Ints lengths = call.item(0) ? call.known_ints(0) : Ints(batch, longest);
  expect_count(lengths.size(), batch, "sequence_lens");
  std::vector<Values> by_output;
  for (int64_t place = 0; place < batch; ++place) {
    if (lengths[place] < 0 || lengths[place] > longest)
      fail("the length ", lengths[place], " is out of range for an axis of ", longest);
    Items carried;
    Values scanned;
    for (size_t i = 1; i < call.input_count(); ++i) {
      const Value own = drop_axis(slice_axis(call.input(i), 0, place, 1), 0);
      if (i < first) carried.emplace_back(own);
      if (i >= first) scanned.push_back(slice_axis(own, 0, 0, lengths[place]));
    }
    Trips trips(call, carried, 0);
    const Ints zeros(trips.collected_count(), 0);
    const Items results = trips.finish({}, scan_rows(trips, scanned, reversed), zeros, zeros);
    by_output.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const Value result = results[i].tensor;
      if (!result) fail("its body may give tensors only");
      Ints missing(result.rank(), 0);
      if (i >= carried.size()) missing[0] = longest - lengths[place];
      by_output[i].push_back(pad(result, scalar_like(result, 0), Ints(result.rank(), 0), missing));
    }
  }
  Values results;
  for (const Values& parts : by_output) results.push_back(stack(parts, 0));
  return results;
}

Results scan(Call& call) {
  const int64_t count = call.get_int("num_scan_inputs");
  const size_t skipped = call.opset() < 9 ? 1 : 0;
  if (count < 1 || static_cast<size_t>(count) + skipped > call.input_count())
    fail("'num_scan_inputs' is out of range: ", count);
  const size_t first = call.input_count() - count;
  if (call.opset() < 9) return batched_scan(call, first);
  const Ints axes = scan_setting(call, "scan_input_axes", count);
  Values scanned;
  for (int64_t i = 0; i < count; ++i)
    scanned.push_back(move_axis(call.input(first + i), axes[i], 0));
  Trips trips(call, items_between(call, 0, first), 0);
  const Items rows = scan_rows(trips, scanned, scan_setting(call, "scan_input_directions", count));
  return trips.finish({}, rows, scan_setting(call, "scan_output_axes", trips.collected_count()),
                      scan_setting(call, "scan_output_directions", trips.collected_count()));
}

Results sized_by_data(Call&) {
  fail("the size of its result depends on data, so no single graph holds it; a session runs it");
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
  const int64_t extent = x.extent(axis).pin();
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
  constexpr const char* kOnlyInSessions = "Only [a script](control-flow.md) runs it.";
  return {"Control flow, sizes from data, sequences and optional values",
          {
              {"Compress", 9, sized_by_data, kOnlyInSessions},
              {"ConcatFromSequence", 11, concat_from_sequence},
              {"If", 1, branch},
              {"Loop", 1, loop},
              {"NonMaxSuppression", 10, sized_by_data, kOnlyInSessions},
              {"Optional", 15, optional_of},
              {"OptionalGetElement", 15, optional_get_element},
              {"OptionalHasElement", 15, optional_has_element},
              {"Scan", 8, scan, "In opset 8 it is unrolled."},
              {"SequenceAt", 11, sequence_at},
              {"SequenceConstruct", 11, sequence_construct},
              {"SequenceEmpty", 11, sequence_empty},
              {"SequenceErase", 11, sequence_erase},
              {"SequenceInsert", 11, sequence_insert},
              {"SequenceLength", 11, sequence_length},
              {"SequenceMap", 17, sequence_map},
              {"SplitToSequence", 11, split_to_sequence},
              {"Unique", 11, sized_by_data, kOnlyInSessions},
          }};
}

}  // namespace fusewright::onnx
