#include "common/attention_form.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace fusewright {
namespace {

constexpr int64_t kSmallestHead = 4;
constexpr int64_t kLargestHead = 512;
constexpr size_t kMostNodesSearched = 48;
constexpr size_t kMostDots = 2;

bool has(const Nodes& nodes, Node node) { return std::ranges::count(nodes, node) > 0; }

bool is_float32_or_half(Value value) {
  return value.dtype() == DType::Float32 || is_half(value.dtype());
}

bool is_head_size(Extent extent) {
  return extent.number() && extent.hint() >= kSmallestHead && extent.hint() <= kLargestHead;
}

Extent elements_of(Value value) { return product_of(value.extents()); }

bool is_number(Value value, double number) {
  const Tensor tensor = value.constant();
  return tensor && elements_of(value) == 1 && tensor.get_float(0) == number;
}

bool is_weight(Value value) {
  while (value.producer() && value.producer()->input_count() == 1)
    value = value.producer()->input(0);
  return value.producer("Constant").has_value();
}

// The same rows and keys, perhaps with the heads counted in another way.
bool is_same_table(Value a, Value b) {
  return a.rank() >= 2 && b.rank() >= 2 && a.extent(-1) == b.extent(-1) &&
         a.extent(-2) == b.extent(-2) && elements_of(a) == elements_of(b);
}

// The reduction of `kind` over the keys that makes `value`.
bool reduces_keys(Value value, std::string_view kind, Value table) {
  const std::optional<Node> node = value.producer("Reduce");
  return node && node->input(0) == table && node->attrs().get_string("kind") == kind &&
         node->attrs().get_bool("keep_dims") &&
         node->attrs().get_ints("axes") == Ints{table.rank() - 1};
}

class SoftmaxReader {
public:
  explicit SoftmaxReader(AttentionForm form) : form_(std::move(form)) {}

  std::optional<AttentionForm> read() {
    const Value probabilities = behind_copies(behind_guard(behind_copies(form_.product.input(0))));
    const Value each = behind_division(probabilities);
    const std::optional<Node> exp = each ? take(each, "Exp") : std::nullopt;
    const std::optional<Node> shift = exp ? take(exp->input(0), "Sub") : std::nullopt;
    if (!shift || each.dtype() != DType::Float32) return std::nullopt;
    form_.scores = shift->input(0);
    form_.peak = shift->input(1);
    if (!reduces_keys(form_.peak, "max", form_.scores) || !reduces_keys(form_.total, "sum", each) ||
        (tested_peak_ && tested_peak_ != form_.peak) ||
        !is_same_table(form_.scores, form_.product.input(0))) {
      return std::nullopt;
    }
    put_in_order();
    return std::move(form_);
  }

private:
  std::optional<Node> take(Value value, std::string_view op) {
    const std::optional<Node> node = value.producer(op);
    if (node) taken_.push_back(*node);
    return node;
  }

  Value behind_copies(Value value) {
    while (const std::optional<Node> node = value.producer()) {
      const bool copies = node->op() == "Cast" || node->op() == "Reshape";
      if (!copies || !is_float32_or_half(node->input(0)) || !is_same_table(node->input(0), value))
        break;
      taken_.push_back(*node);
      value = node->input(0);
    }
    return value;
  }

  Value behind_guard(Value value) {
    const std::optional<Node> select = value.producer("Select");
    if (!select) return value;
    Nodes nodes{*select};
    Value condition = select->input(0);
    Value if_equal = select->input(1);
    Value otherwise = select->input(2);
    if (const std::optional<Node> negation = condition.producer("Not")) {
      nodes.push_back(*negation);
      condition = negation->input(0);
      std::swap(if_equal, otherwise);
    }
    const std::optional<Node> test = condition.producer("Equal");
    if (!test) return value;
    const bool hides_nan =
        test->input(0) == if_equal && test->input(1) == if_equal && is_number(otherwise, 0);
    const bool hides_empty = is_number(test->input(1), -HUGE_VAL) && is_number(if_equal, 0);
    if (!hides_nan && !hides_empty) return value;
    nodes.push_back(*test);
    taken_.insert(taken_.end(), nodes.begin(), nodes.end());
    form_.empty_rows = hides_nan ? EmptyRows::ZeroIfNaN : EmptyRows::Zero;
    if (!hides_nan) tested_peak_ = test->input(0);
    return hides_nan ? if_equal : otherwise;
  }

  // e, from `e / total` or `e * (1 / total)`.
  Value behind_division(Value value) {
    if (const std::optional<Node> division = take(value, "Div")) {
      form_.total = division->input(1);
      return division->input(0);
    }
    const std::optional<Node> product = take(value, "Mul");
    for (size_t slot = 0; product && slot < 2; ++slot) {
      const std::optional<Node> inverse = product->input(slot).producer("Div");
      if (!inverse || !is_number(inverse->input(0), 1)) continue;
      taken_.push_back(*inverse);
      form_.total = inverse->input(1);
      return product->input(1 - slot);
    }
    return {};
  }

  // The last two that were taken are the Exp and the Sub.
  void put_in_order() {
    form_.weighing.assign(taken_.rbegin(), taken_.rend());
    form_.weighing.insert(form_.weighing.begin() + 2, *form_.total.producer());
    form_.weighing.insert(form_.weighing.begin(), *form_.peak.producer());
  }

  AttentionForm form_;
  Nodes taken_;
  Value tested_peak_;
};

// Follows the scores back to their dots.
class ScoreReader {
public:
  explicit ScoreReader(AttentionForm& form) : form_(form) {}

  bool read() {
    if (!comes_from_dots(form_.scores)) return false;
    form_.has_bounded_mask =
        std::ranges::any_of(form_.scoring, [&](Node n) { return masks(n); }) &&
        std::ranges::all_of(form_.scoring, [&](Node n) { return is_monotonic(n); });
    return is_whole_;
  }

private:
  bool comes_from_dots(Value value) {
    if (const auto known = found_.find(value); known != found_.end()) return known->second;
    if (found_.size() == kMostNodesSearched) return is_whole_ = false;
    found_[value] = false;
    const std::optional<Node> node = value.producer();
    if (!node || !is_same_table(value, form_.scores)) return false;
    if (node->op() == "MatMul") {
      if (form_.dots.size() == kMostDots || !is_float32_or_half(value) ||
          !is_head_size(node->input(0).extent(-1))) {
        return false;
      }
      form_.dots.push_back(*node);
      return found_[value] = true;
    }
    if (node->op_class() != OpClass::Elementwise && node->op() != "Reshape") return false;
    bool reaches = false;
    for (const Value operand : node->inputs()) reaches |= comes_from_dots(operand);
    if (reaches) form_.scoring.push_back(*node);
    if (reaches && is_complex(value.dtype())) is_whole_ = false;
    return found_[value] = reaches;
  }

  bool is_score(Value value) const {
    const auto known = found_.find(value);
    return known != found_.end() && known->second;
  }

  bool masks(Node node) const {
    const auto varies_with_keys = [&](Value operand) {
      return !is_score(operand) && operand.rank() > 0 && operand.extent(-1) != 1 &&
             (!form_.is_turned || (operand.rank() > 1 && operand.extent(-2) != 1));
    };
    return std::ranges::any_of(node.inputs(), varies_with_keys);
  }

  // No value may be read twice, since x * x is not monotonic though each Mul is.
  bool is_monotonic(Node node) {
    static constexpr std::string_view kRising[] = {
        "Add", "Sub", "Mul", "Neg", "Max", "Min", "Exp", "Tanh", "Cast", "Sigmoid", "Reshape"};
    for (const Value operand : node.inputs()) {
      if (is_score(operand) && ++reads_[operand] > 1) return false;
    }
    if (!is_float(node.output().dtype())) return false;
    if (node.op() == "Div") return !is_score(node.input(1));
    return node.op() == "Select" || std::ranges::count(kRising, node.op()) > 0;
  }

  AttentionForm& form_;
  std::unordered_map<Value, bool> found_;
  std::unordered_map<Value, int> reads_;
  bool is_whole_ = true;
};

AttentionForm without_softmax(AttentionForm form) {
  form.scores = form.product.input(0);
  if (const std::optional<Node> turn = form.scores.producer("Transpose")) {
    Ints perm = turn->attrs().get_ints("perm");
    std::swap(perm[perm.size() - 1], perm[perm.size() - 2]);
    if (!std::ranges::is_sorted(perm)) return form;
    form.is_turned = true;
    form.weighing = {*turn};
    form.scores = turn->input(0);
  }
  return form;
}

}  // namespace

Nodes AttentionForm::table_nodes() const {
  Nodes nodes = dots;
  nodes.insert(nodes.end(), scoring.begin(), scoring.end());
  for (const Node node : weighing) {
    const bool reads_a_row =
        node.op() == "Not"
            ? node.input(0).producer()->input(0) == peak
            : node.input(0) == peak || (node.op() == "Div" && is_number(node.input(0), 1));
    if (node.op() != "Reduce" && !reads_a_row) nodes.push_back(node);
  }
  return nodes;
}

bool AttentionForm::is_closed() const {
  const auto is_inside = [&](const Use& use) {
    return (use.node == product && use.slot == 0) || has(scoring, use.node) ||
           has(weighing, use.node);
  };
  return std::ranges::all_of(table_nodes(), [&](Node node) {
    return std::ranges::all_of(node.output().uses(), is_inside);
  });
}

std::optional<AttentionForm> find_attention(Node product) {
  if (product.op() != "MatMul" || !is_float32_or_half(product.output()) ||
      !is_head_size(product.output().extent(-1)) || !product.input(0).producer() ||
      elements_of(product.input(0)) == 0 || elements_of(product.output()) == 0) {
    return std::nullopt;
  }
  AttentionForm form = SoftmaxReader({product}).read().value_or(without_softmax({product}));
  if (!ScoreReader(form).read()) return std::nullopt;
  // Anything else is two layers of a network, which other schedules serve better.
  const auto is_exp = [](Node node) { return node.op() == "Exp"; };
  const bool is_gradient =
      std::ranges::any_of(form.scoring, is_exp) && !is_weight(product.input(1));
  return form.peak || is_gradient ? std::optional(std::move(form)) : std::nullopt;
}

std::optional<size_t> scaled_operand(Node node) {
  const size_t slots = node.op() == "Mul" ? 2 : node.op() == "Div" ? 1 : 0;
  for (size_t slot = 0; slot < slots; ++slot) {
    if (elements_of(node.input(1 - slot)) == 1 &&
        node.input(slot).extents() == node.output().extents()) {
      return slot;
    }
  }
  return std::nullopt;
}

}  // namespace fusewright
