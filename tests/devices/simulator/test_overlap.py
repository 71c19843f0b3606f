"""The count of asynchronous copies that travel while the tensor cores work."""

import pytest
from simulator.simulating import cuda_kernel, floats, memory_of, plan_for, zeros

from autograder.devices.simulator import Simulator

KERNEL = r"""
#include <cuda_pipeline.h>
#define COPY(i) __pipeline_memcpy_async(&s[i][threadIdx.x], a + threadIdx.x, 4); __pipeline_commit();
#define WAIT(n) __pipeline_wait_prior(n);
#define MMA asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4}, {%4}, " \
    "{%0,%1,%2,%3};" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(0));
__global__ void k(const float* a, float* c) {
    __shared__ float s[2][32];
    float d[4] = {};
    STEPS
    c[threadIdx.x] = d[0];
}"""


@pytest.mark.parametrize(
    ("steps", "copies"),
    [
        ("COPY(0) MMA WAIT(0)", 1),
        ("COPY(0) WAIT(0) MMA", 0),
        ("MMA COPY(0) WAIT(0)", 0),
        ("COPY(0) MMA", 0),
        ("COPY(0) COPY(1) WAIT(1) MMA WAIT(0)", 1),
        ("COPY(0) COPY(1) MMA WAIT(0) MMA WAIT(0)", 2),
    ],
)
def test_a_copy_overlaps_if_an_mma_runs_between_its_start_and_its_wait(steps, copies):
    args = {"a": floats(32), "c": zeros(32)}
    plan = plan_for(cuda_kernel(KERNEL.replace("STEPS", steps)), 20, 32, args)
    for counters in (Simulator().run(plan, memory_of(args)).counters, Simulator().count(plan, {})):
        assert counters.overlapped_copy_bytes == copies * 20 * 32 * 4
