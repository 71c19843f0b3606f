"""Measure from outside how much an answer keeps of the tiles of keys that its referee hands it."""

from typing import Any

import numpy as np

from autograder.exercises.drivers.processes import Process

MEMORY_LIMIT = 128 << 10  # bytes, for a case whose keys alone are larger
WARM_UP_TILES = 2  # by then the answer has made its running totals, and NumPy its caches
OVERHEAD_BYTES = 48 << 10  # of what changes in the process, that are the driver's buffers and Python's own
MARGIN_BYTES = 96 << 10  # freed Python objects cannot be told from kept ones; printing every tile leaves this much
MEASUREMENTS = 8  # in a pass over the tiles


class HeldMemory:
    """What a process holds when it asks for a tile."""

    def __init__(self, process: Process, k: np.ndarray, tile: int) -> None:
        self._process, self._watched = process, k.nbytes > MEMORY_LIMIT
        self._tiles, self._sent = -(-len(k) // tile), 0
        self._before: Any = None
        self._changed = [OVERHEAD_BYTES]

    @property
    def most(self) -> int:
        """The most bytes that it held.

        What is kept of the tiles grows in many steps. A lone jump is something else, such as a module that was
        imported, so the largest step counts as no more than the next.
        """
        *_, second, largest = sorted([0, 0, *np.diff(self._changed).tolist()])
        return max(max(self._changed) - int(largest - second) - OVERHEAD_BYTES, 0)

    def measure(self) -> None:
        """Call this before each tile is sent. It looks at a few of them, and at the last of the first pass."""
        is_due = (self._tiles - 1 - self._sent) % (self._tiles // MEASUREMENTS + 1) == 0
        if self._watched and self._sent == WARM_UP_TILES:
            self._before = self._process.memory.snapshot()
        elif self._before is not None and is_due:
            self._changed.append(self._process.memory.bytes_changed(self._before))
        self._sent += 1


def excess(held_bytes: int) -> str | None:
    """Return what to tell an answer that is right but held too much, or None if it did not."""
    if held_bytes <= MEMORY_LIMIT + MARGIN_BYTES:
        return None
    return (
        f"The result is right, but the function held {held_bytes >> 10:,} KB between tiles, and the limit is "
        f"{MEMORY_LIMIT >> 10} KB. Keep nothing that grows with the number of tiles: no keys, values or scores."
    )
