"""nbgrader's autograde in two halves, with the tests run between them by a pool. Only this process writes."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any

import nbformat
from nbgrader.converters import Autograde
from nbgrader.preprocessors import CheckCellMetadata

from autograder.classroom.batch.pools import LOST, Pool
from autograder.classroom.batch.task import Task, release
from autograder.classroom.cells import answers_digest
from autograder.classroom.execute_tests import ExecuteTests
from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.lateness import Lateness
from autograder.classroom.records.standing import withhold_marks
from autograder.classroom.records.store import Grading
from autograder.classroom.runner import Job
from autograder.course import Course, CourseError
from autograder.devices.choice import DeviceChoice

POLL_SECONDS = 5
_QUIET = logging.Logger("nbgrader", logging.ERROR)  # its warnings are in the statuses


@dataclass(frozen=True)
class Outcome:
    student: str
    problem: str = ""


class _AutogradeFolder(Autograde):
    """Stock Autograde passes over a folder with no .ipynb file at its top. TakeAnswers looks further."""

    def init_notebooks(self) -> None:
        folder = self._format_source(self.coursedir.assignment_id, self.coursedir.student_id)
        self.assignments = {folder: [f"{folder}/any.ipynb"]}


class Batch:
    def __init__(self, classroom: Classroom, assignment: str, device: DeviceChoice) -> None:
        self._classroom, self._assignment, self._device = classroom, assignment, device
        self._notebooks = classroom.notebooks(assignment)
        self._course = Course(classroom.root)
        self._own_files = {
            str(path.relative_to(classroom.root)): path.read_bytes() for path in self._course.own_files()
        }
        self._settings = ExecuteTests(config=classroom.config)
        # The cells' metadata is the released notebook's, which was checked when it was made.
        autograde, skipped = Autograde(config=classroom.config), (ExecuteTests, CheckCellMetadata)
        self._before = [step for step in autograde.sanitize_preprocessors if step not in skipped]
        self._after = [step for step in autograde.autograde_preprocessors if step not in skipped]

    def run(self, queue: Sequence[str], pool: Pool) -> Iterator[Outcome]:
        """Grade the students in `queue`, and yield each outcome.

        Only a few are loaded at a time, so memory does not grow with the class.
        """
        waiting, running = deque(queue), dict[Future[Any], str]()
        while waiting or running:
            room = pool.workers() + pool.spare - len(running)
            if waiting and room > 0:
                student = waiting.popleft()
                try:
                    task = self._stage(student)
                except Exception as error:
                    yield self._failed(student, error)
                else:
                    running[pool.submit(task)] = student
            for future in wait(running, 0 if waiting and room > 1 else POLL_SECONDS, FIRST_COMPLETED).done:
                if future.cancelled():
                    raise CourseError(LOST)
                student = running.pop(future)
                try:
                    self._commit(student, future.result())
                except Exception as error:
                    yield self._failed(student, error)
                else:
                    yield Outcome(student)

    def _stage(self, student: str) -> Task:
        """Rebuild a student's notebooks with nbgrader's first pass, and return the task that runs their tests."""
        classroom, settings = self._classroom, self._settings
        grading = Grading.load(classroom.root, self._assignment, student)
        steps = {"sanitize_preprocessors": self._before, "autograde_preprocessors": []}
        classroom.convert(_AutogradeFolder, self._assignment, student, **steps)
        folder, jobs = classroom.folder("autograded", student, self._assignment), {}
        seed = grading.seed if settings.seed is None else settings.seed
        for name in self._notebooks:
            notebook = nbformat.read(folder / f"{name}.ipynb", as_version=4)
            jobs[name] = Job.of(notebook, self._course, student, self._device, seed, settings.confine, settings.timeout)
        return Task(release=release(), own_files=self._own_files, jobs=jobs)

    def _commit(self, student: str, executed: dict[str, dict[str, Any]]) -> None:
        """Save a student's executed notebooks and marks. This is idempotent, so it is safe to repeat."""
        classroom, assignment = self._classroom, self._assignment
        with classroom.gradebook() as gradebook:
            for name, data in executed.items():
                notebook = nbformat.from_dict(data)
                names = {"student": student, "assignment": assignment, "notebook": name}
                resources = {"nbgrader": names | {"db_url": classroom.db_url}}
                for step in self._after:
                    notebook, resources = step(config=classroom.config, log=_QUIET)(notebook, resources)
                path = classroom.folder("autograded", student, assignment) / f"{name}.ipynb"
                mode = path.stat().st_mode
                path.unlink()  # nbgrader makes it read-only
                nbformat.write(notebook, path)
                path.chmod(mode)
            grading = Grading.load(classroom.root, assignment, student)
            answers = {name: answers_digest(nbformat.from_dict(data)) for name, data in executed.items()}
            changed = {name for name, old in grading.marked_answers.items() if old != answers.get(name)}
            marked = [cell for cell in grading.marked if cell.partition("/")[0] not in changed]
            submission = gradebook.find_submission(assignment, student)
            for grade in (grade for notebook in submission.notebooks for grade in notebook.grades):
                if grade.manual_score is not None and f"{grade.notebook.name}/{grade.name}" in marked:
                    grade.needs_manual_grade = False  # nbgrader would ask for it again after every regrade
            Lateness(classroom, gradebook).apply_penalty(submission)
            gradebook.db.commit()
        grading.changed(done=True, marked=marked, marked_answers={}).save(classroom.root, assignment, student)

    def _failed(self, student: str, error: Exception) -> Outcome:
        reason = str(error) if isinstance(error, CourseError) else f"{type(error).__name__}: {error}"
        withhold_marks(self._classroom, self._assignment, student, self._notebooks, f"Grading failed. {reason[:500]}")
        return Outcome(student, reason)
