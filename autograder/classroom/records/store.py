"""What nbgrader's gradebook has no place for, as versioned JSON under class/ and class/ASSIGNMENT/."""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import AwareDatetime, BaseModel, Field

from autograder.stored import Stored

MAX_GRACE_MINUTES = 7 * 24 * 60


class ClassRecord(Stored):
    place: ClassVar[str]

    @classmethod
    def load(cls, root: Path, assignment: str = "", student: str = "") -> Self:
        path = cls._path(root, assignment, student)
        return cls.read(path) if path.exists() else cls()

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)

    def save(self, root: Path, assignment: str = "", student: str = "") -> None:
        self.write(self._path(root, assignment, student))

    @classmethod
    def _path(cls, root: Path, assignment: str, student: str) -> Path:
        return root / "class" / assignment / cls.place.format(student=student)


class Term(ClassRecord):
    """What holds for every assignment. It is loaded and saved without one."""

    place = "term.json"
    slip_days: int = Field(0, ge=0)
    own_slip_days: dict[str, int] = {}  # of the students who have another number
    sections: dict[str, str] = {}  # by student
    dropped: list[str] = []

    def slip_days_of(self, student: str) -> int:
        return self.own_slip_days.get(student, self.slip_days)


class LatePolicy(ClassRecord):
    """An assignment's late penalty, grace period, extensions and excusals. Its due date is the gradebook's."""

    place = "terms.json"
    zone: str | None = None  # of the dates that people type and read
    percent_a_day: float | None = Field(None, ge=0, le=100)  # None leaves penalties to nbgrader's own plugin
    grace_minutes: int = Field(0, ge=0, le=MAX_GRACE_MINUTES)
    extensions: dict[str, AwareDatetime] = {}  # each student's own deadline
    # The due date that `class due` last set, or None if it set none. Release 0.1.0 did not record it.
    typed_due: AwareDatetime | Literal["unknown"] | None = "unknown"
    canvas_column: str = ""  # the last `export --column`
    section_dates: dict[str, AwareDatetime] = {}  # the due dates of the sections that have their own
    excused: list[str] = []  # here; Canvas's own excusals are in its roster


class Marking(ClassRecord):
    """Who marks an assignment's written answers."""

    place = "marking.json"
    markers: list[str] = []
    given: dict[str, str] = {}  # the marker of each NOTEBOOK/CELL/STUDENT


class Receipt(ClassRecord):
    """What the LMS said of one student's submission."""

    place = "receipts/{student}.json"
    lms: Literal["canvas", "moodle"] | None = None
    lms_id: str = ""  # Canvas's user id, or Moodle's participant number, which differs between assignments
    uploads: dict[str, str] = {}  # by each upload's own name, the LMS's prefix to it, by which feedback finds its way
    late: bool = False
    refused: str = ""  # why their files were not taken
    refused_over: str = ""  # a digest of what submitted/ held then; the refusal stands until that changes
    refused_bytes: int = 0  # the size of that upload, by which it is known when it comes again
    draft: bool = False  # the last worksheet said that it was not handed in
    lms_grade: str = ""  # the grade in that worksheet
    taken: dict[str, str] = {}  # by the digest of each file as it was uploaded, the notebook that it is, or ""
    superseded: list[str] = []  # the digests of files that later uploads replaced
    time: AwareDatetime | None = None  # the last that an import gave
    outdated_times: list[AwareDatetime] = []  # those of uploads that later ones replaced
    collected: str = ""  # the last submission that came from the exchange
    checked: AwareDatetime | None = None  # when an import last found them, or `class accept` named them
    accepted: str = ""  # a digest of the work that `class accept` let stand


class UnmatchedUpload(BaseModel, frozen=True):
    """The sender of an upload that matched nobody."""

    lms: Literal["canvas", "moodle"] | None
    lms_id: str
    name: str
    download: str
    found: AwareDatetime


class Imports(ClassRecord):
    """What is known of an assignment's imports as a whole."""

    place = "imports.json"
    last: AwareDatetime | None = None
    unmatched: list[UnmatchedUpload] = []
    moodle_maximum: float | None = None


class Grading(ClassRecord):
    """What `class grade` last did for one student."""

    place = "gradings/{student}.json"
    done: bool = False
    work: str = ""  # a digest of the submitted files
    tests: str = ""  # and of all that judged them
    device: str = ""
    seed: int | None = None
    marked: list[str] = []  # the cells, as NOTEBOOK/CELL, that a person has marked
    marked_answers: dict[str, str] = {}  # while changed work awaits grading, a digest of what was marked, by notebook
    marks_before: dict[str, float] = {}  # by NOTEBOOK/CELL, until a regrade has listed how they changed


class Withdrawn(ClassRecord):
    """The marks and comments of cells that were removed after grading, as nbgrader's API gives them."""

    place = "withdrawn.json"
    records: list[dict[str, Any]] = []
