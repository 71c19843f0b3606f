"""The server's side of confinement: how it shuts a child in, measures all that the child starts, and ends it."""

import contextlib
import ctypes
import json
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from autograder.planner import landlock
from autograder.shared_cache import CACHE_VARIABLE, shared_cache

MEMORY_BYTES = 4 << 30
MAX_THREADS = 128  # over all of a confined answer's processes
FILE_BYTES = 64 << 20  # of any one file: printed text and the reply too
SCRATCH_BYTES = 256 << 20
_ENTRY_BYTES = 16 << 10  # the least that a file or folder counts for under Landlock, which limits their number
_FOLDER_DEPTH = 32
_OPEN_FILES = 256
_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 1, 4, 36


class Isolation:
    """No confinement: a child has a process group, which it can leave. `scratch` is for the children's files."""

    spool: str | None = None  # the folder for a child's printed text and reply, if not the usual temporary one

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        scratch.mkdir()

    def cache(self) -> Path:
        """Return the folder for compiled kernels."""
        shared = shared_cache()
        if not shared and (named := os.environ.get(CACHE_VARIABLE)):
            print(f"Compiled kernels are not kept in {named}, since others can write to it.", file=sys.stderr)
        return shared or self.scratch / "cache"

    def enter(self) -> None:
        """Shut this process in. A child calls it just after the fork, with its own files open and no others."""
        os.setsid()

    def exceeded_limit(self, child: int) -> str:
        """Say which limit the child and its descendants have passed together, if any."""
        return ""

    def end(self, child: int) -> None:
        """Kill the child and what it started, and wait for them."""
        _kill(child, -child)
        os.waitpid(child, 0)


class _Bubblewrap(Isolation):
    """As process 1 of its namespace, the server sees only an answer's processes, and none of them can kill it."""

    spool = "/dev/shm"  # so that an answer which fills /tmp can still be told so

    def __init__(self, scratch: Path) -> None:
        if os.getpid() != 1:
            raise RuntimeError("the server is not inside bubblewrap")
        super().__init__(scratch)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # process 1 gets only the signals that it handles
        _prctl(_PR_SET_DUMPABLE, 0)  # closes its memory and its pipes to its children

    def exceeded_limit(self, child: int) -> str:
        return _too_much_running([_live_thread(pid) for pid in psutil.pids() if pid != 1])

    def end(self, child: int) -> None:
        _kill(-1)
        _wait_for(-1)


class _Landlock(Isolation):
    """The server stays outside. A child confines itself, and neither it nor its descendants can leave its group."""

    def __init__(self, scratch: Path, visible: Sequence[str], hidden: Sequence[str]) -> None:
        super().__init__(scratch.resolve())
        self._rules = landlock.Rules(map(Path, visible), [*map(Path, hidden)], self.scratch)
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # so that it can wait for orphans

    def enter(self) -> None:
        super().enter()
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES, _OPEN_FILES))
        os.umask(0o077)
        self._rules.enforce()

    def exceeded_limit(self, child: int) -> str:
        threads = [_live_thread(pid) for pid in psutil.pids() if _group_of(pid) == child]
        if running := _too_much_running(threads):
            return running
        if self._overfull(threads):
            return f"No space left: the answer's files took over {SCRATCH_BYTES >> 20} MiB."
        return ""

    def end(self, child: int) -> None:
        _kill(child, -child)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(child, 0)
        _wait_for(-child)
        if self._overfull([]):  # `find`, since the folders may be nested too deeply for shutil
            subprocess.run(["find", self.scratch, "-mindepth", "1", "-delete"], check=True)

    def _overfull(self, threads: Sequence[Path]) -> bool:
        """Return whether the scratch files, with those deleted but still in use, pass the limit."""
        total = sum({inode: size for thread in threads for inode, size in self._deleted_files(thread)}.values())
        folders = [str(self.scratch)]
        while folders and total <= SCRATCH_BYTES:
            try:
                with os.scandir(folders.pop()) as entries:
                    for entry in entries:
                        with contextlib.suppress(FileNotFoundError):
                            total += max(entry.stat().st_size, _ENTRY_BYTES)
                        folders += [entry.path] if entry.is_dir() else []
                        if entry.path.count("/") > len(self.scratch.parts) + _FOLDER_DEPTH:
                            return True
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:  # such as a path too long to measure
                return True
        return total > SCRATCH_BYTES

    def _deleted_files(self, thread: Path) -> Iterator[tuple[int, int]]:
        """Yield the inode and size of each deleted scratch file that a thread still uses.

        One that is only mapped has no size to ask for, and counts as the largest allowed.
        """
        mapped = rb"(\d+) +%b/.* \(deleted\)$" % re.escape(bytes(self.scratch))
        with contextlib.suppress(OSError):  # it has just ended
            for line in (thread / "maps").read_bytes().splitlines():
                if line.endswith(b"(deleted)") and (found := re.search(mapped, line)):
                    yield int(found[1]), FILE_BYTES
            for handle in (thread / "fd").iterdir():
                with contextlib.suppress(OSError):
                    if handle.readlink().is_relative_to(self.scratch) and not (status := handle.stat()).st_nlink:
                        yield status.st_ino, status.st_size


def from_arguments(scratch: Path) -> Isolation:
    """Return the Isolation that `confinement.confined` named on this process's command line, and make `scratch`."""
    option, _, settings = sys.argv[-1].partition("=")
    if option != "--confinement":
        return Isolation(scratch)
    mechanism, visible, hidden = json.loads(settings)
    return _Bubblewrap(scratch) if mechanism == "bubblewrap" else _Landlock(scratch, visible, hidden)


def _too_much_running(threads: Sequence[Path]) -> str:
    """Say which limit these processes pass together, if any.

    Resource limits do not bind root, and do not add up processes. psutil cannot tell shared memory from mapped files.
    """
    count = kilobytes = 0
    for thread in threads:
        with contextlib.suppress(OSError):  # it has just ended
            fields = dict(re.findall(rb"^(\w+):\s+(\d+)", (thread / "status").read_bytes(), re.MULTILINE))
            count += int(fields.get(b"Threads", 1))
            kilobytes += int(fields.get(b"RssAnon", 0)) + int(fields.get(b"RssShmem", 0))
    if count > MAX_THREADS:
        return f"The answer started over {MAX_THREADS} processes or threads."
    if kilobytes << 10 > MEMORY_BYTES:
        return f"The answer used over {MEMORY_BYTES >> 30} GiB of memory."
    return ""


def _live_thread(pid: int) -> Path:
    """Return the /proc folder of a process's newest thread. psutil reads the first, which may have ended."""
    with contextlib.suppress(OSError, IndexError):
        return list(Path(f"/proc/{pid}/task").iterdir())[-1]
    return Path(f"/proc/{pid}")


def _group_of(pid: int) -> int | None:
    with contextlib.suppress(OSError):
        return os.getpgid(pid)
    return None


def _kill(*targets: int) -> None:
    for target in targets:
        with contextlib.suppress(ProcessLookupError):
            os.kill(target, signal.SIGKILL)


def _wait_for(target: int) -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(target, 0)


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _try() -> None:
    """Exit with 0 if a child can be shut in, and then write a file and start a program."""
    with tempfile.TemporaryDirectory() as home:
        isolation = from_arguments(Path(home, "scratch"))
        if (child := os.fork()) == 0:
            try:
                isolation.enter()
                (isolation.scratch / "file").write_text("")
                os.execv(sys.executable, [sys.executable, "-I", "-S", "-c", ""])
            except OSError as error:
                print(error, file=sys.stderr, flush=True)
            finally:
                os._exit(1)
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    _try()
