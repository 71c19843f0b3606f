"""No score leaves until it is final, and what leaves harms nothing that the LMS holds."""

import re
import zipfile
from datetime import UTC, datetime, timedelta

import pytest
from class_files import CANVAS_ROSTER, GRADE, NOTEBOOK, WRITTEN, graded_fixture, room_fixture  # noqa: F401
from dateutil.parser import parse
from stock_nbgrader import nbgrader

from autograder.classroom.records.store import Imports, Receipt


def canvas_rows(room, *options, exit_code=0):
    room.run("export", "week1", "--lms", "canvas", *options, exit_code=exit_code)
    return {row["SIS Login ID"]: [*row.values()][-1] for row in room.table("week1-canvas.csv")[1:]}


def test_an_export_names_the_unmarked_and_leaves_out_their_rows(graded):
    assert "complete: unmarked" in graded.run("export", "week1", exit_code=1)
    assert canvas_rows(graded, exit_code=1) == {"wrong_roofline": "3", "no_submission": "0"}


def test_feedback_is_packed_only_for_final_scores(graded):
    assert "complete: unmarked" in graded.run("feedback", "week1", exit_code=1)
    assert [name[:13] for name in zipfile.ZipFile("week1-feedback.zip").namelist()] == ["rooflinewrong"]


def test_stock_feedback_shows_a_total_only_once_it_is_final(graded):
    page = graded.root / f"feedback/complete/week1/{NOTEBOOK}.html"
    nbgrader(graded.root, "generate_feedback", "week1", "--student=complete")
    assert re.findall(r"\(Score: (\S+) /", page.read_text()) == ["pending", "3.0", "3.0", "pending"]
    graded.mark("complete", WRITTEN, 4)
    nbgrader(graded.root, "generate_feedback", "week1", "--student=complete")
    assert "Score: 10.0 / 10.0" in page.read_text()


def test_a_changed_exercise_holds_every_score_until_the_regrade(graded):
    (graded.root / "exercises/week1").mkdir(parents=True)
    graded.file("exercises/week1/thresholds.py", "EXERCISES = []\n")
    assert graded.exported()["wrong_roofline"] == ("", "regrade")


def test_work_that_was_mended_after_grading_has_no_score_until_the_regrade(graded):
    graded.submit("wrong_roofline", graded.work())
    assert graded.exported()["wrong_roofline"] == ("", "ungraded")


def test_a_mark_over_what_the_cell_is_worth_is_not_final(graded):
    graded.mark("complete", WRITTEN, 5)
    assert graded.exported()["complete"] == ("", "unmarked")


@pytest.mark.parametrize("due", [(), ("2026-01-05 12:00 UTC",)])
def test_a_week_with_no_import_has_no_scores(room, due):
    room.run("roster", room.file("roster.csv", CANVAS_ROSTER))
    room.run("due", "week1", *due)
    assert set(room.exported().values()) == {("", "not imported")}


def test_work_is_not_missing_until_an_import_after_the_deadline(graded):
    Imports(last=datetime(2026, 1, 4, tzinfo=UTC)).save(graded.root, "week1")
    graded.run("due", "week1", "2026-01-05 12:00 UTC")
    assert graded.exported()["no_submission"] == ("", "not imported")
    graded.run("import", "week1", "download.zip")
    assert graded.exported()["no_submission"] == ("0", "missing")


def test_work_with_no_time_needs_attention_under_a_penalty_until_it_is_accepted(graded):
    Receipt().save(graded.root, "week1", "wrong_roofline")  # as if it was put in submitted/ by hand
    graded.run("due", "week1", "2026-01-05 12:00 UTC", "--penalty", "10")
    assert graded.exported()["wrong_roofline"] == ("", "attention")
    graded.run("accept", "week1", "Wrong_Roofline")
    assert graded.exported()["wrong_roofline"] == ("3", "graded")


def test_an_upload_with_none_of_the_notebooks_needs_attention(graded):
    graded.run("import", "week1", graded.zip({"a_103_9003_other.ipynb": '{"cells": [{"source": "print(1)"}]}'}))
    assert "none of the notebooks" in graded.run(*GRADE, exit_code=1)
    assert graded.exported()["no_submission"] == ("", "attention")


def test_a_notebook_in_a_subfolder_is_graded(graded):
    (graded.root / "submitted/no_submission/week1/work").mkdir(parents=True)
    graded.file("submitted/no_submission/week1/work/a.ipynb", graded.work())
    graded.run(*GRADE)
    assert graded.exported()["no_submission"] == ("6", "graded")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("submissionno_999_5_a.ipynb", ("", "attention")),
        ("someoneelse_999_5_a.ipynb", ("0", "missing")),  # Canvas's id shows that it is not theirs
        ("mistyped/a.ipynb", ("", "attention")),
        ("No Submision_7_assignsubmission_file_/a.ipynb", ("", "attention")),
        ("index.html", ("0", "missing")),
    ],
)
def test_work_is_not_missing_while_an_unmatched_upload_may_be_theirs(graded, name, expected):
    graded.run("import", "week1", graded.zip({name: "a"}, "more.zip"), exit_code=1)
    assert graded.exported()["no_submission"] == expected
    assert graded.exported()["wrong_roofline"] == ("3", "graded")


def test_a_student_enrolled_after_their_upload_waits_for_the_next_import(graded):
    download = graded.zip({"a_104_5_a.ipynb": "a"})
    graded.run("import", "week1", download, exit_code=1)
    graded.run("roster", graded.file("more.csv", "id,lms_user_id\nenrolled_late,104\n"))
    assert graded.exported()["enrolled_late"] == ("", "attention")
    graded.run("import", "week1", download)
    assert Imports.load(graded.root, "week1").unmatched == []


def test_a_folder_that_is_not_on_the_roster_holds_missing_work_until_that_is_accepted(graded):
    graded.submit("unix_login", graded.work())
    assert graded.exported()["no_submission"] == ("", "attention")
    graded.run("accept", "week1", "no_submission")
    assert graded.exported()["no_submission"] == ("0", "missing")


def with_grade(room, grade, heading="Week 1 (501)"):
    room.mark("complete", WRITTEN, 4)
    roster = CANVAS_ROSTER.replace("no_submission,Kernels,", f"no_submission,Kernels,{grade}")
    room.run("roster", room.file("roster.csv", roster.replace("Week 1 (501)", heading)))


def test_an_excusal_is_kept_until_a_roster_lifts_it(graded):
    with_grade(graded, "EX")
    assert canvas_rows(graded)["no_submission"] == "EX"
    with_grade(graded, "")
    assert canvas_rows(graded)["no_submission"] == "0"


def test_an_excusal_under_another_title_needs_the_column(graded):
    with_grade(graded, "EX", "First lab (501)")
    assert "no_submission" not in canvas_rows(graded, exit_code=1)
    assert canvas_rows(graded, "--column", "First lab")["no_submission"] == "EX"
    assert canvas_rows(graded, "--column", "Second lab (502)")["no_submission"] == "0"


def test_an_excusal_from_another_week_holds_nobody_back(graded):
    with_grade(graded, "EX", "Week 2: tiles (502)")
    assert canvas_rows(graded)["no_submission"] == "0"


def test_missing_work_keeps_a_grade_that_was_entered_in_canvas(graded):
    with_grade(graded, "7.00")
    assert "no_submission" not in canvas_rows(graded)


@pytest.fixture
def moodle(graded):
    graded.mark("complete", WRITTEN, 4)
    for number, student in enumerate(graded.exported()):
        Receipt.load(graded.root, "week1", student).changed(lms="moodle", lms_id=str(number)).save(
            graded.root, "week1", student
        )
    return graded


def test_moodle_takes_scores_after_feedback_but_no_zero_over_a_later_grade(moodle):
    moodle.run("export", "week1", "--lms", "moodle")
    dates = {row["Status"]: parse(row["Last modified (grade)"]) for row in moodle.table("week1-moodle.csv")}
    assert dates["graded"] > datetime.now(UTC) + timedelta(weeks=1)
    assert dates["missing"] <= Imports.load(moodle.root, "week1").last


def test_another_maximum_grade_in_moodle_fails_the_export(moodle):
    sheet = moodle.file("w.csv", "Identifier,Username,Maximum Grade,submitted\nParticipant 0,complete,100.00,-\n")
    moodle.run(
        "import",
        "week1",
        moodle.zip({"complete/a.ipynb": moodle.work(written="Half a FLOP a byte.")}),
        "--times",
        sheet,
    )
    assert "maximum grade is 100. Set it to 10" in moodle.run("export", "week1", "--lms", "moodle", exit_code=1)
