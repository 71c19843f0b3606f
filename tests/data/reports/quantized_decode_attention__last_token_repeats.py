import math

import triton
import triton.language as tl

LOG2_E = tl.constexpr(math.log2(math.e))


@triton.jit
def fp4(code):
    bits = code.to(tl.uint16)
    bits = ((bits & 8) << 12) | ((bits & 7) << 9)
    return bits.to(tl.uint16).to(tl.float16, bitcast=True) * 16384.0


@triton.jit
def fp8(code):
    bits = code.to(tl.uint16) << 7
    return bits.to(tl.float16, bitcast=True) * 256.0


@triton.jit
def decode_kernel(
    q,
    k,
    v,
    sfv,
    k_scale,
    v_scale,
    lengths,
    out,
    heads,
    kv_heads,
    capacity,
    scale,
    DIM: tl.constexpr,
    TILE: tl.constexpr,
):
    seq, h = tl.program_id(0), tl.program_id(1)
    c = h // (heads // kv_heads)
    n = tl.load(lengths + seq)
    d = tl.arange(0, DIM)
    query = tl.load(q + (seq * heads + h) * DIM + d).to(tl.float32)
    factor = tl.load(k_scale + c) * scale
    best = tl.full((1,), float("-inf"), tl.float32)
    mass = tl.zeros((1,), tl.float32)
    acc = tl.zeros((DIM,), tl.float32)
    for first in range(0, n, TILE):
        t = first + tl.arange(0, TILE)
        slot = ((seq * kv_heads + c) * capacity + tl.minimum(t, n - 1))[:, None]
        codes = tl.load(k + slot * DIM + d[None, :])
        keys = fp8(codes & 127).to(tl.float32)
        keys = tl.where(codes >= 128, -keys, keys)
        s = tl.sum(keys * query[None, :], axis=1) * factor
        new_best = tl.maximum(best, tl.max(s, axis=0))
        shrink = tl.exp(best - new_best)
        p = tl.exp(s - new_best)
        byte = tl.load(v + slot * (DIM // 2) + d[None, :] // 2).to(tl.int32)
        nibble = tl.where(d[None, :] % 2 == 0, byte & 15, byte >> 4)
        group_scales = fp8(tl.load(sfv + slot * (DIM // 16) + d[None, :] // 16)).to(tl.float32)
        values = fp4(nibble).to(tl.float32) * group_scales
        acc = acc * shrink + tl.sum(p[:, None] * values, axis=0)
        mass = mass * shrink + tl.sum(p, axis=0)
        best = new_best
    tl.store(out + (seq * heads + h) * DIM + d, acc / mass * tl.load(v_scale + c))


def quantized_decode_attention(q, k, v, sfv, k_scale, v_scale, lengths, out):
    batch, heads, dim = q.shape
    _, kv_heads, capacity, _ = k.shape
    decode_kernel[(batch, heads)](
        q, k, v, sfv, k_scale, v_scale, lengths, out, heads, kv_heads, capacity, dim**-0.5, DIM=dim, TILE=32
    )
