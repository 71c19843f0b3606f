// wgmma of 64 x 16 x 16 in FP16, whose sums are 8 floats in each thread.
#include <cuda_fp16.h>
#define DESCRIBE(tile, leading, stride, mode) (uint64_t((SHARED(tile) & 0x3ffff) >> 4) | uint64_t((leading) >> 4) << 16 | uint64_t((stride) >> 4) << 32 | uint64_t(mode) << 62)
#define SUMS(d) "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7])
#define PRODUCT "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7}, "
#define WGMMA(d, a, b, options) PTX(PRODUCT "%8, %9, " options ";" : SUMS(d) : "l"(a), "l"(b))
#define WGMMA_REGISTERS(d, a, b) PTX(PRODUCT "{%8, %9, %10, %11}, %12, 1, 1, 1, 0;" : SUMS(d) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
#define WGMMA_FENCE(d) PTX("wgmma.fence.sync.aligned;" : SUMS(d) :)
#define WGMMA_COMMIT() PTX("wgmma.commit_group.sync.aligned;" ::)
#define WGMMA_WAIT(newest) PTX("wgmma.wait_group.sync.aligned " #newest ";" ::)
#define PIN(d) PTX("" : SUMS(d) :)
#define STORE_SUMS(out, d) _Pragma("unroll") for (int i = 0, l = threadIdx.x % 128; i < 8; ++i) (out)[(l / 32 * 16 + l % 32 / 4 + i / 2 % 2 * 8) * 16 + i / 4 * 8 + l % 4 * 2 + i % 2] = d[i]
