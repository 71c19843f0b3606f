"""A rung's skeleton is its solution without the steps, and a step's code is never released."""

from dataclasses import replace

import pytest

from autograder.authoring.leaks import fingerprints, solutions_held
from autograder.authoring.skeletons import rung_cells, skeleton
from autograder.course import Course, CourseError
from autograder.exercises import find_exercise
from autograder.exercises.model import Rung

KERNEL = "void f() {\n    // STEP: add them.\n    sum += x;\n    // END STEP\n}\n"


def test_a_step_becomes_its_task():
    assert skeleton(KERNEL) == "void f() {\n    // YOUR CODE HERE: add them.\n}"


def test_a_step_of_an_earlier_rung_is_kept():
    assert "// KEEP YOURS: add them." in skeleton(KERNEL, ["sum += x;\n"])


def test_a_step_with_no_task_leaves_nothing():
    assert skeleton(KERNEL.replace(" add them.", "")) == "void f() {\n}"


def test_a_python_body_stays_valid():
    source = "def f():\n    # STEP: add them.\n    return 1 + 2\n    # END STEP\n"
    assert skeleton(source) == "def f():\n    # YOUR CODE HERE: add them.\n    ..."


def test_a_solution_region_and_its_stub_are_not_shown():
    assert skeleton(f"// BEGIN SOLUTION\n// STUB: int x;\n{KERNEL}// END SOLUTION\n") == skeleton(KERNEL)


@pytest.mark.parametrize(
    "source",
    [KERNEL.replace("END STEP", "END") + KERNEL, KERNEL.replace("STEP:", "STEP"), KERNEL.replace("STEP:", "Step:")],
)
def test_a_marker_with_no_partner_is_refused(source):
    with pytest.raises(CourseError, match="no partner"):
        skeleton(source)


def test_a_long_step_is_a_leak():
    code = "sum += first[index] * second[index];\n" * 3
    marks = fingerprints({"rung.cu": KERNEL.replace("sum += x;\n", code)})
    assert solutions_held(code, marks) == ["rung.cu"]


@pytest.mark.parametrize(("cuda", "is_shown"), [(KERNEL, True), ("void f() { sum += x; }\n", False)])
def test_only_a_solution_with_steps_is_shown(tmp_path, cuda, is_shown):
    folder = tmp_path / "kernels_solution/week1"
    folder.mkdir(parents=True)
    (folder / "first.cu").write_text(cuda)
    (folder / "first.py").write_text("def vector_add(): ...\n")
    lab = replace(find_exercise("vector_add"), rungs=(Rung("first", "a start", hints=("A nudge.",)),))
    [(cell_id, text)] = rung_cells(Course(tmp_path), lab, ["vector_add-rung1"])
    assert cell_id == "vector_add-rung1"
    assert "A nudge." in text
    assert "sum += x" not in text
    assert ("%%cuda vector_add\nvoid f()" in text) == is_shown
