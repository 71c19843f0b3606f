"""Shared arrays have a GPU's addresses, and a stray index is still put down to the array that it was meant for."""

import numpy as np
import pytest
from simulator.simulating import finding, run, zeros

SOURCE = """__device__ __noinline__ void put(float* to, int i) { to[i] = 1; }
__global__ void k(float* out, int i, int second) {
    __shared__ float first[64], middle[2048], last[2048];
    first[i % 64] = middle[i % 2048] = last[i % 2048] = second;
    STORE
    out[0] = first[(i ^ threadIdx.x) % 64] + middle[(i ^ threadIdx.x) % 2048] + last[(i ^ threadIdx.x) % 2048];
}"""
STORES = {
    "direct": "first[i] = 1;",
    "through_a_call": "put(first, i);",
    "stepped": 'float* p = first; _Pragma("unroll 1") for (int j = 0; j < i; j++) p += 1 + second; *p = 1;',
    "from_memory": "float* volatile both[] = {first, last}; both[second][i] = 1;",
    "from_shared_memory": "__shared__ float* volatile p; p = second ? last : first; p[i] = 1;",
    "one_of_two": "(second ? last : first)[i] = 1;",
}


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("index", [64, 600])
def test_an_index_that_lands_in_a_neighbour(store, index):
    found = finding(SOURCE.replace("STORE", STORES[store]), 1, 1, out=zeros(1), i=index, second=0)
    assert found.message == "A thread writes past the end of `first`, which has 64 elements."


def test_pointers_from_memory_reach_their_own_arrays_even_from_the_end():
    source = """__global__ void k(int* out) {
        __shared__ int even[32], odd[32];
        int t = threadIdx.x;
        int* volatile ends[] = {even + 32, odd + 32, out + 128};
        ends[t % 3][t / 3 - 32] = t;
        __syncthreads();
        out[t] = odd[t / 3] - even[t / 3];
    }"""
    out = zeros(128, dtype=np.int32)
    run(source, 1, 96, out=out)
    assert out.tolist() == [1] * 96 + list(range(2, 96, 3))


def test_one_instruction_reaches_two_arrays():
    source = """__global__ void k(int* out) {
        __shared__ int even[32], odd[32];
        int t = threadIdx.x;
        (t % 2 ? odd : even)[t / 2] = t;
        __syncthreads();
        out[t] = odd[t / 2] - 2 * even[t / 2];
    }"""
    out = zeros(64, dtype=np.int32)
    run(source, 1, 64, out=out)
    assert (out == 1 - np.arange(64) // 2 * 2).all()


def test_addresses_fit_a_descriptor_and_keep_their_alignment():
    source = """__global__ void k(long long* out) {
        __shared__ char small[3];
        __shared__ __align__(1024) char tile[40000];
        extern __shared__ __align__(128) char rest[];
        out[0] = __cvta_generic_to_shared(small), out[1] = __cvta_generic_to_shared(tile);
        out[2] = __cvta_generic_to_shared(rest);
    }"""
    out = zeros(3, dtype=np.int64)
    run(source, 1, 1, shared_mem=100_000, out=out)
    assert out[1] % 1024 == out[2] % 128 == 0
    assert out[0] + 3 <= out[1] and out[1] + 40_000 <= out[2] <= (1 << 18) - 100_000
