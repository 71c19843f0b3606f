// The tensor cores. OPERATION is the instruction; the operands are random, since zeros draw less power.

template <int CHAINS> __global__ void warp_mma(ARGUMENTS) {
    unsigned sums[CHAINS][4] = {};
    uint4 u = ((uint4*)a)[threadIdx.x], v = ((uint4*)b)[threadIdx.x];
    long long start = start_clock();
#pragma unroll 1
    for (int step = 0; step < (int)s.steps; step += 16) {
#pragma unroll
        for (int i = 0; i < 16; ++i) {
            unsigned* d = sums[i % CHAINS];
            asm volatile(OPERATION : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
                         : "r"(u.x), "r"(u.y), "r"(u.z), "r"(u.w), "r"(i % 2 ? v.x : v.z), "r"(i % 2 ? v.y : v.w));
        }
    }
    unsigned mixed = 0;
    for (int i = 0; i < 4 * CHAINS; ++i) mixed ^= sums[i / 4][i % 4];
    keep(mixed, cycles);
    stop_clock(start, cycles);
}

#ifdef SUMS  // the registers of the result, as operands
// Each group has BATCH instructions, and PENDING groups may stay in flight.
template <int N, int BATCH, int PENDING> __global__ void __launch_bounds__(256) group_mma(ARGUMENTS) {
    for (int i = threadIdx.x; i < 3072; i += blockDim.x) ((uint4*)shared)[i] = ((uint4*)a)[i];
    asm volatile("fence.proxy.async;");
    unsigned d[N / 2] = {};
    uint4 u = ((uint4*)b)[threadIdx.x];
    unsigned long long tile = (shared_address() >> 4) | 1ull << 16 | 64ull << 32 | 1ull << 62;  // 128-byte swizzle
    long long start = start_clock();
#pragma unroll 1
    for (int step = 0; step < (int)s.steps; step += BATCH) {
        asm volatile("wgmma.fence.sync.aligned;");
#pragma unroll
        for (int i = 0; i < BATCH; ++i)
            asm volatile(OPERATION : SUMS
                         : "l"(tile + 2048 + i % 4 * 2), "l"(tile + i % 4 * 2), "r"(u.x), "r"(u.y), "r"(u.z), "r"(u.w));
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING));
    }
    asm volatile("wgmma.wait_group.sync.aligned 0;" : SUMS);
    unsigned mixed = 0;
    for (int i = 0; i < N / 2; ++i) mixed ^= d[i];
    keep(mixed, cycles);
    stop_clock(start, cycles);
}
#endif
