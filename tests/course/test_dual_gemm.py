"""The dual GEMM's forms that small cases on the default card do not reach, and the strength of its inputs."""

from ast import literal_eval
from runpy import run_path

import numpy as np
import pytest
from proof_files import COURSE, hidden_cases

from autograder.devices.arrays import in_place
from autograder.devices.simulator import TARGET, Simulator
from autograder.exercises import find_exercise
from autograder.exercises.cases import case
from autograder.judge.bench import runs_on
from autograder.judge.kernel_cases import first_failure
from autograder.judge.planning import plan_variants
from autograder.judge.trial import Trial
from autograder.plan import Target
from course.common.dual_gemm import DUAL_CASES

pytestmark = pytest.mark.slow

LAB = find_exercise("nvfp4_dual_gemm")
B200 = Target(arch=100, sm_count=148, shared_limit=227 * 1024, simulated=False)


def planned(judge, trial, target):
    (plan,) = plan_variants(judge.sandbox, LAB.id, COURSE.solution(LAB.id), trial, target)
    return plan


@pytest.mark.parametrize("layout", ["plain", "blocked"])
def test_the_b200_form_multiplies_codes_with_block_scaling(judge, layout):
    trial = Trial(LAB, case(m=256, n=200, k=1024, batches=2, layout=layout), [0])
    (launch,) = planned(judge, trial, B200).launches
    assert ".target sm_100a" in launch.kernel.ptx and launch.kernel.cubin
    assert "tcgen05.mma.cta_group::1.kind::mxf4nvf4.block_scale" in launch.kernel.ptx


@pytest.mark.parametrize("arch", [86, 120])
def test_the_reference_fits_a_card_with_99_kb_of_shared_memory(judge, arch):
    target = Target(arch=arch, sm_count=80, shared_limit=99 * 1024, simulated=False)
    plan = planned(judge, Trial(LAB, case(m=256, n=256, k=1024, batches=1), [0]), target)
    assert max(launch.shared_mem for launch in plan.launches) <= target.shared_limit


def test_the_tall_tiles_of_an_h100_are_correct(judge):
    trial = Trial(LAB, case(m=259, n=35, k=512, batches=2, layout="blocked"), [0])
    plan = planned(judge, trial, TARGET)
    c = np.zeros((2, 259, 35), np.float16)
    with in_place(plan, {**trial.arguments, "c": c}) as memory:
        Simulator().run(plan, memory)
    assert plan.launches[-1].grid[0] == 2
    assert trial.compare({"c": c.view(np.uint8).ravel()}) is None


@pytest.mark.parametrize(
    ("rung", "tiling"),
    [
        ("nvfp4_dual_gemm_cuda", "(4, 3, 4, 2)"),
        ("nvfp4_dual_gemm_cuda_hopper", "(8, 256, 1)"),
        ("nvfp4_dual_gemm_cuda_hopper", "(12, 128, 1)"),
        ("nvfp4_dual_gemm_cuda_hopper", "(12, 128, 2)"),
    ],
)
def test_the_tiling_of_a_large_shape_is_correct_on_a_ragged_one(judge, rung, tiling):
    target = judge.gpu.target if judge.gpu else TARGET
    if not runs_on(rung, target):
        pytest.skip("needs a Hopper card")
    exercise, solution = find_exercise("nvfp4_dual_gemm_cuda"), COURSE.solution(rung)
    assert literal_eval(tiling) in run_path(str(COURSE.solution_path(rung)))["TILINGS"]
    ragged = case(m=259 if judge.gpu else 67, n=101, k=512, batches=1, layout="blocked")
    answer = solution.model_copy(update={"python": f"{solution.python}\nTILINGS = [{tiling}]"})
    cases = (*exercise.cases, ragged)
    assert first_failure(judge.sandbox, judge.gpu, judge.card(), exercise, answer, cases, 0) == (len(cases), None)


def test_every_output_is_well_within_fp16():
    for each in (*DUAL_CASES, *hidden_cases(LAB.id)):
        for seed in range(5):
            inputs = {name: x for name, x in Trial(LAB, each, [seed]).arguments.items() if name != "c"}
            assert np.abs(LAB.oracle(**inputs)["c"].value).max() < 2**15, each
