"""Pipelines of cp.async: the right ones run, and each misplaced wait or barrier is named."""

import numpy as np
import pytest
from simulator.simulating import finding, line_of, run, zeros

PASSES = 6
PIPELINE = """#include <cuda_pipeline.h>
#include <mma.h>
using namespace nvcuda::wmma;
__global__ void k(const half* a, float* out, int passes) {
    __shared__ __align__(32) half tiles[STAGES][512];
    int t = threadIdx.x;
    float sum = 0;
    for (int stage = 0; stage < STAGES; stage++) ((int4*)tiles[stage])[t] = int4{};  // stale, but written
    __syncthreads();
    #pragma unroll 1
    for (int pass = 1 - STAGES; pass < passes; pass++) {
        int next = pass + STAGES - 1;
        if (next < passes) __pipeline_memcpy_async(tiles[next % STAGES] + 8 * t, a + 512 * next + 8 * t, 16);
        __pipeline_commit();
        if (pass < 0) continue;
        __pipeline_wait_prior(STAGES - 1);
        __syncthreads();  // landed
        half* tile = tiles[pass % STAGES];
        READ
        __syncthreads();  // used
    }
    out[64 * blockIdx.x + t] = sum;
}"""
READS = {
    "half": "sum += (float)tile[511 - 8 * t];",
    "byte": "sum += ((unsigned char*)tile)[1023 - 16 * t] == 60;",
    "dropped_nan": "sum = fmaxf(sum, ((float*)tile)[255 - 4 * t]);",
    "double": "sum += ((double*)tile)[127 - 2 * t] > 0;",
    "vector": "int4 v = ((int4*)tile)[63 - t]; sum += v.x ^ v.y ^ v.z ^ v.w;",
    "atomic": "sum += atomicAdd((int*)tile + 255 - 4 * t, 1);",
    "ldmatrix": 'int x; asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(x) '
    ': "r"((unsigned)__cvta_generic_to_shared(tile + 504 - 8 * t))); sum += x;',
    "wmma": "fragment<matrix_a, 16, 16, 16, half, row_major> f; load_matrix_sync(f, tile, 32); sum += (float)f.x[0];",
}
DATA = np.random.default_rng(0).integers(0, 9, (PASSES, 512)).astype(np.float16)


def pipeline(read="half", stages=2, edits=()):
    source = PIPELINE
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    return source.replace("READ", READS[read] + "  // the read").replace("STAGES", str(stages))


def fault_of(source):
    return finding(source, 3, 64, a=DATA, out=zeros(3, 64), passes=PASSES)


def lines(source, *texts):
    return [line_of(source, text) for text in texts]


@pytest.mark.parametrize("stages", [1, 2, 4])
def test_a_right_pipeline(stages):
    out = zeros(3, 64)
    run(pipeline(stages=stages), 3, 64, a=DATA, out=out, passes=PASSES)
    assert (out == DATA[:, ::-8].sum(axis=0)).all()


@pytest.mark.parametrize("read", READS)
def test_a_count_one_too_high_is_found_however_the_value_is_used(read):
    source = pipeline(read, edits=[("prior(STAGES - 1)", "prior(STAGES)")])
    found = fault_of(source)
    assert found.kind == "unwritten_shared" and "at most 1" in found.advice
    assert [site.line for site in found.sites] == lines(source, "the read", "memcpy_async", "wait_prior")


def test_no_wait_at_all():
    source = pipeline(edits=[("__pipeline_wait_prior(STAGES - 1);", "")])
    found = fault_of(source)
    assert [site.line for site in found.sites] == lines(source, "the read", "memcpy_async")
    assert found.sites[0].note == "thread 0 of block 0 reads element 511 of `tiles`"
    assert found.sites[1].note.startswith("thread 63 started") and "__syncthreads" in found.advice


def test_a_copy_that_was_never_committed():
    assert "__pipeline_commit" in fault_of(pipeline(edits=[("__pipeline_commit();", "")])).advice


def test_a_last_pass_that_commits_nothing():
    found = fault_of(pipeline(edits=[("__pipeline_commit", "if (next < passes) __pipeline_commit")]))
    assert "at most 0" in found.advice and "empty group" in found.advice


def test_a_wait_in_only_one_thread():
    source = pipeline(edits=[("__pipeline_wait", "if (t == 0) __pipeline_wait")])
    assert [site.line for site in fault_of(source).sites] == lines(source, "the read", "memcpy_async")


@pytest.mark.parametrize("read", ["half", "ldmatrix", "wmma"])
@pytest.mark.parametrize("before", ["", "__syncthreads();"])
def test_a_wait_with_no_barrier_after_it(read, before):
    source = pipeline(
        read, edits=[("__syncthreads();  // landed", ""), ("__pipeline_wait", before + "__pipeline_wait")]
    )
    found = fault_of(source)
    assert found.kind == "race" and "after the wait" in found.advice
    assert [site.line for site in found.sites] == lines(source, "the read", "memcpy_async", "wait_prior")


def test_a_copy_into_a_tile_that_is_still_being_read():
    source = pipeline(edits=[("__syncthreads();  // used", "")])
    found = fault_of(source)
    assert (found.kind, [site.line for site in found.sites]) == ("race", lines(source, "memcpy_async", "the read"))


WAIT = "__pipeline_wait_prior(0);"


@pytest.mark.parametrize(
    ("steps", "kind"),
    [
        (f"{WAIT} a[t] = s[t];", None),
        (f"{WAIT} __syncwarp(); a[t] = s[t ^ 1];", None),
        (f"__syncwarp(); {WAIT} a[t] = s[t ^ 1];", "race"),
        (f"{WAIT} __syncwarp(); a[t] = s[t ^ 32];", "race"),
        ("a[t] = s[t];", "unwritten_shared"),
        (f"__syncthreads(); s[t ^ 1] = 0; {WAIT} __syncthreads(); a[t] = s[t];", "race"),
        # Data that merely looks like the marker of a copy in flight.
        (f"s[64 + t] = 0x7FFE7FFE; __syncthreads(); a[t] = s[127 - t]; {WAIT}", None),
    ],
)
def test_who_may_touch_the_destination_and_when(steps, kind):
    source = f"""#include <cuda_pipeline.h>
    __global__ void k(int* a) {{
        __shared__ int s[128];
        int t = threadIdx.x;
        __pipeline_memcpy_async(s + t, a + 64 + t, 4);
        __pipeline_commit();
        {steps}
    }}"""
    a = np.arange(128, dtype=np.int32)
    if kind:
        assert finding(source, 1, 64, a=a).kind == kind
    else:
        run(source, 1, 64, a=a)
