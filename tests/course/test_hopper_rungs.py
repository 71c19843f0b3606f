"""The rungs that only a Hopper card can run compile for one and say so on an A100, where Triton's rungs still pass."""

import pytest
from proof_files import COURSE

from autograder.cards import CARDS
from autograder.exercises import all_exercises, find_exercise
from autograder.judge.bench import rungs
from autograder.judge.kernel_cases import first_failure
from autograder.judge.planning import plan_variants
from autograder.judge.trial import Trial
from autograder.plan import Target

pytestmark = pytest.mark.slow

H100 = Target(arch=90, sm_count=132, shared_limit=227 * 1024, simulated=False)
RUNGS = [(name, rung) for name in all_exercises() for rung in rungs(COURSE, name) if rung == f"{name}_hopper"]
TRITON = [
    "gemm_triton",
    "gemm_fp16",
    "nvfp4_gemm",
    "nvfp4_dual_gemm",
    "flash_attention",
    "quantized_decode_attention",
    "flash_attention_backward",
]
SOFTMAX = ("softmax_online", "softmax_online_hopper")  # it needs clusters, and no wgmma
each_rung = pytest.mark.parametrize(("exercise_id", "rung"), [rung for rung in RUNGS if rung != SOFTMAX])


@each_rung
def test_it_compiles_to_wgmma(judge, exercise_id, rung):
    exercise = find_exercise(exercise_id)
    trial = Trial(exercise, exercise.speed.case, [0], shapes_only=True)
    (plan,) = plan_variants(judge.sandbox, exercise_id, COURSE.solution(rung), trial, H100)
    kernel = plan.launches[-1].kernel
    assert kernel.cubin and ".target sm_90a" in kernel.ptx and "wgmma.mma_async" in kernel.ptx


@pytest.mark.parametrize("exercise_id", TRITON)
def test_a_triton_solution_passes_its_cases_on_a_simulated_a100(judge, exercise_id):
    exercise, card = find_exercise(exercise_id), CARDS["a100"]
    cases = sorted(exercise.cases, key=lambda case: case.weight)
    outcome = first_failure(judge.sandbox, None, card, exercise, COURSE.solution(exercise_id), cases, 0)
    assert outcome == (len(cases), None)


@each_rung
def test_an_a100_says_that_it_needs_hopper(judge, exercise_id, rung):
    exercise = find_exercise(exercise_id)
    with judge.on_card("a100"):
        failure = judge.correctness(exercise, COURSE.solution(rung), exercise.cases[:1], 0, None).failure
    assert "Hopper" in failure.finding.message
    assert failure.needs_card == "h100"


def test_an_a100_says_that_the_softmax_in_clusters_needs_an_h100(judge):
    exercise = find_exercise(SOFTMAX[0])
    with judge.on_card("a100"):
        failure = judge.correctness(exercise, COURSE.solution(SOFTMAX[1]), exercise.cases[:1], 0, None).failure
    assert failure.needs_card == "h100"
