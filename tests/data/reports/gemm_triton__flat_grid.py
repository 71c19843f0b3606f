import triton
import triton.language as tl


@triton.jit
def product(a, b, c, m, n, k, SIDE: tl.constexpr):
    pid = tl.program_id(0)
    per_row = tl.cdiv(m, SIDE)
    i = pid // per_row * SIDE + tl.arange(0, SIDE)
    j = pid % per_row * SIDE + tl.arange(0, SIDE)
    acc = tl.zeros((SIDE, SIDE), tl.float32)
    for k0 in range(0, k, SIDE):
        s = k0 + tl.arange(0, SIDE)
        u = tl.load(a + i[:, None] * k + s[None, :], mask=(i[:, None] < m) & (s[None, :] < k), other=0.0)
        v = tl.load(b + s[:, None] * n + j[None, :], mask=(s[:, None] < k) & (j[None, :] < n), other=0.0)
        acc += tl.dot(u, v, input_precision="ieee")
    tl.store(c + i[:, None] * n + j[None, :], acc, mask=(i[:, None] < m) & (j[None, :] < n))


def gemm_triton(a, b, c):
    m, k = a.shape
    n = b.shape[1]
    product[(triton.cdiv(m, 32) * triton.cdiv(n, 32),)](a, b, c, m, n, k, SIDE=32)
