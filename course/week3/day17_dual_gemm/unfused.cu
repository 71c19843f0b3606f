// What a library needs on either side of an FP16 GEMM. Every thread stores 16 bytes, so both run at memory speed.
#include <cuda_fp16.h>

extern "C" __global__ void widen(const unsigned* words, const unsigned char* scales, const __half* scale_values,
                                 uint4* out, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    unsigned word = words[i];
    __half2 scale = __half2half2(scale_values[scales[i / 2]]);
    __half2 pairs[4];
    for (int j = 0; j < 4; ++j) {
        unsigned byte = word >> 8 * j;
        unsigned bits = (byte & 8) << 12 | (byte & 7) << 9 | (byte & 0x80) << 24 | (byte & 0x70) << 21;
        pairs[j] = __hmul2(__hmul2(*(__half2*)&bits, __float2half2_rn(16384.0f)), scale);
    }
    out[i] = *(uint4*)pairs;
}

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
