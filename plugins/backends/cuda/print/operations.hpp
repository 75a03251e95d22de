// The element-wise primitives as expressions of CUDA C++, over the functions of the prelude.
#pragma once

#include "lowering/ir/expr.hpp"

namespace fusewright::cuda {

using lowering::Op;

std::string literal(const lowering::Expr& expr);
std::string converted(const std::string& value, DType from, DType to);
// `from` is the type of the last operand. Operands are names, calls or in parentheses.
std::string operation(Op op, DType from, DType to, std::vector<std::string> operands);
std::string multiply_add(DType dtype, const std::string& a, const std::string& b,
                         const std::string& c);

}  // namespace fusewright::cuda
