import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.model import PythonExercise

from . import pages, pool

NOTEBOOK = "week5/02_memory"
HEADROOM = 5  # the device's capacity, over the most bytes that a trace uses at once
SMALLEST_DEVICE = 64 << 20
PHASES = [(low * 1.1e6, low * 2e6) for low in (4, 8, 16, 32, 64)]  # ranges of sizes, each too large for the last


def pool_trace(rng: np.random.Generator, requests: int, streams: int = 1, family: str = "normal") -> list[pool.Step]:
    """Arrays of random sizes with random lives, each freed on any stream. The GPU catches up now and then."""
    steps: list[pool.Step] = []
    live: dict[int, int] = {}
    for array in range(requests):
        low, high = PHASES[len(PHASES) * array // requests] if family == "shifting" else (3e5, 8e6)
        nbytes = 1_000_000 if family == "equal" else int(np.exp(rng.uniform(np.log(low), np.log(high))))
        room = {"equal": 2e6, "shifting": 200e6}.get(family, 30e6)
        while live and sum(live.values()) + nbytes > room:
            del live[old := int(rng.choice(list(live)))]
            steps.append(pool.Step("free", streams - 1 if family == "handed-over" else int(rng.integers(streams)), old))
        if streams > 1 and rng.random() < 0.2 * streams:
            steps.append(pool.Step("finish", int(rng.integers(streams))))
        if family == "oversized" and array == requests // 2:
            steps.append(pool.Step("allocate", 0, -1, 1 << 40))
        stream = 0 if family == "handed-over" else int(rng.integers(streams))
        steps.append(pool.Step("allocate", stream, array, nbytes))
        live[array] = nbytes
    return steps


def peak_bytes(steps: Sequence[pool.Step]) -> int:
    """The most that a trace's arrays use at once. An oversized request, numbered -1, is never met."""
    sizes = {step.array: step.nbytes for step in steps if step.verb == "allocate"}
    signs = {"allocate": 1, "free": -1}
    changes = (signs[step.verb] * sizes[step.array] for step in steps if step.verb in signs and step.array >= 0)
    return max(itertools.accumulate(changes))


def pool_arguments(draw: Draw, requests: int, streams: int) -> dict[str, Any]:
    steps = pool_trace(draw.rng, requests, streams, draw.family)
    return {"trace": steps, "capacity": max(HEADROOM * peak_bytes(steps), SMALLEST_DEVICE)}


# Short stories for blocks of 4 tokens. A number is how many tokens are appended.
STORIES: dict[str, list[tuple[Any, ...]]] = {
    "growing": [("append", "a", 1), ("append", "a", 3), ("append", "b", 6), ("append", "a", 1), ("append", "b", 7)],
    "recycled": [("append", "a", 7), ("append", "b", 4), ("release", "a"), ("append", "c", 3), ("append", "b", 4)],
    "overfull": [("append", "a", 6), ("append", "a", 7), ("append", "b", 4), ("append", "a", 2), ("append", "a", 1)],
    "forked": [("append", "a", 6), ("fork", "a", "b"), ("append", "b", 1), ("append", "a", 1), ("append", "a", 2)],
    "outlived": [("append", "a", 4), ("fork", "a", "b"), ("append", "b", 1), ("release", "a"), ("append", "c", 8)],
}


def _random_story(rng: np.random.Generator, steps: int, block_size: int) -> Iterator[tuple[Any, ...]]:
    live: list[str] = []
    for number in range(steps):
        verb = rng.choice(["start", "decode", "fork", "release"], p=[0.15, 0.52, 0.15, 0.18]) if live else "start"
        if verb == "start":
            live.append(f"s{number}")
            yield "append", live[-1], int(rng.integers(1, 4 * block_size))
        elif verb == "decode":
            yield "append", str(rng.choice(live)), int(rng.choice([1, 1, 2, block_size + 1]))
        elif verb == "fork":
            yield "fork", str(rng.choice(live)), f"s{number}"
            live.append(f"s{number}")
        else:
            yield "release", live.pop(rng.integers(len(live)))


def cache_arguments(draw: Draw, blocks: int, block_size: int, steps: int = 0) -> dict[str, Any]:
    story = _random_story(draw.rng, steps, block_size) if steps else STORIES[draw.family]
    tokens = itertools.count(100)
    trace = [
        pages.Step(verb, name, [*itertools.islice(tokens, rest[0])])
        if verb == "append"
        else pages.Step(verb, name, *rest)
        for verb, name, *rest in story
    ]
    return {"trace": trace, "blocks": blocks, "block_size": block_size}


EXERCISES = (
    PythonExercise(
        id="memory_pool",
        notebook=NOTEBOOK,
        marks=6,
        imports=("numpy",),
        arguments=pool_arguments,
        driver=f"{pool.__name__}:drive",
        referee=f"{pool.__name__}:referee",
        oracle=lambda **_: None,  # any pool that keeps the rules is right
        cases=(
            case("equal", requests=2, streams=1),
            case("equal", requests=50, streams=1),
            case("equal", requests=8, streams=2),
            case(requests=600, streams=1),
            case("handed-over", requests=600, streams=2),
            case("shifting", requests=600, streams=1),
            case("oversized", requests=600, streams=3),
        ),
        hints=(
            "Start from `ExactCache`, and mend one thing at a time: streams, then sizes, then a full device. "
            "The cases come in that order.",
            "A free list's entry needs three things: the address, the stream that freed it, and an event recorded "
            "at that moment. `allocate` looks through its class for an entry that is safe for this stream.",
            "`(n - 1).bit_length()` is the exponent of the next power of two. When `device.malloc` raises, free every "
            "idle block of every class, whatever its event says, forget them all, and call it once more.",
        ),
    ),
    PythonExercise(
        id="paged_kv_cache",
        notebook=NOTEBOOK,
        marks=6,
        imports=("numpy",),
        arguments=cache_arguments,
        driver=f"{pages.__name__}:drive",
        referee=f"{pages.__name__}:referee",
        oracle=lambda **_: None,  # any choice of blocks is right
        cases=(
            case("growing", blocks=8, block_size=4),
            case("recycled", blocks=3, block_size=4),
            case("overfull", blocks=3, block_size=4),
            case("forked", blocks=4, block_size=4),
            case("outlived", blocks=4, block_size=4),
            case(blocks=12, block_size=4, steps=200),
        ),
        hints=(
            "Keep a table and a length for each sequence, a list of free blocks, and a count of users for each block. "
            "Get `append` and `release` through the first three cases before you think about forks.",
            "Write two helpers: one takes a free block, and one gives up a share of a block, which frees it only if "
            "that was the last share. A copy on write uses both.",
            "Before `append` changes anything, count what it needs: the blocks for the new length, less those in the "
            "table, and one more if the last block is both partly filled and shared.",
        ),
    ),
)
