// Shorthand for adding primitives, so that a recipe reads like its formula: x * sigmoid(x).
// A number becomes a constant of the other operand's type. C++ leaves the order of a call's
// arguments open, so node ids may differ from one compiler to another; results do not.
#pragma once

#include <fusewright/graph.hpp>

namespace fusewright {

// A rank-0 constant with the element type of `like`.
[[gnu::noinline]] inline Value scalar_like(Value like, double number) {
  return like.graph().constant(Tensor::scalar(like.dtype(), number));
}

[[gnu::noinline]] inline Value apply(const char* op, Value x) { return x.graph().add(op, {x}); }
[[gnu::noinline]] inline Value apply(const char* op, Value a, Value b) {
  return a.graph().add(op, {a, b});
}
inline Value apply(const char* op, Value a, double b) { return apply(op, a, scalar_like(a, b)); }
inline Value apply(const char* op, double a, Value b) { return apply(op, scalar_like(b, a), b); }

namespace detail {
template <class T>
concept Number = std::integral<T> || std::floating_point<T>;
template <class A, class B>
concept Operands = (std::same_as<A, Value> && (std::same_as<B, Value> || Number<B>)) ||
                   (Number<A> && std::same_as<B, Value>);
}  // namespace detail

inline Value operator-(Value x) { return apply("Neg", x); }
template <class A, class B>
  requires detail::Operands<A, B>
Value operator+(A a, B b) {
  return apply("Add", a, b);
}
template <class A, class B>
  requires detail::Operands<A, B>
Value operator-(A a, B b) {
  return apply("Sub", a, b);
}
template <class A, class B>
  requires detail::Operands<A, B>
Value operator*(A a, B b) {
  return apply("Mul", a, b);
}
template <class A, class B>
  requires detail::Operands<A, B>
Value operator/(A a, B b) {
  return apply("Div", a, b);
}

[[gnu::noinline]] inline Value select(Value condition, Value chosen, Value otherwise) {
  return condition.graph().add("Select", {condition, chosen, otherwise});
}

// These three give `x` itself when it already has the type or the shape.
[[gnu::noinline]] inline Value cast(Value x, DType to) {
  return x.dtype() == to ? x : x.graph().add("Cast", {x}, {{"to", to}});
}
[[gnu::noinline]] inline Value reshape(Value x, const Shape& shape) {
  return x.shape() == shape ? x : x.graph().add("Reshape", {x}, {{"shape", shape}});
}
[[gnu::noinline]] inline Value broadcast(Value x, const Shape& shape) {
  return x.shape() == shape ? x : x.graph().add("Broadcast", {x}, {{"shape", shape}});
}

[[gnu::noinline]] inline Value transpose(Value x, const Ints& perm) {
  return x.graph().add("Transpose", {x}, {{"perm", perm}});
}

// `kind` is "sum", "prod", "max" or "min". An empty list of axes reduces nothing.
[[gnu::noinline]] inline Value reduce(const char* kind, Value x, const Ints& axes, bool keep_dims) {
  return x.graph().add("Reduce", {x}, {{"kind", kind}, {"axes", axes}, {"keep_dims", keep_dims}});
}

}  // namespace fusewright
