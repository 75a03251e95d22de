// What the lowering asks of this backend.
#pragma once

#include "schedule/plan.hpp"

namespace fusewright::cuda {

class Rules : public lowering::Rules {
public:
  explicit Rules(const Choices& choices) : choices_(choices) {}

  std::optional<Value> rewrite_product(Value left, Value right, lowering::Marks& marks) override;
  lowering::OperandReads operand_reads(Node product, size_t operand) const override;

private:
  bool unpacks_in_place(Value left, Value right) const;

  const Choices& choices_;
};

}  // namespace fusewright::cuda
