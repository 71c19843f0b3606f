// What a library needs after an FP16 GEMM. Every thread stores 16 bytes, so it runs at memory speed.
#include <cuda_fp16.h>

// A row of `both` holds `width` pieces of the first product, then as many of the second.
extern "C" __global__ void gate(const uint4* both, uint4* out, int width, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    int at = i / width * 2 * width + i % width;
    uint4 first = both[at], second = both[at + width];
    __half *x = (__half*)&first, *y = (__half*)&second;
    for (int j = 0; j < 8; ++j) x[j] = __fdividef(float(x[j]), 1.0f + __expf(-float(x[j]))) * float(y[j]);
    out[i] = first;
}
