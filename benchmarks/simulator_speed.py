"""Processor time and memory of the simulator with all checks on, for the table in docs/simulator.md.

PYTHONPATH=tests/devices python benchmarks/simulator_speed.py
"""

import time
import tracemalloc
from collections.abc import Callable

from simulator.cuda_sources import DOT_ATOMIC, DOT_REDUCTION, GEMM_TILED, VECTOR_ADD
from simulator.simulating import cuda_kernel, floats, memory_of, plan_for, zeros

from autograder.devices.simulator import Simulator
from autograder.findings import AnswerError
from autograder.plan import Buffer

ENDLESS = "__global__ void k(float* out, int n) { for (int i = 0; i < 4; i += n) atomicAdd(out, 1); }"
ROUNDS = 3

Arguments = dict[str, object]
Size = int | tuple[int, int]


def vectors(n: int) -> Arguments:
    return {"a": floats(n), "b": floats(n), "out": zeros(n), "n": n}


def matrices(n: int, make: Callable[[int, int], object] = floats) -> Arguments:
    return {"a": make(n, n), "b": make(n, n), "c": make(n, n), "m": n, "n": n, "k": n}


def absent(rows: int, cols: int) -> Buffer:
    return Buffer(nbytes=4 * rows * cols, itemsize=4)


def report(title: str, source: str, grid: Size, block: Size, args: Arguments) -> None:
    """The best time of a few rounds, and the peak memory of one more. Plans with no data are counted, not run."""
    plan, memory = plan_for(cuda_kernel(source), grid, block, args), memory_of(args)

    def once() -> tuple[float, str]:
        start, ending = time.process_time(), ""
        try:
            (Simulator().run if memory else Simulator().count)(plan, memory)
        except AnswerError as error:
            ending = error.finding.message
        return time.process_time() - start, ending

    seconds, ending = min(once() for _ in range(ROUNDS))
    tracemalloc.start()
    once()
    peak = tracemalloc.get_traced_memory()[1] + sum(data.nbytes for data in memory.values())
    tracemalloc.stop()
    print(f"| {title} | {seconds * 1000:.0f} | {peak / 1e6:.0f} | {ending}".rstrip(), flush=True)


if __name__ == "__main__":
    print("| Work | Milliseconds | MB |\n|---|---|---|")
    for power in (5, 6, 7):
        report(f"Vector add, 10^{power} elements", VECTOR_ADD, -(-(10**power) // 256), 256, vectors(10**power))
    for n in (128, 256, 512):
        report(f"Tiled SGEMM {n}^3", GEMM_TILED, (n // 16, n // 16), (16, 16), matrices(n))
    report("Dot product, 10^6 atomics on one address", DOT_ATOMIC, 3907, 256, vectors(10**6))
    report("Tree reduction, 864 x 256 threads, 1000 elements", DOT_REDUCTION, 864, 256, vectors(1000))
    report("One thread looping over 10^4 elements", DOT_REDUCTION, 1, 1, vectors(10**4))
    report("`count` of tiled SGEMM 4096^3", GEMM_TILED, (256, 256), (16, 16), matrices(4096, absent))
    report("Tiled SGEMM 4096^3, until refused", GEMM_TILED, (256, 256), (16, 16), matrices(4096, zeros))
    report("Vector add in 2^31 - 1 blocks, until refused", VECTOR_ADD, 2**31 - 1, 256, vectors(10**6))
    report("An endless loop in 10^6 blocks, until reported", ENDLESS, 10**6, 256, {"out": zeros(1), "n": 0})
