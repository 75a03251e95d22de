#include "lowering/build/attention.hpp"

#include <algorithm>
#include <fusewright/build.hpp>
#include <numeric>

namespace fusewright::lowering {
namespace {

Value turned(Value x) {
  Ints perm(x.rank());
  std::iota(perm.begin(), perm.end(), 0);
  std::swap(perm[x.rank() - 1], perm[x.rank() - 2]);
  return transpose(x, perm);
}

Value in_float32(Value x) { return cast(x, DType::Float32); }

// Keys are read where they lie, so a factor of theirs goes to the queries.
Node dots_of(Value queries, Value keys, bool is_turned) {
  queries = in_float32(queries);
  if (const std::optional<Node> node = keys.producer()) {
    if (const std::optional<size_t> slot = scaled_operand(*node)) {
      const Value factor = reshape(in_float32(node->input(1 - *slot)), Extents{});
      queries = queries.graph().add(node->op(), {queries, factor});
      keys = node->input(*slot);
    }
  }
  const Value by_rows = in_float32(is_turned ? keys : turned(keys));
  return *apply("MatMul", is_turned ? turned(queries) : queries, turned(by_rows)).producer();
}

void replace_statistic(Value statistic, Value y, Marks::Statistic kind, Marks& marks) {
  Extents shape = y.extents();
  shape.back() = 1;
  const Node row = y.graph().add_node("Slice", {y}, {{"starts", Ints(y.rank())}, {"shape", shape}});
  marks.statistics[row] = kind;
  y.graph().replace_uses(statistic, reshape(row.output(), statistic.extents()));
}

// Rows that several heads of v share would each get several statistics.
bool has_own_rows(const AttentionForm& form) {
  const Value y = form.product.output();
  const Value weights = form.product.input(0);
  return product_of(y.extents()) * weights.extent(-1) ==
         product_of(weights.extents()) * y.extent(-1);
}

}  // namespace

Attentions::Attentions(const Nodes& nodes, const Rules& rules) {
  if (!rules.fuses_attention()) return;
  for (const Node node : nodes) {
    const std::optional<AttentionForm> form = find_attention(node);
    if (!form || !form->is_closed() || !has_own_rows(*form) ||
        std::ranges::any_of(form->dots, [&](Node dots) { return holds(dots); })) {
      continue;
    }
    products_.insert(node);
    products_.insert(form->dots.begin(), form->dots.end());
    forms_.push_back(*form);
  }
}

void Attentions::rewrite(const std::unordered_map<Value, Value>& copies, Marks& marks) const {
  for (const AttentionForm& form : forms_) {
    const Node product = *copies.at(form.product.output()).producer();
    const Graph graph = product.graph();
    Marks::Attention mark{.has_softmax = static_cast<bool>(form.peak),
                          .empty_rows = form.empty_rows,
                          .has_bounded_mask = form.has_bounded_mask};
    Value scores = copies.at(form.scores);
    for (const Node original : form.dots) {
      const Node old = *copies.at(original.output()).producer();
      const size_t rows = form.is_turned ? 1 : 0;
      const Node dots = dots_of(old.input(rows), old.input(1 - rows), form.is_turned);
      const Value same =
          cast(form.is_turned ? turned(dots.output()) : dots.output(), old.output().dtype());
      graph.replace_uses(old.output(), same);
      if (scores == old.output()) scores = same;
      mark.dots.push_back(dots);
      marks.dots.insert(dots);
    }
    const Value weights = product.input(0);
    const Value left = form.peak ? reshape(scores, weights.extents()) : weights;
    const Value y = apply("MatMul", in_float32(left), in_float32(product.input(1)));
    marks.attentions[*y.producer()] = std::move(mark);
    graph.replace_uses(product.output(), cast(y, product.output().dtype()));
    if (!form.peak) continue;
    replace_statistic(copies.at(form.peak), y, Marks::Statistic::Peak, marks);
    replace_statistic(copies.at(form.total), y, Marks::Statistic::Total, marks);
  }
}

}  // namespace fusewright::lowering
