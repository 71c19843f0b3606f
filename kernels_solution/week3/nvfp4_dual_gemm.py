import torch
import triton
import triton.language as tl

from autograder import kernels


@triton.jit
def scale_offsets(batch, row, group, row_count, k, BLOCKED: tl.constexpr):
    """Where an operand of `row_count` rows keeps the scale of a row's group of 16. Blocks broadcast."""
    if BLOCKED:
        tile = (batch * tl.cdiv(row_count, 128) + row // 128) * (k // 64) + group // 4
        offsets = 512 * tile + 16 * (row % 32) + 4 * (row % 128 // 32) + group % 4
    else:
        offsets = (batch * row_count + row) * (k // 16) + group
    return offsets


# BEGIN SOLUTION
# STUB: # YOUR KERNELS HERE
# Rung 5: a cheaper decode, with four bytes to an instruction and one multiplication to a value.
@triton.jit
def e4m3(codes):
    """2^7 times the scales: the most that keeps 448 finite in FP16."""
    # STEP: turn scale bytes into FP16, 2^7 too large.
    return (codes.to(tl.uint16) << 7).to(tl.float16, bitcast=True) * 32768.0
    # END STEP


@triton.jit
def decode(packed, scales):
    """2^-7 times the even and the odd values of a block of bytes, exact in FP16. $4 holds four bytes at once."""
    # STEP: decode four bytes at a time, in PTX, and multiply each value once.
    even, odd = tl.inline_asm_elementwise(
        """{
        .reg .b32 signs, sizes, low, high;
        // Make each code the top byte of an FP16. This lop3 is (first & second) | third.
        shl.b32 signs, $4, 4;
        shl.b32 sizes, $4, 1;
        and.b32 sizes, sizes, 0x0e0e0e0e;
        lop3.b32 low, signs, 0x80808080, sizes, 0xea;
        shr.u32 sizes, $4, 3;
        and.b32 sizes, sizes, 0x0e0e0e0e;
        lop3.b32 high, $4, 0x80808080, sizes, 0xea;
        // Put a zero byte under each.
        prmt.b32 $0, low, 0, 0x1404;
        prmt.b32 $1, low, 0, 0x3424;
        prmt.b32 $2, high, 0, 0x1404;
        prmt.b32 $3, high, 0, 0x3424;
        }""",
        "=r,=r,=r,=r,r",
        [packed],
        dtype=(tl.float16, tl.float16),
        is_pure=True,
        pack=4,
    )
    return even * scales, odd * scales
    # END STEP


@triton.jit
def for_each_byte(scales):
    """Repeat each scale for the 8 bytes of its group."""
    # STEP: (rows, groups) in, and (rows, 8 * groups) out.
    rows: tl.constexpr = scales.shape[0]
    groups: tl.constexpr = scales.shape[1]
    return scales[:, :, None].broadcast_to(rows, groups, 8).reshape(rows, groups * 8)
    # END STEP


@triton.jit(do_not_specialize=["m"])
def decode_kernel(a_ptr, sfa_ptr, out_ptr, m, k,
                  ROWS: tl.constexpr, BLOCK_K: tl.constexpr, BLOCKED: tl.constexpr):  # fmt: skip
    """Each step's BLOCK_K values are stored with the even ones first, then the odd ones."""
    k = k // 256 * 256  # which tells the compiler that rows are aligned
    batch = tl.program_id(2)
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    pair = tl.program_id(1) * 128 + tl.arange(0, 128)[None, :]  # 128 bytes are 256 values
    inside = row < m
    # STEP: load and decode these bytes, as `even` and `odd`.
    packed = tl.load(a_ptr + (batch * m + row) * (k // 2) + pair, mask=inside)
    scales = e4m3(tl.load(sfa_ptr + scale_offsets(batch, row, pair // 8, m, k, BLOCKED), mask=inside))
    even, odd = decode(packed, scales)
    # END STEP
    # STEP: store them where the main kernel's step will find them.
    even_ptrs = out_ptr + (batch * m + row) * k + pair // (BLOCK_K // 2) * BLOCK_K + pair % (BLOCK_K // 2)
    tl.store(even_ptrs, even, mask=inside)
    tl.store(even_ptrs + BLOCK_K // 2, odd, mask=inside)
    # END STEP


@triton.jit(do_not_specialize=["m"])
def dual_kernel(a_ptr, b1_ptr, b2_ptr, sfb1_ptr, sfb2_ptr, c_ptr, m, n, k, BLOCK_M: tl.constexpr,
                BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, BLOCKED: tl.constexpr):  # fmt: skip
    k = k // 256 * 256  # which tells the compiler that rows are aligned
    tl.assume(k > 0)
    batch = tl.program_id(2)
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    cols = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)

    # The left operand has 8 rows of b1, the same 8 of b2, and so on. A thread holds sums that are 8 rows apart,
    # so it ends with both the gate and the up of its outputs. Rows beyond an edge repeat the last.
    stacked = tl.arange(0, 2 * BLOCK_N)[:, None]
    # STEP: make `b_ptrs` and `sfb_ptrs` for the stacked rows, and `a_ptrs` for a tile of a.T.
    from_b2 = stacked // 8 % 2 == 1
    b_rows = tl.minimum(tl.program_id(1) * BLOCK_N + stacked // 16 * 8 + stacked % 8, n - 1)
    pairs, groups = tl.arange(0, BLOCK_K // 2), tl.arange(0, BLOCK_K // 16)
    b_ptrs = tl.where(from_b2, b2_ptr, b1_ptr) + (batch * n + b_rows) * (k // 2) + pairs[None, :]
    sfb_ptrs = tl.where(from_b2, sfb2_ptr, sfb1_ptr) + scale_offsets(batch, b_rows, groups[None, :], n, k, BLOCKED)
    a_ptrs = a_ptr + (batch * m + tl.minimum(rows, m - 1)[None, :]) * k + pairs[:, None]
    # END STEP

    sums = tl.zeros((2 * BLOCK_N, BLOCK_M), dtype=tl.float32)  # a tile of c, transposed
    for step in range(k // BLOCK_K):
        # STEP: decode the weights, and multiply with them on the left.
        scales = e4m3(tl.load(sfb_ptrs + step * scale_offsets(0, 0, BLOCK_K // 16, n, k, BLOCKED)))
        b_even, b_odd = decode(tl.load(b_ptrs + step * (BLOCK_K // 2)), for_each_byte(scales))
        sums = tl.dot(b_even, tl.load(a_ptrs + step * BLOCK_K), sums)
        sums = tl.dot(b_odd, tl.load(a_ptrs + step * BLOCK_K + BLOCK_K // 2), sums)
        # END STEP

    # STEP: put back the missing factor.
    sums *= 16384.0  # both operands were 2^7 too small
    # END STEP
    # STEP: part `gate` from `up`, and store the transposed tile.
    gate, up = sums.reshape(BLOCK_N // 8, 2, 8, BLOCK_M).permute(0, 2, 3, 1).reshape(BLOCK_N, BLOCK_M, 2).split()
    inside = (rows[None, :] < m) & (cols[:, None] < n)
    tl.store(c_ptr + (batch * m + rows[None, :]) * n + cols[:, None], gate * tl.sigmoid(gate) * up, mask=inside)
    # END STEP


# STEP:
@triton.jit
def load_packed(packed_ptr, scales_ptr, batch, rows, row_count, step, k,
                BLOCK_K: tl.constexpr, BLOCKED: tl.constexpr):  # fmt: skip
    rows = tl.minimum(rows, row_count - 1)
    pairs = step * (BLOCK_K // 2) + tl.arange(0, BLOCK_K // 2)[None, :]
    groups = step * (BLOCK_K // 16) + tl.arange(0, BLOCK_K // 16)[None, :]
    codes = tl.load(packed_ptr + (batch * row_count + rows) * (k // 2) + pairs)
    scales = tl.load(scales_ptr + scale_offsets(batch, rows, groups, row_count, k, BLOCKED))
    return codes, scales.to(tl.float8e4nv, bitcast=True)


# Blackwell's tensor cores take the codes and scales as they are. This form has run only on the simulator.
@triton.jit(do_not_specialize=["m"])
def fp4_kernel(a_ptr, b1_ptr, b2_ptr, sfa_ptr, sfb1_ptr, sfb2_ptr, c_ptr, m, n, k, BLOCK_M: tl.constexpr,
               BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, BLOCKED: tl.constexpr):  # fmt: skip
    k = k // 256 * 256  # which tells the compiler that rows are aligned
    tl.assume(k > 0)
    batch = tl.program_id(2)
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    cols = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)

    # Rows of b1 and b2 take turns in one operand. Triton 3.6 cannot compile two products that share their scales.
    stacked = tl.arange(0, 2 * BLOCK_N)[:, None]
    b_rows = tl.program_id(1) * BLOCK_N + stacked // 2
    b_ptrs, sfb_ptrs = tl.where(stacked % 2 == 1, b2_ptr, b1_ptr), tl.where(stacked % 2 == 1, sfb2_ptr, sfb1_ptr)
    sums = tl.zeros((BLOCK_M, 2 * BLOCK_N), dtype=tl.float32)
    for step in range(k // BLOCK_K):
        a, sfa = load_packed(a_ptr, sfa_ptr, batch, rows[:, None], m, step, k, BLOCK_K, BLOCKED)
        b, sfb = load_packed(b_ptrs, sfb_ptrs, batch, b_rows, n, step, k, BLOCK_K, BLOCKED)
        sums = tl.dot_scaled(a, sfa, "e2m1", b.T, sfb, "e2m1", sums)

    gate, up = sums.reshape(BLOCK_M, BLOCK_N, 2).split()
    inside = (rows[:, None] < m) & (cols[None, :] < n)
    tl.store(c_ptr + (batch * m + rows[:, None]) * n + cols[None, :], gate * tl.sigmoid(gate) * up, mask=inside)
    # END STEP
    # END SOLUTION


def nvfp4_dual_gemm(a, b1, b2, sfa, sfb1, sfb2, c):
    batches, m, n = c.shape
    k, blocked = 2 * a.shape[2], sfa.ndim == 6
    if k % 256:
        raise ValueError(f"K must be a multiple of 256, and it is {k}")
    # BEGIN SOLUTION
    # STEP:
    if kernels.target.arch in (100, 120):
        grid = (triton.cdiv(m, 128), triton.cdiv(n, 64), batches)
        fp4_kernel[grid](a, b1, b2, sfa, sfb1, sfb2, c, m, n, k, 128, 64, 256, blocked, num_warps=4)
        return
    # END STEP
    # STEP: choose `block_m`, `block_n` and `block_k`.
    # Three stages of a's tile take 192 KB at 256 rows. An H100 has room for that, and most other cards do not.
    block_m = 256 if kernels.target.shared_limit >= 220 * 1024 else 128
    block_n, block_k = 32, 128
    # END STEP
    decoded = torch.empty((batches, m, k), dtype=torch.float16, device=a.device)
    decode_kernel[(triton.cdiv(m, 8), k // 256, batches)](a, sfa, decoded, m, k, 8, block_k, blocked)
    grid = (triton.cdiv(m, block_m), triton.cdiv(n, block_n), batches)
    dual_kernel[grid](decoded, b1, b2, sfb1, sfb2, c, m, n, k, block_m, block_n, block_k, blocked, num_warps=4)
    # END SOLUTION
