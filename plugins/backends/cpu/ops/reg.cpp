#include "ops/reg.hpp"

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

Reg binary(const RegOrNumber& a, const RegOrNumber& b, LLVMOpcode opcode) {
  return a.beside(b).apply(opcode, b.beside(a));
}

Reg arithmetic(const RegOrNumber& a, const RegOrNumber& b, LLVMOpcode for_floats,
               LLVMOpcode for_integers) {
  return binary(a, b, a.beside(b).is_float() ? for_floats : for_integers);
}

Reg compare(const RegOrNumber& a, const RegOrNumber& b, LLVMRealPredicate floats,
            LLVMIntPredicate integers) {
  const Reg left = a.beside(b);
  Val right = b.beside(a).value();
  if (left.is_float()) return left.with(LLVMBuildFCmp(left.ir(), floats, left.value(), right, ""));
  return left.with(LLVMBuildICmp(left.ir(), integers, left.value(), right, ""));
}

}  // namespace

Ty Reg::element_type() const { return lanes() == 1 ? type() : LLVMGetElementType(type()); }

int Reg::width() const {
  switch (LLVMGetTypeKind(element_type())) {
    case LLVMHalfTypeKind: return 16;
    case LLVMFloatTypeKind: return 32;
    case LLVMDoubleTypeKind: return 64;
    default: return static_cast<int>(LLVMGetIntTypeWidth(element_type()));
  }
}

Reg Reg::number(double number) const {
  return with(builder_->splat(LLVMConstReal(element_type(), number), lanes()));
}

Reg Reg::integer(uint64_t bits) const {
  const uint64_t low_bits = bits & (~uint64_t{0} >> (64 - width()));
  return with(builder_->splat(LLVMConstInt(element_type(), low_bits, 0), lanes()));
}

std::optional<double> Reg::known_number() const {
  if (LLVMIsConstant(value_) == 0) return std::nullopt;
  Val first = lanes() == 1 ? value_ : LLVMGetAggregateElement(value_, 0);
  if (first == nullptr || LLVMIsAConstantFP(first) == nullptr) return std::nullopt;
  if (builder_->splat(first, lanes()) != value_) return std::nullopt;  // Constants are unique.
  LLVMBool inexact = 0;
  return LLVMConstRealGetDouble(first, &inexact);
}

Reg Reg::convert(LLVMOpcode opcode, Ty element) const {
  return with(LLVMBuildCast(ir(), opcode, value_, with_lanes(element, lanes()), ""));
}

Reg Reg::bits() const { return convert(LLVMBitCast, builder_->int_type(width())); }
Reg Reg::as_float() const { return convert(LLVMBitCast, float_type(*builder_, width())); }

Reg Reg::resize(int to, bool is_signed) const {
  if (to == width()) return *this;
  if (is_float()) return convert(to < width() ? LLVMFPTrunc : LLVMFPExt, float_type(*builder_, to));
  const LLVMOpcode extend = is_signed ? LLVMSExt : LLVMZExt;
  return convert(to < width() ? LLVMTrunc : extend, builder_->int_type(to));
}

Reg Reg::to_float(int to, bool is_signed) const {
  return convert(is_signed ? LLVMSIToFP : LLVMUIToFP, float_type(*builder_, to));
}

Reg Reg::to_integer(int to, bool is_signed) const {
  return convert(is_signed ? LLVMFPToSI : LLVMFPToUI, builder_->int_type(to));
}

Reg Reg::slice(int first, int count) const {
  if (count == lanes()) return *this;
  return with(builder_->shuffle(value_, nullptr, sequence(first, count)));
}

Reg Reg::apply(LLVMOpcode opcode, Reg other) const {
  return with(LLVMBuildBinOp(ir(), opcode, value_, other.value_, ""));
}

Reg Reg::intrinsic(const char* name, const std::vector<Reg>& others) const {
  std::vector<Val> arguments{value_};
  for (const Reg& other : others) arguments.push_back(other.value_);
  return with(builder_->intrinsic(name, {type()}, arguments));
}

Reg RegOrNumber::like(Reg model) const {
  if (reg_) return *reg_;
  return model.is_float() ? model.number(number_) : model.integer(bits_);
}

Reg operator+(const RegOrNumber& a, const RegOrNumber& b) {
  return arithmetic(a, b, LLVMFAdd, LLVMAdd);
}
Reg operator-(const RegOrNumber& a, const RegOrNumber& b) {
  return arithmetic(a, b, LLVMFSub, LLVMSub);
}
Reg operator*(const RegOrNumber& a, const RegOrNumber& b) {
  return arithmetic(a, b, LLVMFMul, LLVMMul);
}
Reg operator/(const RegOrNumber& a, const RegOrNumber& b) { return binary(a, b, LLVMFDiv); }
Reg operator&(const RegOrNumber& a, const RegOrNumber& b) { return binary(a, b, LLVMAnd); }
Reg operator|(const RegOrNumber& a, const RegOrNumber& b) { return binary(a, b, LLVMOr); }
Reg operator^(const RegOrNumber& a, const RegOrNumber& b) { return binary(a, b, LLVMXor); }
Reg operator<<(const RegOrNumber& a, const RegOrNumber& b) { return binary(a, b, LLVMShl); }
Reg operator>>(const RegOrNumber& a, const RegOrNumber& b) { return binary(a, b, LLVMLShr); }
Reg operator~(Reg x) { return x ^ -1; }
Reg operator-(Reg x) { return x.is_float() ? x.with(LLVMBuildFNeg(x.ir(), x.value(), "")) : 0 - x; }

Reg equal(const RegOrNumber& a, const RegOrNumber& b) {
  return compare(a, b, LLVMRealOEQ, LLVMIntEQ);
}
Reg less(const RegOrNumber& a, const RegOrNumber& b, bool is_signed) {
  return compare(a, b, LLVMRealOLT, is_signed ? LLVMIntSLT : LLVMIntULT);
}
Reg less_equal(const RegOrNumber& a, const RegOrNumber& b, bool is_signed) {
  return compare(a, b, LLVMRealOLE, is_signed ? LLVMIntSLE : LLVMIntULE);
}
Reg is_nan(Reg x) { return compare(x, x, LLVMRealUNO, LLVMIntNE); }

Reg select(Reg condition, const RegOrNumber& chosen, const RegOrNumber& otherwise) {
  Val first = chosen.beside(otherwise).value();
  Val second = otherwise.beside(chosen).value();
  return condition.with(LLVMBuildSelect(condition.ir(), condition.value(), first, second, ""));
}

Reg concatenate(std::vector<Reg> pieces) {
  for (size_t count = pieces.size(); count > 1; count /= 2) {
    for (size_t i = 0; i < count / 2; ++i) {
      const Reg low = pieces[2 * i];
      Val high = pieces[2 * i + 1].value();
      pieces[i] = low.with(low.builder().shuffle(low.value(), high, sequence(0, 2 * low.lanes())));
    }
  }
  return pieces[0];
}

Reg magnitude(Reg x) { return x.intrinsic("llvm.fabs"); }
Reg sign_bit(Reg x) { return x.bits() & (uint64_t{1} << (x.width() - 1)); }
Reg at_least(Reg x, const RegOrNumber& bound) { return select(less(x, bound), bound, x); }
Reg at_most(Reg x, const RegOrNumber& bound) { return select(less(bound, x), bound, x); }

Reg mad(Reg a, const RegOrNumber& b, const RegOrNumber& c) {
  if (a.machine().fma) return a.intrinsic("llvm.fma", {b.like(a), c.like(a)});
  return a * b + c;
}

}  // namespace fusewright::cpu
