"""Any array that is shown as a grid, and the window on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from autograder.debugger.formats import UNKNOWN, spelled
from autograder.debugger.view import Grid, Link, Mark, Overview
from autograder.devices.simulator.layout import Region
from autograder.devices.simulator.values import Value

_FOLD = 8
_IN_SIGHT = 12, 10  # about the rows and columns that show without scrolling
_OVERVIEW = 64  # cells along a side


def folded(shape: Sequence[int]) -> int:
    """Return the columns in which to show an array: its own, or a few if it has only one dimension."""
    return max(shape[-1] if len(shape) > 1 else min(shape[0], _FOLD), 1)


def _start(at: int, room: int, length: int) -> int:
    """Return where a window starts that has an index in it. It moves by halves, so that small steps leave it still."""
    return max(min((at - room // 4) // (room // 2) * (room // 2), length - room), 0)


@dataclass(frozen=True, kw_only=True)
class Sheet:
    """Each of its arrays has the elements in a flat row."""

    name: str
    title: str
    format: str
    shape: tuple[int, ...]  # by which an element is named
    columns: int
    data: Value  # (elements, bytes)
    known: Value | None = None
    marks: Value | None = None
    tints: Value | None = None
    tinted_by: str = ""
    own: int | None = None  # an element that the chosen thread touches on this line
    about: Callable[[int], list[Link]] = field(default=lambda element: [])

    def element_name(self, element: int) -> str:
        return f"{self.name}[{', '.join(str(each) for each in np.unravel_index(element, self.shape))}]"

    def text(self, element: int, regions: Sequence[Region], digits: int) -> str:
        is_known = self.known is None or self.known[element]
        return spelled(self.data[element], self.format, digits, regions) if is_known else UNKNOWN

    def window(
        self,
        key: str,
        size: tuple[int, int],
        target: tuple[int, int] | None,
        chosen: int | None,
        shows_chosen: bool,
        regions: Sequence[Region],
    ) -> Grid:
        """Cut out a window. It has the `target`, or the chosen element if it `shows_chosen`, or else what is marked."""
        count, shape = len(self.data), (-(-len(self.data) // self.columns), self.columns)
        row, column = target or divmod(
            chosen if shows_chosen and chosen is not None else self._of_interest(chosen), self.columns
        )
        focus = min(row, shape[0] - 1), min(column, shape[1] - 1)
        top, left = (_start(*each) for each in zip(focus, size, shape, strict=True))
        starts = range(top * self.columns, min(count, (top + size[0]) * self.columns), self.columns)
        rows = [range(at + left, min(at + left + size[1], at + self.columns, count)) for at in starts]

        def cut(flat: Value | None, otherwise: int) -> list[list[int]]:
            return [[otherwise] * len(row) if flat is None else flat[row.start : row.stop].tolist() for row in rows]

        return Grid(
            key=key,
            name=self.name,
            title=self.title,
            format=self.format,
            shape=shape,
            top=top,
            left=left,
            row_labels=[self._row_label(start) for start in starts],
            cells=[[self.text(element, regions, 4) for element in row] for row in rows],
            marks=cut(self.marks, Mark.NONE),
            tints=cut(self.tints, -1),
            tinted_by=self.tinted_by,
            chosen=None if chosen is None else divmod(chosen, self.columns),
            own=None if self.own is None else divmod(self.own, self.columns),
            focus=focus,
            overview=self._overview(shape) if shape[0] > _IN_SIGHT[0] or shape[1] > _IN_SIGHT[1] else None,
        )

    def _overview(self, shape: tuple[int, int]) -> Overview:
        down, across = (-(-length // _OVERVIEW) for length in shape)

        def shrunk(flat: Value | None, otherwise: int) -> list[list[int]]:
            whole = np.full(shape[0] * shape[1], otherwise, np.int16)
            whole[: len(self.data)] = otherwise if flat is None else flat
            rows = np.maximum.reduceat(whole.reshape(shape), range(0, shape[0], down))
            return list(np.maximum.reduceat(rows, range(0, shape[1], across), axis=1).tolist())

        return Overview((down, across), shrunk(self.marks, Mark.NONE), shrunk(self.tints, -1))

    def _of_interest(self, chosen: int | None) -> int:
        if self.own is not None:
            return self.own
        for marks in ((Mark.READ, Mark.WRITTEN), (Mark.ORIGIN,), (Mark.WRONG, Mark.UNWRITTEN))[
            : 3 if chosen is None else 1
        ]:
            if self.marks is not None and (found := np.isin(self.marks, marks)).any():
                return int(found.argmax())
        return chosen or 0

    def _row_label(self, start: int) -> str:
        if len(self.shape) > 1 and self.shape[-1] == self.columns:
            return ",".join(str(each) for each in np.unravel_index(start, self.shape)[:-1])
        return str(start)
