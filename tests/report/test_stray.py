"""The picture of an access that leaves its array."""

import pytest
from simulator.simulating import cuda_kernel, floats, memory_of, plan_for, zeros

from autograder.answer import Answer
from autograder.devices.simulator import Simulator
from autograder.findings import AnswerError, Stray
from autograder.judge.verdict import Failure
from autograder.report.content import failure_report
from autograder.report.html import as_html
from autograder.report.stray import stray_picture
from autograder.report.text import as_text


def report_on(index):
    source = f"__global__ void k(const float* x, float* y) {{ int t = threadIdx.x; if (t < 8) y[t] = x[{index}]; }}"
    args = {"x": floats(100), "y": zeros(8)}
    with pytest.raises(AnswerError) as caught:
        Simulator().run(plan_for(cuda_kernel(source), 1, 32, args), memory_of(args))
    return failure_report("k", Answer(cuda=source), Failure(caught.value.finding))


@pytest.mark.parametrize(
    ("index", "lanes", "words"),
    [
        ("95 + t", "[.....xxx ", ". inside: elements 95 to 99; x outside: elements 100 to 102"),
        ("t - 2", "[xx...... ", ". inside: elements 0 to 5; x outside: elements -2 to -1"),
        ("1000", "[xxxxxxxx ", "x outside: element 1,000"),
    ],
)
def test_the_text_says_which_lanes_stray(index, lanes, words):
    text = as_text(report_on(index))
    assert lanes in text
    assert words in text


def test_the_picture_has_a_pin_for_each_lane_on_its_side_of_the_end():
    report = report_on("95 + t")
    assert [pin.x < report.stray.array[1] for pin in report.stray.pins] == [True] * 5 + [False] * 3
    assert as_html(report).count("<circle") == 8


def test_an_access_with_no_lanes_has_no_picture():
    assert stray_picture(Stray(array="`x`", length=4, width=1, indices=())) is None
