"""Summarize an assignment, from the gradebook and from the record that each test left in autograded/."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.marking import Unmarked, unmarked_answers
from autograder.classroom.records.standing import Standing
from autograder.course import CourseError
from autograder.notebook.showing import records_in


@dataclass
class Question:
    notebook: str
    name: str
    points: float
    marks: list[float] = field(default_factory=list)  # of those who have one

    @property
    def mean(self) -> float | None:
        return fmean(self.marks) if self.marks else None

    @property
    def split(self) -> dict[str, int]:
        full, none = (
            sum(mark >= self.points for mark in self.marks),
            sum(mark <= 0 < self.points for mark in self.marks),
        )
        return {"full": full, "some": len(self.marks) - full - none, "none": none}


@dataclass
class Finding:
    exercise: str
    kind: str
    example: str
    students: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Run:
    student: str
    marks: float
    speed: float | None  # as a share of the baseline's; None on the simulator


@dataclass
class Summary:
    rows: list[Standing]
    unmarked: list[Unmarked]
    questions: dict[tuple[str, str], Question] = field(default_factory=dict)
    findings: dict[tuple[str, str], Finding] = field(default_factory=dict)
    runs: dict[str, list[Run]] = field(default_factory=lambda: defaultdict(list))  # by exercise
    devices: set[str] = field(default_factory=set)

    @property
    def states(self) -> Counter[str]:
        return Counter(row.state for row in self.rows)

    @property
    def commonest(self) -> list[Finding]:
        return sorted(self.findings.values(), key=lambda finding: -len(finding.students))

    @property
    def timed(self) -> dict[str, list[Run]]:
        """Return each exercise's timed runs, fastest first."""
        timed = {exercise: [run for run in runs if run.speed] for exercise, runs in self.runs.items()}
        return {exercise: sorted(runs, key=lambda run: -(run.speed or 0)) for exercise, runs in timed.items() if runs}

    @property
    def ranking(self) -> list[tuple[int, str, float]]:
        """Return each student's place, id and speed marks. Equal marks share a place."""
        totals: dict[str, float] = defaultdict(float)
        for run in (run for runs in self.runs.values() for run in runs):
            totals[run.student] = round(totals[run.student] + run.marks, 2)
        order = sorted(totals.values(), reverse=True)
        return sorted((order.index(total) + 1, student, total) for student, total in totals.items() if total)


def summarize(classroom: Classroom, assignment: str, rows: list[Standing]) -> Summary:
    """Summarize the marks and findings of the students who submitted and have a score."""
    notebooks = classroom.notebooks(assignment)
    with classroom.gradebook() as gradebook:
        summary = Summary(rows, unmarked_answers(classroom, gradebook, rows))
        for name in notebooks:
            for cell in gradebook.find_notebook(name, assignment).grade_cells:
                summary.questions[name, cell.name] = Question(name, cell.name, cell.max_score)
        for student in (row.student for row in summary.rows if row.is_scored):
            for notebook in gradebook.find_submission(assignment, student).notebooks:
                for grade in notebook.grades:
                    if grade.manual_score is not None or grade.auto_score is not None:
                        summary.questions[notebook.name, grade.name].marks.append(grade.score)
            for name in notebooks:
                for record in _records(classroom.folder("autograded", student, assignment) / f"{name}.ipynb"):
                    _add(summary, student, record)
    return summary


def _records(path: Path) -> Iterator[dict[str, Any]]:
    try:
        cells = json.loads(path.read_bytes())["cells"] if path.exists() else []
    except (ValueError, KeyError):
        raise CourseError(f"{path} is not a whole notebook. Grade that student again, with --force.") from None
    return (record for cell in cells for record in records_in(cell))


def _first_finding(record: dict[str, Any]) -> tuple[str, str] | None:
    """Return the kind and the message of what cost a test its marks, be it a fault or a lack of speed."""
    for found in record["findings"]:
        return (found.get("cause") or found["kind"]).replace("_", " "), found["message"]
    if record["passed"] and (speed := record.get("speed")) and speed["marks"] < speed["max_marks"]:
        limit = (speed.get("estimate") or {}).get("limited_by")
        cause = f" By the estimate, it is limited by {limit}." if limit else ""
        return (
            "missed a speed target",
            f"Correct, with {speed['marks']:g} of {speed['max_marks']:g} marks for speed.{cause}",
        )
    return None


def _add(summary: Summary, student: str, record: dict[str, Any]) -> None:
    exercise = record["id"]
    if found := _first_finding(record):
        kind, message = found
        finding = summary.findings.setdefault((exercise, kind), Finding(exercise, kind, message))
        finding.students += [] if student in finding.students else [student]
    if record["passed"] and (speed := record.get("speed")):
        summary.devices.add(record["device_name"])
        summary.runs[exercise].append(Run(student, speed["marks"], speed["timing"] and speed["timing"]["speed"]))
