"""A small class, from release to feedback, through real nbgrader."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbgrader.api import Gradebook
from nbgrader.converters import GenerateFeedback

from autograder.answer import Answer
from autograder.classroom.batch.driver import Batch
from autograder.classroom.batch.pools import local_pool
from autograder.classroom.batch.queueing import enqueue
from autograder.classroom.cells import answer_cells, answers_in, grade_id
from autograder.classroom.commands import create_course
from autograder.classroom.records.folder import Classroom
from autograder.course import Course, CourseError
from autograder.devices.choice import DeviceChoice
from autograder.exercises import find_exercise

COMPLETE, BLANK = "complete", "blank"


@dataclass(frozen=True)
class Mark:
    awarded: float | None  # None: to be regraded
    possible: float


class Demo:
    def __init__(self, original: Course, folder: Path, week: str, device: DeviceChoice) -> None:
        self._original, self.folder, self._week, self._device = original, folder, week, device
        self.course = Course(folder / "course")
        samples = sorted(path.name for path in (original.solutions / "samples" / week).glob("*") if path.is_dir())
        self.students = [COMPLETE, BLANK, *samples]

    @property
    def step_count(self) -> int:
        return 4 + 2 * len(self.students)

    @property
    def feedback(self) -> Path:
        return self.course.root / "feedback"

    def run(self) -> Iterator[str]:
        """Run the steps, and yield a line for each as it ends."""
        classroom = Classroom.open(create_course(self._original, self.course.root, self._week))
        classroom.config.ExecuteTests.confine = False  # the samples are the course's own
        yield "Generated the student notebooks"
        classroom.exchange("ReleaseAssignment", self._week)
        yield f"Released {self._week}"
        for student in self.students:
            self._submit(classroom, student)
            yield f"Submitted {student}"
        classroom.exchange("Collect", self._week)
        yield f"Collected {len(self.students)} submissions"
        yield from self._autograde(classroom)
        classroom.convert(GenerateFeedback, self._week, "*")
        yield "Wrote the feedback pages"

    def marks(self) -> dict[str, dict[str, Mark]]:
        """Return the automatic marks from the gradebook, by student and test cell, in the order of the course."""
        with Gradebook(f"sqlite:///{self.course.root / 'gradebook.db'}") as gradebook:
            return {
                student: {
                    grade.name: Mark(grade.auto_score, grade.max_score)
                    for notebook in sorted(
                        gradebook.find_submission(self._week, student).notebooks, key=lambda n: n.name
                    )
                    for grade in notebook.grades
                    if grade.cell_type == "code"
                }
                for student in self.students
            }

    def _submit(self, classroom: Classroom, student: str) -> None:
        home = self.folder / "students" / student
        home.mkdir(parents=True)
        places = {"assignment_dir": str(home), "cache": str(home / ".cache")}
        classroom.exchange("FetchAssignment", self._week, **places)
        if student != BLANK:
            for path in (home / self._week).glob("*.ipynb"):
                fill_in(path, lambda exercise_id: self._answer(student, exercise_id))
        classroom.exchange("Submit", self._week, student, **places)

    def _answer(self, student: str, exercise_id: str) -> Answer:
        """Return a sample student's answer: the reference solution, unless the sample's folder has its own file."""
        sample = self.course.solutions / "samples" / self._week / student
        files = {"cuda": sample / f"{exercise_id}.cu", "python": sample / f"{exercise_id}.py"}
        own = {part: path.read_text(encoding="utf-8") for part, path in files.items() if path.exists()}
        return self.course.solution(exercise_id).model_copy(update=own)

    def _autograde(self, classroom: Classroom) -> Iterator[str]:
        """Grade as `class grade` does, but with a worker for each core even on a GPU."""
        with classroom.lock(), local_pool(min(len(self.students), len(os.sched_getaffinity(0)))) as pool:
            queue = enqueue(classroom, self._week, self._device, (), force=False)
            queue.sort(key=BLANK.__eq__)  # blank work is quick, so it goes last, where it fills a gap
            for outcome in Batch(classroom, self._week, self._device).run(queue, pool):
                if outcome.problem:
                    raise CourseError(f"Grading {outcome.student} failed: {outcome.problem}")
                yield f"Autograded {outcome.student}"


def fill_in(path: Path, answer_to: Callable[[str], Answer]) -> None:
    """Type answers into a released notebook, as a student would."""
    notebook = nbformat.read(path, as_version=4)
    texts: dict[str, str] = {}
    for exercise_id in answers_in(notebook):
        texts |= answer_cells(find_exercise(exercise_id), answer_to(exercise_id))
    for cell in notebook.cells:
        cell.source = texts.get(grade_id(cell), cell.source)
    nbformat.write(notebook, path)
