"""A driver runs beside the answer, and the judge reads its result. A referee runs in the judge."""

from dataclasses import replace

import pytest
from pydantic import TypeAdapter
from small_course import needs_bubblewrap

from autograder.answer import Answer
from autograder.exercises.cases import case
from autograder.exercises.drivers.fouls import Foul, fouls_fail
from autograder.exercises.model import PythonExercise
from autograder.judge.judge import Judge
from autograder.lessons.catalog import import_file

# functools.reduce(function, items) has the form of a driver: it calls the answer many times.
FOLD = PythonExercise(
    id="fold",
    notebook="week5/none",
    marks=1,
    hints=("", "", ""),
    cases=(case(items=[1, 2, 3, 4]),),
    driver="functools:reduce",
    oracle=lambda items: sum(items),
)
ADD = Answer(python="def fold(a, b):\n    return a + b\n")


def test_the_drivers_record_is_the_result(judge):
    assert judge.correctness(FOLD, ADD).passed
    product = judge.correctness(FOLD, Answer(python=ADD.python.replace("+", "*")))
    assert "is 24, and should be 10" in product.failure.finding.message


def test_an_error_under_a_driver_names_the_answers_line_and_the_notes(judge):
    python = "def fold(a, b):\n    error = KeyError(b)\n    error.add_note('At step 1.')\n    raise error\n"
    finding = judge.correctness(FOLD, Answer(python=python)).failure.finding
    assert (finding.kind, finding.line, finding.advice) == ("python_error", 4, "At step 1.")


def test_a_digest_of_the_references_record_is_what_is_expected(judge):
    exercise = replace(FOLD, oracle=None, digest=lambda total, items: total + len(items))
    verdict = judge.correctness(exercise, ADD, reference=ADD)
    assert "is 10, and should be 14" in verdict.failure.finding.message


def test_a_malformed_record_fails_the_answer_and_not_the_grader(judge):
    exercise = replace(FOLD, compare=lambda record, *_, **__: TypeAdapter(list[int]).validate_python(record))
    assert "not what the checker wrote" in judge.correctness(exercise, ADD).failure.finding.message


@fouls_fail()
def one_at_a_time(start, items):
    [process] = start(1)
    total = 0
    for item in items:
        process.send([total, item])
        if (total := process.receive(int)) < 0:
            raise Foul("negative", "The total fell below 0.")
    return total


DRIVER = "def drive(answer, line):\n    while True:\n        line.send(answer(*line.receive()))\n"


@pytest.fixture(scope="module")
def refereed(tmp_path_factory):
    """FOLD with a referee, and a driver in an instructor's exercises/, which a confined sandbox cannot read."""
    folder = tmp_path_factory.mktemp("exercises")
    (folder / "week5").mkdir()
    (folder / "week5/folding.py").write_text(DRIVER)
    module = import_file(folder, folder / "week5/folding.py")
    return replace(FOLD, driver=f"{module.__name__}:drive", referee=f"{__name__}:one_at_a_time")


@pytest.mark.parametrize("confined", [False, pytest.param(True, marks=needs_bubblewrap)])
def test_an_instructors_own_driver_and_referee_grade_an_answer(refereed, confined):
    with Judge("sim", confined) as judge:
        assert judge.correctness(refereed, ADD).passed


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("return a - b", "The total fell below 0."),
        ("return 'ten'", "not what the checker wrote"),
        ("raise SystemExit", "SystemExit"),
        ("import typing; typing.sys.modules['os']._exit(0)", "crashed or exited"),
    ],
)
def test_a_refereed_answer_fails_with_its_reason(judge, refereed, body, says):
    answer = Answer(python=f"def fold(a, b):\n    {body}")
    assert says in judge.correctness(refereed, answer).failure.finding.message


def test_what_a_refereed_answer_prints_is_in_its_report(judge, refereed):
    answer = Answer(python="def fold(a, b):\n    print(b)\n    return 0")
    assert judge.correctness(refereed, answer).failure.printed == "1\n2\n3\n4\n"
