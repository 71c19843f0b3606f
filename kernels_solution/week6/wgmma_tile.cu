#include <hopper.cuh>

constexpr int TILE_M = 64, TILE_N = 32;  // a block is one warpgroup, and computes this much of c
constexpr int TILE_K = 64;               // halves, so a row of a shared tile is 128 bytes

// Describes the 16 steps that begin at `start`, in a tile that has the 128-byte swizzle.
__device__ uint64_t describe(const __half* start) {
    // BEGIN SOLUTION
    // STUB: return 0;  // YOUR CODE HERE
    uint64_t address = (shared_address(start) & 0x3ffff) / 16, stride = 8 * TILE_K * sizeof(__half) / 16;
    return address | 1 << 16 | stride << 32 | 1ull << 62;
    // END SOLUTION
}

// Starts sums += a b^T, where `a` describes 64 x 16 and `b` describes 32 x 16.
__device__ void start_product(float (&sums)[16], uint64_t a, uint64_t b) {
    // BEGIN SOLUTION
    asm volatile("wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16"
                 " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}, %16, %17, 1, 1, 1, 0, 0;"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]),
                   "+f"(sums[4]), "+f"(sums[5]), "+f"(sums[6]), "+f"(sums[7]),
                   "+f"(sums[8]), "+f"(sums[9]), "+f"(sums[10]), "+f"(sums[11]),
                   "+f"(sums[12]), "+f"(sums[13]), "+f"(sums[14]), "+f"(sums[15])
                 : "l"(a), "l"(b) : "memory");
    // END SOLUTION
}

// c = a b^T, where a is m x k, b is n x k and c is m x n.
__global__ void wgmma_tile_kernel(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
                                  __half* c, int m, int n, int k) {
    __shared__ __align__(1024) __half a_tile[TILE_M][TILE_K], b_tile[TILE_N][TILE_K];
    __shared__ Mbarrier landed;
    int top = blockIdx.y * TILE_M, left = blockIdx.x * TILE_N;  // the tile's corner in c
    int warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    if (threadIdx.x == 0) {
        landed.init(1);
        fence_proxy_async();
    }
    float sums[TILE_N / 2] = {};

    for (int pass = 0; pass * TILE_K < k; ++pass) {
        __syncthreads();  // the mbarrier is ready, and every warp has finished with the tiles
        if (threadIdx.x == 0) {
            landed.arrive_expect(sizeof(a_tile) + sizeof(b_tile));
            tma_load(a_tile, &a, pass * TILE_K, top, &landed);
            tma_load(b_tile, &b, pass * TILE_K, left, &landed);
        }
        landed.wait(pass);
        // BEGIN SOLUTION
        // STUB: // YOUR CODE HERE: add the product of the two tiles to the sums
        wgmma_fence(sums);
        #pragma unroll
        for (int step = 0; step < TILE_K; step += 16)
            start_product(sums, describe(&a_tile[0][step]), describe(&b_tile[0][step]));
        wgmma_commit();
        wgmma_wait<0>(sums);  // the next pass overwrites the tiles
        // END SOLUTION
    }

    // BEGIN SOLUTION
    // STUB: // YOUR CODE HERE: store the sums
    #pragma unroll
    for (int i = 0; i < TILE_N / 2; ++i) {
        int row = top + 16 * warp + group + i / 2 % 2 * 8, col = left + i / 4 * 8 + 2 * member + i % 2;
        if (row < m && col < n) c[row * n + col] = __float2half(sums[i]);
    }
    // END SOLUTION
}
