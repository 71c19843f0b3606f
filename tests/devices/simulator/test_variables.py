"""`__device__` variables behave alike on both devices. KERNEL_COURSE_DEVICE=gpu tries the card."""

import numpy as np
from simulator.simulating import memory_of, plan_for

from autograder.devices.simulator import Simulator
from autograder.planner.nvrtc import compile_kernel

SOURCE = """__device__ int calls = 10, sums[4], table[4] = {1, 2, 3, 4};
static __device__ int hidden;
template <int N> __global__ void add(int* out) { calls += N, sums[1] += N, table[2] *= 1 + N, hidden += 2; }
__global__ void report(int* out) { out[0] = calls, out[1] = sums[1], out[2] = table[2], out[3] = hidden; }"""


def test_a_plan_starts_afresh_and_its_kernels_share(judge):
    device, args = judge.gpu or Simulator(), {"out": np.zeros(4, np.int32)}
    names = ("add<1>", "add<1>", "add<5>", "add<1>", "report")
    plans = [plan_for(compile_kernel(SOURCE, name, device.target).kernel, 1, 1, args) for name in names]
    plan = plans[0].model_copy(update={"steps": tuple(plan.steps[0] for plan in plans)})
    for _ in range(2):
        device.run(plan, memory_of(args))
        assert args["out"].tolist() == [18, 8, 144, 8]
