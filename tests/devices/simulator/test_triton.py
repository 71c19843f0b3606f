"""Triton's PTX against NumPy, on ragged shapes."""

import inspect

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from simulator.simulating import floats, memory_of, zeros
from simulator.triton_compiling import run_triton, triton_plan

from autograder.devices.simulator import Simulator
from autograder.findings import AnswerError


def line_of(function, text):
    lines, first = inspect.getsourcelines(function.fn)
    (line,) = [number for number, content in enumerate(lines, first) if text in content]
    return line


@triton.jit
def silu_mul(gate, up, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(gate + i, mask=i < n)
    tl.store(out + i, x * tl.sigmoid(x) * tl.load(up + i, mask=i < n), mask=i < n)


@pytest.mark.parametrize("n", [1, 1025, 2064])
def test_fused_elementwise(n):
    gate, up, out = floats(n) * 20, floats(n, seed=1), zeros(n)
    counters = run_triton(silu_mul, -(-n // 512), gate=gate, up=up, out=out, n=n, BLOCK=512).counters
    np.testing.assert_allclose(out, gate / (1 + np.exp(-gate.astype(float))) * up, rtol=1e-5)
    assert counters.global_load_bytes == 8 * n
    assert counters.global_load_accesses == (2 * n // 4 if n % 16 == 0 else 2 * n)
    assert counters.lines[line_of(silu_mul, "tl.store")].global_store_bytes == 4 * n


@triton.jit
def unmasked_copy(a, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(a + i)
    tl.store(out + i, x, mask=i < n)


def test_a_fault_names_the_program_and_the_python_line():
    with pytest.raises(AnswerError) as caught:
        run_triton(unmasked_copy, 2, a=zeros(133), out=zeros(133), n=133, BLOCK=128)
    found = caught.value.finding
    assert found.message == "A program reads past the end of `a`, which has 133 elements."
    (site,) = found.sites
    assert (site.part, site.line, site.note) == ("python", line_of(unmasked_copy, "tl.load"), "program 1 reads a[133]")


@triton.jit
def softmax(a, out, cols, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    x = tl.load(a + tl.program_id(0) * cols + i, mask=i < cols, other=-float("inf"))
    weights = tl.exp(x - tl.max(x))
    total = tl.sum(weights)
    tl.store(out + tl.program_id(0) * cols + i, weights / total, mask=i < cols)


@pytest.mark.parametrize("cols", [5, 1000])
def test_softmax(cols):
    a, out = floats(7, cols) * 3 - 200, zeros(7, cols)
    counters = run_triton(softmax, 7, a=a, out=out, cols=cols, BLOCK=1024).counters
    weights = np.exp(a.astype(float) - a.max(axis=1, keepdims=True))
    np.testing.assert_allclose(out, weights / weights.sum(axis=1, keepdims=True), rtol=1e-5)
    assert counters.lines[line_of(softmax, "tl.sum")].shuffles > 0  # though they are inlined from Triton's library


@triton.jit
def gemv_int4(packed, x, y, rows, pairs, ROWS: tl.constexpr, PAIRS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    total = tl.zeros((ROWS,), tl.float32)
    for start in range(0, pairs, PAIRS):
        pair = start + tl.arange(0, PAIRS)
        byte = tl.load(packed + row[:, None] * pairs + pair, mask=(row[:, None] < rows) & (pair < pairs), other=0)
        weights = tl.interleave(byte & 15, byte >> 4).to(tl.float32) - 8
        col = 2 * start + tl.arange(0, 2 * PAIRS)
        total += tl.sum(weights * tl.load(x + col, mask=col < 2 * pairs, other=0).to(tl.float32), axis=1)
    tl.store(y + row, total, mask=row < rows)


@pytest.mark.parametrize("pairs", [77, 160])
def test_gemv_that_unpacks_nibbles(pairs):
    packed = np.random.default_rng(0).integers(0, 256, (19, pairs), np.uint8)
    x, y = floats(2 * pairs).astype(np.float16), zeros(19)
    run_triton(gemv_int4, 3, packed=packed, x=x, y=y, rows=19, pairs=pairs, ROWS=8, PAIRS=64)
    weights = np.stack([packed & 15, packed >> 4], axis=-1).reshape(19, -1) - 8.0
    np.testing.assert_allclose(y, weights @ x, atol=1e-4)


@triton.jit
def transpose(a, out, rows, cols, TILE: tl.constexpr):
    row, col = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.program_id(1) * TILE + tl.arange(0, TILE)
    tile = tl.load(a + row[:, None] * cols + col, mask=(row[:, None] < rows) & (col < cols))
    tl.store(out + col[:, None] * rows + row, tl.trans(tile), mask=(col[:, None] < cols) & (row < rows))


@pytest.mark.parametrize(("dtype", "rows", "cols"), [(np.float32, 33, 47), (np.float16, 48, 64)])
def test_transpose(dtype, rows, cols):
    a, out = floats(rows, cols).astype(dtype), zeros(cols, rows, dtype=dtype)
    run_triton(transpose, (2, 2), a=a, out=out, rows=rows, cols=cols, TILE=32)
    np.testing.assert_array_equal(out, a.T)


@triton.jit
def matmul(a, b, c, m, n, k, TILE: tl.constexpr, PRECISION: tl.constexpr):
    row, col = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), c.dtype.element_ty)
    for start in range(0, k, 32):
        i = start + tl.arange(0, 32)
        left = tl.load(a + row[:, None] * k + i, mask=(row[:, None] < m) & (i < k), other=0)
        right = tl.load(b + i[:, None] * n + col, mask=(i[:, None] < k) & (col < n), other=0)
        total = tl.dot(left, right, total, input_precision=PRECISION, out_dtype=c.dtype.element_ty)
    tl.store(c + row[:, None] * n + col, total, mask=(row[:, None] < m) & (col < n))


def matmul_case(operand, result, precision, n, k):
    """Small integers, so that every format and every order of summation is exact."""
    rng = np.random.default_rng(0)
    a, b = rng.integers(-4, 5, (37, k)), rng.integers(-4, 5, (k, n))
    args = {"a": a.astype(operand), "b": b.astype(operand), "c": zeros(37, n, dtype=result), "m": 37, "n": n, "k": k}
    return args, triton_plan(matmul, (2, 2), args | {"TILE": 32, "PRECISION": precision}), a @ b


@pytest.mark.parametrize(
    ("operand", "result", "precision", "n", "k", "depth"),
    [
        (np.float32, np.float32, "ieee", 35, 67, None),
        (np.float32, np.float32, "tf32", 35, 67, 8),
        (np.float16, np.float32, None, 48, 144, 16),
        (np.float16, np.float16, None, 35, 67, 16),
        (ml_dtypes.bfloat16, np.float32, None, 48, 144, 16),
        (np.int8, np.int32, None, 48, 144, 32),
    ],
)
def test_matmul(operand, result, precision, n, k, depth):
    args, plan, expected = matmul_case(operand, result, precision, n, k)
    counters = Simulator().run(plan, memory_of(args)).counters
    np.testing.assert_array_equal(args["c"], expected)
    padded_work = 64 * 64 * -(-k // 32) * 32
    assert counters.tensor_core_instructions == (padded_work // (16 * 8 * depth) if depth else 0)


def test_a_pipelined_loop_passes_the_checks_that_cuda_gets():
    """Triton's barriers and waits are right, so any finding here would be a false alarm."""
    args, plan, expected = matmul_case(np.float16, np.float32, None, 48, 144)
    (launch,) = plan.launches
    assert "cp.async" in launch.kernel.ptx and "ldmatrix" in launch.kernel.ptx
    as_cuda = launch.model_copy(update={"kernel": launch.kernel.model_copy(update={"part": "cuda"})})
    Simulator().run(plan.model_copy(update={"steps": (as_cuda,)}), memory_of(args))
    np.testing.assert_array_equal(args["c"], expected)


def test_tf32_drops_the_low_bits_of_its_operands():
    args, plan, _ = matmul_case(np.float32, np.float32, "tf32", 35, 67)
    args["a"][:], args["b"][:] = 1 + 2**-10 + 2**-12, 1
    Simulator().run(plan, memory_of(args))
    assert (args["c"] == 67 * (1 + 2**-10)).all()


@triton.jit
def talkative(out, n):
    tl.device_print("n", n)
    tl.device_assert(n > 3, "n is too small")
    tl.atomic_add(out, 1.5)


def test_print_assert_and_atomic():
    out = zeros(1)
    printed = run_triton(talkative, 2, {"debug": True, "num_warps": 1}, out=out, n=5).printed
    assert out[0] == 3
    assert printed.splitlines()[-1] == "pid (1, 0, 0) idx () n: 5"
    with pytest.raises(AnswerError, match="n is too small") as caught:
        run_triton(talkative, 2, {"debug": True, "num_warps": 1}, out=out, n=2)
    assert caught.value.finding.line == line_of(talkative, "device_assert")
