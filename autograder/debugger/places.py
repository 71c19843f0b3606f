"""Which thread of which launch is meant: by its coordinates, or by the words of a finding."""

import re
from dataclasses import dataclass, replace

import numpy as np

from autograder.devices.simulator.values import WARP
from autograder.findings import Finding
from autograder.plan import Dim3, Launch

_NUMBERS = r"(\d+|\([\d,]+\))"
_THREAD, _WARP, _BLOCK = (re.compile(rf"\b{word} {_NUMBERS}") for word in ("thread", "warp", "(?:block|program)"))


@dataclass(frozen=True)
class Place:
    launch: int = 0
    cluster: int = 0
    rank: int = 0  # of the block in its cluster
    thread: int | None = None  # within the block


def coordinates(text: str) -> Dim3:
    """Read "3" or "(1,2)" as x, y and z."""
    x, y, z = [*map(int, re.findall(r"\d+", text)), 0, 0, 0][:3]
    return x, y, z


def linear(at: Dim3, size: Dim3) -> int:
    """Return the number of a thread or a block, in which x runs fastest. Raise ValueError if it lies outside."""
    if any(index >= length for index, length in zip(at, size, strict=True)):
        raise ValueError(f"{at} lies outside {size}")
    return at[0] + size[0] * (at[1] + size[1] * at[2])


def block_at(launch: Launch, index: int, block: Dim3) -> Place:
    """Raise ValueError for a block that the launch does not have."""
    linear(block, launch.grid)
    clusters, ranks = (each.tolist() for each in np.divmod(block, launch.cluster))
    return Place(
        index, linear(clusters, np.floor_divide(launch.grid, launch.cluster).tolist()), linear(ranks, launch.cluster)
    )


def named_in(finding: Finding, launch: Launch, otherwise: Place) -> list[Place]:
    """Return a place for each of a finding's sites. One that names no block means that of the site before it."""
    places, last = [], otherwise
    for site in finding.sites:
        block, thread, warp = (each.search(site.note) for each in (_BLOCK, _THREAD, _WARP))
        try:
            last = block_at(launch, otherwise.launch, coordinates(block[1])) if block else last
            number = linear(coordinates(thread[1]), launch.block) if thread else None
        except ValueError:  # in a plan that was not run whole, it may be another launch's
            number = None
        places.append(replace(last, thread=WARP * coordinates(warp[1])[0] if warp and not thread else number))
    return places
