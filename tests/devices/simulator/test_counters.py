"""Counts derived by hand."""

from dataclasses import fields

import numpy as np
import pytest
from simulator import cuda_sources
from simulator.simulating import cuda_kernel, floats, line_of, plan_for, run, zeros

from autograder.counters import Counts
from autograder.devices.simulator import Simulator, device
from autograder.findings import AnswerError
from autograder.plan import Buffer

PATTERN = floats(1024).view(np.uint8)


def huge(elements):
    return Buffer(nbytes=4 * elements, itemsize=4)


@pytest.mark.parametrize(
    ("stride", "shift", "threads", "sectors"),
    [(1, 0, 32, 4), (1, 1, 32, 5), (2, 0, 32, 8), (8, 0, 32, 32), (0, 5, 32, 1), (-1, 31, 32, 4), (1, 0, 41, 6)],
)
def test_sectors(stride, shift, threads, sectors):
    source = """__global__ void k(const float* a, float* out, int stride, int shift) {
        out[threadIdx.x] = a[(int)threadIdx.x * stride + shift];
    }"""
    counters = run(source, 3, threads, a=zeros(256), out=zeros(64), stride=stride, shift=shift).counters
    assert counters.global_load_sectors == 3 * sectors
    assert counters.global_load_requests == counters.global_store_requests == 3 * -(-threads // 32)
    assert counters.global_load_bytes == 4 * counters.global_load_accesses == 3 * 4 * threads


@pytest.mark.parametrize(
    ("element", "index", "conflicts"),
    [
        ("float", "t", 0),
        ("float", "2 * t", 1),
        ("float", "32 * t", 31),
        ("float", "33 * t", 0),
        ("float", "t / 16 * 32", 1),  # two broadcasts from one bank
        ("float", "7", 0),
        ("char", "t", 0),  # four threads share each word
        ("short", "64 * t", 31),
        ("double", "t", 0),
        ("double", "2 * t", 2),  # one in each half of the warp
        ("float4", "t", 0),
        ("float4", "2 * t", 4),
        ("float4", "8 * t", 28),
    ],
)
def test_bank_conflicts(element, index, conflicts):
    source = f"""__global__ void k({element}* out) {{
        __shared__ {element} data[2048];
        int t = threadIdx.x;
        for (int i = t; i < 2048; i += 32) data[i] = out[t];
        __syncthreads();
        out[t] = data[{index}];
    }}"""
    counters = run(source, 2, 32, out=zeros(128)).counters
    assert counters.shared_bank_conflicts == counters.lines[6].shared_bank_conflicts == 2 * conflicts
    assert (counters.shared_load_requests, counters.shared_store_requests, counters.barriers) == (2, 128, 2)


@pytest.mark.parametrize(
    ("index", "sectors", "cache_lines"), [("t", 16, 4), ("t + 1", 17, 5), ("2 * t", 32, 8), ("4 * t", 32, 16)]
)
def test_cache_lines_tell_apart_stores_with_the_same_sectors(index, sectors, cache_lines):
    source = f"""__global__ void k(float4* out) {{
        int t = threadIdx.x;
        out[{index}] = make_float4(t, t, t, t);
    }}"""
    counters = run(source, 1, 32, out=zeros(512)).counters
    assert (counters.global_store_sectors, counters.global_store_cache_lines) == (sectors, cache_lines)


@pytest.mark.parametrize(("pad", "conflicts"), [(0, 31), (1, 0)])
def test_transpose_line_by_line(pad, conflicts):
    source = cuda_sources.transpose(pad)
    counters = run(source, (2, 2), (32, 32), a=floats(64, 64), out=zeros(64, 64), rows=64, cols=64).counters
    load, store = counters.lines[line_of(source, "= in[")], counters.lines[line_of(source, "= tile[")]
    assert (load.global_load_sectors, load.shared_store_requests, load.shared_bank_conflicts) == (512, 128, 0)
    assert (store.global_store_sectors, store.shared_bank_conflicts) == (512, 128 * conflicts)
    assert sum(line.instructions for line in counters.lines.values()) == counters.instructions


def test_divergence_is_counted_for_warps_that_part():
    source = """__global__ void k(float* out, int limit) {
        if (threadIdx.x < limit) atomicAdd(out, 1.0f);
    }"""
    assert run(source, 5, 128, out=zeros(1), limit=64).counters.divergent_branches == 0
    assert run(source, 5, 128, out=zeros(1), limit=70).counters.lines[2].divergent_branches == 5


def test_lines_inside_headers_belong_to_the_caller():
    source = """#include <cuda_fp16.h>
    __device__ float twice(const half* p) {
        return 3 * __half2float(__ldg(p));
    }
    __global__ void k(const half* a, float* out) {
        *out = twice(a);
    }"""
    lines = run(source, 1, 1, a=zeros(1, dtype=np.float16), out=zeros(1)).counters.lines
    assert (lines[3].global_load_bytes, lines[3].multiply_adds, lines[6].global_store_bytes) == (2, 1, 4)
    assert max(lines) <= 7


@pytest.mark.parametrize("n", [700, 100_001])
def test_a_sample_equals_the_whole_when_only_the_last_block_differs(n):
    args = {"a": zeros(n), "b": zeros(n), "out": zeros(n), "n": n}
    whole = run(cuda_sources.VECTOR_ADD, -(-n // 256), 256, **args).counters
    plan = plan_for(cuda_kernel(cuda_sources.VECTOR_ADD), -(-n // 256), 256, args)
    assert Simulator().count(plan, {"a": PATTERN, "b": PATTERN}) == whole


def test_counting_a_large_gemm():
    n, before = 4096, PATTERN.copy()
    args = {"a": huge(n * n), "b": huge(n * n), "c": huge(n * n), "m": n, "n": n, "k": n}
    plan = plan_for(cuda_kernel(cuda_sources.GEMM_TILED), (256, 256), (16, 16), args)
    counters = Simulator().count(plan, dict.fromkeys("abc", PATTERN))
    assert counters.complete
    assert counters.multiply_adds == n**3
    assert counters.global_load_bytes == 32 * counters.global_load_sectors == 2 * 4 * n**3 // 16
    assert counters.shared_load_bytes == 2 * 4 * n**3
    assert counters.barriers == 2 * (n // 16) ** 3
    assert all(type(getattr(counters, item.name)) is int for item in fields(Counts))
    np.testing.assert_array_equal(PATTERN, before)


def test_counting_reads_the_pattern_over_and_over():
    source = """__global__ void k(const int* flags, float* out) {
        if (flags[blockIdx.x * 256 + threadIdx.x]) atomicAdd(out, 1.0f);
    }"""
    plan = plan_for(cuda_kernel(source), 1 << 18, 256, {"flags": huge(1 << 26), "out": huge(1)})
    flags = np.array([1, 0, 0, 0, 0, 0, 0, 0], np.int32).view(np.uint8)
    assert Simulator().count(plan, {"flags": flags}).global_atomics == 1 << 23


def test_counting_checks_bounds_against_the_real_size():
    n = 1 << 26
    args = {"a": huge(n), "b": huge(n), "out": huge(n - 1), "n": n}
    with pytest.raises(AnswerError, match=rf"writes out\[{n - 1}\]"):
        Simulator().count(plan_for(cuda_kernel(cuda_sources.VECTOR_ADD), n // 256, 256, args), {})


def test_counting_stops_at_its_budget_and_keeps_the_ratios(monkeypatch):
    monkeypatch.setattr(device, "COUNT_BUDGET", device.COUNT_BUDGET / 20)
    n = 1 << 26
    plan = plan_for(
        cuda_kernel(cuda_sources.DOT_REDUCTION), 1, 256, {"a": huge(n), "b": huge(n), "out": huge(1), "n": n}
    )
    counters = Simulator().count(plan, {})
    assert not counters.complete
    assert counters.global_load_sectors == 4 * counters.global_load_requests > 0


def test_the_first_request_of_each_line_and_array_is_kept():
    source = """__global__ void k(float* a, int* count) {
        __shared__ float s[64];
        if (threadIdx.x >= 34) s[threadIdx.x] = a[2 * threadIdx.x];
        __syncthreads();
        atomicAdd(count + 1, s[40]);
    }"""
    requests = run(source, 2, 64, a=np.zeros(128, np.float32), count=np.zeros(2, np.int32)).counters.requests
    assert [(r.line, r.space, r.verb, r.array, r.width, r.offsets) for r in requests] == [
        (3, "global", "load", "a", 4, (None, None, *range(272, 512, 8))),
        (3, "shared", "store", "s", 4, (None, None, *range(136, 256, 4))),
        (5, "shared", "load", "s", 4, (160,) * 32),
        (5, "global", "atomic", "count", 4, (4,) * 32),
    ]
