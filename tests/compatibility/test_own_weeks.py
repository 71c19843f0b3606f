"""A folder that 0.1.0 made and graded, whose instructor wrote a week6 and a week7 before the course had those.

Their `histogram`, in week6, has the id of an exercise that the course's Week 7 now has too.
"""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from class_files import Class
from typer.testing import CliRunner

from autograder.cli import app
from autograder.course import Course, files_in
from autograder.progress import log
from autograder.progress.corrections import corrections_for

pytestmark = pytest.mark.xdist_group("own_weeks")
MARKS = {  # as 0.1.0 exported them: the score, and what it is out of
    "week6": {"complete": ("5", "5"), "wrong_histogram": ("0", "5")},
    "week7": {"complete": ("3", "3"), "wrong_histogram": ("3", "3")},
}


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def exported(week):
    run("class", "export", week)
    rows = Class(Path.cwd()).table(f"{week}-grades.csv")
    return {row["student_id"]: (row["score"], row["max_score"]) for row in rows}


def contents(root, pattern):
    return {path.relative_to(root): path.read_bytes() for path in files_in(root, pattern)}


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own_weeks") / "before"
    shutil.unpack_archive(Path(__file__).with_name("own-weeks-0.1.0.tar.xz"), folder)
    return folder


@pytest.fixture(scope="module")
def after(before):
    folder = shutil.copytree(before, before.with_name("after"))
    with chdir(folder):
        folder.with_name("printed").write_text(run("update"))
    return folder


@pytest.fixture
def copy(after, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(after, tmp_path / "course"))
    return Path.cwd()


@pytest.mark.parametrize("stage", ["source", "release", "work"])
def test_no_shipped_notebook_joins_their_weeks(after, stage):
    assert [path.name for path in files_in(after / stage, "week*/*")] == ["counting.ipynb", "clamping.ipynb"]


@pytest.mark.parametrize(
    "pattern",
    [
        "kernels_solution/week*/*",
        "exercises/**/*.py",
        "submitted/**/*",
        "autograded/**/*",
        "class/**/*",
        "gradebook.db",
    ],
)
def test_their_solutions_exercises_and_marks_are_untouched(before, after, pattern):
    assert contents(after, pattern) == contents(before, pattern) != {}


@pytest.mark.parametrize("week", MARKS)
def test_update_says_what_it_left_out(after, week):
    assert f"Left out this release's {week}, since you have a {week}" in after.with_name("printed").read_text()


@pytest.mark.parametrize("week", MARKS)
def test_their_scores_stand_with_no_regrade(copy, week):
    assert exported(week) == MARKS[week]


def test_their_exercise_grades_again_to_the_same_marks(copy):
    run("class", "grade", "week6", "--force", "--serial", "--device", "sim")
    assert exported("week6") == MARKS["week6"]


def test_a_second_update_changes_nothing(copy):
    assert "The course folder is up to date." in run("update")


def test_with_their_notebooks_listed_they_get_all_but_the_lesson_whose_id_they_have(copy, course):
    (copy / "assignments.toml").write_text('[week6]\nnotebooks = ["counting"]\n[week7]\nnotebooks = ["clamping"]\n')
    found = corrections_for(Course(copy))
    new = {path.relative_to(course.root) for path in course.notebooks("source") if path.parent.name in MARKS}
    assert new - {*map(Path, found.contents)} == {Path("source/week7/01_scan_and_sampling.ipynb")}
    assert not [name for name in found.contents if "histogram" in name]


def test_their_student_keeps_their_progress(copy):
    [histogram, _] = json.loads(run("status", "--json"))["exercises"]
    assert (histogram["notebook"], histogram["marks"]) == ("week6/counting", 5)


@pytest.fixture
def moved(before, tmp_path, monkeypatch):
    """Their student's working copy, updated from the shipped course in place of theirs."""
    monkeypatch.chdir(tmp_path)
    run("update", "--folder", shutil.copytree(before / "work", tmp_path / "work"))
    return tmp_path / "work"


def test_a_student_who_moves_to_the_shipped_course_keeps_their_notebooks(before, moved):
    assert contents(before / "work", "**/*").items() < contents(moved, "**/*").items()


def test_their_checks_are_kept_but_do_not_count_for_the_shipped_histogram(moved):
    assert [entry.exercise for entry in log.read(moved)[0]] == ["counting/histogram"]
