import math

import pytest
import torch
from beside_eager import check, randn
from torch.nn import functional

SPECIAL = torch.tensor([0.0, -0.0, 0.5, -0.5, 1, -1, 2.5, -3.5, math.inf, -math.inf, math.nan])

UNARY = """
    abs neg sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sigmoid erf erfc sin cos tan asin acos
    atan sinh cosh tanh asinh acosh atanh floor ceil round trunc frac sign reciprocal relu isnan
    isinf signbit logical_not nan_to_num
"""
BINARY = """
    add sub mul div pow atan2 maximum minimum fmax fmin fmod remainder floor_divide copysign eq ne
    lt le gt ge logical_and logical_or logical_xor
"""


def functions(names, module=torch):
    listed = [getattr(module, name) for name in names.split()]
    return lambda *operands: [function(*operands) for function in listed]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_unary_operators_on_special_values(dtype):
    check(functions(UNARY), SPECIAL.to(dtype))


def test_binary_operators_on_special_values():
    check(functions(BINARY), SPECIAL[:, None], SPECIAL)


def test_powers_with_scalar_exponents():
    check(lambda x: [x**e for e in (0, 1, 2, 3, -1, -2, 0.5, -0.5, 1.7)] + [2**x], SPECIAL)


def test_activations_and_their_gradients():
    each = functions(
        "relu relu6 gelu silu mish elu selu softplus leaky_relu hardtanh hardswish hardsigmoid "
        "logsigmoid tanh sigmoid glu",
        functional,
    )
    check(lambda x: [*each(x), functional.gelu(x, approximate="tanh")], randn(5, 8), tolerance=1e-5)


def test_gradients_of_broadcast_arithmetic():
    def function(x, y, z):
        mixed = torch.addcmul(x, y, z, value=0.3), torch.addcdiv(x, y, z.exp(), value=-2)
        return *mixed, x.lerp(y, z), x.lerp(y, 0.7), torch.where(x > y, z, 1.0), x.clamp(-1, 1)

    check(function, randn(3, 1, 5), randn(4, 1), randn(5))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (torch.int32, torch.float16),
        (torch.uint8, torch.int8),
        (torch.bool, torch.int64),
        (torch.bfloat16, torch.float16),
        (torch.float32, torch.float64),
        (torch.bool, torch.bool),
    ],
)
def test_promotion(first, second):
    def function(x, y, z):
        return [(x + b, x * b, x / b, x < b, x == b) for b in (y, z, 3, 2.5, True)]

    x, y = torch.arange(6).to(first), torch.tensor([3, 0, 1, 100, 4, 2]).to(second)
    check(function, x, y, torch.tensor(2.5).to(second))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_round_each_operator_as_eager_does(dtype):
    def function(x, y):
        return (x + y) * y - x, x * 0.1, x / 0.3, x + 0.1, 0.1 - x, x * 1e5 / 1e5, x > 0.1

    check(function, torch.randn(256).to(dtype), torch.randn(256).to(dtype), tolerance=0)


def test_integers_wrap_and_round_as_in_eager():
    def function(x, small):
        quotients = x // 3, x // -3, x % 3, x % -3, x.fmod(3), x.div(-2, rounding_mode="trunc")
        bits = x << 2, x >> 1, x & 5, x | 5, x ^ 5, ~x
        return quotients, bits, x**3, small + 200, small * small, -small, (x * 1.5).to(torch.uint8)

    check(function, torch.arange(-7, 8), torch.arange(90, 105, dtype=torch.uint8))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_logarithms_are_exact_at_powers_of_their_base(dtype):
    twos = torch.tensor([2.0**n for n in range(-60, 60)], dtype=dtype)
    tens = torch.tensor([10.0**n for n in range(-10, 20)], dtype=dtype)
    check(lambda x, y: (x.log2(), y.log10()), twos, tens, tolerance=0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.clamp(max=1000),
        lambda x: functional.hardtanh(x, -200, 200),
        lambda x: x.masked_fill(x > 0, 1000),
    ],
)
def test_a_scalar_that_its_type_cannot_hold_does_not_wrap(function):
    def outcome(each):
        try:
            return each(torch.arange(3, dtype=torch.int8)).tolist()
        except RuntimeError as error:  # Whether eager refuses it depends on PyTorch's version.
            return "without overflow" in str(error)

    assert outcome(torch.compile(function, backend="fusewright")) == outcome(function)


def test_a_scalar_that_eager_wraps_stays_with_pytorch():
    check(lambda x: (x + 300) * 2, torch.arange(3, dtype=torch.uint8), left=["aten.add"])


def test_a_bound_that_is_nan():
    check(lambda x: (x.clamp(min=math.nan), x.clamp(0, math.nan)), SPECIAL, left=["aten.clamp"])


def test_integer_division_by_a_tensor_keeps_its_error():
    x = torch.tensor([7, -7])
    check(lambda x, y: (x + 1) // y, x, torch.tensor([2, 3]), left=["aten.floor_divide"])
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        torch.compile(lambda x, y: x % y, backend="fusewright")(x, torch.tensor([2, 0]))


def test_factories():
    def function(x):
        ranges = torch.arange(5), torch.arange(9, 0, -2), torch.arange(0.1, 1, 0.2)
        filled = torch.full((2,), 3), x.new_ones(2), torch.zeros_like(x), torch.tensor([1.0, 2.0])
        return ranges, filled, torch.eye(3), torch.linspace(0, 1, 5)

    check(function, torch.randn(3, 4).t())


def test_the_fused_multiply_add_of_dynamo():
    from torch._inductor.inductor_prims import fma

    check(lambda a, b, c: fma(a, b, c), torch.randn(3, 4), torch.tensor(0.3), torch.randn(4))
