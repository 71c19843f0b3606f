"""The grouped GEMM on the other simulated cards, and its empty groups on a large shape."""

import pytest
from proof_files import COURSE

from autograder.exercises import find_exercise
from autograder.judge import choosing
from autograder.judge.judge import Judge
from autograder.judge.kernel_cases import first_failure
from autograder.judge.tiled_trial import TiledTrial
from autograder.judge.trial import outside_bound
from autograder.judge.verdict import Verdict

LAB = find_exercise("nvfp4_grouped_gemm")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a100", "b200", "rtx5090"])
def test_the_reference_passes_every_case_and_earns_its_speed_marks(name):
    answer = COURSE.solution(LAB.id)
    with Judge("sim") as judge, judge.on_card(name):
        card = judge.card()
        assert first_failure(judge.sandbox, None, card, LAB, answer, LAB.cases, 0) == (len(LAB.cases), None)
        right = Verdict(exercise=LAB, answer=answer, device="sim", device_name="simulator", seed=0, card=card)
        assert judge.speed(right).share == 1


def test_every_kind_of_group_repeats_along_m_and_n():
    point = choosing.locate(LAB, {"m": 1700, "n": 1800, "k": 256, "groups": 5})
    trial = TiledTrial(LAB, point, [1])
    assert trial.tile.case.sizes["n"] < 1800
    whole = trial.whole()
    for name, expected in LAB.oracle(**whole.given).items():
        assert not outside_bound(whole.expected[name].value, expected).any()
