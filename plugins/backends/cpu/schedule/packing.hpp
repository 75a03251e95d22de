// Gives a product its right operand in panels: a few columns, with all their rows one after
// another, so that a register tile reads them as one stream. A constant is packed once, when it is
// compiled. Anything else is packed by a stage of its own, unless it lies much like that already.
#pragma once

#include "lowering/build/stage_builder.hpp"
#include "schedule/kernel.hpp"

namespace fusewright::cpu {

// How far the index moves from its first value as `var` runs.
Ints steps_along(const IndexSpace& space, const AffineExpr& index, AtomId var);

class Packer {
public:
  // For a price, a Packing gets no lists.
  Packer(const Hardware& hardware, bool for_price) : hardware_(hardware), for_price_(for_price) {}

  const Hardware& hardware() const { return hardware_; }
  bool is_for_price() const { return for_price_; }

  // The right operand of this MatMul stands for those weights.
  void stand_in(Node product, std::shared_ptr<const NarrowWeights> weights) {
    narrow_[product] = std::move(weights);
  }
  // The right operand of this MatMul is widened bfloat16, to be packed in each run.
  void pack_pairs(Node product, const NarrowFormat& format) { pairs_[product] = format; }
  bool is_narrow(Node product) const {
    return narrow_.contains(product) || pairs_.contains(product);
  }
  // Null unless the product of this stage, which is one of the latest, has narrow weights.
  const NarrowFormat* narrow_format(const Stage& stage) const;
  // The right operand of this MatMul, a constant, stands for the sums of Packing::filter_transform.
  void transform_filter(Node product, std::vector<double> transform) {
    transforms_[product] = std::move(transform);
  }
  // Gives nothing if the operand can be read where it lies.
  OperandReader prepare(StageBuilder& builder, const ProductShape& product);
  // Of a Prepared buffer of the latest stages.
  const std::shared_ptr<const Packing>& packing(BufferId buffer) const {
    return packings_.at(buffer);
  }

private:
  OperandReader prepare_narrow(StageBuilder& builder, const ProductShape& product);

  const Hardware& hardware_;
  bool for_price_;
  std::unordered_map<Node, std::vector<double>> transforms_;
  std::unordered_map<Node, std::shared_ptr<const NarrowWeights>> narrow_;
  std::unordered_map<Node, NarrowFormat> pairs_;
  std::map<BufferId, std::shared_ptr<const Packing>> packings_;
  std::map<BufferId, NarrowFormat> formats_;
};

}  // namespace fusewright::cpu
