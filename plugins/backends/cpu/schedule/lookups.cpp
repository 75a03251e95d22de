#include "schedule/lookups.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

namespace fusewright::cpu {
namespace {

constexpr int64_t table_size = 2 * int64_t{lookup_half};

bool is_byte(DType dtype) { return dtype == DType::UInt8 || dtype == DType::Int8; }

class Tabulator {
public:
  Tabulator(Stage& stage, std::vector<Buffer>& buffers, Graph kernel)
      : stage_(stage), body_(stage.body), buffers_(buffers), kernel_(kernel) {}

  void tabulate(bool for_price) {
    const std::vector<ExprId> sources = find_sources();
    const std::vector<ExprId> all = stage_.live.exprs;
    for (const ExprId id : all | std::views::reverse) {
      const ExprId source = sources[id];
      if (source < 0 || source == id || !is_byte(body_[id].dtype) ||
          !std::ranges::binary_search(stage_.live.exprs, id)) {
        continue;
      }
      const std::set<ExprId> formula = between(source, id);
      if (cost_of(formula) < min_tabulated_cost) continue;
      buffers_.push_back({.kind = Buffer::Kind::Constant,
                          .dtype = DType::UInt8,
                          .elements = table_size,
                          .constant = for_price ? Tensor() : table_of(source, formula)});
      body_[id] = {.kind = Expr::Kind::Lookup,
                   .dtype = body_[id].dtype,
                   .operands = {source},
                   .buffer = static_cast<BufferId>(buffers_.size() - 1),
                   .vars = body_[id].vars};
      stage_.find_live();
    }
  }

private:
  static constexpr ExprId constant = -2;

  // By expression: the earliest byte that alone decides it; or `constant`, or none.
  std::vector<ExprId> find_sources() const {
    const Product* product = stage_.product();
    const VarSet depth = product != nullptr ? body_.space.vars(body_.space.count(product->k)) : 0;
    std::vector<ExprId> sources(body_.size(), none);
    for (const ExprId id : stage_.live.exprs) {
      const Expr& expr = body_[id];
      // A product reads its operands in ways of its own.
      if ((expr.vars & depth) != 0) continue;
      ExprId source = is_constant(expr) || expr.kind == Expr::Kind::Apply ? constant : none;
      for (const ExprId operand : expr.operands) {
        if (sources[operand] == constant || sources[operand] == source) continue;
        source = source == constant ? sources[operand] : none;
      }
      sources[id] = source == none && is_byte(expr.dtype) ? id : source;
    }
    return sources;
  }

  bool is_constant(const Expr& expr) const {
    return expr.kind == Expr::Kind::Literal ||
           (expr.kind == Expr::Kind::Load && buffers_[expr.buffer].kind == Buffer::Kind::Constant &&
            expr.guard == none && expr.index.terms.empty() && expr.index.offset.number());
  }

  // `result` and all that it is made of, short of `source`.
  std::set<ExprId> between(ExprId source, ExprId result) const {
    std::set<ExprId> found;
    for (std::vector<ExprId> pending{result}; !pending.empty();) {
      const ExprId id = pending.back();
      pending.pop_back();
      if (id != source && found.insert(id).second)
        pending.insert(pending.end(), body_[id].operands.begin(), body_[id].operands.end());
    }
    return found;
  }

  int cost_of(const std::set<ExprId>& formula) const {
    int cost = 0;
    for (const ExprId id : formula) {
      if (body_[id].kind == Expr::Kind::Apply && body_[id].vars != 0)
        cost += operation_cost(body_[id].op, body_[id].dtype);
    }
    return cost;
  }

  Tensor number_in(const Expr& expr) const {
    const bool is_literal = expr.kind == Expr::Kind::Literal;
    const Tensor from = is_literal ? Tensor() : buffers_[expr.buffer].constant;
    const int64_t at = expr.index.offset.hint();
    Tensor number(Type{expr.dtype, {}});
    if (is_float(expr.dtype)) {
      number.set_float(0, is_literal ? std::bit_cast<double>(expr.number) : from.get_float(at));
    } else {
      number.set_int(0, is_literal ? expr.number : from.get_int(at));
    }
    return number;
  }

  Tensor evaluated(const Expr& expr, const std::map<ExprId, Tensor>& known) const {
    if (expr.kind != Expr::Kind::Apply) return number_in(expr);
    const OwnedGraph graph(kernel_.host());
    std::vector<Tensor> tensors;
    Values operands;
    for (const ExprId operand : expr.operands)
      operands.push_back(graph.constant(tensors.emplace_back(known.at(operand))));
    const bool converts = expr.op == Op::Cast || expr.op == Op::BitCast;
    const Node node = converts ? graph.add_node(name_of(expr.op), operands, {{"to", expr.dtype}})
                               : graph.add_node(name_of(expr.op), operands);
    return node.evaluate(tensors)[0];
  }

  Tensor table_of(ExprId source, const std::set<ExprId>& formula) const {
    Tensor table(Type{DType::UInt8, {table_size}});
    for (int64_t i = 0; i < table_size; ++i) table.set_int(i, i);
    std::map<ExprId, Tensor> known{{source, table.view({body_[source].dtype, {table_size}})}};
    for (const ExprId id : formula) known[id] = evaluated(body_[id], known);
    const Tensor& results = known.at(*formula.rbegin());
    Tensor rows(table.type());
    for (int64_t i = 0; i < table_size; ++i) {
      const int64_t above = i % lookup_half < lookup_row ? 0 : results.get_int(i - lookup_row);
      rows.set_int(i, (results.get_int(i) ^ above) & 0xFF);
    }
    return rows;
  }

  Stage& stage_;
  Body& body_;
  std::vector<Buffer>& buffers_;
  Graph kernel_;
};

}  // namespace

void tabulate_bytes(Nests& nests, Graph kernel, const KernelOptions& options) {
  // The shuffles are AVX2's.
  if (options.hardware.vector_bytes < 32) return;
  for (Stage& stage : nests.stages) {
    if (stage.attention() || typical(stage.iterations()) < min_tabulated_elements) continue;
    Tabulator(stage, nests.buffers, kernel).tabulate(options.for_price);
  }
}

}  // namespace fusewright::cpu
