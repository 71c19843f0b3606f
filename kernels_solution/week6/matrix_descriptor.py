def matrix_descriptor(tile, swizzle, row, step):
    # BEGIN SOLUTION
    start = tile + row * swizzle + 2 * step  # as if there were no swizzle: the hardware applies that itself
    stride = 8 * swizzle
    mode = {128: 1, 64: 2, 32: 3}[swizzle]
    return (start & 0x3FFFF) >> 4 | 1 << 16 | stride >> 4 << 32 | mode << 62
    # END SOLUTION
