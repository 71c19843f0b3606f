"""Confine a process with Landlock and seccomp, which need neither namespaces nor privileges.

Only the rights of Landlock's first ABI are used, so every kernel from 5.13 on behaves alike. What later ABIs added
(truncation, sockets, signals and ioctls) is refused by the seccomp filter.
"""

import ctypes
import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from enum import IntFlag, auto
from pathlib import Path

from autograder.planner import seccomp

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # system calls, alike on every processor
_PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522
_libc = ctypes.CDLL(None, use_errno=True)


class Access(IntFlag):
    EXECUTE = auto()
    WRITE_FILE = auto()
    READ_FILE = auto()
    READ_DIR = auto()
    REMOVE_DIR = auto()
    REMOVE_FILE = auto()
    MAKE_CHAR = auto()
    MAKE_DIR = auto()
    MAKE_REG = auto()
    MAKE_SOCK = auto()
    MAKE_FIFO = auto()
    MAKE_BLOCK = auto()
    MAKE_SYM = auto()


_OF_FILES = Access.EXECUTE | Access.WRITE_FILE | Access.READ_FILE
_READ = Access.EXECUTE | Access.READ_FILE | Access.READ_DIR
# No links and no programs: the server, which is not confined, measures and removes what is made here.
_SCRATCH = (
    Access.READ_FILE | Access.WRITE_FILE | Access.MAKE_REG | Access.REMOVE_FILE
    | Access.READ_DIR | Access.MAKE_DIR | Access.REMOVE_DIR
)  # fmt: skip
_SPECIAL_FILES = {
    "/dev/null": Access.READ_FILE | Access.WRITE_FILE,
    **dict.fromkeys(("/dev/zero", "/dev/random", "/dev/urandom", "/proc/cpuinfo", "/proc/meminfo"), Access.READ_FILE),
}


class Rules:
    """What an answer may reach. The server makes them once, and each of its children enforces them on itself."""

    def __init__(self, visible: Iterable[Path], hidden: Sequence[Path], scratch: Path) -> None:
        """Build the ruleset. The paths must be resolved, since a rule belongs to a file and not to a name."""
        self._filter = seccomp.answer_filter()
        self._ruleset = _system_call(_CREATE_RULESET, struct.pack("=Q", sum(Access)), 8, 0)
        rules = [rule for path in visible for rule in _readable(path, hidden)]
        rules += [(Path(name), access) for name, access in _SPECIAL_FILES.items()]
        for path, access in (*rules, (scratch, _SCRATCH)):
            self._allow(path, access)

    def enforce(self) -> None:
        """Confine this process, which must have one thread, and all that it starts. Root loses its capabilities."""
        _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
        _checked(_libc.capset(struct.pack("=Ii", _CAPABILITY_VERSION_3, 0), bytes(24)))
        _system_call(_RESTRICT_SELF, self._ruleset, 0)
        os.close(self._ruleset)
        self._filter.load()

    def _allow(self, path: Path, access: Access) -> None:
        try:
            handle = os.open(path, os.O_PATH)
        except (FileNotFoundError, PermissionError):
            return
        rule = struct.pack("=Qi", access if path.is_dir() else access & _OF_FILES, handle)
        _system_call(_ADD_RULE, self._ruleset, _PATH_BENEATH, rule, 0)
        os.close(handle)


def _readable(path: Path, hidden: Sequence[Path]) -> Iterator[tuple[Path, Access]]:
    """Yield the rules that let `path` be read, except for what is hidden.

    Landlock can only allow, so a folder that holds something hidden is allowed entry by entry.
    """
    inside = [each for each in hidden if each.is_relative_to(path)]
    if any(map(path.is_relative_to, hidden)):
        return
    if not inside:
        yield path, _READ
        return
    yield path, Access.READ_DIR
    towards = {each.relative_to(path).parts[0] for each in inside}
    for entry in path.iterdir():
        if entry.name in towards:
            yield from _readable(entry, inside)
        elif not entry.is_symlink():
            yield entry, _READ


def _system_call(*arguments: int | bytes) -> int:
    return _checked(_libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"the kernel refused Landlock: {os.strerror(ctypes.get_errno())}")
    return result
