#include <blackwell.cuh>

constexpr int M = 128, K = 64;  // a row of either tile is 128 bytes

// Rounds 8 sums to FP16, and stores them together. The address must be a multiple of 16 bytes.
__device__ void store_halves(__half* to, const float (&x)[8]) {
    __align__(16) __half2 pairs[4];
    for (int i = 0; i < 4; ++i) pairs[i] = __floats2half2_rn(x[2 * i], x[2 * i + 1]);
    *reinterpret_cast<uint4*>(to) = *reinterpret_cast<uint4*>(pairs);
}

// BEGIN SOLUTION
// STUB: // YOUR DEVICE FUNCTIONS HERE
constexpr unsigned COLUMNS = 256;  // enough for any n

__device__ uint64_t describe(const __half* start) {
    uint64_t address = (shared_address(start) & 0x3ffff) / 16, stride = 8 * 128 / 16, swizzle = 2;
    return address | stride << 32 | 1ull << 46 | swizzle << 61;
}

__device__ void multiply(unsigned sums, uint64_t a, uint64_t b, unsigned instruction, int add) {
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %4, 0; tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %2, %3, add; }"
                 :: "r"(sums), "l"(a), "l"(b), "r"(instruction), "r"(add) : "memory");
}

__device__ void load_sums(float (&x)[8], unsigned address) {
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x8.b32 {%0,%1,%2,%3,%4,%5,%6,%7}, [%8];"
                 : "=f"(x[0]), "=f"(x[1]), "=f"(x[2]), "=f"(x[3]), "=f"(x[4]), "=f"(x[5]), "=f"(x[6]), "=f"(x[7])
                 : "r"(address) : "memory");
    asm volatile("tcgen05.wait::ld.sync.aligned;" ::: "memory");
}
// END SOLUTION

// One block of 128 threads: c = a b^T, where a is 128 x 64, b is n x 64 and c is 128 x n.
__global__ void tcgen05_tile_kernel(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
                                    __half* c, int n) {
    extern __shared__ __align__(1024) __half tiles[][K];  // a's rows and then b's, with the 128-byte swizzle
    __half (*a_tile)[K] = tiles, (*b_tile)[K] = tiles + M;
    __shared__ Mbarrier landed, multiplied;  // each counts one arrival
    __shared__ unsigned slot;                // for the address that tcgen05.alloc gives
    int warp = threadIdx.x / 32;

    if (threadIdx.x == 0) {
        landed.init(1);
        multiplied.init(1);
        fence_proxy_async();
        landed.arrive_expect((M + n) * K * sizeof(__half));
        tma_load(a_tile, &a, 0, 0, &landed);
        tma_load(b_tile, &b, 0, 0, &landed);
    }
    __syncthreads();
    landed.wait(0);

    // BEGIN SOLUTION
    if (warp == 0)
        asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], %1;"
                     :: "r"(shared_address(&slot)), "r"(COLUMNS) : "memory");
    __syncthreads();  // the other warps are about to read `slot`
    unsigned sums = slot;

    if (threadIdx.x == 0) {
        asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
        unsigned instruction = 1 << 4 | n / 8 << 17 | M / 16 << 24;  // FP32 sums; FP16 operands are code 0
        for (int step = 0; step < K; step += 16)
            multiply(sums, describe(&a_tile[0][step]), describe(&b_tile[0][step]), instruction, step > 0);
        asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];"
                     :: "r"(shared_address(&multiplied)) : "memory");
    }
    multiplied.wait(0);
    __syncwarp();  // thread 0 rejoins its warp, all of which must run the load together
    asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");

    for (int column = 0; column < n; column += 8) {
        float x[8];
        load_sums(x, sums + (32 * warp << 16) + column);
        store_halves(c + threadIdx.x * n + column, x);
    }

    asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory");
    __syncthreads();  // every warp has read its sums
    if (warp == 0) asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;" :: "r"(sums), "r"(COLUMNS) : "memory");
    // END SOLUTION
}
