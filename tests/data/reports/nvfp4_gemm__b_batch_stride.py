import triton
import triton.language as tl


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
def operand(ptr, sf_ptr, lines, start, K: tl.constexpr):
    j = start + tl.arange(0, 64)[None, :]
    byte = tl.load(ptr + lines[:, None] * (K // 2) + j // 2).to(tl.int32)
    code = (byte >> (j % 2 * 4)) & 15
    return (fp4(code) * fp8(tl.load(sf_ptr + lines[:, None] * (K // 16) + j // 16))).to(tl.float16)


@triton.jit
def gemm_kernel(a, b, sfa, sfb, c, m, n, K: tl.constexpr):
    batch = tl.program_id(2)
    r = tl.program_id(0) * 64 + tl.arange(0, 64)
    q = tl.program_id(1) * 64 + tl.arange(0, 64)
    a_lines = batch * m + tl.minimum(r, m - 1)
    b_lines = batch * m + tl.minimum(q, n - 1)
    acc = tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 64):
        acc = tl.dot(operand(a, sfa, a_lines, start, K), operand(b, sfb, b_lines, start, K).T, acc)
    tl.store(c + (batch * m + r[:, None]) * n + q[None, :], acc, mask=(r[:, None] < m) & (q[None, :] < n))


def nvfp4_gemm(a, b, sfa, sfb, c):
    batches, m, n = c.shape
    k = 2 * a.shape[2]
    if k % 256:
        raise ValueError(f"K must be a multiple of 256, and it is {k}")
    gemm_kernel[(triton.cdiv(m, 64), triton.cdiv(n, 64), batches)](a, b, sfa, sfb, c, m, n, K=k, num_stages=2)
