// Every microbenchmark takes the same arguments. Each uses those of the settings that it needs.
struct Settings {
    long long steps, passes, lane_stride, group, group_stride, warp_stride, warp_mask, step_stride, zero;
};
#define ARGUMENTS char *a, char *b, char *c, long long *cycles, Settings s

// Block 0 reports the cycles between its two barriers.
__device__ long long start_clock() {
    __syncthreads();
    return clock64();
}
__device__ void stop_clock(long long start, long long* cycles) {
    __syncthreads();
    if (threadIdx.x == 0 && blockIdx.x == 0) *cycles = clock64() - start;
}

// Hardly ever stores, but the compiler must compute the value.
__device__ void keep(unsigned value, long long* cycles) {
    if (value == 0x9e3779b9) cycles[1] = value;
}

// Lanes go in groups of 2^group, and warps repeat their addresses under warp_mask.
__device__ long long offset_of(const Settings& s) {
    unsigned lane = threadIdx.x % 32, warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    unsigned group = lane >> s.group, within = lane - (group << s.group);
    return (warp & s.warp_mask) * s.warp_stride + group * s.group_stride + within * s.lane_stride;
}

extern __shared__ __align__(1024) char shared[];
__device__ unsigned shared_address() { return (unsigned)__cvta_generic_to_shared(shared); }
