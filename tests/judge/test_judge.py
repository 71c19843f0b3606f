"""Comparison, reports and the arithmetic of marks."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autograder.answer import Answer
from autograder.exercises import find_exercise
from autograder.exercises.cases import FAMILIES, Draw, case
from autograder.exercises.metrics import LOAD_SECTORS, THREADS
from autograder.exercises.results import difference
from autograder.exercises.tolerance import sum_of_products
from autograder.findings import Finding
from autograder.judge.trial import Trial
from autograder.judge.verdict import Count, Failure, SpeedVerdict, Timing, Verdict
from autograder.report.content import correctness_report, failure_report
from autograder.report.html import as_html
from autograder.report.text import as_text
from autograder.timing import Measurements


def verdict(failure=None):
    exercise = find_exercise("vector_add")
    return Verdict(exercise=exercise, answer=Answer(), device="sim", device_name="simulator", seed=0, failure=failure)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 2000), st.sampled_from(sorted(FAMILIES)), st.integers(0, 2**32))
def test_any_order_of_summation_is_within_the_bound(n, family, seed):
    draw = Draw(np.random.default_rng(seed), family)
    a, b = draw(n), draw(n)
    expected = sum_of_products(a, b)
    for terms in (a * b, np.sort(a * b), draw.rng.permutation(a * b)):
        assert abs(np.cumsum(terms)[-1] - expected.value) <= expected.bound


@pytest.mark.parametrize(("family", "n"), [("positive", 1000), ("integer", 1_000_003)])
def test_one_dropped_term_is_outside_the_bound(family, n):
    draw = Draw(np.random.default_rng(0), family)
    a, b = draw(n), draw(n)
    assert np.abs(a * b).min() > sum_of_products(a, b).bound


@pytest.mark.parametrize("bad", [np.nan, np.inf, 0.0])
def test_a_single_bad_element_fails(bad):
    trial = Trial(find_exercise("vector_add"), case(n=1000), [0])
    out = trial.inputs["a"] + trial.inputs["b"]
    assert trial.compare({"out": out.view(np.uint8)}) is None
    out[637] = bad
    assert trial.compare({"out": out.view(np.uint8)}).finding.message.startswith("out[637] is")


def test_hidden_values_follow_the_seed():
    first, again, other = (Trial(find_exercise("vector_add"), case(n=9), [seed]).inputs["a"] for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize(("speed", "marks"), [(1.2, 2), (0.8, 2), (0.7999, 1.99), (0.6001, 1), (0.4, 0), (0.01, 0)])
def test_speed_marks_ramp_from_half_the_target(speed, marks):
    timing = Timing(seconds=1, baseline_seconds=speed, speed=speed, target=0.8, reference_speed=None, nbytes=1)
    assert SpeedVerdict(correctness=verdict(), timing=timing).marks == marks


def test_the_worst_measure_decides_and_correctness_comes_first():
    met, missed = Count(LOAD_SECTORS.at_most(5), 4), Count(THREADS.at_least(1000), 750)
    assert SpeedVerdict(correctness=verdict(), counts=(met, missed)).marks == 1
    wrong = verdict(Failure(Finding(kind="race", message="")))
    assert SpeedVerdict(correctness=wrong, counts=(met,)).marks == 0
    assert SpeedVerdict(correctness=verdict()).marks == 0  # nothing measured, nothing earned


def test_paired_ratios_cancel_drift():
    drift = np.linspace(1, 1.5, 11)
    times = Measurements({"answer": list(2 * drift), "baseline": list(drift)})
    assert (times.speed("answer", "baseline"), times.spread("answer", "baseline")) == (0.5, 0)


@pytest.mark.parametrize(
    ("got", "expected", "words"),
    [
        ([1, 2.0], (1.0, 2), None),
        ([float("nan")], [float("nan")], None),
        ([1.0, float("nan")], [1.0, 2.0], "`result[1]` is nan"),
        (None, [1.0], "sequence of length 1"),
        ({"a": [1]}, {"a": [2]}, "`result['a'][0]` is 1"),
        ("2", 2.0, "should be 2.0"),
        (10**400, 2.0, "should be 2.0"),
        (np.ones(3), 1.0, "should be 1.0"),
        (np.zeros(2, np.int64), np.zeros(2, np.uint8), "uint8 array"),
    ],
)
def test_python_results_are_compared_by_structure(got, expected, words):
    found = difference(got, expected, 1e-9)
    assert found is None if words is None else words in found


def test_an_answers_text_stays_text(judge):
    hostile = "<script>alert(1)</script>`<b>`\x1b[2J"
    answer = Answer(python=f"def vector_add(a, b, out):\n    print({hostile!r}); raise KeyError({hostile!r})")
    report = correctness_report(judge.correctness(find_exercise("vector_add"), answer))
    assert "<script>" not in as_html(report) and "<b>" not in as_html(report) and "&lt;script&gt;" in as_html(report)
    assert "\x1b" not in as_text(report)


def test_the_map_of_a_large_output_keeps_a_single_wrong_element():
    output_map = np.zeros((1000, 1000), np.uint8)
    output_map[999, 0] = 1
    report = failure_report("x", Answer(), Failure(Finding(kind="wrong_value", message=""), output_map=output_map))
    assert np.argwhere(report.output_map).tolist() == [[15, 0]]


def test_a_map_that_would_be_all_crosses_is_left_out():
    output_map = np.ones((1000, 1000), np.uint8)
    output_map[999, 0] = 0
    failure = Failure(Finding(kind="wrong_value", message=""), output_map=output_map)
    assert failure_report("x", Answer(), failure).output_map is None


def test_a_race_is_reported_with_both_lines(judge, course):
    answer = course.solution("transpose_tiled")
    answer = answer.model_copy(update={"cuda": answer.cuda.replace("__syncthreads();", "")})
    title, _, read, write, *_ = as_text(
        correctness_report(judge.correctness(find_exercise("transpose_tiled"), answer))
    ).splitlines()
    assert title == "transpose_tiled: race on 3 x 5 with counting values (1 smaller case passes)"
    assert "= tile[" in read and "reads" in read and "] = x[" in write and "writes" in write


def test_a_card_too_old_for_an_exercise_hands_it_to_the_simulator(judge, course):
    exercise = replace(find_exercise("vector_add"), min_arch=999)
    result = judge.correctness(exercise, course.solution("vector_add"))
    assert (result.passed, result.device) == (True, "sim")
