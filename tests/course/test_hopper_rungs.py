"""The rungs that only a Hopper card can run compile for one, and say so on the simulator."""

import pytest
from proof_files import COURSE

from autograder.exercises import all_exercises, find_exercise
from autograder.judge.bench import rungs
from autograder.judge.speed import plan_variants
from autograder.judge.trial import Trial
from autograder.plan import Target

pytestmark = pytest.mark.slow

H100 = Target(arch=90, sm_count=132, shared_limit=227 * 1024, simulated=False)
RUNGS = [(name, rung) for name in all_exercises() for rung in rungs(COURSE, name) if rung.endswith("_hopper")]
each_rung = pytest.mark.parametrize(("exercise_id", "rung"), RUNGS)


@each_rung
def test_it_compiles_to_wgmma(judge, exercise_id, rung):
    exercise = find_exercise(exercise_id)
    trial = Trial(exercise, exercise.speed.case, [0], shapes_only=True)
    (plan,) = plan_variants(judge.sandbox, exercise_id, COURSE.solution(rung), trial, H100)
    kernel = plan.launches[-1].kernel
    assert kernel.cubin and ".target sm_90a" in kernel.ptx and "wgmma.mma_async" in kernel.ptx


@each_rung
def test_the_simulator_says_that_it_needs_hopper(judge, exercise_id, rung):
    if judge.gpu:
        pytest.skip("needs KERNEL_COURSE_DEVICE=sim")
    exercise = find_exercise(exercise_id)
    verdict = judge.correctness(exercise, COURSE.solution(rung), exercise.cases[:1], 0, None)
    assert "Hopper" in verdict.failure.finding.message
