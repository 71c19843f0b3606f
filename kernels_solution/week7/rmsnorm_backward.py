import triton
import triton.language as tl

from autograder import kernels


# BEGIN SOLUTION
# STUB: # YOUR KERNEL HERE
@triton.jit
def backward_kernel(x_ptr, weight_ptr, eps, dy_ptr, dx_ptr, dweight_ptr, rows, k, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    inside = cols < k
    weight = tl.load(weight_ptr + cols, mask=inside, other=0.0)
    dweight = tl.zeros((BLOCK,), dtype=tl.float32)  # of this program's rows
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        x = tl.load(x_ptr + row * k + cols, mask=inside, other=0.0)
        dy = tl.load(dy_ptr + row * k + cols, mask=inside, other=0.0)
        r = tl.rsqrt(tl.sum(x * x) / k + eps)
        n, dn = x * r, dy * weight
        tl.store(dx_ptr + row * k + cols, r * (dn - n * (tl.sum(dn * n) / k)), mask=inside)
        dweight += dy * n
    tl.atomic_add(dweight_ptr + cols, dweight, mask=inside, sem="relaxed")
    # END SOLUTION


def rmsnorm_backward(x, weight, eps, dy, dx, dweight):
    rows, k = x.shape
    # BEGIN SOLUTION
    block = max(triton.next_power_of_2(k), 128)
    programs, warps = min(rows, 2 * kernels.target.sm_count), min(max(block // 512, 1), 16)
    dweight.zero_()
    backward_kernel[(programs,)](x, weight, eps, dy, dx, dweight, rows, k, block, num_warps=warps)
    # END SOLUTION
