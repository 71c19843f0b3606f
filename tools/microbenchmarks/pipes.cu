// The arithmetic pipes. OPERATION is PTX that updates %0, and may read %1 and %2.

template <int CHAINS> __global__ void pipe(ARGUMENTS) {
    unsigned x[CHAINS], y = ((unsigned*)a)[threadIdx.x], z = ((unsigned*)b)[threadIdx.x];
    for (int i = 0; i < CHAINS; ++i) x[i] = ((unsigned*)a)[threadIdx.x + 1024 * (i + 1)];
    long long start = start_clock();
#pragma unroll 1
    for (int step = 0; step < (int)s.steps; step += 64) {
#pragma unroll
        for (int i = 0; i < 64; ++i)
            asm volatile("{ .reg .b16 h, g; .reg .b64 d; .reg .pred p; " OPERATION "; }"
                         : "+r"(x[i % CHAINS]) : "r"(CHAINS > 1 ? x[(i + 3) % CHAINS] : y), "r"(z));
    }
    unsigned mixed = 0;
    for (int i = 0; i < CHAINS; ++i) mixed ^= x[i];
    keep(mixed, cycles);
    stop_clock(start, cycles);
}

// The outer product of a register-tiled GEMM, whose three operands compete for the register banks.
template <class T> __global__ void __launch_bounds__(256) outer_product(ARGUMENTS) {
    T sums[8][8] = {}, u[8], v[8];
    for (int i = 0; i < 8; ++i) u[i] = ((T*)a)[threadIdx.x * 8 + i], v[i] = ((T*)b)[threadIdx.x * 8 + i];
    long long start = start_clock();
#pragma unroll 4
    for (int step = 0; step < (int)s.steps; step += 64)
        for (int i = 0; i < 8; ++i)
            for (int j = 0; j < 8; ++j) sums[i][j] = fma(u[i], v[j], sums[i][j]);
    T total = 0;
    for (int i = 0; i < 64; ++i) total += sums[i / 8][i % 8];
    keep(total, cycles);
    stop_clock(start, cycles);
}
