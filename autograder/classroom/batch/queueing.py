"""Decide who is to be graded, and write that down first, so that an interruption forgets nobody."""

import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress

import nbformat
from nbgrader.api import MissingEntry

from autograder.classroom.cells import answers_digest
from autograder.classroom.lms.roster import FOLDER_NAME, FOLDER_NAME_ADVICE, StudentLookup
from autograder.classroom.records.folder import Classroom, folded
from autograder.classroom.records.regrades import remember_marks
from autograder.classroom.records.standing import standings, withhold_marks
from autograder.classroom.records.store import Grading
from autograder.classroom.records.versions import tests_version
from autograder.course import CourseError


def enqueue(classroom: Classroom, assignment: str, device: str, chosen: Sequence[str], force: bool) -> list[str]:
    """Queue and return the students who are new, changed, unfinished or marked for a regrade.

    With `force`, queue all of `chosen`, or everyone.
    """
    with classroom.gradebook() as gradebook:
        version = tests_version(classroom, gradebook.find_assignment(assignment))
    if version.problem:
        raise CourseError(version.problem)
    notebooks, tests = classroom.notebooks(assignment), version.digest
    merge_spellings(classroom, assignment)
    submitters = classroom.submitters(assignment)
    if not submitters:
        raise CourseError(f"Nobody has submitted {assignment}. Run `kernel-course class import` or `nbgrader collect`.")
    with classroom.gradebook() as gradebook:
        lookup = StudentLookup(gradebook)
        states = {row.student: row.state for row in standings(classroom, gradebook, assignment)}
    named = {lookup.find(name) or name for name in chosen}
    if absent := named - set(submitters):
        raise CourseError(f"{min(absent)} has not submitted {assignment}.")
    before = {student: Grading.load(classroom.root, assignment, student) for student in submitters}
    if (other := {each.device for each in before.values()} - {"", device}) and not (force and not named):
        advice = f"Give --device {min(other)}, or --force to grade everyone again."
        raise CourseError(
            f"Some of {assignment} was graded on {min(other)}, and speed marks differ on {device}. {advice}"
        )
    queue = []
    for student in sorted(named) or [each for each in submitters if states[each] != "dropped"]:
        old, work = before[student], classroom.work_digest(student, assignment)
        current = old.done and (old.work, old.tests) == (work, tests)
        if force or not current or states[student] in ("ungraded", "regrade"):
            # The same work meets the same inputs again. New work gets new ones, since feedback shows the seed.
            seed = old.seed if old.work == work and old.seed is not None else secrets.randbits(32)
            grading = _with_marks(classroom, assignment, student, old, is_changed=old.work != work)
            grading = grading.changed(work=work, tests=tests, device=device, seed=seed, done=False)
            grading.save(classroom.root, assignment, student)
            withhold_marks(classroom, assignment, student, notebooks, "It is waiting for `kernel-course class grade`.")
            queue.append(student)
    with classroom.gradebook() as gradebook:
        remember_marks(classroom, gradebook.find_assignment(assignment), set(queue))
    return queue


def merge_spellings(classroom: Classroom, assignment: str) -> None:
    """Merge submitted/ folders that spell one student's id differently, keeping the later work.

    Alice is alice, and 007 is 7 unless both are on the roster. The folder gets the gradebook's spelling.
    """
    with classroom.gradebook() as gradebook:
        spellings = {folded(student.id): student.id for student in gradebook.students}
        lookup = StudentLookup(gradebook)
    for name in classroom.submitters(assignment):
        if not FOLDER_NAME.fullmatch(name):
            raise CourseError(f"Rename {classroom.folder('submitted', name, '.')}: {FOLDER_NAME_ADVICE}")
        student = spellings.setdefault(folded(name), lookup.find(name) or name)
        stray, home = (classroom.folder("submitted", each, assignment) for each in (name, student))
        if name == student or (home.exists() and home.samefile(stray)):
            continue
        if home.exists():
            theirs, ours = (classroom.timestamp(each, assignment) for each in (name, student))
            if classroom.work_digest(name, assignment) == classroom.work_digest(student, assignment) and theirs == ours:
                shutil.rmtree(stray)  # `nbgrader collect` brought the same work again
                continue
            if not theirs or not ours:
                raise CourseError(f"{stray} and {home} are one student's, with no timestamps to choose by. Remove one.")
            classroom.archive(student, assignment, stray if theirs <= ours else home)
        if stray.exists():
            home.parent.mkdir(exist_ok=True)
            stray.rename(home)


def _with_marks(classroom: Classroom, assignment: str, student: str, old: Grading, is_changed: bool) -> Grading:
    """Record which cells a person has marked. In changed work, a mark stands only if its notebook is unchanged."""
    marked, answers = {*_marked(classroom, assignment, student)}, old.marked_answers
    if not (is_changed and old.done):
        marked |= {*old.marked}
    if is_changed and not answers:
        for name in {cell.partition("/")[0] for cell in marked}:
            path = classroom.folder("autograded", student, assignment) / f"{name}.ipynb"
            answers = answers | {name: ""}
            with suppress(OSError, ValueError):
                answers[name] = answers_digest(nbformat.read(path, as_version=4))
    return old.changed(marked=sorted(marked), marked_answers=answers)


def _marked(classroom: Classroom, assignment: str, student: str) -> list[str]:
    with classroom.gradebook() as gradebook:
        try:
            notebooks = gradebook.find_submission(assignment, student).notebooks
        except MissingEntry:
            return []
        grades = (grade for notebook in notebooks for grade in notebook.grades if grade.manual_score is not None)
        return [f"{grade.notebook.name}/{grade.name}" for grade in grades if not grade.needs_manual_grade]
