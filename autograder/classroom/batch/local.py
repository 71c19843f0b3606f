"""Workers on this machine: child processes that are spoken to through pipes, so nobody else can reach them."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from autograder.classroom.batch.task import Task, clear_desk, perform
from autograder.course import CourseError
from autograder.startup import module_command

_ATTEMPTS = 2  # a worker that dies is replaced, and its task tried again


class Worker:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self._environment = os.environ | variables
        self._interrupted = False
        self._process = self._start()

    def perform(self, task: Task) -> dict[str, dict[str, Any]]:
        """Return what `perform(task)` returns in the worker's process."""
        for _ in range(_ATTEMPTS):
            assert self._process.stdin and self._process.stdout
            try:
                pickle.dump(task, self._process.stdin)
                self._process.stdin.flush()
                executed, problem = pickle.load(self._process.stdout)
            except (BrokenPipeError, EOFError, pickle.UnpicklingError):
                self.close()
                if self._interrupted:
                    break
                self._process = self._start()
                continue
            if problem:
                raise CourseError(problem)
            return dict(executed)
        raise CourseError("Its worker's process ended.")

    def interrupt(self) -> None:
        """Abandon the task in hand, if there is one. Another thread may be waiting in `perform`."""
        self._interrupted = True
        self._process.terminate()

    def close(self) -> None:
        """The process cleans up and exits when its input closes."""
        with contextlib.suppress(BrokenPipeError), self._process:
            pass

    def _start(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            module_command(__name__),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._environment,
            start_new_session=True,  # Ctrl-C reaches the driver alone, which then interrupts each worker
        )


def _serve() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with contextlib.suppress(EOFError, BrokenPipeError, KeyboardInterrupt), replies:
        while True:
            pickle.dump(_outcome(pickle.load(sys.stdin.buffer)), replies)
            replies.flush()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    clear_desk()


def _outcome(task: Task) -> tuple[dict[str, dict[str, Any]], str]:
    try:
        return perform(task), ""
    except Exception as error:
        return {}, str(error) if isinstance(error, CourseError) else f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    _serve()
