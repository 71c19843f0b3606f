#include <cuda_fp16.h>
#include <cuda_fp8.h>

// Eight halves that move as one.
struct alignas(16) Half8 {
    __half values[8];
};

// Where the blocked layout keeps the scale of a row's group of 16.
__device__ int scale_offset(int row, int group, int k) {
    return 512 * (row / 128 * (k / 64) + group / 4) + 16 * (row % 32) + 4 * (row % 128 / 32) + group % 4;
}

// BEGIN SOLUTION
// STUB: // YOUR DEVICE FUNCTIONS HERE
__device__ float warp_sum(float value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(0xffffffff, value, distance);
    return value;
}

// Every thread gets the total. The block has whole warps.
__device__ float block_sum(float value) {
    __shared__ float sums[32];
    int lane = threadIdx.x % 32;
    value = warp_sum(value);
    if (lane == 0) sums[threadIdx.x / 32] = value;
    __syncthreads();  // each warp reads the sums of all the others
    return warp_sum(lane < blockDim.x / 32 ? sums[lane] : 0.0f);
}

// Shifts a word up by 4 bits, and puts the E2M1 code of value * factor below. The factor is positive.
__device__ unsigned with_code(unsigned word, float value, float factor) {
    float size = fabsf(value) * factor;
    unsigned magnitude = __float2int_rn(fminf(fminf(2 * size, size + 2), fminf(size / 2 + 4, 7)));
    // One instruction shifts the word up by a bit, and brings in the float's top bit, which is its sign.
    return 8 * __funnelshift_l(__float_as_uint(value), word, 1) + magnitude;
}
// END SOLUTION

__global__ void rmsnorm_nvfp4_kernel(const __half* x, const __half* weight, float eps, float global_scale,
                                     uint8_t* packed, __nv_fp8_e4m3* scales, int k) {
    // BEGIN SOLUTION
    int row = blockIdx.x, group = threadIdx.x;
    bool inside = group < k / 16;
    float y[16], squares = 0, amax = 0;  // y is x times the weight: r is not known yet
    if (inside) {
        #pragma unroll
        for (int half = 0; half < 2; ++half) {
            Half8 xs = reinterpret_cast<const Half8*>(x + (size_t)row * k)[2 * group + half];
            Half8 weights = reinterpret_cast<const Half8*>(weight)[2 * group + half];
            #pragma unroll
            for (int j = 0; j < 8; ++j) {
                float value = __half2float(xs.values[j]);
                squares += value * value;
                y[8 * half + j] = value * __half2float(weights.values[j]);
                amax = fmaxf(amax, fabsf(y[8 * half + j]));
            }
        }
    }
    // __fdividef takes two instructions, and may be off in the last two bits.
    float factor = __fdividef(rsqrtf(__fdividef(block_sum(squares), k) + eps), global_scale);
    if (!inside) return;

    __nv_fp8_e4m3 scale(fmaxf(amax * factor * (1.0f / 6), 0.015625f));  // the conversion saturates at 448
    scales[scale_offset(row, group, k)] = scale;
    factor = __fdividef(factor, float(scale));
    unsigned words[2] = {0, 0};
    #pragma unroll
    for (int j = 15; j >= 0; --j) words[j / 8] = with_code(words[j / 8], y[j], factor);  // the first ends lowest
    reinterpret_cast<uint2*>(packed + (size_t)row * (k / 2))[group] = make_uint2(words[0], words[1]);
    // END SOLUTION
}
