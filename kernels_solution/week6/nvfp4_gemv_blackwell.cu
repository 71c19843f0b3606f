#include <cuda_fp16.h>
#include <cuda_fp8.h>

constexpr int WARPS = 4;  // in a block, each with a row

// Every lane gets the total.
__device__ float warp_sum(float value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(0xffffffff, value, distance);
    return value;
}

// BEGIN SOLUTION
// STUB: // YOUR DEVICE FUNCTIONS HERE
// The 8 codes of a word, as four pairs of halves.
__device__ void widen(unsigned word, __half2* pairs) {
    unsigned* bits = reinterpret_cast<unsigned*>(pairs);
    asm("{ .reg .b8 b0, b1, b2, b3; mov.b32 {b0, b1, b2, b3}, %4;"
        "cvt.rn.f16x2.e2m1x2 %0, b0; cvt.rn.f16x2.e2m1x2 %1, b1;"
        "cvt.rn.f16x2.e2m1x2 %2, b2; cvt.rn.f16x2.e2m1x2 %3, b3; }"
        : "=r"(bits[0]), "=r"(bits[1]), "=r"(bits[2]), "=r"(bits[3]) : "r"(word));
}

// The dot product of 16 codes with 16 others. Each half adds 8 products: a multiple of 1/4 up to 288, so it is exact.
__device__ float group_dot(unsigned a_low, unsigned a_high, unsigned b_low, unsigned b_high) {
    __half2 x[8], y[8], sums = __float2half2_rn(0.0f);
    widen(a_low, x);
    widen(a_high, x + 4);
    widen(b_low, y);
    widen(b_high, y + 4);
    for (int i = 0; i < 8; ++i) sums = __hfma2(x[i], y[i], sums);
    return __low2float(sums) + __high2float(sums);
}
// END SOLUTION

// A chunk is 16 bytes of codes, which are two groups, so it goes with one pair of scales. A row has k / 32 of each.
__global__ void nvfp4_gemv_blackwell_kernel(const uint4* a, const uint4* b, const __nv_fp8x2_e4m3* sfa,
                                            const __nv_fp8x2_e4m3* sfb, __half* c, int m, int k) {
    int row = blockIdx.x * WARPS + threadIdx.x / 32, lane = threadIdx.x % 32, batch = blockIdx.y, chunks = k / 32;
    if (row >= m) return;  // a whole warp leaves together
    size_t a_start = (size_t(batch) * m + row) * chunks, b_start = size_t(batch) * chunks;

    float sum = 0;
    // BEGIN SOLUTION
    for (int chunk = lane; chunk < chunks; chunk += 32) {
        uint4 x = __ldcs(a + a_start + chunk), y = b[b_start + chunk];  // a is read once, so it is not worth caching
        float2 x_scales = float2(sfa[a_start + chunk]), y_scales = float2(sfb[b_start + chunk]);
        sum += x_scales.x * y_scales.x * group_dot(x.x, x.y, y.x, y.y);
        sum += x_scales.y * y_scales.y * group_dot(x.z, x.w, y.z, y.w);
    }
    // END SOLUTION
    sum = warp_sum(sum);
    if (lane == 0) c[size_t(batch) * m + row] = __float2half(sum);
}
