constexpr unsigned ALL_LANES = 0xffffffff;

// The sum of this lane's value and those of all lower lanes.
__device__ int warp_scan(int value) {
    for (int distance = 1; distance < 32; distance *= 2) {
        int lower = __shfl_up_sync(ALL_LANES, value, distance);
        if (threadIdx.x % 32 >= distance) value += lower;
    }
    return value;
}

constexpr int THREADS = 256, WARPS = THREADS / 32;
constexpr int ROWS = 8;  // of 128 elements for each warp; the launcher must agree

using Status = unsigned long long;  // a state in the high half, and a sum in the low half
constexpr Status EMPTY = 0, AGGREGATE = 1, PREFIX = 2;
constexpr int SPACING = 4;  // each status word has a sector to itself; the launcher must agree

__device__ Status packed(Status state, int sum) { return state << 32 | unsigned(sum); }

__device__ int warp_total(int value) { return __shfl_sync(ALL_LANES, warp_scan(value), 31); }

// The sum of all the tiles before this one. A whole warp calls it.
__device__ int look_back(volatile Status* status, int tile) {
    int lane = threadIdx.x % 32, before = 0;
    for (int other = tile - 1 - lane;; other -= 32) {
        Status word;
        do word = other >= 0 ? status[SPACING * other] : packed(PREFIX, 0);
        while (__any_sync(ALL_LANES, word >> 32 == EMPTY));
        unsigned prefixes = __ballot_sync(ALL_LANES, word >> 32 == PREFIX);
        int lanes_that_count = prefixes ? __ffs(prefixes) : 32;  // up to the nearest prefix, which covers the rest
        before += warp_total(lane < lanes_that_count ? int(word) : 0);
        if (prefixes) return before;
    }
}

__device__ int4 load_four(const int* x, int i, int n) {
    if (i + 3 < n) return *reinterpret_cast<const int4*>(x + i);
    return {i < n ? x[i] : 0, i + 1 < n ? x[i + 1] : 0, i + 2 < n ? x[i + 2] : 0, 0};
}

__device__ void store_four(int* out, int i, int n, int4 four) {
    if (i + 3 < n) {
        *reinterpret_cast<int4*>(out + i) = four;
        return;
    }
    if (i < n) out[i] = four.x;
    if (i + 1 < n) out[i + 1] = four.y;
    if (i + 2 < n) out[i + 2] = four.z;
}

__global__ void prefix_sum_kernel(const int* x, int* out, volatile Status* status, int n) {
    __shared__ int warp_sums[WARPS], tiles_before;
    int tile = blockIdx.x, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int first = (tile * WARPS + warp) * ROWS * 128 + 4 * lane;

    int4 rows[ROWS];
    #pragma unroll
    for (int row = 0; row < ROWS; ++row) rows[row] = load_four(x, first + 128 * row, n);

    int carry = 0;  // the sum of this warp's earlier rows
    #pragma unroll
    for (int4& four : rows) {
        int own = four.x + four.y + four.z + four.w, through_own = warp_scan(own);
        four.x += carry + through_own - own;
        four.y += four.x;
        four.z += four.y;
        four.w += four.z;
        carry += __shfl_sync(ALL_LANES, through_own, 31);
    }
    if (lane == 0) warp_sums[warp] = carry;
    __syncthreads();  // every warp's sum is written

    int warps_before = 0, aggregate = 0;
    for (int other = 0; other < WARPS; ++other) {
        if (other == warp) warps_before = aggregate;
        aggregate += warp_sums[other];
    }
    if (warp == 0) {
        if (lane == 0) status[SPACING * tile] = packed(AGGREGATE, aggregate);
        int before = look_back(status, tile);
        if (lane == 0) {
            status[SPACING * tile] = packed(PREFIX, before + aggregate);
            tiles_before = before;
        }
    }
    __syncthreads();  // the look-back has ended

    int start = tiles_before + warps_before;
    #pragma unroll
    for (int row = 0; row < ROWS; ++row) {
        int4 four = rows[row];
        store_four(out, first + 128 * row, n, {four.x + start, four.y + start, four.z + start, four.w + start});
    }
}
