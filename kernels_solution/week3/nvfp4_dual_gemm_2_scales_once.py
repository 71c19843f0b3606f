"""Rung 2: load and decode each scale once, and not once for each of its 8 bytes."""

import triton
import triton.language as tl


@triton.jit
def scale_offsets(batch, row, group, row_count, k, BLOCKED: tl.constexpr):
    """Where an operand of `row_count` rows keeps the scale of a row's group of 16. Blocks broadcast."""
    if BLOCKED:
        tile = (batch * tl.cdiv(row_count, 128) + row // 128) * (k // 64) + group // 4
        offsets = 512 * tile + 16 * (row % 32) + 4 * (row % 128 // 32) + group % 4
    else:
        offsets = (batch * row_count + row) * (k // 16) + group
    return offsets


@triton.jit
def e2m1(codes):
    # STEP: turn codes from 0 to 15 into FP16.
    bits = codes.to(tl.uint16)
    return (((bits & 8) << 12) | ((bits & 7) << 9)).to(tl.float16, bitcast=True) * 16384.0
    # END STEP


@triton.jit
def e4m3(codes):
    # STEP: turn scale bytes into FP16.
    return (codes.to(tl.uint16) << 7).to(tl.float16, bitcast=True) * 256.0
    # END STEP


@triton.jit
def decode(packed, scales):
    """The even and the odd values of a block of bytes, exact in FP16."""
    # STEP: return the low nibbles' values and the high ones', each times `scales`.
    return e2m1(packed & 0xF) * scales, e2m1(packed >> 4) * scales
    # END STEP


@triton.jit
def for_each_byte(scales):
    """Repeat each scale for the 8 bytes of its group."""
    # STEP: (rows, groups) in, and (rows, 8 * groups) out.
    rows: tl.constexpr = scales.shape[0]
    groups: tl.constexpr = scales.shape[1]
    return scales[:, :, None].broadcast_to(rows, groups, 8).reshape(rows, groups * 8)
    # END STEP


@triton.jit
def load_tile(packed_ptr, scales_ptr, batch, rows, row_count, step, k,
              BLOCK_K: tl.constexpr, BLOCKED: tl.constexpr):  # fmt: skip
    # STEP: load this step's bytes of these rows, as `packed`.
    rows = tl.minimum(rows, row_count - 1)[:, None]  # rows beyond the edge repeat the last, and are never stored
    pairs = step * (BLOCK_K // 2) + tl.arange(0, BLOCK_K // 2)[None, :]
    packed = tl.load(packed_ptr + (batch * row_count + rows) * (k // 2) + pairs)
    # END STEP
    # STEP: load each scale once, repeat it, and return the decoded tile.
    groups = step * (BLOCK_K // 16) + tl.arange(0, BLOCK_K // 16)[None, :]
    scales = e4m3(tl.load(scales_ptr + scale_offsets(batch, rows, groups, row_count, k, BLOCKED)))
    return decode(packed, for_each_byte(scales))
    # END STEP


@triton.jit(do_not_specialize=["m"])
def dual_kernel(a_ptr, b1_ptr, b2_ptr, sfa_ptr, sfb1_ptr, sfb2_ptr, c_ptr, m, n, k, BLOCK_M: tl.constexpr,
                BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, BLOCKED: tl.constexpr):  # fmt: skip
    k = k // 256 * 256  # which tells the compiler that rows are aligned
    tl.assume(k > 0)
    batch = tl.program_id(2)
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    cols = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    gate = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    up = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for step in range(k // BLOCK_K):
        # STEP: load three tiles, and add to both sums.
        a_even, a_odd = load_tile(a_ptr, sfa_ptr, batch, rows, m, step, k, BLOCK_K, BLOCKED)
        b1_even, b1_odd = load_tile(b1_ptr, sfb1_ptr, batch, cols, n, step, k, BLOCK_K, BLOCKED)
        b2_even, b2_odd = load_tile(b2_ptr, sfb2_ptr, batch, cols, n, step, k, BLOCK_K, BLOCKED)
        gate = tl.dot(a_odd, b1_odd.T, tl.dot(a_even, b1_even.T, gate))
        up = tl.dot(a_odd, b2_odd.T, tl.dot(a_even, b2_even.T, up))
        # END STEP
    # STEP: apply the gate, and store what lies inside c.
    inside = (rows[:, None] < m) & (cols[None, :] < n)
    tl.store(c_ptr + (batch * m + rows[:, None]) * n + cols[None, :], gate * tl.sigmoid(gate) * up, mask=inside)
    # END STEP


def nvfp4_dual_gemm(a, b1, b2, sfa, sfb1, sfb2, c):
    batches, m, n = c.shape
    k, blocked = 2 * a.shape[2], sfa.ndim == 6
    if k % 256:
        raise ValueError(f"K must be a multiple of 256, and it is {k}")
    block_m, block_n, block_k = 64, 64, 64
    grid = (triton.cdiv(m, block_m), triton.cdiv(n, block_n), batches)
    dual_kernel[grid](a, b1, b2, sfa, sfb1, sfb2, c, m, n, k, block_m, block_n, block_k, blocked, num_warps=4)
