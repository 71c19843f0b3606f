import triton
import triton.language as tl

BLOCK_M, BLOCK_N, BLOCK_K = 128, 128, 256


@triton.jit(do_not_specialize=["m", "n"])  # one compilation serves every m and n
def nvfp4_gemm_scaled_kernel(
    a_ptr, b_ptr, sfa_ptr, sfb_ptr, c_ptr, m, n, k, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr
):
    # BEGIN SOLUTION
    # STUB: # YOUR CODE HERE
    # STUB: pass
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    cols = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    a_rows, b_rows = tl.minimum(rows, m - 1)[:, None], tl.minimum(cols, n - 1)[:, None]  # the edge repeats the last row
    row_groups = k // 256 * 16  # k / 16, in a form from which the compiler can tell that rows are aligned

    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, row_groups, BLOCK_K // 16):
        groups, pairs = start + tl.arange(0, BLOCK_K // 16), 8 * start + tl.arange(0, BLOCK_K // 2)
        a = tl.load(a_ptr + a_rows * 8 * row_groups + pairs)
        b = tl.load(b_ptr + b_rows * 8 * row_groups + pairs)
        sfa = tl.load(sfa_ptr + a_rows * row_groups + groups).to(tl.float8e4nv, bitcast=True)
        sfb = tl.load(sfb_ptr + b_rows * row_groups + groups).to(tl.float8e4nv, bitcast=True)
        sums = tl.dot_scaled(a, sfa, "e2m1", b.T, sfb, "e2m1", sums)

    tl.store(c_ptr + rows[:, None] * n + cols, sums, mask=(rows[:, None] < m) & (cols < n))
    # END SOLUTION


def nvfp4_gemm_scaled(a, b, sfa, sfb, c):
    (m, n), k = c.shape, 2 * a.shape[1]
    grid = (triton.cdiv(m, BLOCK_M), triton.cdiv(n, BLOCK_N))
    nvfp4_gemm_scaled_kernel[grid](a, b, sfa, sfb, c, m, n, k, BLOCK_M, BLOCK_N, BLOCK_K)
