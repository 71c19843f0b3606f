"""The autograder's zip, laid out and run as Gradescope would, and Gradescope's export of submissions."""

import contextlib
import json

import nbformat
import pytest
from handed_out import Container, gradescope_export
from term_files import ROSTER, assigned_fixture, assigned_template, copied, wrong  # noqa: F401

from autograder.answer import Answer
from autograder.classroom.gradescope import scored
from autograder.course import CourseError
from autograder.notebook.showing import METADATA_KEY
from autograder.planner.confinement import problem

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("term")]
WHEN = "2026-01-09 04:00:00.000000000 -08:00"


@pytest.fixture(scope="module")
def course_and_container(tmp_path_factory):
    if reason := problem("Landlock"):
        pytest.skip(reason)
    folder = tmp_path_factory.mktemp("gradescope")
    term = copied(assigned_template(tmp_path_factory.getbasetemp()), folder / "course")
    with contextlib.chdir(term.root):
        assert "give it 8 points" in term.run("gradescope", "hw1")
    return term, Container(term.root / "hw1-gradescope.zip", folder)


@pytest.fixture(scope="module")
def tests(course_and_container):
    """The results, by name, of a renamed notebook whose roofline tries to run the reference solution."""
    term, container = course_and_container
    solution = container.root / "source/course/kernels_solution/week1/roofline.py"
    borrowing = Answer(python=f"exec(open({str(solution)!r}).read())")
    results, printed = container.grade(
        {"mine (1).ipynb": term.answered("hw1", roofline=borrowing)["day01_setup.ipynb"]}
    )
    assert results, printed
    return {test["name"].removeprefix("day01_setup: "): test for test in results["tests"]}


def test_each_test_has_its_assigned_marks_and_its_report(tests):
    assert (tests["gemv_python-correct"]["score"], tests["roofline-correct"]["max_score"]) == (3, 5)
    assert "gemv_python: passed" in tests["gemv_python-correct"]["output"]


def test_an_answer_cannot_read_the_solutions_in_the_container(tests):
    assert tests["roofline-correct"]["score"] == 0
    assert "PermissionError" in tests["roofline-correct"]["output"]


def test_only_how_the_notebook_was_read_is_shown_before_the_deadline(tests):
    assert [test["visibility"] for test in tests.values()] == ["visible", "after_due_date", "after_due_date"]
    assert tests["reading your notebook"]["output"] == "The answers come from mine (1).ipynb."


def scores(results):
    return [test.get("score") for test in results["tests"] if "max_score" in test]


@pytest.mark.parametrize(("name", "cause"), [("day01_setup.ipynb", "not a whole notebook"), ("a.pdf", "No submitted")])
def test_work_that_cannot_be_read_has_no_marks_and_the_student_is_told_why(course_and_container, name, cause):
    results, printed = course_and_container[1].grade({name: "{"})
    assert results, printed
    assert scores(results) == [None, None] and results["output"].startswith("This score is not final")
    assert results["tests"][0]["visibility"] == "visible" and cause in results["tests"][0]["output"]


def test_only_the_exercise_with_two_answers_is_held(course_and_container):
    term, container = course_and_container
    [other] = term.answered("hw1", roofline=wrong("roofline")).values()
    results, printed = container.grade(term.answered("hw1") | {"other.ipynb": other})
    assert results, printed
    assert scores(results) == [3, None] and results["output"].startswith("This score is not final")
    assert "other.ipynb has other answers to roofline-python" in results["tests"][0]["output"]


def test_a_fault_of_the_grader_leaves_no_results_not_even_earlier_ones(course_and_container, tests):
    term, container = course_and_container
    source = container.root / "source/course/source/hw1/day01_setup.ipynb"
    source.write_text(source.read_text().replace("### BEGIN HIDDEN TESTS", "no_such_function()"))
    results, printed = container.grade(term.answered("hw1"))
    assert results is None
    assert "gemv_python-correct reached no verdict" in printed and "This is not a mark of 0." in printed


def test_provisional_marks_are_not_sent():
    record = {METADATA_KEY: {"id": "vector_add", "findings": [], "unchecked": "The simulator lacks it."}}
    outputs = [
        nbformat.v4.new_output("display_data", {"text/plain": "passed"}, metadata=record),
        nbformat.v4.new_output("execute_result", {"text/plain": "3"}),
    ]
    metadata = {"nbgrader": {"grade": True, "grade_id": "vector_add-correct", "points": 3}}
    with pytest.raises(CourseError, match="needs a reading for races"):
        scored("day03", nbformat.v4.new_code_cell(outputs=outputs, metadata=metadata), "visible")


def test_an_export_is_matched_by_email_and_has_the_times(assigned):
    assigned.run("roster", assigned.file("roster.csv", ROSTER))
    work = assigned.answered("hw1")
    export = gradescope_export({"Late@example.org": (work, WHEN), "stranger@example.org": (work, WHEN)})
    assert "stranger@example.org" in assigned.run("import", "hw1", assigned.zip(export), exit_code=1)
    folder = assigned.root / "submitted/always_late/hw1"
    assert json.loads((folder / "day01_setup.ipynb").read_text()) == json.loads(work["day01_setup.ipynb"])
    assert (folder / "timestamp.txt").read_text().startswith("2026-01-09 12:00:00")


def test_an_export_with_damaged_metadata_changes_nothing(assigned):
    assigned.run("roster", assigned.file("roster.csv", ROSTER))
    export = gradescope_export({"late@example.org": (assigned.answered("hw1"), "yesterday")})
    with pytest.raises(CourseError, match="submission_metadata.yml is not as Gradescope writes it"):
        assigned.run("import", "hw1", assigned.zip(export))
    assert not (assigned.root / "submitted").exists()
