"""Run the `nbgrader` command in a process of its own, forked from one that has done its slow imports."""

import multiprocessing
import os
import sys
import tempfile

from autograder.classroom.records.folder import nbgrader_environment
from autograder.course import CourseError

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["nbgrader.apps.nbgraderapp", "autograder.classroom.config", __name__])


def nbgrader(folder, *arguments):
    """Raise CourseError, with the end of the log, if the command fails."""
    with tempfile.NamedTemporaryFile("r", errors="replace") as log:
        process = _PROCESSES.Process(
            target=_main, args=(folder, arguments, os.environ | nbgrader_environment(), log.name)
        )
        process.start()
        process.join()
        if process.exitcode:
            raise CourseError(f"`nbgrader {' '.join(arguments)}` failed:\n{log.read()[-4000:]}")


def _main(folder, arguments, environment, log):
    from nbgrader.apps import nbgraderapp

    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(log, os.O_WRONLY), 2)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv = ["nbgrader", *arguments]
    nbgraderapp.main()
