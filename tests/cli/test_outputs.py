"""No command replaces a file that it did not write, or one that has been changed since."""

import os

import pytest
from class_files import CANVAS_ROSTER, NOTEBOOK, room_fixture  # noqa: F401
from stock_nbgrader import nbgrader
from typer.testing import CliRunner

from autograder.authoring import build
from autograder.cli import app, site
from autograder.course import Course, CourseError
from autograder.stored import Outputs


def write(root, path, text, command="export"):
    with Outputs(root, command).writing(path) as draft:
        draft.write_text(text)


def test_a_command_replaces_its_own_file_even_after_the_course_has_moved(tmp_path):
    write(tmp_path / "a", tmp_path / "a/grades.csv", "first")
    moved = (tmp_path / "a").rename(tmp_path / "b")
    write(moved, moved / "grades.csv", "second")
    assert (moved / "grades.csv").read_text() == "second"


def test_a_file_that_was_edited_since_is_kept(tmp_path):
    write(tmp_path, tmp_path / "grades.csv", "first")
    (tmp_path / "grades.csv").write_text("edited")
    with pytest.raises(CourseError, match="has changed since"):
        write(tmp_path, tmp_path / "grades.csv", "second")
    assert (tmp_path / "grades.csv").read_text() == "edited"


def test_another_commands_file_is_kept(tmp_path):
    write(tmp_path, tmp_path / "a.zip", "a handout", "handout")
    with pytest.raises(CourseError, match="is not a file that this command"):
        write(tmp_path, tmp_path / "a.zip", "feedback", "feedback")


def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write(tmp_path, tmp_path / "pipe", "grades")
    assert os.read(reader, 100) == b"grades"
    os.close(reader)


@pytest.mark.parametrize(
    ("command", "name"),
    [("export", "roster.csv"), ("feedback", "submissions.zip"), ("handout", "submissions.zip"), ("page", "notes.html")],
)
def test_a_class_command_keeps_a_file_of_its_own_type(room, command, name):
    room.run("roster", room.file(name, CANVAS_ROSTER))
    with pytest.raises(CourseError, match="is not a file that this command"):
        room.run(command, "week1", "--to", name)
    assert (room.root / name).read_text() == CANVAS_ROSTER


def test_stock_export_keeps_the_roster(room):
    room.run("roster", room.file("roster.csv", CANVAS_ROSTER))
    with pytest.raises(CourseError, match="is not a file that this command"):
        nbgrader(room.root, "export", "--to=roster.csv")
    assert (room.root / "roster.csv").read_text() == CANVAS_ROSTER


@pytest.fixture
def build_site(tmp_path, monkeypatch):
    monkeypatch.setattr(site, "build_site", lambda _, folder: (folder / "index.html").write_text("the course"))
    return lambda: CliRunner().invoke(app, ["site", "--build", str(tmp_path)], catch_exceptions=False)


def test_the_site_is_not_written_over_another_sphinx_site(tmp_path, build_site):
    (tmp_path / ".buildinfo").write_text("another site")
    with pytest.raises(CourseError, match="neither empty nor an earlier build"):
        build_site()


def test_the_site_replaces_an_earlier_build_until_that_is_edited(tmp_path, build_site):
    assert [build_site().exit_code for _ in range(2)] == [0, 0]
    (tmp_path / "index.html").write_text("edited")
    with pytest.raises(CourseError, match="has changed since"):
        build_site()


@pytest.mark.slow
def test_a_submission_file_is_replaced_until_it_is_edited(course, tmp_path):
    target = tmp_path / "submission.py"
    line = ["submission", "vector_add", str(course.solution_path("vector_add")), "-o", str(target)]
    assert [CliRunner().invoke(app, line, catch_exceptions=False).exit_code for _ in range(2)] == [0, 0]
    target.write_text(target.read_text().replace("import torch", "import torch  # tuned", 1))
    with pytest.raises(CourseError, match="edited since"):
        CliRunner().invoke(app, line, catch_exceptions=False)


def test_build_keeps_a_copy_of_an_edit_that_it_replaces(room, monkeypatch):
    monkeypatch.setattr(build, "new_recordings", lambda *_: {})
    name = f"release/week1/{NOTEBOOK}.ipynb"
    edited = (room.root / name).read_text() + "\n"
    room.file(name, edited)
    build.build(Course(room.root))
    assert [path.read_text() for path in room.root.glob(f"backups/*/{name}")] == [edited]
