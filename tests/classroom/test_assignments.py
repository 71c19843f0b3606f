"""assignments.toml chooses the notebooks, the exercises and their marks, before grading and after."""

import json
import re
import shutil

import nbformat
import pytest
from stock_nbgrader import nbgrader
from term_files import ASSIGNMENTS, WRITTEN, Term, assigned_fixture, marked_fixture, term_fixture  # noqa: F401
from typer.testing import CliRunner

from autograder.authoring.checker import checker_files
from autograder.authoring.needed import needed_files
from autograder.classroom.cells import answers_in, grade_id
from autograder.classroom.selection import Selection, questions
from autograder.cli import app
from autograder.course import Course, CourseError
from autograder.lessons.assignments import Assignment, read_assignments

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("term")]


def points(term):
    with term.gradebook() as gradebook:
        return {each.name: each.max_score for each in gradebook.assignments}


def code_of(notebook):
    return "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")


def test_the_gradebook_and_the_release_hold_only_what_is_assigned(assigned):
    assert points(assigned) == {"hw1": 10, "hw2": 10}
    released = [str(path.relative_to(assigned.root)) for path in Course(assigned.root).notebooks("release")]
    assert released == ["release/hw1/day01_setup.ipynb", "release/hw2/day02_gpu_model.ipynb"]
    assert [*answers_in(assigned.released("hw2"))] == ["occupancy", "e2m1_table"]


def test_a_notebook_states_the_assigned_marks(assigned):
    cells = {cell.id: cell.source for cell in assigned.released("hw1").cells}
    assert cells["roofline-terms"].startswith("**Marks:** 5 for correctness.")


@pytest.mark.parametrize(
    ("notebook", "question", "stated"),
    [
        ("week1/day01_setup", WRITTEN, "**Marks:** 1.5, an equal share for each,"),
        ("week2/day14_profiling", "bottleneck_analysis", "There is an equal share for each point"),
        ("week5/03_serving", "framework_choice", "\n\n**Marks:** 1.5."),
    ],
)
def test_a_written_answer_states_its_assigned_marks(course, notebook, question, stated):
    selection = Selection(course)
    selection.assignments = {"hw": Assignment(marks={question: 1.5})}
    cells = selection.applied("hw", nbformat.read(course.root / f"source/{notebook}.ipynb", as_version=4)).cells
    statement = cells[[*map(grade_id, cells)].index(question) - 1].source
    assert stated in statement and re.findall(r"Marks:\*\* ([\d.]*\d)", statement) == ["1.5"]


def test_a_cell_that_waits_for_a_withdrawn_answer_stays_for_the_cells_that_need_it(course):
    selection = Selection(course)
    selection.assignments = {"hw": Assignment(withdraw=("nvfp4_linear",))}
    [source] = (nbformat.read(path, as_version=4) for path in course.root.glob("source/*/05_pr*.ipynb"))
    assert "\nready = " in code_of(selection.applied("hw", source))


def test_a_cell_that_expects_a_withdrawn_stub_gives_way_to_a_note(course):
    selection = Selection(course)
    selection.assignments = {"hw": Assignment(withdraw=("attention_tiled",))}
    notebook = selection.applied("hw", nbformat.read(course.root / "source/week4/01_attention.ipynb", as_version=4))
    assert "attention_tiled(" not in code_of(notebook)
    assert any("left out with `attention_tiled`" in cell.source for cell in notebook.cells)


def test_only_the_assignment_that_changed_is_said_to_need_a_regrade(marked):
    assert re.findall(r"class grade (\w+)", marked.assign(ASSIGNMENTS.replace("roofline = 5", "roofline = 4"))) == [
        "hw1"
    ]


def test_links_lead_to_the_other_assignment_or_nowhere(assigned):
    assert "](../hw2/day02_gpu_model.ipynb)" in assigned.released("hw1").cells[-1].source
    assert "](day06" not in assigned.released("hw2").cells[-1].source


def test_a_link_to_what_is_not_assigned_becomes_text(assigned):
    selection = Selection(Course(assigned.root))
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_markdown_cell("See [day 6](day06_shared_memory.ipynb).")]
    )
    assert selection.applied("hw1", notebook).cells[0].source == "See day 6 (not assigned)."


def test_any_question_of_the_course_can_be_withdrawn_alone(course):
    selection = Selection(course)
    for path in course.notebooks("source"):
        source = nbformat.read(path, as_version=4)
        for question in questions(source):
            selection.assignments = {"hw": Assignment(withdraw=(question,))}
            notebook = selection.applied("hw", source)
            assert questions(notebook) == [each for each in questions(source) if each != question]
            assert question not in answers_in(notebook)
            text = "\n".join(cell.source for cell in notebook.cells)
            assert not re.search(rf'(check|check_speed|debug)\("{question}"', code_of(notebook))
            headings = [line for cell in source.cells for line in cell.source.split("\n") if line.startswith("## ")]
            assert [each for each in headings if each not in text and "xercise" not in each] == [], question


def test_speed_marks_of_zero_leave_the_timing_ungraded(assigned):
    assigned.assign('[lab]\nnotebooks = ["day06"]\nexercises = ["dot_reduction"]\nmarks = { dot_reduction-speed = 0 }')
    [cell] = [cell for cell in assigned.released("lab").cells if cell.id == "dot_reduction-speed"]
    assert (grade_id(cell), cell.source) == ("", 'check_speed("dot_reduction")')


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('["day01"]', '["day0"]', "'day0' could be week1/day01_setup or week1/day02_gpu_model"),
        ('["day01"]', '["day01_steup"]', "no notebook 'day01_steup'. Did you mean day01_setup?"),
        ('["day01"]', "[]", "hw1 has no notebooks"),
        ("roofline = 5", "rofline = 5", "hw1.marks: its notebooks have no 'rofline'. Did you mean roofline?"),
        ("roofline = 5", "roofline = -1", "hw1.marks.roofline: Input should be greater"),
        ("gemv-summary = 2", "gemv-summary = 0", "cannot be worth 0. Withdraw it"),
        ('"occupancy", ', '"roofline", ', "hw2: its notebooks have no 'roofline'"),
        ('["day02_gpu_model"]\nexercises', '["day01", "day02"]\nwithdraw', "roofline is in another assignment too"),
        ("weight = 25", "", "hw1 has no weight"),
        ("weight = 25", "wieght = 25", "hw1.wieght: there is no such key. Did you mean weight?"),
        ('["day01"]', '"day01"', "hw1.notebooks: write a list in brackets"),
        ("weight = 25", 'weight = "25"', "hw1.weight: write a number"),
        ("[hw1]", '["../hw1"]', "cannot be a name"),
        ("[hw1]", "[hw1", "not valid TOML"),
    ],
)
def test_a_mistake_in_the_file_is_named_and_changes_nothing(assigned, old, new, message):
    assigned.file("assignments.toml", ASSIGNMENTS.replace(old, new))
    files = [path for name in ("source", "release") for path in sorted((assigned.root / name).glob("*/*"))]
    before = [path.read_bytes() for path in files]
    with pytest.raises(CourseError) as error:
        assigned.run("assign")
    assert message in str(error.value)
    assert ([path.read_bytes() for path in files], points(assigned)) == (before, {"hw1": 10, "hw2": 10})


def test_with_no_file_the_command_writes_one_that_assigns_each_week_whole(assigned):
    (assigned.root / "assignments.toml").unlink()
    assigned.run("assign")
    assert "roofline = 3, gemv-summary = 4" in (assigned.root / "assignments.toml").read_text()
    assert Selection(Course(assigned.root)).notebooks == {"week1": Course(assigned.root).notebooks("source")}


def test_a_copy_of_the_folder_that_lost_its_links_gets_them_back(assigned, tmp_path, monkeypatch):
    monkeypatch.chdir(copy := shutil.copytree(assigned.root, tmp_path / "copy"))
    Term(copy).run("assign")
    assert (copy / "source/hw1/day01_setup.ipynb").is_symlink()


def test_stock_nbgrader_generates_the_same_release_and_nothing_unassigned(assigned):
    before = assigned.released("hw2")
    nbgrader(assigned.root, "generate_assignment", "hw2", "--force")
    assert assigned.released("hw2") == before
    with pytest.raises(CourseError, match="assignments.toml does not assign that"):
        nbgrader(assigned.root, "generate_assignment", "week1")


def test_the_checker_has_the_lessons_and_the_marks_of_an_assignment(assigned):
    names = needed_files(Course(assigned.root), ["hw1"])
    assert {"own/assignments.toml", "course/week1/day01_setup/exercises.py"} <= names.keys()


def test_the_checker_has_nothing_of_the_file_but_its_marks(assigned, tmp_path):
    given = checker_files(Course(assigned.root), ["hw1"])["autograder/course_files/own/assignments.toml"]
    (tmp_path / "assignments.toml").write_bytes(given)
    marks = {"roofline": 5, WRITTEN: 2, "occupancy": 6, "e2m1_table": 4}
    assert [*read_assignments(Course(tmp_path)).values()] == [Assignment(marks=marks)] and b"#" not in given


def test_a_students_status_lists_only_what_is_assigned(assigned):
    status = json.loads(CliRunner().invoke(app, ["status", "--json"]).stdout)
    assert [each["id"] for each in status["exercises"]] == ["gemv_python", "roofline", "occupancy", "e2m1_table"]
    assert status["next"] == ["Write gemv_python, in hw1/day01_setup.ipynb."]


def test_an_assignment_with_work_cannot_be_left_out(term):
    with pytest.raises(CourseError, match="Work has been handed in for hw2"):
        term.assign(ASSIGNMENTS.partition("[hw2]")[0])


def test_a_change_to_the_file_holds_the_scores(marked):
    marked.file("assignments.toml", ASSIGNMENTS.replace("roofline = 5, ", ""))
    assert marked.grades("hw1", exit_code=1)["complete"] == ("", "regrade")


def test_reweighting_after_grading_scales_every_mark_and_lists_whose_changed(marked):
    marked.assign(ASSIGNMENTS.replace("roofline = 5, gemv-summary = 2", "roofline = 1.5, gemv-summary = 6"))
    listed = marked.grade("hw1")
    assert "complete: 10 to 10.5 (gemv-summary 2 to 6, roofline-correct 5 to 1.5)" in listed
    assert "wrong_roofline: 4 to 6 (gemv-summary 1 to 3)" in listed
    assert marked.grades("hw1")["wrong_roofline"] == ("6", "graded")
    assert "changed" not in marked.grade("hw1")


def test_a_question_that_is_withdrawn_and_assigned_again_has_its_marks_back(marked):
    marked.run("drop", "always_late", "complete")
    marked.assign(ASSIGNMENTS.replace("weight = 25", f'withdraw = ["{WRITTEN}", "roofline"]\nweight = 25'))
    assert "wrong_roofline: 4 to 3 (gemv-summary 1 to none, roofline-correct 0 to none)" in marked.grade("hw1")
    assert marked.grades("hw1", columns=["score", "max_score"])["wrong_roofline"] == ("3", "3")
    marked.assign(ASSIGNMENTS)
    marked.grade("hw1")
    assert marked.grades("hw1")["wrong_roofline"] == ("4", "graded")
