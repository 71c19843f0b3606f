"""Expressions, compiled and simulated, against NumPy, ml_dtypes and Python's exact numbers."""

import math
import random
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from simulator.simulating import run

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BF16 = np.dtype(ml_dtypes.bfloat16)
C_TYPES = {
    np.dtype(dtype): name
    for dtype, name in {
        "i1": "signed char",
        "u1": "unsigned char",
        "i2": "short",
        "u2": "unsigned short",
        "i4": "int",
        "u4": "unsigned",
        "i8": "long long",
        "u8": "unsigned long long",
        "f2": "half",
        "f4": "float",
        "f8": "double",
        BF16: "nv_bfloat16",
    }.items()
}


def evaluate(expressions, dtype, *inputs, headers=()):
    """One row of results for each expression in a, b and c."""
    n, named = len(inputs[0]), dict(zip("abc", inputs, strict=False))
    source = "".join(f"#include <{header}>\n" for header in headers)
    parameters = "".join(f"const {C_TYPES[array.dtype]}* {name}s, " for name, array in named.items())
    source += f"__global__ void k({parameters}{C_TYPES[np.dtype(dtype)]}* out, int n) {{\n"
    source += "int i = blockIdx.x * 256 + threadIdx.x; if (i >= n) return;\n"
    source += "".join(f"auto {name} = {name}s[i];" for name in named)
    source += "".join(f"\nout[{row} * n + i] = {text};" for row, text in enumerate(expressions)) + "}"
    out = np.zeros((len(expressions), n), dtype)
    run(source, -(-n // 256), 256, **named, out=out, n=n)
    return out


def check(cases, dtype, *inputs, headers=()):
    """Bit for bit, except that all NaNs are alike."""
    for (text, expected), got in zip(
        cases.items(), evaluate(list(cases), dtype, *inputs, headers=headers), strict=True
    ):
        expected = np.asarray(expected).astype(dtype)
        same = (got.view(f"u{got.itemsize}") == expected.view(f"u{got.itemsize}")) | (
            (got != got) & (expected != expected)
        )
        i = same.argmin()
        assert same.all(), f"{text} of {[array[i] for array in inputs]} is {got[i]}, not {expected[i]}"


def samples(dtype, seed, n=1000):
    """Edge cases, ordinary values and arbitrary bit patterns, shuffled."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    values = rng.integers(0, 256, n * dtype.itemsize, np.uint8).view(dtype)
    if dtype.kind in "iu":
        edges = np.array([0, 1, 2, 31, 32, np.iinfo(dtype).max, np.iinfo(dtype).min], dtype)
    else:
        edges = np.array([0, -0.0, 1, -1, 0.5, 2.5, np.inf, -np.inf, np.nan]).astype(dtype)
    values[: n // 2] = (
        (rng.standard_normal(n // 2) * 40).astype(np.int64 if dtype.kind in "iu" else float).astype(dtype)
    )
    values[: n // 5] = rng.choice(edges, n // 5)
    return rng.permutation(values)


def wrapping(symbol, function):
    """Signed overflow is undefined in C++, so it is done unsigned."""
    return f"T(U({{0}}) {symbol} U({{1}}))", function


def truncated_quotient(x, y):
    return (x - np.fmod(x, y)) // y


INTEGER_OPERATIONS = [
    wrapping("+", np.add),
    wrapping("-", np.subtract),
    wrapping("*", np.multiply),
    ("T({0} & {1})", np.bitwise_and),
    ("T({0} | ~{1})", lambda x, y: x | ~y),
    ("T({0} ^ {1})", np.bitwise_xor),
    ("T(U({0}) << ({1} & 15))", lambda x, y: x << (y & 15)),
    ("T({0} >> ({1} & 15))", lambda x, y: x >> (y & 15)),
    ("T({0} / T(({1} & 127) + 1))", lambda x, y: truncated_quotient(x, (y & 127) + 1)),
    ("T({0} % T({1} & ~3 | 2))", lambda x, y: np.fmod(x, y >> 2 << 2 | 2)),
    ("T({0} / 7 ^ {1} % 10)", lambda x, y: truncated_quotient(x, 7) ^ np.fmod(y, 10)),
    ("T({0} < {1} ? {0} : 3)", lambda x, y: np.where(x < y, x, 3)),
    ("T(max({0}, {1}))", np.maximum),
    (
        "T((signed char){0} + (unsigned char){1})",
        lambda x, y: (x.astype("i1") + y.astype("u1").astype("i4")).astype(x.dtype),
    ),
]
FLOAT_OPERATIONS = [
    ("({0} + {1})", np.add),
    ("({0} - {1})", np.subtract),
    ("MUL({0}, {1})", np.multiply),  # the intrinsic is never fused with an addition
    ("({0} / {1})", np.divide),
    ("(sqrt(fabs({0})) - {1})", lambda x, y: np.sqrt(np.abs(x)) - y),
    ("(floor({0}) + rint({1}))", lambda x, y: np.floor(x) + np.rint(y)),
    ("({0} <= {1} ? {0} : T(2))", lambda x, y: np.where(x <= y, x, 2)),
    ("(!({0} > {1}) ? T(-3) : {1})", lambda x, y: np.where(x > y, y, -3)),
    ("(fmin({0}, {1}) + T(1))", lambda x, y: np.where(np.isnan(x) | (y < x), y, x) + 1),
]


@pytest.mark.parametrize("dtype", ["i2", "i4", "u4", "i8", "u8", "f4", "f8"])
@pytest.mark.parametrize("seed", range(2))
def test_random_expressions(dtype, seed):
    rng = random.Random(f"{dtype}{seed}")
    inputs = [samples(dtype, 3 * seed + number) for number in range(3)]

    def expression(depth):
        if depth == 0 or rng.random() < 0.15:
            return rng.choice(list(zip("abc", inputs, strict=True)))
        template, function = rng.choice(FLOAT_OPERATIONS if dtype[0] == "f" else INTEGER_OPERATIONS)
        template = template.replace("T(", f"({C_TYPES[np.dtype(dtype)]})(").replace("U(", "(unsigned long long)(")
        (left, x), (right, y) = expression(depth - 1), expression(depth - 1)
        return template.replace("MUL", "__fmul_rn" if dtype == "f4" else "__dmul_rn").format(left, right), function(
            x, y
        )

    check(dict(expression(3) for _ in range(25)), dtype, *inputs)


def test_integer_intrinsics():
    inputs = [samples("u4", seed) for seed in range(3)]

    def signed(x, bits=32):
        return x % (1 << bits) - (x >> bits - 1 & 1) * (1 << bits)

    def ptx(text):
        return f'[&] {{ unsigned d; asm("{text};" : "=r"(d) : "r"(a), "r"(b), "r"(c)); return d; }}()'

    def permuted(a, b, c):
        chosen = [((b << 32 | a) >> 8 * (c >> 4 * i & 7) & 255, c >> 4 * i & 8) for i in range(4)]
        return sum((255 * (byte >> 7) if sign else byte) << 8 * i for i, (byte, sign) in enumerate(chosen))

    functions = {
        "__popc(a)": lambda a, b, c: a.bit_count(),
        "__clz(a)": lambda a, b, c: 32 - a.bit_length(),
        "__ffs(a)": lambda a, b, c: (a & -a).bit_length(),
        "__brev(a)": lambda a, b, c: int(f"{a:032b}"[::-1], 2),
        "__umulhi(a, b)": lambda a, b, c: a * b >> 32,
        "__mulhi(a, b)": lambda a, b, c: signed(a) * signed(b) >> 32,
        "__mul24(a, b)": lambda a, b, c: signed(a, 24) * signed(b, 24),
        "__usad(a, b, c)": lambda a, b, c: abs(a - b) + c,
        "__funnelshift_l(a, b, c)": lambda a, b, c: (b << 32 | a) << c % 32 >> 32,
        "__funnelshift_rc(a, b, c)": lambda a, b, c: (b << 32 | a) >> min(c, 32),
        "__byte_perm(a, b, c)": lambda a, b, c: permuted(a, b, c & 0x7777),
        "__vsub4(a, b)": lambda a, b, c: sum(((a >> i) - (b >> i)) % 256 << i for i in (0, 8, 16, 24)),
        "__dp4a(a, b, c)": lambda a, b, c: c + sum((a >> i & 255) * (b >> i & 255) for i in (0, 8, 16, 24)),
        "__dp4a((int)a, (int)b, (int)c)": lambda a, b, c: (
            c + sum(signed(a >> i, 8) * signed(b >> i, 8) for i in (0, 8, 16, 24))
        ),
        ptx("prmt.b32 %0, %1, %2, %3"): permuted,
        ptx("lop3.b32 %0, %1, %2, %3, 0xea"): lambda a, b, c: a & b | c,
        ptx("bfe.u32 %0, %1, %2, %3"): lambda a, b, c: (a >> b % 256) % (1 << c % 256),
        ptx("bfe.s32 %0, %1, %2, %3"): lambda a, b, c: signed(signed(a) >> b % 256, c % 256) if c % 256 else 0,
        ptx("bfi.b32 %0, %1, %2, 12, 7"): lambda a, b, c: b & ~(127 << 12) | (a & 127) << 12,
        ptx("shr.s32 %0, %1, %2"): lambda a, b, c: signed(a) >> min(b, 32),
        ptx("add.cc.u32 %0, %1, %2; addc.u32 %0, %3, 0"): lambda a, b, c: c + (a + b >> 32),
        ptx("sub.cc.u32 %0, %1, %2; subc.u32 %0, %3, 0"): lambda a, b, c: c - (a < b),
    }
    rows = list(zip(*[array.tolist() for array in inputs], strict=True))
    check({text: [function(*row) % 2**32 for row in rows] for text, function in functions.items()}, "u4", *inputs)


def rounded(exact, dtype, mode):
    """Round a Fraction by comparing it with its neighbours."""
    guess = dtype(float(exact))
    near = [np.nextafter(guess, dtype(-np.inf)), guess, np.nextafter(guess, dtype(np.inf))]
    below, above = (
        max(x for x in near if Fraction(float(x)) <= exact),
        min(x for x in near if Fraction(float(x)) >= exact),
    )
    return {"rn": guess, "rd": below, "ru": above, "rz": below if exact > 0 else above}[mode]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fused_and_directed_rounding(dtype):
    rng = np.random.default_rng(0)
    a, b, c = (rng.standard_normal((3, 200)) * 2.0 ** rng.integers(-40, 40, (3, 200))).astype(dtype)
    c[:50] = -(a * b)[:50]  # only a fused operation sees what is left
    rows = [[Fraction(float(value)) for value in row] for row in zip(a, b, c, strict=True)]
    letter, fma = ("f", "__fmaf") if dtype is np.float32 else ("d", "__fma")
    functions = {
        f"{fma}_{{}}(a, b, c)": lambda a, b, c: a * b + c,
        f"__{letter}add_{{}}(a, b)": lambda a, b, c: a + b,
        f"__{letter}mul_{{}}(a, b)": lambda a, b, c: a * b,
    }
    cases = {
        text.format(mode): [rounded(function(*row), dtype, mode) for row in rows]
        for text, function in functions.items()
        for mode in ("rn", "rz", "rd", "ru")
    }
    check(cases, dtype, a, b, c)


def test_conversions_to_integers_saturate():
    a = samples("f4", 0)
    wide = np.nan_to_num(a.astype(float))
    modes = {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}
    cases = {f"__float2int_{mode}(a)": np.clip(whole(wide), -(2**31), 2**31 - 1) for mode, whole in modes.items()}
    check(cases | {"__float2uint_rz(a)": np.clip(wide, 0, 2**32 - 1)}, "i8", a)


def test_conversions_from_integers():
    a = samples("i8", 0)
    cases = {f"__ll2float_{mode}(a)": [rounded(x, np.float32, mode) for x in a.tolist()] for mode in ("rz", "rd", "ru")}
    check(cases | {"(float)a": a.astype("f4"), "(float)(unsigned)a": a.astype("u4").astype("f4")}, "f4", a)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_math_library(dtype):
    a = np.concatenate([np.linspace(-30, 30, 500), [1e6, -3e20, 1e30]]).astype(dtype)
    x = a.astype(float)
    cases = {
        "exp(a)": np.exp(x),
        "exp2(a)": np.exp2(x),
        "expm1(a)": np.expm1(x),
        "log(a)": np.log(x),
        "log2(a)": np.log2(x),
        "sin(a)": np.sin(x),
        "cos(a)": np.cos(x),
        "tanh(a)": np.tanh(x),
        "atan(a)": np.arctan(x),
        "rsqrt(a)": 1 / np.sqrt(x),
        "cbrt(a)": np.cbrt(x),
        "erf(a)": np.vectorize(math.erf)(x),
        "pow(fabs(a), decltype(a)(1.25))": np.abs(x) ** 1.25,
        "fmod(a, decltype(a)(3))": np.fmod(x, 3),
        "round(a)": np.trunc(x + np.copysign(0.5, x)),
        "ldexp(a, 5)": 32 * x,
    }
    for (text, expected), got in zip(cases.items(), evaluate(list(cases), dtype, a), strict=True):
        np.testing.assert_allclose(got, expected.astype(dtype), rtol=4 * np.finfo(dtype).eps, err_msg=text)


def test_expf_at_its_limits():
    a = np.array([-np.inf, -104, -100, 0, 88.7, 88.8, np.inf, np.nan], np.float32)
    np.testing.assert_allclose(evaluate(["expf(a)"], "f4", a)[0], np.exp(a), rtol=3e-7)


@pytest.mark.parametrize(("dtype", "pair"), [(np.dtype("f2"), "half2"), (BF16, "nv_bfloat162")])
def test_16_bit_arithmetic(dtype, pair):
    a, b, c = (samples(dtype, seed) for seed in range(3))
    x, y, z = (array.astype(float) for array in (a, b, c))
    cases = {
        "a + b": a + b,
        "a - b": a - b,
        "a * b": a * b,
        "-a": -a,
        "__habs(a)": np.abs(a),
        "a < b ? a : c": np.where(x < y, a, c),
        "__hmax(a, b) + c": np.where(np.isnan(x) | (y > x) | ((x == y) & np.signbit(x)), b, a) + c,
        f"__hadd2({pair}(a, b), {pair}(c, a)).x": a + c,
        f"__hmul2({pair}(a, b), {pair}(c, a)).y": b * a,
        f"__hgt2({pair}(a, b), {pair}(b, c)).y": y > z,
        "__int2half_rn(i - 300)" if pair == "half2" else "__int2bfloat16_rn(i - 300)": np.arange(1000.0) - 300,
    }
    if pair == "half2":  # ml_dtypes would round a float64 twice
        cases["__hfma2(half2(a, b), half2(b, c), half2(c, a)).y"] = y * z + x
    check(cases, dtype, a, b, c, headers=["cuda_fp16.h", "cuda_bf16.h"])


def test_narrow_formats_from_float():
    ties = np.arange(-(2**9), 2**9) * np.array([[2.0**-10], [2.0**-3], [1]])
    a = np.concatenate([samples("f4", 0), ties.ravel()]).astype("f4")
    a = a[~np.isnan(a)]
    cases = {
        "__half_as_ushort(__float2half(a))": a.astype("f2").view("u2"),
        "__half_as_ushort(__floats2half2_rn(0, a).y)": a.astype("f2").view("u2"),
        "__bfloat16_as_ushort(__float2bfloat16(a))": a.astype(BF16).view("u2"),
        "__bfloat16_as_ushort(__float2bfloat16_rz(a))": a.view("u4") >> 16,
        "__nv_fp8_e4m3(a).__x": np.clip(a, -448, 448).astype(ml_dtypes.float8_e4m3fn).view("u1"),
        "__nv_fp8_e5m2(a).__x": np.clip(a, -57344, 57344).astype(ml_dtypes.float8_e5m2).view("u1"),
        "__nv_fp4_e2m1(a).__x": np.clip(a, -6, 6).astype(ml_dtypes.float4_e2m1fn).view("u1"),
    }
    check(cases, "u2", a, headers=["cuda_fp8.h", "cuda_fp4.h"])


def test_every_fp8_and_fp4_code_to_float():
    a = np.arange(256, dtype=np.uint8)
    cases = {
        "(float)*(__nv_fp8_e4m3*)&a": a.view(ml_dtypes.float8_e4m3fn),
        "(float)*(__nv_fp8_e5m2*)&a": a.view(ml_dtypes.float8_e5m2),
        "(float)half2(__nv_cvt_fp4x2_to_halfraw2(a, __NV_E2M1)).x": (a & 15).view(ml_dtypes.float4_e2m1fn),
        "(float)half2(__nv_cvt_fp4x2_to_halfraw2(a, __NV_E2M1)).y": (a >> 4).view(ml_dtypes.float4_e2m1fn),
    }
    check(cases, "f4", a, headers=["cuda_fp8.h", "cuda_fp4.h"])
