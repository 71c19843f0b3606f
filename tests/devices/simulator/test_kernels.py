"""Whole CUDA kernels and the language features that they use, against NumPy."""

import numpy as np
import pytest
from simulator import cuda_sources
from simulator.simulating import cuda_kernel, floats, memory_of, plan_for, run, zeros

from autograder.devices.simulator import TARGET, Simulator
from autograder.plan import Buffer, Fill, Launch, Plan, Pointer, Scalar


def ints(*shape):
    return zeros(*shape, dtype=np.int32)


def test_it_is_a_device():
    device = Simulator()
    assert (device.kind, device.name, device.target) == ("sim", "simulator", TARGET)


@pytest.mark.parametrize(("n", "block"), [(1, 1), (33, 20), (257, 256), (100_003, 1024)])
def test_vector_add(n, block):
    a, b, out = floats(n), floats(n, seed=1), zeros(n)
    run(cuda_sources.VECTOR_ADD, -(-n // block), block, a=a, b=b, out=out, n=n)
    np.testing.assert_array_equal(out, a + b)


@pytest.mark.parametrize(("n", "grid"), [(1000, 864), (50_001, 7)])
def test_tree_reduction(n, grid):
    a, b, out = np.rint(floats(n)), np.rint(floats(n, seed=1)), zeros(1)
    run(cuda_sources.DOT_REDUCTION, grid, 256, a=a, b=b, out=out, n=n)
    assert out[0] == a @ b


def test_transpose():
    a, out = floats(33, 70), zeros(70, 33)
    run(cuda_sources.transpose(pad=1), (3, 2), (32, 32), a=a, out=out, rows=33, cols=70)
    np.testing.assert_array_equal(out, a.T)


@pytest.mark.parametrize(("name", "tile"), [("GEMM_NAIVE", 16), ("GEMM_TILED", 16), ("GEMM_REGISTERS", 64)])
@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (67, 31, 45), (256, 256, 256)])
def test_gemm(name, tile, m, n, k):
    a, b, c = floats(m, k), floats(k, n, seed=1), zeros(m, n)
    run(getattr(cuda_sources, name), (-(-n // tile), -(-m // tile)), (16, 16), a=a, b=b, c=c, m=m, n=n, k=k)
    np.testing.assert_allclose(c, a.astype(float) @ b, atol=1e-4)


def test_three_dimensional_indices():
    source = """__global__ void k(int* out) {
        int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        unsigned lane;
        asm("mov.u32 %0, %%laneid;" : "=r"(lane));
        out[block * 105 + thread] = block * 1000 + lane + warpSize;
    }"""
    out = ints(24, 105)
    run(source, (2, 3, 4), (7, 5, 3), out=out)
    np.testing.assert_array_equal(out, np.arange(24)[:, None] * 1000 + np.arange(105) % 32 + 32)


def test_steps_run_in_order_with_fills_and_offsets():
    kernel = cuda_kernel("""__device__ int calls = 10;
        __global__ void k(int* to, const int* from, short step) { *to = *from + step + calls++; }""")

    def launch(to, source):
        args = (to, source, Scalar(data=np.int16(-1).tobytes()))
        return Launch(kernel=kernel, grid=(1, 1, 1), block=(1, 1, 1), args=args)

    scratch, out = Pointer(buffer="scratch", offset=4), Pointer(buffer="out")
    buffers = {"out": Buffer(nbytes=8, itemsize=4), "scratch": Buffer(nbytes=12, itemsize=4, scratch=True)}
    fill = Fill(start=scratch, nbytes=8, pattern=np.int32(100).tobytes())
    arrays = {"out": ints(2), "scratch": ints(3)}
    Simulator().run(
        Plan(buffers=buffers, steps=(fill, launch(scratch, scratch), launch(out, scratch))), memory_of(arrays)
    )
    assert arrays["scratch"].tolist() == [0, 109, 100]
    assert arrays["out"].tolist() == [119, 0]


def test_two_kernels_share_a_device_variable():
    source = """__device__ float partial[4];
    __global__ void first(float scale) { partial[threadIdx.x] = scale * threadIdx.x; }
    __global__ void second(float* out) { *out = partial[1] + partial[3]; }"""
    args = {"out": zeros(1)}
    first = plan_for(cuda_kernel(source, "first"), 1, 4, {"scale": 2.0})
    second = plan_for(cuda_kernel(source, "second"), 1, 1, args)
    Simulator().run(Plan(buffers=second.buffers, steps=first.steps + second.steps), memory_of(args))
    assert args["out"][0] == 8


def test_loops_of_different_lengths_with_break_and_continue():
    source = """__global__ void k(int* out, int* together) {
        int t = blockIdx.x * blockDim.x + threadIdx.x, total = 0;
        for (int i = 0; i < t % 13; i++) {
            if ((i + t) % 3 == 0) continue;
            for (int x = t + i; x > 1; x = x % 2 ? 3 * x + 1 : x / 2) if (++total % 50 == 0) break;
            if (total > 200) { total = -total; break; }
        }
        out[t] = total;
        together[t] = __activemask();
    }"""

    def expected(t):
        total = 0
        for i in range(t % 13):
            x = t + i
            while (i + t) % 3 and x > 1 and (total := total + 1) % 50:
                x = 3 * x + 1 if x % 2 else x // 2
            if total > 200:
                return -total
        return total

    out, together = ints(192), ints(192)
    run(source, 3, 64, out=out, together=together)
    assert out.tolist() == [expected(t) for t in range(192)]
    assert (together == -1).all()


def test_blocks_that_pass_different_numbers_of_barriers():
    source = """__global__ void k(int* out) {
        __shared__ int ring[64];
        if (threadIdx.x >= 40) return;
        int value = threadIdx.x;
        for (int turn = 0; turn < blockIdx.x; turn++) {
            ring[threadIdx.x] = value;
            __syncthreads();
            value = ring[(threadIdx.x + 1) % 40];
            __syncthreads();
        }
        out[blockIdx.x * 40 + threadIdx.x] = value + 100 * __syncthreads_count(value < 3)
            + 1000 * __syncthreads_and(value < 39) + 10000 * __syncthreads_or(value == 39);
    }"""
    out = ints(7, 40)
    run(source, 7, 64, out=out)
    np.testing.assert_array_equal(out, (np.arange(7)[:, None] + np.arange(40)) % 40 + 10300)


def test_calls_structs_and_every_memory_space():
    source = """
    struct Pair { float x; char tag; double y; };
    __constant__ float table[4] = {1, 2, 4, 8};
    __device__ const float* indirect = table + 1;
    __device__ __noinline__ Pair combine(const float* where, Pair pair) {
        if (pair.tag < 0) return {*where, 1, 0.5};
        return {*where + pair.x, 2, pair.y * 2};
    }
    __global__ void k(const float* in, float* out, Pair given) {
        extern __shared__ float dynamic[];
        int t = threadIdx.x;
        float own[8];
        for (int i = 0; i < 8; i++) own[i] = t * i;
        dynamic[t] = -t;
        __syncthreads();
        const float* choices[] = {in + t, dynamic + 39 - t, own + t % 8, table + t / 5 % 4, indirect};
        Pair first = combine(choices[t % 5], given), second = combine(in, {0, (char)(t % 2 - 1), 3});
        out[t] = first.x + first.tag + first.y + second.y;
    }"""
    pair = np.array((0.25, 5, 8.0), np.dtype("f4,i1,f8", align=True))[()]
    a, out, t = np.rint(floats(40) * 10), zeros(40), np.arange(40)
    run(source, 1, 40, shared_mem=160, a=a, out=out, given=pair)
    read = np.choose(t % 5, [a, t - 39, t * (t % 8), 2 ** (t // 5 % 4), 2])
    np.testing.assert_array_equal(out, read + 0.25 + 2 + 16 + np.where(t % 2, 6, 0.5))


def test_switch():
    cases = "".join(f"case {n}: out[t] = in[{n}] * {n + 2}; {'break;' * (n != 4)}" for n in range(12))
    source = f"__global__ void k(const int* in, int* out) {{ int t = threadIdx.x; switch (t % 14) {{ {cases} }} }}"
    out = ints(28)
    run(source, 1, 28, a=np.arange(12, dtype=np.int32), out=out)
    assert out.tolist() == 2 * [0, 3, 8, 15, 35, 35, 48, 63, 80, 99, 120, 143, 0, 0]


def test_jump_table():
    source = r"""__global__ void k(int* out) {
        asm("{ table: .branchtargets one, two, one; brx.idx %1, table;\n"
            "one: mov.u32 %0, 11; bra end; two: mov.u32 %0, 22; end: }"
            : "=r"(out[threadIdx.x]) : "r"(threadIdx.x % 3));
    }"""
    out = ints(6)
    counters = run(source, 1, 6, out=out).counters
    assert out.tolist() == [11, 22, 11] * 2
    assert counters.divergent_branches == 1


def test_shuffles_votes_and_warp_reductions():
    source = """__global__ void k(const int* in, int* out) {
        int t = threadIdx.x, x = in[t];
        int results[] = {
            __shfl_down_sync(~0u, x, 3), __shfl_up_sync(~0u, x, 2, 8), __shfl_xor_sync(~0u, x, 5),
            __shfl_sync(~0u, x, x & 15, 16), (int)__ballot_sync(~0u, x > 0), __any_sync(~0u, t == 40),
            __all_sync(~0u, t != 40), __reduce_add_sync(~0u, x), __reduce_min_sync(0xffffu << (t & 16), x),
            (int)__match_any_sync(~0u, t % 2), t % 2 ? __shfl_xor_sync(0xaaaaaaaa, x, 2) : 0};
        for (int i = 0; i < 11; i++) out[i * 64 + t] = results[i];
    }"""
    x, out, t = np.random.default_rng(0).integers(-99, 99, 64, np.int32), ints(11, 64), np.arange(64)
    run(source, 1, 64, x=x, out=out)
    expected = [
        x[np.where(t % 32 < 29, t + 3, t)],
        x[np.where(t % 8 >= 2, t - 2, t)],
        x[t ^ 5],
        x[t // 16 * 16 + (x & 15)],
        np.packbits(x > 0, bitorder="little").view(np.int32).repeat(32),
        t >= 32,
        t < 32,
        x.reshape(2, 32).sum(axis=1).repeat(32),
        x.reshape(4, 16).min(axis=1).repeat(16),
        np.where(t % 2, ~0x55555555, 0x55555555),
        x[t ^ 2] * (t % 2),
    ]
    np.testing.assert_array_equal(out, expected)


def test_cooperative_groups():
    source = """#include <cooperative_groups.h>
    #include <cooperative_groups/reduce.h>
    namespace cg = cooperative_groups;
    __global__ void k(const float* in, float* out) {
        __shared__ float sums[8];
        auto block = cg::this_thread_block();
        auto tile = cg::tiled_partition<16>(block);
        float sum = cg::reduce(tile, in[block.thread_rank()], cg::plus<float>());
        if (tile.thread_rank() == 0) sums[tile.meta_group_rank()] = sum;
        block.sync();
        if (block.thread_rank() < 8) out[block.thread_rank()] = sums[7 - block.thread_rank()];
        if (block.thread_rank() % 3 == 0) atomicAdd(out + 8, (float)cg::coalesced_threads().size());
    }"""
    a, out = np.rint(floats(8, 16) * 10), zeros(9)
    run(source, 1, 128, a=a, out=out)
    assert out.tolist() == [*a.sum(axis=1)[::-1], 3 * 11 * 11 + 10 * 10]


def test_a_million_float_atomics_round_one_by_one():
    n = 1_000_000
    a, b, out = np.abs(floats(n)), np.abs(floats(n, seed=1)), zeros(1)
    counters = run(cuda_sources.DOT_ATOMIC, -(-n // 256), 256, a=a, b=b, out=out, n=n).counters
    assert out[0] == np.cumsum(a * b, dtype=np.float32)[-1] != np.float32(a.astype(float) @ b)
    assert counters.global_atomics == n


@pytest.mark.parametrize(
    ("call", "element", "update"),
    [
        ("atomicAdd(p, x)", "float", lambda old, x: old + x),
        ("atomicAdd(p, x)", "double", lambda old, x: old + x),
        ("atomicAdd(p, x)", "half", lambda old, x: old + x),
        ("atomicSub(p, x)", "int", lambda old, x: old - x),
        ("atomicMax(p, x)", "int", max),
        ("atomicXor(p, x)", "unsigned", lambda old, x: old ^ x),
        ("atomicExch(p, x)", "float", lambda old, x: x),
        ("atomicCAS(p, 0, x)", "int", lambda old, x: old or x),
        ("atomicInc(p, x)", "unsigned", lambda old, x: 0 if old >= x else old + 1),
        ("atomicDec(p, x)", "unsigned", lambda old, x: x if old == 0 or old > x else old - 1),
    ],
)
def test_atomics_return_the_old_value(call, element, update):
    source = f"""#include <cuda_fp16.h>
    __global__ void k({element}* bins, const int* which, const {element}* in, {element}* old) {{
        int t = blockIdx.x * blockDim.x + threadIdx.x;
        auto p = bins + which[t];
        auto x = in[t];
        if (t % 7) old[t] = {call};
    }}"""
    dtype = {"float": "f4", "double": "f8", "half": "f2", "int": "i4", "unsigned": "u4"}[element]
    rng = np.random.default_rng(0)
    which, values = rng.geometric(0.3, 300).astype(np.int32), rng.uniform(0, 20, 300).astype(dtype)
    bins, old = zeros(64, dtype=dtype), zeros(300, dtype=dtype)
    run(source, 3, 100, bins=bins, which=which, values=values, old=old)
    expected_bins, expected_old = np.zeros_like(bins), np.zeros_like(old)
    for t in filter(lambda t: t % 7, range(300)):
        expected_old[t] = expected_bins[which[t]]
        expected_bins[which[t]] = update(expected_old[t], values[t])
    np.testing.assert_array_equal(old, expected_old)
    np.testing.assert_array_equal(bins, expected_bins)


def test_histogram_in_shared_memory():
    source = """__global__ void k(const unsigned char* in, int* out) {
        __shared__ int bins[16];
        if (threadIdx.x < 16) bins[threadIdx.x] = 0;
        __syncthreads();
        atomicAdd(&bins[in[blockIdx.x * 100 + threadIdx.x] % 16], 1);
        __syncthreads();
        if (threadIdx.x < 16) atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
    }"""
    data, out = np.random.default_rng(0).integers(0, 256, 500, np.uint8), ints(16)
    counters = run(source, 5, 100, data=data, out=out).counters
    np.testing.assert_array_equal(out, np.bincount(data % 16))
    assert (counters.shared_atomics, counters.global_atomics) == (500, 80)


def test_atomics_on_pairs_of_halves():
    source = """#include <cuda_fp16.h>
    __global__ void k(half2* sums) { if (threadIdx.x) atomicAdd(sums + threadIdx.x % 2, half2(1, threadIdx.x)); }"""
    sums = zeros(4, dtype=np.float16)
    run(source, 1, 10, sums=sums)
    assert sums.tolist() == [4, 20, 5, 25]


def test_a_lock_that_threads_spin_on():
    source = """__global__ void k(int* lock, volatile int* total) {
        while (atomicCAS(lock, 0, 1) != 0) {}
        *total += threadIdx.x;
        __threadfence();
        atomicExch(lock, 0);
    }"""
    total = ints(1)
    run(source, 2, 16, lock=ints(1), total=total)
    assert total[0] == 2 * sum(range(16))


def test_printf_goes_by_statement_then_block_then_thread():
    source = r"""__global__ void k() {
        printf("%d.%u ", blockIdx.x, threadIdx.x);
        if (threadIdx.x == 1) printf("end\n");
    }"""
    assert run(source, 2, 2).printed == "0.0 0.1 1.0 1.1 end\nend\n"


def test_printf_formats():
    source = r"""__global__ void k(float x) {
        printf("%5d|%-4u|%03x|%#X|%lld|%c|%s|%6.2f|%e|%g|%*d|%hd|100%%", -12, 7, 171, 171, -(1ll << 40), 'q', "text",
               x, x, x * 1e10f, 3, 4, 65535);
    }"""
    expected = "  -12|7   |0ab|0XAB|-1099511627776|q|text|  1.50|1.500000e+00|1.5e+10|  4|-1|100%"
    assert run(source, 1, 1, x=1.5).printed == expected


def test_printf_is_capped():
    printed = run(r'__global__ void k() { printf("%d\n", threadIdx.x); }', 1000, 256).printed
    assert printed.startswith("0\n1\n") and printed.endswith("\n[further output is left out]\n")
    assert len(printed) < 110_000


MMA = r"""
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
__global__ void k(const half* a, const half* b, float* c) {
    __shared__ __align__(16) half a_tile[16][16], b_tile[16][8];
    int lane = threadIdx.x;
    __pipeline_memcpy_async(&a_tile[0][0] + 8 * lane, a + 8 * lane, 16);
    if (lane < 16) __pipeline_memcpy_async(b_tile[lane], b + 8 * lane, 16, 6);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncwarp();
    unsigned x[4], y[2];
    float d[4] = {1, 1, 1, 1};
    unsigned a_row = __cvta_generic_to_shared(&a_tile[lane % 16][lane / 16 * 8]);
    unsigned b_row = __cvta_generic_to_shared(b_tile[lane % 16]);
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(a_row));
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];"
                 : "=r"(y[0]), "=r"(y[1]) : "r"(b_row));
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
    for (int i = 0; i < 4; i++) c[(lane / 4 + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2] = d[i];
}"""


def test_a_hand_written_tensor_core_tile():
    a, b, c = floats(16, 16).astype(np.float16), floats(16, 8).astype(np.float16), zeros(16, 8)
    args = {"a": a, "b": b, "c": c}
    counters = Simulator().run(plan_for(cuda_kernel(MMA), 1, 32, args), memory_of(args)).counters
    b[:, 5:] = 0  # the copy fills the last 6 bytes of each row with zeros
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float) + 1, rtol=1e-6)
    assert counters.tensor_core_instructions == 1
    # Eight rows that lie 32 bytes apart cover the banks twice, in each of A's four matrices.
    assert counters.shared_bank_conflicts == 4
