// NVFP4 to FP16, for a library's GEMM. Every thread stores 16 bytes, so it runs at memory speed.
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
