"""The findings for a launch that does not end: too many blocks, an endless loop, or a wait that nothing ends."""

from math import prod

from autograder.devices.simulator.launch import Grid
from autograder.findings import BEYOND_LIMITS, AnswerError, Finding, Site, fault
from autograder.plan import Launch

_LOOP_ADVICE = (
    "Check that every turn moves the loop's variable towards the condition that stops it. "
    "If it does, use a smaller input or share the work among more threads."
)
_FLAG_ADVICE = (
    "Check that the thread it waits for sets that very flag on every path, and before it waits itself. "
    "Flags must be cleared in the launcher, and read with a volatile or atomic load inside the loop."
)


class NeedsWholeGridError(AnswerError):
    """Blocks wait for later ones, which is legal since the card holds them all at once."""


def too_large(launch: Launch, clusters: int, fitting: int) -> AnswerError:
    blocks, fitting = clusters * prod(launch.cluster), fitting * prod(launch.cluster)
    instead = f"about {fitting:,} would fit" if fitting else "the launches before it have used the whole budget"
    return fault(
        "timeout",
        f"Launching `{launch.kernel.name}` with {blocks:,} blocks is too much work to simulate; {instead}.",
        advice="Check that the grid is no larger than the input needs, or use a smaller input.",
    )


def endless(launch: Launch, grid: Grid, line: int) -> AnswerError:
    is_wait = any(block.waits and block.loop_line == line for block in grid.program.blocks)
    return fault(
        "timeout",
        f"A loop in `{launch.kernel.name}` does not end, or runs far longer than this input needs.",
        Site(part=launch.kernel.part, line=line, note="this loop was still running"),
        advice=_FLAG_ADVICE if is_wait else _LOOP_ADVICE,
    )


def stalled(launch: Launch, grid: Grid, site: Site, later_blocks: bool) -> AnswerError:
    """Return the finding for a batch whose threads all poll in vain, perhaps for blocks that have not started."""
    if later_blocks and grid.size <= grid.resident:
        message = f"The blocks of `{launch.kernel.name}` wait for each other, so they can only be simulated together."
        return NeedsWholeGridError(Finding(kind="timeout", message=message, sites=(site,), cause=BEYOND_LIMITS))
    message, advice = "Your kernel would hang: it waits for a value that no running thread will write.", _FLAG_ADVICE
    if later_blocks:
        members = prod(launch.cluster)
        advice += (
            f" If it waits for a later block, that may never start: the grid has {grid.size * members:,} blocks, and "
            f"the card holds at most {grid.resident * members:,} at once. Wait only for blocks that began earlier."
        )
    return fault("deadlock", message, site, advice=advice)
