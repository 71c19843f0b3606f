// Global memory: streams, pointer chases, atomics, asynchronous copies, and the cost of starting blocks.

template <int WIDTH, bool L1> __device__ uint4 load(const char* p) {
    uint4 v = {};
#define LOAD(cache) \
    if (WIDTH == 1) asm volatile("ld.global" cache ".u8 %0, [%1];" : "=r"(v.x) : "l"(p)); \
    if (WIDTH == 4) asm volatile("ld.global" cache ".u32 %0, [%1];" : "=r"(v.x) : "l"(p)); \
    if (WIDTH == 8) asm volatile("ld.global" cache ".v2.u32 {%0,%1}, [%2];" : "=r"(v.x), "=r"(v.y) : "l"(p)); \
    if (WIDTH == 16) asm volatile("ld.global" cache ".v4.u32 {%0,%1,%2,%3}, [%4];" \
                                  : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(p));
    if (L1) { LOAD("") } else { LOAD(".cg") }
    return v;
}

template <int WIDTH> __device__ void store(char* p, uint4 v) {
    if (WIDTH == 1) asm volatile("st.global.u8 [%0], %1;" ::"l"(p), "r"(v.x));
    if (WIDTH == 4) asm volatile("st.global.u32 [%0], %1;" ::"l"(p), "r"(v.x));
    if (WIDTH == 8) asm volatile("st.global.v2.u32 [%0], {%1,%2};" ::"l"(p), "r"(v.x), "r"(v.y));
    if (WIDTH == 16)
        asm volatile("st.global.v4.u32 [%0], {%1,%2,%3,%4};" ::"l"(p), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w));
}

// Each step has UNROLL loads in flight from each of READS arrays, and then stores as many if WRITES.
template <int WIDTH, int UNROLL, int READS, bool WRITES, bool L1> __global__ void stream(ARGUMENTS) {
    long long first = offset_of(s);
    unsigned mixed = threadIdx.x * 0x9e3779b1;
#pragma unroll 1
    for (int pass = 0; pass < (int)s.passes; ++pass, first += s.zero) {
        long long at = first;
#pragma unroll 1
        for (int step = 0; step < (int)s.steps; step += UNROLL, at += UNROLL * s.step_stride) {
            uint4 u[UNROLL] = {}, v[UNROLL] = {};
#pragma unroll
            for (int i = 0; i < UNROLL; ++i) {
                if (READS > 0) u[i] = load<WIDTH, L1>(a + at + i * s.step_stride);
                if (READS > 1) v[i] = load<WIDTH, L1>(b + at + i * s.step_stride);
            }
#pragma unroll
            for (int i = 0; i < UNROLL; ++i) {
                uint4 w = {u[i].x ^ v[i].x, u[i].y ^ v[i].y, u[i].z ^ v[i].z, u[i].w ^ v[i].w};
                if (READS == 0) w = {mixed, ~mixed, mixed * 3, mixed * 5};
                if (WRITES) store<WIDTH>(c + at + i * s.step_stride, w);
                else mixed ^= w.x ^ w.y ^ w.z ^ w.w;
            }
        }
    }
    keep(mixed + 1, cycles);
}

// One load at a time, each at an address that waits for the last. The passes before the last warm the caches.
template <bool L1> __global__ void chase(ARGUMENTS) {
    long long start = 0;
    const char* first = a + offset_of(s);
    unsigned zero = s.zero, value = 0;
    for (int pass = 0; pass < (int)s.passes; ++pass) {
        const char* p = first;
        start = start_clock();
#pragma unroll 4
        for (int step = 0; step < (int)s.steps; ++step, p += s.step_stride) value = load<4, L1>(p + (value & zero)).x;
    }
    keep(value, cycles);
    stop_clock(start, cycles);
}

enum Atomic { FLOAT, INTEGER, RETURNED, MAXIMUM, HALF2, DOUBLE, FENCED };
template <int KIND, int LANES> __global__ void atomics(ARGUMENTS) {
    char* p = c + offset_of(s);
    unsigned value = threadIdx.x;
    long long start = start_clock();
    if (threadIdx.x % 32 < LANES) {
#pragma unroll 1
        for (int step = 0; step < (int)s.steps; ++step, p += s.step_stride) {
            if (KIND == FLOAT || KIND == FENCED) atomicAdd((float*)p, (float)value);
            if (KIND == FENCED) __threadfence();
            if (KIND == INTEGER) atomicAdd((unsigned*)p, value);
            if (KIND == RETURNED) value = atomicAdd((unsigned*)p, value);
            if (KIND == MAXIMUM) atomicMax((unsigned*)p, value);
            if (KIND == HALF2) asm volatile("red.global.add.noftz.f16x2 [%0], %1;" ::"l"(p), "r"(value));
            if (KIND == DOUBLE) atomicAdd((double*)p, (double)value);
        }
    }
    keep(value, cycles);
    stop_clock(start, cycles);
}

// cp.async, with STAGES groups of four copies in flight.
template <int WIDTH, int STAGES> __global__ void copy_async(ARGUMENTS) {
    long long first = offset_of(s), start = start_clock();
    for (int pass = 0; pass < (int)s.passes; ++pass) {
        const char* p = a + first;
#pragma unroll 1
        for (int step = 0; step < (int)s.steps; step += 4) {
#pragma unroll
            for (int i = 0; i < 4; ++i, p += s.step_stride) {
                unsigned to = shared_address() + (i * blockDim.x + threadIdx.x) * WIDTH;
                if (WIDTH == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(p));
                else asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(p));
            }
            asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(STAGES - 1));
        }
    }
    asm volatile("cp.async.wait_all;");
    stop_clock(start, cycles);
}

// One thread of each block keeps STAGES bulk copies in flight.
template <int BYTES, int STAGES> __global__ void copy_bulk(ARGUMENTS) {
    unsigned barriers = shared_address(), tiles = barriers + 1024;
    long long start = start_clock();
    if (threadIdx.x == 0) {
        for (int i = 0; i < STAGES; ++i) asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(barriers + 8 * i));
        asm volatile("fence.proxy.async;");
        int count = s.steps * s.passes, steps = s.steps;
        for (int i = 0, step = 0; i < count + STAGES; ++i, step = step + 1 == steps ? 0 : step + 1) {
            unsigned barrier = barriers + 8 * (i % STAGES);
            if (i >= STAGES)
                asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
                             ::"r"(barrier), "r"((i / STAGES - 1) & 1));
            if (i >= count) continue;
            asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "n"(BYTES));
            asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                         ::"r"(tiles + i % STAGES * BYTES), "l"(a + offset_of(s) + step * s.step_stride), "n"(BYTES),
                           "r"(barrier));
        }
    }
    stop_clock(start, cycles);
}

template <int> __global__ void empty(ARGUMENTS) {}

// Each block lives for `steps` cycles.
template <int> __global__ void spin(ARGUMENTS) {
    unsigned start = clock();
    while ((unsigned)clock() - start < (unsigned)s.steps) {}
}
