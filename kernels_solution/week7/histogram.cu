constexpr int BINS = 256;

__global__ void histogram_kernel(const unsigned char* codes, int* counts, int n) {
    // BEGIN SOLUTION
    constexpr int THREADS = 512;  // the launcher must agree
    __shared__ int bins[BINS];
    if (threadIdx.x < BINS) bins[threadIdx.x] = 0;
    __syncthreads();  // every bin is clear before anyone counts

    int first = blockIdx.x * THREADS + threadIdx.x, threads_in_grid = gridDim.x * THREADS;
    for (int i = first; i < n / 16; i += threads_in_grid) {
        uint4 loaded = reinterpret_cast<const uint4*>(codes)[i];
        unsigned words[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
        #pragma unroll
        for (int byte = 0; byte < 16; ++byte) atomicAdd(&bins[words[byte / 4] >> 8 * (byte % 4) & 0xff], 1);
    }
    if (first < n % 16) atomicAdd(&bins[codes[n - 1 - first]], 1);  // the codes after the last whole 16

    __syncthreads();  // every code is counted before the bins are read
    if (threadIdx.x < BINS) atomicAdd(&counts[threadIdx.x], bins[threadIdx.x]);
    // END SOLUTION
}
