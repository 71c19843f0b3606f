// Beyond the reference: compiled for one shape, with one chunk of each row to a thread, and little left to do once the
// last chunk has arrived.
#include <cuda_fp16.h>
#include <cuda_fp8.h>

constexpr int ROWS = 2;  // for each block. More would save instructions, but each block would end later.

// Where a scale lies in one batch of sfa. A group is the 16 values that share a scale, so a row has k / 16.
template <bool BLOCKED>
__device__ int scale_offset(int row, int group, int k) {
    if (!BLOCKED) return row * (k / 16) + group;
    return (row / 128 * (k / 64) + group / 4) * 512 + row % 32 * 16 + row % 128 / 32 * 4 + group % 4;
}

constexpr unsigned SIGNS = 0x88888888;  // of the eight codes in a word
constexpr float DOT_UNIT = 0.25f;       // what a 1 from group_dot is worth, since both of its operands are doubled

// Twice the values of the four codes in the low 16 bits, a byte each. prmt gives 0 for a code with its sign bit set.
__device__ int positives(unsigned codes) {
    // threadIdx.z is 0. The compiler cannot know, so it keeps the word in a register, and does not remake it each time.
    int bytes, low = 0x03020100 + threadIdx.z;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(0x0c080604), "r"(codes));
    return bytes;
}

// `sum`, plus the products of the positive ones among a's eight codes with the magnitudes of b's.
__device__ int add_positives(int sum, unsigned a, unsigned b) {
    sum = __dp4a(positives(a), positives(b & ~SIGNS), sum);
    return __dp4a(positives(a >> 16), positives((b & ~SIGNS) >> 16), sum);
}

// The exact dot product of 16 codes with 16. With b's signs moved onto a, b needs only magnitudes, and the compiler
// looks those up once for all the rows.
__device__ float group_dot(uint2 a, uint2 b) {
    int plus = add_positives(add_positives(0, a.x ^ (b.x & SIGNS), b.x), a.y ^ (b.y & SIGNS), b.y);
    int minus = add_positives(add_positives(0, a.x ^ (~b.x & SIGNS), b.x), a.y ^ (~b.y & SIGNS), b.y);
    return plus - minus;
}

// Lane l gets the warp's total for row l % ROWS. In each step a lane keeps half of its rows, and hands its partner
// the other half. So 2 rows take 5 shuffles, where summing each by itself takes 10.
__device__ float warp_sums_by_lane(float (&sums)[ROWS]) {
    #pragma unroll
    for (int half = ROWS / 2; half > 0; half /= 2) {
        bool upper = threadIdx.x & half;
        #pragma unroll
        for (int r = 0; r < half; ++r) {
            float kept = upper ? sums[r + half] : sums[r], handed = upper ? sums[r] : sums[r + half];
            sums[r] = kept + __shfl_xor_sync(0xffffffff, handed, half);
        }
    }
    #pragma unroll
    for (int distance = ROWS; distance < 32; distance *= 2) sums[0] += __shfl_xor_sync(0xffffffff, sums[0], distance);
    return sums[0];
}

// Like __ldcs. A warp's scales are only 64 bytes, so the L2 is told to fetch its neighbour's with them.
__device__ uint16_t load_scales(const uint16_t* pair) {
    uint16_t bytes;
    asm("ld.global.cs.L2::128B.u16 %0, [%1];" : "=h"(bytes) : "l"(pair));
    return bytes;
}

__device__ float2 two_scales(uint16_t bytes) { return __half22float2(__nv_cvt_fp8x2_to_halfraw2(bytes, __NV_E4M3)); }

// With M and K known, the loop and the bounds checks vanish, and each address is one pointer plus a constant.
template <int M, int K, int WARPS, bool BLOCKED>
__global__ void __launch_bounds__(32 * WARPS, WARPS > 1 ? 48 / WARPS : 32)  // room for 48 warps on an SM
nvfp4_gemv_kernel(const uint4* __restrict__ a, const uint4* __restrict__ b, const uint16_t* __restrict__ sfa,
                  const uint16_t* __restrict__ sfb, __half* c) {
    constexpr int THREADS = 32 * WARPS, CHUNKS = K / 32;  // a chunk is 16 bytes: 32 values, with a pair of scales
    int first_row = blockIdx.x * ROWS, batch = blockIdx.y;
    size_t a_at = size_t(batch * M + first_row) * CHUNKS + threadIdx.x, b_at = batch * CHUNKS + threadIdx.x;
    a += a_at, b += b_at, sfb += b_at;
    sfa += BLOCKED ? scale_offset<true>(batch * ((M + 127) / 128 * 128) + first_row, 2 * threadIdx.x, K) / 2 : a_at;

    float sums[ROWS] = {};
    for (int first = 0; first < CHUNKS; first += THREADS) {  // one turn, up to K = 16,384
        if (CHUNKS % THREADS != 0 && first + threadIdx.x >= CHUNKS) break;
        uint4 a_codes[ROWS];
        uint16_t a_scale_bytes[ROWS];
        #pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            int row = M % ROWS == 0 || first_row + r < M ? r : 0;  // past the end, redo a row and drop the result
            a_codes[r] = __ldcs(a + row * CHUNKS + first);
            a_scale_bytes[r] = load_scales(sfa + scale_offset<BLOCKED>(row, 2 * first, K) / 2);
        }
        uint4 b_codes = b[first];
        float2 b_scales = two_scales(sfb[first]);
        #pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            float2 a_scales = two_scales(a_scale_bytes[r]);
            sums[r] += a_scales.x * b_scales.x * group_dot({a_codes[r].x, a_codes[r].y}, {b_codes.x, b_codes.y});
            sums[r] += a_scales.y * b_scales.y * group_dot({a_codes[r].z, a_codes[r].w}, {b_codes.z, b_codes.w});
        }
    }

    float total = warp_sums_by_lane(sums);
    __shared__ float warp_sums[WARPS][ROWS];
    if (threadIdx.x % 32 < ROWS) warp_sums[threadIdx.x / 32][threadIdx.x % 32] = total;
    __syncthreads();  // thread r is about to read every warp's sum for row r
    if (threadIdx.x < ROWS && first_row + threadIdx.x < M) {
        #pragma unroll
        for (int warp = 1; warp < WARPS; ++warp) total += warp_sums[warp][threadIdx.x];
        c[batch * M + first_row + threadIdx.x] = __float2half(DOT_UNIT * total);
    }
}
