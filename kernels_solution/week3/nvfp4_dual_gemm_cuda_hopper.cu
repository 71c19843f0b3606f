// For Hopper only: wgmma multiplies in the background while the warps decode. Week 6 teaches its instructions.
#include <hopper.cuh>

// Where an operand of `row_count` rows keeps the scale of a row's group of 16.
__device__ int scale_offset(int batch, int row, int group, int row_count, int k, bool blocked) {
    if (!blocked) return (batch * row_count + row) * (k / 16) + group;
    int tile = (batch * ((row_count + 127) / 128) + row / 128) * (k / 64) + group / 4;
    return 512 * tile + 16 * (row % 32) + 4 * (row % 128 / 32) + group % 4;
}

constexpr float UNSCALE = 128.0f * 128.0f;  // both operands are decoded 2^7 too small

// 2^7 times two E4M3 scales of 0 or more.
__device__ __half2 decode_scales(unsigned codes) {
    unsigned bits = __byte_perm(codes, 0, 0x4140) << 7;
    return __hmul2(*reinterpret_cast<__half2*>(&bits), __float2half2_rn(32768.0f));
}

// 2^-7 times a word's 8 scaled values, exactly, as pairs of FP16 in the order (0, 2), (4, 6), (1, 3), (5, 7).
__device__ uint4 decode(unsigned word, __half2 scale) {
    unsigned even = (word << 4 & 0x80808080) | (word << 1 & 0x0e0e0e0e);  // each code as the top byte of an FP16
    unsigned odd = (word & 0x80808080) | (word >> 3 & 0x0e0e0e0e);
    unsigned pairs[4] = {__byte_perm(even, 0, 0x1404), __byte_perm(even, 0, 0x3424),  // with a zero byte under it
                         __byte_perm(odd, 0, 0x1404), __byte_perm(odd, 0, 0x3424)};
    #pragma unroll
    for (int i = 0; i < 4; ++i) {
        __half2 scaled = __hmul2(*reinterpret_cast<__half2*>(&pairs[i]), scale);
        pairs[i] = *reinterpret_cast<unsigned*>(&scaled);
    }
    return make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
}

// SiLU by the special function unit's two instructions, with no care for subnormals.
__device__ __half gated(float gate_sum, float up_sum) {
    float decay, sigmoid;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(decay) : "f"(gate_sum * float(-UNSCALE * M_LOG2E)));
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(sigmoid) : "f"(1.0f + decay));
    return __float2half(UNSCALE * UNSCALE * gate_sum * up_sum * sigmoid);
}

struct Chunk { uint4 codes; unsigned scales; };  // 32 values, still packed, and their two scale bytes

__device__ Chunk load_chunk(const uint4* codes, const uint8_t* scales) {
    return {*codes, *reinterpret_cast<const uint16_t*>(scales)};
}

__device__ uint4 decode_word(Chunk chunk, int w) {
    unsigned words[4] = {chunk.codes.x, chunk.codes.y, chunk.codes.z, chunk.codes.w};
    __half2 scales = decode_scales(chunk.scales);
    return decode(words[w], w < 2 ? __low2half2(scales) : __high2half2(scales));
}

// wgmma reads a from shared memory in core matrices of 8 rows x 8 values: 128 bytes, or one pair from each lane.
// A stage is STAGE_K values of each row, as [band of 8 rows][core][lane], and a pass along k is four stages.
constexpr int STAGES = 4, STAGE_K = 64, PASS_K = STAGES * STAGE_K;
constexpr int CORE_BYTES = 128, CORES = STAGE_K / 8, BAND_WORDS = CORES * 32;

// A warp decodes a band of a stage, from half of each lane's chunk.
__device__ void store_band(unsigned* band, Chunk chunk, int half) {
    #pragma unroll
    for (int w = 0; w < 2; ++w) {
        unsigned* to = band + 4 * 32 * w + threadIdx.x % 32;
        uint4 pairs = decode_word(chunk, 2 * half + w);
        to[0] = pairs.x, to[32] = pairs.y, to[64] = pairs.z, to[96] = pairs.w;
    }
}

// Finds a lane's chunks in one row of an operand. A row beyond the edge repeats the last. Of every 128 values, lane l
// takes the chunk that starts at 32 * (l % 4), in a and in the weights alike.
struct Row {
    unsigned codes_at, scales_at, scales_step;

    __device__ Row(int row, int rows, int k, bool blocked)
        : codes_at((blockIdx.z * rows + min(row, rows - 1)) * (k / 32) + threadIdx.x % 4),
          scales_at(scale_offset(blockIdx.z, min(row, rows - 1), threadIdx.x % 4 * 2, rows, k, blocked)),
          scales_step(scale_offset(0, 0, 8, rows, k, blocked)) {}

    __device__ Chunk load(const uint4* codes, const uint8_t* scales, unsigned i) const {  // from the i-th 128 values
        return load_chunk(codes + codes_at + 4 * i, scales + scales_at + i * scales_step);
    }
};

// A warp's part of the left operand is 8 rows of b1 above the same 8 of b2, so a lane ends with a gate and its up.
struct Weights { uint4 steps[STAGE_K / 16]; };

__device__ Weights decode_weights(const Chunk (&chunks)[2], int half) {
    Weights weights;
    #pragma unroll
    for (int w = 0; w < 2; ++w) {
        uint4 gate = decode_word(chunks[0], 2 * half + w), up = decode_word(chunks[1], 2 * half + w);
        weights.steps[2 * w] = make_uint4(gate.x, up.x, gate.y, up.y);
        weights.steps[2 * w + 1] = make_uint4(gate.z, up.z, gate.w, up.w);
    }
    #pragma unroll
    for (uint4& w : weights.steps) asm volatile("" : "+r"(w.x), "+r"(w.y), "+r"(w.z), "+r"(w.w));  // finish before the fence
    return weights;
}

// The instruction lists its sums one by one, so each size needs its own text. All share one list of 128 operands.
#define ONE_SIZE(N, LISTED) if constexpr (2 * SUMS == N) \
    asm volatile("wgmma.mma_async.sync.aligned.m64n%133k16.f32.f16.f16 {" LISTED "}, {%128,%129,%130,%131}, %132, 1, 1, 1, 0;" \
                 : WGMMA_32(0), WGMMA_32(32), WGMMA_32(64), WGMMA_32(96) \
                 : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "l"(descriptor), "n"(N));
#define FOUR_SIZES(N, BEFORE, A, B, C, D) \
    ONE_SIZE(N + 8, BEFORE A) ONE_SIZE(N + 16, BEFORE A B) ONE_SIZE(N + 24, BEFORE A B C) ONE_SIZE(N + 32, BEFORE A B C D)
#define EIGHT_SIZES(N, BEFORE, A, B, C, D, ...) FOUR_SIZES(N, BEFORE, A, B, C, D) FOUR_SIZES(N + 32, BEFORE A B C D, __VA_ARGS__)

// Starts totals += left right^T, for 64 x 16 in the registers of four warps and 2 * SUMS x 16 in shared memory. `right`
// counts in 16 bytes, and so does its descriptor: the start, the distance to the next core along k, and to the next band.
template <int SUMS>
__device__ void start_wgmma(float (&totals)[SUMS], uint4 left, unsigned right) {
    uint64_t descriptor = (right + (CORE_BYTES / 16 << 16)) | uint64_t(CORES * CORE_BYTES / 16) << 32;
    float sums[128];  // the compiler drops those that the instruction does not list
    #pragma unroll
    for (int i = 0; i < SUMS; ++i) sums[i] = totals[i];
    EIGHT_SIZES(0, "", "%0,%1,%2,%3", ",%4,%5,%6,%7", ",%8,%9,%10,%11", ",%12,%13,%14,%15",
                ",%16,%17,%18,%19", ",%20,%21,%22,%23", ",%24,%25,%26,%27", ",%28,%29,%30,%31")
    EIGHT_SIZES(64, WGMMA_TO_31, ",%32,%33,%34,%35", ",%36,%37,%38,%39", ",%40,%41,%42,%43", ",%44,%45,%46,%47",
                ",%48,%49,%50,%51", ",%52,%53,%54,%55", ",%56,%57,%58,%59", ",%60,%61,%62,%63")
    EIGHT_SIZES(128, WGMMA_TO_63, ",%64,%65,%66,%67", ",%68,%69,%70,%71", ",%72,%73,%74,%75", ",%76,%77,%78,%79",
                ",%80,%81,%82,%83", ",%84,%85,%86,%87", ",%88,%89,%90,%91", ",%92,%93,%94,%95")
    EIGHT_SIZES(192, WGMMA_TO_95, ",%96,%97,%98,%99", ",%100,%101,%102,%103", ",%104,%105,%106,%107", ",%108,%109,%110,%111",
                ",%112,%113,%114,%115", ",%116,%117,%118,%119", ",%120,%121,%122,%123", ",%124,%125,%126,%127")
    #pragma unroll
    for (int i = 0; i < SUMS; ++i) totals[i] = sums[i];
}

// Starts a stage's products, and waits for those of the stage before. The sums are a tile of c, transposed.
template <int SUMS>
__device__ void multiply(float (&sums)[SUMS], const Weights& weights, unsigned stage) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    #pragma unroll
    for (int step = 0; step < STAGE_K / 16; ++step)
        start_wgmma(sums, weights.steps[step], stage + step * 2 * CORE_BYTES / 16);
    wgmma_commit();
    asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
}

// Writes out[batch][stage][band][core][lane].
__global__ void decode_a_kernel(const uint4* a, const uint8_t* sfa, unsigned* out, int m, int bands, int k, bool blocked) {
    int band = (blockIdx.y * blockDim.x + threadIdx.x) / 32;
    if (band >= bands) return;
    Chunk chunk = Row(8 * band + threadIdx.x % 32 / 4, m, k, blocked).load(a, sfa, blockIdx.x);
    size_t stage = blockIdx.z * (k / STAGE_K) + 2 * blockIdx.x;
    store_band(out + (stage * bands + band) * BAND_WORDS, chunk, 0);
    store_band(out + ((stage + 1) * bands + band) * BAND_WORDS, chunk, 1);
}

// Writes 16 bytes to the same place in the cluster's other block. They count towards that block's `landed`.
__device__ void send(float4* to, const float* values, Mbarrier* landed, int rank) {
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];"
                 :: "r"(cluster_address(to, rank)), "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]),
                    "r"(cluster_address(landed, rank)) : "memory");
}

// WARPS consumer warps decode the weights and multiply. One more group of four warps is the producer of a: it copies
// what decode_a_kernel wrote. A few rows are not worth that launch, so if FUSED, a warp for each band decodes them here.
// With two SPLITS a pair of blocks shares a tile, and each takes half of k. Without, two blocks of the shortest tile
// fit on an SM, so that one reads weights while the other starts or ends.
template <int WARPS, int TILE_M, int SPLITS, bool FUSED>
__global__ void __launch_bounds__(32 * WARPS + (FUSED ? 4 * TILE_M : 128), TILE_M == 16 && SPLITS == 1 ? 2 : 1)
dual_gemm_kernel(const uint4* a, const uint4* b1, const uint4* b2, const uint8_t* sfa, const uint8_t* sfb1,
                 const uint8_t* sfb2, __half* c, int m, int n, int k, bool blocked) {
    constexpr int RING = TILE_M <= 128 ? 2 : 1;  // passes of a in shared memory: a short one cannot hide the next's copy
    constexpr int BANDS = TILE_M / 8, STAGE_WORDS = BANDS * BAND_WORDS, SLOTS = RING * STAGES;
    constexpr int TILE_N = 8 * WARPS, PITCH = TILE_N + 8, ROWS = TILE_M / SPLITS;
    extern __shared__ __align__(128) unsigned stages[];  // SLOTS of a, then [ROWS][PITCH] of c, then the partner's sums
    __shared__ Mbarrier full[SLOTS], empty[SLOTS], received;
    __half* tile = reinterpret_cast<__half*>(stages + SLOTS * STAGE_WORDS);
    int lane = threadIdx.x % 32, rank = blockIdx.x % SPLITS, top = blockIdx.x / SPLITS * TILE_M;
    int warp = __shfl_sync(0xffffffff, threadIdx.x / 32, 0);  // the shuffle tells the compiler that all lanes agree
    int first = k / PASS_K * rank / SPLITS, passes = k / PASS_K * (rank + 1) / SPLITS - first;
    if (threadIdx.x == 0) {
        for (int s = 0; s < SLOTS; ++s) full[s].init(FUSED ? BANDS : 1), empty[s].init(WARPS);
        if (SPLITS == 2) received.init(1), received.arrive_expect(ROWS * TILE_N * sizeof(float2));
        fence_proxy_async();  // the TMA unit must see them initialised
    }
    if (SPLITS == 2)  // cluster_sync() in two halves, so that nobody waits yet
        asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;" ::: "memory");
    __syncthreads();  // and so must every thread

    if (FUSED && warp >= WARPS) {
        int band = warp - WARPS;
        Row row(top + 8 * band + lane / 4, m, k, blocked);
        Chunk next[2] = {row.load(a, sfa, 2 * first), row.load(a, sfa, 2 * first + 1)};
        #pragma unroll 1
        for (int pass = 0; pass < passes; ++pass) {
            Chunk now[2] = {next[0], next[1]};
            int later = first + min(pass + 1, passes - 1);
            next[0] = row.load(a, sfa, 2 * later), next[1] = row.load(a, sfa, 2 * later + 1);
            #pragma unroll
            for (int s = 0; s < STAGES; ++s) {
                int slot = pass % RING * STAGES + s;
                empty[slot].wait(pass / RING - 1);
                store_band(stages + slot * STAGE_WORDS + band * BAND_WORDS, now[s / 2], s % 2);
                fence_proxy_async();
                __syncwarp();
                if (lane == 0) full[slot].arrive();
            }
        }
        return;
    }
    if (!FUSED && warp >= WARPS) {
        lower_registers<32>();  // for the consumers to take
        if (threadIdx.x != 32 * WARPS) return;
        unsigned step = gridDim.x / SPLITS * STAGE_WORDS / 4;
        a += size_t(blockIdx.z * (k / PASS_K) + first) * STAGES * step + top / TILE_M * STAGE_WORDS / 4;
        for (unsigned turn = 0; turn < passes * STAGES; ++turn, a += step) {
            empty[turn % SLOTS].wait(turn / SLOTS - 1);
            full[turn % SLOTS].arrive_expect(4 * STAGE_WORDS);
            bulk_load(stages + turn % SLOTS * STAGE_WORDS, a, 4 * STAGE_WORDS, &full[turn % SLOTS]);
        }
        return;
    }
    if (!FUSED) raise_registers<WARPS == 8 ? 232 : 160>();

    Row row(blockIdx.y * TILE_N + 8 * warp + lane / 4, n, k, blocked);
    Chunk next[2][2];  // the two halves of a pass, of b1 and of b2
    auto load_weights = [&](unsigned pass) {
        #pragma unroll
        for (int half = 0; half < 2; ++half)
            next[half][0] = row.load(b1, sfb1, 2 * pass + half), next[half][1] = row.load(b2, sfb2, 2 * pass + half);
    };

    // In a cluster an address also holds the block's rank, which a descriptor has no room for.
    unsigned start = (SPLITS == 2 ? shared_address(stages) % 0x40000 : shared_address(stages)) / 16;
    float sums[TILE_M / 2] = {};
    pin(sums);
    load_weights(first);
    #pragma unroll 2
    for (int pass = 0; pass < passes; ++pass) {
        Chunk now[2][2] = {{next[0][0], next[0][1]}, {next[1][0], next[1][1]}};
        load_weights(first + min(pass + 1, passes - 1));
        #pragma unroll
        for (int s = 0; s < STAGES; ++s) {
            unsigned slot = unsigned(pass) % RING * STAGES + s;
            Weights weights = decode_weights(now[s / 2], s % 2);  // while the previous stage's products run
            full[slot].wait(unsigned(pass) / RING);
            multiply(sums, weights, start + slot * STAGE_WORDS / 4);
            if (lane == 0 && (s > 0 || pass > 0)) empty[(slot + SLOTS - 1) % SLOTS].arrive();
        }
    }
    wgmma_wait(sums);

    if constexpr (SPLITS == 2) {  // SiLU needs whole sums, so each block hands over those of the other's half of the rows
        float4* inbox = reinterpret_cast<float4*>(tile + ROWS * PITCH) + threadIdx.x;
        asm volatile("barrier.cluster.wait;" ::: "memory");  // the other block has begun
        #pragma unroll
        for (int i = 0; i < ROWS / 2; ++i)
            if (rank == 1) { float lower = sums[i]; sums[i] = sums[ROWS / 2 + i]; sums[ROWS / 2 + i] = lower; }
        #pragma unroll
        for (int i = 0; i < ROWS / 8; ++i) send(inbox + 32 * WARPS * i, sums + ROWS / 2 + 4 * i, &received, 1 - rank);
        received.wait(0);
        #pragma unroll
        for (int i = 0; i < ROWS / 8; ++i) {
            float4 other = inbox[32 * WARPS * i];
            sums[4 * i] += other.x, sums[4 * i + 1] += other.y, sums[4 * i + 2] += other.z, sums[4 * i + 3] += other.w;
        }
        top += rank * ROWS;
    }

    // A lane holds one column of c. Passing through shared memory turns that into 16-byte pieces of rows.
    #pragma unroll
    for (int i = 0; i < ROWS / 8; ++i)
        #pragma unroll
        for (int e = 0; e < 2; ++e)
            tile[(8 * i + lane % 4 * 2 + e) * PITCH + 8 * warp + lane / 4] = gated(sums[4 * i + e], sums[4 * i + 2 + e]);
    sync_threads(1, 32 * WARPS);  // the consumers alone
    int piece = threadIdx.x % WARPS * 8, left = blockIdx.y * TILE_N + piece;
    #pragma unroll 2
    for (int i = threadIdx.x / WARPS; i < min(ROWS, m - top); i += 32) {
        __half *from = tile + i * PITCH + piece, *to = c + (blockIdx.z * m + top + i) * n + left;
        if (n % 8 == 0 && left < n) {
            *reinterpret_cast<uint4*>(to) = *reinterpret_cast<uint4*>(from);
        } else {
            #pragma unroll 1
            for (int j = 0; j < min(8, n - left); ++j) to[j] = from[j];
        }
    }
}
