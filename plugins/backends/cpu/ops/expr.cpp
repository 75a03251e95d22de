#include "ops/expr.hpp"

#include <numeric>

namespace fusewright::cpu {
namespace {

Ty float_type(Builder& builder, int width) {
  if (width == 16) return LLVMHalfTypeInContext(builder.context());
  if (width == 32) return LLVMFloatTypeInContext(builder.context());
  return LLVMDoubleTypeInContext(builder.context());
}

std::vector<int> sequence(int first, int count) {
  std::vector<int> lanes(count);
  std::iota(lanes.begin(), lanes.end(), first);
  return lanes;
}

Expr binary(const Term& a, const Term& b, LLVMOpcode opcode) {
  return a.beside(b).apply(opcode, b.beside(a));
}

Expr arithmetic(const Term& a, const Term& b, LLVMOpcode for_floats, LLVMOpcode for_integers) {
  return binary(a, b, a.beside(b).is_float() ? for_floats : for_integers);
}

Expr compare(const Term& a, const Term& b, LLVMRealPredicate floats, LLVMIntPredicate integers) {
  const Expr left = a.beside(b);
  Val right = b.beside(a).value();
  if (left.is_float()) return left.with(LLVMBuildFCmp(left.ir(), floats, left.value(), right, ""));
  return left.with(LLVMBuildICmp(left.ir(), integers, left.value(), right, ""));
}

}  // namespace

Ty Expr::element_type() const { return lanes() == 1 ? type() : LLVMGetElementType(type()); }

int Expr::width() const {
  switch (LLVMGetTypeKind(element_type())) {
    case LLVMHalfTypeKind: return 16;
    case LLVMFloatTypeKind: return 32;
    case LLVMDoubleTypeKind: return 64;
    default: return static_cast<int>(LLVMGetIntTypeWidth(element_type()));
  }
}

Expr Expr::number(double number) const {
  return with(builder_->splat(LLVMConstReal(element_type(), number), lanes()));
}

Expr Expr::integer(uint64_t bits) const {
  const uint64_t low_bits = bits & (~uint64_t{0} >> (64 - width()));
  return with(builder_->splat(LLVMConstInt(element_type(), low_bits, 0), lanes()));
}

std::optional<double> Expr::known_number() const {
  if (LLVMIsConstant(value_) == 0) return std::nullopt;
  Val first = lanes() == 1 ? value_ : LLVMGetAggregateElement(value_, 0);
  if (first == nullptr || LLVMIsAConstantFP(first) == nullptr) return std::nullopt;
  if (builder_->splat(first, lanes()) != value_) return std::nullopt;  // Constants are unique.
  LLVMBool inexact = 0;
  return LLVMConstRealGetDouble(first, &inexact);
}

Expr Expr::convert(LLVMOpcode opcode, Ty element) const {
  return with(LLVMBuildCast(ir(), opcode, value_, with_lanes(element, lanes()), ""));
}

Expr Expr::bits() const { return convert(LLVMBitCast, builder_->int_type(width())); }
Expr Expr::as_float() const { return convert(LLVMBitCast, float_type(*builder_, width())); }

Expr Expr::resize(int to, bool is_signed) const {
  if (to == width()) return *this;
  if (is_float()) return convert(to < width() ? LLVMFPTrunc : LLVMFPExt, float_type(*builder_, to));
  const LLVMOpcode extend = is_signed ? LLVMSExt : LLVMZExt;
  return convert(to < width() ? LLVMTrunc : extend, builder_->int_type(to));
}

Expr Expr::to_float(int to, bool is_signed) const {
  return convert(is_signed ? LLVMSIToFP : LLVMUIToFP, float_type(*builder_, to));
}

Expr Expr::to_integer(int to, bool is_signed) const {
  return convert(is_signed ? LLVMFPToSI : LLVMFPToUI, builder_->int_type(to));
}

Expr Expr::slice(int first, int count) const {
  if (count == lanes()) return *this;
  return with(builder_->shuffle(value_, nullptr, sequence(first, count)));
}

Expr Expr::apply(LLVMOpcode opcode, Expr other) const {
  return with(LLVMBuildBinOp(ir(), opcode, value_, other.value_, ""));
}

Expr Expr::intrinsic(const char* name, const std::vector<Expr>& others) const {
  std::vector<Val> arguments{value_};
  for (const Expr& other : others) arguments.push_back(other.value_);
  return with(builder_->intrinsic(name, {type()}, arguments));
}

Expr Term::like(Expr model) const {
  if (expr_) return *expr_;
  return model.is_float() ? model.number(number_) : model.integer(bits_);
}

Expr operator+(const Term& a, const Term& b) { return arithmetic(a, b, LLVMFAdd, LLVMAdd); }
Expr operator-(const Term& a, const Term& b) { return arithmetic(a, b, LLVMFSub, LLVMSub); }
Expr operator*(const Term& a, const Term& b) { return arithmetic(a, b, LLVMFMul, LLVMMul); }
Expr operator/(const Term& a, const Term& b) { return binary(a, b, LLVMFDiv); }
Expr operator&(const Term& a, const Term& b) { return binary(a, b, LLVMAnd); }
Expr operator|(const Term& a, const Term& b) { return binary(a, b, LLVMOr); }
Expr operator^(const Term& a, const Term& b) { return binary(a, b, LLVMXor); }
Expr operator<<(const Term& a, const Term& b) { return binary(a, b, LLVMShl); }
Expr operator>>(const Term& a, const Term& b) { return binary(a, b, LLVMLShr); }
Expr operator~(Expr x) { return x ^ -1; }
Expr operator-(Expr x) {
  return x.is_float() ? x.with(LLVMBuildFNeg(x.ir(), x.value(), "")) : 0 - x;
}

Expr equal(const Term& a, const Term& b) { return compare(a, b, LLVMRealOEQ, LLVMIntEQ); }
Expr less(const Term& a, const Term& b, bool is_signed) {
  return compare(a, b, LLVMRealOLT, is_signed ? LLVMIntSLT : LLVMIntULT);
}
Expr less_equal(const Term& a, const Term& b, bool is_signed) {
  return compare(a, b, LLVMRealOLE, is_signed ? LLVMIntSLE : LLVMIntULE);
}
Expr is_nan(Expr x) { return compare(x, x, LLVMRealUNO, LLVMIntNE); }

Expr select(Expr condition, const Term& chosen, const Term& otherwise) {
  Val first = chosen.beside(otherwise).value();
  Val second = otherwise.beside(chosen).value();
  return condition.with(LLVMBuildSelect(condition.ir(), condition.value(), first, second, ""));
}

Expr concatenate(std::vector<Expr> pieces) {
  for (size_t count = pieces.size(); count > 1; count /= 2) {
    for (size_t i = 0; i < count / 2; ++i) {
      const Expr low = pieces[2 * i];
      Val high = pieces[2 * i + 1].value();
      pieces[i] = low.with(low.builder().shuffle(low.value(), high, sequence(0, 2 * low.lanes())));
    }
  }
  return pieces[0];
}

Expr magnitude(Expr x) { return x.intrinsic("llvm.fabs"); }
Expr sign_bit(Expr x) { return x.bits() & (uint64_t{1} << (x.width() - 1)); }
Expr at_least(Expr x, const Term& bound) { return select(less(x, bound), bound, x); }
Expr at_most(Expr x, const Term& bound) { return select(less(bound, x), bound, x); }

Expr mad(Expr a, const Term& b, const Term& c) {
  if (a.machine().fma) return a.intrinsic("llvm.fma", {b.like(a), c.like(a)});
  return a * b + c;
}

}  // namespace fusewright::cpu
