"""Workers on this machine: child processes that open no port, so nobody else can reach them."""

import contextlib
import os
import signal
from collections.abc import Mapping
from typing import Any

from autograder.child_process import ChildProcess, parent_channel
from autograder.classroom.batch.task import Task, close_worker_directory, perform
from autograder.course import CourseError
from autograder.startup import module_command

_ATTEMPTS = 2  # a worker that dies is replaced, and its task tried again


class Worker:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self._process = ChildProcess("a worker", module_command(__name__), os.environ | variables, cleans_up=True)
        self._process.start()
        self._interrupted = False

    def perform(self, task: Task) -> dict[str, dict[str, Any]]:
        """Return what `perform(task)` returns in the worker's process."""
        for _ in range(_ATTEMPTS):
            if self._interrupted:
                break
            try:
                with self._process.exchange() as channel:
                    channel.send_pickle(task)
                    executed, problem = channel.receive_pickle()
            except ChildProcessError:
                continue
            if problem:
                raise CourseError(problem)
            return dict(executed)
        raise CourseError("Its worker's process ended.")

    def interrupt(self) -> None:
        """Abandon the running task, if any. Ctrl-C reaches only the parent, which calls this for each worker."""
        self._interrupted = True
        self._process.terminate()

    def close(self) -> None:
        self._process.close()


def _serve() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    parent = parent_channel()
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            parent.send_pickle(_outcome(parent.receive_pickle()))
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    close_worker_directory()


def _outcome(task: Task) -> tuple[dict[str, dict[str, Any]], str]:
    try:
        return perform(task), ""
    except Exception as error:
        return {}, str(error) if isinstance(error, CourseError) else f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    _serve()
