"""A week's hidden tests on a learner's own notebooks, with no gradebook."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from autograder.answer import Answer
from autograder.classroom.cells import answers_in, grade_id, is_test, marks_of
from autograder.classroom.recovery import Recovered, recover
from autograder.classroom.runner import Job, Runner
from autograder.classroom.selection import Selection
from autograder.course import Course, CourseError
from autograder.devices.choice import DeviceChoice
from autograder.notebook.showing import records_in
from autograder.progress import log


@dataclass(frozen=True)
class Marked:
    test: str
    marks: float | None  # None if the test reached no verdict
    out_of: float
    report: str
    attempted: bool


@dataclass(frozen=True)
class MarkedNotebook:
    name: str
    notes: tuple[str, ...]  # how it was read, if that was not plain
    tests: list[Marked]


def grade_week(course: Course, folder: Path, week: str, device: DeviceChoice) -> Iterator[MarkedNotebook]:
    """Grade the saved notebooks in `folder`, and add the results to the learner's progress."""
    if not Selection(course).sources(week) or week not in course.weeks("release"):
        weeks = ", ".join(course.weeks("release") if course.notebooks("source") else ())
        raise CourseError(
            f"The weeks are {weeks}." if weeks else "The hidden tests are in source/, and it is not here."
        )
    if not folder.is_dir():
        raise CourseError(f"There is no folder {folder}. `kernel-course start` makes your working copy.")
    with Runner() as runner:
        for name, recovered in with_hidden_tests(course, folder, week).items():
            answers = answers_in(recovered.notebook)
            executed = runner.run(Job.of(recovered.notebook, course, "you", device, confine=False))
            tests = list(filter(is_test, executed.cells))
            for entry in (entry for cell in tests for entry in _entries(cell, answers)):
                log.append(folder, entry)
            yield MarkedNotebook(name, recovered.status.notes, [*map(marked, tests)])


def with_hidden_tests(course: Course, folder: Path, assignment: str) -> dict[str, Recovered]:
    """Return the assignment's notebooks by name, with the answers in `folder` and the hidden tests."""
    selection = Selection(course)
    sources = {path.stem: path for path in selection.sources(assignment)}
    released = {name: nbformat.read(course.root / "release" / assignment / f"{name}.ipynb", 4) for name in sources}
    recovered = recover(folder, released)
    for name, each in recovered.items():
        source = selection.applied(assignment, nbformat.read(sources[name], 4))
        hidden = {grade_id(cell): cell for cell in filter(is_test, source.cells)}
        each.notebook.cells = [hidden[grade_id(cell)] if is_test(cell) else cell for cell in each.notebook.cells]
    return recovered


def marked(cell: NotebookNode) -> Marked:
    """Return the marks and the report of an executed test."""
    shown = [out.data["text/plain"] for out in cell.outputs if out.output_type == "display_data"]
    errors = [out.evalue for out in cell.outputs if out.output_type == "error"]
    report = "\n".join(shown + errors)
    return Marked(grade_id(cell), marks_of(cell), cell.metadata.nbgrader.points, report, _attempted(cell))


def _attempted(cell: NotebookNode) -> bool:
    return all(finding["kind"] != "not_attempted" for record in records_in(cell) for finding in record["findings"])


def _entries(cell: NotebookNode, answers: dict[str, Answer]) -> Iterator[log.Entry]:
    for record in records_in(cell) if _attempted(cell) and marks_of(cell) is not None else []:
        speed = record.get("speed") if record["passed"] else None
        yield log.Entry(
            exercise=record["id"],
            when=datetime.now(UTC),
            passed=record["passed"],
            hidden=True,
            answer=answers[record["id"]].digest(),
            device=record["device_name"],
            speed_share=speed["marks"] / speed["max_marks"] if speed else None,
            speed=speed["timing"]["speed"] if speed and speed["timing"] else None,
            estimated_speed=speed["by_estimate"]["speed"] if speed and speed["by_estimate"] else None,
        )
