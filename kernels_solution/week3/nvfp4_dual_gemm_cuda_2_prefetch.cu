// Rung 2: load the next pass's packed groups into registers while the tensor cores work on this one.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

// Where an operand of `row_count` rows keeps the scale of a row's group of 16.
__device__ int scale_offset(int batch, int row, int group, int row_count, int k, bool blocked) {
    if (!blocked) return (batch * row_count + row) * (k / 16) + group;
    int tile = (batch * ((row_count + 127) / 128) + row / 128) * (k / 64) + group / 4;
    return 512 * tile + 16 * (row % 32) + 4 * (row % 128 / 32) + group % 4;
}

// sum += a b^T, for 16 x 16 of a and 8 x 16 of b. All 32 lanes call it, each with its own fragments.
__device__ void mma(float sum[4], const unsigned a[4], unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Four 8 x 8 matrices from shared memory. Lanes 8i to 8i + 7 point to the rows of matrix i, which arrives in out[i].
__device__ void ldmatrix(unsigned out[4], const __half* row) {
    unsigned address = __cvta_generic_to_shared(row);
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3]) : "r"(address) : "memory");
}

constexpr float UNSCALE = 128.0f * 128.0f;  // both operands are decoded 2^7 too small

// 2^7 times an E4M3 scale of 0 or more, in both halves.
__device__ __half2 decode_scale(unsigned code) {
    // STEP: move the bits, and multiply.
    return __hmul2(__half2half2(__ushort_as_half(code << 7)), __float2half2_rn(32768.0f));
    // END STEP
}

// 2^-7 times a word's 8 scaled values, exactly, as pairs of FP16 in the order (0, 4), (1, 5), (2, 6), (3, 7).
__device__ uint4 decode(unsigned word, __half2 scale) {
    // STEP: four pairs, each by a shift, two masks and a multiplication.
    unsigned pairs[4];
    #pragma unroll
    for (int i = 0; i < 4; ++i) {
        unsigned raised = word << (12 - 4 * i);  // codes i and i + 4 are now at the tops of the two halves
        unsigned bits = (raised & 0x80008000) | (raised >> 3 & 0x0e000e00);
        __half2 scaled = __hmul2(*reinterpret_cast<__half2*>(&bits), scale);
        pairs[i] = *reinterpret_cast<unsigned*>(&scaled);
    }
    return make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
    // END STEP
}

__device__ __half gated(float gate_sum, float up_sum) {
    // STEP: put back UNSCALE, and apply the gate.
    float gate = UNSCALE * gate_sum, up = UNSCALE * up_sum;
    return __float2half(__fdividef(gate, 1.0f + __expf(-gate)) * up);
    // END STEP
}

constexpr int TILE_M = 128, TILE_N = 64, TILE_K = 64;  // a block's tile of c, and the steps along k in a pass
constexpr int WARP_M = 32, WARP_N = 32;                // a warp's patch of that tile
constexpr int THREADS = 32 * (TILE_M / WARP_M) * (TILE_N / WARP_N);
constexpr int PITCH = TILE_K + 8;    // halves from one row of a shared tile to the next
constexpr int GROUPS = TILE_K / 16;  // in a row of a tile

struct Group { uint2 codes; unsigned scale; };  // 16 values, still packed

// A row beyond the edge repeats the last, and feeds only sums that are never stored.
__device__ Group load_group(const uint2* codes, const uint8_t* scales, int row, int group, int rows, int k, bool blocked) {
    // STEP: load one group's codes and its scale, from the batch blockIdx.z.
    int batch = blockIdx.z, source = min(row, rows - 1);
    return {codes[(batch * rows + source) * (k / 16) + group], scales[scale_offset(batch, source, group, rows, k, blocked)]};
    // END STEP
}

__device__ void store_decoded(__half* to, Group group) {
    // STEP: decode the group, and write its 16 halves.
    __half2 scale = decode_scale(group.scale);
    reinterpret_cast<uint4*>(to)[0] = decode(group.codes.x, scale);
    reinterpret_cast<uint4*>(to)[1] = decode(group.codes.y, scale);
    // END STEP
}

constexpr int SWEEP = THREADS / GROUPS;  // the rows that the block covers with one group for each thread
static_assert(TILE_N == SWEEP && TILE_M == 2 * SWEEP, "a thread decodes two groups of a, one of b1 and one of b2");

__global__ void dual_gemm_kernel(const uint2* a, const uint2* b1, const uint2* b2, const uint8_t* sfa, const uint8_t* sfb1,
                                 const uint8_t* sfb2, __half* c, int m, int n, int k, bool blocked) {
    __shared__ __align__(16) __half a_tile[TILE_M][PITCH], b1_tile[TILE_N][PITCH], b2_tile[TILE_N][PITCH];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32, batch = blockIdx.z;
    int top = blockIdx.x * TILE_M, left = blockIdx.y * TILE_N;  // the tile's corner in c
    int warp_top = warp / (TILE_N / WARP_N) * WARP_M, warp_left = warp % (TILE_N / WARP_N) * WARP_N;  // within the tile
    float gate[WARP_M / 16][WARP_N / 8][4] = {}, up[WARP_M / 16][WARP_N / 8][4] = {};

    int my_row = threadIdx.x / GROUPS, my_group = threadIdx.x % GROUPS;
    Group next[4];
    auto load_pass = [&](int start) {
        // STEP: load this thread's four groups of the pass that begins at `start`.
        int group = start / 16 + my_group;
        next[0] = load_group(a, sfa, top + my_row, group, m, k, blocked);
        next[1] = load_group(a, sfa, top + SWEEP + my_row, group, m, k, blocked);
        next[2] = load_group(b1, sfb1, left + my_row, group, n, k, blocked);
        next[3] = load_group(b2, sfb2, left + my_row, group, n, k, blocked);
        // END STEP
    };

    load_pass(0);
    for (int start = 0; start < k; start += TILE_K) {
        // STEP: decode `next` into the tiles, ask for the next pass if there is one, and wait for the tiles.
        store_decoded(&a_tile[my_row][16 * my_group], next[0]);
        store_decoded(&a_tile[SWEEP + my_row][16 * my_group], next[1]);
        store_decoded(&b1_tile[my_row][16 * my_group], next[2]);
        store_decoded(&b2_tile[my_row][16 * my_group], next[3]);
        if (start + TILE_K < k) load_pass(start + TILE_K);  // nothing waits for these loads until the next pass
        __syncthreads();                                    // the tiles are full
        // END STEP

        // STEP: day 16's inner loop, for `gate` and `up`. Then wait until the tiles are free.
        #pragma unroll
        for (int step = 0; step < TILE_K; step += 16) {
            unsigned a_parts[WARP_M / 16][4];
            #pragma unroll
            for (int i = 0; i < WARP_M / 16; ++i)
                ldmatrix(a_parts[i], &a_tile[warp_top + 16 * i + lane % 16][step + lane / 16 * 8]);
            #pragma unroll
            for (int j = 0; j < WARP_N / 16; ++j) {
                unsigned b1_part[4], b2_part[4];
                int row = warp_left + 16 * j + lane / 16 * 8 + lane % 8, col = step + lane / 8 % 2 * 8;
                ldmatrix(b1_part, &b1_tile[row][col]);
                ldmatrix(b2_part, &b2_tile[row][col]);
                #pragma unroll
                for (int i = 0; i < WARP_M / 16; ++i) {
                    mma(gate[i][2 * j], a_parts[i], b1_part[0], b1_part[1]);
                    mma(gate[i][2 * j + 1], a_parts[i], b1_part[2], b1_part[3]);
                    mma(up[i][2 * j], a_parts[i], b2_part[0], b2_part[1]);
                    mma(up[i][2 * j + 1], a_parts[i], b2_part[2], b2_part[3]);
                }
            }
        }
        __syncthreads();  // nobody is still reading them
        // END STEP
    }

    #pragma unroll
    for (int i = 0; i < WARP_M / 16; ++i)
        #pragma unroll
        for (int j = 0; j < WARP_N / 8; ++j)
            #pragma unroll
            for (int e = 0; e < 4; ++e) {
                // STEP: store sum e of fragment [i][j], gated, if it lies inside c.
                int row = top + warp_top + 16 * i + lane / 4 + e / 2 * 8;
                int col = left + warp_left + 8 * j + lane % 4 * 2 + e % 2;
                if (row < m && col < n) c[(batch * m + row) * n + col] = gated(gate[i][j][e], up[i][j][e]);
                // END STEP
            }
}
