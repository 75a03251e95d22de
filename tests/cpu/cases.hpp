// A kernel for each schedule, at sizes that use several cores and leave partial vectors and tiles.
#pragma once

#include "support.hpp"

namespace fusewright::test {

struct Case {
  const char* name;
  // Text that the schedule's name or its loops must hold at the first sizes.
  const char* expected;
  // The sizes $0, $1 and $2.
  std::array<int64_t, 3> sizes;
  // An input named `weights` becomes a constant.
  const char* graph;
};

// clang-format off
inline const Case cases[] = {
  {"pointwise", "pointwise", {37, 29, 131}, R"(
    input x: float32[$0, $1, $2]
    input b: float32[$1, 1]
    s = Add(x, b)
    y = Tanh(s)
    output y
    output s)"},
  {"softmax", "stitched rows", {7, 43, 133}, R"(
    input x: float32[$0, $1, $2]
    input mask: float32[$0, 1, $2]
    s = Add(x, mask)
    m = Reduce(s) {kind: max, axes: [2], keep_dims: true}
    d = Sub(s, m)
    e = Exp(d)
    t = Reduce(e) {kind: sum, axes: [2], keep_dims: true}
    y = Div(e, t)
    output y
    output m)"},
  {"fission", "fissioned [", {9, 11, 619}, R"(
    input x: float32[$0, $1, $2]
    input b: float32[$2]
    s = Add(x, b)
    gate = Sigmoid(s)
    e = Erf(gate)
    t = Tanh(x)
    p = Mul(e, t)
    y = Sub(p, s)
    total = Reduce(y) {kind: sum, axes: [2]}
    output y = y updates x
    output gate
    output total)"},
  {"channels", "stitched rows", {5, 24, 517}, R"(
    input x: float16[$0, $1, $2]
    m = Reduce(x) {kind: min, axes: [0, 2], keep_dims: true}
    y = Sub(x, m)
    output y)"},
  {"rows_and_columns", "split Add", {3, 211, 75}, R"(
    input x: float32[$0, $1, $2]
    rows = Reduce(x) {kind: sum, axes: [2], keep_dims: true}
    y = Mul(x, rows)
    columns = Reduce(y) {kind: sum, axes: [0, 1]}
    peak = Reduce(x) {kind: max, axes: [0, 1, 2]}
    output y
    output columns
    output peak)"},
  {"barrier", "phase 2", {11, 97, 101}, R"(
    input x: float32[$0, $1, $2]
    squares = Mul(x, x)
    total = Reduce(squares) {kind: sum, axes: [0, 1, 2]}
    y = Div(x, total)
    output y = y updates x)"},
  {"transpose", "tiled transpose", {3, 301, 45}, R"(
    input x: float32[$0, $1, $2]
    input r: float32[$0, $2, $1]
    t = Transpose(x) {perm: [0, 2, 1]}
    y = Add(t, r)
    output y)"},
  {"transposed_bytes", "tiled transpose", {70, 9, 333}, R"(
    input x: uint8[$0, $1, $2]
    y = Transpose(x) {perm: [2, 1, 0]}
    output y)"},
  {"pad_and_concat", " if %", {21, 33, 47}, R"(
    input x: float32[$0, $1, $2]
    input fill: float32[]
    n = Neg(x)
    c = Concat(x, n) {axis: 2}
    p = Pad(c, fill) {low: [1, 0, 3], high: [0, 2, 1]}
    y = Exp(p)
    output y
    output c)"},
  {"pieces_of_rows", "stitched rows", {301, 67, 3}, R"(
    input x: float32[$0, $1]
    input z: float32[$0, $2]
    n = Neg(z)
    y = Concat(z, x, n) {axis: 1}
    output y)"},
  {"gather_and_scatter", "scatter", {40, 27, 90}, R"(
    input table: float32[2, $2]
    input which: int32[$0, $1]
    rows = Gather(table, which)
    twice = Add(rows, rows)
    y = Scatter(table, which, twice) {kind: max}
    output y
    output twice)"},
  {"scans_and_sorts", "sort", {6, 57, 70}, R"(
    input x: float32[$0, $1, $2]
    a = Scan(x) {kind: sum, axis: 1, reverse: true}
    b = Scan(x) {kind: max, axis: 2, exclusive: true}
    c = ArgReduce(x) {kind: max, axis: 1}
    values, places = Sort(x) {axis: 1, descending: true}
    output a
    output b
    output c
    output values
    output places)"},
  {"packed_matmul", "prepared", {71, 403, 50}, R"(
    input x: float32[2, $0, $1]
    input weights: float32[$2, $1]
    input b: float32[$2]
    w = Transpose(weights) {perm: [1, 0]}
    p = MatMul(x, w)
    s = Add(p, b)
    y = Transpose(s) {perm: [1, 0, 2]}
    output y)"},
  {"double_matmul", "matmul", {19, 77, 83}, R"(
    input x: float64[3, 1, $1, $0]
    input w: float64[2, $1, $2]
    t = Transpose(x) {perm: [0, 1, 3, 2]}
    y = MatMul(t, w)
    output y)"},
  {"weight_gradient", "left copied", {263, 413, 75}, R"(
    input dy: float32[2, $1, $0]
    input x: float32[2, $1, $2]
    t = Transpose(dy) {perm: [0, 2, 1]}
    y = MatMul(t, x)
    output y)"},
  {"matrix_in_place", ", 8], tiles", {3, 37, 1}, R"(
    input x: float32[$0, 1, $1]
    input w: float32[$1, 531]
    y = MatMul(x, w)
    output y)"},
  {"range_of_product", "split Max", {263, 21, 139}, R"(
    input x: float32[$0, $1]
    input weights: float32[$1, $2]
    p = MatMul(x, weights)
    y = Exp(p)
    t = Transpose(y) {perm: [1, 0]}
    high = Reduce(t) {kind: max, axes: [0, 1]}
    low = Reduce(y) {kind: min, axes: [0, 1], keep_dims: true}
    output y
    output high
    output low)"},
  {"integer_matmul", "reduce Add", {19, 77, 35}, R"(
    input x: int32[$0, $1]
    input w: int32[$1, $2]
    y = MatMul(x, w)
    output y)"},
  {"attention", "stitched matmuls", {12, 37, 24}, R"(
    input q: float32[$0, $1, $2]
    input k: float32[$0, $1, $2]
    input v: float32[$0, $1, $2]
    kt = Transpose(k) {perm: [0, 2, 1]}
    s = MatMul(q, kt)
    e = Exp(s)
    t = Reduce(e) {kind: sum, axes: [2], keep_dims: true}
    p = Div(e, t)
    o = MatMul(p, v)
    y = Transpose(o) {perm: [1, 0, 2]}
    output y)"},
  {"online_softmax", "skipping hidden ones", {3, 53, 139}, R"(
    input q: float32[$0, $1, 20]
    input k: float32[$0, 20, $2]
    input v: float32[$0, $2, 12]
    input mask: float32[$1, $2]
    dots = MatMul(q, k)
    s = Add(dots, mask)
    m = Reduce(s) {kind: max, axes: [2], keep_dims: true}
    d = Sub(s, m)
    e = Exp(d)
    t = Reduce(e) {kind: sum, axes: [2], keep_dims: true}
    p = Div(e, t)
    y = MatMul(p, v)
    output y
    output t)"},
  {"one_query", "few rows", {5, 3, 301}, R"(
    input q: float32[$0, 3, 1, 24]
    input k: float32[$0, 1, $2, 24]
    input v: float32[$0, 1, $2, 8]
    kt = Transpose(k) {perm: [0, 1, 3, 2]}
    s = MatMul(q, kt)
    m = Reduce(s) {kind: max, axes: [3], keep_dims: true}
    d = Sub(s, m)
    e = Exp(d)
    t = Reduce(e) {kind: sum, axes: [3], keep_dims: true}
    p = Div(e, t)
    y = MatMul(p, v)
    output y)"},
  {"grouped_conv", "matmul", {19, 23, 10}, R"(
    input x: float32[2, 34, $0, $1]
    input weights: float32[12, 17, 3, 2]
    y = Conv(x, weights) {groups: 2, strides: [2, 1], dilations: [1, 2], low: [2, 1], high: [1, 2]}
    output y)"},
  {"depthwise_conv", "jamming", {19, 23, 20}, R"(
    input x: float32[1, $2, $0, $1]
    input weights: float32[$2, 1, 3, 3]
    y = Conv(x, weights) {groups: $2, low: [1, 1], high: [1, 1]}
    output y)"},
  {"narrow_groups", "jamming", {11, 23, 3}, R"(
    input x: float32[$2, 6, $0, $1]
    input weights: float32[10, 3, 3, 2]
    y = Conv(x, weights) {groups: 2, strides: [1, 2], dilations: [2, 1], low: [2, 1], high: [2, 2]}
    output y)"},
  {"stem_and_depthwise", "unrolling", {13, 21, 19}, R"(
    input x: float32[1, 3, $0, $1]
    input weights: float32[$2, 3, 3, 3]
    stem = Conv(x, weights) {strides: [2, 2], low: [1, 1], high: [1, 1]}
    t = Tanh(stem)
    taps = Slice(weights) {starts: [0, 1, 0, 0], shape: [$2, 1, 3, 3]}
    d = Conv(t, taps) {groups: $2, low: [1, 1], high: [1, 1]}
    gate = Reduce(d) {kind: sum, axes: [2, 3], keep_dims: true}
    y = Mul(d, gate)
    back = Transpose(weights) {perm: [1, 0, 2, 3]}
    rgb = Conv(d, back) {low: [1, 1], high: [1, 1]}
    output y
    output rgb)"},
  {"channel_groups", "in copies of 96", {29, 31, 2}, R"(
    input x: float32[$2, 5, $0, $1]
    input weights: float32[48, 5, 1, 1]
    input gain: float32[8, 1, 1, 1]
    c = Conv(x, weights)
    g = Reshape(c) {shape: [$2, 8, 6, $0, $1]}
    peak = Reduce(g) {kind: max, axes: [2, 3, 4], keep_dims: true}
    d = Sub(g, peak)
    e = Mul(d, gain)
    total = Reduce(e) {kind: sum, axes: [2, 3, 4]}
    rows = Reduce(e) {kind: sum, axes: [3, 4]}
    n = Reshape(e) {shape: [$2, 48, $0, $1]}
    back = Transpose(weights) {perm: [1, 0, 2, 3]}
    y = Conv(n, back)
    output y
    output total
    output rows)"},
  {"filter", "fused reduce", {3, 301, 37}, R"(
    input x: float32[$0, 1, $1]
    input weights: float32[1, 1, $2]
    y = Conv(x, weights) {low: [30], high: [31]}
    output y)"},
  {"transposed_conv", "i3<40", {7, 9, 10}, R"(
    input x: float32[2, 20, $0, $1]
    input weights: float32[$2, 20, 4, 4]
    y = Conv(x, weights) {input_dilations: [2, 2], low: [2, 2], high: [2, 2]}
    output y)"},
  {"uneven_phases", "fused reduce", {7, 9, 2}, R"(
    input x: float32[$2, 4, $0, $1]
    input weights: float32[6, 2, 5, 2]
    y = Conv(x, weights) {groups: 2, input_dilations: [2, 3], low: [6, -1], high: [1, 3]}
    output y)"},
  {"upsampling", "jamming 3", {5, 11, 37}, R"(
    input x: float32[$0, $1, $2, 1]
    t = Tanh(x)
    y = Broadcast(t) {shape: [$0, $1, $2, 3]}
    output y)"},
  {"selection", ", keeping 2", {3, 517, 5}, R"(
    input x: float32[$0, $1, $2]
    coarse = Round(x)
    values, places = Sort(coarse) {axis: 1, descending: true}
    best = Slice(values) {starts: [0, 0, 0], shape: [$0, 1, $2]}
    second = Slice(places) {starts: [0, 1, 0], shape: [$0, 1, $2]}
    output best
    output second)"},
  {"row_gathers", "jamming 8", {21, 203, 150}, R"(
    input x: float32[$0, $1]
    input which: int32[$2]
    at = Iota() {dtype: int32, shape: [$1], axis: 0}
    back = Neg(at)
    y = Gather(x, back) {axis: 1}
    z = Gather(x, which) {axis: 1}
    output y
    output z)"},
  {"winograd", "i0<36", {15, 18, 70}, R"(
    input x: float32[1, $2, $0, $1]
    input weights: float32[$2, $2, 3, 3]
    y = Conv(x, weights) {low: [1, 2], high: [1, 0]}
    output y)"},
  {"winograd_in_bands", "on chip float32[12096]", {22, 53, 2}, R"(
    input x: float32[$2, 24, $0, $1]
    input weights: float32[40, 24, 3, 3]
    c = Conv(x, weights) {low: [1, 1], high: [1, 1]}
    y = Reduce(c) {kind: max, axes: [1, 2, 3]}
    output y
    output c)"},
  {"winograd_in_short_bands", "<36", {6, 1301, 1}, R"(
    input x: float32[1, 48, $0, $1]
    input weights: float32[16, 48, 3, 3]
    y = Conv(x, weights) {low: [1, 1], high: [1, 1]}
    output y)"},
  {"dilated_winograd", "i0<36", {23, 22, 2}, R"(
    input x: float32[$2, 48, $0, $1]
    input weights: float32[56, 48, 3, 3]
    y = Conv(x, weights) {dilations: [2, 3], low: [2, 1], high: [1, 3]}
    output y)"},
  {"winograd_of_frames", "i0<36", {15, 12, 3}, R"(
    input x: float32[1, 48, $2, $0, $1]
    input weights: float32[56, 48, 1, 3, 3]
    y = Conv(x, weights) {low: [1, 1, 1], high: [0, 1, 1]}
    output y)"},
  {"narrow_last_panel", "], last ", {29, 37, 33}, R"(
    input x: float32[$0, $1]
    input weights: float32[$1, $2]
    y = MatMul(x, weights)
    output y)"},
  {"one_row", " banks", {2, 403, 50}, R"(
    input x: float32[1, $1]
    input weights: float32[$1, $2]
    input b: float32[$0, $2]
    p = MatMul(x, weights)
    y = Add(p, b)
    output y)"},
  {"fissioned_epilogue", "and half of", {45, 19, 301}, R"(
    input x: float32[$0, $1]
    input weights: float32[$1, $2]
    p = MatMul(x, weights)
    e = Erf(p)
    y = Mul(e, p)
    output y
    output e)"},
  {"wide_depthwise", "in the order [1, 2]", {17, 30, 32}, R"(
    input x: float32[1, $0, $1, $2]
    input weights: float32[$2, 1, 5, 5]
    planes = Transpose(x) {perm: [0, 3, 1, 2]}
    c = Conv(planes, weights) {groups: $2, dilations: [1, 2], low: [2, 4], high: [2, 4]}
    y = Transpose(c) {perm: [0, 2, 3, 1]}
    output y)"},
  {"finished_tiles", "finished in registers", {263, 19, 83}, R"(
    input x: float32[$0, $1]
    input weights: float32[$1, $2]
    input b: float32[$2]
    input gain: float32[$0, 1]
    input r: float32[$0, $2]
    p = MatMul(x, weights)
    s = Add(p, b)
    g = Mul(s, gain)
    y = Max(g, r)
    wide = Cast(s) {to: float64}
    output y = y updates r
    output wide)"},
  {"panels_of_three", "tiles [4, 24], last 16, finished", {431, 21, 40}, R"(
    input x: float32[$0, $1]
    input weights: float32[$1, $2]
    p = MatMul(x, weights)
    y = Abs(p)
    output y)"},
  {"sequel", "takes the sums in registers", {31, 29, 44}, R"(
    input x: float32[2, $0, $1, $2]
    input weights: float32[$2, 1, 3, 3]
    input b: float32[$2]
    planes = Transpose(x) {perm: [0, 3, 1, 2]}
    c = Conv(planes, weights) {groups: $2, low: [1, 1], high: [1, 1]}
    t = Transpose(c) {perm: [0, 2, 3, 1]}
    s = Add(t, b)
    y = Max(s, x)
    gate = Reduce(y) {kind: sum, axes: [1, 2]}
    output y
    output gate)"},
  {"depthwise_in_place", "stitched rows", {13, 29, 24}, R"(
    input x: float32[1, $0, $1, $2]
    input weights: float32[$2, 1, 1, 3]
    planes = Transpose(x) {perm: [0, 3, 1, 2]}
    c = Conv(planes, weights) {groups: $2, low: [0, 1], high: [0, 1]}
    t = Transpose(c) {perm: [0, 2, 3, 1]}
    y = Add(t, x)
    output y = y updates x)"},
  {"depthwise_of_tokens", "takes the sums in registers", {2, 1, 24}, R"(
    input x: float32[$0, 273, $2]
    input weights: float32[$2, 1, 3, 3]
    turned = Transpose(x) {perm: [0, 2, 1]}
    planes = Reshape(turned) {shape: [$0, $2, 13, 21]}
    c = Conv(planes, weights) {groups: $2, low: [1, 1], high: [1, 1]}
    flat = Reshape(c) {shape: [$0, $2, 273]}
    tokens = Transpose(flat) {perm: [0, 2, 1]}
    y = Add(tokens, x)
    output y)"},
  {"depthwise_by_channels", "tiles of 5,", {9, 7, 516}, R"(
    input x: float32[1, $0, $1, $2]
    input weights: float32[$2, 1, 5, 5]
    planes = Transpose(x) {perm: [0, 3, 1, 2]}
    c = Conv(planes, weights) {groups: $2, low: [2, 2], high: [2, 2]}
    t = Transpose(c) {perm: [0, 2, 3, 1]}
    y = Abs(t)
    output y)"},
  {"depthwise_and_projection", "for i2<83 i3<8", {70, 83, 96}, R"(
    input x: float32[1, $0, $1, $2]
    input taps: float32[$2, 1, 1, 3]
    input weights: float32[8, $2, 1, 1]
    planes = Transpose(x) {perm: [0, 3, 1, 2]}
    c = Conv(planes, taps) {groups: $2, low: [0, 1], high: [0, 1]}
    a = Abs(c)
    y = Conv(a, weights)
    output y)"},
  {"gate_and_projection", "; tile at", {70, 9, 840}, R"(
    input x: float32[1, $0, $1, $2]
    input gate: float32[$2, 1, 1]
    input weights: float32[6, $2, 1, 1]
    planes = Transpose(x) {perm: [0, 3, 1, 2]}
    g = Mul(planes, gate)
    y = Conv(g, weights)
    output y)"},
  {"small_groups", "float32[26208]", {11, 12, 2}, R"(
    input x: float32[$2, $0, $1, 128]
    input weights: float32[128, 4, 3, 2]
    planes = Transpose(x) {perm: [0, 3, 1, 2]}
    c = Conv(planes, weights) {groups: 32, low: [1, 1], high: [1, 1]}
    t = Transpose(c) {perm: [0, 2, 3, 1]}
    y = Abs(t)
    output y)"},
  {"one_group", "in copies of 48", {29, 31, 2}, R"(
    input x: float32[$2, 5, $0, $1]
    input weights: float32[24, 5, 1, 1]
    c = Conv(x, weights)
    g = Reshape(c) {shape: [$2, 1, 24, $0, $1]}
    peak = Reduce(g) {kind: max, axes: [2, 3, 4], keep_dims: true}
    d = Sub(g, peak)
    n = Reshape(d) {shape: [$2, 24, $0, $1]}
    back = Transpose(weights) {perm: [1, 0, 2, 3]}
    y = Conv(n, back)
    output y)"},
  {"lookups", "look up %", {67, 131, 1}, R"(
    input x: float32[$0, $1]
    steps = Constant() {value: float32[] (211)}
    scale = Constant() {value: float32[] (0.173)}
    spread = Mul(x, steps)
    codes = Cast(spread) {to: int8}
    real = Cast(codes) {to: float32}
    a = Div(real, scale)
    size = Abs(a)
    root = Sqrt(size)
    b = Div(root, scale)
    coarse = Cast(b) {to: uint8}
    back = Cast(coarse) {to: float32}
    c = Div(back, scale)
    d = Rem(c, steps)
    y = Cast(d) {to: uint8}
    e = Sub(real, d)
    signed = Cast(e) {to: int8}
    mixed = Mul(d, x)
    z = Cast(mixed) {to: int8}
    output y
    output signed
    output z)"},
  {"bytes_of_a_signal", "phase 0: 6 rows in runs of 1,", {2, 131, 1}, R"(
    input x: uint8[$0, $1, 64]
    input weights: int8[16, 64, 3]
    planes = Transpose(x) {perm: [0, 2, 1]}
    steps = Cast(planes) {to: int32}
    w = Cast(weights) {to: int32}
    c = Conv(steps, w) {low: [1], high: [1]}
    y = Transpose(c) {perm: [0, 2, 1]}
    output y)"},
  {"padding_in_place", "over i0<2 i2<441 ", {13, 18, 2}, R"(
    input x: float32[$2, $0, $1, 147]
    input weights: float32[20, 147, 2, 3]
    planes = Transpose(x) {perm: [0, 3, 1, 2]}
    y = Conv(planes, weights) {strides: [1, 2], low: [2, 1], high: [1, 2]}
    output y)"},
  {"dilated_padding_in_place", "edges copied", {2, 71, 1}, R"(
    input x: float32[$0, $1, 19]
    input weights: float32[33, 19, 3]
    planes = Transpose(x) {perm: [0, 2, 1]}
    y = Conv(planes, weights) {dilations: [5], low: [5], high: [6]}
    output y)"},
  {"only_padding", "matmul", {3, 1, 1}, R"(
    input x: float32[$0, 1, 16]
    input weights: float32[8, 16, 2]
    planes = Transpose(x) {perm: [0, 2, 1]}
    y = Conv(planes, weights) {strides: [4], low: [3], high: [0]}
    output y)"},
  {"cached_attention", "stitched", {3, 45, 1}, R"(
    input q: float32[$0, 4, 1, 32]
    input past: float32[$0, 4, $1, 32]
    k = Concat(past, q) {axis: 2}
    kt = Transpose(k) {perm: [0, 1, 3, 2]}
    s = MatMul(q, kt)
    e = Tanh(s)
    y = MatMul(e, k)
    output y
    output k)"},
  {"heads", "matmul", {3, 41, 29}, R"(
    input x: float32[$0, $1, 48]
    input memory: float32[$0, $2, 48]
    split = Reshape(x) {shape: [$0, $1, 3, 16]}
    q = Transpose(split) {perm: [0, 2, 1, 3]}
    keys = Reshape(memory) {shape: [$0, $2, 3, 16]}
    kt = Transpose(keys) {perm: [0, 2, 3, 1]}
    v = Transpose(keys) {perm: [0, 2, 1, 3]}
    s = MatMul(q, kt)
    t = Tanh(s)
    o = MatMul(t, v)
    back = Transpose(o) {perm: [0, 2, 1, 3]}
    y = Reshape(back) {shape: [$0, $1, 48]}
    output y)"},
  {"regrouped", " mod ", {14, 9, 11}, R"(
    input x: float32[$0, $1, $2]
    t = Transpose(x) {perm: [2, 0, 1]}
    r = Reshape(t) {shape: [$1, $2, $0]}
    flipped = Transpose(r) {perm: [2, 1, 0]}
    at = Iota() {dtype: float32, shape: [$0, $2, $1], axis: 1}
    y = Add(flipped, at)
    output y)"},
  {"pointwise_conv", "left copied", {2, 21, 35}, R"(
    input x: float32[1, 24, $1, $2]
    input weights: float32[80, 24, 1, 1]
    c = Conv(x, weights)
    y = Reduce(c) {kind: sum, axes: [2, 3]}
    output y
    output c)"},
};
// clang-format on

// `words` stand for $0, $1 and $2, and `start` comes before the text.
inline OwnedGraph graph_of(const Case& item, const std::string& start,
                           const std::array<std::string, 3>& words) {
  std::string fwir = start + item.graph;
  for (size_t at = fwir.find('$'); at != std::string::npos; at = fwir.find('$')) {
    fwir.replace(at, 2, words.at(fwir[at + 1] - '0'));
  }
  OwnedGraph graph = parse(fwir);
  for (const Value input : graph.inputs()) {
    if (input.name() != "weights") continue;
    graph.replace_uses(input, graph.constant(random_tensor(input.type(), 7)));
  }
  return graph;
}

inline OwnedGraph graph_of(const Case& item, const std::array<int64_t, 3>& sizes) {
  return graph_of(item, "", {text(sizes[0]), text(sizes[1]), text(sizes[2])});
}

inline Pipeline one_kernel(int64_t threads, const char* isa) {
  return pipeline(
      text("backend: {name: cpu, threads: ", threads, ", isa: ", isa, "}\npasses: [cluster]"));
}

}  // namespace fusewright::test
