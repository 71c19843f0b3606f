import triton
import triton.language as tl


@triton.jit
def brighten_kernel(pixels_ptr, gain, n, BLOCK_SIZE: tl.constexpr):
    mine = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)  # which pixels are mine?
    pixels = tl.load(pixels_ptr + mine, mask=mine < n)
    tl.store(pixels_ptr + mine, tl.minimum(gain * pixels, 1.0), mask=mine < n)


def brighten(pixels, gain):
    n = pixels.numel()
    brighten_kernel[(triton.cdiv(n, 1024),)](pixels, gain, n, BLOCK_SIZE=1024)
