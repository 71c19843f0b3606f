"""Use spare cores in a search: run its costly checks in forks, and go on as if they had passed.

If they all do, the search has done just what it does on one core. If one does not, for whatever reason, the search
starts again with no forks, and leaves out only the checks that are known to pass. So cores change only the wait.
"""

import os
import signal
import sys
from collections.abc import Callable, Hashable
from typing import NoReturn, TypeVar

_MAX_FORKS = 3  # the search seldom keeps more busy, and each takes memory
_FORK_SECONDS = 60  # a fork lacks its parent's other threads, and a library might wait for one of them

_Result = TypeVar("_Result")


def room_for_forks() -> int:
    """Return how many may run at once. A process that is held to one thread, like a class's worker, has none."""
    cores = 1 if os.environ.get("OMP_NUM_THREADS") == "1" else len(os.sched_getaffinity(0))
    return min(cores, _MAX_FORKS) if cores > 1 else 0


class _MispredictedError(Exception):
    """A check that was taken to pass did not."""


class Speculation:
    def __init__(self) -> None:
        self._room, self._count = 0, 0
        self._running: dict[int, Hashable] = {}  # by process id
        self._passed = set[Hashable]()

    def run(self, search: Callable[[], _Result], forks: int) -> _Result:
        """Return the result of a search, which must start afresh at each call and make its checks through `check`."""
        self._room = forks
        try:
            result = search()
            self._collect(wait=True)
        except _MispredictedError:
            self._stop()
            self._count = 0
            result = search()
        finally:
            self._stop()
        return result

    def check(self, name: Hashable, check: Callable[[], None], is_costly: bool = True) -> None:
        """Make a check that has no effect but to raise an exception. Its name tells it from others."""
        self._count += 1
        if (key := (self._count, name)) in self._passed:
            return
        self._collect(wait=False)
        if is_costly and len(self._running) < self._room and (pid := _fork(check)):
            self._running[pid] = key
        else:
            check()
            self._passed.add(key)

    def _collect(self, wait: bool) -> None:
        for pid in list(self._running):
            ended, status = os.waitpid(pid, 0 if wait else os.WNOHANG)
            if ended:
                key = self._running.pop(pid)
                if status:
                    raise _MispredictedError
                self._passed.add(key)

    def _stop(self) -> None:
        self._room = 0
        while self._running:
            pid, _ = self._running.popitem()
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _fork(check: Callable[[], None]) -> int | None:
    """Start a check in a fork, which no interrupt reaches. Return its process id, or None if the system refuses."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        return os.fork() or _exit_after(check)
    except OSError:
        return None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _exit_after(check: Callable[[], None]) -> NoReturn:
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_FORK_SECONDS)
        if torch := sys.modules.get("torch"):  # an oracle may use it, and its threads are gone
            torch.set_num_threads(1)
        check()
        os._exit(0)
    finally:
        os._exit(1)
