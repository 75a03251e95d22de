// A value with operators, so that the code that builds a formula reads like the formula. Each
// operator adds one instruction, a float or an integer one as its operands are, and a number beside
// an Expr becomes a constant of that Expr's type.
#pragma once

#include <concepts>
#include <optional>
#include <vector>

#include "jit/builder.hpp"

namespace fusewright::cpu {

class Expr {
public:
  Expr(Builder& builder, Val value) : builder_(&builder), value_(value) {}

  Builder& builder() const { return *builder_; }
  const Machine& machine() const { return builder_->machine(); }
  LLVMBuilderRef ir() const { return builder_->ir(); }
  Val value() const { return value_; }
  Ty type() const { return LLVMTypeOf(value_); }
  Ty element_type() const;
  int lanes() const { return lanes_of(value_); }
  int width() const;  // Of one lane, in bits.
  bool is_float() const { return LLVMGetTypeKind(element_type()) != LLVMIntegerTypeKind; }

  Expr with(Val other) const { return {*builder_, other}; }
  // Constants of this type.
  Expr number(double number) const;
  Expr integer(uint64_t bits) const;
  // The number in every lane, if this is such a float constant.
  std::optional<double> known_number() const;

  // Conversions, to the same lanes of `to` bits each.
  Expr bits() const;
  Expr as_float() const;
  Expr resize(int to, bool is_signed = false) const;
  Expr to_float(int to, bool is_signed) const;
  Expr to_integer(int to, bool is_signed) const;  // Poison where it does not fit.
  Expr convert(LLVMOpcode opcode, Ty element) const;

  Expr slice(int first, int count) const;
  Expr apply(LLVMOpcode opcode, Expr other) const;
  // An intrinsic that is overloaded on this type alone, with this as its first argument.
  Expr intrinsic(const char* name, const std::vector<Expr>& others = {}) const;

private:
  Builder* builder_;
  Val value_;
};

// An Expr, or a number that takes its type from one.
class Term {
public:
  Term(Expr expr) : expr_(expr) {}
  Term(double number) : number_(number) {}
  template <std::integral T>
  Term(T number) : number_(static_cast<double>(number)), bits_(static_cast<uint64_t>(number)) {}

  Expr like(Expr model) const;
  Expr beside(const Term& other) const { return like(expr_ ? *expr_ : other.expr_.value()); }

private:
  std::optional<Expr> expr_;
  double number_ = 0;
  uint64_t bits_ = 0;
};

Expr operator+(const Term& a, const Term& b);
Expr operator-(const Term& a, const Term& b);
Expr operator*(const Term& a, const Term& b);
Expr operator/(const Term& a, const Term& b);  // Floats only.
Expr operator&(const Term& a, const Term& b);
Expr operator|(const Term& a, const Term& b);
Expr operator^(const Term& a, const Term& b);
Expr operator<<(const Term& a, const Term& b);
Expr operator>>(const Term& a, const Term& b);  // Shifts zeros in.
Expr operator-(Expr x);
Expr operator~(Expr x);

// These are false for NaN.
Expr equal(const Term& a, const Term& b);
Expr less(const Term& a, const Term& b, bool is_signed = true);
Expr less_equal(const Term& a, const Term& b, bool is_signed = true);
Expr is_nan(Expr x);

Expr select(Expr condition, const Term& chosen, const Term& otherwise);
Expr concatenate(std::vector<Expr> pieces);  // Of one type, and a power of two of them.

// For floats.
Expr magnitude(Expr x);
Expr sign_bit(Expr x);                           // As an integer, in its place.
Expr at_least(Expr x, const Term& bound);        // x if it is NaN or equal: one instruction on x86.
Expr at_most(Expr x, const Term& bound);         // Likewise.
Expr mad(Expr a, const Term& b, const Term& c);  // a * b + c, fused if the machine can.

}  // namespace fusewright::cpu
