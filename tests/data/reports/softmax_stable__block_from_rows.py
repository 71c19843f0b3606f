import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, out_ptr, cols, BLOCK_SIZE: tl.constexpr):
    base = tl.program_id(0) * cols
    j = tl.arange(0, BLOCK_SIZE)
    logits = tl.load(x_ptr + base + j, mask=j < cols, other=-float("inf"))
    e = tl.exp(logits - tl.max(logits, axis=0))
    tl.store(out_ptr + base + j, e * (1.0 / tl.sum(e, axis=0)), mask=j < cols)


def softmax_stable(x, out):
    rows, cols = x.shape
    size = triton.next_power_of_2(rows)
    softmax_kernel[(rows,)](x, out, cols, BLOCK_SIZE=size, num_warps=8 if size >= 2048 else 4)
