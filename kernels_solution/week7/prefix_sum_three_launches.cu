constexpr int THREADS = 256, WARPS = THREADS / 32;
constexpr int ROWS = 16, TILE = ROWS * THREADS;  // the launcher must agree
constexpr unsigned ALL_LANES = 0xffffffff;

// The sum of this thread's value and those of all lower threads. `total` gets the whole block's.
__device__ int block_scan(int value, int& total) {
    __shared__ int warp_sums[WARPS];
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    for (int distance = 1; distance < 32; distance *= 2) {
        int lower = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane >= distance) value += lower;
    }
    __syncthreads();  // the last call's sums have been read
    if (lane == 31) warp_sums[warp] = value;
    __syncthreads();  // every warp's sum is written
    total = 0;
    for (int other = 0; other < WARPS; ++other) {
        if (other == warp) value += total;
        total += warp_sums[other];
    }
    return value;
}

__global__ void add_up_tiles(const int* x, int* sums, int n) {
    int own = 0, total;
    #pragma unroll
    for (int row = 0; row < ROWS; ++row) {
        int i = blockIdx.x * TILE + row * THREADS + threadIdx.x;
        if (i < n) own += x[i];
    }
    block_scan(own, total);
    if (threadIdx.x == 0) sums[blockIdx.x] = total;
}

// One block replaces each tile's sum with the sum of the tiles before it.
__global__ void find_carries(int* sums, int tiles) {
    for (int start = 0, carry = 0, total; start < tiles; start += THREADS, carry += total) {
        int i = start + threadIdx.x, own = i < tiles ? sums[i] : 0;
        int through_own = block_scan(own, total);
        if (i < tiles) sums[i] = carry + through_own - own;
    }
}

__global__ void scan_tiles(const int* x, const int* carries, int* out, int n) {
    int first = blockIdx.x * TILE + threadIdx.x, carry = carries[blockIdx.x], values[ROWS], total;
    #pragma unroll
    for (int row = 0; row < ROWS; ++row) values[row] = first + row * THREADS < n ? x[first + row * THREADS] : 0;
    #pragma unroll
    for (int row = 0; row < ROWS; ++row, carry += total) {
        int through_own = block_scan(values[row], total);
        if (first + row * THREADS < n) out[first + row * THREADS] = carry + through_own;
    }
}
