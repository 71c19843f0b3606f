"""The state behind one notebook: the text of its answer cells, its judge, and its latest verdicts."""

import atexit
import os
from functools import cache
from pathlib import Path

from autograder.answer import Answer, Reference
from autograder.course import Course, CourseError
from autograder.devices.choice import DeviceChoice
from autograder.judge.judge import Judge
from autograder.judge.verdict import SpeedVerdict, Verdict
from autograder.lessons.catalog import use_course
from autograder.notebook.history import History
from autograder.plan import Part, Record


class Submission(Record):
    """All that the process which runs the hidden tests learns of a student's notebook."""

    student: str
    answers: dict[str, Answer]
    references: dict[str, Answer]
    course_root: Path
    device: DeviceChoice
    seed: int
    confine: bool


class Workspace:
    def __init__(self) -> None:
        if os.environ.get("NBGRADER_EXECUTION") == "autograde":
            raise CourseError("nbgrader is running the student's own cells. Run it beside nbgrader_config.py.")
        self.submission: Submission | None = None
        self.answers: dict[str, Answer] = {}
        self.history = History()
        self.judge = Judge()
        self.verdicts: dict[str, Verdict] = {}
        self.graded: dict[str, Verdict] = {}  # by the hidden tests
        self.speeds: dict[str, SpeedVerdict] = {}
        self.estimates: dict[tuple[object, ...], dict[str, float]] = {}  # of `.time()`: seconds by each text's digest

    def begin(self, submission: Submission) -> None:
        """Turn to a submitted notebook. A judge, with its sandbox and its GPU process, serves only one student."""
        use_course(Course(submission.course_root))
        last, shared = self.submission, {"student", "device", "confine"}
        if last is None or last.model_dump(include=shared) != submission.model_dump(include=shared):
            previous, self.judge = self.judge, Judge(submission.device, submission.confine)
            self.judge.sandbox.take_references_from(previous.sandbox)
            previous.close()
        self.submission, self.answers, self.graded = submission, dict(submission.answers), {}

    def reference(self, name: str) -> Reference:
        if self.submission and name not in self.submission.references:
            raise CourseError(f"There is no reference solution {name}.py in kernels_solution/.")
        answer = self.submission.references[name] if self.submission else Course.find().solution(name)
        return Reference(python=answer.python, cuda=answer.cuda)

    def answer(self, name: str) -> Answer:
        return self.answers.get(name, Answer())

    def store(self, name: str, part: Part, text: str) -> None:
        """Store a cell's text as part of an answer, which moves to the end, where `kernels.NAME` looks first."""
        self.answers[name] = self.answers.pop(name, Answer()).model_copy(update={part: text})


@cache
def workspace() -> Workspace:
    created = Workspace()
    atexit.register(lambda: created.judge.close())
    return created
