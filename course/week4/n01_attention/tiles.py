"""Hand an answer its keys and values once, a tile at a time, and measure from outside what it keeps of them."""

import gc
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np

from autograder.exercises.drivers.processes import Line, Start
from course.common.held_memory import HeldMemory


def referee(start: Start, q: np.ndarray, k: np.ndarray, v: np.ndarray, last: np.ndarray, tile: int) -> dict[str, Any]:
    """Return the answer's result, the most bytes that it held, and how often it asked for a tile after the last."""
    [process] = start(1)
    process.send([q, last])
    remaining, held, passes = iter(range(0, len(k), tile)), HeldMemory(process, k, tile), 0
    while (message := process.receive(Literal["next"] | tuple[Any])) == "next":
        if (first := next(remaining, None)) is None:
            passes += 1
            process.send(None)
            continue
        held.measure()
        process.send([first, k[first : first + tile], v[first : first + tile]])
    return {"result": message[0], "held_bytes": held.most, "passes": passes}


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
