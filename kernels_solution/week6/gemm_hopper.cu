// BEGIN SOLUTION
// STUB: // Paste the skeleton of rung 1 over this cell.
#include <hopper.cuh>

constexpr int TILE_M = 128, TILE_N = 256, TILE_K = 64;
constexpr int CONSUMERS = TILE_M / 64;  // warpgroups, each with 64 rows of the tile. The producer's comes after them.
constexpr int STAGES = 4;
constexpr int SLAB_N = 64;  // a warp stores its 16 rows in slabs of this many columns: 128 bytes, as the swizzle wants
constexpr int BAND = 8;     // tiles are numbered down the columns of a band that is this many tiles tall
constexpr int PAIR = 2;     // blocks in a cluster, one above the other. A pair's tile has PAIR * TILE_M rows.

struct Stage { __half a[TILE_M][TILE_K], b[TILE_N][TILE_K]; };
using Slab = __half[16][SLAB_N];

// The row and the column of c at which a tile starts, as y and x. There are `down` x `across` tiles.
__device__ int2 corner_of(int tile, int down, int across) {
    // STEP: set `i` and `j`, the tile's place down and across. The last band may be less than BAND tall.
    int band = tile / (BAND * across), within = tile % (BAND * across);
    int height = min(BAND, down - band * BAND);
    int i = band * BAND + within % height, j = within / height;
    // END STEP
    // STEP: return the corner of this block's part of the pair's tile.
    return make_int2(j * TILE_N, (i * PAIR + cluster_rank()) * TILE_M);
    // END STEP
}

// Stores a warp's 16 rows of the tile, which start at c[top][left], through its own two slabs.
__device__ void store(float (&sums)[TILE_N / 2], const CUtensorMap* c, int top, int left, Slab* slabs) {
    int lane = threadIdx.x % 32;
    #pragma unroll
    for (int part = 0; part < TILE_N / SLAB_N; ++part) {
        Slab& slab = slabs[part % 2];
        // STEP: wait until the slab is free, write this part's 32 sums into it, swizzled, and let one lane send it to c.
        if (lane == 0) tma_store_wait<1>();  // the store before last has read this slab
        __syncwarp();
        #pragma unroll
        for (int i = 0; i < SLAB_N / 2; i += 2) {
            int row = lane / 4 + i / 2 % 2 * 8, piece = i / 4 ^ row % 8, at = part * SLAB_N / 2 + i;
            *reinterpret_cast<__half2*>(&slab[row][8 * piece + lane % 4 * 2]) = __floats2half2_rn(sums[at], sums[at + 1]);
        }
        fence_proxy_async();
        __syncwarp();
        if (lane == 0) {
            tma_store(c, left + part * SLAB_N, top, slab);
            tma_store_commit();
        }
        // END STEP
    }
}

// c = a b^T, where a is m x k, b is n x k and c is m x n.
__global__ void __launch_bounds__(128 * (CONSUMERS + 1), 1)
gemm_hopper_kernel(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
                   const __grid_constant__ CUtensorMap c, int m, int n, int k) {
    extern __shared__ __align__(1024) Stage stages[];
    __shared__ __align__(1024) Slab slabs[4 * CONSUMERS][2];
    __shared__ Mbarrier full[STAGES], empty[STAGES];
    int warp = threadIdx.x / 32, warpgroup = warp / 4;
    int passes = (k + TILE_K - 1) / TILE_K;
    int down = (m + PAIR * TILE_M - 1) / (PAIR * TILE_M), across = (n + TILE_N - 1) / TILE_N;
    int first_tile = blockIdx.x / PAIR, tile_step = gridDim.x / PAIR;

    // STEP: initialise the barriers of every stage, and let both blocks see them.
    if (threadIdx.x < STAGES) {
        full[threadIdx.x].init(1);
        empty[threadIdx.x].init(PAIR * CONSUMERS);
        fence_proxy_async();
    }
    cluster_sync();
    // END STEP

    if (warpgroup == CONSUMERS) {
        lower_registers<40>();
        if (threadIdx.x % 128 == 0) {
            int turn = 0;  // passes so far, in all tiles
            for (int tile = first_tile; tile < down * across; tile += tile_step) {
                int2 corner = corner_of(tile, down, across);
                // STEP: the producer's passes. Load this block's tile of a, and multicast its half of the tile of b.
                int share = cluster_rank() * (TILE_N / PAIR);  // the first row of b's tile that this block fetches
                for (int pass = 0; pass < passes; ++pass, ++turn) {
                    int s = turn % STAGES;
                    empty[s].wait(turn / STAGES - 1);
                    full[s].arrive_expect(sizeof(Stage));  // a whole stage lands here, whoever asks for it
                    tma_load(stages[s].a, &a, pass * TILE_K, corner.y, &full[s]);
                    tma_multicast(stages[s].b[share], &b, pass * TILE_K, corner.x + share, &full[s], 0b11);
                }
                // END STEP
            }
        }
    } else {
        raise_registers<232>();
        auto release = [&](int turn) {  // tells whoever refills that turn's stage that this warpgroup has finished with it
            // STEP: arrive once at the stage's empty barrier in each block of the pair.
            if (threadIdx.x % 128 < PAIR) arrive_at(&empty[turn % STAGES], threadIdx.x % 128);
            // END STEP
        };
        int turn = 0;
        for (int tile = first_tile; tile < down * across; tile += tile_step) {
            int2 corner = corner_of(tile, down, across);
            float sums[TILE_N / 2] = {};
            // STEP: a consumer's passes, with the ring's place taken from `turn`. Release every stage, the tile's last too.
            for (int pass = 0; pass < passes; ++pass, ++turn) {
                int s = turn % STAGES;
                full[s].wait(turn / STAGES);
                wgmma_fence(sums);
                #pragma unroll
                for (int step = 0; step < TILE_K; step += 16)
                    wgmma(sums, descriptor_128(&stages[s].a[64 * warpgroup][step]), descriptor_128(&stages[s].b[0][step]));
                wgmma_commit();
                wgmma_wait<1>(sums);  // the last pass's products have ended, and this one's keep the tensor cores busy
                if (pass > 0) release(turn - 1);
            }
            wgmma_wait(sums);
            release(turn - 1);
            // END STEP
            store(sums, &c, corner.y + 16 * warp, corner.x, slabs[warp]);
        }
        tma_store_wait();  // the slabs must last until the TMA has read them
    }
    // STEP: keep this block alive for as long as its partner may arrive at its barriers.
    cluster_sync();
    // END STEP
}
// END SOLUTION
