"""A term of two assignments: the first on a real JupyterHub, and the second through Gradescope's two scripts."""

import contextlib
import json

import nbformat
import pytest
from handed_out import Container, gradescope_export
from real_hub import Person, give, install_handout, machine, needs_a_hub, running_hub
from term_files import ASSIGNMENTS, ESSAY, assigned_template, copied, wrong

from autograder.classroom.cells import SETUP, grade_id

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("whole_term"), needs_a_hub]


def test_a_term_from_assignments_to_totals(tmp_path, tmp_path_factory):
    with machine("instructor", "complete", "wrong_roofline") as (top, (instructor, *students)):
        term = copied(assigned_template(tmp_path_factory.getbasetemp()), instructor.home / "course")
        complete, mistaken = (student.name for student in students)
        with contextlib.chdir(term.root):
            rows = "".join(f"{student.name},{student.name}@example.org\n" for student in students)
            term.run("roster", term.file("roster.csv", f"id,email\n{rows}"))
            term.run("due", "hw2", "2099-02-10 12:00 UTC", "--penalty", 10)
            term.run("slips", 1)
            first_on_the_hub(term, top, instructor, students)
            second_on_gradescope(term, tmp_path, complete, mistaken)

            # hw1 is a quarter of the total. With hw2, one is two days late and has one slip day.
            assert term.totals() == {complete: "92.5", mistaken: "40"}
            term.assign(ASSIGNMENTS.replace('"occupancy", "e2m1_table"', '"e2m1_table"'))
            assert f"{complete}: 10 to 4 (occupancy-correct 6 to none)" in term.grade("hw2")
            assert term.totals() == {complete: "92.5", mistaken: "85"}


def first_on_the_hub(term, top, instructor, students):
    with (term.root / "nbgrader_config.py").open("a") as config:
        config.write(f"c.Exchange.root = {str(top / 'exchange')!r}\n")
    term.run("handout", "hw1")
    folder = install_handout(term.root / "handout.zip", top)
    work = [term.answered("hw1", ESSAY), term.answered("hw1", ESSAY.upper(), roofline=wrong("roofline"))]
    give(term.root, instructor)
    term.run("hub", "--to", folder / "jupyterhub_config.py")
    with running_hub(folder) as address:
        teacher, people = Person(address, instructor), [Person(address, student) for student in students]
        teacher.ask("POST", "formgrader/api/assignment/hw1/release")
        for person, files in zip(people, work, strict=True):
            person.press("fetch", "hw1")
            [(name, text)] = files.items()
            person.ask("PUT", f"api/contents/hw1/{name}", type="notebook", content=json.loads(text))
            person.press("submit", "hw1")
        check_and_look_around(term, top, people[1], work[1], students[0])

        teacher.ask("POST", "formgrader/api/assignment/hw1/collect")
        term.grade("hw1")
        names = sorted(student.name for student in students)
        assert f"{' and '.join(names)}: gemv-summary 100%" in term.run("copies", "hw1")
        term.run("marks", "hw1", term.file("marks.csv", f"id,mark,comment\n{names[0]},2,\n{names[1]},1,See me.\n"))
        term.run("feedback", "hw1")
        give(term.root, instructor)
        teacher.ask("POST", "formgrader/api/assignment/hw1/release_feedback")
        people[1].press("fetch_feedback", "hw1")
    [feedback] = students[1].home.glob("hw1/feedback/*/day01_setup.html")
    assert "See me." in feedback.read_text() and "Score: 4.0 / 10.0" in feedback.read_text()


def check_and_look_around(term, top, person, files, other):
    """A student runs a check, and finds their own work and the site, but nothing of anyone else's."""
    cells = {grade_id(cell): cell.source for cell in nbformat.reads(*files.values(), as_version=4).cells}
    exchange = top / "exchange/kernel-course"
    closed = [term.root / "kernels_solution", term.root / "gradebook.db", other.home / "hw1", exchange / "inbound"]
    closed += [top / "kernel-course/private"]
    opening = [f"import os; os.open({str(path)!r}, os.O_RDONLY)" for path in closed]
    _, _, report, *opened = person.run(
        "hw1", cells[SETUP], cells["gemv_python-python"], 'check("gemv_python")', *opening
    )
    assert "gemv_python: passed" in report
    assert opened == ["PermissionError"] * len(closed)
    assert person.get(f"/user/{other.name}/files/hw1/day01_setup.ipynb").status_code == 403

    progress = person.ask("GET", "kernel-course/progress")["exercises"]
    assert [(each["notebook"], each["passed"]) for each in progress] == [("hw1/day01_setup", p) for p in (True, False)]
    assert "notebooks/hw1/day01_setup.ipynb" in person.get(f"/user/{person.name}/static/course/plan.html").text


def second_on_gradescope(term, folder, complete, mistaken):
    term.run("gradescope", "hw2")
    work = {complete: term.answered("hw2"), mistaken: term.answered("hw2", occupancy=wrong("occupancy"))}
    results, printed = Container(term.root / "hw2-gradescope.zip", folder).grade(work[mistaken])
    assert results, printed

    times = {complete: "2099-02-12 03:00:00.123456000 -08:00", mistaken: "2099-02-09 11:00:00.000000000 Z"}
    export = gradescope_export({f"{name}@example.org": (work[name], times[name]) for name in work})
    term.run("import", "hw2", term.zip(export))
    term.grade("hw2")
    with term.gradebook() as gradebook:
        [notebook] = gradebook.find_submission("hw2", mistaken).notebooks
        marks = {f"{notebook.name}: {grade.name}": grade.score for grade in notebook.grades}
    assert {test["name"]: test["score"] for test in results["tests"] if "score" in test} == marks
    assert results["score"] == 4
