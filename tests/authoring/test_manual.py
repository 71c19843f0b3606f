"""The tables and the whole exercise in the authors' docs are true."""

import re
import runpy
from typing import get_args

import pytest
from proof_files import COURSE

from autograder.answer import Answer
from autograder.exercises.cases import FAMILIES
from autograder.findings import Kind
from autograder.judge.judge import Judge

ROW_MAX = """import triton
import triton.language as tl


@triton.jit
def row_max_kernel(x, out, cols, BLOCK: tl.constexpr):
    row, offsets = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(out + row, tl.max(tl.load(x + row * cols + offsets, mask=offsets < cols, other=-float("inf"))))


def row_max(x, out):
    rows, cols = x.shape
    row_max_kernel[(rows,)](x, out, cols, BLOCK=max(128, triton.next_power_of_2(cols)))
"""


def after(page, words):
    return (COURSE.root / "docs" / page).read_text().partition(words)[2]


@pytest.mark.parametrize(
    ("page", "heading", "names"), [("reports.md", "| Kind |", get_args(Kind)), ("authoring.md", "| Family |", FAMILIES)]
)
def test_a_table_is_complete(page, heading, names):
    table = after(page, heading).partition("\n\n")[0]
    assert set(re.findall(r"^\| `([\w-]+)`", table, re.MULTILINE)) == set(names)


@pytest.fixture
def row_max(tmp_path):
    (tmp_path / "shown.py").write_text(after("authoring.md", "### A whole exercise").split("```")[1][len("python") :])
    return runpy.run_path(str(tmp_path / "shown.py"))["EXERCISES"][0]


@pytest.mark.slow
def test_the_whole_exercise_gives_a_right_answer_its_speed_marks(row_max):
    with Judge("sim") as judge:
        verdict = judge.check(row_max, Answer(python=ROW_MAX))
        assert verdict.passed
        assert judge.speed(verdict).share == 1


@pytest.mark.slow
def test_the_whole_exercise_names_its_mistake(row_max):
    with Judge("sim") as judge:
        verdict = judge.check(row_max, Answer(python=ROW_MAX.replace('-float("inf")', "0.0")))
    assert verdict.failure.finding.cause == "starts_at_zero"
