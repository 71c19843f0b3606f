#include <hopper.cuh>

constexpr int TILE_M = 128, TILE_N = 256, TILE_K = 64;
constexpr int CONSUMERS = TILE_M / 64;  // warpgroups, each with 64 rows of the tile. The producer's comes after them.

struct Stage { __half a[TILE_M][TILE_K], b[TILE_N][TILE_K]; };

// Stores a warp's 16 rows of the tile, which start at c[top][left].
__device__ void store(float (&sums)[TILE_N / 2], __half* c, int top, int left, int m, int n) {
    int lane = threadIdx.x % 32;
    // STEP: round each two neighbouring sums to a __half2, and store it if it lies inside c.
    #pragma unroll
    for (int i = 0; i < TILE_N / 2; i += 2) {
        int row = top + lane / 4 + i / 2 % 2 * 8, col = left + i / 4 * 8 + lane % 4 * 2;
        if (row < m && col < n) *reinterpret_cast<__half2*>(&c[row * n + col]) = __floats2half2_rn(sums[i], sums[i + 1]);
    }
    // END STEP
}

// c = a b^T, where a is m x k, b is n x k and c is m x n.
__global__ void __launch_bounds__(128 * (CONSUMERS + 1), 1)
gemm_hopper_kernel(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
                   __half* c, int m, int n, int k) {
    extern __shared__ __align__(1024) Stage stages[];
    __shared__ Mbarrier full, empty;
    int warp = threadIdx.x / 32, warpgroup = warp / 4;
    int passes = (k + TILE_K - 1) / TILE_K;
    int2 corner = make_int2(blockIdx.x * TILE_N, blockIdx.y * TILE_M);  // x is the tile's first column, and y its first row

    // STEP: initialise the two barriers, each with its count of arrivals, and let everyone see them.
    if (threadIdx.x == 0) {
        full.init(1);
        empty.init(CONSUMERS);
        fence_proxy_async();
    }
    __syncthreads();
    // END STEP

    if (warpgroup == CONSUMERS) {
        lower_registers<40>();
        if (threadIdx.x % 128 == 0) {
            // STEP: the producer. In each pass, wait until stages[0] is empty, and start to fill it.
            for (int pass = 0; pass < passes; ++pass) {
                empty.wait(pass - 1);
                full.arrive_expect(sizeof(Stage));
                tma_load(stages[0].a, &a, pass * TILE_K, corner.y, &full);
                tma_load(stages[0].b, &b, pass * TILE_K, corner.x, &full);
            }
            // END STEP
        }
    } else {
        raise_registers<232>();
        float sums[TILE_N / 2] = {};
        // STEP: a consumer. In each pass, wait until the stage is full, multiply this warpgroup's rows, and release it.
        for (int pass = 0; pass < passes; ++pass) {
            full.wait(pass);
            wgmma_fence(sums);
            #pragma unroll
            for (int step = 0; step < TILE_K; step += 16)
                wgmma(sums, descriptor_128(&stages[0].a[64 * warpgroup][step]), descriptor_128(&stages[0].b[0][step]));
            wgmma_commit();
            wgmma_wait(sums);
            if (threadIdx.x % 128 == 0) empty.arrive();
        }
        // END STEP
        store(sums, c, corner.y + 16 * warp, corner.x, m, n);
    }
}
