// Rung 5 with its sizes left to the launcher, and with each tile stored during the first passes of the next.
#include <hopper.cuh>

constexpr int TILE_K = 64;
constexpr int SLAB_N = 64;  // a warp stores its 16 rows in slabs of this many columns: 128 bytes, as the swizzle wants

template <int TILE_M, int TILE_N>
struct Stage { __half a[TILE_M][TILE_K], b[TILE_N][TILE_K]; };
using Slab = __half[16][SLAB_N];

// A place in the ring. Unlike `turn % STAGES`, it needs no division when STAGES is no power of two.
template <int STAGES>
struct Turn {
    int stage = 0, lap = 0;
    __device__ void advance() {
        if (++stage == STAGES) stage = 0, ++lap;
    }
};

// A tile's place across and down, as x and y. Tiles are numbered down the columns of bands that are `tall` tiles tall.
__device__ int2 place_of(unsigned tile, unsigned down, unsigned across, unsigned tall) {
    unsigned band = tile / (tall * across), within = tile % (tall * across);
    unsigned height = min(tall, down - band * tall);
    return make_int2(within / height, band * tall + within % height);
}

// A cluster_sync() that hands over only the mbarriers' initialisation, and so has no other writes to wait for.
__device__ void share_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// Sends 16 rows x SLAB_N columns, which start at c[top][left], through one of the warp's SLABS slabs.
template <int SLABS>
__device__ void store(const __half2* pairs, const CUtensorMap* c, int top, int left, Slab& slab) {
    int lane = threadIdx.x % 32;
    if (lane == 0) tma_store_wait<SLABS - 1>();  // this slab's last store has read it
    __syncwarp();
    #pragma unroll
    for (int i = 0; i < SLAB_N / 4; ++i) {
        int row = lane / 4 + i % 2 * 8, piece = i / 2 ^ row % 8;
        *reinterpret_cast<__half2*>(&slab[row][8 * piece + lane % 4 * 2]) = pairs[i];
    }
    fence_proxy_async();
    __syncwarp();
    if (lane == 0) {
        tma_store(c, left, top, slab);
        tma_store_commit();
    }
    __syncwarp();  // or ptxas fears that the lanes have parted, and keeps the descriptors out of uniform registers
}

// c = a b^T, where a is m x k, b is n x k and c is m x n. PAIR is 2 for pairs of blocks, and 1 for none.
// If m is less than TILE_M, the box of `a` has only m rows. The stage's other rows feed sums that are never stored.
template <int TILE_M, int TILE_N, int STAGES, int SLABS, int PAIR>
__global__ void __launch_bounds__(2 * TILE_M + 128, 1)
gemm_hopper_kernel(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
                   const __grid_constant__ CUtensorMap c, int m, int n, int k, int band) {
    constexpr int CONSUMERS = TILE_M / 64, PARTS = TILE_N / SLAB_N;
    static_assert(PARTS % SLABS == 0, "the slabs must take turns from one tile to the next too");
    extern __shared__ __align__(1024) char ring[];
    auto stages = reinterpret_cast<Stage<TILE_M, TILE_N>*>(ring);
    Mbarrier *full = reinterpret_cast<Mbarrier*>(stages + STAGES), *empty = full + STAGES;  // one base address for all
    __shared__ __align__(1024) Slab slabs[4 * CONSUMERS][SLABS];
    int warp = __shfl_sync(0xffffffff, threadIdx.x / 32, 0);  // the shuffle tells the compiler that all lanes agree
    int warpgroup = warp / 4, rank = blockIdx.x % PAIR;
    int passes = (k + TILE_K - 1) / TILE_K;
    int down = (m + PAIR * TILE_M - 1) / (PAIR * TILE_M), across = (n + TILE_N - 1) / TILE_N;
    int first_tile = blockIdx.x / PAIR, tile_step = gridDim.x / PAIR;
    auto corner_of = [&](int tile) {
        int2 place = place_of(tile, down, across, band);
        return make_int2(place.x * TILE_N, (place.y * PAIR + rank) * TILE_M);
    };

    if (threadIdx.x < STAGES) {
        full[threadIdx.x].init(1);
        empty[threadIdx.x].init(PAIR * CONSUMERS);
        fence_proxy_async();
    }
    if (PAIR == 2) share_barriers();
    else __syncthreads();

    if (warpgroup == CONSUMERS) {
        if constexpr (CONSUMERS > 1) lower_registers<CONSUMERS == 2 ? 40 : 32>();
        if (threadIdx.x % 128 == 0) {
            Turn<STAGES> turn;
            int share = rank * (TILE_N / PAIR);  // the first row of b's tile that this block fetches
            for (int tile = first_tile; tile < down * across; tile += tile_step) {
                int2 corner = corner_of(tile);
                for (int pass = 0; pass < passes; ++pass, turn.advance()) {
                    int s = turn.stage, start = pass * TILE_K;
                    empty[s].wait(turn.lap - 1);
                    full[s].arrive_expect((min(m, TILE_M) + TILE_N) * TILE_K * sizeof(__half));
                    tma_load(stages[s].a, &a, start, corner.y, &full[s]);
                    if (PAIR == 2) tma_multicast(stages[s].b[share], &b, start, corner.x + share, &full[s], 0b11);
                    else tma_load(stages[s].b, &b, start, corner.x, &full[s]);
                }
            }
            // Stay for the partner's last arrivals. That is sooner than a cluster_sync(), which waits for its stores.
            for (int i = 0; PAIR == 2 && i < STAGES; ++i, turn.advance()) empty[turn.stage].wait(turn.lap - 1);
        }
    } else {
        if constexpr (CONSUMERS > 1) raise_registers<CONSUMERS == 2 ? 232 : 160>();
        float sums[TILE_N / 2] = {};
        __half2 held[TILE_N / 4];  // the last tile, rounded, until it has been stored
        int2 held_corner;
        Turn<STAGES> turn;
        int last_stage = 0;

        auto release = [&] {
            if (PAIR == 2 && threadIdx.x % 128 < 2) arrive_at(&empty[last_stage], threadIdx.x % 128);
            if (PAIR == 1 && threadIdx.x % 128 == 0) empty[last_stage].arrive();
        };
        auto multiply = [&](bool is_first) {  // one pass. A tile's first product replaces the sums.
            int s = turn.stage;
            uint64_t left = descriptor_128(stages[s].a[64 * warpgroup]), right = descriptor_128(stages[s].b);
            full[s].wait(turn.lap);
            wgmma_fence(sums);
            #pragma unroll
            for (int step = 0; step < TILE_K; step += 16)  // a descriptor counts in 8 halves
                wgmma(sums, left + step / 8, right + step / 8, step > 0 || !is_first);
            wgmma_commit();
            wgmma_wait<1>(sums);
            if (!is_first) release();
            last_stage = s;
            turn.advance();
        };
        auto store_held = [&](int part) {
            int top = held_corner.y + 16 * warp, left = held_corner.x + part * SLAB_N;
            store<SLABS>(held + part * SLAB_N / 4, &c, top, left, slabs[warp][part % SLABS]);
        };

        for (int tile = first_tile; tile < down * across; tile += tile_step) {
            int pass = 0;
            if (tile != first_tile) {  // while each of the first passes runs, a slab of the last tile leaves
                #pragma unroll
                for (int part = 0; part < PARTS; ++part, ++pass) {
                    if (part == 0 || part < passes) multiply(part == 0);
                    store_held(part);
                }
            }
            held_corner = corner_of(tile);
            #pragma unroll 1
            for (; pass < passes; ++pass) multiply(pass == 0);
            wgmma_wait(sums);
            release();
            #pragma unroll
            for (int i = 0; i < TILE_N / 4; ++i) held[i] = __floats2half2_rn(sums[2 * i], sums[2 * i + 1]);
        }
        #pragma unroll
        for (int part = 0; part < PARTS; ++part) store_held(part);
        tma_store_wait();  // the slabs must last until the TMA has read them
    }
}
