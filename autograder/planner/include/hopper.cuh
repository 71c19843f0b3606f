// One short function for each instruction that Hopper added. All but wgmma run on Blackwell too.
#pragma once
#include <cuda.h>
#include <cuda_fp16.h>

#define WRAPPER __device__ __forceinline__

// PTX names a place in shared memory by a 32-bit address, and not by a pointer.
WRAPPER unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// ---- mbarriers ----

// It lives in shared memory. A phase ends when every arrival and every expected byte has come, and the next then begins.
struct Mbarrier {
    uint64_t state;

    // One thread calls this. Then come fence_proxy_async(), if the TMA will use it, and a barrier for all who will.
    WRAPPER void init(unsigned arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(shared_address(this)), "r"(arrivals) : "memory");
    }
    WRAPPER void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(shared_address(this)) : "memory");
    }
    // One arrival, which also makes this phase wait for `bytes` more bytes from the TMA.
    WRAPPER void arrive_expect(unsigned bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     :: "r"(shared_address(this)), "r"(bytes) : "memory");
    }
    // Waits until this phase has ended, counting from 0. Only its parity is compared, so it must be the present phase
    // or the one before. On a new barrier, phase -1 counts as ended.
    WRAPPER void wait(int phase) {
        asm volatile("{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1; @!ended bra again; }"
                     :: "r"(shared_address(this)), "r"(phase & 1) : "memory");
    }
};

// Puts this thread's loads and stores of shared memory before what the TMA and the tensor cores go on to do there.
WRAPPER void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// ---- TMA ----

// Starts to copy the box whose first element is at column x of row y. Its bytes count towards `landed`.
WRAPPER void tma_load(void* tile, const CUtensorMap* map, int x, int y, Mbarrier* landed) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 :: "r"(shared_address(tile)), "l"(map), "r"(x), "r"(y), "r"(shared_address(landed)) : "memory");
}
WRAPPER void tma_load(void* tile, const CUtensorMap* map, int x, int y, int z, Mbarrier* landed) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], [%5];"
                 :: "r"(shared_address(tile)), "l"(map), "r"(x), "r"(y), "r"(z), "r"(shared_address(landed)) : "memory");
}

// The same for plain bytes, with no tensor map. Both addresses and the size are multiples of 16.
WRAPPER void bulk_load(void* to, const void* from, unsigned bytes, Mbarrier* landed) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :: "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(landed)) : "memory");
}

// Starts to copy a tile out to a box. Its writers have each called fence_proxy_async(), and then passed a barrier.
WRAPPER void tma_store(const CUtensorMap* map, int x, int y, const void* tile) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 :: "l"(map), "r"(x), "r"(y), "r"(shared_address(tile)) : "memory");
}
WRAPPER void tma_store(const CUtensorMap* map, int x, int y, int z, const void* tile) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
                 :: "l"(map), "r"(x), "r"(y), "r"(z), "r"(shared_address(tile)) : "memory");
}

// Makes a group of the stores that this thread has started since its last commit.
WRAPPER void tma_store_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until all but this thread's newest PENDING groups have read their tiles, which may then be reused.
template <int PENDING = 0>
WRAPPER void tma_store_wait() { asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(PENDING) : "memory"); }

// ---- wgmma ----

// Describes a tile whose rows run along K and take 128 bytes, with the 128-byte swizzle. The tile starts at a multiple
// of 1,024 bytes, and `start` may be a whole number of 8 rows into it, and 0, 32, 64 or 96 bytes along.
WRAPPER uint64_t descriptor_128(const void* start) {
    constexpr uint64_t LEADING = 1, STRIDE = 8 * 128 / 16, SWIZZLE = 1;
    return (shared_address(start) & 0x3ffff) >> 4 | LEADING << 16 | STRIDE << 32 | SWIZZLE << 62;
}

// No instruction. It keeps the compiler from moving work on the sums past this point.
template <int SUMS>
WRAPPER void pin(float (&sums)[SUMS]) {
#ifndef __CUDACC_DEBUG__  // the debugger's build moves nothing, and would stop at each turn
    #pragma unroll
    for (int i = 0; i < SUMS; ++i) asm volatile("" : "+f"(sums[i]) :: "memory");
#endif
}

// Comes before the first wgmma, and again whenever other instructions have touched the sums.
template <int SUMS>
WRAPPER void wgmma_fence(float (&sums)[SUMS]) {
    pin(sums);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

// Makes a group of the wgmmas that this warpgroup has started since its last commit.
WRAPPER void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until all but the newest PENDING groups have ended. Their tiles are then free.
template <int PENDING = 0, int SUMS>
WRAPPER void wgmma_wait(float (&sums)[SUMS]) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(PENDING) : "memory");
    pin(sums);
}

#define WGMMA_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define WGMMA_16(i) WGMMA_4(i), WGMMA_4(i + 4), WGMMA_4(i + 8), WGMMA_4(i + 12)
#define WGMMA_32(i) WGMMA_16(i), WGMMA_16(i + 16)
#define WGMMA_TO_31 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15," \
    "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define WGMMA_TO_63 WGMMA_TO_31 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47," \
    "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define WGMMA_TO_95 WGMMA_TO_63 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79," \
    "%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define WGMMA_TO_127 WGMMA_TO_95 ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111," \
    "%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"
#define WGMMA(N, REGISTERS, A, B, ADD, ...) \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, " ADD ", 0; wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16" \
                 " {" REGISTERS "}, " A ", " B ", add, 1, 1, 0, 0; }" : __VA_ARGS__ : "l"(a), "l"(b), "r"(int(add)) : "memory")

// Starts sums += a b^T, or with add = false, sums = a b^T. `a` describes 64 x 16 of FP16 and `b` N x 16, where N is
// 2 * SUMS. Thread t of the warpgroup has in sums[i] the row 16 * (t / 32) + t % 32 / 4 + 8 * (i / 2 % 2), and the
// column 8 * (i / 4) + 2 * (t % 4) + i % 2.
template <int SUMS>
WRAPPER void wgmma(float (&sums)[SUMS], uint64_t a, uint64_t b, bool add = true) {
    static_assert(SUMS % 32 == 0 && SUMS <= 128, "wgmma() takes 32, 64, 96 or 128 sums, for N = 64, 128, 192 or 256");
    if constexpr (SUMS == 32) WGMMA(64, WGMMA_TO_31, "%32", "%33", "%34", WGMMA_32(0));
    if constexpr (SUMS == 64) WGMMA(128, WGMMA_TO_63, "%64", "%65", "%66", WGMMA_32(0), WGMMA_32(32));
    if constexpr (SUMS == 96) WGMMA(192, WGMMA_TO_95, "%96", "%97", "%98", WGMMA_32(0), WGMMA_32(32), WGMMA_32(64));
    if constexpr (SUMS == 128)
        WGMMA(256, WGMMA_TO_127, "%128", "%129", "%130", WGMMA_32(0), WGMMA_32(32), WGMMA_32(64), WGMMA_32(96));
}

// ---- Roles ----

// A whole warpgroup changes the registers that each of its threads has, to a multiple of 8 from 24 to 256.
template <int REGISTERS>
WRAPPER void lower_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(REGISTERS)); }
template <int REGISTERS>
WRAPPER void raise_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(REGISTERS)); }

// __syncthreads() for some of a block's warps: `threads` in all meet at barrier `id`, which is 1 to 15.
WRAPPER void sync_threads(unsigned id, unsigned threads) {
    asm volatile("bar.sync %0, %1;" :: "r"(id), "r"(threads) : "memory");
}

// ---- Clusters ----

// This block's number in its cluster.
WRAPPER unsigned cluster_rank() {
    unsigned rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

// __syncthreads() for every thread of the cluster. Mbarriers that were initialised before it are ready for all.
WRAPPER void cluster_sync() {
    asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// The address of the same place in the shared memory of block `rank`.
WRAPPER unsigned cluster_address(const void* pointer, unsigned rank) {
    unsigned address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(pointer)), "r"(rank));
    return address;
}

// One arrival at the copy of `barrier` in block `rank`, which must not have exited. It is only a signal: to hand
// that block what a thread has stored, use cluster_sync().
WRAPPER void arrive_at(Mbarrier* barrier, unsigned rank) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" :: "r"(cluster_address(barrier, rank)) : "memory");
}

// tma_load for each block whose bit is set in `ranks`. The box lands at the same place in each, and counts towards
// each one's own `landed`.
WRAPPER void tma_multicast(void* tile, const CUtensorMap* map, int x, int y, Mbarrier* landed, uint16_t ranks) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                 " [%0], [%1, {%2, %3}], [%4], %5;"
                 :: "r"(shared_address(tile)), "l"(map), "r"(x), "r"(y), "r"(shared_address(landed)), "h"(ranks) : "memory");
}
