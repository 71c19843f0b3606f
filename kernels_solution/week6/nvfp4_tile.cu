#include <blackwell.cuh>

// Rounds 8 sums to FP16, and stores them together. The address must be a multiple of 16 bytes.
__device__ void store_halves(__half* to, const float (&x)[8]) {
    __align__(16) __half2 pairs[4];
    for (int i = 0; i < 4; ++i) pairs[i] = __floats2half2_rn(x[2 * i], x[2 * i + 1]);
    *reinterpret_cast<uint4*>(to) = *reinterpret_cast<uint4*>(pairs);
}

// BEGIN SOLUTION
// STUB: // YOUR DEVICE FUNCTIONS HERE
__device__ void to_tensor_memory(unsigned address, const uint8_t* atom) {
    uint64_t start = (shared_address(atom) & 0x3ffff) / 16, stride = 8 * 16 / 16;  // 8 lines of 16 bytes
    asm volatile("tcgen05.cp.cta_group::1.32x128b.warpx4 [%0], %1;"
                 :: "r"(address), "l"(start | stride << 32 | 1ull << 46) : "memory");
}

__device__ void multiply(unsigned sums, uint64_t a, uint64_t b, unsigned a_scales, unsigned b_scales, int add) {
    unsigned instruction = 1 << 7 | 1 << 10 | 128 / 8 << 17 | 128 / 128 << 27;  // E2M1 twice, N and M; E4M3 is code 0
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %6, 0;"
                 "tcgen05.mma.cta_group::1.kind::mxf4nvf4.block_scale.block16 [%0], %1, %2, %3, [%4], [%5], add; }"
                 :: "r"(sums), "l"(a), "l"(b), "r"(instruction), "r"(a_scales), "r"(b_scales), "r"(add) : "memory");
}
// END SOLUTION

// One block of 128 threads: c = a b^T, where a and b each have 128 rows of k values, and k is at most 256.
__global__ void nvfp4_tile_kernel(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
                                  const uint8_t* sfa, const uint8_t* sfb, __half* c, int k) {
    __shared__ __align__(1024) uint8_t a_tile[128][128], b_tile[128][128];  // codes, with the 128-byte swizzle
    __shared__ __align__(128) uint8_t a_atoms[4][512], b_atoms[4][512];   // blocked scales, an atom for 64 steps
    __shared__ Mbarrier landed, multiplied;
    __shared__ unsigned slot;
    int warp = threadIdx.x / 32, atoms = k / 64;

    if (threadIdx.x == 0) {
        landed.init(1);
        multiplied.init(1);
        fence_proxy_async();
        landed.arrive_expect(sizeof a_tile + sizeof b_tile + 2 * 512 * atoms);
        tma_load(a_tile, &a, 0, 0, &landed);
        tma_load(b_tile, &b, 0, 0, &landed);
        bulk_load(a_atoms, sfa, 512 * atoms, &landed);
        bulk_load(b_atoms, sfb, 512 * atoms, &landed);
    }
    if (warp == 1) tmem_alloc(&slot, 256);
    __syncthreads();
    unsigned sums = slot;  // its first 128 columns are for the sums, and the other 128 are yours

    if (threadIdx.x == 0) {
        landed.wait(0);
        fence_after_sync();
        // BEGIN SOLUTION
        for (int atom = 0; atom < atoms; ++atom) {
            unsigned a_scales = sums + 128 + 8 * atom, b_scales = a_scales + 4;
            to_tensor_memory(a_scales, a_atoms[atom]);
            to_tensor_memory(b_scales, b_atoms[atom]);
            multiply(sums, tile_descriptor(&a_tile[0][32 * atom]), tile_descriptor(&b_tile[0][32 * atom]),
                     a_scales, b_scales, atom > 0);
        }
        // END SOLUTION
        mma_commit(&multiplied);
    }
    multiplied.wait(0);
    __syncwarp();
    fence_after_sync();

    for (int column = 0; column < 128; column += 8) {
        float x[8];
        tmem_load(x, sums + (32 * warp << 16) + column);
        store_halves(c + threadIdx.x * 128 + column, x);
    }
    fence_before_sync();
    __syncthreads();
    if (warp == 1) tmem_free(sums, 256);
}
