"""`build` keeps the generated files fresh, and lets nothing private into release/."""

import shutil

import nbformat
import pytest
from proof_files import stub

from autograder.authoring.build import build
from autograder.authoring.recording import new_recordings
from autograder.classroom.regions import solutions_in, with_stubs
from autograder.course import Course, CourseError
from autograder.exercises import find_exercise
from autograder.exercises.recordings import load_recording

SOURCE, RELEASE = (f"{stage}/week1/day03_vector_add.ipynb" for stage in ("source", "release"))
KERNEL = "kernels_solution/week1/vector_add.cu"
RECORDING = "course/week1/day03_vector_add/recorded/vector_add.json"


@pytest.fixture
def copy(course, tmp_path):
    shutil.copytree(course.solutions, tmp_path / "kernels_solution")
    for name in (SOURCE, RELEASE, "nbgrader_config.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(course.root / name, tmp_path / name)
    return Course(tmp_path)


def edit(course, name, *changes):
    text = (course.root / name).read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    (course.root / name).write_text(text)


@pytest.mark.slow
def test_the_committed_course_is_fresh(course):
    assert build(course, check=True) == []


@pytest.mark.parametrize(
    ("name", "change", "stale"),
    [
        (KERNEL, ("first_sum;", "first_sum;  // new"), [SOURCE, RECORDING]),  # which has its estimate
        (KERNEL, ("__global__", "// new\n__global__"), [SOURCE, RELEASE, RECORDING]),
        (SOURCE, ("Is it fast?", "Is it quick?"), [RELEASE]),
        (RELEASE, ("Is it fast?", "Is it quick?"), [RELEASE]),
    ],
)
def test_drift_is_reported_and_then_mended(copy, name, change, stale):
    edit(copy, name, change)
    assert build(copy, check=True) == stale
    assert build(copy) == stale
    assert build(copy, check=True) == []


def rerecorded(tmp_path, course, name, change):
    """Whether `build` replaces a course folder's recording, which is the shipped one after `change`."""
    (tmp_path / "kernels_solution").symlink_to(course.solutions)
    recording, path = load_recording(name), tmp_path / f"exercises/recorded/{name}.json"
    change(recording.examples)
    path.parent.mkdir(parents=True)
    path.write_text(recording.to_json())
    notebook = course.root / "release" / f"{find_exercise(name).notebook}.ipynb"
    return path in new_recordings(Course(tmp_path), [(notebook, nbformat.read(notebook, 4))])


def scaled(part, key, factor):
    def change(examples):
        examples[0][part][key] *= factor

    return change


@pytest.mark.parametrize(
    ("name", "change", "replaced"),
    [
        ("nvfp4_linear", scaled("expected", "y", 1 + 2**-22), False),
        ("nvfp4_linear", scaled("expected", "y", 1.1), True),
        ("nvfp4_linear", scaled("arguments", "weight", 1 + 2**-22), False),
        ("nvfp4_linear", scaled("arguments", "weight", 1.001), True),
        ("roofline", list.pop, True),
        ("roofline", lambda examples: examples[0].clear(), True),
        ("continuous_batching", scaled("expected", 0, 0.9), True),  # a laxer target, which the reference would pass
    ],
)
@pytest.mark.slow
def test_a_recording_outlasts_another_processors_rounding_and_nothing_more(tmp_path, course, name, change, replaced):
    assert rerecorded(tmp_path, course, name, change) == replaced


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        (KERNEL, [("BEGIN SOLUTION", "BEGIN SOLUTON")], "mistyped"),
        (KERNEL, [("BEGIN SOLUTION", "begin solution"), ("END SOLUTION", "end solution")], "mistyped"),
        (KERNEL, [("BEGIN SOLUTION", "BEGIN_SOLUTION"), ("END SOLUTION", "END_SOLUTION")], "mistyped"),
        (KERNEL, [("// END SOLUTION", "")], "do not pair up"),
        (SOURCE, [("BEGIN HIDDEN TESTS", "BEGIN HIDDEN TEST"), ("END HIDDEN TESTS", "END HIDDEN TEST")], "mistyped"),
        (SOURCE, [("### BEGIN HIDDEN TESTS", ""), ("### END HIDDEN TESTS", "")], "needs a BEGIN HIDDEN TESTS"),
        (SOURCE, [('check(\\"vector_add\\")', 'grade(\\"vector_add\\")')], "belongs to a hidden test"),
        (SOURCE, [('"id": "vector_add-terms"', '"id": "renamed"')], "no cell with the id vector_add-terms"),
    ],
)
def test_a_marker_mistake_stops_the_build_before_anything_is_written(copy, name, changes, words):
    before = (copy.root / RELEASE).read_bytes()
    edit(copy, name, *changes)
    with pytest.raises(CourseError, match=words):
        build(copy)
    assert (copy.root / RELEASE).read_bytes() == before


@pytest.mark.parametrize("name", [SOURCE, RELEASE])
def test_a_solution_pasted_into_the_prose_is_caught(copy, name):
    notebook = nbformat.read(copy.root / name, as_version=4)
    notebook.cells[0].source += solutions_in(copy.solution("transpose_tiled").cuda)[0].replace("    ", "\t")
    nbformat.write(notebook, copy.root / name)
    with pytest.raises(CourseError, match="holds the solution of transpose_tiled"):
        build(copy, check=True)


@pytest.mark.parametrize(("stage", "words"), [("source", "public data"), ("release", "accounts for it")])
def test_a_stray_file_is_caught(copy, stage, words):
    shutil.copy(copy.root / KERNEL, copy.root / stage / "week1")
    with pytest.raises(CourseError, match=words):
        build(copy, check=True)


def test_each_region_gets_the_stub_of_its_own_language():
    assert with_stubs("{\n  // BEGIN SOLUTION\n  x;\n  // END SOLUTION\n}") == "{\n  // YOUR CODE HERE\n}"
    assert with_stubs(" ### BEGIN SOLUTION\n x\n ### END SOLUTION") == " # YOUR CODE HERE\n raise NotImplementedError()"
    assert with_stubs(" // BEGIN SOLUTION\n // STUB:   y;\n x;\n // END SOLUTION") == "   y;"


def test_a_cell_with_no_region_is_released_whole_beside_one_that_has(course):
    assert stub("transpose_tiled").python.strip() == course.solution("transpose_tiled").python.strip()
    assert "__shared__" not in stub("transpose_tiled").cuda
