#include <blackwell.cuh>

constexpr int BLOCK_M = 128, BLOCK_N = 256, BLOCK_K = 64, STAGES = 4;
constexpr int PRODUCER = 128, MULTIPLIER = 160;  // one thread each, of warps 4 and 5

struct Stage {
    __half a[BLOCK_M][BLOCK_K], b[BLOCK_N][BLOCK_K];  // with the 128-byte swizzle
};

// Rounds 8 sums to FP16, and stores them together. The address must be a multiple of 16 bytes.
__device__ void store_halves(__half* to, const float (&x)[8]) {
    __align__(16) __half2 pairs[4];
    for (int i = 0; i < 4; ++i) pairs[i] = __floats2half2_rn(x[2 * i], x[2 * i + 1]);
    *reinterpret_cast<uint4*>(to) = *reinterpret_cast<uint4*>(pairs);
}

// c = a b^T, where a is m x k, b is n x k and c is m x n. A block has 6 warps.
__global__ void gemm_blackwell_kernel(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
                                      __half* c, int m, int n, int k) {
    extern __shared__ __align__(1024) Stage stages[];
    __shared__ Mbarrier full[STAGES], empty[STAGES], done;
    __shared__ unsigned slot;
    int top = blockIdx.x * BLOCK_M, left = blockIdx.y * BLOCK_N, passes = k / BLOCK_K, warp = threadIdx.x / 32;

    // BEGIN SOLUTION
    if (threadIdx.x == 0) {
        for (int s = 0; s < STAGES; ++s) {
            full[s].init(1);
            empty[s].init(1);
        }
        done.init(1);
        fence_proxy_async();
    }
    if (warp == 1) tmem_alloc(&slot, BLOCK_N);
    __syncthreads();
    unsigned sums = slot;

    if (threadIdx.x == PRODUCER) {
        for (int pass = 0; pass < passes; ++pass) {
            int s = pass % STAGES, lap = pass / STAGES;
            empty[s].wait(lap - 1);
            full[s].arrive_expect(sizeof(Stage));
            tma_load(stages[s].a, &a, pass * BLOCK_K, top, &full[s]);
            tma_load(stages[s].b, &b, pass * BLOCK_K, left, &full[s]);
        }
    } else if (threadIdx.x == MULTIPLIER) {
        for (int pass = 0; pass < passes; ++pass) {
            int s = pass % STAGES, lap = pass / STAGES;
            full[s].wait(lap);
            fence_after_sync();
            for (int step = 0; step < BLOCK_K; step += 16)
                mma_fp16<BLOCK_M, BLOCK_N>(sums, tile_descriptor(&stages[s].a[0][step]),
                                           tile_descriptor(&stages[s].b[0][step]), pass > 0 || step > 0);
            mma_commit(&empty[s]);  // the stage is free when its MMAs end, not when they start
        }
        mma_commit(&done);
    } else if (warp < 4) {
        done.wait(0);
        fence_after_sync();
        int row = top + threadIdx.x;
        for (int column = 0; column < min(BLOCK_N, n - left); column += 8) {
            float x[8];
            tmem_load(x, sums + (32 * warp << 16) + column);  // the whole warp, even its rows beyond m
            if (row < m) store_halves(c + row * n + left + column, x);
        }
    }

    fence_before_sync();
    __syncthreads();  // every warp has read its sums
    if (warp == 1) tmem_free(sums, BLOCK_N);
    // END SOLUTION
}
