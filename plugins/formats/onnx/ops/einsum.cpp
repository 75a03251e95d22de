#include "ops/einsum.hpp"

#include <algorithm>
#include <map>

#include "values.hpp"

namespace fusewright::onnx {
namespace {

// A letter is its character code. The axes under "..." count up to -1, so they align at the end.
using Labels = Ints;

struct Term {
  Value value;
  Labels labels;
};

constexpr std::string_view kEllipsis = "...";

bool among(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

int64_t position_of(const Labels& labels, int64_t label) {
  return std::ranges::find(labels, label) - labels.begin();
}

Labels parse_labels(std::string_view letters, int64_t ellipsis_rank) {
  Labels labels;
  const size_t ellipsis = letters.find(kEllipsis);
  for (size_t i = 0; i < letters.size(); ++i) {
    if (i == ellipsis) {
      labels = joined(labels, count_from(-ellipsis_rank, 0));
      i += kEllipsis.size() - 1;
    } else if (std::isalpha(static_cast<unsigned char>(letters[i])) != 0) {
      labels.push_back(static_cast<unsigned char>(letters[i]));
    } else {
      fail("the term '", letters, "' of the equation is not made of letters and one '...'");
    }
  }
  return labels;
}

std::vector<Term> parse_terms(std::string_view list, const Values& operands) {
  expect_count(std::ranges::count(list, ',') + 1, std::ssize(operands), "equation");
  std::vector<Term> terms;
  for (const Value operand : operands) {
    const std::string_view letters = list.substr(0, list.find(','));
    list.remove_prefix(std::min(list.size(), letters.size() + 1));
    const int64_t named = std::ssize(letters) - std::ssize(kEllipsis);
    terms.push_back({operand, parse_labels(letters, operand.rank() - named)});
    if (std::ssize(terms.back().labels) != operand.rank())
      fail("the term '", letters, "' does not fit the shape ", hints_of(operand.extents()));
  }
  return terms;
}

// Orders the axes as `order` does; it may hold labels that the term lacks.
Value arranged(const Term& term, const Labels& order) {
  Ints perm;
  for (const int64_t label : order)
    if (among(term.labels, label)) perm.push_back(position_of(term.labels, label));
  return permuted(term.value, perm);
}

Extents extents_of(const Term& term, const Labels& labels) {
  Extents shape;
  for (const int64_t label : labels)
    shape.push_back(term.value.extent(position_of(term.labels, label)));
  return shape;
}

// Merges the axes that share a label. In a flattened square, the diagonal is a strided slice.
Term take_diagonals(Term term) {
  for (int64_t second = 1; second < std::ssize(term.labels); ++second) {
    const int64_t first = position_of(term.labels, term.labels[second]);
    if (first == second) continue;
    if (!holds(equal(term.value.extent(first), term.value.extent(second))))
      fail("axes with one letter differ in the shape ", hints_of(term.value.extents()));
    const Extent extent = term.value.extent(first);
    const Value adjacent = move_axis(term.value, second, first);
    Extents flat = adjacent.extents();
    flat.erase(flat.begin() + first);
    flat[first] = checked_mul(extent, extent);
    const Value square = reshape(adjacent, flat);
    // A slice's step must be a number.
    term.value =
        extent.number()
            ? slice_axis(square, first, 0, extent, extent.hint() + 1)
            : gather(square, iota(square.graph(), extent) * square.graph().extent_value(extent + 1),
                     first);
    term.labels.erase(term.labels.begin() + second--);
  }
  return term;
}

Term sum_all_but(const Term& term, const Labels& wanted) {
  Ints axes;
  Labels kept;
  for (int64_t axis = 0; axis < std::ssize(term.labels); ++axis) {
    if (among(wanted, term.labels[axis])) kept.push_back(term.labels[axis]);
    if (!among(wanted, term.labels[axis])) axes.push_back(axis);
  }
  return {axes.empty() ? term.value : reduce("sum", term.value, axes, false), kept};
}

// The product of two terms, summed over the labels that nothing `later` needs.
Term contract(Term left, Term right, const Labels& later) {
  left = sum_all_but(left, joined(later, right.labels));
  right = sum_all_but(right, joined(later, left.labels));
  Labels batch;
  Labels rows;
  Labels inner;
  Labels columns;
  for (const int64_t label : left.labels)
    (!among(right.labels, label) ? rows : among(later, label) ? batch : inner).push_back(label);
  for (const int64_t label : right.labels)
    if (!among(left.labels, label)) columns.push_back(label);

  // An inner extent of 1 broadcasts, as any other does.
  Extents depth = extents_of(left, inner);
  for (size_t i = 0; i < inner.size(); ++i)
    if (depth[i] == 1) depth[i] = extents_of(right, inner)[i];
  const auto matrices = [&](const Term& term, const Labels& order, const Extents& height,
                            const Extents& width) {
    const Extents leading = extents_of(term, batch);
    const Value full =
        broadcast(arranged(term, joined(batch, order)), joined(leading, joined(height, width)));
    return reshape(full, joined(leading, Extents{checked_product(height), checked_product(width)}));
  };
  const Extents height = extents_of(left, rows);
  const Extents width = extents_of(right, columns);
  const Value a = matrices(left, joined(rows, inner), height, depth);
  const Value b = matrices(right, joined(inner, columns), depth, width);
  const Value product = apply(inner.empty() ? "Mul" : "MatMul", a, b);
  return {reshape(product,
                  joined(extents_between(product, 0, std::ssize(batch)), joined(height, width))),
          joined(batch, joined(rows, columns))};
}

// Without "->", the result has the axes under "...", then the letters that appear once.
Labels result_labels(std::string_view equation, const std::map<int64_t, int64_t>& uses) {
  Labels labels;
  const size_t arrow = equation.find("->");
  if (arrow == std::string_view::npos) {
    for (const auto& [label, count] : uses)
      if (label < 0 || count == 1) labels.push_back(label);
    return labels;
  }
  labels = parse_labels(equation.substr(arrow + 2), uses.empty() ? 0 : -uses.begin()->first);
  for (const int64_t label : labels)
    if (!uses.contains(label) || std::ranges::count(labels, label) > 1)
      fail("the result of '", equation, "' repeats a letter, or has one that no operand has");
  return labels;
}

}  // namespace

Value einsum(std::string equation, const Values& operands) {
  std::erase(equation, ' ');
  const std::vector<Term> terms =
      parse_terms(std::string_view(equation).substr(0, equation.find("->")), operands);
  std::map<int64_t, int64_t> uses;
  for (const Term& term : terms)
    for (const int64_t label : term.labels) ++uses[label];
  const Labels result = result_labels(equation, uses);

  Term total;
  for (const Term& term : terms) {
    for (const int64_t label : term.labels)
      if (--uses[label] == 0) uses.erase(label);
    Labels later = result;
    for (const auto& use : uses) later.push_back(use.first);
    const Term next = take_diagonals({widened(term.value), term.labels});
    total = total.value ? contract(total, next, later) : next;
  }
  return cast(arranged(sum_all_but(total, result), result), operands[0].dtype());
}

}  // namespace fusewright::onnx
