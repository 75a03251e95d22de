// What the lowering asks of this backend.
#pragma once

#include "schedule/plan.hpp"

namespace fusewright::cuda {

class Rules : public lowering::Rules {
public:
  explicit Rules(const Choices& choices) : choices_(choices) {}

  std::optional<Value> rewrite_product(Value left, Value right, lowering::Marks& marks) override;
  lowering::OperandReads operand_reads(Node product, size_t operand) const override;
  bool fuses_attention() const override { return choices_.fuses_attention; }
  bool keeps_keys_narrow() const override { return true; }

private:
  bool unpacks_in_place(Value left, Value right) const;

  const Choices& choices_;
};

}  // namespace fusewright::cuda
