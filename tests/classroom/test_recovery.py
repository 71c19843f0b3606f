"""Damaged submissions, as one batch through real nbgrader."""

import codecs
import copy
import json

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell
from small_course import (
    CUDA,
    LAB,
    LAUNCHER,
    PYTHON,
    SUMMARY,
    TEST,
    WRITTEN,
    SmallCourse,
    as_bytes,
    cell_of,
    needs_bubblewrap,
)

from autograder.answer import lines_of
from autograder.classroom.cells import answer_cells, answers_in, grade_id, is_answer
from autograder.classroom.recovery import MAX_FILES, recover
from autograder.exercises import find_exercise
from autograder.notebook_file import MAX_CELLS, MAX_NOTEBOOK_BYTES, MAX_TEXT_CHARACTERS

pytestmark = pytest.mark.slow

FILE = f"{LAB}.ipynb"
ANSWERS = (CUDA, LAUNCHER, PYTHON, WRITTEN)
WRONG = "%%answer roofline\ndef roofline(flops, nbytes, peak, bandwidth):\n    return {}"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return SmallCourse(tmp_path_factory.mktemp("recovery"))


def below(notebook, name, cell):
    notebook.cells.insert(notebook.cells.index(cell_of(notebook, name)) + 1, cell)


def twin(notebook, name, source):
    """What JupyterLab's paste and Split Cell make: the same metadata under a new id."""
    return nbformat.from_dict(copy.deepcopy(cell_of(notebook, name)) | {"id": f"{name}-2", "source": source})


def plain(name, source):
    return (new_markdown_cell if name == WRITTEN else new_code_cell)(source)


def split(notebook, name, line, keep_metadata):
    lines = cell_of(notebook, name).source.split("\n")
    tail = "\n".join(lines[line:])
    cell_of(notebook, name).source = "\n".join(lines[:line])
    below(notebook, name, twin(notebook, name, tail) if keep_metadata else plain(name, tail))


def duplicated(notebook):
    for name in (*ANSWERS, TEST):
        below(notebook, name, twin(notebook, name, cell_of(notebook, name).source))


def split_in_jupyterlab(notebook, keep_metadata=True):
    for name, line in ((CUDA, 4), (LAUNCHER, 2), (PYTHON, 5), (WRITTEN, 1), (TEST, 0)):
        split(notebook, name, line, keep_metadata)


def split_without_metadata(notebook):
    split_in_jupyterlab(notebook, keep_metadata=False)


def all_but_answers_deleted_and_reordered(notebook):
    notebook.cells = [cell for cell in reversed(notebook.cells) if is_answer(cell)]


def deleted_and_retyped(notebook):
    notebook.cells = [plain(cell.id, cell.source) if is_answer(cell) else cell for cell in notebook.cells]


def cell_types_changed(notebook):
    for name, kind in zip(ANSWERS, ("raw", "markdown", "markdown", "code"), strict=True):
        cell_of(notebook, name).cell_type = kind


def stripped(notebook):
    notebook.metadata, notebook.nbformat_minor = {}, 4
    for cell in notebook.cells:
        cell.metadata = {}
        del cell["id"]


def magics_removed(notebook):
    for name in (CUDA, LAUNCHER, PYTHON):
        cell_of(notebook, name).source = cell_of(notebook, name).source.partition("\n")[2]


def magics_removed_and_stripped(notebook):
    magics_removed(notebook)
    stripped(notebook)


def magics_mistyped(notebook):
    for name, line in ((CUDA, "%%cuda vectoradd"), (LAUNCHER, "# %%launcher vector_add"), (PYTHON, "%%time")):
        cell_of(notebook, name).source = line + "\n" + cell_of(notebook, name).source.partition("\n")[2]


def scratch_cells(notebook):
    below(notebook, CUDA, twin(notebook, CUDA, "%%cuda trial\n__global__ void add_kernel() {}"))
    below(notebook, LAUNCHER, new_code_cell("vector_add(a, b, out)"))
    below(notebook, PYTHON, twin(notebook, PYTHON, "print(roofline(1, 2, 3, undefined))"))


def saved_by_colab(notebook):
    notebook.metadata = {"colab": {"provenance": []}, "kernelspec": {"name": "other"}, "widgets": {"no": "state"}}
    notebook.nbformat_minor = 0
    for cell in notebook.cells:
        cell.metadata = {"id": cell.pop("id"), "colab": {"base_uri": ""}}
        cell.source = cell.source.splitlines(keepends=True)


def saved_by_vs_code(notebook):
    notebook.metadata.kernelspec.name = ".venv"
    for cell in notebook.cells:
        cell.metadata.vscode = {"languageId": "cuda-cpp"}
        cell.source = cell.source.replace("\n", "\r\n")
        cell.outputs = [{"output_type": "error", "ename": "", "evalue": "", "traceback": None}]


def broken_metadata(notebook):
    for name, value in zip(ANSWERS, ({"schema_version": 99}, {"schema_version": 1}, "text", None), strict=True):
        cell_of(notebook, name).metadata.nbgrader = value


def two_answers(notebook):
    below(notebook, PYTHON, twin(notebook, PYTHON, cell_of(notebook, PYTHON).source))
    cell_of(notebook, PYTHON).source = WRONG


def answer_deleted(notebook):
    notebook.cells.remove(cell_of(notebook, PYTHON))


def wrong(notebook):
    cell_of(notebook, PYTHON).source = WRONG


def texts(notebook):
    return {grade_id(cell): lines_of(cell.source) for cell in notebook.cells if is_answer(cell)}


@needs_bubblewrap
def test_damaged_work_is_recovered_or_named_and_never_stops_the_batch(small):
    def damaged(damage):
        notebook = small.solved()
        damage(notebook)
        return notebook

    def alone(damage, *expected):
        return {damage.__name__: ({FILE: damaged(damage)}, *expected)}

    solved, blank, cut_off = small.solved(), small.blank(), as_bytes(small.solved())[:2000]
    whole = {
        **alone(duplicated, "recovered", "one of 2 cells"),
        **alone(split_in_jupyterlab, "recovered", "joined from 2 cells"),
        **alone(split_without_metadata, "recovered", "joined from 2 cells"),
        **alone(all_but_answers_deleted_and_reordered, "graded", ""),
        **alone(deleted_and_retyped, "recovered", "lacks its id"),
        **alone(cell_types_changed, "graded", ""),
        **alone(stripped, "recovered", "lacks its id"),
        **alone(magics_removed, "recovered", "should be %%cuda vector_add"),
        **alone(magics_removed_and_stripped, "recovered", "should be %%answer roofline"),
        **alone(magics_mistyped, "recovered", "should be %%launcher vector_add"),
        **alone(scratch_cells, "recovered", "one of 2 cells"),
        **alone(saved_by_colab, "graded", ""),
        **alone(saved_by_vs_code, "graded", ""),
        **alone(broken_metadata, "graded", ""),
        "bom": ({FILE: codecs.BOM_UTF8 + as_bytes(solved)}, "graded", ""),
        "renamed": ({"Résumé [final].ipynb": solved, f"._{FILE}": b"\0"}, "recovered", "from Résumé [final].ipynb"),
        "edited_copy": ({FILE: blank, "lab (1).ipynb": solved}, "recovered", "from lab (1).ipynb"),
        "nested": ({FILE: blank, f"work/{FILE}.json": solved}, "recovered", "from work/lab.ipynb.json"),
    }
    doubtful = {
        **alone(two_answers, "ambiguous", "2 cells hold different answers"),
        "two_files": ({FILE: solved, "old.ipynb": damaged(wrong)}, "ambiguous", "old.ipynb has other answers"),
    }
    lost = {
        **alone(answer_deleted, "incomplete", "roofline-python: no cell"),
        "other_notebook": ({"homework.ipynb": nbformat.v4.new_notebook()}, "missing", "No submitted file"),
    }
    refused = {
        "cut_off": ({FILE: cut_off}, "unreadable", "lab.ipynb is not a whole notebook"),
        "copy_cut_off": ({FILE: blank, "mine.ipynb": cut_off}, "unreadable", "mine.ipynb is not a whole notebook"),
        "oversized": ({FILE: as_bytes(solved) + b" " * MAX_NOTEBOOK_BYTES}, "too_large", "limit of 20 MiB"),
    }
    everyone = whole | doubtful | lost | refused
    for student, (files, _, _) in everyone.items():
        small.submit(student, files)

    small.run("autograde")

    statuses = {student: small.status(student) for student in everyone}
    assert {name: status.state for name, status in statuses.items()} == {name: row[1] for name, row in everyone.items()}
    assert [name for name, row in everyone.items() if row[2] not in " ".join(statuses[name].notes)] == []
    points = find_exercise("roofline").marks
    assert small.grades() == (
        dict.fromkeys(whole, (points, False))
        | dict.fromkeys(doubtful, (points, True))
        | dict.fromkeys(lost, (0, False))
        | dict.fromkeys(refused, (None, True))
    )
    assert {student: texts(small.autograded(student)) for student in whole} == dict.fromkeys(whole, texts(solved))
    assert texts(solved)[WRITTEN] == lines_of(SUMMARY)
    assert {small.grades(WRITTEN)[student] for student in whole | refused} == {(None, True)}

    small.run("generate_feedback", "--student=cut_off")
    assert "is not a whole notebook" in small.feedback("cut_off") and "not attempted" not in small.feedback("cut_off")


@pytest.mark.parametrize(
    ("content", "state", "words"),
    [
        (b"", "unreadable", "not a whole notebook"),
        (b"<html>a page, saved by mistake</html>", "unreadable", "not a whole notebook"),
        (b'{"cells": [{"source": 3}]}', "unreadable", "cells: 0: source"),
        (b'{"cells": [{"source": "\\ud800"}]}', "unreadable", "not a whole notebook"),
        (b'{"cells": ' + b"[" * 100_000, "unreadable", "recursion limit"),
        ('{"cells": []}'.encode("utf-16"), "unreadable", "not UTF-8"),
        (json.dumps({"cells": [{}] * (MAX_CELLS + 1)}).encode(), "too_large", "2,000 cells"),
        (json.dumps({"cells": [{"source": "x" * (MAX_TEXT_CHARACTERS + 1)}]}).encode(), "too_large", "characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_notebook_is_refused_with_the_cause(small, tmp_path, content, state, words):
    (tmp_path / FILE).write_bytes(content)
    status = recover(tmp_path, {LAB: small.blank()})[LAB].status
    assert status.state == state and words in status.notes[0]


def test_too_many_files_are_refused_unread(small, tmp_path):
    for number in range(MAX_FILES + 1):
        (tmp_path / f"{number}.ipynb").touch()
    assert recover(tmp_path, {LAB: small.blank()})[LAB].status.state == "too_large"


@pytest.mark.parametrize("damage", [lambda notebook: None, stripped], ids=["clean", "stripped"])
def test_every_notebook_of_the_course_is_told_from_the_others_by_its_content(course, tmp_path, damage):
    released = {path.stem: nbformat.read(path, 4) for path in course.notebooks("release")}
    expected = {}
    for number, (name, blank) in enumerate(released.items()):
        notebook = copy.deepcopy(blank)
        for exercise_id in answers_in(blank):
            for slot, text in answer_cells(find_exercise(exercise_id), course.solution(exercise_id)).items():
                cell_of(notebook, slot).source = text
        expected[name] = (texts(notebook), f"{number}.ipynb", "recovered")
        damage(notebook)
        (tmp_path / f"{number}.ipynb").write_bytes(as_bytes(notebook))
    found = recover(tmp_path, released).items()
    assert {name: (texts(each.notebook), each.status.file, each.status.state) for name, each in found} == expected


def test_an_answer_split_at_any_line_is_joined_again(small, tmp_path):
    solved = small.solved()
    for name in (CUDA, LAUNCHER, PYTHON):
        for line in range(1, cell_of(solved, name).source.count("\n") + 1):
            notebook = copy.deepcopy(solved)
            split(notebook, name, line, keep_metadata=True)
            (tmp_path / FILE).write_bytes(as_bytes(notebook))
            assert texts(recover(tmp_path, {LAB: small.blank()})[LAB].notebook) == texts(solved), (name, line)
