"""The changes that docs/instructors.md shows reach the notebook, local workers and the students' handout."""

import json
import re
import shutil
import subprocess
import sys
import zipfile

import nbformat
import pytest
from class_files import Class, importing_from, loopback_only, small_course
from stock_nbgrader import nbgrader

from autograder.authoring import checker, handout
from autograder.classroom.regions import solutions_in
from autograder.course import PACKAGE, Course, CourseError

pytestmark = pytest.mark.slow

NOTEBOOK = "day03_vector_add"


def command(folder, *arguments, environment=None, exit_code=0):
    environment = environment or importing_from(PACKAGE.parent)
    line = [sys.executable, "-m", "autograder", *map(str, arguments)]
    done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == exit_code, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    course = small_course(tmp_path_factory.mktemp("own"), NOTEBOOK)
    page = (Course.shipped().root / "docs/instructors.md").read_text()
    listings = re.findall(r"```\w+\n(?:#|//) (\S+/week1/\S+)\n(.*?)```", page, re.DOTALL)
    assert len(listings) == 4
    for name, text in listings:
        (course.root / name).parent.mkdir(parents=True, exist_ok=True)
        (course.root / name).write_text(text)
    command(course.root, "build")
    nbgrader(course.root, "generate_assignment", "week1", "--force")
    return course


def test_own_exercises_are_graded_by_the_default_workers_which_use_only_loopback(own, tmp_path, monkeypatch):
    folder = shutil.copytree(own.root / "release/week1", own.root / "submitted/two_answers/week1")
    notebook = nbformat.read(folder / f"{NOTEBOOK}.ipynb", as_version=4)
    cells = {cell.id: cell for cell in notebook.cells}
    assert "70% of the speed" in cells["vector_add-terms"].source
    for name in ("vector_add", "relu"):
        cells[f"{name}-cuda"].source = f"%%cuda {name}\n{own.solution(name).cuda}"
        cells[f"{name}-python"].source = f"%%launcher {name}\n{own.solution(name).python}"
    nbformat.write(notebook, folder / f"{NOTEBOOK}.ipynb")
    environment, addresses = loopback_only(tmp_path / "watch")
    command(own.root, "class", "grade", "week1", "--device", "sim", environment=environment)
    assert addresses() == set()
    monkeypatch.chdir(own.root)
    assert Class(own.root).exported() == {"two_answers": (str(4 + 3 + 2), "graded")}


@pytest.fixture(scope="module")
def handed_out(own, tmp_path_factory):
    pytest.importorskip("sphinx")
    folder = tmp_path_factory.mktemp("handout")
    (own.root / "release/week1/stray_solution.py").write_text(own.solution("vector_add").python)
    command(own.root, "class", "handout", "--to", folder / "handout.zip")
    shutil.unpack_archive(folder / "handout.zip", folder)
    return folder / "kernel-course"


def test_the_handout_holds_no_solution_and_no_hidden_test(own, handed_out):
    [wheel] = handed_out.glob("*.whl")
    assert {path.name for path in handed_out.iterdir()} == {"README.md", "pins", "release", "run", "site", wheel.name}
    assert [path.name for path in handed_out.glob("release/*/*")] == [f"{NOTEBOOK}.ipynb"]
    assert (handed_out / "site/index.html").exists()
    files = {str(path): path.read_bytes() for path in handed_out.rglob("*") if path.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        files |= {name: archive.read(name) for name in archive.namelist()}
    assert not [name for name in files if re.search("kernels_solution|source/|course_files/.*week[2-9]", name)]

    def bare(text):
        return re.sub(r'\s|\\n|[\\",]', "", text)  # as code, or as the lines of a notebook

    everything = "\n".join(bare(data.decode(errors="ignore")) for data in files.values())
    texts = [path.read_text() for course in (own, Course.shipped()) for path in course.solutions.glob("week*/*.*")]
    secrets = [bare(region) for text in texts for region in solutions_in(text)]
    source = nbformat.read(own.root / f"source/week1/{NOTEBOOK}.ipynb", as_version=4)
    secrets += [bare(cell.source.partition("BEGIN HIDDEN TESTS")[2]) for cell in source.cells]
    secrets = [secret for secret in secrets if len(secret) >= 100]
    assert len(secrets) > 50 and [secret for secret in secrets if secret in everything] == []


def test_the_handouts_checker_installs_offline_and_knows_the_new_exercise(own, handed_out, tmp_path):
    [wheel] = handed_out.glob("*.whl")
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps", "--no-compile", "--isolated"]
    subprocess.run([*pip, "--disable-pip-version-check", "--target", tmp_path / "site", wheel], check=True)
    assert (tmp_path / "site/bin/kernel-course").exists()
    environment = importing_from(tmp_path / "site")
    for suffix in ("py", "cu"):
        shutil.copy(own.solutions / f"week1/relu.{suffix}", tmp_path)
    result = command(handed_out, "check", "relu", tmp_path / "relu.py", "--json", environment=environment)
    assert json.loads(result)["passed"]


def test_a_solution_among_the_own_exercises_stops_the_handout(own, tmp_path, monkeypatch):
    course = Course(shutil.copytree(own.root, tmp_path / "course"))
    (course.exercises / "week1/notes.txt").write_text(course.solution("transpose_tiled").cuda)
    monkeypatch.setattr(handout, "build", lambda *_, **__: [])
    with pytest.raises(
        CourseError, match="solution of transpose_tiled.cu, in autograder/course_files/own/exercises/week1/notes.txt"
    ):
        handout.write_handout(course, (), tmp_path / "handout.zip")
    assert not (tmp_path / "handout.zip").exists()


def test_the_checker_holds_none_of_the_shipped_solutions(course):
    assert list(handout.checker_leaks(course, checker.checker_files(course))) == []


def test_the_checker_of_an_installed_wheel_leaves_out_its_course_files(tmp_path, monkeypatch):
    for name in ("course.py", "course_files/kernels_solution/week1/vector_add.py", "__pycache__/course.pyc"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.setattr(checker, "PACKAGE", tmp_path)
    names = checker.checker_files(Course(tmp_path))
    assert [name for name in names if not name.startswith("autograder/course_files/course/")] == [
        "autograder/course.py"
    ]


def test_a_mistake_in_an_own_exercise_is_named_by_its_line(tmp_path):
    (tmp_path / "release/week1").mkdir(parents=True)
    (tmp_path / "exercises/week1").mkdir(parents=True)
    (tmp_path / "exercises/week1/typo.py").write_text("\nEXERCISES = [vectr_add]\n")
    assert "typo.py, line 2: NameError" in command(tmp_path, "list", exit_code=2)
