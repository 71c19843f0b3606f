"""Which blocks of a grid are followed: some that stand for the rest, and some that show what neighbours share."""

from dataclasses import dataclass
from math import prod

import numpy as np

from autograder.devices.simulator.values import Value
from autograder.plan import Launch

_PAIRS, _PAIRS_OF_SMALL_BLOCKS = 3, 7
_SMALL_BLOCK = 256  # threads
_GOLDEN_RATIO = 0.6180339887
_FURTHEST = 1 << 14  # blocks further apart than this share nothing through a cache


@dataclass(frozen=True)
class Doubling:
    """A step by which a run of consecutive blocks grows, from the first block on."""

    row: int  # of the first block that it adds
    growth: float  # 2, or less at the end of one of the grid's sides


@dataclass(frozen=True)
class Sample:
    clusters: Value  # their linear indices. A block in no cluster counts as a cluster of one.
    blocks: Value  # how many of the grid's blocks each row stands for; 0 for a row that is only a neighbour
    preferred: Value  # the rows, the most typical first
    doublings: tuple[Doubling, ...]


def sample_of(launch: Launch) -> Sample:
    sides, members = (
        [blocks // size for blocks, size in zip(launch.grid, launch.cluster, strict=True)],
        prod(launch.cluster),
    )
    weights = _weights(prod(sides), _PAIRS if members * prod(launch.block) > _SMALL_BLOCK else _PAIRS_OF_SMALL_BLOCKS)
    steps = [
        (prod(sides[:axis]) << power, min(2, side / (1 << power)))
        for axis, side in enumerate(sides)
        for power in range((side - 1).bit_length())
        if prod(sides[:axis]) << power <= _FURTHEST
    ]
    clusters = sorted({*weights, *(cluster for cluster, _ in steps)})
    doublings = [Doubling(1 << power, min(2, members / (1 << power))) for power in range((members - 1).bit_length())]
    doublings += [Doubling(clusters.index(cluster) * members, growth) for cluster, growth in steps]
    blocks = np.array([weights.get(cluster, 0) for cluster in clusters]).repeat(members)
    distances = abs(np.array(clusters).repeat(members) - int(prod(sides) * (1 - _GOLDEN_RATIO)))
    return Sample(np.array(clusters), blocks, np.lexsort((distances, blocks == 0)), tuple(doublings))


def _weights(size: int, pairs: int) -> dict[int, int]:
    """Return the clusters that stand for the grid, and for how many each does.

    The first and the last are often special (a ragged edge, a final sum), so they stand only for themselves. Each
    of the others has its mirror image, so the mean is exact where work grows along a side, as under a causal mask.
    """
    if size <= 2 * pairs + 2:
        return dict.fromkeys(range(size), 1)
    edges = [1 + (size // 2 - 1) * stratum // pairs for stratum in range(pairs + 1)]
    half = {
        start + int((number + 1) * _GOLDEN_RATIO % 1 * (stop - start)): stop - start
        for number, (start, stop) in enumerate(zip(edges, edges[1:], strict=False))
    } | {0: 1}
    middle = {size // 2: 1} if size % 2 else {}
    return half | middle | {size - 1 - cluster: weight for cluster, weight in half.items()}
