#include <cuda_fp16.h>
#include <cuda_fp8.h>

__device__ float e2m1(unsigned code) {
    int e = (code >> 1) & 3, f = code & 1;
    float size = e == 0 ? 0.5f * f : (2 + f) * 0.25f * (1 << e);
    return (code & 8) ? -size : size;
}

// Each batch has m rows of k values. k counts values, not bytes.
__global__ void nvfp4_gemv_naive_kernel(const uint8_t* a, const uint8_t* b, const __nv_fp8_e4m3* sfa,
                                        const __nv_fp8_e4m3* sfb, __half* c, int m, int k) {
    int row = blockIdx.x * blockDim.x + threadIdx.x, l = blockIdx.y;
    if (row >= m) return;
    size_t line = (size_t)l * m + row;
    int groups = k / 16;
    float total = 0.0f, part = 0.0f;
    for (int g = 0; g < groups; ++g) {
        for (int j = 0; j < 8; ++j) {
            unsigned p = a[(line * groups + g) * 8 + j], q = b[(l * groups + g) * 8 + j];
            part += e2m1(p & 15) * e2m1(q & 15) + e2m1(p >> 4) * e2m1(q >> 4);
        }
        total += part * float(sfa[line * groups + g]) * float(sfb[l * groups + g]);
    }
    c[line] = __float2half(total);
}
