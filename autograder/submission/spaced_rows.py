"""`kernels` for a board whose arrays have gaps between their rows. It is copied into the file, after spaced_loads.py.

The launcher is handed contiguous stand-ins that hold nothing, so it runs just as it was checked. A kernel that is given
one is rewritten to read the board's own rows. Only if that cannot be done are the rows copied into the stand-in.
"""

import contextlib
import functools
import typing
import warnings

import torch

from autograder.submission.runtime import _ExportedKernels, _LoadedKernel
from autograder.submission.spaced_loads import _Spacing, _SpacingError, _with_spaced_loads

# By the address of each stand-in that is still empty: itself, and the rows that it stands for.
_UNFILLED: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}


class _StandIn(torch.Tensor):
    """A stand-in, or a view of one. It is filled as soon as anything takes its address."""

    def data_ptr(self) -> int:
        if unfilled := _UNFILLED.pop(self.untyped_storage().data_ptr(), None):
            warnings.warn("A padded array is copied before your kernel reads it, which takes time.", stacklevel=1)
            unfilled[0].copy_(unfilled[1])
        return int(super().data_ptr())


@contextlib.contextmanager
def _stand_ins(*arrays: torch.Tensor) -> typing.Iterator[list[torch.Tensor]]:
    """Give a contiguous tensor for each two-dimensional array of bytes, for kernels to read."""

    def stand_in(rows: torch.Tensor) -> torch.Tensor:
        empty = rows.new_empty(rows.shape)
        _UNFILLED[empty.untyped_storage().data_ptr()] = empty, rows
        return empty.as_subclass(_StandIn)

    try:
        yield [rows if rows.is_contiguous() else stand_in(rows) for rows in arrays]
    finally:
        _UNFILLED.clear()


def _rows_behind(argument: object) -> torch.Tensor | None:
    """Return the board's rows, if `argument` points to the start of their empty stand-in."""
    if not isinstance(argument, _StandIn) or argument.storage_offset():
        return None
    return _UNFILLED.get(argument.untyped_storage().data_ptr(), (None, None))[1]


class _KernelsOnSpacedRows(_ExportedKernels):
    def __init__(self, source: str, headers: dict[str, str]) -> None:
        super().__init__(source, headers)
        self._in_place = functools.cache(self._rewritten)

    def __getitem__(self, name: str) -> typing.Any:
        return functools.partial(self._launch, name)

    def _launch(
        self, name: str, grid: object, block: object, args: typing.Any, shared_mem: int = 0, cluster: object = None
    ) -> None:
        spaced = {index: rows for index, arg in enumerate(args) if (rows := _rows_behind(arg)) is not None}
        spacings = tuple(_Spacing(i, rows.shape[1], rows.stride(0) - rows.shape[1]) for i, rows in spaced.items())
        if spacings and (kernel := self._in_place(name, spacings)):
            kernel(grid, block, [spaced.get(index, arg) for index, arg in enumerate(args)], shared_mem, cluster)
        else:
            super().__getitem__(name)(grid, block, args, shared_mem, cluster)

    def _rewritten(self, name: str, spacings: tuple[_Spacing, ...]) -> _LoadedKernel | None:
        _, entry, codes, ptx = self._compiled(name)
        try:
            image = _with_spaced_loads(ptx, entry.decode(), spacings).encode()
            return _LoadedKernel(image, entry, codes, self.target.arch)
        except (_SpacingError, RuntimeError) as error:  # the latter from a driver that is too old for this PTX
            warnings.warn(f"{name} cannot read the padded arrays where they lie: {error}.", stacklevel=1)
            return None
