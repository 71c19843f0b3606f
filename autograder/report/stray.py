"""A stray access as a picture: where the lanes of one warp reach, beside the end of the array that they pass."""

from dataclasses import dataclass

from autograder.findings import Stray
from autograder.report.warps import WIDTH

_MARGIN = 0.12  # of the picture, on each side of what it must show
_LABEL_ROOM = 70  # pixels


@dataclass(frozen=True)
class Pin:
    lane: int
    x: float
    is_inside: bool


@dataclass(frozen=True)
class StrayPicture:
    caption: str
    pins: tuple[Pin, ...]
    array: tuple[float, float]  # where the part of it that is shown starts and ends
    labels: tuple[tuple[int, float], ...]  # some indices, each with its x
    text: tuple[str, ...]


def stray_picture(stray: Stray) -> StrayPicture | None:
    reached = {lane: index for lane, index in enumerate(stray.indices) if index is not None}
    outside = {lane: index for lane, index in reached.items() if not 0 <= index <= stray.length - stray.width}
    if not outside:
        return None
    edge = 0 if min(outside.values()) < 0 else stray.length
    first, last = min(reached.values()), max(reached.values()) + stray.width - 1
    low, high = min(first, edge), max(last + 1, edge)

    def x(index: float) -> float:
        return WIDTH * min(max(_MARGIN + (1 - 2 * _MARGIN) * (index - low) / (high - low), 0), 1)

    labels: list[tuple[int, float]] = []
    for index in (max(edge - 1, 0), first, last):
        if all(abs(x(index + 0.5) - other) > _LABEL_ROOM for _, other in labels):
            labels.append((index, x(index + 0.5)))
    inside = {lane: index for lane, index in reached.items() if lane not in outside}
    marks = "".join("x" if lane in outside else "." if lane in inside else " " for lane in range(len(stray.indices)))
    groups = ((symbol, lanes) for symbol, lanes in ((". inside", inside), ("x outside", outside)) if lanes)
    return StrayPicture(
        f"Where one warp reaches in {stray.array}, whose last element is {stray.length - 1:,}:",
        tuple(Pin(lane, x(index + stray.width / 2), lane in inside) for lane, index in reached.items()),
        (x(0), x(stray.length)),
        tuple(labels),
        (f"lane 0 [{marks}] lane 31", "; ".join(f"{symbol}: {_span(lanes, stray.width)}" for symbol, lanes in groups)),
    )


def _span(lanes: dict[int, int], width: int) -> str:
    first, last = min(lanes.values()), max(lanes.values()) + width - 1
    return f"element {first:,}" if first == last else f"elements {first:,} to {last:,}"
