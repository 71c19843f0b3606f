"""A lesson and exercises made by `new` build, prove, run, hand out and grade with no edit."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import nbformat
import pytest
from class_files import small_course
from nbclient import NotebookClient

from autograder.authoring.scaffold import new_lesson
from autograder.classroom.demo import fill_in
from autograder.course import Course, CourseError

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("scaffold")]
NOTEBOOK = "week8/01_clamping.ipynb"


def command(course, line, exit_code=0):
    words = [sys.executable, "-P", "-m", *line.replace("kernel-course", "autograder").split()]
    done = subprocess.run(words, cwd=course.root, capture_output=True, text=True)
    assert done.returncode == exit_code, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    course = small_course(tmp_path_factory.mktemp("scaffold"))
    command(course, "kernel-course new lesson 01_clamping --week 8")
    command(course, "kernel-course new exercise clamp_triton --lesson 01_clamping --language triton")
    command(course, "kernel-course new exercise clamp_list --lesson day01_setup --language python")
    command(course, "kernel-course build")
    return course


def test_the_proofs_hold(made):
    assert command(made, "kernel-course prove --device sim").count("  ok: ") == 3 * 6


def test_the_goal_comes_from_the_lessons_file(made):
    cells = {cell.id: cell.source for cell in nbformat.read(made.root / "release" / NOTEBOOK, as_version=4).cells}
    assert "**Goal:** say here what the learner can do" in cells["lesson-goal"]


def test_check_plays_the_lessons_card(made, tmp_path):
    course = Course(shutil.copytree(made.root, tmp_path / "course"))
    (course.lessons / "week8/n01_clamping/lesson.toml").write_text(
        'title = ""\nnotebook = "01_clamping"\ncard = "h100"'
    )
    report = json.loads(command(course, "kernel-course check clamping --device sim --shape n=33 --json"))
    assert "h100" in report["simulated_card"].lower()


def test_a_wrong_answer_that_passes_fails_the_proof(made, tmp_path):
    course = Course(shutil.copytree(made.root, tmp_path / "course"))
    (course.solutions / "week1/clamp_list.toml").write_text('[[wrong]]\nname = "unchanged"')
    assert "FAILED: unchanged is wrong" in command(course, "kernel-course prove clamp_list", exit_code=1)


def test_a_student_sees_the_figure_and_the_quiz_with_the_handouts_checker(made, tmp_path, monkeypatch):
    command(made, f"kernel-course class handout week8 --to {tmp_path / 'handout.zip'}")
    shutil.unpack_archive(tmp_path / "handout.zip", tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("kernel-course/*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path / "installed"), os.environ.get("PYTHONPATH", "")]))
    notebook = nbformat.read(tmp_path / "kernel-course/release" / NOTEBOOK, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = {cell.id: cell.outputs[-1].get("data") for cell in notebook.cells if cell.get("outputs")}
    assert "Timings" not in shown["setup"]["text/plain"]
    assert "01_clamping.ipynb" in (tmp_path / "kernel-course/site/plan.html").read_text()
    assert "image/png" in shown["idea-picture"]
    assert "What does clamping" in shown["review"]["text/html"]
    assert "not attempted" in shown["clamping-correct"]["text/plain"]


def test_workers_grade_the_new_lesson(made, tmp_path, monkeypatch):
    course = Course(shutil.copytree(made.root, tmp_path / "course"))
    monkeypatch.chdir(course.root)
    command(course, "nbgrader generate_assignment week8 --force")
    shutil.copytree(course.root / "release/week8", course.root / "submitted/complete/week8")
    fill_in(course.root / "submitted/complete" / NOTEBOOK, course.solution)
    command(course, "kernel-course class grade week8 --device sim")
    assert "4/4" in command(course, "kernel-course class status week8")


@pytest.mark.parametrize(
    ("week", "name", "exercise", "words"),
    [
        ("week8", "../outside", "fine", "small letters"),
        ("final", "fine", "fine", "like week6"),
        ("week8", "day03", "fine", "already has a day03"),
        ("week8", "fine", "vector_add", "already has an exercise"),
        ("week8", "fine", "class", "cannot be an exercise's id"),
    ],
)
def test_a_name_that_cannot_be_used_is_refused_and_nothing_is_written(tmp_path, week, name, exercise, words):
    (tmp_path / "source").mkdir()
    with pytest.raises(CourseError, match=words):
        new_lesson(Course(tmp_path), week, name, "", exercise, "cuda")
    assert [path.name for path in tmp_path.rglob("*")] == ["source"]
