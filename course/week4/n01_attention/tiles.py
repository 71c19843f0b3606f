"""Hand an answer its keys and values once, a tile at a time, and measure from outside what it keeps of them."""

import gc
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np

from autograder.exercises.drivers.processes import Line, Start

MEMORY_LIMIT = 128 << 10  # bytes, for a case whose keys alone are larger
WARM_UP_TILES = 2  # by then the answer has made its running totals, and NumPy its caches
OVERHEAD_BYTES = 48 << 10  # of what changes in the process, that are the driver's buffers and Python's own
MARGIN_BYTES = 96 << 10  # freed Python objects cannot be told from kept ones; printing every tile leaves this much
MEASUREMENTS = 8


def referee(start: Start, q: np.ndarray, k: np.ndarray, v: np.ndarray, last: np.ndarray, tile: int) -> dict[str, Any]:
    """Return the answer's result, the most bytes that it held, and how often it asked for a tile after the last."""
    [process] = start(1)
    process.send([q, last])
    firsts = range(0, len(k), tile)
    watched = k.nbytes > MEMORY_LIMIT
    measured = firsts[: WARM_UP_TILES : -(len(firsts) // MEASUREMENTS + 1)]
    remaining, before, held, passes = iter(firsts), None, 0, 0
    while (message := process.receive(Literal["next"] | tuple[Any])) == "next":
        if (first := next(remaining, None)) is None:
            passes += 1
            process.send(None)
            continue
        if watched and first == WARM_UP_TILES * tile:
            before = process.memory.snapshot()
        elif watched and first in measured:
            held = max(held, process.memory.bytes_changed(before) - OVERHEAD_BYTES)
        process.send([first, k[first : first + tile], v[first : first + tile]])
    return {"result": message[0], "held_bytes": held, "passes": passes}


def drive(answer: Callable[..., Any], line: Line) -> None:
    q, last = line.receive()
    line.send([answer(q, Tiles(line), last)])


class Tiles:
    def __init__(self, line: Line) -> None:
        self._line = line

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[int, np.ndarray, np.ndarray]:
        gc.collect()  # garbage is not held
        self._line.send("next")
        if tile := self._line.receive():
            return tile[0], tile[1], tile[2]
        raise StopIteration
