"""A speed report's headline agrees with the lines and counts below it."""

import pytest

from autograder.answer import Answer
from autograder.report.speed import estimate_report
from autograder.time_model.estimates import CostlyLine, Estimate


def headline(limit, cause, conflicts=None):
    estimate = Estimate(1e-4, "H100", limit, lines=(CostlyLine("cuda", 1, 0.4, cause),), conflicts=conflicts)
    return estimate_report("kernel", estimate, Answer(cuda="y[i] = x[i];"), None).message


@pytest.mark.parametrize(("conflicts", "is_named"), [(None, False), (0.001, False), (1.5, True)])
def test_bank_conflicts_are_named_only_where_there_are_some(conflicts, is_named):
    assert ("conflicts" in headline("shared memory", "shared memory", conflicts)) == is_named


@pytest.mark.parametrize(
    ("limit", "cause", "words"),
    [("latency", "DRAM", "uses DRAM, where there is still time to spare"), ("L2", "latency", "held up by latency")],
)
def test_a_costliest_line_with_another_cause_is_accounted_for(limit, cause, words):
    assert words in headline(limit, cause)


@pytest.mark.parametrize(("limit", "cause"), [("DRAM", "DRAM"), ("occupancy", "latency")])
def test_a_costliest_line_that_agrees_needs_no_remark(limit, cause):
    assert "costliest" not in headline(limit, cause)
