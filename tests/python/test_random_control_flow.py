"""Seeded random nests of branches, loops, masks and sequences, against a model of them in NumPy."""

import itertools
import random

import numpy as np
import onnx.parser
import pytest

import fusewright


class Writer:
    """Every value is a vector of int64. Each form gives its nodes, and what they compute."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), itertools.count()

    def name(self):
        return f"v{next(self.numbers)}"

    def block(self, known, depth):
        known, nodes, steps = list(known), "", []
        forms = [self.add, self.mask, self.join, self.head, self.fill, self.sequence]
        for _ in range(self.random.randint(1, 4)):
            form = self.random.choice(forms + [self.branch, self.loop, self.scan] * (depth < 2))
            y, (a, b) = self.name(), self.random.choices(known[-4:] + known[:1], k=2)
            text, compute = form(y, a, b, known, depth + 1)
            nodes += f" {text} "
            steps.append((y, compute))
            known.append(y)

        def run(values):
            values = dict(values)
            for name, compute in steps:
                values[name] = np.asarray(compute(values), np.int64)
            return values[known[-1]]

        return nodes, known[-1], run

    def add(self, y, a, b, *_):
        text = f"{y}s = ReduceSum({b}) {y}t = Add({a}, {y}s) {y} = Mod({y}t, seven)"
        return text, lambda v: (v[a] + v[b].sum()) % 7

    def mask(self, y, a, *_):
        text = f"{y}m = Greater({a}, two) {y}f = NonZero({y}m) {y}t = Transpose({y}f)"
        return f"{text} {y} = GatherND({a}, {y}t)", lambda v: v[a][v[a] > 2]

    def join(self, y, a, b, *_):
        text = f"{y}c = Concat<axis=0>({a}, {b}) {y} = Slice({y}c, first, seven)"
        return text, lambda v: np.concatenate([v[a], v[b]])[:7]

    def head(self, y, a, b, *_):
        text = f"{y}s = ReduceSum({b}) {y}k = Mod({y}s, seven) {y} = Slice({a}, first, {y}k)"
        return text, lambda v: v[a][: v[b].sum() % 7]

    def fill(self, y, a, *_):
        value = self.random.randint(1, 5)
        text = f"{y}s = Shape({a}) {y} = ConstantOfShape<value=int64[1] {{{value}}}>({y}s)"
        return text, lambda v: np.full_like(v[a], value)

    def sequence(self, y, a, b, *_):
        if self.random.random() < 0.5:
            text = f"{y}q = SequenceConstruct({a}, {b}) {y} = SequenceAt({y}q, last)"
            return text, lambda v: v[b]
        text = f"""{y}q = SequenceConstruct({a}, {b}) {y}s = ReduceSum<keepdims=0>({a})
            {y}p = Mod({y}s, two) {y} = SequenceAt({y}q, {y}p)"""
        return text, lambda v: v[b] if v[a].sum() % 2 else v[a]

    def branch(self, y, a, _, known, depth):
        (yes, p, first), (no, q, second) = (self.block(known, depth) for _ in range(2))
        op, measure = self.random.choice([("Size", len), ("ReduceSum", sum)])
        text = f"""{y}s = {op}({a}) {y}c = Greater({y}s, two) {y} = If<
            then_branch = t () => (int64[?] {p}) {{ {yes} }},
            else_branch = e () => (int64[?] {q}) {{ {no} }}>({y}c)"""
        return text, lambda v: first(v) if measure(v[a]) > 2 else second(v)

    def loop(self, y, a, b, known, depth):
        nodes, new, body = self.block([*known, f"{y}o"], depth)
        fixed, collects = self.random.choices([False, True], k=2)
        text = f"""{y}n = Size({b}) {y}f, {y}a = Loop<body = b
            (int64 {y}i, bool {y}c, int64[?] {y}o) => (bool {y}d, int64[?] {new}, int64 {y}r) {{
                {nodes} {y}d = Identity({y}c) {y}s = ReduceSum<keepdims=0>({y}o)
                {y}r = Add({y}s, {y}i) }}>({"two" if fixed else y + "n"}, "", {a})
            {y} = Identity({y}{"a" if collects else "f"})"""

        def compute(v):
            carried, rows = v[a], []
            for trip in range(2 if fixed else len(v[b])):
                rows.append(carried.sum() + trip)
                carried = body(v | {f"{y}o": carried})
            return rows if collects else carried

        return text, compute

    def scan(self, y, a, _, known, depth):
        nodes, new, body = self.block([*known, f"{y}o"], depth)
        text = f"""{y} = Scan<num_scan_inputs=1, scan_input_directions=[1], body = b
            (int64 {y}e) => (int64 {y}r) {{ {y}o = Unsqueeze({y}e, first) {nodes}
                {y}r = ReduceSum<keepdims=0>({new}) }}>({a})"""
        return text, lambda v: [body(v | {f"{y}o": np.array([e])}).sum() for e in v[a][::-1]]


@pytest.mark.parametrize("seed", range(60))
def test_a_random_nest_gives_what_numpy_does(seed):
    nodes, result, expect = Writer(seed).block(["x", "w"], 0)
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 18]>
        nest (int64[n] x, int64[3] w) => (int64[?] {result})
        <int64[1] first = {{0}}, int64[1] seven = {{7}}, int64 two = {{2}}, int64 last = {{-1}}>
        {{ {nodes} }}""")
    session = fusewright.Session(model.SerializeToString(), "reference")
    rng = np.random.default_rng(seed)
    for length in (4, 0, 5, 1, 4):
        feeds = {"x": rng.integers(0, 7, length), "w": rng.integers(0, 7, 3)}
        np.testing.assert_array_equal(session.run(None, feeds)[0], expect(feeds), strict=True)
