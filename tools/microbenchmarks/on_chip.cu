// Shared, constant and local memory, and barriers.

enum Motion { LOAD, STORE, MATRIX, MATRIX_STORE, ADD_INTEGER, ADD_FLOAT };
template <int MOTION, int WIDTH> __device__ uint4 move(unsigned p, unsigned x) {
    uint4 v = {};
    if (MOTION == LOAD && WIDTH == 1) asm volatile("ld.volatile.shared.u8 %0, [%1];" : "=r"(v.x) : "r"(p));
    if (MOTION == LOAD && WIDTH == 4) asm volatile("ld.volatile.shared.u32 %0, [%1];" : "=r"(v.x) : "r"(p));
    if (MOTION == LOAD && WIDTH == 8)
        asm volatile("ld.volatile.shared.v2.u32 {%0,%1}, [%2];" : "=r"(v.x), "=r"(v.y) : "r"(p));
    if (MOTION == LOAD && WIDTH == 16)
        asm volatile("ld.volatile.shared.v4.u32 {%0,%1,%2,%3}, [%4];"
                     : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "r"(p));
    if (MOTION == STORE && WIDTH == 4) asm volatile("st.volatile.shared.u32 [%0], %1;" ::"r"(p), "r"(x));
    if (MOTION == STORE && WIDTH == 8) asm volatile("st.volatile.shared.v2.u32 [%0], {%1,%1};" ::"r"(p), "r"(x));
    if (MOTION == STORE && WIDTH == 16) asm volatile("st.volatile.shared.v4.u32 [%0], {%1,%1,%1,%1};" ::"r"(p), "r"(x));
    if (MOTION == MATRIX)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "r"(p));
    if (MOTION == MATRIX_STORE)
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%1,%1,%1};" ::"r"(p), "r"(x));
    if (MOTION == ADD_INTEGER) asm volatile("red.shared.add.u32 [%0], %1;" ::"r"(p), "r"(x));
    if (MOTION == ADD_FLOAT) asm volatile("red.shared.add.f32 [%0], %1;" ::"r"(p), "r"(x));
    return v;
}

// Eight accesses a step. If DEPENDENT, each waits for the last.
template <int MOTION, int WIDTH, bool DEPENDENT> __global__ void shared_memory(ARGUMENTS) {
    unsigned p = shared_address() + offset_of(s), mixed = 0, zero = s.zero;
    long long start = start_clock();
#pragma unroll 1
    for (int step = 0; step < (int)s.steps; step += 8, p += zero) {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            uint4 v = move<MOTION, WIDTH>(p + i * 1024 + (DEPENDENT ? mixed & zero : 0), threadIdx.x + 0x3f800000);
            mixed = DEPENDENT ? v.x : mixed ^ v.x ^ v.w;
        }
    }
    keep(mixed, cycles);
    stop_clock(start, cycles);
}

__constant__ unsigned table[8192];
template <bool DEPENDENT> __global__ void constant_memory(ARGUMENTS) {
    unsigned index = offset_of(s) / 4, mixed = 0, zero = s.zero;
    long long start = start_clock();
#pragma unroll 1
    for (int step = 0; step < (int)s.steps; step += 8, index += zero) {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            unsigned value = table[index + i * 16 + (DEPENDENT ? mixed : 0)];
            mixed = DEPENDENT ? value : mixed ^ value;
        }
    }
    keep(mixed, cycles);
    stop_clock(start, cycles);
}

// An array that is indexed at run time, so it is in local memory. Each step loads one word, stores one, or both.
template <int WORDS, bool LOADS, bool STORES> __global__ void local_memory(ARGUMENTS) {
    unsigned words[WORDS + 8], mixed = 0, at = offset_of(s);
#pragma unroll 1
    for (int i = 0; i < WORDS + 8; ++i) words[i] = i;
    long long start = start_clock();
#pragma unroll 1
    for (int step = 0; step < (int)s.steps; step += 8, at += 8 + s.zero) {
        unsigned* p = words + at % WORDS;
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            if (LOADS) mixed += p[i];
            if (STORES) p[i] = mixed + step;
        }
    }
    keep(mixed + words[at % WORDS], cycles);
    stop_clock(start, cycles);
}

template <int> __global__ void barriers(ARGUMENTS) {
    long long start = start_clock();
#pragma unroll 8
    for (int step = 0; step < (int)s.steps; ++step) __syncthreads();
    stop_clock(start, cycles);
}

// A loop with one instruction in it besides its own counter, test and branch.
template <int> __global__ void branches(ARGUMENTS) {
    unsigned mixed = threadIdx.x;
    long long start = start_clock();
#pragma unroll 1
    for (int step = 0; step < (int)s.steps; ++step) mixed ^= step;
    keep(mixed, cycles);
    stop_clock(start, cycles);
}

// A straight run of LENGTH multiply-adds in a loop, which outgrows the instruction caches.
template <int LENGTH> __global__ void long_loop(ARGUMENTS) {
    float x[8], y = s.zero;
    for (int i = 0; i < 8; ++i) x[i] = threadIdx.x + i;
    long long start = start_clock();
#pragma unroll 1
    for (int step = 0; step < (int)s.steps; step += LENGTH) {
#pragma unroll
        for (int i = 0; i < LENGTH; ++i) x[i % 8] = fmaf(x[i % 8], y, 1.0f);
    }
    keep(__float_as_uint(x[0] + x[1] + x[2] + x[3] + x[4] + x[5] + x[6] + x[7]), cycles);
    stop_clock(start, cycles);
}
