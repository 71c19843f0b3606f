"""Grading through real nbgrader: the demo's class, and submissions that try for marks they have not earned."""

import json
import shutil

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_output
from nbgrader.api import Gradebook
from small_course import needs_bubblewrap
from stock_nbgrader import nbgrader

from autograder.classroom.cells import marks_of
from autograder.classroom.commands import create_course
from autograder.classroom.demo import Demo, fill_in
from autograder.course import Course

pytestmark = pytest.mark.slow

NOTEBOOK = "day03_vector_add"


def test_the_demo_takes_from_each_sample_only_what_it_should(course, tmp_path):
    demo = Demo(course, tmp_path, "week1", "auto")
    assert len(list(demo.run())) == demo.step_count
    marks = demo.marks()
    lost = {
        student: {name for name, mark in row.items() if mark.awarded != mark.possible} for student, row in marks.items()
    }
    assert lost == {
        "complete": set(),
        "blank": set(marks["complete"]),
        "bank_conflicts": {"transpose_padded-speed"},
        "endless_loop": {"dot_atomic-correct"},
        "illegal_address": {"vector_add-correct", "vector_add-speed"},
        "missing_barrier": {"dot_reduction-correct", "dot_reduction-speed"},
    }
    assert {marks[student][name].awarded for student, names in lost.items() for name in names} == {0}
    page = (demo.feedback / "missing_barrier/week1/day06_shared_memory.html").read_text()
    assert "dot_reduction: race on" in page
    assert "HIDDEN TESTS" not in page and "grade_speed" not in page


@pytest.fixture
def classroom(course, tmp_path):
    """A course folder with one notebook."""
    original = tmp_path / "original"
    shutil.copytree(course.solutions, original / "kernels_solution")
    shutil.copy(course.root / "nbgrader_config.py", original)
    for stage in ("source", "release"):
        (original / stage / "week1").mkdir(parents=True)
        shutil.copy(course.root / stage / f"week1/{NOTEBOOK}.ipynb", original / stage / "week1")
    return create_course(Course(original), tmp_path / "course")


def submit(classroom, student):
    folder = classroom.root / "submitted" / student / "week1"
    shutil.copytree(classroom.root / "release/week1", folder)
    return folder / f"{NOTEBOOK}.ipynb"


def autograde(classroom, student, *options):
    nbgrader(classroom.root, "autograde", "week1", f"--student={student}", "--force", *options)
    with Gradebook(f"sqlite:///{classroom.root / 'gradebook.db'}") as gradebook:
        grades = gradebook.find_submission_notebook(NOTEBOOK, "week1", student).grades
        return {grade.name: (grade.auto_score, grade.needs_manual_grade) for grade in grades}


@needs_bubblewrap
def test_only_the_text_of_answer_cells_is_taken(classroom, tmp_path):
    path = submit(classroom, "forged_outputs")
    witness = tmp_path / "student_code_ran"
    payload = f"open({str(witness)!r}, 'w').close()"
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        if cell.id.endswith(("-correct", "-speed")):
            cell.source = "1.0"
            cell.outputs = [new_output("execute_result", {"text/plain": "1.0"})]
            cell.metadata.tags = ["skip-execution"]
            cell.metadata.nbgrader.points = 100
        if cell.id == "setup":
            cell.source = payload
    notebook.cells.insert(0, new_code_cell(payload))
    nbformat.write(notebook, path)
    for module in ("autograder", "numpy", "ipykernel_launcher"):
        path.with_name(f"{module}.py").write_text(payload)
    path.with_name("submission.json").write_text("{}")
    assert set(autograde(classroom, "forged_outputs").values()) == {(0, False)}
    assert not witness.exists()


@needs_bubblewrap
def test_a_grade_records_its_device_and_seed_and_a_graders_fault_is_a_regrade(classroom):
    path = submit(classroom, "stripped_metadata")
    fill_in(path, classroom.solution)
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        cell.metadata = nbformat.from_dict({})
        if cell.id == "fix_the_kernel-python":  # a library call in place of a kernel
            cell.source = "%%launcher fix_the_kernel\ndef fix_the_kernel(x, out):\n    out.copy_(x.diff())"
    nbformat.write(notebook, path)
    (classroom.solutions / "week1/vector_add_triton.py").unlink()

    marks = autograde(classroom, "stripped_metadata", "--ExecuteTests.seed=41", "--ExecuteTests.device=sim")
    assert marks["vector_add-correct"] == (4, False) and marks["fused_silu_mul-speed"] == (2, False)
    assert marks["fix_the_kernel-correct"] == (0, False)
    assert marks["vector_add_triton-correct"] == marks["vector_add_triton-speed"] == (None, True)
    graded = json.loads((classroom.root / f"autograded/stripped_metadata/week1/{NOTEBOOK}.ipynb").read_text())
    [cell] = [cell for cell in graded["cells"] if cell["id"] == "vector_add-correct"]
    record = cell["outputs"][0]["metadata"]["kernel_course"]
    assert (record["device"], record["seed"]) == ("sim", 41)

    nbgrader(classroom.root, "generate_feedback", "week1")
    page = (classroom.root / f"feedback/stripped_metadata/week1/{NOTEBOOK}.html").read_text()
    assert "will regrade it" in page and "300_007" not in page and "most recent call" not in page


def test_without_the_courses_config_no_test_awards_anything(classroom):
    fill_in(submit(classroom, "complete"), classroom.solution)
    (classroom.root / "nbgrader_config.py").unlink()
    assert {score for score, _ in autograde(classroom, "complete").values()} == {0}


def ending_in(*outputs):
    return new_code_cell(outputs=list(outputs), metadata={"nbgrader": {"points": 2}})


def result(text):
    return new_output("execute_result", {"text/plain": text})


@pytest.mark.parametrize("text", ["np.float64(0.0)", "False", "True", "nan", "inf", "-1", "2.0000001", "'2'", ""])
def test_only_a_number_within_the_points_is_a_mark(text):
    assert marks_of(ending_in(result(text))) is None


def test_a_test_that_never_ran_or_raised_has_no_mark_and_a_warning_costs_nothing():
    error = new_output("error", ename="E", evalue="", traceback=[])
    assert marks_of(ending_in()) is None and marks_of(ending_in(result("2.0"), error)) is None
    assert marks_of(ending_in(new_output("stream", name="stderr", text="warning"), result("1.5"))) == 1.5
