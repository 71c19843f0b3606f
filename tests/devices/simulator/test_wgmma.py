"""wgmma and FP8 as Gluon and Triton compile them, against NumPy. The corpus has more, and the planted faults."""

import inspect

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from simulator.corpus.wgmma_kernels import tile
from simulator.simulating import memory_of
from simulator.triton_compiling import triton_plan
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper

from autograder.cards import CARDS
from autograder.devices.simulator import Simulator
from autograder.findings import AnswerError

H100 = CARDS["h100"]
FP8 = [(tl.float8e4nv, ml_dtypes.float8_e4m3fn), (tl.float8e5, ml_dtypes.float8_e5m2)]


def run(kernel, arch=90, **args):
    """Return the PTX."""
    plan = triton_plan(kernel, 1, args, target=H100.target.model_copy(update={"arch": arch}))
    Simulator(card=H100).run(plan, memory_of(args))
    return plan.launches[0].kernel.ptx


def small_integers(*shape, dtype=np.float16):
    return np.random.default_rng(shape).integers(-8, 9, shape).astype(dtype)


@gluon.jit
def places(ROWS: gl.constexpr, COLUMNS: gl.constexpr, LAYOUT: gl.constexpr):
    return (
        gl.arange(0, ROWS, gl.SliceLayout(1, LAYOUT))[:, None] * COLUMNS
        + gl.arange(0, COLUMNS, gl.SliceLayout(0, LAYOUT))[None, :]
    )


@gluon.jit
def gluon_product(
    a,
    b,
    out,
    A_LAYOUT: gl.constexpr,
    B_LAYOUT: gl.constexpr,
    LEFT_IN_FLIGHT: gl.constexpr,
):
    blocked: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0])
    sums: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 128, 16])
    left = gl.allocate_shared_memory(gl.float16, [64, 64], A_LAYOUT)
    right = gl.allocate_shared_memory(gl.float16, [64, 128], B_LAYOUT)
    left.store(gl.load(a + places(64, 64, blocked)))
    right.store(gl.load(b + places(64, 128, blocked)))
    hopper.fence_async_shared()
    total = hopper.warpgroup_mma(left, right, gl.zeros([64, 128], gl.float32, sums), is_async=True)
    total = hopper.warpgroup_mma_wait(LEFT_IN_FLIGHT, deps=[total])
    gl.store(out + places(64, 128, sums), total)


def shared_layout(rows, columns, swizzle, transposed):
    """With no swizzle, Gluon has to be told that the tile is made of 8 x 8 blocks. It works out their strides."""
    if swizzle:
        return gl.NVMMASharedLayout(swizzle, 16, 2, transposed)
    down = [[1 << bit, 0] for bit in range(rows.bit_length() - 1)]
    across = [[0, 1 << bit] for bit in range(columns.bit_length() - 1)]
    inner, outer = (down, across) if transposed else (across, down)
    return gl.SharedLinearLayout(inner[:3] + outer[:3] + inner[3:] + outer[3:])


def run_gluon_product(swizzle, mn_major, left_in_flight=0):
    a, b, out = small_integers(64, 64), small_integers(64, 128), np.zeros((64, 128), np.float32)
    layouts = {
        "A_LAYOUT": shared_layout(64, 64, swizzle, mn_major),
        "B_LAYOUT": shared_layout(64, 128, swizzle, not mn_major),
    }
    ptx = run(gluon_product, a=a, b=b, out=out, **layouts, LEFT_IN_FLIGHT=left_in_flight)
    assert f"1, 1, {mn_major:d}, {mn_major:d};" in ptx
    return out, a.astype(float) @ b


@pytest.mark.parametrize("mn_major", [False, True])
@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
def test_gluons_descriptors_give_the_product(swizzle, mn_major):
    np.testing.assert_array_equal(*run_gluon_product(swizzle, mn_major))


def test_gluons_sums_used_in_flight_are_found_with_the_wgmma_and_the_wait():
    with pytest.raises(AnswerError) as caught:
        run_gluon_product(128, False, left_in_flight=1)
    lines, first = inspect.getsourcelines(gluon_product.fn)
    named = [lines[site.line - first] for site in caught.value.finding.sites]
    assert all(word in line for word, line in zip(("gl.store", "warpgroup_mma(", "_wait("), named, strict=True))


@triton.jit
def fp8_product(a, b, out):
    left, right = tl.load(tile(a, 32, 64)).to(tl.float8e4nv), tl.load(tile(b, 16, 64)).to(tl.float8e5)
    tl.store(tile(out, 32, 16), tl.dot(left, right.T))


def test_fp8_mma_sync_as_triton_compiles_it_for_sm_89():
    a, b = small_integers(32, 64, dtype=np.float32), small_integers(16, 64, dtype=np.float32)
    out = np.zeros((32, 16), np.float32)
    assert "m16n8k32.row.col.f32.e4m3.e5m2" in run(fp8_product, 89, a=a, b=b, out=out)
    np.testing.assert_array_equal(out, a @ b.T)


@triton.jit
def through_fp8(x, codes, out, FORMAT: tl.constexpr):
    for start in range(0, 1 << 16, 1024):
        i = start + tl.arange(0, 1024)
        narrow = tl.load(x + i).to(FORMAT)
        tl.store(codes + i, narrow.to(tl.uint8, bitcast=True))
        tl.store(out + i, narrow.to(tl.float16))


@pytest.mark.parametrize("source", [np.float16, np.float32])
@pytest.mark.parametrize(("kind", "dtype"), FP8, ids=["e4m3", "e5m2"])
def test_every_half_goes_to_the_nearest_fp8_and_back(kind, dtype, source):
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(source)
    codes, out = np.zeros(x.size, np.uint8), np.zeros(x.size, np.float16)
    assert "cvt.rn.satfinite.e" in run(through_fp8, x=x, codes=codes, out=out, FORMAT=kind)
    finite = np.arange(128, dtype=np.uint8).view(dtype).astype(np.float32)
    finite, known = finite[np.isfinite(finite)], ~np.isnan(x)
    distances = np.abs(np.minimum(np.abs(x[known]), finite[-1])[:, None] - finite)
    ties_to_even = np.argmin(
        np.where(distances == distances.min(axis=1, keepdims=True), np.arange(len(finite)) % 2, 2), axis=1
    )
    np.testing.assert_array_equal(codes[known], ties_to_even + 128 * np.signbit(x[known]))
    np.testing.assert_array_equal(out[known], np.copysign(finite[ties_to_even], x[known]))
    assert np.isnan(out[~known]).all()
