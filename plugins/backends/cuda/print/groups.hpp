// The code of one task of a group. It finds the number of that task in `task`.
#pragma once

#include "print/code.hpp"
#include "schedule/plan.hpp"

namespace fusewright::cuda {

struct GroupCode {
  Code& code;
  const lowering::ParallelLoop& group;
  const std::vector<Buffer>& buffers;
  int threads;
  const Parts& parts;
};

void print_rows(const GroupCode& out, const RowMapping& teams);
void print_transpose(const GroupCode& out, const Transpose& transpose);
void print_product(const GroupCode& out, const TiledProduct& product);
void print_tensor_product(const GroupCode& out, const TensorProduct& product);
void print_few_rows(const GroupCode& out, const FewRows& product);
void print_attention(const GroupCode& out, const FusedAttention& attention);
void print_sort(const GroupCode& out);

}  // namespace fusewright::cuda
