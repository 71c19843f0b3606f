"""Run a rebuilt notebook's setup cell and tests, and nothing else. This needs no gradebook and no course folder."""

import contextlib
import copy
import os
import secrets
from pathlib import Path
from typing import Any, Self

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_output

from autograder.child_process import ChildProcess
from autograder.classroom.cell_server import OUTPUTS, CellRequest
from autograder.classroom.cells import SETUP, answers_in, grade_id, is_test
from autograder.course import Course, CourseError
from autograder.devices.choice import DeviceChoice
from autograder.notebook.workspace import Submission
from autograder.plan import Record
from autograder.startup import module_command

TEST_SECONDS = 1800  # answers have their own, much shorter limits; this one includes waiting for a turn on the GPU


class Job(Record):
    notebook: dict[str, Any]
    submission: Submission
    timeout: int | None = TEST_SECONDS

    @classmethod
    def of(
        cls,
        notebook: NotebookNode,
        course: Course,
        student: str,
        device: DeviceChoice = "auto",
        seed: int | None = None,
        confine: bool = True,
        timeout: int | None = TEST_SECONDS,
    ) -> Self:
        """Make the job for a notebook that holds the student's answers and the hidden tests."""
        answers, references = answers_in(notebook), {}
        for name in answers:
            with contextlib.suppress(CourseError):  # that exercise's tests will say so
                references[name] = course.solution(name)
        submission = Submission(
            student=student,
            answers=answers,
            references=references,
            course_root=course.root,
            device=device,
            seed=secrets.randbits(32) if seed is None else seed,
            confine=confine,
        )
        return cls(notebook=notebook, submission=submission, timeout=timeout)


class Runner:
    """Keeps one process, and so its imports, from notebook to notebook. A crash or a hang there costs one test."""

    def __init__(self) -> None:
        self._process = _cell_server(None)
        self._folder: Path | None = None

    def run(self, job: Job) -> NotebookNode:
        notebook = nbformat.from_dict(copy.deepcopy(job.notebook))
        if self._folder != job.submission.course_root:
            self.close()
            self._folder = job.submission.course_root
            self._process = _cell_server(self._folder)
        setup = "\n".join(cell.source for cell in notebook.cells if grade_id(cell) == SETUP)
        begun = False
        for cell in filter(is_test, notebook.cells):
            try:
                if not begun:
                    self._ask(CellRequest(source=setup, submission=job.submission), job.timeout)
                    begun = True
                cell.outputs = self._ask(CellRequest(source=cell.source), job.timeout)
            except (TimeoutError, ChildProcessError) as error:
                cell.outputs = [new_output("error", ename=type(error).__name__, evalue=str(error), traceback=[])]
                begun = False
        return notebook

    def close(self) -> None:
        self._process.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, request: CellRequest, timeout: int | None) -> list[NotebookNode]:
        try:
            with self._process.exchange(timeout) as channel:
                channel.send_line(request.model_dump_json())
                line = channel.receive_line()
        except TimeoutError:
            raise TimeoutError(f"the test was still running after {timeout} seconds") from None
        return [nbformat.from_dict(output) for output in OUTPUTS.validate_json(line)]


def _cell_server(folder: Path | None) -> ChildProcess:
    return ChildProcess(
        "the grader's process",
        module_command("autograder.classroom.cell_server"),
        {name: value for name, value in os.environ.items() if name != "NBGRADER_EXECUTION"},
        folder=folder if folder and folder.is_dir() else None,
        own_session=False,
    )
