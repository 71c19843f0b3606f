"""The debugger on answers to exercises: in Triton, with several launches, and from the command line."""

import numpy as np
import pytest
from debugged import after, details, numbers, variables
from hopper_answers import GLUON
from typer.testing import CliRunner

from autograder.answer import Answer
from autograder.cards import card_named
from autograder.cli import app
from autograder.debugger.session import Debugger
from autograder.debugger.subject import Subject, subject_of
from autograder.exercises import find_exercise
from autograder.judge.searching import chosen_points
from autograder.judge.verdict import Verdict
from autograder.planner.protocol import describe

pytestmark = pytest.mark.slow

TRITON = """\
import triton
import triton.language as tl
@triton.jit
def added(x, y):
    total = x + y
    return total
@triton.jit
def add(a_ptr, b_ptr, out_ptr, n):
    offsets = tl.program_id(0) * 64 + tl.arange(0, 64)
    inside = offsets < n
    square = tl.arange(0, 4)[:, None] * 10 + tl.arange(0, 8)[None, :]
    a = tl.load(a_ptr + offsets, mask=inside, other=0.0)
    b = tl.load(b_ptr + offsets % 67, mask=inside, other=0.0)
    sums = added(a, b)
    tl.store(out_ptr + offsets, sums, mask=inside)
def vector_add_triton(a, b, out):
    add[(triton.cdiv(len(a), 64),)](a, b, out, len(a))
"""


@pytest.fixture(scope="module")
def triton_subject(judge):
    exercise = find_exercise("vector_add_triton")
    verdict = Verdict(exercise=exercise, answer=Answer(python=TRITON), device="sim", device_name="", seed=0)
    return subject_of(verdict, judge.sandbox, chosen_points(exercise, "n=70", 0, 0))


def test_triton_opens_at_the_program_that_stores_the_wrong_element(triton_subject):
    view = after(Debugger(triton_subject))
    assert (view.block, view.line) == ("1", 15)
    assert details(view)[1] == "It comes from a[67] and b[0]."


def test_triton_steps_in_the_order_of_the_source(triton_subject):
    debugger = Debugger(triton_subject)
    lines = [after(debugger, f"goto {step + 1}").line for step in range(after(debugger).steps)]
    assert lines == [8, 9, 10, 11, 12, 13, 4, 5, 14, 15]


def test_a_load_is_marked_on_its_own_line(triton_subject):
    debugger = Debugger(triton_subject)
    touched = [[tab.key for tab in after(debugger, f"line {line}").tabs if tab.touched] for line in (11, 12)]
    assert touched == [["tensor:square"], ["tensor:a", "array:a"]]


def test_each_line_shows_its_tensor(triton_subject):
    debugger = Debugger(triton_subject)
    assert numbers(after(debugger, "line 11").grids[0]).tolist() == (np.arange(4)[:, None] * 10 + np.arange(8)).tolist()
    assert variables(after(debugger))["inside"][:8] == ["true"] * 6 + ["false"] * 2
    loaded = numbers(after(debugger, "step").grids[0]).ravel()
    assert loaded == pytest.approx([*triton_subject.arrays["a"][64:], *[0] * 58], rel=1e-3)


def test_gluon_steps_through_its_copies_and_waits(judge):
    def plan_of(answer):
        return judge.sandbox.plan(answer, "f", card.target, [describe(arrays.items())]).plans[0][0]

    card, arrays = card_named("h100"), {"x": np.ones((40, 100), np.float32), "out": np.zeros((40, 100), np.float32)}
    debugger = Debugger(Subject("f", GLUON, card, plan_of(GLUON), plan_of, arrays))
    copy, wait = (
        GLUON.python.partition(call)[0].count("\n") + 1 for call in ("tma.async_copy_global", "mbarrier.wait")
    )
    assert f"1 × copy from line {copy} in flight" in after(debugger, f"line {copy}").pending
    landed = after(debugger, "step")
    assert landed.line == wait
    assert not any("in flight" in each for each in landed.pending)


def test_a_sum_that_was_never_cleared_is_wrong_and_not_unwritten(judge, course):
    answer = course.solution("dot_atomic")
    answer = answer.model_copy(update={"python": answer.python.replace("out.zero_()", "pass")})
    view = after(Debugger(subject_of(judge.check(find_exercise("dot_atomic"), answer), judge.sandbox)))
    assert details(view)[0].startswith("out[0] is nan, and should be")
    assert details(view)[1] == "It comes from a[0], b[0] and out[0]."


def test_a_labs_result_leads_back_through_its_launches(judge, course):
    exercise = find_exercise("nvfp4_dual_gemm_cuda")
    answer = course.solution("nvfp4_dual_gemm_cuda_hopper")
    answer = answer.model_copy(update={"python": f"{answer.python}\nTILINGS = [(8, 128, 1)]"})  # in two launches
    verdict = Verdict(exercise=exercise, answer=answer, device="sim", device_name="", seed=0)
    debugger = Debugger(subject_of(verdict, judge.sandbox))
    product = after(debugger, "show c[0, 0, 1]")
    assert (product.launch, product.notes) == (1, [])
    assert {"copy in flight", "wgmma in flight", "full[0]"} <= {track.name for track in product.tracks}
    decoding = after(debugger, "show scratch#1[0]")
    assert decoding.launch == 0
    assert details(decoding)[1] == "It comes from a[0, 0, 0] and sfa[0, 0, 0]."


def invoke(tmp_path, course, old, new, *options, typed=None):
    answer = course.solution("gemm_naive")
    (tmp_path / "mine.py").write_text(answer.python)
    (tmp_path / "mine.cu").write_text(answer.cuda.replace(old, new))
    return CliRunner().invoke(app, ["debug", "gemm_naive", str(tmp_path / "mine.cu"), *options], input=typed)


def test_the_command_opens_on_the_failing_case_and_reads_commands(tmp_path, course):
    result = invoke(tmp_path, course, "sum +=", "sum =", typed="back\n\nnonsense\nhelp\nquit\n")
    opening, once, twice, refusal, helped, _ = result.output.split("(debug) ")
    assert "It comes from a[0, 3] and b[3, 0]." in opening
    assert [text.partition("step ")[2].split()[0] for text in (opening, once, twice)] == ["11", "10", "9"]
    assert "`nonsense` is not a command" in refusal
    assert "line N, barrier" in helped


def test_the_command_reports_an_answer_that_does_not_compile(tmp_path, course):
    result = invoke(tmp_path, course, "sum +=", "total +=", "--do", "step")
    assert result.exit_code == 1
    assert 'identifier "total" is undefined' in result.output
