// Tensor memory and tcgen05. A kernel for pairs defines GROUP again.
#define GROUP ".cta_group::1"
#define ALLOC(slot, columns) PTX("tcgen05.alloc" GROUP ".sync.aligned.shared::cta.b32 [%0], %1;" :: "r"(SHARED(slot)), "r"(columns))
#define DEALLOC(address, columns) PTX("tcgen05.dealloc" GROUP ".sync.aligned.b32 %0, %1;" :: "r"(address), "r"(columns))
#define RELINQUISH() PTX("tcgen05.relinquish_alloc_permit" GROUP ".sync.aligned;" ::)
#define DESCRIBE(tile, leading, stride, mode) (uint64_t((SHARED(tile) & 0x3ffff) >> 4) | uint64_t((leading) >> 4) << 16 | uint64_t((stride) >> 4) << 32 | 1ull << 46 | uint64_t(mode) << 61)
#define SHAPE(m, n) ((m) / 16 << 24 | (n) / 8 << 17)
#define TYPES(a, b) ((a) << 7 | (b) << 10)
#define F32_SUMS (1 << 4)
#define MMA_START(kind) "{ .reg .pred p; setp.ne.b32 p, %4, 0; tcgen05.mma" GROUP ".kind::" kind
#define MMA(kind, d, a, b, descriptor, adds) PTX(MMA_START(kind) " [%0], %1, %2, %3, p; }" :: "r"(d), "l"(a), "l"(b), "r"(descriptor), "r"(adds))
#define MMA_FROM_TMEM(kind, d, a, b, descriptor, adds) PTX(MMA_START(kind) " [%0], [%1], %2, %3, p; }" :: "r"(d), "r"(a), "l"(b), "r"(descriptor), "r"(adds))
#define SCALED_MMA(kind, d, a, b, descriptor, of_a, of_b, adds) PTX(MMA_START(kind) " [%0], %1, %2, %3, [%5], [%6], p; }" :: "r"(d), "l"(a), "l"(b), "r"(descriptor), "r"(adds), "r"(of_a), "r"(of_b))
#define TMEM_COPY(shape, address, tile) PTX("tcgen05.cp" GROUP "." shape " [%0], %1;" :: "r"(address), "l"(tile))
#define MMA_COMMIT(barrier) PTX("tcgen05.commit" GROUP ".mbarrier::arrive::one.shared::cluster.b64 [%0];" :: "r"(SHARED(barrier)))
#define MMA_COMMIT_TO(barrier, mask) PTX("tcgen05.commit" GROUP ".mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], %1;" :: "r"(SHARED(barrier)), "h"(short(mask)))
#define TMEM_LOAD(v, address) PTX("tcgen05.ld.sync.aligned.32x32b.x4.b32 {%0, %1, %2, %3}, [%4]; tcgen05.wait::ld.sync.aligned;" : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w) : "r"(address))
#define TMEM_STORE(address, v) PTX("tcgen05.st.sync.aligned.32x32b.x4.b32 [%0], {%1, %2, %3, %4};" :: "r"(address), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w))
#define WAIT_STORES() PTX("tcgen05.wait::st.sync.aligned;" ::)
#define BEFORE_SYNC() PTX("tcgen05.fence::before_thread_sync;" ::)
#define AFTER_SYNC() PTX("tcgen05.fence::after_thread_sync;" ::)
#define OWN_LANES (threadIdx.x % 128 / 32 * 32 << 16)
#define STORE_ROW(row, address, columns) for (int c = 0; c < columns; c += 4) { float4 v; TMEM_LOAD(v, address + c); *(float4*)(row + c) = v; }
