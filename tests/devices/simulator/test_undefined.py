"""An undefined value is a fault when the result depends on it, and not when the kernel discards it."""

import numpy as np
import pytest
from simulator.simulating import finding, floats, line_of, run, zeros

CLAMPED = """__global__ void k(float* y, int n) {
    float held[4];
    for (int u = 0; u < 4; ++u) held[u] = __ldcs(&y[min(n - 1, (int)threadIdx.x + 32 * u)]);
    for (int u = 0; u < 4; ++u) if (threadIdx.x + 32 * u < n) y[threadIdx.x + 32 * u] = held[USED] / 2;
}"""
CLAMPED_SHARED = """__global__ void k(float* y, int n) {
    __shared__ volatile float s[64];
    int t = threadIdx.x;
    s[t] = y[t];
    __syncthreads();
    float held = s[min(t, n - 1)];
    if (t < n) s[t] = held / 2;
    if (t < LAST) y[t] = held / 2;
}"""
SHUFFLES = """__global__ void k(const float* x, float* out) {
    if (threadIdx.x >= LANES) return;
    float v = x[threadIdx.x];
    unsigned mask = 0xffu << (threadIdx.x & 24);
    float spare = __shfl_down_sync(mask, v, 1);
    for (int d = FIRST; d; d /= 2) v = COMBINE(v, __shfl_down_sync(mask, v, d));
    if (threadIdx.x == 0) *out = v + spare;
}"""
TWO_COPIES = """#include <cuda_pipeline.h>
__global__ void k(const float* x, float* out) {
    __shared__ float slot[32];
    int t = threadIdx.x;
    __pipeline_memcpy_async(&slot[t], &x[t], 4);
    __pipeline_commit();
    __pipeline_memcpy_async(&slot[t], &x[SECOND + t], 4);
    __pipeline_commit();
    __pipeline_wait_prior(LEFT);
    __syncthreads();
    out[t] = slot[t];
}"""


def filled(source, **words):
    for word, text in words.items():
        source = source.replace(word, str(text))
    return source


def test_a_racing_read_of_global_memory_that_is_discarded_is_no_fault():
    y = floats(100)
    run(filled(CLAMPED, USED="u"), 1, 32, y=y, n=100)
    np.testing.assert_array_equal(y, floats(100) / 2)


def test_the_same_read_is_a_race_when_it_is_used():
    assert finding(filled(CLAMPED, USED=3), 1, 32, y=floats(100), n=100).kind == "race"


def test_a_racing_read_of_shared_memory_that_is_discarded_is_no_fault():
    y = floats(64)
    run(filled(CLAMPED_SHARED, LAST="n"), 1, 64, y=y, n=40)
    np.testing.assert_array_equal(y[:40], floats(64)[:40] / 2)


def test_the_same_shared_read_is_a_race_when_one_thread_uses_it():
    assert finding(filled(CLAMPED_SHARED, LAST="n + 1"), 1, 64, y=floats(64), n=40).kind == "race"


@pytest.mark.parametrize(("lanes", "combine"), [(8, "__fadd_rn"), (32, "__fadd_rn"), (8, "fmaxf")])
def test_a_used_shuffle_from_outside_the_mask_is_named(lanes, combine):
    source = filled(SHUFFLES, LANES=lanes, FIRST=16, COMBINE=combine)
    found = finding(source, 1, 32, x=floats(32), out=zeros(1))
    assert (found.kind, found.line) == ("barrier_divergence", line_of(source, "int d ="))
    assert "lane 16, which the mask leaves out" in found.sites[0].note


def test_a_discarded_shuffle_from_outside_the_mask_is_no_fault():
    out = zeros(1)
    run(filled(SHUFFLES, LANES=8, FIRST=4, COMBINE="__fadd_rn"), 1, 32, x=np.ones(32, np.float32), out=out)
    assert out[0] == 9


def test_a_used_shuffle_from_a_thread_that_has_exited_is_named():
    source = """__global__ void k(float* out) {
        if (threadIdx.x >= 3) return;
        out[threadIdx.x] = __shfl_down_sync(~0u, (float)threadIdx.x, 1);
    }"""
    assert "lane 3, which does not run this line" in finding(source, 1, 32, out=zeros(3)).sites[0].note


def test_a_read_under_a_second_copy_in_flight_is_named():
    source = filled(TWO_COPIES, SECOND=32, LEFT=1)
    found = finding(source, 1, 32, x=floats(64), out=zeros(32))
    assert [site.line for site in found.sites[:2]] == [line_of(source, "out[t] ="), line_of(source, "x[32 + t]")]


def test_two_copies_of_different_data_to_one_place_race():
    found = finding(filled(TWO_COPIES, SECOND=32, LEFT=0), 1, 32, x=floats(64), out=zeros(32))
    assert found.kind == "race" and "either may land last" in found.message


def test_two_copies_of_the_same_data_to_one_place_are_no_fault():
    out = zeros(32)
    run(filled(TWO_COPIES, SECOND=0, LEFT=0), 1, 32, x=floats(64), out=out)
    np.testing.assert_array_equal(out, floats(64)[:32])
