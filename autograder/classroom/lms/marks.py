"""Marks and comments from a table, entered as Formgrader enters them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbgrader.api import Assignment, Comment, Grade, SubmittedAssignment

from autograder.classroom.lms.roster import WHO, StudentLookup
from autograder.classroom.lms.sheets import Sheet
from autograder.classroom.lms.tables import Row, heading_key, read_rows, read_table, rows_for
from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.lateness import Lateness
from autograder.classroom.records.marking import Unmarked, answer_version
from autograder.classroom.records.standing import standings
from autograder.classroom.sanitize import sanitize
from autograder.course import CourseError
from autograder.lessons.catalog import suggestion

SHOWN_CHARACTERS = 30_000  # of an answer; a spreadsheet's cell holds 32,767
_HEADINGS = WHO | {
    "assignment": ("assignment",),
    "question": ("question", "exercise", "cell", "test"),
    "mark": ("mark", "marks", "score", "points", "grade"),
    "out_of": ("out_of",),
    "answer_version": ("answer_version",),
    "comment": ("comment", "comments", "feedback"),
    "marker": ("marker", "grader", "marked", "graded"),  # not read, and no misspelling of a mark
}
_MARK = re.compile(r"(\d*[.,]?\d+)(?: */ *(\d*[.,]?\d+))?")
_THOUSANDS = re.compile(r"[1-9]\d*,\d{3}")
_GUARDED = re.compile(r"^'(?=[=+\-@])")  # as a spreadsheet is kept from running it


@dataclass(frozen=True)
class Entered:
    marks: int
    comments: int
    replaced: list[str]  # a line for each earlier mark of a person's that the table changed


def marking_sheet(assignment: str, answers: Sequence[Unmarked]) -> Sheet:
    yield ["assignment", "marker", "student", "question", "out_of", "mark", "comment", "answer", "answer_version"]
    for each in answers:
        yield [
            assignment,
            each.marker,
            each.student,
            each.question,
            each.points,
            "",
            "",
            each.answer[:SHOWN_CHARACTERS],
            each.version,
        ]


def enter_marks(classroom: Classroom, name: str, path: Path, encoding: str | None) -> Entered:
    """Enter a table's marks and comments, or none of them if a row is bad. An empty cell changes nothing."""
    with classroom.gradebook() as gradebook:
        outdated = {row.student for row in standings(classroom, gradebook, name) if row.state == "ungraded"}
        assignment, lookup = gradebook.find_assignment(name), StudentLookup(gradebook)
        submissions, questions = {each.student_id: each for each in assignment.submissions}, _Questions(assignment)
        given = ("mark", "comment", *questions.headings)
        rows = read_table(
            path,
            encoding,
            _HEADINGS | questions.headings,
            tuple(WHO),
            given,
            spelled=("assignment", "question", *given),
        )
        marks: dict[Grade, float] = {}
        comments: dict[Comment, str] = {}

        def take(row: Row) -> None:
            for question, mark, comment in row.read(questions.entries, row):
                student = lookup.required(row)
                if student not in submissions or student in outdated:
                    raise CourseError(
                        f"{row.place}: {student} has no graded work for {name}. Import and grade it first."
                    )
                grade = _grade(submissions[student], question)
                row.read(_require_current, classroom, row, grade)
                if mark:
                    _put(marks, grade, row.read(_number, mark, grade), row)
                if comment:
                    _put(
                        comments,
                        row.read(_comment, submissions[student], question),
                        sanitize(_GUARDED.sub("", comment)),
                        row,
                    )

        read_rows(rows_for(name, rows, [each.name for each in gradebook.assignments]), take)
        if not marks and not comments:
            raise CourseError(f"{path} has no mark or comment for {name}.")
        changed = (grade for grade, mark in marks.items() if grade.manual_score not in (None, mark))
        replaced = [f"{g.student.id}: {g.name} {g.manual_score:g} to {marks[g]:g}" for g in changed]
        for grade, score in marks.items():
            grade.manual_score, grade.needs_manual_grade = score, False
        for entry, text in comments.items():
            entry.manual_comment = text
        gradebook.db.flush()
        gradebook.db.expire_all()  # a penalty is a share of the new score
        Lateness(classroom, gradebook).apply_penalties()
    return Entered(len(marks), len(comments), replaced)


class _Questions:
    """An assignment's graded cells, by what a table may call them."""

    def __init__(self, assignment: Assignment) -> None:
        cells = [cell for notebook in assignment.notebooks for cell in (*notebook.grade_cells, *notebook.task_cells)]
        self._names = [cell.name for cell in cells]
        self._written = [cell.name for cell in cells if cell.cell_type != "code"]
        self._spellings = {name: (name, name.removesuffix("-correct")) for name in self._names}
        self.headings: dict[str, Sequence[str]] = {**self._spellings}
        self.headings |= {
            f"{name} comment": [f"{each} {word}" for word in _HEADINGS["comment"] for each in own]
            for name, own in self._spellings.items()
        }

    def entries(self, row: Row) -> list[tuple[str, str, str]]:
        """Return the question, the mark and the comment of each column named for a question, and of the row."""
        own = [(name, row.get(name), row.get(f"{name} comment")) for name in self._names]
        if row.get("mark") or row.get("comment"):
            columns = [name for name in self._names if name in row.cells]
            if columns and "question" not in row.cells and row.get("mark"):
                raise CourseError(f"the table has a column for {columns[0]}, and a mark for no question. Remove one.")
            own.append(
                (self._named(row.get("question"), columns or self._written), row.get("mark"), row.get("comment"))
            )
        return [entry for entry in own if any(entry[1:])]

    def _named(self, typed: str, likely: Sequence[str]) -> str:
        if not typed and len(likely) == 1:
            return likely[0]
        found = [name for name in self._names if heading_key(typed) in map(heading_key, self._spellings[name])]
        if len(found) > 1:
            raise CourseError(f"two notebooks have a question {typed!r}. Mark it in Formgrader.")
        if not found:
            advice = suggestion(typed, self._names) or f" There are: {', '.join(self._written or self._names)}."
            raise CourseError(f"there is no question {typed!r}.{advice}" if typed else f"name its question.{advice}")
        return found[0]


def _grade(submission: SubmittedAssignment, question: str) -> Grade:
    return next(grade for notebook in submission.notebooks for grade in notebook.grades if grade.name == question)


def _comment(submission: SubmittedAssignment, question: str) -> Comment:
    """Return the comment under the answer. That of a test is under its exercise's Python."""
    comments = {comment.name: comment for notebook in submission.notebooks for comment in notebook.comments}
    if found := comments.get(question) or comments.get(f"{question.rpartition('-')[0]}-python"):
        return found
    raise CourseError(f"{question} has no answer under which a comment could stand.")


def _require_current(classroom: Classroom, row: Row, grade: Grade) -> None:
    """Raise CourseError if the row was written for another answer than the one now graded, or for another worth."""
    if (version := row.get("answer_version")) and version != answer_version(classroom, grade):
        raise CourseError(
            f"{grade.student.id}'s answer to {grade.name} has changed since this table was written. "
            "Remove the row, and run `class markers` again for the new answer."
        )
    if row.get("mark") and (out_of := row.get("out_of")):
        number = _MARK.fullmatch(out_of)
        if not number or round(float(number[1].replace(",", ".")), 2) != round(grade.max_score, 2):
            raise CourseError(
                f"{grade.name} is worth {grade.max_score:g}, but this mark is out of {out_of}. "
                "Correct the mark and its out_of."
            )


def _number(text: str, grade: Grade) -> float:
    match = _MARK.fullmatch(text)
    if not match or _THOUSANDS.fullmatch(match[1]):
        raise CourseError(f"{text!r} is not a mark for {grade.name}. Write a number from 0 to {grade.max_score:g}.")
    mark, out_of = (float(part.replace(",", ".")) for part in match.groups(str(grade.max_score)))
    if mark > grade.max_score or out_of != grade.max_score:
        raise CourseError(f"{grade.name} is worth {grade.max_score:g}, so its mark cannot be {text}.")
    return mark


def _put(entries: dict[Any, Any], entry: Grade | Comment, value: float | str, row: Row) -> None:
    if entries.setdefault(entry, value) != value:
        kind = "mark" if isinstance(entry, Grade) else "comment"
        raise CourseError(f"{row.place}: {entry.student.id} already has another {kind} for {entry.name} in this file.")
