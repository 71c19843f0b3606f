import torch
import triton
import triton.language as tl

# The table has a row for each group, with these columns. END counts the tiles of this group and all before it.
A, B, SFA, SFB, C, M, N, K, END, COLUMNS = map(tl.constexpr, range(10))
MOST_GROUPS = tl.constexpr(32)


@triton.jit
def scale_offsets(row, column, k):
    """Where the blocked layout keeps a scale. Value j of a row has the one in column j // 16. Blocks broadcast."""
    return 512 * (row // 128 * (k // 64) + column // 4) + 16 * (row % 32) + 4 * (row % 128 // 32) + column % 4


@triton.jit
def pointer(entry_ptr, dtype: tl.constexpr):
    return tl.multiple_of(tl.load(entry_ptr).to(tl.pointer_type(dtype)), 16)


@triton.jit
def load_tile(packed_ptr, scales_ptr, rows, row_count, step, k, BLOCK_K: tl.constexpr):
    """The even and the odd values of this step's tile, in FP16. `rows` is a column of row numbers."""
    # STEP: day 17's helper, with no batch, and with blocked scales. Load each scale once, as in its rung 2.
    rows = tl.minimum(rows, row_count - 1)  # rows beyond the edge repeat the last
    packed = tl.load(packed_ptr + rows * (k // 2) + step * (BLOCK_K // 2) + tl.arange(0, BLOCK_K // 2)[None, :])
    scales = tl.load(scales_ptr + scale_offsets(rows, step * (BLOCK_K // 16) + tl.arange(0, BLOCK_K // 16)[None, :], k))
    scales = (scales.to(tl.uint16) << 7).to(tl.float16, bitcast=True) * 256.0
    scales = scales[:, :, None].broadcast_to(rows.shape[0], BLOCK_K // 16, 8).reshape(rows.shape[0], BLOCK_K // 2)
    return e2m1(packed & 0xF) * scales, e2m1(packed >> 4) * scales


@triton.jit
def e2m1(codes):
    bits = codes.to(tl.uint16)
    return (((bits & 8) << 12) | ((bits & 7) << 9)).to(tl.float16, bitcast=True) * 16384.0
    # END STEP


@triton.jit(do_not_specialize=["groups"])
def grouped_kernel(table_ptr, groups, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    # STEP: find this program's row of the table, and load its group's sizes and pointers.
    each = tl.arange(0, MOST_GROUPS)
    ends = tl.load(table_ptr + each * COLUMNS + END, mask=each < groups, other=tl.num_programs(0))
    group_ptr = table_ptr + COLUMNS * tl.sum((ends <= tl.program_id(0)).to(tl.int32))
    m, n = tl.load(group_ptr + M).to(tl.int32), tl.load(group_ptr + N).to(tl.int32)
    k = tl.multiple_of(tl.load(group_ptr + K).to(tl.int32), 256)
    a_ptr, b_ptr = pointer(group_ptr + A, tl.uint8), pointer(group_ptr + B, tl.uint8)
    sfa_ptr, sfb_ptr = pointer(group_ptr + SFA, tl.uint8), pointer(group_ptr + SFB, tl.uint8)
    # END STEP

    # STEP: work out which rows and columns of that group's c are this program's.
    tile = tl.load(group_ptr + END).to(tl.int32) - 1 - tl.program_id(0)  # counted back from the group's last
    down = tl.cdiv(m, BLOCK_M)
    rows, cols = tile % down * BLOCK_M + tl.arange(0, BLOCK_M), tile // down * BLOCK_N + tl.arange(0, BLOCK_N)
    # END STEP

    # STEP: multiply and store, as in your nvfp4_gemm.
    total = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for step in range(k // BLOCK_K):
        a_even, a_odd = load_tile(a_ptr, sfa_ptr, rows[:, None], m, step, k, BLOCK_K)
        b_even, b_odd = load_tile(b_ptr, sfb_ptr, cols[:, None], n, step, k, BLOCK_K)
        total = tl.dot(a_even, b_even.T, total)
        total = tl.dot(a_odd, b_odd.T, total)
    inside = (rows[:, None] < m) & (cols[None, :] < n)
    tl.store(pointer(group_ptr + C, tl.float16) + rows[:, None] * n + cols[None, :], total, mask=inside)
    # END STEP


def nvfp4_grouped_gemm(a, b, sfa, sfb, c):
    block_m, block_n, block_k = 64, 64, 64
    rows, tiles = [], 0
    # STEP: append a row for each group, and count the tiles.
    for tensors in zip(a, b, sfa, sfb, c, strict=True):
        (m, n), k = tensors[C].shape, 2 * tensors[A].shape[1]
        tiles += triton.cdiv(m, block_m) * triton.cdiv(n, block_n)
        rows.append([*(tensor.data_ptr() for tensor in tensors), m, n, k, tiles])
    # END STEP
    table = torch.tensor(rows, dtype=torch.int64, device=c[0].device)
    grouped_kernel[(tiles,)](table, len(rows), block_m, block_n, block_k)
