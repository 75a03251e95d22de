// GroupQueryAttention: a decoder's attention, with its rotation and its cache.
#include "microsoft/heads.hpp"
#include "microsoft/key_caches.hpp"

namespace fusewright::onnx {
namespace {

enum GroupedInput : size_t {
  kQueries,
  kKeys,
  kValues,
  kPastKeys,
  kPastValues,
  kLastPositions,
  kTotalLength,
  kCosines,
  kSines,
  kPositions,
  kScoreBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
};

class GroupedAttention {
public:
  explicit GroupedAttention(Call& call) : call_(call), graph_(call.graph()) {
    read_heads();
    read_lengths();
    queries_ = positioned(normalised(queries_, kQueryNorm, "q_norm_epsilon"));
    keys_ = normalised(keys_, kKeyNorm, "k_norm_epsilon");
    if (keys_.extent(2) != 0) keys_ = positioned(keys_);
  }

  Values results() const {
    const Cache keys =
        cached(kPastKeys, keys_, CacheCodes(call_, "k_quant_type", kKeyScale, keys_));
    const Cache values =
        cached(kPastValues, values_, CacheCodes(call_, "v_quant_type", kValueScale, values_));
    const Attrs attrs = call_.forward({"softcap"});
    const bool is_smooth = call_.get_int("smooth_softmax", 0) == 1;
    const bool has_sink = is_smooth || call_.item(kSinks);
    if (has_sink) attrs.set("log_sum_exp", true);
    const ScoreBias bias = masks(attrs);
    const Node node = attend(call_, queries_, keys.seen, values.seen, bias, attrs);
    const auto without_sink = [&](Value x) {
      return has_sink ? cast(widened(x) * share_beside_sink(node.output(5)), x.dtype()) : x;
    };
    Values results{from_heads(without_sink(node.output(0))), keys.present, values.present};
    const int64_t stage = call_.get_int("qk_output", 0);
    if (stage < 0 || stage > 2) fail("'qk_output' is ", stage, ", not 0 to 2");
    if (stage != 0 && window_) fail("'qk_output' does not go with 'sliding_window_cache'");
    if (stage != 0) results.push_back(stage == 1 ? node.output(2) : without_sink(node.output(4)));
    return results;
  }

private:
  struct Cache {
    Value present;
    Value seen;  // What the queries are compared with, or what they mix.
  };

  void read_heads() {
    const int64_t heads = head_count(call_, "num_heads"),
                  shared = head_count(call_, "kv_num_heads");
    if (call_.item(kKeys) || call_.item(kValues)) {
      queries_ = to_heads(call_.float_input(kQueries), heads);
      keys_ = to_heads(call_.float_input(kKeys), shared);
      values_ = to_heads(call_.float_input(kValues), shared);
    } else {
      const Values parts = split_axis(to_heads(call_.float_input(kQueries), heads + 2 * shared), 1,
                                      {heads, shared, shared});
      queries_ = parts[0];
      keys_ = parts[1];
      values_ = parts[2];
    }
    count_ = queries_.extent(2);
    // With no keys of its own, a layer reads those that another has put into the cache.
    const Extents wanted{queries_.extent(0), shared, keys_.extent(2) == 0 ? 0 : count_,
                         queries_.extent(3)};
    if (!holds_equal(keys_.extents(), wanted) || !holds_equal(values_.extents(), wanted))
      fail("the keys and the values must have the shape ", hints_of(wanted), " by head, not ",
           hints_of(keys_.extents()), " and ", hints_of(values_.extents()));
  }

  Value for_each_sequence(size_t input) const {
    const Value given = call_.input(input);
    if (!is_integer(given.dtype()) ||
        !holds(equal(product_of(given.extents()), queries_.extent(0))))
      fail("input ", input, " must hold an integer for each of ", queries_.extent(0).hint(),
           " sequences, not ", given.hinted_type());
    return cast(reshape(given, Extents{queries_.extent(0)}), DType::Int64);
  }

  // The numbers themselves, by way of a look-up that fails the run unless they are below `end`.
  Value checked(Value numbers, Extent end) const {
    const Value is_negative = apply("Less", numbers, 0.0);
    return gather(iota(graph_, end), select(is_negative, graph_.extent_value(end), numbers), 0);
  }

  void read_lengths() {
    total_ = call_.known_extent(kTotalLength);
    const bool slides = call_.flag("sliding_window_cache");
    if (!slides && !holds(total_ >= count_))
      fail("the total length ", total_.hint(), " is less than the ", count_.hint(), " new tokens");
    const Value last = for_each_sequence(kLastPositions);
    lengths_ = checked(last, total_) + 1;
    const bool is_padded = static_cast<bool>(call_.item(kQueryLengths));
    is_prompt_ = !is_padded && !slides && holds(equal(total_, count_));
    if (is_prompt_) {
      starts_ = int_list(graph_, {0});
    } else if (is_padded) {
      starts_ = checked(lengths_ - for_each_sequence(kQueryLengths), total_);
      const bool is_bound =
          !slides && call_.item(kPastKeys) && holds(call_.input(kPastKeys).extent(2) >= total_);
      if (is_bound) starts_ = checked(starts_, call_.input(kPastKeys).extent(2) - count_ + 1);
    } else {
      starts_ = apply("Max", lengths_ - graph_.extent_value(count_), 0.0);
    }
    if (!slides) return;
    expect_rank(call_.input(kPastKeys), 4, 4);
    window_.emplace(call_.input(kPastKeys).extent(2), call_.get_int("local_window_size", -1),
                    starts_, lengths_, count_);
  }

  Value normalised(Value heads, size_t weights, const char* epsilon_name) const {
    const double epsilon = call_.get_float(epsilon_name, call_.get_float("qk_norm_epsilon", 1e-6));
    if (!call_.item(weights)) return heads;
    const Value scale = float_of_shape(call_, weights, {heads.extent(3)});
    return graph_.add("RMSNormalization", {heads, scale}, {{"epsilon", epsilon}});
  }

  Value positioned(Value heads) const {
    const bool interleaved = call_.flag("rotary_interleaved");
    const Item cos = call_.item(kCosines), sin = call_.item(kSines);
    Value positions = call_.optional_input(kPositions);
    if (!call_.flag("do_rotary")) return heads;
    if (!cos || !sin) fail("'do_rotary' needs the tables of cosines and of sines");
    if (!positions) {
      positions = positions_from(starts_, count_);
      // Padding may reach past the tables.
      if (call_.item(kQueryLengths)) positions = apply("Min", positions, along(lengths_ - 1, 0, 2));
    }
    const Value cosines = gather(call_.input(kCosines), positions, 0);
    return rotated(heads, cosines, gather(call_.input(kSines), positions, 0), interleaved);
  }

  Cache cached(size_t past_input, Value fresh, const CacheCodes& codes) const {
    const Value rows = codes.encoded(fresh), past = call_.optional_input(past_input);
    if (past) {
      expect_rank(past, 4, 4);
      Extents shape = rows.extents();
      shape[2] = past.extent(2);
      if (past.dtype() != rows.dtype() || !holds_equal(past.extents(), shape))
        fail("input ", past_input, " is ", past.hinted_type(), ", not ", rows.dtype(),
             hints_of(shape));
    }
    if (window_) {
      const Value both = window_->joined(past, rows);
      return {window_->kept(both), codes.decoded(both)};
    }
    const Value all = present(past, rows);
    return {all, codes.decoded(slice_axis(all, 2, 0, total_))};
  }

  // A past that has room for the total length is a buffer, which keeps its size. Any other grows.
  Value present(Value past, Value rows) const {
    if (!past) {
      if (!is_prompt_) fail("the total length ", total_.hint(), " needs a past, and none is given");
      return rows;
    }
    if (holds(past.extent(2) >= total_))
      return rows.extent(2) == 0 ? past : written_into(past, rows, starts_);
    if (!call_.item(kQueryLengths) && !holds(equal(past.extent(2) + rows.extent(2), total_)) &&
        !holds(past.extent(2) + rows.extent(2) > total_))
      fail("a past of ", past.extent(2).hint(), " and ", rows.extent(2).hint(),
           " new tokens fall short of the total length ", total_.hint());
    return is_prompt_ ? rows : grown(past, rows);
  }

  // Each sequence's new rows follow its own last one, and zeros follow them.
  Value grown(Value past, Value rows) const {
    const Value zero = scalar_like(past, 0);
    const Value longer = pad(past, zero, Extents(4), Extents{0, 0, total_ - past.extent(2), 0});
    const Value offsets = iota(graph_, total_) - along(starts_, 0, 2);
    Value moved = rows;
    if (count_ != 1) {
      const Value last = graph_.extent_value(count_ - 1);
      moved = gather(rows, apply("Min", apply("Max", offsets, 0.0), last), 2, 1);
    }
    const Value offset = reshape(offsets, {past.extent(0), 1, total_, 1});
    const Value is_new = apply("Less", offset, graph_.extent_value(count_));
    const Value later = select(is_new, moved, zero);
    return select(apply("Less", offset, 0.0), longer, later);
  }

  ScoreBias masks(const Attrs& attrs) const {
    ScoreBias bias(queries_);
    if (call_.item(kScoreBias)) {
      const Value given = call_.float_input(kScoreBias);
      expect_rank(given, 4, 4);
      bias.add(window_                           ? window_->columns_of(given)
               : holds(given.extent(3) > total_) ? slice_axis(given, 3, 0, total_)
                                                 : given);
    }
    const Value key = window_ ? window_->positions() : iota(graph_, total_);
    const Value query = reshape(positions_from(starts_, count_), {starts_.extent(0), 1, count_, 1});
    const bool is_causal = call_.flag("causal", true);
    if (is_causal && is_prompt_) {
      attrs.set("causal", true);
    } else {
      bias.allow_only(is_causal ? apply("LessEqual", key, query)
                                : apply("Less", key, along(lengths_, 0, 4)));
    }
    const int64_t window = call_.get_int("local_window_size", -1);
    if (window != -1 && (window < 1 || !is_causal))
      fail("'local_window_size' must be -1, or for causal attention 1 or more, not ", window);
    if (window != -1) bias.allow_only(apply("Less", query - key, int_constant(graph_, window)));
    return bias;
  }

  // A sink is one more score in each softmax, with no value.
  Value share_beside_sink(Value log_sums) const {
    Value margin = widened(log_sums);
    if (call_.item(kSinks))
      margin = margin - along(float_of_shape(call_, kSinks, {queries_.extent(1)}), 1, 3);
    return insert_axis(apply("Sigmoid", margin), 3);
  }

  Call& call_;
  Graph graph_;
  Value queries_, keys_, values_;
  Extent count_, total_;  // Of new tokens, and of all.
  bool is_prompt_ = false;
  std::optional<WindowCache> window_;
  Value lengths_, starts_;  // For each sequence: its length, and where its new tokens begin.
};

}  // namespace

Results grouped_query_attention(Call& call) { return GroupedAttention(call).results(); }

}  // namespace fusewright::onnx
