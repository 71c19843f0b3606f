// Rung 3: decode a once and copy it with cp.async; decode the weights in the registers that the tensor cores read.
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

constexpr float UNSCALE = 128.0f * 128.0f;  // both operands are decoded 2^7 too small

// 2^7 times an E4M3 scale of 0 or more, in both halves.
__device__ __half2 decode_scale(unsigned code) {
    // STEP: move the bits, and multiply.
    return __hmul2(__half2half2(__ushort_as_half(code << 7)), __float2half2_rn(32768.0f));
    // END STEP
}

// 2^-7 times a word's 8 scaled values, exactly, as pairs of FP16 in the order (0, 2), (4, 6), (1, 3), (5, 7).
__device__ uint4 decode(unsigned word, __half2 scale) {
    // STEP: make four top bytes at a time, spread them with __byte_perm, and multiply.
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
    // END STEP
}

__device__ __half gated(float gate_sum, float up_sum) {
    // STEP: put back UNSCALE, and apply the gate.
    float gate = UNSCALE * gate_sum, up = UNSCALE * up_sum;
    return __float2half(__fdividef(gate, 1.0f + __expf(-gate)) * up);
    // END STEP
}

// The order of the terms of a sum is free, if both operands agree on it. So of every TILE_K values in a row, lane l takes
// the 32 that start at 32 * (l % 4): a chunk, which is one 16-byte load. Each of a chunk's 4 words feeds two mma steps.
constexpr int TILE_K = 128;
constexpr int STRIP = 8 * 32;  // fragments in 16 rows x TILE_K of decoded a: 8 steps, 32 lanes

struct Chunk { uint4 codes; unsigned scales; };  // 32 values, still packed, and their two scale bytes

__device__ Chunk load_chunk(const uint4* codes, const uint8_t* scales) {
    // STEP: one 16-byte load and one of 2 bytes.
    return {*codes, *reinterpret_cast<const uint16_t*>(scales)};
    // END STEP
}

__device__ uint4 decode_word(Chunk chunk, int w) {
    // STEP: decode word w of the four, with its group's scale.
    unsigned words[4] = {chunk.codes.x, chunk.codes.y, chunk.codes.z, chunk.codes.w};
    return decode(words[w], decode_scale(w < 2 ? chunk.scales & 0xff : chunk.scales >> 8));
    // END STEP
}

// A warp decodes a strip, and writes finished fragments: out[batch][tile of rows][tile of k][strip][step][lane].
__global__ void decode_a_kernel(const uint4* a, const uint8_t* sfa, uint4* out, int m, int k, bool blocked) {
    int lane = threadIdx.x % 32, strip = threadIdx.x / 32, strips = blockDim.x / 32, batch = blockIdx.z;
    int column = 4 * blockIdx.x + lane % 4;  // in chunks
    Chunk chunks[2];
    #pragma unroll
    for (int half = 0; half < 2; ++half) {
        // STEP: load the chunk of row lane / 4 of this half of the strip. Clamp the row.
        int row = min(16 * (blockIdx.y * strips + strip) + 8 * half + lane / 4, m - 1);  // beyond the edge, repeat the last
        chunks[half] = load_chunk(a + (batch * m + row) * (k / 32) + column, sfa + scale_offset(batch, row, 2 * column, m, k, blocked));
        // END STEP
    }
    out += (((batch * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * strips + strip) * STRIP + lane;
    #pragma unroll
    for (int w = 0; w < 4; ++w) {
        // STEP: decode word w of both chunks, and write the fragments of steps 2w and 2w + 1.
        uint4 upper = decode_word(chunks[0], w), lower = decode_word(chunks[1], w);
        out[32 * (2 * w)] = make_uint4(upper.x, lower.x, upper.y, lower.y);
        out[32 * (2 * w + 1)] = make_uint4(upper.z, lower.z, upper.w, lower.w);
        // END STEP
    }
}

// A warp's patch of c is 16 * STRIPS rows by 8 * BANDS columns, and a block is WARPS patches side by side.
constexpr int STRIPS = 8, BANDS = 2, WARPS = 4;

__global__ void __launch_bounds__(32 * WARPS)
dual_gemm_kernel(const uint4* a, const uint4* b1, const uint4* b2, const uint8_t* sfb1, const uint8_t* sfb2, __half* c,
                 int m, int n, int k, bool blocked) {
    constexpr int THREADS = 32 * WARPS, STAGE = STRIPS * STRIP;
    extern __shared__ uint4 stages[];  // [2][STRIPS][step][lane]
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32, batch = blockIdx.z;
    int top = blockIdx.x * 16 * STRIPS, left = (blockIdx.y * WARPS + warp) * 8 * BANDS;  // the patch's corner in c
    int passes = k / TILE_K;
    a += (batch * gridDim.x + blockIdx.x) * passes * STAGE + threadIdx.x;

    // Where this lane's next chunks of b1 and b2 lie. Working that out afresh in every pass would cost more than decoding.
    unsigned codes_at[BANDS], scales_at[BANDS], scales_step = scale_offset(0, 0, TILE_K / 16, n, k, blocked);
    #pragma unroll
    for (int j = 0; j < BANDS; ++j) {
        // STEP: find this lane's first chunk in band j, and its scales.
        int row = min(left + 8 * j + lane / 4, n - 1), column = lane % 4;
        codes_at[j] = (batch * n + row) * (k / 32) + column;
        scales_at[j] = scale_offset(batch, row, 2 * column, n, k, blocked);
        // END STEP
    }

    Chunk next[BANDS][2];
    auto start_fetching = [&](int pass) {  // the weights into registers, and a into shared memory
        // STEP: load `next`, and move the offsets on.
        #pragma unroll
        for (int j = 0; j < BANDS; ++j) {
            next[j][0] = load_chunk(b1 + codes_at[j], sfb1 + scales_at[j]);
            next[j][1] = load_chunk(b2 + codes_at[j], sfb2 + scales_at[j]);
            codes_at[j] += TILE_K / 32;
            scales_at[j] += scales_step;
        }
        // END STEP
        // STEP: start to copy a stage of a, 16 bytes a thread at a time, and move `a` on.
        uint4* to = stages + pass % 2 * STAGE + threadIdx.x;
        #pragma unroll
        for (int i = 0; i < STAGE; i += THREADS) __pipeline_memcpy_async(to + i, a + i, 16);
        __pipeline_commit();
        a += STAGE;
        // END STEP
    };

    float sums[STRIPS][BANDS][2][4] = {};  // [2]: the gate, and the up
    start_fetching(0);
    #pragma unroll 1
    for (int pass = 0; pass < passes; ++pass) {
        Chunk now[BANDS][2];
        #pragma unroll
        for (int j = 0; j < BANDS; ++j) now[j][0] = next[j][0], now[j][1] = next[j][1];
        // STEP: wait for this stage, and start fetching the next if there is one.
        __pipeline_wait_prior(0);  // this thread's pieces have landed
        __syncthreads();           // so have everyone's, and nobody is still reading the other stage
        if (pass + 1 < passes) start_fetching(pass + 1);
        // END STEP

        const uint4* fragments = stages + pass % 2 * STAGE + lane;
        #pragma unroll
        for (int step = 0; step < 8; ++step) {
            uint2 weights[BANDS][2];
            #pragma unroll
            for (int j = 0; j < BANDS; ++j)
                #pragma unroll
                for (int side = 0; side < 2; ++side) {
                    // STEP: decode the two pairs that this step needs, into weights[j][side].
                    uint4 pairs = decode_word(now[j][side], step / 2);  // the compiler drops the half that is not used
                    weights[j][side] = step % 2 == 0 ? make_uint2(pairs.x, pairs.y) : make_uint2(pairs.z, pairs.w);
                    // END STEP
                }
            #pragma unroll
            for (int i = 0; i < STRIPS; ++i) {
                // STEP: load strip i's fragment, and multiply it by both sides of each band.
                uint4 fragment = fragments[i * STRIP + 32 * step];
                unsigned a_part[4] = {fragment.x, fragment.y, fragment.z, fragment.w};
                #pragma unroll
                for (int j = 0; j < BANDS; ++j) {
                    mma(sums[i][j][0], a_part, weights[j][0].x, weights[j][0].y);
                    mma(sums[i][j][1], a_part, weights[j][1].x, weights[j][1].y);
                }
                // END STEP
            }
        }
    }

    #pragma unroll
    for (int i = 0; i < STRIPS; ++i)
        #pragma unroll
        for (int j = 0; j < BANDS; ++j)
            #pragma unroll
            for (int e = 0; e < 4; ++e) {
                // STEP: store sum e of fragment [i][j], gated, if it lies inside c.
                int row = top + 16 * i + lane / 4 + e / 2 * 8, col = left + 8 * j + lane % 4 * 2 + e % 2;
                __half result = gated(sums[i][j][0][e], sums[i][j][1][e]);
                if (row < m && col < n) c[(batch * m + row) * n + col] = result;
                // END STEP
            }
}
