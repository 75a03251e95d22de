#include "cli/check/conformance_cases.hpp"

#include <fusewright/types.hpp>

namespace fusewright::cli {
namespace {

using Cases = std::vector<ConformanceCase>;

// The extents are odd, so that vector loops have tails.
const std::string kMatrix = "input a: $T[5, 37]; ";
const std::string kBlock = "input a: $T[3, 5, 19]; ";

void add_elementwise(Cases& cases) {
  const auto unary = [&](const char* op, bool exact) {
    cases.push_back({op, text(kMatrix, "y = ", op, "(a)"), exact});
  };
  const auto binary = [&](const char* op, bool exact) {
    cases.push_back({op, text(kMatrix, "input b: $T[37]; y = ", op, "(a, b)"), exact});
  };
  for (const char* op : {"Add", "Sub", "Mul", "Div", "Rem", "Max", "Min", "And", "Or", "Xor",
                         "ShiftLeft", "ShiftRight", "Equal", "Less", "LessEqual", "Complex"})
    binary(op, true);
  for (const char* op : {"Pow", "Atan2"}) binary(op, false);
  for (const char* op :
       {"Neg", "Abs", "Sign", "Floor", "Ceil", "Round", "Sqrt", "Not", "Real", "Imag"})
    unary(op, true);
  for (const char* op :
       {"Rsqrt", "Exp",  "Expm1", "Log",  "Log1p", "Sigmoid", "Erf",  "Erfc",  "Sin",   "Cos",
        "Tan",   "Asin", "Acos",  "Atan", "Sinh",  "Cosh",    "Tanh", "Asinh", "Acosh", "Atanh"})
    unary(op, false);
  cases.push_back(
      {"Select", kMatrix + "input c: bool[37]; input b: $T[5, 1]; y = Select(c, a, b)"});
  for (const char* to : {"bool", "int8", "int32", "uint64", "float16", "bfloat16", "float32"})
    cases.push_back({"Cast", text(kMatrix, "y = Cast(a) {to: ", to, '}')});
  for (const char* to : {"uint8", "int16", "uint32", "int64"})
    cases.push_back({"BitCast", text(kMatrix, "y = BitCast(a) {to: ", to, '}'), true, false});
}

void add_sources_and_movement(Cases& cases) {
  const Cases more{
      {"Constant", "input a: $T[5, 3]; c = Constant() {value: $T[3] (1, 0, 7)}; y = Add(a, c)"},
      {"Iota", "y = Iota() {dtype: $T, shape: [3, 37], axis: 1}"},
      {"Random", "input step: int64[]; y = Random(step) {dtype: $T, shape: [5, 37], seed: 7}"},
      {"Clean", "y = Clean() {dtype: $T, shape: [5, 37]}"},
      {"Reshape", kBlock + "y = Reshape(a) {shape: [15, 19]}"},
      {"Transpose", kBlock + "y = Transpose(a) {perm: [2, 0, 1]}"},
      {"Broadcast", "input a: $T[5, 1]; y = Broadcast(a) {shape: [2, 5, 37]}"},
      {"Slice", kMatrix + "y = Slice(a) {starts: [1, 36], steps: [2, -3], shape: [2, 12]}"},
      {"Pad", kMatrix + "input fill: $T[]; y = Pad(a, fill) {low: [1, 2], high: [0, 3]}"},
      {"Concat", kMatrix + "input b: $T[5, 3]; y = Concat(a, b, a) {axis: 1}"},
      {"Gather", kBlock + "input index: int64[2, 4]; y = Gather(a, index) {axis: 1}"},
      {"Gather",
       kBlock + "input index: int32[3, 9]; y = Gather(a, index) {axis: 2, batch_dims: 1}"},
      {"Window", kBlock + "y = Window(a) {sizes: [2, 3], strides: [1, 2], dilations: [2, 1]}"},
  };
  cases.insert(cases.end(), more.begin(), more.end());
}

void add_reductions(Cases& cases) {
  for (const std::string kind : {"sum", "prod", "max", "min"}) {
    const bool exact = kind == "max" || kind == "min";
    const auto add = [&](const char* op, const std::string& rest) {
      cases.push_back(
          {text(op, ' ', kind), text(rest, "kind: ", kind, '}'), exact, kind != "prod"});
    };
    add("Reduce", kBlock + "y = Reduce(a) {axes: [2], ");
    add("Reduce", kBlock + "y = Reduce(a) {axes: [0, 1], keep_dims: true, ");
    add("Reduce", "input a: $T[3, 0]; y = Reduce(a) {axes: [1], ");
    add("Scan", kMatrix + "y = Scan(a) {axis: 0, reverse: true, exclusive: true, ");
    add("Scatter",
        kMatrix + "input index: int64[4]; input b: $T[4, 37]; y = Scatter(a, index, b) {");
  }
  const Cases more{
      {"Scatter replace",
       kMatrix + "input index: int32[6]; input b: $T[6, 37]; y = Scatter(a, index, b)"},
      {"ArgReduce", kMatrix + "y = ArgReduce(a) {kind: max, axis: 1}"},
      {"ArgReduce", kMatrix + "y = ArgReduce(a) {kind: min, axis: 0, last: true}"},
      {"Accumulate", kMatrix + "input b: $T[37]; y = Accumulate(b, a) {axes: [0]}", false},
      {"Sort", kMatrix + "y, places = Sort(a) {axis: 1, descending: true}; output places"},
      {"MatMul", kBlock + "input b: $T[19, 37]; y = MatMul(a, b)", false, false},
      {"Conv",
       "input a: $T[2, 4, 7, 9]; input w: $T[6, 2, 3, 2]; "
       "y = Conv(a, w) {groups: 2, strides: [2, 1], dilations: [1, 2], low: [1, 0], high: [1, 2]}",
       false, false},
      {"Conv", kBlock + "input w: $T[4, 5, 3]; y = Conv(a, w) {input_dilations: [2], low: [2]}",
       false, false},
  };
  cases.insert(cases.end(), more.begin(), more.end());
}

// What a backend can get wrong though each primitive is right.
void add_plans(Cases& cases) {
  const Cases more{
      {"rank 0", "input a: $T[]; y = Max(a, a)"},
      {"no elements", "input a: $T[4, 0]; y = Max(a, a)"},
      {"input as output", "input y: $T[5]"},
      {"output twice", kMatrix + "y = Max(a, a); output again = y"},
      {"update in place",
       "input a: $T[19, 19]; t = Transpose(a) {perm: [1, 0]}; y = Max(a, t); "
       "output next = t updates a"},
      {"fused, no FMA", kMatrix + "input b: $T[37]; p = Mul(a, b); y = Add(p, a)"},
      {"fused rows",
       kMatrix + "m = Reduce(a) {kind: max, axes: [1], keep_dims: true}; y = Sub(a, m)"},
      {"fused whole sum",
       "input a: $T[61, 67]; b = Abs(a); z = Clean() {dtype: $T, shape: []}; "
       "s = Accumulate(z, b) {axes: [0, 1]}; y = Max(a, s)",
       false, false},
      {"fused epilogue",
       kMatrix + "input b: $T[37, 19]; input c: $T[19]; p = MatMul(a, b); y = Max(p, c)", false,
       false},
      {"index out of range", "input a: $T[1, 5]; input index: int64[40]; y = Gather(a, index)",
       true, false, true},
  };
  cases.insert(cases.end(), more.begin(), more.end());
}

}  // namespace

std::vector<ConformanceCase> conformance_cases() {
  Cases cases;
  add_elementwise(cases);
  add_sources_and_movement(cases);
  add_reductions(cases);
  add_plans(cases);
  return cases;
}

}  // namespace fusewright::cli
