#include <blackwell.cuh>

// BEGIN SOLUTION
// STUB: // YOUR KERNELS HERE. Start from the skeleton of rung 1, in section 2.
#define MAP const __grid_constant__ CUtensorMap

constexpr int TILE = 128, STAGES = 4;            // a block has TILE x TILE of c, and a pass is 256 steps along k
constexpr int PRODUCER = 128, MULTIPLIER = 160;  // one thread each, of warps 4 and 5
constexpr int COLUMNS = 512;                     // of tensor memory: 256 for sums, and 48 for each stage's scales

struct Stage {
    uint8_t a[TILE][128], b1[TILE / 2][128], b2[TILE / 2][128];  // codes, with the 128-byte swizzle
    uint8_t sfa[4][512], sfb1[4][512], sfb2[4][512];  // blocked scales, an atom for 64 steps
};

// Rounds 8 sums to FP16, and stores them together. The address must be a multiple of 16 bytes.
__device__ void store_halves(__half* to, const float (&x)[8]) {
    __align__(16) __half2 pairs[4];
    for (int i = 0; i < 4; ++i) pairs[i] = __floats2half2_rn(x[2 * i], x[2 * i + 1]);
    *reinterpret_cast<uint4*>(to) = *reinterpret_cast<uint4*>(pairs);
}

__device__ float gated(float gate, float up) { return __fdividef(gate, 1 + __expf(-gate)) * up; }

__global__ void dual_kernel(MAP a, MAP b1, MAP b2, MAP sfa, MAP sfb1, MAP sfb2, __half* c, int m, int n, int k) {
    extern __shared__ __align__(1024) Stage stages[];
    __shared__ Mbarrier full[STAGES], empty[STAGES], done;
    __shared__ unsigned slot;
    int top = blockIdx.x * TILE, left = blockIdx.y * TILE, passes = k / 256, warp = threadIdx.x / 32;
    int rank = cluster_rank();

    if (threadIdx.x == 0) {
        for (int s = 0; s < STAGES; ++s) {
            full[s].init(1);
            empty[s].init(1);
        }
        done.init(1);
        fence_proxy_async();
    }
    // STEP: wait until both blocks have started, allocate for the pair, and wait until both are ready.
    cluster_sync();
    if (warp == 1) tmem_alloc<2>(&slot, COLUMNS);
    cluster_sync();  // the other block is about to signal these mbarriers
    // END STEP
    unsigned gates = slot, ups = gates + TILE, scales = ups + TILE;

    if (threadIdx.x == PRODUCER) {
        for (int pass = 0; pass < passes; ++pass) {
            int s = pass % STAGES;
            Stage& stage = stages[s];
            empty[s].wait(pass / STAGES - 1);
            // STEP: in block 0, expect the bytes of both blocks. In each, start its own six loads.
            int a_atom = 4 * (blockIdx.x * passes + pass), b_atom = 4 * (blockIdx.y * passes + pass);
            if (rank == 0) full[s].arrive_expect(2 * sizeof stage);
            tma_load_for_pair(stage.a, &a, 128 * pass, top, &full[s]);
            tma_load_for_pair(stage.b1, &b1, 128 * pass, left + rank * TILE / 2, &full[s]);
            tma_load_for_pair(stage.b2, &b2, 128 * pass, left + rank * TILE / 2, &full[s]);
            tma_load_for_pair(stage.sfa, &sfa, 0, a_atom, &full[s]);
            tma_load_for_pair(stage.sfb1, &sfb1, 0, b_atom, &full[s]);
            tma_load_for_pair(stage.sfb2, &sfb2, 0, b_atom, &full[s]);
            // END STEP
        }
    } else if (threadIdx.x == MULTIPLIER && rank == 0) {
        for (int pass = 0; pass < passes; ++pass) {
            int s = pass % STAGES;
            Stage& stage = stages[s];
            full[s].wait(pass / STAGES);
            fence_after_sync();
            // STEP: as before, but each copy and each MMA is the pair's.
            for (int atom = 0; atom < 4; ++atom) {
                unsigned of_a = scales + 48 * s + 12 * atom, of_b1 = of_a + 4, of_b2 = of_a + 8;
                copy_scales<2>(of_a, stage.sfa[atom]);
                copy_scales<2>(of_b1, stage.sfb1[atom]);
                copy_scales<2>(of_b2, stage.sfb2[atom]);
                uint64_t a_codes = tile_descriptor(&stage.a[0][32 * atom]);
                uint64_t b1_codes = tile_descriptor(&stage.b1[0][32 * atom]);
                uint64_t b2_codes = tile_descriptor(&stage.b2[0][32 * atom]);
                bool add = pass > 0 || atom > 0;
                mma_fp4<2 * TILE, TILE, KEEP_A, 2>(gates, a_codes, b1_codes, of_a, of_b1, add);
                mma_fp4<2 * TILE, TILE, REUSE_A, 2>(ups, a_codes, b2_codes, of_a, of_b2, add);
            }
            // END STEP
            mma_commit_to_pair(&empty[s]);
        }
        mma_commit_to_pair(&done);
    } else if (warp < 4) {
        done.wait(0);
        fence_after_sync();
        int row = top + threadIdx.x;
        for (int column = 0; column < min(TILE, n - left); column += 8) {
            // STEP: load 8 gates and 8 ups, combine them, and store them if the row exists.
            float x[8], up[8];
            tmem_load(x, gates + (32 * warp << 16) + column);
            tmem_load(up, ups + (32 * warp << 16) + column);
            for (int i = 0; i < 8; ++i) x[i] = gated(x[i], up[i]);
            if (row < m) store_halves(c + row * n + left + column, x);
            // END STEP
        }
    }

    fence_before_sync();
    // STEP: wait until both blocks have read their sums, and free the pair's columns.
    cluster_sync();
    if (warp == 1) tmem_free<2>(gates, COLUMNS);
    // END STEP
}
// END SOLUTION
