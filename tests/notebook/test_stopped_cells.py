"""A cell that stops says why in a line or two, and which cell to run."""

from unittest.mock import Mock

import pytest
from ipython_editor import CHECK, RIGHT, WRONG

from autograder import kernels
from autograder.notebook.callables import NotebookHost


def test_an_interrupted_check_shows_one_line(editor, judge, monkeypatch):
    editor.run(RIGHT)
    monkeypatch.setattr(judge, "check", Mock(side_effect=KeyboardInterrupt))
    [line] = editor.run(CHECK).strip().splitlines()
    assert line.startswith("Interrupted.")


def test_an_interrupt_of_the_learners_own_code_shows_where_it_was(editor):
    assert "-> 2 raise KeyboardInterrupt" in editor.run("x = 1\nraise KeyboardInterrupt")


def test_validate_lists_a_report_and_no_traceback(editor, monkeypatch):
    editor.run(WRONG)
    report = editor.run(CHECK)
    monkeypatch.setenv("NBGRADER_EXECUTION", "validate")
    assert editor.run(CHECK).split() == 2 * report.split()  # as the error, and as the cell's output


@pytest.mark.parametrize(
    ("call", "line"),
    [
        ("roofline(1, 1, 1, 1)", "%%answer roofline"),
        ("kernels.twice(1, 1, ())", "%%cuda mine"),
        ("kernels['twice<2>']", "%%cuda mine"),
        ("day03.grid()", "day03 = lesson('day03').figures"),
    ],
)
def test_a_name_lost_in_a_restart_leads_to_its_cell(editor, monkeypatch, call, line):
    monkeypatch.setattr(kernels, "_host", NotebookHost())
    kernel = "%%cuda mine\n__global__ void twice() {}"
    shown = editor.check_with_open(call, own=RIGHT, kernel=kernel, figures="x = 1\nday03 = lesson('day03').figures")
    assert f"the cell that has `{line}`" in shown and "autograder/" not in shown
