#include <blackwell.cuh>

#define MAP const __grid_constant__ CUtensorMap

constexpr int TILE = 128, STAGES = 4;            // a block has TILE x TILE of c, and a pass is 256 steps along k
constexpr int PRODUCER = 128, MULTIPLIER = 160;  // one thread each, of warps 4 and 5
constexpr int COLUMNS = 256;                     // of tensor memory: 128 for sums, and 32 for each stage's scales

struct Stage {
    uint8_t a[TILE][128], b[TILE][128];  // codes, with the 128-byte swizzle
    uint8_t sfa[4][512], sfb[4][512];  // blocked scales, an atom for 64 steps
};

// Rounds 8 sums to FP16, and stores them together. The address must be a multiple of 16 bytes.
__device__ void store_halves(__half* to, const float (&x)[8]) {
    __align__(16) __half2 pairs[4];
    for (int i = 0; i < 4; ++i) pairs[i] = __floats2half2_rn(x[2 * i], x[2 * i + 1]);
    *reinterpret_cast<uint4*>(to) = *reinterpret_cast<uint4*>(pairs);
}

__device__ float gated(float gate, float up) { return __fdividef(gate, 1 + __expf(-gate)) * up; }

__global__ void gate_kernel(const float* gates, const float* ups, __half* c, int count) {
    int first = 8 * (blockIdx.x * blockDim.x + threadIdx.x);
    if (first >= count) return;
    float x[8];
    for (int i = 0; i < 8; ++i) x[i] = gated(gates[first + i], ups[first + i]);
    store_halves(c + first, x);
}

// out = a b^T, in FP32.
__global__ void product_kernel(MAP a, MAP b, MAP sfa, MAP sfb, float* out, int m, int n, int k) {
    extern __shared__ __align__(1024) Stage stages[];
    __shared__ Mbarrier full[STAGES], empty[STAGES], done;
    __shared__ unsigned slot;
    int top = blockIdx.x * TILE, left = blockIdx.y * TILE, passes = k / 256, warp = threadIdx.x / 32;

    if (threadIdx.x == 0) {
        for (int s = 0; s < STAGES; ++s) {
            full[s].init(1);
            empty[s].init(1);
        }
        done.init(1);
        fence_proxy_async();
    }
    if (warp == 1) tmem_alloc(&slot, COLUMNS);
    __syncthreads();
    unsigned sums = slot, scales = sums + TILE;

    if (threadIdx.x == PRODUCER) {
        for (int pass = 0; pass < passes; ++pass) {
            int s = pass % STAGES;
            Stage& stage = stages[s];
            empty[s].wait(pass / STAGES - 1);
            // STEP: expect the stage's bytes, and start its four loads.
            int a_atom = 4 * (blockIdx.x * passes + pass), b_atom = 4 * (blockIdx.y * passes + pass);
            full[s].arrive_expect(sizeof stage);
            tma_load(stage.a, &a, 128 * pass, top, &full[s]);
            tma_load(stage.b, &b, 128 * pass, left, &full[s]);
            tma_load(stage.sfa, &sfa, 0, a_atom, &full[s]);
            tma_load(stage.sfb, &sfb, 0, b_atom, &full[s]);
            // END STEP
        }
    } else if (threadIdx.x == MULTIPLIER) {
        for (int pass = 0; pass < passes; ++pass) {
            int s = pass % STAGES;
            Stage& stage = stages[s];
            full[s].wait(pass / STAGES);
            fence_after_sync();
            // STEP: for each 64 steps, copy two atoms of scales to this stage's columns, and start an MMA.
            for (int atom = 0; atom < 4; ++atom) {
                unsigned of_a = scales + 32 * s + 8 * atom, of_b = of_a + 4;
                copy_scales(of_a, stage.sfa[atom]);
                copy_scales(of_b, stage.sfb[atom]);
                uint64_t a_codes = tile_descriptor(&stage.a[0][32 * atom]);
                uint64_t b_codes = tile_descriptor(&stage.b[0][32 * atom]);
                bool add = pass > 0 || atom > 0;
                mma_fp4<TILE, TILE>(sums, a_codes, b_codes, of_a, of_b, add);
            }
            // END STEP
            mma_commit(&empty[s]);
        }
        mma_commit(&done);
    } else if (warp < 4) {
        done.wait(0);
        fence_after_sync();
        int row = top + threadIdx.x;
        for (int column = 0; column < min(TILE, n - left); column += 8) {
            // STEP: load 8 sums, and store them in `out` if the row exists.
            float x[8];
            tmem_load(x, sums + (32 * warp << 16) + column);
            if (row < m)
                for (int i = 0; i < 8; ++i) out[row * n + left + column + i] = x[i];
            // END STEP
        }
    }

    fence_before_sync();
    __syncthreads();
    if (warp == 1) tmem_free(sums, COLUMNS);
}
