import triton
import triton.language as tl


# A program for each row, and so an atomic for each element.
@triton.jit
def backward_kernel(x_ptr, weight_ptr, eps, dy_ptr, dx_ptr, dweight_ptr, k, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    inside, offsets = cols < k, tl.program_id(0) * k + cols
    x, dy = tl.load(x_ptr + offsets, mask=inside, other=0.0), tl.load(dy_ptr + offsets, mask=inside, other=0.0)
    r = tl.rsqrt(tl.sum(x * x) / k + eps)
    n, dn = x * r, dy * tl.load(weight_ptr + cols, mask=inside, other=0.0)
    tl.store(dx_ptr + offsets, r * (dn - n * (tl.sum(dn * n) / k)), mask=inside)
    tl.atomic_add(dweight_ptr + cols, dy * n, mask=inside)


def rmsnorm_backward(x, weight, eps, dy, dx, dweight):
    rows, k = x.shape
    dweight.zero_()
    backward_kernel[(rows,)](x, weight, eps, dy, dx, dweight, k, max(triton.next_power_of_2(k), 1024), num_warps=8)
