"""A thread takes two words of each of 8 rows, and turns a nibble into a float in two instructions."""

import triton
import triton.language as tl


@triton.jit
def weight(words, NIBBLE: tl.constexpr):
    """One of the low four nibbles of each word, as a float.

    In the float `large`, the lowest bit of that nibble is worth 1. So with the nibble put there and its top bit
    flipped, it is large + 8 + weight. `lop3` does the `&` and the `^` at once, which the compiler would not.
    """
    large: tl.constexpr = 2.0 ** (23 - 4 * NIBBLE)
    mask = tl.full((1, 1), 0xF << 4 * NIBBLE, tl.int32)
    zero = tl.full((1, 1), large + 8, tl.float32)  # what a weight of 0 becomes
    and_xor: tl.constexpr = "lop3.b32 $0, $1, $2, $3, 0x6A;"
    return tl.inline_asm_elementwise(and_xor, "=r,r,r,r", [words, mask, zero], tl.float32, True, 1) - zero


@triton.jit
def quarters(row):
    """Deal a row out into four, like row[:, i::4]. A thread loads four neighbours, so no value leaves its thread."""
    even, odd = tl.split(tl.reshape(row, (1, row.shape[1] // 4, 2, 2)))
    first, third = tl.split(even)
    second, fourth = tl.split(odd)
    return first, second, third, fourth


@triton.jit
def gemv_int4_kernel(
    packed_ptr, scales_ptr, x_ptr, y_ptr, m, K: tl.constexpr, ROWS: tl.constexpr, THREADS: tl.constexpr
):
    first_row = tl.minimum(tl.program_id(0) * ROWS, m - ROWS).to(tl.int64)  # the last program steps back to fit
    words_ptr = packed_ptr.to(tl.pointer_type(tl.int32)) + first_row * (K // 8)
    scales_ptr += first_row * (K // 32)
    rows = tl.arange(0, ROWS)[:, None]
    sums = tl.zeros((ROWS, THREADS), dtype=tl.float32)
    for start in range(0, K, 16 * THREADS):  # a thread has 16 weights of each row, which is half a group
        # Promised an alignment of only two words, Triton gives each thread two. With four, a warp's loads of x would
        # be spread over twice as many cache lines.
        columns = start // 8 + tl.arange(0, 2 * THREADS)[None, :]
        offsets = tl.multiple_of(rows * (K // 8) + columns, [1, 2])
        words = tl.load(words_ptr + offsets, mask=columns < K // 8, eviction_policy="evict_first")
        words = tl.split(tl.reshape(words, (ROWS, THREADS, 2)))

        # Loaded as one flat block, each scale arrives in the thread that needs it.
        flat = tl.arange(0, ROWS * THREADS)
        groups = start // 32 + flat % THREADS // 2
        scale_ptrs = scales_ptr + flat // THREADS * (K // 32) + groups
        scales = tl.load(scale_ptrs, mask=groups < K // 32, other=0.0, eviction_policy="evict_first")

        fours = tl.arange(0, 4 * THREADS)[None, :]
        first_four = start + fours // 4 * 16 + fours % 4  # of each thread's elements of x
        dots = tl.zeros((ROWS, THREADS), dtype=tl.float32)
        for part in tl.static_range(4):  # four weights, which is half a word
            x = quarters(tl.load(x_ptr + first_four + 4 * part, mask=first_four < K, other=0.0))
            for nibble in tl.static_range(4):
                dots += weight(words[part // 2] >> 16 * (part % 2), nibble) * x[nibble]
        sums += tl.reshape(scales, (ROWS, THREADS)).to(tl.float32) * dots
    tl.store(y_ptr + first_row + rows, tl.sum(sums, axis=1, keep_dims=True))


def gemv_int4(packed, scales, x, y):
    m, k = y.numel(), x.numel()
    if k % 32:
        raise ValueError(f"K must be a multiple of 32, and it is {k}")
    rows = 8 if m >= 8 else 1
    warps = 4 if m > 4096 else 8  # at 64 registers a thread, an H100 holds about 4,096 warps at once
    grid = (triton.cdiv(m, rows),)
    gemv_int4_kernel[grid](packed, scales, x, y, m, k, ROWS=rows, THREADS=32 * warps, num_warps=warps, maxnreg=64)
