"""What the server extension tells JupyterLab: the learner's progress, and whose tools to show."""

import json

import pytest
from proof_files import COURSE

from autograder.lab.roles import role_in
from autograder.lab.server import progress_under

CONFIG, SOURCE, WORKING_COPY = "nbgrader_config.py", "source/week1/a.ipynb", ".originals/week1/a.ipynb"
DAY3 = "week1/day03_vector_add.ipynb"


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def paths(progress):
    return {row["id"]: row["path"] for row in progress["exercises"]}


@pytest.mark.parametrize(
    ("here", "elsewhere", "role"),
    [
        ([WORKING_COPY], [], "learner"),
        ([WORKING_COPY, CONFIG], [], "student"),
        ([WORKING_COPY], [CONFIG], "student"),
        ([SOURCE, CONFIG], [], "instructor"),
        ([], [SOURCE, CONFIG], "instructor"),
        ([], [CONFIG], "unknown"),
    ],
)
def test_a_role_follows_from_where_nbgrader_is_configured(tmp_path, monkeypatch, here, elsewhere, role):
    monkeypatch.setattr("autograder.lab.roles.jupyter_config_path", lambda: [str(tmp_path / "elsewhere")])
    touch(tmp_path / "here", *here)
    touch(tmp_path / "elsewhere", *elsewhere)
    assert role_in(tmp_path / "here") == role


def test_the_panel_links_only_the_notebooks_that_are_there(tmp_path):
    touch(tmp_path, DAY3)
    linked = paths(progress_under(tmp_path))
    assert (linked["vector_add"], linked["roofline"]) == (DAY3, None)


def test_the_panel_finds_a_working_copy_below_jupyterlabs_folder(tmp_path, monkeypatch):
    touch(tmp_path / "my work", DAY3, WORKING_COPY)
    monkeypatch.chdir(tmp_path / "my work")
    assert paths(progress_under(tmp_path))["vector_add"] == f"my work/{DAY3}"


def test_the_lock_file_names_no_address():
    text = (COURSE.root / "web/package-lock.json").read_text()
    assert json.loads(text)["packages"] and "://" not in text
