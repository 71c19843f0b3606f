"""A small class, from release to feedback, through real nbgrader."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbgrader.api import Gradebook

from autograder.answer import Answer
from autograder.classroom.cells import answer_cells, answers_in, grade_id
from autograder.classroom.commands import create_course, nbgrader
from autograder.course import Course
from autograder.exercises import find_exercise

COMPLETE, BLANK = "complete", "blank"


@dataclass(frozen=True)
class Mark:
    awarded: float | None  # None: to be regraded
    possible: float


class Demo:
    def __init__(self, original: Course, folder: Path, week: str, device: str) -> None:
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
        """Yields a line for each step as it ends."""
        create_course(self._original, self.course.root, self._week)
        yield "Generated the student notebooks"
        nbgrader(self.course.root, "release_assignment", self._week)
        yield f"Released {self._week}"
        yield from self._for_each_student(self._submit)
        nbgrader(self.course.root, "collect", self._week)
        yield f"Collected {len(self.students)} submissions"
        yield from self._for_each_student(self._autograde)
        nbgrader(self.course.root, "generate_feedback", self._week)
        yield "Wrote the feedback pages"

    def marks(self) -> dict[str, dict[str, Mark]]:
        """The automatic marks from the gradebook, by student and test cell, in the order of the course."""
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

    def _for_each_student(self, step: Callable[[str], str]) -> Iterator[str]:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            # Blank work is quick, so it goes last, where it fills a gap.
            futures = [pool.submit(step, student) for student in sorted(self.students, key=BLANK.__eq__)]
            yield from (future.result() for future in as_completed(futures))

    def _submit(self, student: str) -> str:
        home = self.folder / "students" / student
        home.mkdir(parents=True)
        exchange = [f"--Exchange.root={self.course.root / 'exchange'}", f"--Exchange.cache={home / '.cache'}"]
        options = [self._week, "--course=kernel-course", *exchange]
        nbgrader(home, "fetch_assignment", *options)
        if student != BLANK:
            for path in (home / self._week).glob("*.ipynb"):
                fill_in(path, lambda exercise_id: self._answer(student, exercise_id))
        nbgrader(home, "submit", *options, f"--student={student}")
        return f"Submitted {student}"

    def _answer(self, student: str, exercise_id: str) -> Answer:
        """A sample is the reference solutions, but for the files in its own folder."""
        sample = self.course.solutions / "samples" / self._week / student
        files = {"cuda": sample / f"{exercise_id}.cu", "python": sample / f"{exercise_id}.py"}
        own = {part: path.read_text(encoding="utf-8") for part, path in files.items() if path.exists()}
        return self.course.solution(exercise_id).model_copy(update=own)

    def _autograde(self, student: str) -> str:
        # The samples are the course's own, so the demo works without confinement.
        options = [f"--student={student}", f"--ExecuteTests.device={self._device}", "--ExecuteTests.confine=False"]
        nbgrader(self.course.root, "autograde", self._week, *options)
        return f"Autograded {student}"


def fill_in(path: Path, answer_to: Callable[[str], Answer]) -> None:
    """Type answers into a released notebook, as a student would."""
    notebook = nbformat.read(path, as_version=4)
    texts: dict[str, str] = {}
    for exercise_id in answers_in(notebook):
        texts |= answer_cells(find_exercise(exercise_id), answer_to(exercise_id))
    for cell in notebook.cells:
        cell.source = texts.get(grade_id(cell), cell.source)
    nbformat.write(notebook, path)
