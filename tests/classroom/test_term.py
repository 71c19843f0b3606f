"""The term's gradebook: totals, slip days, excusals, sections, students who dropped, and marks from a table."""

import json
import re

import pytest
from stock_nbgrader import nbgrader
from term_files import ASSIGNMENTS, ROSTER, WRITTEN, assigned_fixture, marked_fixture, term_fixture  # noqa: F401

from autograder.classroom.records.marking import divide
from autograder.classroom.status import load_status, save_status
from autograder.course import CourseError
from autograder.notebook.showing import records_in

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("term")]


def late_scores(term):
    return [term.grades(name, columns=["score", "slip_days"])["always_late"] for name in ("hw1", "hw2")]


def written(term, student="complete"):
    with term.gradebook() as gradebook:
        place = (WRITTEN, "day01_setup", "hw1", student)
        return gradebook.find_grade(*place).manual_score, gradebook.find_comment(*place).manual_comment


def test_the_total_weighs_each_assignment(marked):
    # always_late has 8 and 10 of 10, less a fifth of each.
    assert marked.totals() == {"complete": "100", "always_late": "76", "wrong_roofline": "10", "no_submission": "0"}


def test_with_no_weights_every_mark_counts_alike(marked):
    marked.file("assignments.toml", re.sub(r"weight = \d+", "", ASSIGNMENTS))
    assert marked.totals()["always_late"] == "72"


def test_a_total_waits_for_every_score_in_it(term):
    rows = term.grades(columns=["hw1 (out of 10)", "total", "total_so_far", "status"], exit_code=1)
    assert rows["complete"] == ("unmarked", "", "100", "pending")


def test_provisional_marks_hold_the_total_back_until_a_person_gives_theirs(marked):
    place = (marked.root, "complete", "hw2", "day02_gpu_model")
    save_status(*place, load_status(*place).model_copy(update={"state": "unchecked"}))
    with marked.gradebook() as gradebook:  # as a grading on a GPU leaves it
        gradebook.find_grade("occupancy-correct", "day02_gpu_model", "hw2", "complete").needs_manual_grade = True
        gradebook.db.commit()
    assert marked.grades(columns=["hw2 (out of 10)", "total"], exit_code=1)["complete"] == ("attention", "")
    marked.run("marks", "hw2", marked.file("read.csv", "student,question,mark\ncomplete,occupancy,4\n"))
    assert marked.totals()["complete"] == "85"


def test_an_assignment_of_no_weight_holds_no_total_back(term):
    term.file("assignments.toml", ASSIGNMENTS.replace("weight = 25", "weight = 0"))
    assert term.totals()["complete"] == "100"


@pytest.mark.parametrize("listed", [True, False])
def test_missing_work_is_no_zero_in_the_total_until_it_has_a_due_date(assigned, listed):
    assigned.run("roster", assigned.file("roster.csv", ROSTER))
    assigned.hand_in("complete", "hw2", assigned.answered("hw2"))
    if not listed:
        (assigned.root / "assignments.toml").unlink()
    columns = ["hw2 (out of 10)", "total", "total_so_far"]
    assert assigned.grades(columns=columns, exit_code=1)["no_submission"] == ("not due", "", "")
    assigned.run("due", "hw2", "2026-02-10 12:00 UTC")
    assert assigned.grades(columns=columns, exit_code=1)["no_submission"][::2] == ("0", "0")


def test_slip_days_go_to_the_earliest_assignment_first(marked):
    marked.run("slips", 3)
    assert late_scores(marked) == [("8", "2"), ("9", "1")]


def test_a_students_own_slip_days_replace_those_of_the_class(marked):
    marked.run("slips", 1)
    marked.run("slips", 5, "late@example.org")
    assert marked.grades(columns=["total", "slip_days_left"])["always_late"] == ("95", "1")


def test_an_extension_frees_slip_days_for_later_work(marked):
    marked.run("slips", 2)
    marked.run("extend", "hw1", "always_late", "2 days")
    with marked.gradebook() as gradebook:  # as Formgrader reads it
        assert gradebook.find_submission("hw2", "always_late").late_submission_penalty == 0


def test_stock_export_agrees_on_slip_days(marked):
    marked.run("slips", 3)
    nbgrader(marked.root, "export", "--to", "stock.csv")
    assert [row["score"] for row in marked.table("stock.csv") if row["student_id"] == "always_late"] == ["8", "9"]


def test_an_excusal_moves_its_weight_and_its_slip_days_to_the_rest(marked):
    marked.run("slips", 2)
    marked.run(
        "excuse",
        "hw1",
        "--file",
        marked.file("excused.csv", "Email;Assignment\nlate@example.org;HW 1\nwrong@example.org;hw2"),
    )
    assert marked.totals() == {"complete": "100", "always_late": "100", "wrong_roofline": "10", "no_submission": "0"}


def test_an_excusal_can_be_taken_back(marked):
    marked.run("excuse", "hw2", "wrong_roofline")
    assert marked.totals()["wrong_roofline"] == "40"
    marked.run("excuse", "hw2", "wrong_roofline", "--undo")
    assert marked.totals()["wrong_roofline"] == "10"


def test_a_section_has_its_own_due_date_from_which_extensions_count(marked):
    marked.run("due", "hw1", "2026-01-11 12:00 UTC", "--section", "morning")
    assert late_scores(marked)[0] == ("7.2", "0")
    assert "always_late has until Mon 2026-01-12 12:00" in marked.run("extend", "hw1", "always_late", "1 day")


def test_an_export_can_be_of_one_section(marked):
    assert [*marked.grades("--section", "Evening")] == ["no_submission", "wrong_roofline"]
    with pytest.raises(CourseError, match="There is no section 'Night'. The roster has: Evening, Morning."):
        marked.run("status", "--section", "Night")


@pytest.mark.parametrize(("command", "ending"), [("export", "grades.csv"), ("page", "class.html")])
def test_a_sections_file_does_not_replace_that_of_the_class(marked, command, ending):
    marked.run(command)
    marked.run(command, "--section", "evening")
    assert "always_late" in (marked.root / f"term-{ending}").read_text()
    assert "always_late" not in (marked.root / f"term-Evening-{ending}").read_text()


def test_sections_whose_names_are_alike_have_files_of_their_own(marked):
    marked.run("roster", marked.file("labs.csv", ROSTER.replace("Morning", "Lab/1").replace("Evening", "Lab 1")))
    for section in ("Lab/1", "Lab 1"):
        marked.run("export", "hw1", "--section", section)
    assert len([*marked.root.glob("hw1-Lab_1-*-grades.csv")]) == 2


def test_one_file_for_canvas_has_no_row_with_a_blank(term):
    term.run("excuse", "hw2", "no_submission")
    assert "complete" in term.run("export", "--lms", "canvas", exit_code=1)
    rows = {row["SIS Login ID"]: (row["hw1"], row["hw2"]) for row in term.table("term-canvas.csv")[1:]}
    assert rows == {"always_late": ("6.4", "8"), "no_submission": ("0", "EX")}


def test_a_total_says_when_the_lms_has_a_grade_for_missing_work(marked):
    canvas = 'Student,ID,SIS Login ID,Section,hw2 (7)\n"Submission, No",4,no_submission,Evening,8\n'
    marked.run("roster", marked.file("canvas.csv", canvas))
    assert "no_submission has 0 for hw2, with no work here, but 8 in the LMS." in marked.run("export")


def test_a_student_who_dropped_holds_nothing_back_and_is_not_sent(term):
    assert "Dropped: complete, wrong_roofline." in term.run("drop", "complete", "wrong_roofline")
    term.run("export", "--lms", "canvas")
    assert [row["SIS Login ID"] for row in term.table("term-canvas.csv")[1:]] == ["always_late", "no_submission"]


def test_a_roster_drops_the_absent_only_when_asked_and_their_marks_are_kept(marked):
    shorter = marked.file("shorter.csv", re.sub("complete,.*\n", "", ROSTER))
    assert "Not in this file: complete." in marked.run("roster", shorter)
    assert marked.totals()["complete"] == "100"
    marked.run("roster", shorter, "--drop-absent")
    assert marked.grades(columns=["total", "status"])["complete"] == ("", "dropped")
    assert "Back in the class: complete." in marked.run("roster", "roster.csv", "--drop-absent")
    assert marked.totals()["complete"] == "100"


def test_a_name_that_is_not_on_the_roster_changes_nothing(marked):
    with pytest.raises(CourseError, match="'nobody' is not on the roster"):
        marked.run("drop", "complete", "nobody")
    assert marked.totals()["complete"] == "100"


@pytest.mark.parametrize(
    "table",
    [
        "student,question,mark,comment\ncomplete,gemv-summary,1.5,- Units?\n",
        "\ufeffWeek one\r\n\r\nE-mail;Score;Feedback\r\nCOMPLETE@example.org;1,5;'- Units?\r\n",
        "Name\tGEMV summary\tGEMV summary comment\nAnswers, Complete\t1.5 / 2\t- Units?\n",
        "id,assignment,mark,comment\ncomplete,hw2,9,\ncomplete,HW1,1.50,- Units?\nwrong_roofline,hw1,,\n",
    ],
)
def test_marks_and_comments_come_from_a_table_as_people_write_it(term, table):
    term.run("marks", "hw1", term.file("marks.csv", table))
    assert (written(term), written(term, "wrong_roofline")) == ((1.5, "- Units?"), (None, None))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("nobody,gemv-summary,1", "'nobody' is not on the roster"),
        ("no_submission,gemv-summary,1", "no_submission has no graded work"),
        ("wrong_roofline,gemv-sumary,1", "Did you mean gemv-summary?"),
        ("wrong_roofline,gemv-summary,3", "worth 2, so its mark cannot be 3"),
        ("wrong_roofline,gemv-summary,1/4", "worth 2, so its mark cannot be 1/4"),
        ("wrong_roofline,gemv-summary,-1", "'-1' is not a mark"),
        ("wrong_roofline,gemv-summary,nan", "'nan' is not a mark"),
        ("complete,gemv-summary,1", "complete already has another mark"),
    ],
)
def test_a_bad_row_is_named_and_no_mark_is_entered(term, row, message):
    with pytest.raises(CourseError, match=f"marks.csv, line 3: .*{re.escape(message)}"):
        term.run("marks", "hw1", term.file("marks.csv", f"student,question,mark\ncomplete,gemv-summary,2\n{row}\n"))
    assert written(term) == (None, None)


def test_every_bad_row_is_named_at_once(term):
    rows = "complet,hw1,1\ncomplete,hw1,9\nwrong_roofline,hw1,1\ncomplete,hw1,1,5\ncomplete,hw11,1\n"
    with pytest.raises(CourseError) as error:
        term.run("marks", "hw1", term.file("marks.csv", f"student,assignment,mark\n{rows}"))
    assert re.findall(r"line (\d)", str(error.value)) == ["2", "3", "5", "6"]
    assert written(term, "wrong_roofline") == (None, None)


def test_a_table_of_nothing_but_bad_rows_is_not_read_to_its_end(term):
    with pytest.raises(CourseError, match="The rest, from roster.csv, line 22, was not read"):
        term.run("roster", term.file("roster.csv", "id\n" + "no id\n" * 500).name)


def test_a_misspelt_student_gets_a_suggestion(term):
    with pytest.raises(CourseError, match="'alway_late' is not on the roster. Did you mean always_late"):
        term.run("drop", "alway_late")


@pytest.mark.parametrize(
    ("header", "meant"),
    [
        ("gemv-summary,gemv-summary coment", "gemv-summary comment"),
        ("gemv-summary,rofline", "roofline"),
        ("mark,commnet", "comment"),
        ("mrak,comment", "mark"),
        ("mark,asignment", "assignment"),
    ],
)
def test_a_heading_that_is_nearly_right_is_refused(term, header, meant):
    with pytest.raises(CourseError, match=f"line 1: the column .* Did you mean '{meant}'"):
        term.run("marks", "hw1", term.file("marks.csv", f"student,{header}\ncomplete,1,1\n"))
    assert written(term) == (None, None)


def test_other_columns_beside_the_marks_are_passed_over(term):
    table = "student,Section,Marker,Assignment 1,gemv-summary,gemv-summary feedback,Total\ncomplete,a,b,c,1,Good,9\n"
    term.run("marks", "hw1", term.file("marks.csv", table))
    assert written(term) == (1, "Good")


def test_a_failure_of_nbgrader_is_told_in_the_exceptions_own_words(marked, monkeypatch):
    def fail(*_):
        raise ValueError("Invalid character\n  line 1:\nimg\n^")

    monkeypatch.setattr("nbgrader.converters.GenerateFeedback.convert_single_notebook", fail)
    assert "ValueError: Invalid character line 1: img ^" in marked.run("feedback", "hw1", exit_code=1)


def test_the_page_lists_a_correct_answer_that_lost_marks_for_speed(term):
    path = term.root / "autograded/complete/hw2/day02_gpu_model.ipynb"
    notebook = json.loads(path.read_text())
    record = next(record for cell in notebook["cells"] for record in records_in(cell))
    record["speed"] = {"marks": 0.0, "max_marks": 2, "timing": None, "estimate": {"limited_by": "atomics"}}
    path.write_text(json.dumps(notebook))
    term.run("page", "hw2")
    assert (
        "0 of 2 marks for speed. By the estimate, it is limited by atomics."
        in (term.root / "hw2-class.html").read_text()
    )


def test_a_mark_overrules_a_test_and_the_late_penalty_follows(marked):
    marked.run("marks", "hw1", marked.file("appeal.csv", "student,question,mark\nalways_late,roofline,2\n"))
    with marked.gradebook() as gradebook:
        assert gradebook.find_submission("hw1", "always_late").late_submission_penalty == 1


def test_a_comment_reaches_the_feedback_as_text(term):
    term.run("marks", "hw1", term.file("marks.csv", "student,mark,comment\ncomplete,2,Use <script>vector<int>\n"))
    nbgrader(term.root, "generate_feedback", "hw1", "--student=complete")
    page = (term.root / "feedback/complete/hw1/day01_setup.html").read_text()
    assert "Use &lt;script&gt;vector&lt;int&gt;" in page.replace("\u2060", "")


def test_the_markers_table_comes_back_with_marks(term):
    assert "first: 1\nsecond: 1" in term.run("markers", "hw1", "first", "second")
    assert term.table("hw1-marks.csv")[0]["answer"] == "Half a FLOP a byte, and a < b."
    filled = (term.root / "hw1-marks.csv").read_text().replace('"2","",""', '"2","1","Good"')
    assert "Entered 2 marks and 2 comments" in term.run("marks", "hw1", term.file("filled.csv", filled))


def test_a_mark_for_an_answer_that_has_since_changed_is_refused(term):
    term.run("markers", "hw1")
    filled = term.file("filled.csv", (term.root / "hw1-marks.csv").read_text().replace('"2","",""', '"2","1",""'))
    term.hand_in("complete", "hw1", term.answered("hw1", "Another answer."))
    term.hand_in("wrong_roofline", "hw1", term.answered("hw1", "Memory."))  # only the code is new
    term.grade("hw1")
    with pytest.raises(CourseError, match="line 2: complete's answer to gemv-summary has changed") as error:
        term.run("marks", "hw1", filled)
    assert "line 3" not in str(error.value) and written(term) == (None, None)


@pytest.mark.parametrize("out_of", ["1", "4", "two"])
def test_a_mark_out_of_another_worth_is_refused(term, out_of):
    with pytest.raises(CourseError, match=f"line 2: gemv-summary is worth 2, but this mark is out of {out_of}"):
        term.run("marks", "hw1", term.file("marks.csv", f"student,out_of,mark\ncomplete,{out_of},1\n"))
    assert written(term) == (None, None)


def test_answers_are_divided_evenly_and_stay_with_their_marker():
    first = divide(["a/1", "a/2", "a/3", "b/1", "b/2"], ["first", "second"], {})
    assert [*first.values()] == ["first"] * 3 + ["second"] * 2
    assert divide(["a/3", "a/4"], ["first", "second"], first) == first | {"a/4": "second"}


def test_the_page_shows_the_distribution_and_each_markers_answers(term):
    term.run("markers", "hw1", "<first>", "second")
    term.run("page", "hw1")
    page = (term.root / "hw1-class.html").read_text()
    assert re.search(r"The class<td[^>]*>3<td[^>]*>58.0<td[^>]*>30.0", page)
    assert re.search(r"&lt;first&gt;: 1<.*?complete.*?a &lt; b", page, re.DOTALL)


def test_the_terms_page_has_each_section(marked):
    marked.run("page")
    assert re.search(r"Morning<td[^>]*>2<td[^>]*>88.0", (marked.root / "term-class.html").read_text())
