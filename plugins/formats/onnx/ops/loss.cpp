#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

// The loss for log-probabilities of the shape [N, classes, ...], in their type.
Value likelihood_loss(Call& call, Value log_odds) {
  expect_rank(log_odds, 2);
  const Graph graph = call.graph();
  if (!is_integer(call.input(1).dtype()))
    fail("labels need an integer type, not ", call.input(1).dtype());
  const Value given = cast(call.input(1), DType::Int64);
  Extents samples = log_odds.extents();
  samples.erase(samples.begin() + 1);
  if (!holds_equal(given.extents(), samples))
    fail("labels of the shape ", hints_of(given.extents()), " do not fit the shape ",
         hints_of(log_odds.extents()));

  // A negative label must fail the run, not count from the end.
  const Value negative = apply("Less", given, 0.0);
  Value labels = select(negative, graph.extent_value(log_odds.extent(1)), given);
  Value ignored;
  if (call.has("ignore_index")) {
    ignored = apply("Equal", given, int_constant(graph, call.get_int("ignore_index")));
    labels = select(ignored, int_constant(graph, 0), labels);
  }
  const auto unless_ignored = [&](Value x) {
    return ignored ? select(ignored, scalar_like(x, 0), x) : x;
  };
  Value losses = -drop_axis(gather_elements(log_odds, insert_axis(labels, 1), 1), 1);
  Value weights;
  if (call.item(2)) {
    weights = gather(widened(call.input(2)), labels, 0);
    losses = losses * weights;
  }
  losses = unless_ignored(losses);

  const std::string_view reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const Ints all = count_from(0, losses.rank());
  const Value total = reduce("sum", losses, all, false);
  if (reduction == "sum") return total;
  if (!weights && !ignored) return total / extent_like(total, product_of(losses.extents()));
  return total /
         reduce("sum", unless_ignored(weights ? weights : scalar_like(total, 1)), all, false);
}

Results negative_log_likelihood(Call& call) {
  const Value x = call.float_input(0);
  return cast(likelihood_loss(call, widened(x)), x.dtype());
}

Results softmax_cross_entropy(Call& call) {
  const Value x = call.float_input(0);
  const Value log_odds = call.graph().add("LogSoftmax", {widened(x)}, {{"axis", Ints{1}}});
  return Values{cast(likelihood_loss(call, log_odds), x.dtype()), cast(log_odds, x.dtype())};
}

}  // namespace

Family loss_family() {
  return {"Losses",
          {
              {"NegativeLogLikelihoodLoss", 12, negative_log_likelihood},
              {"SoftmaxCrossEntropyLoss", 12, softmax_cross_entropy},
          }};
}

}  // namespace fusewright::onnx
