#include <cuda_fp16.h>
#include <cuda_pipeline.h>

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

constexpr int TILE = 128, TILE_K = 64;   // a block computes TILE x TILE of c, in passes of TILE_K steps along k
constexpr int WARP_M = 64, WARP_N = 64;  // a warp's patch of that tile
constexpr int THREADS = 32 * (TILE / WARP_M) * (TILE / WARP_N);
constexpr int PITCH = TILE_K;  // halves from one row of a shared tile to the next

// Where a tile keeps the piece of 8 halves that starts at [row][col].
__device__ __half* piece(__half tile[TILE][PITCH], int row, int col) { return &tile[row][(col / 8 ^ row % 8) * 8]; }

// Starts copying matrix[first : first + TILE, start : start + TILE_K]. Every thread calls it. The matrix is rows x k.
__device__ void start_copy(__half tile[TILE][PITCH], const __half* matrix, int rows, int k, int first, int start) {
    constexpr int PIECES = TILE_K / 8;  // of 16 bytes, in a row; neighbouring threads take neighbouring pieces
    #pragma unroll
    for (int offset = 0; offset < TILE; offset += THREADS / PIECES) {
        int row = offset + threadIdx.x / PIECES, col = threadIdx.x % PIECES * 8;
        int source = min(first + row, rows - 1);  // a row beyond the edge feeds only sums that are never stored
        __pipeline_memcpy_async(piece(tile, row, col), &matrix[source * k + start + col], 16);
    }
}

// c = a b^T, where a is m x k, b is n x k and c is m x n.
__global__ void gemm_pipelined_kernel(const __half* a, const __half* b, __half* c, int m, int n, int k) {
    extern __shared__ __align__(128) __half tiles[][TILE][PITCH];  // four of them: the launcher gives the size
    auto a_tiles = tiles, b_tiles = tiles + 2;                    // each is used as [buffer][row][step]
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE;  // the tile's corner in c
    int warp_top = warp / (TILE / WARP_N) * WARP_M, warp_left = warp % (TILE / WARP_N) * WARP_N;  // within the tile
    float sums[WARP_M / 16][WARP_N / 8][4] = {};
    int passes = k / TILE_K;
    start_copy(a_tiles[0], a, m, k, top, 0);
    start_copy(b_tiles[0], b, n, k, left, 0);
    __pipeline_commit();

    for (int pass = 0; pass < passes; ++pass) {
        int now = pass % 2;
        __pipeline_wait_prior(0);  // this thread's pieces have landed
        __syncthreads();           // so have everyone's, and nobody is still reading the other pair of tiles
        if (pass + 1 < passes) {
            start_copy(a_tiles[1 - now], a, m, k, top, (pass + 1) * TILE_K);
            start_copy(b_tiles[1 - now], b, n, k, left, (pass + 1) * TILE_K);
            __pipeline_commit();
        }

        #pragma unroll
        for (int step = 0; step < TILE_K; step += 16) {
            // The quarters of a come down and then across. Those of b come across and then down, which makes two
            // fragments: registers 0 and 1 for its first 8 rows, and 2 and 3 for the next 8.
            unsigned a_parts[WARP_M / 16][4], b_parts[WARP_N / 16][4];
            #pragma unroll
            for (int i = 0; i < WARP_M / 16; ++i)
                ldmatrix(a_parts[i], piece(a_tiles[now], warp_top + 16 * i + lane % 16, step + lane / 16 * 8));
            #pragma unroll
            for (int j = 0; j < WARP_N / 16; ++j) {
                int row = warp_left + 16 * j + lane / 16 * 8 + lane % 8;
                ldmatrix(b_parts[j], piece(b_tiles[now], row, step + lane / 8 % 2 * 8));
            }
            #pragma unroll
            for (int i = 0; i < WARP_M / 16; ++i)
                #pragma unroll
                for (int j = 0; j < WARP_N / 16; ++j) {
                    mma(sums[i][2 * j], a_parts[i], b_parts[j][0], b_parts[j][1]);
                    mma(sums[i][2 * j + 1], a_parts[i], b_parts[j][2], b_parts[j][3]);
                }
        }
    }

    #pragma unroll
    for (int i = 0; i < WARP_M / 16; ++i)
        #pragma unroll
        for (int j = 0; j < WARP_N / 8; ++j) {
            #pragma unroll
            for (int e = 0; e < 4; ++e) {
                int row = top + warp_top + 16 * i + lane / 4 + e / 2 * 8;
                int col = left + warp_left + 8 * j + lane % 4 * 2 + e % 2;
                if (row < m && col < n) c[row * n + col] = __float2half(sums[i][j][e]);
            }
        }
}
