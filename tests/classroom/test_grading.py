"""From a Canvas download to exported grades and feedback, through real nbgrader."""

import json
import re
import zipfile
from types import SimpleNamespace

import pytest
from class_files import GRADE, NOTEBOOK, WRITTEN, graded_fixture, room_fixture  # noqa: F401
from stock_nbgrader import nbgrader

from autograder.classroom.overview import page as class_page
from autograder.classroom.overview.summary import Run, Summary
from autograder.classroom.records.folder import Classroom
from autograder.course import Course, CourseError


def test_each_student_has_a_score_and_a_status_and_nobody_is_graded_twice(graded):
    assert graded.exported() == {
        "complete": ("", "unmarked"),
        "wrong_roofline": ("3", "graded"),
        "no_submission": ("0", "missing"),
    }
    assert "Nothing needed grading" in graded.run(*GRADE)
    graded.mark("complete", WRITTEN, 2.5)
    graded.run("export", "week1", "--lms", "canvas", "--column", "Week 1 (501)")
    assert (graded.root / "week1-canvas.csv").read_text().splitlines()[:3] == [
        '"Student","ID","SIS User ID","SIS Login ID","Section","Week 1 (501)"',
        '"Points Possible","","","","","10"',
        '"Answers, Complete","101","","complete","","8.5"',
    ]


def test_penalties_follow_times_extensions_and_later_marks_with_no_regrade(graded):
    graded.run("due", "week1", "2026-10-05 23:59:00 -0500", "--penalty", "10")
    assert graded.exported()["wrong_roofline"] == ("", "attention")  # late, by an unknown time
    times = graded.file("times.csv", "id,submitted\n101,2026-10-06 05:00 UTC\n102,2026-10-07 05:00 UTC\n")
    graded.run("import", "week1", "download.zip", "--times", times)
    graded.mark("complete", WRITTEN, 4)
    columns = ("duedate", "days_late", "raw_score", "score")
    assert graded.exported(*columns)["complete"] == ("2026-10-06 04:59:00 UTC", "1", "10", "9")
    assert graded.exported(*columns)["wrong_roofline"] == ("2026-10-06 04:59:00 UTC", "2", "3", "2.4")
    graded.run("extend", "week1", "Wrong_Roofline", "1 day")
    graded.run("extend", "week1", "no_submission", "2099-01-01 00:00 UTC")
    assert graded.exported(*columns)["wrong_roofline"] == ("2026-10-07 04:59:00 UTC", "1", "3", "2.7")
    assert graded.exported()["no_submission"] == ("", "not due")
    graded.run("extend", "week1", "wrong_roofline", "none")
    assert graded.exported()["wrong_roofline"] == ("2.4", "graded")
    assert "Nothing needed grading" in graded.run(*GRADE)


def test_stock_export_is_quoted_inert_and_tells_missing_work_from_a_failed_regrade(graded):
    graded.run("roster", graded.file("names.csv", 'id,first,last\nno_submission,=1+1,"Comma, ""Quote"""\n'))
    (graded.root / "kernels_solution/week1/roofline.py").rename(graded.root / "roofline.py")
    assert "roofline-correct" in graded.run(*GRADE, "--student", "complete", "--force", exit_code=1)
    (graded.root / "roofline.py").rename(graded.root / "kernels_solution/week1/roofline.py")
    with pytest.raises(CourseError, match="Held back from week1: complete: regrade"):
        nbgrader(graded.root, "export")
    rows = {row["student_id"]: row for row in graded.table("grades.csv")}
    assert [rows["no_submission"][key] for key in ("first_name", "last_name")] == ["'=1+1", 'Comma, "Quote"']
    assert {student: (row["score"], row["status"]) for student, row in rows.items()} == {
        "complete": ("", "regrade"),
        "wrong_roofline": ("3", "graded"),
        "no_submission": ("0", "missing"),
    }
    assert "Grading 1 on" in graded.run(*GRADE)
    assert graded.exported()["complete"] == ("", "unmarked")


def seed_of(room, student):
    text = (room.root / f"autograded/{student}/week1/{NOTEBOOK}.ipynb").read_text()
    return {
        output["metadata"]["kernel_course"]["seed"]
        for cell in json.loads(text)["cells"]
        for output in cell.get("outputs", [])[:1]
    }


def test_a_regrade_keeps_the_seed_and_manual_marks_and_new_work_reopens_both(graded):
    graded.mark("complete", WRITTEN, 4)
    seed = seed_of(graded, "complete")
    graded.run(*GRADE, "--student", "COMPLETE", "--force")
    assert graded.exported()["complete"] == ("10", "graded") and seed_of(graded, "complete") == seed
    graded.run("import", "week1", graded.zip({"a_101_9003_new.ipynb": graded.work("gemv_python", written="Other.")}))
    assert graded.exported()["complete"] == ("", "regrade")
    assert "Grading 1 on" in graded.run(*GRADE)
    assert re.search("complete +7/10 +unmarked", graded.run("status", "week1")) and seed_of(graded, "complete") != seed


def test_marks_stand_in_a_notebook_whose_answers_did_not_change(graded):
    graded.mark("complete", WRITTEN, 4)
    saved_again = graded.work(written="Half a FLOP a byte.") + b"\n"
    assert "1 replaced" in graded.run("import", "week1", graded.zip({"a_101_9003_new.ipynb": saved_again}))
    graded.run(*GRADE)
    assert graded.exported()["complete"] == ("10", "graded")


def test_unreadable_work_has_no_score_and_two_spellings_are_one_student(room):
    room.run("roster", room.file("roster.csv", "id\ntwo_spellings\n"))
    room.submit("two_spellings", room.work("roofline"), "2026-10-01 10:00:00 UTC")
    room.submit("Two_Spellings", room.work(), "2026-10-02 10:00:00 UTC")
    room.submit("cut_short", room.work()[:500])
    room.run(*GRADE, exit_code=1)
    assert room.exported() == {"two_spellings": ("6", "graded"), "cut_short": ("", "attention")}
    room.submit("two_spellings", room.work(), "2026-10-03 10:00:00 UTC")
    assert room.exported()["two_spellings"] == ("", "ungraded")


def test_grading_refuses_a_second_writer_another_device_and_stale_tests(graded):
    with Classroom.open(Course(graded.root)).lock(), pytest.raises(CourseError, match="is at work"):
        graded.run(*GRADE)
    record = graded.root / "class/week1/gradings/complete.json"
    record.write_text(record.read_text().replace('"sim"', '"gpu"'))
    with pytest.raises(CourseError, match="graded on gpu"):
        graded.run(*GRADE)
    source = graded.root / f"source/week1/{NOTEBOOK}.ipynb"
    source.write_text(source.read_text().replace('"points": 3', '"points": 5'))
    with pytest.raises(CourseError, match="generate_assignment week1 --force"):
        graded.run(*GRADE)


def test_feedback_is_named_for_the_lms_and_stock_nbgrader_can_release_it(graded):
    graded.mark("complete", WRITTEN, 4)
    graded.run("feedback", "week1")
    with zipfile.ZipFile(graded.root / "week1-feedback.zip") as pack:
        names = [f"answerscomplete_101_9001_{NOTEBOOK}.html", f"rooflinewrong_LATE_102_9002_{NOTEBOOK}.html"]
        assert pack.namelist() == names
        page = pack.read(names[1]).decode()
    assert "3.0 / 10.0" in page and "HIDDEN TESTS" not in page
    nbgrader(graded.root, "release_feedback", "week1")
    assert page in [path.read_text() for path in (graded.root / "exchange/kernel-course/feedback").glob("*.html")]


def test_the_class_page_counts_marks_and_findings_and_keeps_names_as_text(graded):
    graded.run("roster", graded.file("names.csv", "id,last\ncomplete,<script>alert(1)</script>\n"))
    graded.run("page", "week1")
    page = (graded.root / "week1-class.html").read_text()
    text = " ".join(re.sub("<[^>]*>", " ", page).split())
    assert "gemv_python-correct 3 3 2" in text and "roofline-correct 1.5 3 1 1" in text
    assert re.search(r"One student's report 1 roofline .* wrong_roofline Speed ranking", text)
    assert "<script" not in page and "&lt;script&gt;" in page


def test_the_speed_ranking_shares_places_and_orders_timed_answers(tmp_path, monkeypatch):
    runs = [Run("slow", 1, 0.5), Run("fast", 2, 0.9), Run("fastest", 2, 0.95)]
    monkeypatch.setattr(
        class_page, "summarize", lambda *_: Summary([], [], runs={"vector_add": runs}, devices={"a card"})
    )
    page = class_page.assignment_page(SimpleNamespace(root=tmp_path), "week1", [])
    text = " ".join(re.sub("<[^>]*>", " ", page).split())
    assert "1 fast 2 1 fastest 2 3 slow 1" in text and "1 fastest 0.95&times; 2 fast 0.90&times; 3 slow" in text
