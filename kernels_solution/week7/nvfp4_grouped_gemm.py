import torch
import triton
import triton.language as tl

from autograder import kernels


@triton.jit
def scale_offsets(row, column, k):
    """Where the blocked layout keeps a scale. Value j of a row has the one in column j // 16. Blocks broadcast."""
    return 512 * (row // 128 * (k // 64) + column // 4) + 16 * (row % 32) + 4 * (row % 128 // 32) + column % 4


# BEGIN SOLUTION
# STUB: # YOUR HELPERS AND KERNELS HERE
# Rung 2: the dual GEMM's best kernel, with one product. `a` is decoded beforehand, and the weights are on the left.
# The table has a row for each group, with these columns. END counts the tiles of this group and all before it.
A, B, SFA, SFB, C, M, N, K, END, DECODED, COLUMNS = map(tl.constexpr, range(11))
MOST_GROUPS = tl.constexpr(32)


@triton.jit
def pointer(entry_ptr, dtype: tl.constexpr):
    """Triton knows nothing of an address that it has loaded. Without the promise it would move single elements."""
    return tl.multiple_of(tl.load(entry_ptr).to(tl.pointer_type(dtype)), 16)


@triton.jit
def sizes(group_ptr):
    m, n, k = tl.load(group_ptr + M), tl.load(group_ptr + N), tl.load(group_ptr + K)
    return m.to(tl.int32), n.to(tl.int32), tl.multiple_of(k.to(tl.int32), 256)


@triton.jit
def find_tile(table_ptr, groups, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    """This program's row of the table, and the first row and column of its tile of that group's c."""
    # STEP: rung 1's search, and its way from a tile's number to its place.
    each = tl.arange(0, MOST_GROUPS)
    ends = tl.load(table_ptr + each * COLUMNS + END, mask=each < groups, other=tl.num_programs(0))
    group_ptr = table_ptr + COLUMNS * tl.sum((ends <= tl.program_id(0)).to(tl.int32))
    tile = tl.load(group_ptr + END).to(tl.int32) - 1 - tl.program_id(0)  # counted back from the group's last
    down = tl.cdiv(sizes(group_ptr)[0], BLOCK_M)  # tiles that share their weights are neighbours, and meet in L2
    return group_ptr, tile % down * BLOCK_M, tile // down * BLOCK_N
    # END STEP


# STEP: your best decoder from day 17, and its helpers.
@triton.jit
def e4m3(codes):
    """2^7 times the scales: the most that keeps 448 finite in FP16."""
    return (codes.to(tl.uint16) << 7).to(tl.float16, bitcast=True) * 32768.0


@triton.jit
def decode(packed, scales):
    """2^-7 times the even and the odd values of a block of bytes, exact in FP16. $4 holds four bytes at once."""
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


@triton.jit
def for_each_byte(scales):
    """Repeat each scale for the 8 bytes of its 16 values."""
    rows: tl.constexpr = scales.shape[0]
    columns: tl.constexpr = scales.shape[1]
    return scales[:, :, None].broadcast_to(rows, columns, 8).reshape(rows, columns * 8)
    # END STEP


@triton.jit
def decode_kernel(table_ptr, ROWS: tl.constexpr, BLOCK_K: tl.constexpr):
    """Decode BLOCK_K values of some rows of one group's `a`. The even ones are stored first, then the odd ones."""
    group_ptr, step = table_ptr + COLUMNS * tl.program_id(2), tl.program_id(1)
    m, _, k = sizes(group_ptr)
    # STEP: load this program's codes and scales, and store their values at the group's DECODED.
    rows, pairs = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK_K // 2)[None, :]
    inside, at = (rows < m) & (step * BLOCK_K < k), step * (BLOCK_K // 2) + pairs
    packed = tl.load(pointer(group_ptr + A, tl.uint8) + rows * (k // 2) + at, mask=inside)
    scales = tl.load(pointer(group_ptr + SFA, tl.uint8) + scale_offsets(rows, at // 8, k), mask=inside)
    even, odd = decode(packed, e4m3(scales))
    even_ptrs = pointer(group_ptr + DECODED, tl.float16) + rows * k + step * BLOCK_K + pairs
    tl.store(even_ptrs, even, mask=inside)
    tl.store(even_ptrs + BLOCK_K // 2, odd, mask=inside)
    # END STEP


@triton.jit
def store_tile(group_ptr, rows, cols, values):
    m, n, _ = sizes(group_ptr)
    c_ptr = pointer(group_ptr + C, tl.float16)
    if n % 8 == 0:  # every row of c then starts at a multiple of 16 bytes, and n // 8 * 8 tells Triton so
        tl.store(c_ptr + rows * (n // 8 * 8) + cols, values, mask=(rows < m) & (cols < n // 8 * 8))
    else:
        tl.store(c_ptr + rows * n + cols, values, mask=(rows < m) & (cols < n))


@triton.jit
def multiply(group_ptr, first_row, first_col, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    """Compute a tile of c, transposed, and store it."""
    m, n, k = sizes(group_ptr)
    rows, cols = first_row + tl.arange(0, BLOCK_M)[None, :], first_col + tl.arange(0, BLOCK_N)[:, None]
    sums = tl.zeros((BLOCK_N, BLOCK_M), dtype=tl.float32)
    tl.assume(k // BLOCK_K > 0)
    # STEP: the loop of day 17's rung 4, with one matrix of weights. Then give `store_tile` the values in FP16.
    pairs, b_rows = tl.arange(0, BLOCK_K // 2), tl.minimum(cols, n - 1)  # rows beyond an edge repeat the last
    a_ptrs = pointer(group_ptr + DECODED, tl.float16) + tl.minimum(rows, m - 1) * k + pairs[:, None]
    b_ptrs = pointer(group_ptr + B, tl.uint8) + b_rows * (k // 2) + pairs[None, :]
    sfb_ptrs = pointer(group_ptr + SFB, tl.uint8) + scale_offsets(b_rows, tl.arange(0, BLOCK_K // 16)[None, :], k)
    for step in range(k // BLOCK_K):
        scales = e4m3(tl.load(sfb_ptrs + step * scale_offsets(0, BLOCK_K // 16, k)))
        b_even, b_odd = decode(tl.load(b_ptrs + step * (BLOCK_K // 2)), for_each_byte(scales))
        sums = tl.dot(b_even, tl.load(a_ptrs + step * BLOCK_K), sums)
        sums = tl.dot(b_odd, tl.load(a_ptrs + step * BLOCK_K + BLOCK_K // 2), sums)
    store_tile(group_ptr, rows, cols, (sums * 16384.0).to(tl.float16))  # both operands were 2^7 too small
    # END STEP


@triton.jit(do_not_specialize=["groups"])
def grouped_kernel(table_ptr, groups, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    group_ptr, first_row, first_col = find_tile(table_ptr, groups, BLOCK_M, BLOCK_N)
    if sizes(group_ptr)[0] - first_row <= BLOCK_M // 2:  # the rows that are left fit in half a tile
        multiply(group_ptr, first_row, first_col, BLOCK_M // 2, BLOCK_N, BLOCK_K)
    else:
        multiply(group_ptr, first_row, first_col, BLOCK_M, BLOCK_N, BLOCK_K)


# STEP:
@triton.jit
def load_packed(codes_ptr, scales_ptr, rows, step, k, BLOCK_K: tl.constexpr):
    codes = tl.load(codes_ptr + rows * (k // 2) + step * (BLOCK_K // 2) + tl.arange(0, BLOCK_K // 2)[None, :])
    scales = tl.load(scales_ptr + scale_offsets(rows, step * (BLOCK_K // 16) + tl.arange(0, BLOCK_K // 16)[None, :], k))
    return codes, scales.to(tl.float8e4nv, bitcast=True)


# Blackwell's tensor cores take the codes and scales as they are. This form has run only on the simulator.
@triton.jit(do_not_specialize=["groups"])
def fp4_kernel(table_ptr, groups, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    group_ptr, first_row, first_col = find_tile(table_ptr, groups, BLOCK_M, BLOCK_N)
    m, n, k = sizes(group_ptr)
    rows, cols = first_row + tl.arange(0, BLOCK_M), first_col + tl.arange(0, BLOCK_N)
    a_ptr, sfa_ptr = pointer(group_ptr + A, tl.uint8), pointer(group_ptr + SFA, tl.uint8)
    b_ptr, sfb_ptr = pointer(group_ptr + B, tl.uint8), pointer(group_ptr + SFB, tl.uint8)
    sums = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for step in range(k // BLOCK_K):
        a, sfa = load_packed(a_ptr, sfa_ptr, tl.minimum(rows, m - 1)[:, None], step, k, BLOCK_K)
        b, sfb = load_packed(b_ptr, sfb_ptr, tl.minimum(cols, n - 1)[:, None], step, k, BLOCK_K)
        sums = tl.dot_scaled(a, sfa, "e2m1", b.T, sfb, "e2m1", sums)
    store_tile(group_ptr, rows[:, None], cols[None, :], sums.to(tl.float16))
    # END STEP


def make_table(a, b, sfa, sfb, c, decoded, block_m, block_n):
    """Return the table on the GPU, and the number of tiles."""
    rows, tiles = [], 0
    # STEP: rung 1's rows, each with the address of its group's `decoded` at the end.
    for *tensors, scratch in zip(a, b, sfa, sfb, c, decoded, strict=True):
        (m, n), k = tensors[C].shape, 2 * tensors[A].shape[1]
        tiles += triton.cdiv(m, block_m) * triton.cdiv(n, block_n)
        rows.append([*(tensor.data_ptr() for tensor in tensors), m, n, k, tiles, scratch.data_ptr()])
    # END STEP
    return torch.tensor(rows, dtype=torch.int64, device=c[0].device), tiles
    # END SOLUTION


def nvfp4_grouped_gemm(a, b, sfa, sfb, c):
    # BEGIN SOLUTION
    block_m = block_n = 128
    # STEP:
    if kernels.target.arch in (100, 120):
        table, tiles = make_table(a, b, sfa, sfb, c, a, block_m, block_n)  # nothing is decoded
        fp4_kernel[(tiles,)](table, len(a), block_m, block_n, 256, num_stages=3 if kernels.target.arch == 100 else 2)
        return
    # END STEP
    block_k, stages = 128, 4 if kernels.target.shared_limit >= 160 * 1024 else 3
    decoded = [torch.empty((len(x), 2 * x.shape[1]), dtype=torch.float16, device=x.device) for x in a]
    table, tiles = make_table(a, b, sfa, sfb, c, decoded, block_m, block_n)
    m, k = (max(x.shape[axis] for x in decoded) for axis in (0, 1))
    decode_kernel[(triton.cdiv(m, 16), k // block_k, len(a))](table, 16, block_k)
    grouped_kernel[(tiles,)](table, len(a), block_m, block_n, block_k, num_warps=8, num_stages=stages)
    # END SOLUTION
