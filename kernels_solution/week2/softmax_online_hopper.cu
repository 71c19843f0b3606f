// Beyond the reference: a cluster of blocks holds a row in its registers, so that the row is read only once.
#include <cooperative_groups.h>

constexpr int HELD = 16;  // float4s in each thread's registers: the launcher must agree
constexpr int MAX_BLOCKS = 8, MAX_THREADS = 768;  // in a cluster, and in a block

struct Summary {
    float max;  // of a piece of the row
    float sum;  // of exp(x - max) over that piece
};

// What to subtract before exp. If a piece is empty or masked, any finite shift gives a sum of 0.
__device__ float shift(float max) { return max == -INFINITY ? 0.0f : max; }

__device__ Summary merge(Summary a, Summary b) {
    float largest = fmaxf(a.max, b.max);
    return {largest, a.sum * __expf(a.max - shift(largest)) + b.sum * __expf(b.max - shift(largest))};
}

// Every lane gets the summary of all 32. With the maximum found first, each sum is converted only once.
__device__ Summary warp_merge(Summary mine) {
    float largest = mine.max;
    for (int bit = 16; bit > 0; bit /= 2) largest = fmaxf(largest, __shfl_xor_sync(0xffffffff, largest, bit));
    float sum = mine.sum * __expf(mine.max - shift(largest));
    for (int bit = 16; bit > 0; bit /= 2) sum += __shfl_xor_sync(0xffffffff, sum, bit);
    return {largest, sum};
}

__global__ void __launch_bounds__(MAX_THREADS)
softmax_online_kernel(const float* __restrict__ x, float* __restrict__ out, int cols) {
    __cluster_barrier_arrive_relaxed();  // says that this block runs, and so that its shared memory exists
    auto cluster = cooperative_groups::this_cluster();
    int thread = cluster.thread_rank(), threads = cluster.num_threads(), lane = thread % 32;
    size_t row_start = size_t(blockIdx.x / cluster.num_blocks()) * cols;
    x += row_start, out += row_start;

    // The float4s that are held begin at the row's first multiple of 16 bytes. The rest is read twice, as in the
    // reference: a few elements at the ends, and what the cluster has no room for.
    int head = min(int(-row_start % 4), cols), quads = min((cols - head) / 4, threads * HELD), rest = cols - 4 * quads;
    auto column = [=](int index) { return index < head ? index : index + 4 * quads; };
    Summary mine = {-INFINITY, 0.0f};
    #pragma unroll 8
    for (int index = thread; index < rest; index += threads) mine = merge(mine, {x[column(index)], 1.0f});

    int first = thread / 32 * 32 * HELD + lane;  // a warp holds 32 * HELD neighbours
    float4 held[HELD];
    #pragma unroll
    for (int i = 0; i < HELD; ++i) {
        held[i] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
        if (first + 32 * i < quads) held[i] = reinterpret_cast<const float4*>(x + head)[first + 32 * i];
    }
    float largest = mine.max;
    #pragma unroll
    for (float4 v : held) largest = fmaxf(largest, fmaxf(fmaxf(v.x, v.y), fmaxf(v.z, v.w)));
    float by = shift(largest);
    mine = {largest, mine.sum * __expf(mine.max - by)};
    #pragma unroll
    for (float4& v : held) {
        v = {__expf(v.x - by), __expf(v.y - by), __expf(v.z - by), __expf(v.w - by)};
        mine.sum += v.x + v.y + v.z + v.w;
    }

    // Each warp writes its summary into every block of the cluster, and then merges them all for itself.
    __shared__ Summary summaries[MAX_BLOCKS * MAX_THREADS / 32];
    mine = warp_merge(mine);
    __cluster_barrier_wait();  // until every block runs
    if (lane < cluster.num_blocks()) *cluster.map_shared_rank(&summaries[thread / 32], lane) = mine;
    cluster.sync();  // like __syncthreads, for all the cluster's blocks
    Summary row = {-INFINITY, 0.0f};
    #pragma unroll 1
    for (int warp = lane; warp < threads / 32; warp += 32) row = merge(row, summaries[warp]);
    row = warp_merge(row);

    float scale = 1.0f / row.sum, factor = __expf(largest - row.max) * scale;
    #pragma unroll
    for (int i = 0; i < HELD; ++i) {
        float4 v = {held[i].x * factor, held[i].y * factor, held[i].z * factor, held[i].w * factor};
        if (first + 32 * i < quads) reinterpret_cast<float4*>(out + head)[first + 32 * i] = v;
    }
    #pragma unroll 8
    for (int index = thread; index < rest; index += threads)
        out[column(index)] = __expf(x[column(index)] - row.max) * scale;
}
