"""A self-learner's working copy: status, the hidden tests, solutions and updates."""

import json
import shutil
from datetime import datetime
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output
from proof_files import COURSE, attempts
from typer.testing import CliRunner

from autograder.answer import Answer
from autograder.classroom.cells import answer_cells
from autograder.cli import app
from autograder.course import Course, CourseError
from autograder.exercises import all_exercises, find_exercise
from autograder.progress import log, working_copy
from autograder.progress.shipped import record_release
from autograder.progress.standing import next_steps, standings

DAY = Path("week1/day04_dot_product.ipynb")
# Lines as the first release wrote them. Every later one must read them.
FIRST_RELEASE = (
    '\n{"version":1,"exercise":"vector_add","when":"2026-12-26T07:00:00Z","passed":true,"hidden":false,"answer":"a",'
    '"device":"NVIDIA H100","speed_share":1.0,"speed":0.97}'
    '\n{"version":1,"exercise":"roofline","when":"2026-12-26T07:01:00Z","passed":false,"hidden":true,"answer":"b",'
    '"device":"the simulator","speed_share":null,"speed":null}'
)


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def history(*checks, exercise="vector_add"):
    base = {"exercise": exercise, "when": datetime.now().astimezone(), "device": "a card", "answer": "a"}
    return [log.Entry(**base | {"passed": True} | check) for check in checks]


def standing(*checks):
    return next(each for each in standings(history(*checks)) if each.exercise.id == "vector_add")


def edit(path, change):
    notebook = nbformat.read(path, 4)
    change(notebook.cells, {cell.id: cell for cell in notebook.cells})
    nbformat.write(notebook, path)


@pytest.fixture
def small(tmp_path, monkeypatch):
    """A course of one notebook, with a working copy."""
    for stage in ("source", "release"):
        (tmp_path / stage / DAY).parent.mkdir(parents=True)
        shutil.copy(COURSE.root / stage / DAY, tmp_path / stage / DAY)
    (tmp_path / "kernels_solution").symlink_to(COURSE.solutions)
    record_release(Course(tmp_path))  # or it is taken to be from 0.1.0, and `update` adds the later weeks
    monkeypatch.chdir(tmp_path)
    working_copy.copy_missing(Course(tmp_path), tmp_path / "work")
    return tmp_path


@pytest.mark.parametrize(
    ("checks", "state"),
    [
        ([], "not tried"),
        ([{}, {"passed": False, "answer": "b"}], "failing"),
        ([{"passed": False, "hidden": True}, {}], "fails hidden tests"),
        ([{"passed": False, "hidden": True}, {"answer": "b"}], "passed"),
        ([{"hidden": True}, {}], "passed hidden tests"),
    ],
)
def test_the_state_is_that_of_the_latest_answer(checks, state):
    assert standing(*checks).state == state


def test_the_best_speed_is_that_of_an_answer_not_found_wrong():
    fast, slow = {"speed": 2.0, "speed_share": 1.0, "answer": "b"}, {"speed": 0.5, "speed_share": 0.25}
    assert standing(fast, slow).best.speed == 2.0
    assert standing(slow, fast, {"answer": "b", "passed": False, "hidden": True}).best_speed.startswith("0.50 x")


def test_an_answer_mended_by_indentation_alone_is_a_new_answer():
    wrong, right = (Answer(python=f"for x in xs:\n    s += x\n{indent}return s") for indent in ("    ", ""))
    failed = {"answer": wrong.digest(), "passed": False, "hidden": True}
    assert standing(failed, {"answer": right.digest()}).state == "passed"
    assert Answer(python=f"\n{right.python}  \n").digest() == right.digest()


def test_a_finished_week_leads_to_its_hidden_tests_and_the_next_week():
    done = [entry for name, each in all_exercises().items() if each.week == 1 for entry in history({}, exercise=name)]
    write, speed, grade = next_steps(standings(done))
    assert "gemv_coalesced" in write and "check_speed on vector_add" in speed and grade.endswith("grade week1")


def test_status_keeps_to_the_notebooks_that_a_class_has_been_given(small):
    shutil.rmtree(small / "source")
    given = [name for name, each in all_exercises().items() if each.notebook == f"week1/{DAY.stem}"]
    for name in given:
        log.append(small / "work/week1", *history({"speed_share": 1.0}, exercise=name))
    status = json.loads(run("status", "--json").stdout)
    assert [row["id"] for row in status["exercises"]] == given
    assert status["next"] == ["You have passed every visible check. Hand in your notebooks for the hidden tests."]
    assert "Week 2" not in run("status", "--all").stdout


def test_status_keeps_an_exercise_that_was_tried_and_is_no_longer_released(small):
    log.append(small / "work/week1", *history({}))
    listed = {row["id"] for row in json.loads(run("status", "--json").stdout)["exercises"]}
    assert {"vector_add", "dot_atomic"} <= listed and "vector_add_triton" not in listed


def test_status_names_its_folder_and_gives_the_marks(tmp_path):
    log.append(tmp_path, *history({"speed_share": 0.75}))
    shown = run("status", "--folder", tmp_path).stdout
    assert f"Your progress in {tmp_path}:" in shown and "5.5 of 6" in shown


def test_status_reads_the_first_releases_log_past_a_cut_off_line(tmp_path):
    (tmp_path / "week1").mkdir()
    (tmp_path / "week1" / log.LOG_NAME).write_text(FIRST_RELEASE + '\n{"version":1,"exerc')
    log.append(tmp_path / "week1", *history({}, exercise="gemv_python"))
    result = run("status", "--folder", tmp_path, "--json")
    rows = {row["id"]: row for row in json.loads(result.stdout)["exercises"]}
    assert rows["vector_add"]["best"]["speed"] == 0.97 and rows["gemv_python"]["passed"]
    assert "line 4 of" in result.stderr
    assert "Mend roofline" in run("status", "--folder", tmp_path).stdout


@pytest.mark.slow
def test_grade_runs_the_hidden_tests_and_status_shows_them(small):
    wrong = attempts("wrong", "dot_grid_stride")[0].answer
    texts = answer_cells(find_exercise("dot_atomic"), COURSE.solution("dot_atomic"))
    texts |= answer_cells(find_exercise("dot_grid_stride"), wrong)
    edit(small / "work" / DAY, lambda _, cells: [cells[name].update(source=text) for name, text in texts.items()])
    result, marks = run("grade", "1"), find_exercise("dot_atomic").marks
    assert result.exit_code == 1 and f"dot_atomic-correct: {marks} of {marks}" in result.stdout
    assert "dot_grid_stride-correct: 0 of" in result.stdout and f"week1: {marks} of" in result.stdout
    states = {row["id"]: row["state"] for row in json.loads(run("status", "--json").stdout)["exercises"]}
    assert (states["dot_atomic"], states["dot_grid_stride"]) == ("passed hidden tests", "fails hidden tests")
    with pytest.raises(CourseError, match="The weeks are week1"):
        run("grade", "week9")


def test_grade_gives_an_untouched_answer_one_line_and_no_record(small):
    lines = run("grade", "Week 1/", "--folder", small / "work/week1").stdout.splitlines()
    assert [line.endswith(", not attempted") for line in lines] == [False, True, True, True, False]
    assert log.read(small / "work") == ([], [])


def test_an_update_keeps_all_that_the_learner_wrote(small):
    def work(cells, by_id):
        by_id["dot_atomic-cuda"].source = "my answer"
        by_id["atomics"].source = "my notes on atomics"
        by_id["queue"].source = "my notes on the queue"
        by_id["stride"].source = "my notes on strides"
        cells.insert(0, new_code_cell("my experiment"))

    def release(cells, by_id):
        by_id["dot_atomic-cuda"].source = "a new stub"
        by_id["lost"].source, by_id["queue"].source = "new prose", "a new queue"
        cells[:] = [cell for cell in cells if cell.id not in ("stride", "trade")]
        cells.append(new_markdown_cell("a new ending"))

    own = small / "work" / DAY
    edit(own, work)
    log.append(own.parent, *history({}))
    assert "up to date" in run("update").stdout
    before = own.read_bytes()
    edit(small / "release" / DAY, release)
    assert "Updated" in run("update").stdout
    notebook = nbformat.read(own, 4)
    nbformat.validate(notebook)
    texts = [cell.source for cell in notebook.cells if cell.source.startswith(("my ", "new ", "a new "))]
    assert texts == [
        *("my experiment", "new prose", "my notes on atomics", "my answer", "a new queue", "my notes on the queue"),
        *("my notes on strides", "a new ending"),
    ]
    assert "trade" not in [cell.id for cell in notebook.cells]
    assert [path.read_bytes() for path in small.glob(f"work/backups/*/{DAY}")] == [before]
    assert len(log.read(small / "work")[0]) == 1 and "up to date" in run("update").stdout


@pytest.mark.parametrize("saved", ["with a BOM", "by Colab", "with new ids", "with no ids", "without its original"])
def test_an_update_finds_the_answer_in_a_notebook_saved(small, saved):
    own = small / "work" / DAY
    notebook = json.loads(own.read_text())
    for cell in notebook["cells"]:
        cell["source"] = "my answer" if cell["id"] == "dot_atomic-cuda" else cell["source"]
        if saved == "by Colab":
            cell["metadata"]["id"], notebook["nbformat_minor"] = cell.pop("id"), 0
        if saved == "with new ids":
            cell["id"] += "-pasted"
        if saved == "with no ids":
            del cell["id"]
    own.write_text(json.dumps(notebook), encoding="utf-8-sig" if saved == "with a BOM" else "utf-8")
    if saved == "without its original":
        shutil.rmtree(small / "work" / working_copy.ORIGINALS)
    edit(small / "release" / DAY, lambda cells, _: cells.append(new_markdown_cell("a new ending")))
    run("update")
    nbformat.validate(nbformat.read(own, 4))
    cells = {cell.id: cell.source for cell in nbformat.read(own, 4).cells}
    assert cells["dot_atomic-cuda"] == "my answer" and len(cells) == len(notebook["cells"]) + 1


@pytest.mark.parametrize(
    "damage",
    [
        {"cell_type": "markdown"},  # which has no outputs
        {"cell_type": "python"},
        {"attachments": None},
        {"outputs": [{"text": "no output type"}]},
        {"outputs": None, "execution_count": "3"},
        {"metadata": {"tags": "one"}},
        {"collapsed": True},
    ],
    ids=str,
)
def test_an_update_writes_a_valid_notebook_from_damaged_cells(small, damage):
    own = small / "work" / DAY
    notebook = json.loads(own.read_text())
    answer = next(cell for cell in notebook["cells"] if cell["id"] == "dot_atomic-cuda")
    answer |= {"source": "my answer"} | damage
    notebook["cells"].append(new_code_cell("my experiment") | damage)
    own.write_text(json.dumps(notebook))
    edit(small / "release" / DAY, lambda cells, _: cells.insert(0, new_markdown_cell("a new opening")))
    assert run("update").exit_code == 0
    nbformat.validate(json.loads(own.read_text()))
    cells = {cell.source: cell for cell in nbformat.read(own, 4).cells}
    assert (cells["my answer"].id, cells["my answer"].cell_type) == ("dot_atomic-cuda", "code")
    assert "my experiment" in cells


def test_an_update_keeps_outputs_and_pictures(small):
    output, picture = new_output("stream", text="42"), {"plot.png": {"image/png": "AAAA"}}

    def work(cells, by_id):
        by_id["dot_atomic-cuda"].update(source="my answer", outputs=[output], execution_count=7)
        cells.append(new_markdown_cell("my picture", attachments=picture))

    edit(small / "work" / DAY, work)
    edit(small / "release" / DAY, lambda cells, _: cells.insert(0, new_markdown_cell("a new opening")))
    run("update")
    cells = {cell.source: cell for cell in nbformat.read(small / "work" / DAY, 4).cells}
    assert (cells["my answer"].outputs, cells["my answer"].execution_count) == ([output], 7)
    assert cells["my picture"].attachments == picture


def test_an_update_leaves_a_broken_notebook_alone(small):
    (small / "work" / DAY).write_text('{"cells": [')
    edit(small / "release" / DAY, lambda cells, _: cells.pop())
    result = run("update")
    assert result.exit_code == 2 and "left as it is" in result.stderr
    assert (small / "work" / DAY).read_text() == '{"cells": ['


@pytest.mark.parametrize("name", all_exercises())
def test_a_solution_comes_with_its_explanation(name):
    explanation = COURSE.solution_path(name).with_suffix(".md").read_text()
    shown = run("solution", name).stdout
    assert len(explanation.split()) >= 40 and f"def {name}(" in shown
    assert "BEGIN SOLUTION" not in shown and "STUB:" not in shown
