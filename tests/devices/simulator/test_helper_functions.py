"""A ring as people write one: PTX in helper functions, a producer after the consumers, and a multicast."""

import numpy as np
import pytest
from simulator.corpus import FOLDER
from simulator.simulating import cuda_kernel, line_of, memory_of, plan_for, zeros

from autograder.devices.simulator import Simulator
from autograder.findings import AnswerError

RING = (FOLDER / "macros.cuh").read_text() + (
    """
__device__ void wait(uint64_t* barrier, int parity) { WAIT(barrier, parity); }
__device__ void expect(uint64_t* barrier, int bytes) { EXPECT(barrier, bytes); }
__device__ void wait_for_stage(uint64_t* barriers, int step) {
    wait(barriers + step % 2, step / 2);  // the inner call
}
__device__ void share(int* to, int* from, uint64_t* barrier) {
    PTX("cp.async.bulk" SIGNALLED ".multicast::cluster [%0], [%1], 128, [%2], %3;"
        :: "r"(SHARED(to)), "l"(from), "r"(SHARED(barrier)), "h"(short(3)));
}
__global__ void k(int* a, int* out, int steps) {
    __shared__ __align__(128) int own[2][32], common[2][32];
    __shared__ uint64_t full[2], empty[2];
    int t = threadIdx.x, sum = 0;
    if (t < 2) { INIT(full + t, 1); INIT(empty + t, 2); PROXY_FENCE(); }
    CLUSTER_SYNC();
    if (t < 32) for (int i = 0; i < steps; ++i) {
        wait(full + i % 2, i / 2);  // the consumer waits
        sum += own[i % 2][t] * common[i % 2][t];
        __syncwarp();
        if (t < 2) ARRIVE_AT(empty + i % 2, t);
    }
    if (t < 32) out[32 * blockIdx.x + t] = sum;
    if (t == 32) for (int i = 0; i < steps; ++i) {
        wait_for_stage(empty, i + 2);  // the producer waits
        expect(full + i % 2, 256);  // expects
        BULK_LOAD(own[i % 2], a + 32 * (i + RANK()), 128, full + i % 2);
        if (RANK() == 0) share(common[i % 2], a + 32 * i, full + i % 2);  // shares
    }
    CLUSTER_SYNC();
}"""
)
A = np.arange(256, dtype=np.int32)


def run(source):
    args = {"a": A.copy(), "out": zeros(2, 32, dtype=np.int32), "steps": 7}
    Simulator().run(plan_for(cuda_kernel(source), 2, 64, args, cluster=2), memory_of(args))
    return args["out"]


def fault_with(*changes):
    source = RING
    for old, new in changes:
        assert source.count(old) == 1
        source = source.replace(old, new)
    with pytest.raises(AnswerError) as caught:
        run(source)
    return caught.value.finding


def lines(*texts):
    return [line_of(RING, text) for text in texts]


def test_the_ring_is_right():
    rows = A.reshape(8, 32)
    np.testing.assert_array_equal(run(RING), [(rows[rank : rank + 7] * rows[:7]).sum(axis=0) for rank in (0, 1)])


def test_each_line_in_a_helper_is_followed_by_its_calls():
    found = fault_with(("2, 256)", "2, 384)"))
    named = [site.line for site in found.sites]
    assert named[:4] == lines("void wait(", "the consumer waits", "void expect(", "// expects")
    assert named[-3:] == lines("void wait(", "the inner call", "the producer waits")


def test_too_few_bytes_are_named_though_the_readers_ran_between_the_copies():
    found = fault_with(("2, 256)", "2, 128)"))
    assert "fewer bytes" in found.message
    assert set(lines("// expects", "// shares")) <= {site.line for site in found.sites}


def test_a_parity_that_never_flips_is_named_though_another_thread_hangs():
    found = fault_with(("wait(full + i % 2, i / 2)", "wait(full + i % 2, 0)"))
    assert [site.line for site in found.sites[:2]] == lines("void wait(", "the consumer waits")
    assert "parity" in found.advice


def test_a_multicast_that_waits_only_for_its_own_readers_is_told_so():
    found = fault_with(("t, 2)", "t, 1)"), ("if (t < 2) ARRIVE_AT", "if (t == RANK()) ARRIVE_AT"))
    assert found.kind == "race"
    assert "that block's readers" in found.advice
