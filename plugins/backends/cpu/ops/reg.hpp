// A value with operators, so that the code that builds a formula reads like the formula. Each
// operator adds one instruction, a float or an integer one as its operands are, and a number beside
// a Reg becomes a constant of that Reg's type.
#pragma once

#include <concepts>
#include <optional>
#include <vector>

#include "jit/builder.hpp"

namespace fusewright::cpu {

class Reg {
public:
  Reg(Builder& builder, Val value) : builder_(&builder), value_(value) {}

  Builder& builder() const { return *builder_; }
  const Machine& machine() const { return builder_->machine(); }
  LLVMBuilderRef ir() const { return builder_->ir(); }
  Val value() const { return value_; }
  Ty type() const { return LLVMTypeOf(value_); }
  Ty element_type() const;
  int lanes() const { return lanes_of(value_); }
  int width() const;  // Of one lane, in bits.
  bool is_float() const { return LLVMGetTypeKind(element_type()) != LLVMIntegerTypeKind; }

  Reg with(Val other) const { return {*builder_, other}; }
  // Constants of this type.
  Reg number(double number) const;
  Reg integer(uint64_t bits) const;
  // The number in every lane, if this is such a float constant.
  std::optional<double> known_number() const;

  // Conversions, to the same lanes of `to` bits each.
  Reg bits() const;
  Reg as_float() const;
  Reg resize(int to, bool is_signed = false) const;
  Reg to_float(int to, bool is_signed) const;
  Reg to_integer(int to, bool is_signed) const;  // Poison where it does not fit.
  Reg convert(LLVMOpcode opcode, Ty element) const;

  Reg slice(int first, int count) const;
  Reg apply(LLVMOpcode opcode, Reg other) const;
  // An intrinsic that is overloaded on this type alone, with this as its first argument.
  Reg intrinsic(const char* name, const std::vector<Reg>& others = {}) const;

private:
  Builder* builder_;
  Val value_;
};

// A Reg, or a number that takes its type from one.
class RegOrNumber {
public:
  RegOrNumber(Reg reg) : reg_(reg) {}
  RegOrNumber(double number) : number_(number) {}
  template <std::integral T>
  RegOrNumber(T number)
      : number_(static_cast<double>(number)), bits_(static_cast<uint64_t>(number)) {}

  Reg like(Reg model) const;
  Reg beside(const RegOrNumber& other) const { return like(reg_ ? *reg_ : other.reg_.value()); }

private:
  std::optional<Reg> reg_;
  double number_ = 0;
  uint64_t bits_ = 0;
};

Reg operator+(const RegOrNumber& a, const RegOrNumber& b);
Reg operator-(const RegOrNumber& a, const RegOrNumber& b);
Reg operator*(const RegOrNumber& a, const RegOrNumber& b);
Reg operator/(const RegOrNumber& a, const RegOrNumber& b);  // Floats only.
Reg operator&(const RegOrNumber& a, const RegOrNumber& b);
Reg operator|(const RegOrNumber& a, const RegOrNumber& b);
Reg operator^(const RegOrNumber& a, const RegOrNumber& b);
Reg operator<<(const RegOrNumber& a, const RegOrNumber& b);
Reg operator>>(const RegOrNumber& a, const RegOrNumber& b);  // Shifts zeros in.
Reg operator-(Reg x);
Reg operator~(Reg x);

// These are false for NaN.
Reg equal(const RegOrNumber& a, const RegOrNumber& b);
Reg less(const RegOrNumber& a, const RegOrNumber& b, bool is_signed = true);
Reg less_equal(const RegOrNumber& a, const RegOrNumber& b, bool is_signed = true);
Reg is_nan(Reg x);

Reg select(Reg condition, const RegOrNumber& chosen, const RegOrNumber& otherwise);
Reg concatenate(std::vector<Reg> pieces);  // Of one type, and a power of two of them.

// For floats.
Reg magnitude(Reg x);
Reg sign_bit(Reg x);                            // As an integer, in its place.
Reg at_least(Reg x, const RegOrNumber& bound);  // x if it is NaN or equal: one instruction on x86.
Reg at_most(Reg x, const RegOrNumber& bound);   // Likewise.
Reg mad(Reg a, const RegOrNumber& b, const RegOrNumber& c);  // a * b + c, fused if the machine can.

}  // namespace fusewright::cpu
