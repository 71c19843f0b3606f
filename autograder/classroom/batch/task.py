"""One student's notebooks, with all that a worker needs to grade them. It has no gradebook and no course folder."""

import tempfile
import threading
import weakref
from importlib import metadata
from pathlib import Path
from typing import Any

from autograder.classroom.runner import Job, Runner
from autograder.course import CourseError
from autograder.plan import Record
from autograder.planner.confinement import require_confinement


class Task(Record):
    release: str
    own_files: dict[str, bytes]  # the instructor's own lessons and exercises
    jobs: dict[str, Job]  # by notebook


def release() -> str:
    try:
        return metadata.version("kernel-course")
    except metadata.PackageNotFoundError:
        return "a checkout"


class WorkerDirectory:
    """A test runner, and a temporary copy of the instructor's own files. Both last from task to task."""

    def __init__(self, own_files: dict[str, bytes]) -> None:
        self.own_files, self.runner = own_files, Runner()
        self._folder = tempfile.TemporaryDirectory(prefix="kernel-course-worker-")
        self.root = Path(self._folder.name)
        weakref.finalize(self, self.runner.close)  # when a worker exits, and before the folder goes
        for name, data in own_files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(data)

    def close(self) -> None:
        self.runner.close()
        self._folder.cleanup()


_directories: dict[int, WorkerDirectory] = {}


def perform(task: Task) -> dict[str, dict[str, Any]]:
    """Run a student's tests, and return the executed notebooks. It changes nothing, so it is safe to repeat."""
    if task.release != release():
        raise CourseError(f"A worker has kernel-course {release()}, and the course folder has {task.release}.")
    thread = threading.get_ident()
    if thread not in _directories or _directories[thread].own_files != task.own_files:
        if any(job.submission.confine for job in task.jobs.values()):
            require_confinement()
        close_worker_directory()
        _directories[thread] = WorkerDirectory(task.own_files)
    directory, executed = _directories[thread], {}
    for name, job in task.jobs.items():
        submission = job.submission.model_copy(update={"course_root": directory.root})
        executed[name] = directory.runner.run(job.model_copy(update={"submission": submission})).dict()
    return executed


def close_worker_directory() -> None:
    if directory := _directories.pop(threading.get_ident(), None):
        directory.close()
