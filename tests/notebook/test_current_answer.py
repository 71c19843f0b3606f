"""A check never passes code that is not in the cell, whatever the editor tells the kernel."""

import sys
from types import SimpleNamespace

import pytest
from ipython_editor import BARE, CHECK, OWN, RIGHT, STUB, WRONG


@pytest.mark.parametrize("cell_id", [None, OWN, "vscode-notebook-cell:/mine.ipynb#W1"])
@pytest.mark.parametrize(
    "pasted", [BARE, f"# mine\n{WRONG}", f"%%time\n{BARE}", "def roofline(:", "roofline = lambda *arguments: 0"]
)
def test_an_answer_pasted_over_its_magic_line_is_refused_until_it_is_back(editor, cell_id, pasted):
    editor.run(RIGHT, cell_id)
    editor.run(pasted, cell_id)
    assert editor.run(CHECK).startswith("roofline: not checked")
    editor.run(RIGHT, cell_id)
    assert editor.run(CHECK).startswith("roofline: passed")


@pytest.mark.parametrize("text", ["print(1)", RIGHT.replace("%%answer roofline", "%%answer rooflin")])
@pytest.mark.parametrize("cell_id", [OWN, "another"])
def test_a_cell_that_is_run_with_other_text_no_longer_holds_its_answer(editor, cell_id, text):
    editor.run(RIGHT, cell_id)
    editor.run(text, cell_id)
    assert "`%%answer roofline`" in editor.run(CHECK)


def test_a_deleted_cell_holds_no_answer(editor):
    editor.run(RIGHT, "another")
    assert "not checked" in editor.run(CHECK, "check", deletedCells=["another"])


@pytest.mark.parametrize("call", ["check('vector_add')", "check_speed('vector_add')", "solved('vector_add')"])
def test_a_kernel_pasted_over_its_magic_line_is_refused(editor, call):
    editor.run("%%cuda vector_add\n__global__ void add(float* out) {}")
    editor.run("__global__ void add(float* out) {\n    out[0] = 0;\n}")
    assert "The `%%cuda vector_add` cell has been replaced" in editor.run(call)


@pytest.mark.parametrize("other", ["source = '''\n{}'''", "%%writefile add.cu\n{}", "%%cuda experiment\n{}"])
def test_other_cells_may_hold_a_kernel_of_the_same_name(editor, other):
    kernel = "__global__ void add(float* out) {}"
    editor.run(f"%%cuda vector_add\n{kernel}")
    editor.run(other.format(kernel))
    assert "Run the `%%launcher vector_add` cell first" in editor.run("check('vector_add')")


def test_a_later_answer_may_define_an_earlier_one_as_its_helper(editor):
    editor.run(RIGHT)
    editor.run(f"%%answer later\n{BARE}")
    assert "passed" in editor.run(CHECK)


@pytest.mark.parametrize("variable", ["__session__", "__vsc_ipynb_file__"])
def test_an_edit_that_is_saved_and_not_run_is_refused(editor, variable):
    editor.run(RIGHT)
    editor.save(variable, own=WRONG)
    assert "has changed since it was run" in editor.run(CHECK)


def test_a_file_saved_before_the_last_run_is_not_held_against_it(editor):
    editor.save(own=WRONG)
    editor.run(RIGHT)
    assert "passed" in editor.run(CHECK)


def test_saving_what_was_run_changes_nothing(editor):
    editor.run(RIGHT)
    editor.save(own=RIGHT.replace("\n", "\r\n"))
    assert "passed" in editor.run(CHECK)


def test_a_copy_cannot_pass_for_the_cell_that_is_graded(editor):
    editor.run(WRONG, OWN)
    editor.run(RIGHT, "copy")
    assert "Two cells begin with" in editor.run(CHECK)
    assert "Two cells begin with" in editor.check_with_open(own=WRONG, copy=RIGHT)


@pytest.mark.parametrize(
    ("sources", "words"),
    [
        ({"own": WRONG}, "roofline: wrong"),
        ({"own": BARE}, "must be a code cell that begins with `%%answer roofline`"),
        ({"other": BARE}, "No code cell begins with"),
        ({"own": STUB}, "not attempted"),
        ({"own": RIGHT, "backup": WRONG}, "passed"),
        ({"own": WRONG.replace("roofline", "old", 1), "new": RIGHT}, "passed"),
    ],
)
def test_open_cells_are_checked_as_they_stand(editor, sources, words):
    editor.run(RIGHT, OWN)
    assert words in editor.check_with_open(**sources)


def test_a_copy_is_the_answer_while_the_exercises_own_cell_is_untouched(editor):
    assert "passed" in editor.check_with_open(own=STUB, copy=RIGHT)


def test_cells_that_another_editor_sent_are_not_used(editor):
    editor.check_with_open(own=RIGHT)
    editor.run(WRONG, OWN, session="other")
    assert "roofline: wrong" in editor.run(CHECK, "check", session="other")


@pytest.mark.parametrize(("source", "words"), [(WRONG, "roofline: wrong"), (None, "passed")])
def test_colab_is_asked_for_its_cells(editor, monkeypatch, source, words):
    reply = source and {"ipynb": {"cells": [{"metadata": {"id": OWN}, "source": source.splitlines(keepends=True)}]}}
    messages = SimpleNamespace(MessageError=OSError, blocking_request={"get_ipynb": reply}.get)
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "google.colab._message", messages)
    editor.run(RIGHT)
    assert words in editor.run(CHECK)


@pytest.mark.parametrize("blank_lines", [0, 2])
def test_a_traceback_counts_lines_as_the_cell_does(editor, blank_lines):
    shown = editor.run("\n" * blank_lines + "%%answer f\n\nx = 1\nx / 0")
    assert f"-> {4 + blank_lines} x / 0" in shown
