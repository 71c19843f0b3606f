constexpr int BINS = 256;

__global__ void histogram_kernel(const unsigned char* codes, int* counts, int n) {
    __shared__ int bins[BINS];  // a block has a thread for each
    bins[threadIdx.x] = 0;
    __syncthreads();  // every bin is clear before anyone counts
    int threads_in_grid = gridDim.x * BINS;
    for (int i = blockIdx.x * BINS + threadIdx.x; i < n; i += threads_in_grid) atomicAdd(&bins[codes[i]], 1);
    __syncthreads();  // every code is counted before the bins are read
    atomicAdd(&counts[threadIdx.x], bins[threadIdx.x]);
}
