"""A lesson lives outside the engine, is loaded only when needed, and is handed out only with its week."""

import ast
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest
from notebook_names import nodes, resolve_names
from proof_files import COURSE

from autograder import results
from autograder.authoring.needed import needed_files
from autograder.course import PACKAGE, CourseError, files_in, notebook_name
from autograder.exercises import all_exercises, find_exercise
from autograder.judge.bench import rungs
from autograder.lessons.catalog import all_lessons, find_lesson, import_file
from autograder.lessons.quiz import find_quiz

FIELDS_OWN_WORDS = {
    "histogram",
    "occupancy",
    "roofline",
    "thread_index",
    "warp_reduce",
    "mma_tile",
}  # that are also ids
FOR_NOTEBOOKS = {"notebook", "notebook.hidden", "notebook.solved", "report", "findings", "submission.ranking"}
LESSON_FILES = [*files_in(COURSE.lessons, "week*/**/*.py"), *files_in(COURSE.lessons, "common/**/*.py")]


def python(code, folder, **options):
    done = subprocess.run([sys.executable, "-P", "-c", code], cwd=folder, capture_output=True, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def write(root, files):
    for name, text in {"release/week1/a.txt": "", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")


def test_no_file_of_the_engine_names_a_lesson_or_an_exercise():
    names = {*all_exercises(), *(lesson.name for lesson in all_lessons())} - FIELDS_OWN_WORDS
    named = re.compile(rf"\b({'|'.join(names)})\b|\b[Dd]ay ?\d|\bweek\d[/.]\w|NVFP4_|nvfp4|[Qq]4_?[Kk]")
    texts = {path: f"{path.relative_to(PACKAGE)} {path.read_text(errors='replace')}" for path in files_in(PACKAGE)}
    assert {path: found[0] for path, text in texts.items() if (found := named.search(text))} == {}


def test_the_engine_holds_no_recordings_or_samples():
    data = {path.name for path in files_in(PACKAGE) if path.suffix in (".json", ".npz", ".toml", ".txt", ".js", ".md")}
    jupyterlab = {"overrides.json", "kernel-course.json", "package.json", "remoteEntry.js"}
    assert data == {*jupyterlab, "debugger.js", "quiz.js", "search.js", "h100.json"}  # the last has the card's rates


def test_each_notebook_has_a_lesson_that_holds_its_exercises():
    assert [lesson.notebook for lesson in all_lessons()] == [*map(notebook_name, COURSE.notebooks("source"))]
    for lesson in all_lessons():
        listed = lesson.module("exercises").EXERCISES
        assert {exercise.notebook for exercise in listed} == {lesson.notebook}
        assert {path.stem for path in lesson.folders[0].glob("recorded/*.json")} == {each.id for each in listed}


def test_a_lessons_rungs_are_its_solutions():
    for lesson in all_lessons():
        for name, listed in lesson.manifest.rungs.items():
            assert list(rungs(COURSE, name)) == [name, *(rung for rung in listed if rung != name)]


def test_a_lesson_imports_only_the_documented_api_and_common():
    section = (COURSE.root / "docs/authoring.md").read_text().partition("## What a lesson may import")[2]
    allowed = tuple(f"{name}." for name in re.findall(r"`(autograder\.[\w.]+)`", section.partition("\n## ")[0]))
    for path in LESSON_FILES:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert getattr(node, "level", 0) <= 1, path
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for name in (f"{prefix}{alias.name}." for alias in node.names):
                    is_ours = name.startswith(("autograder.", "course."))
                    assert not is_ours or name.startswith((*allowed, "course.common.")), (path, name)


@pytest.mark.parametrize("path", COURSE.notebooks("source"), ids=lambda path: path.stem)
def test_a_notebook_reaches_its_lesson_through_the_facade(path):
    modules = {node.module for node in nodes(path) if isinstance(node, ast.ImportFrom)}
    ours = {name.removeprefix("autograder.") for name in modules if name.startswith(("autograder.", "course"))}
    assert ours <= FOR_NOTEBOOKS
    assert set(re.findall(r'lesson\(\\"(\w+)', path.read_text())) <= {path.stem}
    resolve_names(path)


def test_finding_an_exercise_imports_only_its_lesson(tmp_path):
    code = "import sys, autograder.exercises as e; e.find_exercise('gemv_tiled'); print(*sys.modules)"
    assert set(re.findall(r"course\.week\d\.(\w+)", python(code, tmp_path))) == {"day09_tiled_gemv"}


def test_another_process_can_unpickle_an_instructors_baseline(tmp_path):
    text = "from autograder.timing import Library\ndef f(): return 'mine'\nBASELINE = Library('mine', f)"
    write(tmp_path, {"course/week1/mine/exercises.py": text})
    baseline = import_file(tmp_path / "course", tmp_path / "course/week1/mine/exercises.py").BASELINE
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).function())"
    assert python(code, "/", input=pickle.dumps(baseline)) == "mine\n"


def test_the_first_weeks_checker_holds_nothing_of_later_weeks():
    names = needed_files(COURSE, ["week1"])
    assert [name for name in names if re.search(r"week[2-9]|samples/|quizzes/|softmax-viz", name)] == []
    common = {Path(name).stem for name in names if re.fullmatch(r"course/common/\w+\.py", name)}
    assert common == {"dot_product", "gemm", "gemv", "nvfp4", "transpose"}


def test_a_sample_is_handed_out_with_its_notices():
    samples = {Path(name).name for name in needed_files(COURSE, ["week2"]) if "samples/" in name}
    assert {"gpt2.npz", "NOTICES.md"} <= samples and "kv_smollm2.npz" not in samples


@pytest.mark.parametrize("week", COURSE.weeks("release"))
@pytest.mark.slow
def test_a_weeks_checker_has_all_that_its_notebooks_name(week, tmp_path):
    (tmp_path / "autograder").mkdir()
    for path in PACKAGE.iterdir():
        (tmp_path / "autograder" / path.name).symlink_to(path)
    for name, path in needed_files(COURSE, [week]).items():
        (tmp_path / "autograder/course_files" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "autograder/course_files" / name).symlink_to(path)
    code = f"""import pathlib, notebook_names, autograder.exercises as exercises
for path in pathlib.Path({str(COURSE.root / "release" / week)!r}).glob("*.ipynb"):
    notebook_names.resolve_names(path)
print(max(each.week for each in exercises.all_exercises().values()))"""
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{Path(__file__).parents[1]}"}
    assert f"week{python(code, tmp_path, env=environment)}" == f"{week}\n"


QUESTION = (
    '\ufeff[[extra]]\nask = "Why?"\nchoices = [{ text = "a", why = "b", right = true }, { text = "c", why = "d" }]'
)


def test_an_instructors_folder_adds_to_the_shipped_lesson_of_its_name(tmp_path, monkeypatch):
    folder = "course/week1/day03_vector_add"
    write(tmp_path, {f"{folder}/quiz.toml": QUESTION, f"{folder}/lesson.toml": 'time = "a day"'})
    monkeypatch.chdir(tmp_path)
    assert find_quiz("day03/extra")[0].ask == "Why?" and find_quiz("day03/fusion")
    assert (find_lesson("day03").manifest.time, find_lesson("day03").manifest.chapter) == ("a day", 3)
    assert find_exercise("vector_add").notebook == "week1/day03_vector_add"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"lesson.toml": "title = Mine"}, "lesson.toml is not valid TOML"),
        ({"lesson.toml": 'title = "Mine"\nchapters = 3'}, "lesson.toml: chapters: there is no such key"),
        ({"quiz.toml": QUESTION}, "mine has no lesson.toml"),
        ({"lesson.toml": 'title = "Mine"', "quiz.toml": QUESTION.replace("true", "false")}, "quiz.toml.*exactly one"),
        ({"lesson.toml": 'title = "Mine"', "quiz.toml": QUESTION.replace("extra", "other")}, "There are: mine/other"),
    ],
)
def test_a_mistake_in_a_lesson_is_named(files, words, tmp_path, monkeypatch):
    write(tmp_path, {f"course/week1/mine/{name}": text for name, text in files.items()})
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CourseError, match=words):
        find_quiz("mine/extra")


def test_a_folder_with_only_caches_is_no_lesson(tmp_path, monkeypatch):
    write(tmp_path, {"course/week1/removed/__pycache__/exercises.pyc": ""})
    monkeypatch.chdir(tmp_path)
    assert [lesson.notebook for lesson in all_lessons()] == [*map(notebook_name, COURSE.notebooks("source"))]


def test_timings_from_another_card_are_not_mixed_with_the_courses(tmp_path, monkeypatch):
    write(tmp_path, {})
    monkeypatch.chdir(tmp_path)
    shipped = results.recorded_bench()
    other = {"measured_on": shipped.measured_on.model_copy(update={"card": "other"})}
    mine = shipped.model_copy(update=other | {"exercises": {"mine": shipped.exercises["vector_add"]}})
    results.save(mine, results.bench_path("week1/day03_vector_add"))
    assert (results.recorded_bench(), results.recorded_bench("mine")) == (shipped, mine)
