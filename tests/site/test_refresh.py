"""`start` and `site` build the site only when something that it shows has changed."""

import pytest

from autograder.course import Course
from autograder.site import build

pytestmark = pytest.mark.slow


@pytest.fixture
def builds(monkeypatch):
    folders = []
    monkeypatch.setattr(build, "build_site", lambda _, folder: folders.append(folder.mkdir(exist_ok=True)))
    return folders


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_only_a_change_builds_it_again(tmp_path, builds, monkeypatch):
    monkeypatch.setenv("KERNEL_COURSE_RESULTS", str(tmp_path / "results"))
    changes = ("course/book/index.md", "release/week1/a.ipynb", "exercises/week1/a.py", "results/bench.json")
    for count, name in enumerate(changes, start=1):
        write(tmp_path / name, "new")
        for _ in range(2):
            build.refresh_site(Course(tmp_path), tmp_path / "built")
            write(tmp_path / "work/week1/a.ipynb", name)
        assert len(builds) == count


def test_a_handouts_site_is_copied(tmp_path, builds, monkeypatch):
    monkeypatch.setattr(Course, "shipped", lambda: Course(tmp_path / "site-packages"))
    for name in (".buildinfo", "index.html"):
        write(tmp_path / "site" / name, "handed out")
    build.refresh_site(Course(tmp_path), tmp_path / "served")
    assert (tmp_path / "served/index.html").read_text() == "handed out" and not builds
