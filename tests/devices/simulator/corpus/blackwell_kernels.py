"""The Triton kernels of blackwell.toml. The compiler chooses which lanes hold which elements and scales."""

import triton
import triton.language as tl
from simulator.corpus.wgmma_kernels import tile
from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@triton.jit
def product(a, b, sa, sb, out, A: tl.constexpr, B: tl.constexpr, GROUP: tl.constexpr):
    """64 x 128 by 32 x 128, in the formats A and B, with a scale for each GROUP along K."""
    left, right = tl.load(tile(a, 64, 64 if A == "e2m1" else 128)), tl.load(tile(b, 32, 64 if B == "e2m1" else 128))
    of_left, of_right = tl.load(tile(sa, 64, 128 // GROUP)), tl.load(tile(sb, 32, 128 // GROUP))
    if GROUP == 16:
        of_left, of_right = of_left.to(tl.float8e4nv, bitcast=True), of_right.to(tl.float8e4nv, bitcast=True)
    tl.store(tile(out, 64, 32), tl.dot_scaled(left, of_left, A, right.T, of_right, B))


@triton.jit
def scaled_nvfp4(a, b, sa, sb, out):
    product(a, b, sa, sb, out, "e2m1", "e2m1", 16)


@triton.jit
def scaled_mxfp4(a, b, sa, sb, out):
    product(a, b, sa, sb, out, "e2m1", "e2m1", 32)


@triton.jit
def scaled_mxfp8(a, b, sa, sb, out):
    product(a, b, sa, sb, out, "e4m3", "e5m2", 32)


@triton.jit
def whole(array, SIDE: tl.constexpr):
    return tl.make_tensor_descriptor(array, [SIDE, SIDE], [SIDE, 1], [SIDE, SIDE])


@triton.jit
def bytes_stored_transposed(a, b, out):
    product = tl.dot(whole(a, 64).load([0, 0]), whole(b, 64).load([0, 0]), out_dtype=tl.int32)
    whole(out, 64).store([0, 0], product.to(tl.int8).T)


@gluon.jit
def square(array, LAYOUT: gl.constexpr):
    rows, columns = gl.arange(0, 64, gl.SliceLayout(1, LAYOUT)), gl.arange(0, 64, gl.SliceLayout(0, LAYOUT))
    return array + rows[:, None] * 64 + columns[None, :]


@gluon.jit
def bytes_loaded_transposed(a, out):
    operand: gl.constexpr = gl.DotOperandLayout(0, gl.NVMMADistributedLayout([2, 0], [4, 1], [16, 8]), 4)
    rows = gl.load(square(a, gl.BlockedLayout([1, 16], [8, 4], [4, 1], [1, 0])))
    staged = gl.allocate_shared_memory(gl.int8, [64, 64], gl.NVMMASharedLayout(64, 8), rows)
    gl.store(square(out, operand), staged.permute([1, 0]).load(operand))
