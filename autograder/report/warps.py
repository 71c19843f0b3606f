"""The addresses that one warp touches at one instruction, laid out for a picture."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from autograder.counters import SECTOR_BYTES, Request

BANKS, WORD_BYTES = 32, 4
WIDTH = 704  # of a picture, in pixels
LANE_PITCH = WIDTH / 32
GAP = 6  # between sectors that are not neighbours in memory
SECTORS_IN_A_ROW = 8  # of text
_VERBS = {"load": "loads", "store": "stores to", "atomic": "updates"}


@dataclass(frozen=True)
class Box:
    x: float
    width: float
    row: int = 0


@dataclass(frozen=True)
class WarpPicture:
    """The lanes are a row at the top. Each active one is joined to a place in the row or rows of memory below."""

    caption: str
    legend: str
    waste: float  # 1 is ideal
    joins: tuple[float | None, ...]  # for each lane, the x of what it touches
    frames: tuple[Box, ...]  # sectors or banks
    used: tuple[Box, ...]
    text: tuple[str, ...]

    @property
    def rows(self) -> int:
        return 1 + max(box.row for box in self.used)


def worst_warps(requests: Iterable[Request]) -> tuple[WarpPicture, ...]:
    """Return pictures of the most wasteful global request and, if any has a conflict, the worst shared one."""
    pictures = defaultdict(list)
    for request in requests:
        if request.line:
            pictures[request.space].append(warp_picture(request))
    worst = {space: max(pictures[space], key=_interest) for space in ("global", "shared") if pictures[space]}
    wasteful = tuple(picture for picture in worst.values() if picture.waste > 1)
    return wasteful or tuple(worst.values())[:1]


def warp_picture(request: Request) -> WarpPicture:
    action = f"Line {request.line}: one warp {_VERBS[request.verb]} `{request.array}`"
    return _sectors(request, action) if request.space == "global" else _banks(request, action)


def _interest(picture: WarpPicture) -> tuple[float, int]:
    return picture.waste, len(picture.frames)


def _sectors(request: Request, action: str) -> WarpPicture:
    active = [offset for offset in request.offsets if offset is not None]
    sectors = sorted({offset // SECTOR_BYTES for offset in active})
    gaps = [0]
    for before, after in pairwise(sectors):
        gaps.append(gaps[-1] + (after > before + 1))
    width = min((WIDTH - GAP * gaps[-1]) / len(sectors), WIDTH / 4)
    left = {sector: index * width + GAP * gap for index, (sector, gap) in enumerate(zip(sectors, gaps, strict=True))}

    def box(offset: int) -> Box:
        scale = width / SECTOR_BYTES
        return Box(left[offset // SECTOR_BYTES] + offset % SECTOR_BYTES * scale, request.width * scale)

    wanted = len(set(active)) * request.width
    least = -(-wanted // SECTOR_BYTES)
    cost = f"{len(sectors)} sector{'s' * (len(sectors) > 1)} for {wanted} byte{'s' * (wanted > 1)}"
    verdict = f", where {least} would do" if len(sectors) > least else ", which is ideal"
    words = {(offset + byte) // WORD_BYTES for offset in active for byte in range(request.width)}
    cells = [
        ("~" if index and gaps[index] > gaps[index - 1] else " ")
        + "".join("#" if word in words else "." for word in range(8 * sector, 8 * sector + 8))
        for index, sector in enumerate(sectors)
    ]
    return WarpPicture(
        caption=f"{action}: {cost}{verdict}. {_spacing(active)}".strip(),
        legend="Each box is a sector of 32 bytes, coloured where it is used. A gap skips other sectors.",
        waste=len(sectors) / least,
        joins=tuple(None if offset is None else box(offset).x + box(offset).width / 2 for offset in request.offsets),
        frames=tuple(Box(x, width) for x in left.values()),
        used=tuple(box(offset) for offset in sorted(set(active))),
        text=(
            *("".join(cells[start : start + SECTORS_IN_A_ROW]) for start in range(0, len(cells), SECTORS_IN_A_ROW)),
            " (8 marks are a sector: # a word that is used, . one that is not, ~ a jump)",
        ),
    )


def _banks(request: Request, action: str) -> WarpPicture:
    """Return the picture of a shared-memory request.

    Wide accesses are served in groups of lanes that cover 128 bytes, and the picture shows the slowest group.
    """
    words = max(request.width // WORD_BYTES, 1)
    group = BANKS // words

    def depths(start: int) -> Counter[int]:
        firsts = {offset // WORD_BYTES for offset in request.offsets[start : start + group] if offset is not None}
        return Counter((first + word) % BANKS for first in firsts for word in range(words))

    start = max(range(0, len(request.offsets), group), key=lambda start: max(depths(start).values(), default=0))
    depth = depths(start)
    turns = max(depth.values())
    shown = [offset if start <= lane < start + group else None for lane, offset in enumerate(request.offsets)]
    who = f"lanes {start} to {start + group - 1}, which are served together, take" if words > 1 else "it takes"
    cost = f"{turns} turns, one for each word of the busiest bank" if turns > 1 else "one turn, which is ideal"
    return WarpPicture(
        caption=f"{action}: {who} {cost}. {_spacing([offset for offset in shown if offset is not None])}".strip(),
        legend="Each column is one of the 32 banks, with the different words that are wanted from it.",
        waste=turns,
        joins=tuple(None if at is None else (at // WORD_BYTES % BANKS + words / 2) * LANE_PITCH for at in shown),
        frames=tuple(Box(bank * LANE_PITCH + 1, LANE_PITCH - 2) for bank in range(BANKS)),
        used=tuple(Box(bank * LANE_PITCH + 1, LANE_PITCH - 2, row) for bank in depth for row in range(depth[bank])),
        text=(
            "bank  " + "".join(f"{bank:3}" for bank in range(BANKS)),
            "words " + "".join(f"{depth[bank] or '.':>3}" for bank in range(BANKS)),
        ),
    )


def _spacing(offsets: Sequence[int]) -> str:
    steps = {after - before for before, after in pairwise(offsets)}
    if len(steps) != 1:
        return ""
    step = abs(steps.pop())
    return f"Neighbouring lanes are {step:,} bytes apart." if step else "Every lane has the same address."
