"""The corpus's Triton kernels. triton.toml gives their arguments."""

import triton
import triton.language as tl


@triton.jit
def leaky_relu(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i, mask=i < n)
    tl.store(out + i, tl.where(value > 0, value, 0.01 * value), mask=i < n)


@triton.jit
def running_sum(x, out, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.cumsum(tl.load(x + i), 0))


@triton.jit
def row_argmax(x, out, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(out + row, tl.argmax(tl.load(x + row * n + i, mask=i < n, other=-float("inf")), 0))


@triton.jit
def random_dropout(x, out, seed, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.where(tl.rand(seed, i) < 0.5, 2 * tl.load(x + i), 0))


@triton.jit
def bucket_counts(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out + tl.load(x + i, mask=i < n, other=0) // 100, 1, mask=i < n)


@triton.jit
def softplus(x, out, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.log(1 + tl.exp(tl.load(x + i))))


@triton.jit
def integer_product(a, b, out, N: tl.constexpr):
    tile = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(out + tile, tl.dot(tl.load(a + tile), tl.load(b + tile), out_dtype=tl.int32))


@triton.jit
def descriptor_transpose(x, out, rows, columns, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [rows, columns], [columns, 1], [ROWS, COLUMNS])
    target = tl.make_tensor_descriptor(out, [columns, rows], [rows, 1], [COLUMNS, ROWS])
    top, left = tl.program_id(0) * ROWS, tl.program_id(1) * COLUMNS
    target.store([left, top], source.load([top, left]).T)


@triton.jit
def descriptor_transpose_narrow(x, out, rows, columns, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    descriptor_transpose(x, out, rows, columns, ROWS, COLUMNS)


@triton.jit
def descriptor_pipeline(x, out, steps):
    source = tl.make_tensor_descriptor(x, [2, 2, 16 * steps, 32], [1024 * steps, 512 * steps, 32, 1], [1, 2, 16, 32])
    total = tl.zeros([1, 2, 16, 32], tl.int32)
    for step in tl.range(steps, num_stages=3):
        total += source.load([tl.program_id(0), 0, 16 * step, 0])
    tl.make_tensor_descriptor(out, [1, 16, 32], [512, 32, 1], [1, 16, 32]).atomic_add([0, 0, 0], tl.sum(total, axis=1))


@triton.jit
def vector_atomics(x, floats, halves):
    i = tl.arange(0, 1024)
    values = tl.load(x + 1024 * tl.program_id(0) + i)
    tl.atomic_add(floats + i, values.to(tl.float32), sem="relaxed")
    tl.atomic_add(halves + i, values.to(tl.float16), sem="relaxed")
