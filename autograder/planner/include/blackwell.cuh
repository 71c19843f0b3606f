// One short function for each tcgen05 instruction, which only the B200 and its kin have.
// BLOCKS is 1, or 2 for a pair of blocks. It must be the same in every call of a kernel.
#pragma once
#include <hopper.cuh>

// ---- Tensor memory ----

// A whole warp calls this, once. `columns` is a power of two from 32 to 512. Their address goes to `slot`, in shared
// memory, which the other warps read after a barrier. In a pair, the same warp of each block calls it, and only
// after a cluster_sync().
template <int BLOCKS = 1>
WRAPPER void tmem_alloc(unsigned* slot, unsigned columns) {
    asm volatile("tcgen05.alloc.cta_group::%2.sync.aligned.shared::cta.b32 [%0], %1;"
                 :: "r"(shared_address(slot)), "r"(columns), "n"(BLOCKS) : "memory");
    asm volatile("tcgen05.relinquish_alloc_permit.cta_group::%0.sync.aligned;" :: "n"(BLOCKS));
}

// A whole warp calls this, after a barrier that follows every use of the columns.
template <int BLOCKS = 1>
WRAPPER void tmem_free(unsigned address, unsigned columns) {
    asm volatile("tcgen05.dealloc.cta_group::%2.sync.aligned.b32 %0, %1;"
                 :: "r"(address), "r"(columns), "n"(BLOCKS) : "memory");
}

// A whole warp calls this, with one address: (lane << 16) + column, where the lane is the first of the warp's 32.
// Each thread gets 8 columns of its own lane.
WRAPPER void tmem_load(float (&x)[8], unsigned address) {
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x8.b32 {%0,%1,%2,%3,%4,%5,%6,%7}, [%8]; tcgen05.wait::ld.sync.aligned;"
                 : "=f"(x[0]), "=f"(x[1]), "=f"(x[2]), "=f"(x[3]), "=f"(x[4]), "=f"(x[5]), "=f"(x[6]), "=f"(x[7])
                 : "r"(address) : "memory");
}

// These keep a thread's tcgen05 instructions on their own side of a barrier, or of a wait for an mbarrier.
WRAPPER void fence_before_sync() { asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory"); }
WRAPPER void fence_after_sync() { asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory"); }

// ---- MMA ----

// tcgen05's descriptor of the tile that descriptor_128() describes to wgmma.
WRAPPER uint64_t tile_descriptor(const void* start) {
    constexpr uint64_t STRIDE = 8 * 128 / 16, FIXED = 1, SWIZZLE = 2;
    return (shared_address(start) & 0x3ffff) >> 4 | STRIDE << 32 | FIXED << 46 | SWIZZLE << 61;
}

// One thread starts sums += a b^T, or with add = false, sums = a b^T. `a` describes M x 16 of FP16 and `b` N x 16.
// With M = 128, row r of the FP32 sums is lane r of the N columns from the address `sums`.
template <int M, int N, int BLOCKS = 1>
WRAPPER void mma_fp16(unsigned sums, uint64_t a, uint64_t b, bool add) {
    constexpr unsigned FP32_SUMS = 1 << 4, INSTRUCTION = FP32_SUMS | N / 8 << 17 | M / 16 << 24;
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %4, 0; tcgen05.mma.cta_group::%5.kind::f16 [%0], %1, %2, %3, add; }"
                 :: "r"(sums), "l"(a), "l"(b), "r"(INSTRUCTION), "r"(int(add)), "n"(BLOCKS) : "memory");
}

// One arrival at `barrier`, once every MMA and every copy of scales that this thread has started has ended.
WRAPPER void mma_commit(Mbarrier* barrier) {
    asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];"
                 :: "r"(shared_address(barrier)) : "memory");
}

// ---- FP4 ----

// One thread starts to copy 512 bytes of blocked scales, for 128 rows and 64 steps, to the 4 columns from `address`.
template <int BLOCKS = 1>
WRAPPER void copy_scales(unsigned address, const void* scales) {
    constexpr uint64_t STRIDE = 8 * 16 / 16, FIXED = 1;
    uint64_t descriptor = (shared_address(scales) & 0x3ffff) >> 4 | STRIDE << 32 | FIXED << 46;
    asm volatile("tcgen05.cp.cta_group::%2.32x128b.warpx4 [%0], %1;"
                 :: "r"(address), "l"(descriptor), "n"(BLOCKS) : "memory");
}

// What an MMA may do with its `a`: read it and forget it, keep it for the next MMA, or take what the last one kept.
enum Collector { READ_A, KEEP_A, REUSE_A };

#define MMA_FP4(COLLECTOR) \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %6, 0; tcgen05.mma.cta_group::%7.kind::mxf4nvf4.block_scale.block16" \
                 COLLECTOR " [%0], %1, %2, %3, [%4], [%5], add; }" :: "r"(sums), "l"(a), "l"(b), "r"(INSTRUCTION), \
                 "r"(a_scales), "r"(b_scales), "r"(int(add)), "n"(BLOCKS) : "memory")

// mma_fp16() for 64 steps of E2M1 codes, with an E4M3 scale for each 16. The scales are addresses in tensor memory.
template <int M, int N, Collector COLLECTOR = READ_A, int BLOCKS = 1>
WRAPPER void mma_fp4(unsigned sums, uint64_t a, uint64_t b, unsigned a_scales, unsigned b_scales, bool add) {
    constexpr unsigned E2M1 = 1, INSTRUCTION = E2M1 << 7 | E2M1 << 10 | N / 8 << 17 | M / 128 << 27;
    if constexpr (COLLECTOR == READ_A) MMA_FP4("");
    if constexpr (COLLECTOR == KEEP_A) MMA_FP4(".collector::a::fill");
    if constexpr (COLLECTOR == REUSE_A) MMA_FP4(".collector::a::lastuse");
}

// ---- Pairs ----

// tma_load() in a cluster of two. The box lands in this block, and its bytes count towards block 0's `landed`.
WRAPPER void tma_load_for_pair(void* tile, const CUtensorMap* map, int x, int y, Mbarrier* landed) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.cta_group::2"
                 " [%0], [%1, {%2, %3}], [%4];"
                 :: "r"(shared_address(tile)), "l"(map), "r"(x), "r"(y), "r"(cluster_address(landed, 0)) : "memory");
}

// mma_commit() in a cluster of two: one arrival at `barrier` in each block.
WRAPPER void mma_commit_to_pair(Mbarrier* barrier) {
    asm volatile("tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], %1;"
                 :: "r"(shared_address(barrier)), "h"(uint16_t(0b11)) : "memory");
}
