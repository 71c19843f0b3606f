// FlashAttention for Hopper. One thread feeds tiles to rings in shared memory, and warpgroups multiply them.
#include <hopper.cuh>

constexpr int WARPGROUP = 128;  // the four warps that share a wgmma. Each warpgroup has 64 queries.
constexpr unsigned ALL_LANES = 0xffffffff;

// ---- Tiles, which the TMA copies ----

// Panels of 64 dimensions, with 128 bytes to a row. The 16-byte piece p of row r lies at p ^ r % 8, which avoids bank
// conflicts, and that pattern repeats every 1,024 bytes.
template <int ROWS, int DIM>
struct alignas(1024) Tile {
    __half panels[DIM / 64][ROWS][64];
};

// Tiles are numbered as they are sent, and tile t lies in slot t % SLOTS. A slot has two mbarriers: `full` opens
// when its bytes have landed, and `empty` when every warp that reads it has finished.
template <int ROWS, int DIM, int SLOTS>
struct Ring {
    Tile<ROWS, DIM> tiles[SLOTS];
    Mbarrier full[SLOTS], empty[SLOTS];

    __device__ void set_up(int warps) {
        for (int slot = 0; slot < SLOTS; ++slot) full[slot].init(1), empty[slot].init(warps);
    }

    // Rows beyond the end of the head arrive as zeros.
    __device__ void send(unsigned t, const CUtensorMap* map, int head, int row) {
        empty[t % SLOTS].wait(t / SLOTS - 1);
        full[t % SLOTS].arrive_expect(sizeof(tiles[0]));
        for (int panel = 0; panel < DIM / 64; ++panel)
            tma_load(tiles[t % SLOTS].panels[panel], map, 64 * panel, row, head, &full[t % SLOTS]);
    }

    __device__ const Tile<ROWS, DIM>& receive(unsigned t) {
        full[t % SLOTS].wait(t / SLOTS);
        return tiles[t % SLOTS];
    }

    __device__ void release(unsigned t) {
        if (threadIdx.x % 32 == 0) empty[t % SLOTS].arrive();
    }
};

// ---- The two products, which wgmma works out in the background ----
// A warp's share of the weights and the sums is laid out as the fragments of flash_attention_cuda, end to end.

// Starts scores = queries keysᵀ, for the 64 queries from `row` on. A descriptor counts in units of 16 bytes.
template <int QUERIES, int KEYS, int DIM>
__device__ void start_scores(float (&scores)[KEYS / 2], const Tile<QUERIES, DIM>& q, int row,
                             const Tile<KEYS, DIM>& k) {
    uint64_t a = descriptor_128(q.panels[0][row]), b = descriptor_128(&k);
    wgmma_fence(scores);
    #pragma unroll
    for (int i = 0; i < DIM / 16; ++i)
        wgmma(scores, a + (i / 4 * sizeof(q.panels[0]) + i % 4 * 32) / 16,
              b + (i / 4 * sizeof(k.panels[0]) + i % 4 * 32) / 16, i > 0);
    wgmma_commit();
}

// Starts sums += weights values. This form of wgmma takes `a` from registers, and its last 1 says that `b` lies the
// other way. So it steps down the tile, and its descriptor also holds the distance to the next panel.
template <int KEYS, int DIM>
__device__ void start_total(float (&sums)[DIM / 2], const unsigned (&weights)[KEYS / 4], const Tile<KEYS, DIM>& v) {
    uint64_t b = descriptor_128(&v) & ~(0x3fffull << 16) | sizeof(v.panels[0]) / 16 << 16;
    wgmma_fence(sums);
    #pragma unroll
    for (int i = 0; i < KEYS / 4; i += 4, b += 16 * 128 / 16) {
        const unsigned* a = weights + i;
        if constexpr (DIM == 64)
            asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16"
                         " {" WGMMA_TO_31 "}, {%32,%33,%34,%35}, %36, 1, 1, 1, 1;"
                         : WGMMA_32(0) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
        else
            asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16"
                         " {" WGMMA_TO_63 "}, {%64,%65,%66,%67}, %68, 1, 1, 1, 1;"
                         : WGMMA_32(0), WGMMA_32(32) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
    }
    wgmma_commit();
}

// ---- The online softmax ----

// Two floats, rounded to FP16, in one register.
__device__ unsigned pack(float first, float second) {
    __half2 pair = __floats2half2_rn(first, second);
    return *reinterpret_cast<unsigned*>(&pair);
}

__device__ float power_of_2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// A lane works for two queries. Element i of an accumulator is for query i / 2 % 2, and for column
// i / 4 * 8 + i % 2 counted from the lane's first. This is the largest of query r's, over its four lanes.
template <int SCORES>
__device__ float row_maximum(const float (&scores)[SCORES], int r) {
    float high = scores[2 * r];
    #pragma unroll
    for (int i = 2 * r; i < SCORES; i += 4) high = fmaxf(fmaxf(high, scores[i]), scores[i + 1]);
    for (int bit = 1; bit < 4; bit *= 2) high = fmaxf(high, __shfl_xor_sync(ALL_LANES, high, bit));
    return high;
}

// m counts in powers of 2, as `scale` does.
template <int DIM>
struct Summary {
    float m[2], d[2] = {}, total[DIM / 2] = {};
    bool m_rose = false;  // in the last pass, for any query of the warp
    float rescale[2];     // if so, what `total` has yet to be multiplied by

    // Turns the first tile's scores into weights.
    template <int SCORES>
    __device__ void weigh_first(float (&scores)[SCORES], float scale) {
        m[0] = row_maximum(scores, 0) * scale, m[1] = row_maximum(scores, 1) * scale;
        #pragma unroll
        for (int i = 0; i < SCORES; ++i) d[i / 2 % 2] += scores[i] = power_of_2(scores[i] * scale - m[i / 2 % 2]);
    }

    // The same for a later tile. It leaves `total` alone, since a product is still adding to it.
    // Any m gives the same result while the weights fit FP16, so m stays until a weight would pass 2^8. To see whether
    // one would, compare the floats' bits as integers: Hopper takes the largest of three of those in one instruction.
    template <int SCORES>
    __device__ void weigh(float (&scores)[SCORES], float scale) {
        int highest[2] = {};
        #pragma unroll
        for (int i = 0; i < SCORES; ++i) {
            scores[i] = scores[i] * scale - m[i / 2 % 2];
            highest[i / 2 % 2] = max(highest[i / 2 % 2], __float_as_int(scores[i]));
        }
        m_rose = __any_sync(ALL_LANES, max(highest[0], highest[1]) > __float_as_int(8.0f));
        if (m_rose) {
            #pragma unroll
            for (int r = 0; r < 2; ++r) {
                float new_m = m[r] + fmaxf(row_maximum(scores, r), 0), rise = new_m - m[r];
                m[r] = new_m, rescale[r] = power_of_2(-rise), d[r] *= rescale[r];
                #pragma unroll
                for (int i = 2 * r; i < SCORES; i += 4) scores[i] -= rise, scores[i + 1] -= rise;
            }
        }
        #pragma unroll
        for (int i = 0; i < SCORES; ++i) d[i / 2 % 2] += scores[i] = power_of_2(scores[i]);
    }

    __device__ void rescale_total() {
        if (!m_rose) return;
        #pragma unroll
        for (int i = 0; i < DIM / 2; ++i) total[i] *= rescale[i / 2 % 2];
    }

    // Stores the lane's two queries, `upper` and `upper + 8`, where they exist.
    __device__ void store(__half* out, float* lse, int upper, int n_queries) {
        #pragma unroll
        for (int r = 0; r < 2; ++r)
            for (int bit = 1; bit < 4; bit *= 2) d[r] += __shfl_xor_sync(ALL_LANES, d[r], bit);
        #pragma unroll
        for (int r = 0; r < 2; ++r) {
            int query = upper + 8 * r, member = threadIdx.x % 4;
            float share = __fdividef(1.0f, d[r]);
            #pragma unroll
            for (int j = 0; j < DIM / 8; j += 2) {
                // Neighbouring lanes trade a pair, so that four lanes write a whole sector of 32 bytes.
                unsigned left = pack(total[4 * j + 2 * r] * share, total[4 * j + 2 * r + 1] * share);
                unsigned right = pack(total[4 * j + 2 * r + 4] * share, total[4 * j + 2 * r + 5] * share);
                unsigned traded = __shfl_xor_sync(ALL_LANES, member % 2 ? left : right, 1);
                uint2* four = reinterpret_cast<uint2*>(&out[query * DIM + 8 * (j + member % 2) + member / 2 * 4]);
                if (query < n_queries) *four = member % 2 ? uint2{traded, right} : uint2{left, traded};
            }
            if (query < n_queries && member == 0) lse[query] = (m[r] + __log2f(d[r])) * float(M_LN2);
        }
    }
};

// ---- The kernel ----

// A job is one tile of the queries of one head, and under a causal mask the later tiles are the longer jobs. Heads are
// taken a section at a time, whose keys and values stay in the L2. From section to section the jobs get longer and
// shorter by turns, and end on the shortest. They are dealt to the blocks from the left and from the right by turns.
// So each block gets about the same work, with no counter to share.
struct Jobs {
    int heads, tiles, section_heads;
    int head, tile;  // of the job that was taken last

    __device__ static int seat(int round) { return round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x; }

    // How many this block gets.
    __device__ int count() const {
        int whole_rounds = heads * tiles / gridDim.x;
        return whole_rounds + (seat(whole_rounds) < heads * tiles % gridDim.x);
    }

    __device__ void take(int round) {
        int job = round * gridDim.x + seat(round);
        int section = job / (section_heads * tiles), place = job % (section_heads * tiles);
        int size = min(section_heads, heads - section * section_heads), later = (heads - 1) / section_heads - section;
        head = section * section_heads + place % size;
        tile = later % 2 ? place / size : tiles - 1 - place / size;
    }
};

// There is one block for each SM, and it takes job after job. Its CONSUMERS warpgroups each take KEYS keys a pass.
template <int DIM, int CONSUMERS, int KEYS>
__global__ void __launch_bounds__((CONSUMERS + 1) * WARPGROUP, 1)
flash_attention_kernel(const __grid_constant__ CUtensorMap q_map, const __grid_constant__ CUtensorMap k_map,
                       const __grid_constant__ CUtensorMap v_map, __half* out, float* lse, int heads, int n_queries,
                       int n_keys, int group, int reach, float scale, int section_heads) {
    constexpr int QUERIES = 64 * CONSUMERS;
    struct Shared {
        Ring<QUERIES, DIM, 2> queries;
        Ring<KEYS, DIM, 512 / KEYS> ring;  // keys and values by turns
    };
    extern __shared__ __align__(1024) char memory[];
    auto& queries = reinterpret_cast<Shared*>(memory)->queries;
    auto& ring = reinterpret_cast<Shared*>(memory)->ring;
    if (threadIdx.x == 0) queries.set_up(4 * CONSUMERS), ring.set_up(4 * CONSUMERS), fence_proxy_async();
    __syncthreads();

    Jobs jobs{heads, (n_queries + QUERIES - 1) / QUERIES, section_heads};
    auto keys_seen = [&](int end) { return min(min(end, n_queries) + reach, n_keys); };  // by the queries before `end`
    unsigned t = 0;  // the next tile in the ring

    // The shuffle tells the compiler that a warp's lanes all go the same way.
    int role = __shfl_sync(ALL_LANES, threadIdx.x / WARPGROUP, 0);
    if (role == 0) {
        lower_registers<32>();  // the producer gives its registers to the consumers
        if (threadIdx.x > 0) return;
        for (int job = 0; job < jobs.count(); ++job) {
            jobs.take(job);
            queries.send(job, &q_map, jobs.head, jobs.tile * QUERIES);
            for (int first = 0; first < keys_seen((jobs.tile + 1) * QUERIES); first += KEYS) {
                ring.send(t++, &k_map, jobs.head / group, first);
                ring.send(t++, &v_map, jobs.head / group, first);
            }
        }
    } else {
        raise_registers<CONSUMERS == 2 ? 232 : 112>();
        // The warpgroups take turns to start their products, so that one's softmax runs beside another's products.
        constexpr bool TURNS = DIM == 128 || CONSUMERS == 4;  // two with heads of 64 do better without
        auto take_turn = [&] { if (TURNS) sync_threads(role, 2 * WARPGROUP); };
        auto pass_turn = [&] {
            if (TURNS) asm volatile("bar.arrive %0, %1;" :: "r"(role % CONSUMERS + 1), "n"(2 * WARPGROUP) : "memory");
        };
        if (role == CONSUMERS) pass_turn();

        for (int job = 0; job < jobs.count(); ++job) {
            jobs.take(job);
            int row = 64 * (role - 1), top = jobs.tile * QUERIES + row;  // the warpgroup's first query
            int upper = top + threadIdx.x % WARPGROUP / 32 * 16 + threadIdx.x % 32 / 4;  // and the lane's
            float scores[KEYS / 2];
            unsigned weights[KEYS / 4];
            Summary<DIM> summary;

            auto mask = [&](int first) {
                if (first + KEYS <= min(top + reach + 1, n_keys)) return;  // only edge tiles are masked
                #pragma unroll
                for (int i = 0; i < KEYS / 2; ++i) {
                    int last = min(upper + i / 2 % 2 * 8 + reach, n_keys - 1);
                    if (i / 4 * 8 + i % 2 > last - first - int(threadIdx.x % 4) * 2) scores[i] = -INFINITY;
                }
            };
            auto round_weights = [&] {
                #pragma unroll
                for (int i = 0; i < KEYS / 4; ++i) weights[i] = pack(scores[2 * i], scores[2 * i + 1]);
            };

            // The first pass has no earlier weights to multiply.
            auto& q = queries.receive(job);
            start_scores(scores, q, row, ring.receive(t));
            wgmma_wait<0>(scores);
            ring.release(t++);
            mask(0);
            summary.weigh_first(scores, scale);
            round_weights();

            // Tile t holds the values of the pass before, t + 1 this pass's keys, and t + 2 its values.
            // The tensor cores multiply the old weights by their values while the warps work out the new weights.
            int first = KEYS;
            for (int stop = top < n_queries ? keys_seen(top + 64) : 0; first < stop; first += KEYS, t += 2) {
                auto& k = ring.receive(t + 1);
                take_turn();
                start_scores(scores, q, row, k);
                summary.rescale_total();
                start_total(summary.total, weights, ring.receive(t));
                pass_turn();
                wgmma_wait<1>(scores);
                ring.release(t + 1);
                mask(first);
                summary.weigh(scores, scale);
                pin(scores);
                ring.receive(t + 2);  // waiting here keeps ptxas from moving the next line ahead of the exponentials
                wgmma_wait<0>(summary.total);
                ring.release(t);
                round_weights();
            }
            queries.release(job);
            summary.rescale_total();
            start_total(summary.total, weights, ring.receive(t));
            wgmma_wait<0>(summary.total);
            ring.release(t++);

            // Later queries of the job may see more keys. Those passes go by with no work.
            for (; first < keys_seen((jobs.tile + 1) * QUERIES); first += KEYS) {
                take_turn(), pass_turn();
                for (int i = 0; i < 2; ++i) ring.receive(t), ring.release(t++);
            }
            summary.store(out + jobs.head * n_queries * DIM, lse + jobs.head * n_queries, upper, n_queries);
        }
        if (role == 1) take_turn();  // the last that was passed
    }
}
