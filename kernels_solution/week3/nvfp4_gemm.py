import triton
import triton.language as tl


# BEGIN SOLUTION
# STUB: # YOUR HELPERS AND KERNEL HERE
@triton.jit
def e2m1(codes):
    bits = codes.to(tl.uint16)
    return (((bits & 8) << 12) | ((bits & 7) << 9)).to(tl.float16, bitcast=True) * 16384.0


@triton.jit
def e4m3(codes):
    return (codes.to(tl.uint16) << 7).to(tl.float16, bitcast=True) * 256.0


@triton.jit
def load_tile(packed_ptr, scales_ptr, batch, rows, row_count, step, k, BLOCK_K: tl.constexpr):
    """The even and the odd values of this step's tile, exact in FP16."""
    rows = batch * row_count + tl.minimum(rows, row_count - 1)[:, None]  # rows beyond the edge repeat the last
    pairs = step * (BLOCK_K // 2) + tl.arange(0, BLOCK_K // 2)[None, :]
    packed = tl.load(packed_ptr + rows * (k // 2) + pairs)
    scales = e4m3(tl.load(scales_ptr + rows * (k // 16) + pairs // 8))
    return e2m1(packed & 0xF) * scales, e2m1(packed >> 4) * scales


@triton.jit(do_not_specialize=["m"])
def gemm_kernel(a_ptr, b_ptr, sfa_ptr, sfb_ptr, c_ptr, m, n, k,
                BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):  # fmt: skip
    k = k // 256 * 256  # which tells the compiler that rows are aligned
    tl.assume(k > 0)
    batch = tl.program_id(2)
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    cols = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    total = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for step in range(k // BLOCK_K):
        a_even, a_odd = load_tile(a_ptr, sfa_ptr, batch, rows, m, step, k, BLOCK_K)
        b_even, b_odd = load_tile(b_ptr, sfb_ptr, batch, cols, n, step, k, BLOCK_K)
        total = tl.dot(a_even, b_even.T, total)
        total = tl.dot(a_odd, b_odd.T, total)
    inside = (rows[:, None] < m) & (cols[None, :] < n)
    tl.store(c_ptr + (batch * m + rows[:, None]) * n + cols[None, :], total, mask=inside)
    # END SOLUTION


def nvfp4_gemm(a, b, sfa, sfb, c):
    batches, m, n = c.shape
    k = 2 * a.shape[2]
    if k % 256:
        raise ValueError(f"K must be a multiple of 256, and it is {k}")
    # BEGIN SOLUTION
    block_m, block_n, block_k = 64, 64, 64
    grid = (triton.cdiv(m, block_m), triton.cdiv(n, block_n), batches)
    gemm_kernel[grid](a, b, sfa, sfb, c, m, n, k, block_m, block_n, block_k)
    # END SOLUTION
