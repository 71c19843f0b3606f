constexpr int THREADS = 1024;  // the launcher must agree
constexpr int BINS = 256;

__global__ void __launch_bounds__(THREADS) histogram_kernel(const unsigned char* codes, int* counts, int n) {
    __shared__ int bins[BINS][32];  // a column for each lane, which is also its bank
    int lane = threadIdx.x % 32;
    for (int bin = threadIdx.x / 32; bin < BINS; bin += THREADS / 32) bins[bin][lane] = 0;
    __syncthreads();  // every bin is clear before anyone counts

    int first = blockIdx.x * THREADS + threadIdx.x, threads_in_grid = gridDim.x * THREADS;
    for (int i = first; i < n / 16; i += threads_in_grid) {
        uint4 loaded = reinterpret_cast<const uint4*>(codes)[i];
        unsigned words[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
        #pragma unroll
        for (int byte = 0; byte < 16; ++byte) atomicAdd(&bins[words[byte / 4] >> 8 * (byte % 4) & 0xff][lane], 1);
    }
    if (first < n % 16) atomicAdd(&bins[codes[n - 1 - first]][lane], 1);  // the codes after the last whole 16

    __syncthreads();  // every code is counted before the bins are read
    if (threadIdx.x < BINS) {
        int count = 0;
        for (int step = 0; step < 32; ++step) count += bins[threadIdx.x][(lane + step) % 32];  // a bank for each lane
        atomicAdd(&counts[threadIdx.x], count);
    }
}
