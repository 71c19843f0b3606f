"""Measure another process's memory from outside, through the /proc files that it opened before any answer ran."""

import ctypes
import os
import re
from collections.abc import Iterator

import numpy as np

Snapshot = dict[int, bytes]  # the pages that are not all zeros, by address

_PAGE = 4096
_BLANK = bytes(_PAGE)
_READ_BYTES = 1 << 20
_MAPPING = re.compile(rb"^([0-9a-f]+)-([0-9a-f]+) (.*?)^VmFlags", re.MULTILINE | re.DOTALL)
_PR_SET_DUMPABLE = 4
_M_PERTURB = -6
_FREED_BYTE = 0xA5  # malloc fills what is freed with this, and what it hands out with its complement
_EMPTY_WORDS = np.frombuffer(b"".join(bytes([byte]) * 8 for byte in (0, _FREED_BYTE, _FREED_BYTE ^ 0xFF)), np.uint64)


def own_memory_files() -> list[int]:
    """Open this process's memory and its map for a referee, and close them to every other process.

    From now on malloc wipes what is freed, so that it does not count as kept.
    """
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_PERTURB, _FREED_BYTE)
    libc.prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(1))
    files = [os.open(f"/proc/self/{name}", os.O_RDONLY) for name in ("mem", "smaps")]
    libc.prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))
    return files


class ProcessMemory:
    """The memory of a forked process that is waiting for a message."""

    def __init__(self, memory: int, smaps: int) -> None:
        self._memory, self._smaps = open(memory, "rb", buffering=0), open(smaps, "rb", buffering=0)  # noqa: SIM115

    def own_bytes(self) -> int:
        """Return the size of the pages that it has written to since its fork, and still has."""
        return sum(size for _, _, size in self._mappings(b"Private_Dirty"))

    def snapshot(self) -> Snapshot:
        return {address: page for address, page in self._pages(b"Anonymous") if page != _BLANK}

    def bytes_changed(self, since: Snapshot) -> int:
        """Count the bytes, in words of 8, that differ from a snapshot and are not wiped: all that it has kept since."""
        pairs = ((page, since.get(address, _BLANK)) for address, page in self._pages(b"Private_Dirty"))
        changed = [(now, then) for now, then in pairs if now != then]
        new, old = (np.frombuffer(b"".join(pair[side] for pair in changed), np.uint64) for side in (0, 1))
        return 8 * int(np.count_nonzero((new != old) & ~np.isin(new, _EMPTY_WORDS)))

    def close(self) -> None:
        self._memory.close()
        self._smaps.close()

    def _mappings(self, field: bytes) -> Iterator[tuple[int, int, int]]:
        """Yield the start and end of each mapping that has pages of this kind or swapped out, and the size of those."""
        try:
            self._smaps.seek(0)
            text = self._smaps.readall()
        except ProcessLookupError:  # it has ended, which its referee learns from the next message
            return
        sizes = re.compile(rb"^(?:%b|Swap): +(\d+)" % field, re.MULTILINE)
        for start, end, details in _MAPPING.findall(text):
            if kilobytes := sum(map(int, sizes.findall(details))):
                yield int(start, 16), int(end, 16), kilobytes << 10

    def _pages(self, field: bytes) -> Iterator[tuple[int, bytes]]:
        for start, end, _ in self._mappings(field):
            for address in range(start, end, _READ_BYTES):
                try:
                    data = os.pread(self._memory.fileno(), min(_READ_BYTES, end - address), address)
                except OSError:  # unmapped since the map was read
                    continue
                yield from ((address + at, data[at : at + _PAGE]) for at in range(0, len(data), _PAGE))
