"""What the speed report says of the rungs of a GEMM with TMA and wgmma."""

import re
from functools import cache

import pytest
from proof_files import COURSE

from autograder.exercises import find_exercise
from autograder.judge.speed import judge_speed
from autograder.judge.verdict import Verdict
from autograder.report.speed import speed_report

pytestmark = pytest.mark.slow


@cache
def rung(judge, number):
    exercise = find_exercise("gemm_hopper")
    answer = COURSE.solution(exercise.rungs[number - 1].solution)
    correct = Verdict(exercise=exercise, answer=answer, device="sim", device_name="simulator", seed=0)
    return judge_speed(judge.sandbox, None, correct, None)


@pytest.mark.parametrize(
    ("number", "limit"), [(1, "its one stage"), (2, "gaps between products"), (4, "the tensor cores")]
)
def test_the_limit_is_one_that_a_pipeline_can_have(judge, number, limit):
    assert rung(judge, number).estimated.estimate.limited_by == limit


def test_marks_rise_until_a_rung_is_as_fast_as_the_reference(judge):
    assert 0 < rung(judge, 1).marks < rung(judge, 2).marks < rung(judge, 4).marks == rung(judge, 4).max_marks


def test_the_ratio_is_that_of_two_times_in_the_report(judge):
    report = speed_report(rung(judge, 4))
    baseline, corrected = re.search(r"(\d+) µs \(measured\).* to (\d+) µs", report.message).groups()
    assert int(baseline) / int(corrected) == pytest.approx(float(report.measures[0].value), abs=0.015)
