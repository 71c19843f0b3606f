"""Hand an answer its keys and values a tile at a time, take their gradients back, and measure what it keeps."""

import gc
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from autograder.exercises.drivers.processes import Line, Start
from course.common.held_memory import HeldMemory

Message = tuple[Literal["tile"], int] | tuple[Literal["store"], Any, Any, Any] | tuple[Literal["return"], Any]


def referee(start: Start, k: np.ndarray, v: np.ndarray, tile: int, **of_the_queries: np.ndarray) -> dict[str, Any]:
    """Return the answer's result, the arguments of each of its calls of `store`, and the most bytes that it held."""
    [process] = start(1)
    process.send(of_the_queries)
    held, stored = HeldMemory(process, k, tile), []
    while (message := process.receive(Message))[0] != "return":
        if message[0] == "store":
            stored.append(message[1:])
            process.send(None)
        elif 0 <= (first := message[1] * tile) < len(k):
            held.measure()
            process.send([first, k[first : first + tile], v[first : first + tile]])
        else:
            process.send(None)
    return {"dq": message[1], "stored": stored, "held_bytes": held.most}


def drive(answer: Callable[..., Any], line: Line) -> None:
    def store(first: int, dk: np.ndarray, dv: np.ndarray) -> None:
        line.send(["store", first, dk, dv])
        line.receive()

    given = line.receive()
    dq = answer(given["q"], Tiles(line), given["last"], given["out"], given["lse"], given["d_out"], store)
    line.send(["return", dq])


class Tiles:
    """Each loop over it starts again from the first tile."""

    def __init__(self, line: Line) -> None:
        self._line = line

    def __iter__(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        number = 0
        while tile := self._fetch(number):
            yield tile[0], tile[1], tile[2]
            number += 1

    def _fetch(self, number: int) -> Any:
        gc.collect()  # garbage is not held
        self._line.send(["tile", number])
        return self._line.receive()
