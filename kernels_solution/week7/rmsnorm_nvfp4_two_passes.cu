// The plain way: one pass for the sum of squares and another for the codes, with a division and a search for each.
#include <cuda_fp16.h>
#include <cuda_fp8.h>

constexpr int THREADS = 256;

__device__ unsigned e2m1_code(float value) {
    const float midpoints[7] = {0.25f, 0.75f, 1.25f, 1.75f, 2.5f, 3.5f, 5.0f};
    unsigned code = 0;
    for (int i = 0; i < 7; ++i) code += fabsf(value) > midpoints[i];
    return signbit(value) ? code | 8 : code;
}

__global__ void rmsnorm_nvfp4_kernel(const __half* x, const __half* weight, float eps, float global_scale,
                                     uint8_t* packed, __nv_fp8_e4m3* scales, int k) {
    __shared__ float sums[THREADS];
    int row = blockIdx.x, t = threadIdx.x;
    x += (size_t)row * k;
    float squares = 0;
    for (int i = t; i < k; i += THREADS) squares += __half2float(x[i]) * __half2float(x[i]);
    sums[t] = squares;
    __syncthreads();
    for (int stride = THREADS / 2; stride > 0; stride /= 2) {
        if (t < stride) sums[t] += sums[t + stride];
        __syncthreads();  // the next level reads what this one wrote
    }
    float rms = sqrtf(sums[0] / k + eps);

    for (int group = t; group < k / 16; group += THREADS) {
        float y[16], amax = 0;
        for (int j = 0; j < 16; ++j) {
            y[j] = __half2float(x[16 * group + j]) / rms * __half2float(weight[16 * group + j]);
            amax = fmaxf(amax, fabsf(y[j]));
        }
        __nv_fp8_e4m3 scale(fmaxf(amax / (6 * global_scale), 0.015625f));
        scales[512 * (row / 128 * (k / 64) + group / 4) + 16 * (row % 32) + 4 * (row % 128 / 32) + group % 4] = scale;
        float step = float(scale) * global_scale;
        uint8_t* bytes = packed + (size_t)row * (k / 2) + 8 * group;
        for (int j = 0; j < 8; ++j) bytes[j] = e2m1_code(y[2 * j] / step) | e2m1_code(y[2 * j + 1] / step) << 4;
    }
}
