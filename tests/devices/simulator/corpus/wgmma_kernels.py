"""The Triton kernels of wgmma.toml. The compiler chooses their descriptors, swizzles and fragments."""

import triton
import triton.language as tl


@triton.jit
def tile(array, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return array + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def wgmma_pipelined(a, b, out, k):
    rows, total = 64 * tl.program_id(0) + tl.arange(0, 64), tl.zeros([64, 32], tl.int32)
    for start in range(0, k, 32):
        steps = start + tl.arange(0, 32)
        left = tl.load(a + rows[:, None] * k + steps[None, :])
        total = tl.dot(left, tl.load(b + tl.arange(0, 32)[None, :] * k + steps[:, None]), total, out_dtype=tl.int32)
    tl.store(tile(out + 2048 * tl.program_id(0), 64, 32), total)


@triton.jit
def wgmma_mn_major(a, b, out):
    left, right = tl.load(tile(a, 32, 64)).to(tl.float16), tl.load(tile(b, 32, 128)).to(tl.float16)
    tl.store(tile(out, 64, 128), tl.dot(left.T, right))


@triton.jit
def wgmma_bf16(a, b, out):
    left, right = tl.load(tile(a, 64, 32)).to(tl.bfloat16), tl.load(tile(b, 16, 32)).to(tl.bfloat16)
    tl.store(tile(out, 64, 16), tl.dot(left + left, right.T) / 2)


@triton.jit
def wgmma_tf32(a, b, out):
    left = (tl.load(tile(a, 64, 32)).to(tl.int32, bitcast=True) & ~0x1000).to(tl.float32, bitcast=True)  # rounds down
    tl.store(tile(out, 64, 16), tl.dot(left, tl.load(tile(b, 16, 32)).to(tl.float32).T))


@triton.jit
def wgmma_fp8(a, b, out):
    left, right = tl.floor(tl.load(tile(a, 64, 64))), tl.floor(tl.load(tile(b, 32, 64)))
    tl.store(tile(out, 64, 32), tl.dot(left.to(tl.float8e4nv), right.to(tl.float8e5).T))


@triton.jit
def wgmma_int8(a, b, out):
    tl.store(tile(out, 64, 32), tl.dot(tl.load(tile(a, 64, 128)), tl.load(tile(b, 32, 128)).T, out_dtype=tl.int32))


@triton.jit
def wgmma_half_sums(a, b, out):
    left, right = tl.load(tile(a, 64, 32)).to(tl.float16), tl.load(tile(b, 32, 32)).to(tl.float16)
    tl.store(tile(out, 64, 32), tl.dot(left, right.T, out_dtype=tl.float16))


@triton.jit
def wgmma_chained(a, b, out):
    left, right = tl.load(tile(a, 64, 32)).to(tl.float16), tl.load(tile(b, 32, 32)).to(tl.float16)
    tl.store(tile(out, 64, 32), tl.dot(tl.dot(left, right.T).to(tl.float16), right))


@triton.jit
def wgmma_descriptors(a, b, out, k):
    left = tl.make_tensor_descriptor(a, [64, k], [k, 1], [64, 64])
    right = tl.make_tensor_descriptor(b, [24, k], [k, 1], [32, 64])
    total = tl.zeros([64, 32], tl.int32)
    for start in range(0, k, 64):
        total = tl.dot(left.load([0, start]), right.load([0, start]).T, total, out_dtype=tl.int32)
    tl.make_tensor_descriptor(out, [64, 24], [24, 1], [64, 32]).store([0, 0], total)
