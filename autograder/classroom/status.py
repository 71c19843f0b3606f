"""What became of each submitted notebook. nbgrader's gradebook shows missing, broken and wrong work alike as 0."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self, get_args

from nbformat import NotebookNode

from autograder.stored import Stored

State = Literal[
    "graded",
    "recovered",
    "incomplete",
    "missing",
    "ambiguous",
    "unchecked",
    "unreadable",
    "too_large",
    "regrade",
    "unfinished",
]
STATES: tuple[State, ...] = get_args(State)  # mildest first
_METADATA_KEY = "kernel_course_status"


class Status(Stored):
    state: State = "graded"
    notes: tuple[str, ...] = ()  # may quote a student's file names
    doubtful: tuple[str, ...] = ()  # the exercises of which there is more than one answer
    file: str = ""  # where the answers came from, if not from a file of the notebook's own name
    work: str = ""  # a digest of the submission that was graded
    tests: str = ""  # and of all that judged it

    @property
    def needs_instructor(self) -> bool:
        return STATES.index(self.state) >= STATES.index("ambiguous")

    @property
    def refused(self) -> bool:
        """Whether the work could not be read. It then has no marks, which is not the same as 0."""
        return self.state in ("unreadable", "too_large")

    @property
    def retry(self) -> bool:
        return self.state in ("regrade", "unfinished")

    @classmethod
    def of(cls, rebuilt: NotebookNode) -> Self:
        return cls.model_validate(rebuilt.metadata.get(_METADATA_KEY, {}))

    def attach_to(self, rebuilt: NotebookNode) -> None:
        rebuilt.metadata[_METADATA_KEY] = self.model_dump(mode="json")


def noted(state: State, note: str, *doubtful: str) -> Status:
    return Status(state=state, notes=(note,), doubtful=doubtful)


def worst(statuses: Iterable[Status]) -> Status:
    """Merge statuses into one with the most serious state and every note, the most serious first."""
    ranked = sorted(statuses, key=lambda status: -STATES.index(status.state))
    return Status(
        state=ranked[0].state if ranked else "graded",
        notes=tuple(dict.fromkeys(note for status in ranked for note in status.notes)),
        doubtful=tuple(dict.fromkeys(name for status in ranked for name in status.doubtful)),
        file=next((status.file for status in ranked if status.file), ""),
    )


def load_status(course_root: Path, student: str, assignment: str, notebook: str) -> Status | None:
    """Return a notebook's status, or None if its grading never began."""
    path = _path(course_root, student, assignment, notebook)
    return Status.read(path) if path.exists() else None


def save_status(course_root: Path, student: str, assignment: str, notebook: str, status: Status) -> None:
    status.write(_path(course_root, student, assignment, notebook))


def _path(course_root: Path, student: str, assignment: str, notebook: str) -> Path:
    """Return the path of a status file.

    It is outside autograded/, which takes in a student's side files and which nbgrader deletes after a failure.
    """
    return course_root / "status" / student / assignment / f"{notebook}.json"
