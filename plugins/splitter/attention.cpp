// Makes each attention one kernel, before the other steps can give its parts to their neighbours.
// The kernel gets its own copies of the views of q, k and v, and of the work that makes its mask,
// so that nothing with an element for each query and key need be stored.
#include <unordered_map>
#include <unordered_set>

#include "common/attention_form.hpp"
#include "copies.hpp"
#include "steps.hpp"

namespace splitter {
namespace {

// Each gradient computes the scores again. That pays once a head's scores overflow the caches.
constexpr int64_t kFewestRecomputedScores = int64_t{1} << 17;
constexpr size_t kMostMaskNodes = 24;

bool is_table(fw::Value value) {
  return value.rank() >= 2 && value.extent(-1) != 1 && value.extent(-2) != 1;
}

// The nodes of one kernel, producers first.
class Members {
public:
  explicit Members(const fw::AttentionForm& form) {
    for (const fw::Node node : form.dots) {
      const fw::Value queries = with_views(node.input(0));
      adopt(node, {queries, with_views(node.input(1))}, !form.peak);
    }
    for (const fw::Nodes* part : {&form.scoring, &form.weighing}) {
      for (const fw::Node node : *part) {
        fw::Values operands = node.inputs();
        for (fw::Value& operand : operands) operand = own_or_mask(operand);
        adopt(node, operands, !form.peak);
      }
    }
    const fw::Value weights = own_.at(form.product.input(0));
    adopt(form.product, {weights, with_views(form.product.input(1))}, false);
    add_reordering(form.product.output());
  }

  const fw::Nodes& nodes() const { return nodes_; }

private:
  fw::Value adopt(fw::Node node, const fw::Values& operands, bool copies) {
    const fw::Node member = copies ? copy_node(node, operands) : node;
    for (size_t slot = 0; slot < operands.size() && !copies; ++slot)
      member.set_input(slot, operands[slot]);
    nodes_.push_back(member);
    return own_[node.output()] = member.output();
  }

  fw::Value with_views(fw::Value value, bool may_scale = true) {
    const std::optional<fw::Node> node = value.producer();
    if (!node || is_pinned(*node)) return value;
    const std::optional<size_t> scaled = may_scale ? fw::scaled_operand(*node) : std::nullopt;
    const bool widens = node->op() == "Cast" && fw::is_half(node->input(0).dtype());
    if (!is_view(*node) && !widens && !scaled) return value;
    fw::Values operands = node->inputs();
    fw::Value& source = operands[scaled.value_or(0)];
    source = with_views(source, may_scale && widens);
    return adopt(*node, operands, true);
  }

  // Whether it takes little work to compute from values that are no tables.
  static bool is_cheap(fw::Value value, size_t& budget, bool may_stop) {
    const std::optional<fw::Node> node = value.producer();
    if (node && is_constant(*node)) return !is_table(value);
    if (may_stop && !is_table(value)) return true;
    if (!node || budget == 0 || is_pinned(*node)) return false;
    --budget;
    const bool is_light = node->op_class() == fw::OpClass::Elementwise || is_view(*node) ||
                          node->op() == "Iota" || node->op() == "Extent";
    return is_light && std::ranges::all_of(node->inputs(), [&](fw::Value operand) {
             return is_cheap(operand, budget, may_stop);
           });
  }

  fw::Value own_or_mask(fw::Value value) {
    if (const auto known = own_.find(value); known != own_.end()) return known->second;
    const std::optional<fw::Node> node = value.producer();
    if (!node || is_constant(*node)) return value;
    size_t budget = kMostMaskNodes;
    if (!is_cheap(value, budget, is_table(value))) return with_views(value, false);
    fw::Values operands = node->inputs();
    for (fw::Value& operand : operands) operand = own_or_mask(operand);
    return adopt(*node, operands, true);
  }

  // The heads are put side by side as they are stored. A last Reshape is a free view outside.
  void add_reordering(fw::Value value) {
    while (value.use_count() == 1) {
      const fw::Node next = value.uses()[0].node;
      if (!next || is_pinned(next)) break;
      if (!is_reshape(next) && next.op() != "Transpose" && next.op() != "Cast") break;
      nodes_.push_back(next);
      value = next.output();
    }
    while (is_reshape(nodes_.back())) nodes_.pop_back();
  }

  fw::Nodes nodes_;
  std::unordered_map<fw::Value, fw::Value> own_;
};

bool is_worth_recomputing(const fw::AttentionForm& form) {
  return fw::holds(form.scores.extent(-1) * form.scores.extent(-2) >= kFewestRecomputedScores);
}

// Gradients share their scores, which are spared only if every reader computes them for itself.
void keep_closed_gradients(std::vector<fw::AttentionForm>& forms) {
  for (size_t before = 0; std::exchange(before, forms.size()) != forms.size();) {
    std::unordered_set<fw::Node> readers;
    for (const fw::AttentionForm& form : forms) {
      readers.insert(form.product);
      for (const fw::Node node : form.table_nodes()) readers.insert(node);
    }
    const auto is_read_elsewhere = [&](fw::Node node) {
      return std::ranges::any_of(node.output().uses(),
                                 [&](const fw::Use& use) { return !readers.contains(use.node); });
    };
    std::erase_if(forms, [&](const fw::AttentionForm& form) {
      return std::ranges::any_of(form.table_nodes(), is_read_elsewhere);
    });
  }
}

std::vector<fw::AttentionForm> find_forms(fw::Graph graph, const Regions& regions,
                                          fw::PassContext context) {
  std::vector<fw::AttentionForm> forms;
  std::vector<fw::AttentionForm> gradients;
  for (const fw::Node product : graph.nodes("MatMul")) {
    std::optional<fw::AttentionForm> form = fw::find_attention(product);
    const auto is_near = [&](fw::Node node) { return regions.get(node) == regions.get(product); };
    if (!form || regions.get(product) == 0 || !std::ranges::all_of(form->table_nodes(), is_near))
      continue;
    if (!form->peak) {
      if (is_worth_recomputing(*form)) gradients.push_back(std::move(*form));
    } else if (form->is_closed()) {
      forms.push_back(std::move(*form));
    } else {
      context.remark(product,
                     fw::refuse("not one attention kernel: its scores have other readers"));
    }
  }
  keep_closed_gradients(gradients);
  forms.insert(forms.end(), gradients.begin(), gradients.end());
  return forms;
}

}  // namespace

void fuse_attention(fw::Graph graph, Regions& regions, fw::PassContext context) {
  std::vector<fw::Nodes> kernels;
  std::unordered_set<fw::Node> taken;
  for (const fw::AttentionForm& found : find_forms(graph, regions, context)) {
    // The product of one attention may be the dots of the next.
    const auto is_taken = [&](fw::Node node) { return taken.contains(node); };
    if (is_taken(found.product) || std::ranges::any_of(found.table_nodes(), is_taken)) continue;
    const int region = regions.get(found.product);
    const fw::Nodes& nodes = kernels.emplace_back(Members(found).nodes());
    taken.insert(nodes.begin(), nodes.end());
    for (const fw::Node node : nodes) regions[node] = region;
  }
  if (kernels.empty()) return;
  graph.remove_dead();
  PriceMemo prices(context);
  fw::Groups groups(graph);
  std::erase_if(kernels, [&](const fw::Nodes& nodes) {
    const fw::Decision decision = merge_test::is_possible(prices.price(nodes));
    if (!decision) context.remark(nodes.back(), decision);
    return !decision || !groups.merge(nodes);
  });
  for (const fw::Nodes& nodes : kernels)
    context.remark(graph.fuse(nodes), fw::allow("is attention, as one kernel"));
}

}  // namespace splitter
