// PTX for the corpus, as macros, so that a finding points to the line that uses one.
#include <cuda.h>
#include <cstdint>
#define SHARED(pointer) unsigned(__cvta_generic_to_shared(pointer))
#define PTX(...) asm volatile(__VA_ARGS__ : "memory")
#define BAR_SYNC(number, threads) PTX("bar.sync %0, %1;" :: "r"(number), "r"(threads))
#define BAR_ARRIVE(number, threads) PTX("bar.arrive %0, %1;" :: "r"(number), "r"(threads))
#define INIT(barrier, count) PTX("mbarrier.init.shared.b64 [%0], %1;" :: "r"(SHARED(barrier)), "r"(count))
#define ARRIVE(barrier) PTX("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(SHARED(barrier)))
#define EXPECT(barrier, bytes) PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(SHARED(barrier)), "r"(bytes))
#define WAIT(barrier, parity) PTX("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra L; }" :: "r"(SHARED(barrier)), "r"((parity) & 1))
#define ARRIVE_AT(barrier, rank) PTX("{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, %1; mbarrier.arrive.release.cluster.shared::cluster.b64 _, [a]; }" :: "r"(SHARED(barrier)), "r"(rank))
#define CLUSTER_SYNC() PTX("barrier.cluster.arrive; barrier.cluster.wait;" ::)
#define RANK() __clusterRelativeBlockRank()
#define PROXY_FENCE() PTX("fence.proxy.async;" ::)
#define SIGNALLED ".shared::cluster.global.mbarrier::complete_tx::bytes"
#define BULK_LOAD(to, from, bytes, barrier) PTX("cp.async.bulk" SIGNALLED " [%0], [%1], %2, [%3];" :: "r"(SHARED(to)), "l"(from), "r"(bytes), "r"(SHARED(barrier)))
#define BULK_STORE(to, from, bytes) PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" :: "l"(to), "r"(SHARED(from)), "r"(bytes))
#define TMA_LOAD(to, map, x, y, barrier) PTX("cp.async.bulk.tensor.2d" SIGNALLED " [%0], [%1, {%2, %3}], [%4];" :: "r"(SHARED(to)), "l"(map), "r"(x), "r"(y), "r"(SHARED(barrier)))
#define TMA_STORE(map, x, y, from) PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" :: "l"(map), "r"(x), "r"(y), "r"(SHARED(from)))
#define COMMIT() PTX("cp.async.bulk.commit_group;" ::)
#define WAIT_READ(newest) PTX("cp.async.bulk.wait_group.read " #newest ";" ::)
#define WAIT_GROUP(newest) PTX("cp.async.bulk.wait_group " #newest ";" ::)
#define MAP const __grid_constant__ CUtensorMap
