// The NVFP4 dual GEMM on tcgen05, through cuda::ptx. A pair of blocks computes 256 x 128 of c, and each holds half of B.
// Warp 0 copies, warp 1 of the even block multiplies, and warps 4 to 7 apply the gate.
#include <cuda.h>
#include <cuda/ptx>
#include <cuda_fp16.h>
namespace ptx = cuda::ptx;
#define MAP const __grid_constant__ CUtensorMap

constexpr int STAGES = 4;
constexpr uint32_t PRODUCT = 1 << 7 | 1 << 10 | 128 / 8 << 17 | 256 / 16 << 24;  // E2M1 twice, N and M
struct Stage { alignas(1024) uint8_t a[128 * 128], b[2][64 * 128], scales[3][2048]; };
struct Shared { Stage stages[STAGES]; uint64_t full[STAGES], empty[STAGES], done; uint32_t sums; };

__global__ void block_scales(const char* plain, char* tiles, int rows, int groups) {
    int row = blockIdx.y * 128 + threadIdx.x;
    size_t tile = (size_t(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int four = row < rows ? *(const int*)(plain + (size_t(blockIdx.z) * rows + row) * groups + 4 * blockIdx.x) : 0;
    *(int*)(tiles + tile * 512 + threadIdx.x % 32 * 16 + threadIdx.x / 32 * 4) = four;
}

__device__ bool elected() {
    uint32_t chosen = 0;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; @p mov.s32 %0, 1; }" : "+r"(chosen));
    return chosen;
}

__device__ uint64_t describe(const void* tile, uint64_t stride, uint64_t swizzle) {
    return (__cvta_generic_to_shared(tile) & 0x3ffff) >> 4 | stride >> 4 << 32 | 1ull << 46 | swizzle << 61;
}

__device__ void wait(uint64_t* barrier, int phase) {
    while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster, barrier, phase & 1)) {}
}

template <int N> __device__ void fetch(void* to, const CUtensorMap& map, const int32_t (&at)[N], uint64_t* barrier) {
    ptx::cp_async_bulk_tensor(ptx::space_shared, ptx::space_global, ptx::cta_group_2, to, &map, at, barrier);
}

__device__ void sync_pair() {
    ptx::tcgen05_fence_before_thread_sync();
    ptx::barrier_cluster_arrive();
    ptx::barrier_cluster_wait();
    ptx::tcgen05_fence_after_thread_sync();
}

__global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(256)
dual(MAP a, MAP b1, MAP b2, MAP sfa, MAP sfb1, MAP sfb2, half* c, int m, int n, int passes) {
    extern __shared__ uint8_t unaligned[];
    Shared& shared = *(Shared*)((uintptr_t(unaligned) + 1023) & ~uintptr_t(1023));
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), rank = __clusterRelativeBlockRank();
    const int tile_m = blockIdx.x, tile_n = blockIdx.y, batch = blockIdx.z;
    if (warp == 0 && elected()) {
        for (int s = 0; s < STAGES; ++s) { ptx::mbarrier_init(shared.full + s, 1); ptx::mbarrier_init(shared.empty + s, 1); }
        ptx::mbarrier_init(&shared.done, 1);
        ptx::fence_mbarrier_init(ptx::sem_release, ptx::scope_cluster);
    } else if (warp == 2) {
        ptx::tcgen05_alloc(ptx::cta_group_2, &shared.sums, 512);
        ptx::tcgen05_relinquish_alloc_permit(ptx::cta_group_2);
    }
    sync_pair();
    const uint32_t sums = shared.sums, scales = sums + 256;
    if (warp == 0) {
        for (int k = 0; k < passes; ++k) {
            Stage& stage = shared.stages[k % STAGES];
            wait(shared.empty + k % STAGES, k / STAGES + 1);
            if (elected()) {
                uint64_t *own = shared.full + k % STAGES, *full = (uint64_t*)__cluster_map_shared_rank(own, 0);
                if (rank == 0) ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, own, 2 * sizeof stage);
                fetch(stage.a, a, {128 * k, 128 * tile_m, batch}, full);
                fetch(stage.b[0], b1, {128 * k, 128 * tile_n + 64 * rank, batch}, full);
                fetch(stage.b[1], b2, {128 * k, 128 * tile_n + 64 * rank, batch}, full);
                fetch(stage.scales[0], sfa, {0, 8 * k, tile_m, batch}, full);
                fetch(stage.scales[1], sfb1, {0, 8 * k, tile_n, batch}, full);
                fetch(stage.scales[2], sfb2, {0, 8 * k, tile_n, batch}, full);
            }
            __syncwarp();
        }
    } else if (warp == 1 && rank == 0) {
        for (int k = 0; k < passes; ++k) {
            Stage& stage = shared.stages[k % STAGES];
            wait(shared.full + k % STAGES, k / STAGES);
            ptx::tcgen05_fence_after_thread_sync();
            if (elected()) {
                for (int i = 0; i < 3; ++i) for (int j = 0; j < 4; ++j)
                    ptx::tcgen05_cp_32x128b_warpx4(ptx::cta_group_2, scales + 16 * i + 4 * j, describe(stage.scales[i] + 512 * j, 128, 0));
                for (int j = 0; j < 4; ++j) for (int i = 0; i < 2; ++i)
                    ptx::tcgen05_mma_block_scale_vec_4x(
                        ptx::kind_mxf4nvf4, ptx::cta_group_2, sums + 128 * i, describe(stage.a + 32 * j, 1024, 2),
                        describe(stage.b[i] + 32 * j, 1024, 2), PRODUCT, scales + 4 * j, scales + 16 * (i + 1) + 4 * j, k + j > 0);
                ptx::tcgen05_commit_multicast(ptx::cta_group_2, shared.empty + k % STAGES, 3);
                if (k == passes - 1) ptx::tcgen05_commit_multicast(ptx::cta_group_2, &shared.done, 3);
            }
            __syncwarp();
        }
    } else if (warp >= 4) {
        wait(&shared.done, 0);
        ptx::tcgen05_fence_after_thread_sync();
        const int row = 128 * tile_m + threadIdx.x % 128, first = 128 * tile_n;
        const uint32_t own_lanes = sums + (warp % 4 * 32 << 16);
        for (int column = 0; column < min(128, n - first); column += 8) {
            uint32_t gates[8], ups[8];
            ptx::tcgen05_ld_32x32b(gates, own_lanes + column);
            ptx::tcgen05_ld_32x32b(ups, own_lanes + 128 + column);
            ptx::tcgen05_wait_ld();
            alignas(16) half eight[8];
            for (int j = 0; j < 8; ++j) {
                float gate = __uint_as_float(gates[j]);
                eight[j] = gate / (1 + expf(-gate)) * __uint_as_float(ups[j]);
            }
            half* to = c + (size_t(batch) * m + row) * n + first + column;
            if (row < m && n % 8 == 0) *(uint4*)to = *(uint4*)eight;
            else if (row < m) for (int j = 0; j < 8; ++j) if (first + column + j < n) to[j] = eight[j];
        }
    }
    sync_pair();
    if (warp == 2) ptx::tcgen05_dealloc(ptx::cta_group_2, sums, 512);
}
