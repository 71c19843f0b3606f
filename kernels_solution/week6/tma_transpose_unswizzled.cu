#include <hopper.cuh>

constexpr int TILE = 32;  // floats, so a row of a tile is 128 bytes: 8 pieces of 4 floats
constexpr int THREADS = 128;

// Starts to copy the box at column x of row y into `tile`. Its bytes count towards `landed`.
__device__ void load_box(float* tile, const CUtensorMap* map, int x, int y, Mbarrier* landed) {
    unsigned destination = shared_address(tile), barrier = shared_address(landed);
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];"
                 :: "r"(destination), "l"(map), "r"(x), "r"(y), "r"(barrier) : "memory");
}

// Starts to copy `tile` out to the box at column x of row y.
__device__ void store_box(const CUtensorMap* map, int x, int y, const float* tile) {
    unsigned source = shared_address(tile);  // the destination comes first, so now the map does
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 :: "l"(map), "r"(x), "r"(y), "r"(source) : "memory");
}

__global__ void tma_transpose_kernel(const __grid_constant__ CUtensorMap x, const __grid_constant__ CUtensorMap out) {
    __shared__ __align__(1024) float tile[TILE * TILE], turned[TILE * TILE];  // as it arrives, and as it leaves
    __shared__ Mbarrier landed;
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE;  // the tile's corner in x
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    if (threadIdx.x == 0) {
        landed.init(1);
        fence_proxy_async();
        landed.arrive_expect(sizeof(tile));  // the whole box counts, even beyond an edge
        load_box(tile, &x, left, top, &landed);
    }
    __syncthreads();  // nobody waits at the mbarrier before it is initialised
    landed.wait(0);

    // A lane has a row, and a warp reads one column at a time.
    #pragma unroll
    for (int col = warp; col < TILE; col += THREADS / 32) turned[col * TILE + lane] = tile[lane * TILE + col];
    fence_proxy_async();  // the TMA can see my stores
    __syncthreads();      // and everyone's

    if (threadIdx.x == 0) {
        store_box(&out, top, left, turned);
        tma_store_commit();
        tma_store_wait();  // the tile must outlive the copy
    }
}
