"""A recorded block, and the way back from an output element to the inputs that it was made from."""

import numpy as np
import pytest
from proof_files import Attempt
from simulator import corpus
from simulator.simulating import cuda_kernel, floats, line_of, memory_of, plan_for, zeros

from autograder.cards import CARDS
from autograder.devices.simulator import TARGET, Simulator
from autograder.devices.simulator.tracing import Tracer, record_behind
from autograder.devices.simulator.tracing.following import elements_of
from autograder.exercises import find_exercise
from autograder.exercises.cases import case
from autograder.findings import AnswerError
from autograder.judge.trial import Trial

REVERSE = """
__global__ void k(const float* x, float* y, int n) {
    __shared__ float tile[64];
    int i = blockIdx.x * 64 + threadIdx.x;
    tile[threadIdx.x] = x[i];
    __syncthreads();
    float value = __shfl_xor_sync(0xffffffff, tile[63 - threadIdx.x], 1);
    if (i < n) y[i] = 2 * value;
}"""
WMMA = """
#include <mma.h>
using namespace nvcuda::wmma;
__global__ void k(const half* a, const half* b, float* c) {
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sums;
    fill_fragment(sums, 0);
    load_matrix_sync(left, a, 16);
    load_matrix_sync(right, b, 16);
    mma_sync(sums, left, right, sums);
    store_matrix_sync(c, sums, 16, mem_row_major);
}"""


def reversing(length=192, **limits):
    args = {"x": floats(192), "y": zeros(length), "n": 150}
    plan = plan_for(cuda_kernel(REVERSE), 3, 64, args)
    return plan, memory_of(args), Tracer(plan, {0: [2]}, **limits)


def behind(plan, memory, buffer, element, card=None):
    def run(tracer):
        Simulator(card=card, observers=[tracer]).run(plan, {name: data.copy() for name, data in memory.items()})

    return record_behind(plan, run, buffer, element)[1]


def used(flow):
    return {name: sorted(elements) for name, elements in flow.elements.items()}


def in_reference(judge, exercise_id, output, index, **sizes):
    exercise = find_exercise(exercise_id)
    trial = Trial(exercise, case(**sizes), [0])
    plan = judge.sandbox.plan(Attempt(exercise_id, "reference").base, exercise_id, TARGET, [trial.call]).plans[0][0]
    element = int(np.ravel_multi_index(index, trial.outputs[output].shape))

    def run(tracer):
        trial.outputs_of(plan, Simulator(observers=[tracer]), trial.given)

    return trial, record_behind(plan, run, output, element)[1]


def test_a_trace_has_the_chosen_blocks_active_threads_and_addresses():
    plan, memory, tracer = reversing()
    Simulator(observers=[tracer]).run(plan, memory)
    (store,) = [step for step in tracer.traces[0].steps if step.instruction.opcode.startswith("st.global")]
    assert store.line == line_of(REVERSE, "y[i] =")
    assert store.threads().tolist() == list(range(22))
    assert store.transfers[0].offsets.ravel().tolist() == list(range(4 * 128, 4 * 150, 4))


def test_a_trace_outlasts_a_fault():
    plan, memory, tracer = reversing(length=130)
    with pytest.raises(AnswerError):
        Simulator(observers=[tracer]).run(plan, memory)
    assert any(step.instruction.name == "shfl" for step in tracer.traces[0].steps)


def test_a_trace_stops_at_its_limit_and_the_run_goes_on():
    plan, memory, tracer = reversing(steps=5)
    Simulator(observers=[tracer]).run(plan, memory)
    assert (len(tracer.traces[0].steps), tracer.traces[0].is_cut) == (5, True)
    assert memory["y"].view(np.float32)[149] != 0


def test_a_value_is_followed_through_a_shuffle_and_shared_memory():
    flow = behind(*reversing()[:2], "y", 70)
    assert used(flow) == {"x": [64 + 63 - 7]}
    lines = [node.step.line for node in flow.path(flow.elements["x"][120])]
    assert (lines[0], lines[-1]) == (line_of(REVERSE, "= x[i]"), line_of(REVERSE, "y[i] ="))


def test_a_value_is_followed_through_wmma_fragments():
    args = {"a": floats(256).astype(np.float16), "b": floats(256, seed=1).astype(np.float16), "c": zeros(256)}
    flow = behind(plan_for(cuda_kernel(WMMA), 1, 32, args), memory_of(args), "c", 16 * 11 + 5)
    assert used(flow) == {"a": list(range(176, 192)), "b": list(range(5, 256, 16))}


@pytest.mark.parametrize("name", ["bulk_round_trip", "swizzle_128", "cluster_rotation"])
def test_a_value_is_followed_through_bulk_copies_and_clusters(name):
    (kernel,) = (each for each in corpus.cases() if each.name == name)
    plan, memory = kernel.plan(TARGET)
    (output,) = kernel.oracle
    ((source, (element,)),) = used(behind(plan, memory, output, 133)).items()
    changed = kernel.arguments()
    changed[source][element] += 1
    assert np.ravel(eval(kernel.oracle[output], {"np": np, **changed}))[133] != kernel.expected()[output][133]


@pytest.mark.slow
@pytest.mark.parametrize("exercise_id", ["gemm_pipelined", "gemm_fp16"])
def test_a_product_on_tensor_cores_comes_from_one_row_and_one_column(judge, exercise_id):
    trial, flow = in_reference(judge, exercise_id, "c", (37, 21), m=72, n=40, k=128)
    of_b = np.arange(40 * 128).reshape(trial.inputs["b"].shape)
    column = of_b[21] if len(of_b) == 40 else of_b[:, 21]
    assert used(flow) == {"a": list(range(37 * 128, 38 * 128)), "b": column.tolist()}


@pytest.mark.slow
def test_a_sum_is_followed_through_other_blocks(judge):
    trial, flow = in_reference(judge, "dot_reduction", "out", (0,), n=3000)
    assert [used(flow)[name] for name in trial.inputs] == [list(range(3000))] * 2


@pytest.mark.slow
def test_a_four_bit_code_is_followed_apart_from_its_neighbours(judge):
    trial, flow = in_reference(judge, "nvfp4_dequantize", "out", (1, 37), rows=2, k=64)
    codes = [each for origin in flow.origins if origin.region.name == "packed" for each in elements_of(origin)]
    assert {element for element, _ in codes} == {(64 + 37) // 2}
    assert np.bitwise_or.reduce([bits for _, bits in codes]) == 0xF0


def test_a_block_scaled_product_comes_from_its_own_codes_and_scales():
    (kernel,) = (each for each in corpus.cases() if each.name == "scaled_nvfp4")
    card = CARDS["rtx5090"]
    flow = behind(*kernel.plan(card.target), "out", 32 * 9 + 5, card)
    rows = {"a": (9, 64), "b": (5, 64), "sa": (9, 8), "sb": (5, 8)}
    wanted = {name: set(range(row * length, (row + 1) * length)) for name, (row, length) in rows.items()}
    assert all(set(flow.elements[name]) <= wanted[name] for name in rows)
    assert all(len(flow.elements[name]) > 0.9 * len(wanted[name]) for name in rows)  # but for partners of zeros
