// A short transform is a matrix product. A length p * m is p-point transforms down the columns of
// a [p, m] table, a turn of each element, and m-point transforms along its rows (Cooley and Tukey).
// Any other length, prime or free, becomes a convolution of a power of two (Bluestein).
#include "ops/fourier.hpp"

#include <cmath>
#include <numbers>

#include "values.hpp"

namespace fusewright::onnx {
namespace {

constexpr int64_t kLongestByMatrix = 64;

// exp(-2 pi i * row * column / n). Quarter turns are exact, so that what should cancel does.
ComplexParts roots_of_unity(Value like, int64_t rows, int64_t columns, int64_t n) {
  const Type type{like.dtype(), {rows, columns}};
  const Tensor cosines(type), sines(type);
  for (int64_t i = 0; i < rows * columns; ++i) {
    const int64_t step = i / columns * (i % columns) % n;
    const double angle = -2 * std::numbers::pi * static_cast<double>(step) / static_cast<double>(n);
    const bool is_quarter = 4 * step % n == 0;
    cosines.set_float(i, is_quarter ? std::round(std::cos(angle)) : std::cos(angle));
    sines.set_float(i, is_quarter ? std::round(std::sin(angle)) : std::sin(angle));
  }
  return {like.graph().constant(cosines), like.graph().constant(sines)};
}

// `op` is Mul or MatMul, and `b` has both parts.
ComplexParts complex_product(const char* op, const ComplexParts& a, const ComplexParts& b) {
  const Value real = apply(op, a.real, b.real);
  const Value imaginary = apply(op, a.real, b.imaginary);
  if (!a.imaginary) return {real, imaginary};
  const Value cross = apply(op, a.imaginary, b.real);
  return {real - apply(op, a.imaginary, b.imaginary), imaginary + cross};
}

// [rows * p, m] becomes [rows * m, p].
ComplexParts with_tables_turned(const ComplexParts& x, Extent rows, int64_t p, int64_t m) {
  return x.map([&](Value part) {
    return reshape(transpose(reshape(part, Extents{rows, p, m}), {0, 2, 1}), Extents{rows * m, p});
  });
}

ComplexParts transform_rows(const ComplexParts& x);

ComplexParts by_factors(const ComplexParts& x, int64_t p, int64_t m) {
  const Extent rows = x.real.extent(0);
  const ComplexParts columns = transform_rows(with_tables_turned(x, rows, p, m));
  const ComplexParts tables =
      columns.map([&](Value part) { return reshape(part, Extents{rows, m, p}); });
  const ComplexParts turned = complex_product("Mul", tables, roots_of_unity(x.real, m, p, p * m));
  const ComplexParts done = transform_rows(with_tables_turned(turned, rows, m, p));
  return with_tables_turned(done, rows, p, m).map([&](Value part) {
    return reshape(part, Extents{rows, p * m});
  });
}

// exp(-pi i * k^2 / n). The square is reduced exactly, since it outgrows a float's digits.
ComplexParts chirp(Value k, Extent n, DType dtype) {
  const Value reduced = cast(apply("Rem", k * k, extent_like(k, 2 * n)), DType::Float64);
  const Value angle = reduced * -std::numbers::pi / extent_like(reduced, n);
  const Value real = cast(apply("Cos", angle), dtype);
  return {real, cast(apply("Sin", angle), dtype)};
}

// 2jk = j^2 + k^2 - (k - j)^2. One program serves all lengths that need the same power of two.
ComplexParts by_convolution(const ComplexParts& x) {
  const Extent n = x.real.extent(1);
  int64_t size = kLongestByMatrix;
  while (!holds(n <= size / 2)) size *= 2;
  const Graph graph = x.real.graph();
  const ComplexParts weights = chirp(iota(graph, n), n, x.real.dtype());
  const Value places = insert_axis(iota(graph, size), 0);
  const Value distances = apply("Min", places, int_constant(graph, size) - places);
  const ComplexParts filter = transform_rows(chirp(distances, n, x.real.dtype()).conjugate());
  const ComplexParts spectrum = transform_rows(
      complex_product("Mul", x, weights).map([&](Value part) { return with_length(part, size); }));
  const ComplexParts sums = inverse_fourier_transform(complex_product("Mul", spectrum, filter));
  return complex_product("Mul", sums.map([&](Value part) { return with_length(part, n); }),
                         weights);
}

ComplexParts transform_rows(const ComplexParts& x) {
  const std::optional<int64_t> n = x.real.extent(1).number();
  if (!n) return by_convolution(x);
  if (*n <= kLongestByMatrix)
    return complex_product("MatMul", x, roots_of_unity(x.real, *n, *n, *n));
  for (int64_t p = kLongestByMatrix; p > 1; --p) {
    if (p * p <= *n && *n % p == 0) return by_factors(x, p, *n / p);
  }
  return by_convolution(x);
}

}  // namespace

ComplexParts fourier_transform(const ComplexParts& x) {
  const Extents shape = x.real.extents();
  const Extents rows{product_of(std::span(shape).first(shape.size() - 1)), shape.back()};
  const ComplexParts done = transform_rows(x.map([&](Value part) { return reshape(part, rows); }));
  return done.map([&](Value part) { return reshape(part, shape); });
}

ComplexParts inverse_fourier_transform(const ComplexParts& x) {
  const Value n = extent_like(x.real, x.real.extent(-1));
  return fourier_transform(x.conjugate()).conjugate().map([&](Value part) { return part / n; });
}

}  // namespace fusewright::onnx
