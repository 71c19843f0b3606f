"""Each fault is found with its line and thread, and right code that resembles it passes."""

import re

import numpy as np
import pytest
from simulator import cuda_sources
from simulator.simulating import finding, floats, line_of, run, zeros

from autograder.devices.simulator import device


def kernel(body):
    """The body starts on line 2."""
    return "__global__ void k(float* a, int n) { int t = threadIdx.x; __shared__ float s[64];\n" + body + "\n}"


def notes(found):
    return [(site.line, site.note) for site in found.sites]


def test_reading_past_the_end():
    found = finding(cuda_sources.VECTOR_ADD, 1, 64, a=zeros(33), b=zeros(64), out=zeros(64), n=64)
    assert (found.kind, found.message) == (
        "out_of_bounds",
        "A thread reads past the end of `a`, which has 33 elements.",
    )
    assert notes(found) == [(4, "thread 33 of block 0 reads a[33]")]
    assert found.sites[0].part == "cuda"


@pytest.mark.parametrize(
    ("body", "kind", "note"),
    [
        ("a[t - 1] = 1;", "out_of_bounds", "thread 0 of block 0 writes a[-1]"),
        ("a[threadIdx.x - n] = 1;", "out_of_bounds", "thread 0 of block 0 writes a[4294967295]"),
        ("a[t * n << 31] = 1;", "out_of_bounds", "thread 1 of block 0 writes a[-2147483648]"),
        ("atomicAdd(a + 99 * blockIdx.x, 1);", "out_of_bounds", "thread 0 of block 1 updates a[99]"),
        ("(t == 9 ? (float*)(long)n : a)[t] = 1;", "out_of_bounds", "thread 9 of block 0 writes an address far from"),
        ("s[t + n] = 1; a[t] = s[t];", "out_of_bounds", "thread 63 of block 0 writes element 64 of `s`"),
        ("s[t] = t; a[t] = s[t - n];", "out_of_bounds", "thread 0 of block 0 reads element -1 of `s`"),
        ("float v[4] = {1}; v[n] = 2; a[t] = v[t];", "out_of_bounds", "thread 4 of block 0 reads element 4 of its"),
        ("((float4*)a)[t] = {};", "out_of_bounds", "thread 16 of block 0 writes 4 elements at once, starting at a[64]"),
        (
            "*(float4*)(a + t % 2) = {};",
            "misaligned",
            "thread 1 of block 0 writes 4 elements at once, starting at a[1]",
        ),
        ("*(float2*)(s + n) = {1, 2}; a[t] = s[t];", "misaligned", "thread 0 of block 0 writes 2 elements at once"),
        ("assert(t < 40 * n);", "assertion", "thread 40 of block 0 finds it false"),
        ("if (t == 5) __trap();", "assertion", "thread 5 of block 0 reaches the trap"),
    ],
)
def test_fault_at_a_line(body, kind, note):
    found = finding(kernel(body), 2, 64, a=zeros(66), n=1)
    assert (found.kind, found.line) == (kind, 2)
    assert found.sites[0].note.startswith(note)
    assert found.advice


def test_dynamic_shared_memory_given_in_elements_instead_of_bytes():
    source = kernel("extern __shared__ float staged[]; staged[t] = t; __syncthreads(); a[t] = staged[63 - t];")
    found = finding(source, 1, 64, shared_mem=64, a=zeros(64), n=0)
    assert found.message == "A thread writes past the end of `staged`, which has 16 elements."
    assert "shared_mem" in found.advice


def test_transpose_without_its_barrier():
    source = cuda_sources.transpose(pad=1).replace("__syncthreads();", "")
    found = finding(source, (2, 2), (32, 32), a=floats(33, 33), out=zeros(33, 33), rows=33, cols=33)
    assert found.kind == "race"
    assert notes(found) == [
        (line_of(source, "= tile["), "thread (1,0) of block (0,0) reads element 33 of `tile`"),
        (line_of(source, "= in["), "thread (0,1) writes it, with no barrier between them"),
    ]


def test_a_tile_that_is_refilled_while_it_is_read():
    source = cuda_sources.GEMM_TILED.replace("__syncthreads(); // before refilling", "")
    found = finding(source, 1, (16, 16), a=floats(16, 32), b=floats(32, 16), c=zeros(16, 16), m=16, n=16, k=32)
    assert found.kind == "race"
    assert [site.line for site in found.sites] == [line_of(source, "a_tile[ty][tx] ="), line_of(source, "sum +=")]


VOLATILE = "volatile float* v = s; "


@pytest.mark.parametrize(
    "body",
    [
        "s[t / 2] = t; __syncthreads(); a[t] = s[t / 2];",
        VOLATILE + "v[t] = t; a[t] = v[t ^ 1];",  # inside a warp
        VOLATILE + "v[t] = t; __syncwarp(); a[t] = v[t ^ 32];",  # __syncwarp does not reach the other warp
        VOLATILE + "v[t] = t; v[63 - t] = t; __syncthreads(); a[t] = v[t];",
        VOLATILE + "v[t % 32] = t % 32; a[t] = v[(t + 1) % 32];",  # two agreeing writers, and a third thread reads
        VOLATILE + "v[t] = t; if (blockIdx.x < 2) __syncthreads(); a[t] = v[63 - t];",  # only in the last block
        "if (t == 0) s[0] = 0; atomicAdd(s, 1); __syncthreads(); a[t] = s[0];",
        "if (t == 0) s[0] = 0; __syncthreads(); atomicAdd(s, 1); a[t] = s[0];",
        "((char*)s)[t] = t; a[t] = s[t / 4];",
        "s[t] = t; float4 q = ((float4*)s)[t / 4]; a[t] = q.x + q.w;",
        "s[t] = 0; __syncthreads(); s[t == 8 ? 6 * n : t] += 1; __syncthreads(); a[t] = s[t];",  # one lost update
    ],
)
def test_races(body):
    found = finding(kernel(body), 3, 64, a=zeros(64), n=1)
    assert (found.kind, len(found.sites)) == ("race", 2)
    assert "`s`" in found.message


@pytest.mark.parametrize(
    "body",
    [
        VOLATILE + "v[t] = t; __syncwarp(); a[t] = v[t ^ 1]; __syncwarp(); v[t] = 0;",
        VOLATILE + "v[0] = n; a[t] = v[0]; v[0] = n;",  # every thread stores the same value
        VOLATILE + "v[t % 32] = t % 32; __syncwarp(); a[t] = v[(t + 1) % 32];",  # each warp fills it for itself
        VOLATILE + "v[t] = t; for (int i = 0; i < 300; i++) v[t] += 1; a[t] = v[t];",
        "((char*)s)[t] = t; __syncthreads(); a[t] = s[t / 4];",
        "if (t < 32) { s[t] = t; __syncthreads(); a[t] = s[31 - t]; }",  # the others exit, and so count as arrived
        VOLATILE + "if (t < 32) v[t] = t; __syncthreads(); float x = v[t]; a[t] = t < 32 * n ? x : 0;",  # never used
    ],
)
def test_no_false_alarm(body):
    a = zeros(64)
    run(kernel(body), 3, 64, a=a, n=1)
    assert np.isfinite(a).all()


def test_a_reduction_over_elements_that_nobody_wrote():
    source = cuda_sources.DOT_REDUCTION.replace("partial[threadIdx.x] = sum", "if (sum) partial[threadIdx.x] = sum")
    found = finding(source, 1, 256, a=floats(200), b=floats(200), out=zeros(1), n=200)
    assert found.kind == "unwritten_shared"
    assert notes(found) == [(line_of(source, "+ step]"), "thread 72 of block 0 reads element 200 of `partial`")]


@pytest.mark.parametrize(
    ("element", "use"),
    [("int", "x * 2"), ("short", "x"), ("double", "x + 1"), ("float", "fmaxf(x, 1)"), ("float", "x < 0 ? x : 0")],
)
def test_unwritten_shared_memory_in_any_type_and_through_any_arithmetic(element, use):
    body = f"__shared__ {element} u[64]; if (t < n) u[t] = t; __syncthreads();\n{element} x = u[t];\na[t] = {use};"
    run(kernel(body), 1, 64, a=zeros(64), n=64)
    found = finding(kernel(body), 1, 64, a=zeros(64), n=10)
    assert (found.kind, notes(found)) == ("unwritten_shared", [(3, "thread 10 of block 0 reads element 10 of `u`")])


def test_warp_barriers_in_both_branches_pair_up():
    lower = "s[t] = t; __syncwarp(); x = s[t + 16]; __syncwarp(); s[t] = x + 1; __syncwarp();"
    upper = "s[t] = t * n; __syncwarp(); x = s[t - 16]; __syncwarp(); a[64 + t] = x; __syncwarp(); x = s[t - 16];"
    a = zeros(128)
    run(kernel(f"float x; if (t % 32 < 16) {{ {lower} }} else {{ {upper} }} a[t] = x;"), 1, 64, a=a, n=2)
    t = np.arange(64)
    np.testing.assert_array_equal(a[:64], np.where(t % 32 < 16, 2 * (t + 16), 2 * t + 1))


def test_an_atomic_on_a_counter_that_was_never_zeroed():
    found = finding(kernel("atomicAdd((int*)s, 1); __syncthreads(); a[t] = s[0];"), 1, 64, a=zeros(64), n=1)
    assert (found.kind, found.line) == ("unwritten_shared", 2)


COPY = "__pipeline_memcpy_async(s + t, a + t, 4); __pipeline_commit(); "


@pytest.mark.parametrize(
    ("steps", "kind"),
    [
        ("__pipeline_wait_prior(0); __syncthreads();", None),
        ("__pipeline_commit(); __pipeline_wait_prior(1); __syncthreads();", None),
        ("__pipeline_wait_prior(1); __syncthreads();", "unwritten_shared"),
        ("__syncthreads(); __pipeline_wait_prior(0);", "race"),
    ],
)
def test_an_asynchronous_copy_needs_a_wait_and_then_a_barrier(steps, kind):
    source = "#include <cuda_pipeline.h>\n" + kernel(COPY + steps + "a[64 + t] = s[63 - t];")
    a = floats(128)
    if kind:
        assert finding(source, 1, 64, a=a, n=0).kind == kind
    else:
        run(source, 1, 64, a=a, n=0)
        np.testing.assert_array_equal(a[64:], a[63::-1])


def test_threads_at_different_barriers():
    found = finding(
        kernel("if (t < 10) { a[t] = 1; __syncthreads(); a[t + 1] = 2; }\n__syncthreads();"), 2, 64, a=zeros(64), n=0
    )
    assert found.kind == "barrier_divergence"
    assert notes(found) == [
        (2, "thread 0 of block 0 waits at this barrier"),
        (3, "thread 10 of block 0 waits at this one instead"),
    ]


def test_threads_at_different_shuffles():
    source = kernel("float x = t; if (t < 10) x += __shfl_down_sync(~0u, x, 1);\na[t] = __shfl_down_sync(~0u, x, 2);")
    found = finding(source, 1, 32, a=zeros(32), n=0)
    assert (found.kind, [site.line for site in found.sites]) == ("barrier_divergence", [2, 3])


NESTED = """for (int i = 0; i < 4; i += OUTER) {
    for (int j = 0; j < 50 + n; j += INNER) {
        atomicAdd(a, 1);
    }
}"""


@pytest.mark.parametrize(("outer", "inner", "line"), [("n", "1", 2), ("1", "n", 3)])
@pytest.mark.parametrize("grid", [1, 1_000_000])
def test_an_endless_loop_is_found_at_its_own_line(monkeypatch, outer, inner, line, grid):
    monkeypatch.setattr(device, "BATCH_BUDGET", device.BATCH_BUDGET / 10)
    found = finding(kernel(NESTED.replace("OUTER", outer).replace("INNER", inner)), grid, 256, a=zeros(1), n=0)
    assert (found.kind, found.line) == ("timeout", line)


def test_the_real_budget_ends_an_endless_loop_and_lets_a_long_one_finish():
    source = kernel("if (t + blockIdx.x == 0) for (int i = 0; i != n; i += 2) a[0] += a[1 + i / 2 % 10000];")
    a = np.ones(10_001, np.float32)
    run(source, 864, 256, a=a, n=20_000)
    assert a[0] == 10_001
    assert finding(source, 864, 256, a=a, n=1).kind == "timeout"


def test_a_grid_too_large_to_simulate_is_refused():
    found = finding(kernel("if (blockIdx.x * 1024l + t < n) a[t] = 1;"), 2**31 - 1, 1024, a=zeros(1), n=1)
    assert found.kind == "timeout"
    assert "2,147,483,647 blocks" in found.message and "would fit" in found.message


def test_a_costly_grid_is_refused_in_its_second_batch_and_the_size_named_does_fit(monkeypatch):
    for name in ("PLAN_BUDGET", "_WORK_BEFORE_FORECAST"):
        monkeypatch.setattr(device, name, getattr(device, name) / 1000)
    source = kernel("if (blockIdx.x < n) for (int i = 0; i < 8 + n % 2; i++) atomicAdd(a + i % 2, 1);")
    a = zeros(2)
    found = finding(source, 10_000, 1024, a=a, n=10_000)
    assert 32 * 1024 * 8 <= a.sum() < 2 * 32 * 1024 * 8  # a batch is 32 of these blocks
    fitting = int(re.search(r"about (\d+) would fit", found.message)[1])
    run(source, fitting, 1024, a=a, n=10_000)
    run(source, 3 * fitting, 1024, a=a, n=32)  # only the first batch has work


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ('asm volatile("pmevent 1;");', "`pmevent`"),
        ('asm("prmt.b32.f4e %0, %0, %0, %0;" : "+r"(t));', "`prmt.b32.f4e`"),
        ('asm volatile("mov.u32 %0, %%pm0;" : "=r"(t));', "`%pm0`"),
        ("t = (long)malloc(8);", "`malloc`"),
        ("t = fibonacci(t);", "calls itself"),
    ],
)
def test_what_is_unsupported_is_named_only_when_reached(statement, named):
    recursive = "__device__ int fibonacci(int i) { return i < 2 ? i : fibonacci(i - 1) + fibonacci(i - 2); }"
    source = recursive + kernel(f"if (n) {{ {statement} }}\na[threadIdx.x] = t;")
    run(source, 1, 32, a=zeros(32), n=0)
    found = finding(source, 1, 32, a=zeros(32), n=1)
    assert found.kind == "unsupported"
    assert named in found.message
    assert found.line == (1 if "fibonacci" in statement else 2)


@pytest.mark.parametrize(
    ("grid", "block", "shared_mem", "n"),
    [(1, (33, 32), 0, 0), ((1, 65536), 1, 0, 0), (1, 1, 228 << 10, 0), (1, 1, 0, np.int64(0))],
)
def test_launches_that_a_gpu_would_refuse(grid, block, shared_mem, n):
    assert finding(kernel("a[0] = n;"), grid, block, shared_mem, a=zeros(1), n=n).kind == "launch_error"
