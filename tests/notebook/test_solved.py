"""A cell that waits for an answer checks it only if it must, and then says so."""

from ipython_editor import CHECK, RIGHT, WRONG

from autograder.notebook.workspace import workspace

SOLVED = "print(solved('roofline'))"


def test_an_answer_that_has_just_passed_is_not_checked_again(editor):
    editor.run(RIGHT)
    editor.run(CHECK)
    verdict = workspace().verdicts["roofline"]
    editor.run(RIGHT)
    assert editor.run(SOLVED).strip() == "True"
    assert workspace().verdicts["roofline"] is verdict


def test_a_changed_answer_is_checked_aloud(editor):
    editor.run(WRONG)
    editor.run(CHECK)
    editor.run(RIGHT)
    assert editor.run(SOLVED).split("\n")[:2] == [
        "Checking `roofline` first, since this answer has not been checked yet.",
        "True",
    ]
