"""Causes in the launch: found by running the same kernel with another grid, or with two arguments exchanged."""

import math
from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from autograder.judge.diagnosis.evidence import Cause
from autograder.judge.diagnosis.failing_kernel import FailingKernel
from autograder.judge.verdict import RIGHT, UNWRITTEN, WRONG
from autograder.plan import Launch, Plan, Pointer, Scalar, is_usual_block

AXES = "xyz"
LAUNCHES_TRIED = 3
SCALARS_TRIED = 4
LARGEST_GROWTH = 64
_GRID_ADVICE = "Round the grid up, and count it from the output's size and from what one block really covers."


def unwritten_pattern(output_map: np.ndarray) -> Cause | None:
    """Describe which elements were never written, from the output map alone."""
    if (output_map == UNWRITTEN).all():
        advice = "No thread stores to the output. Look at the condition around the store, and at which array it names."
        return Cause("nothing_written" if output_map.size > 1 else "part_unwritten", advice)
    corner = _corner(output_map)
    if (output_map == WRONG).any() or np.count_nonzero(output_map == RIGHT) != math.prod(corner):
        return None
    covered = " x ".join(str(size) for size in corner)
    right = "Only the first element is right" if math.prod(corner) == 1 else f"The first {covered} elements are right"
    return Cause("part_unwritten", f"{right}, and the rest are untouched.")


def why_unwritten(kernel: FailingKernel, output_map: np.ndarray) -> Cause | None:
    pattern = unwritten_pattern(output_map)
    growth = math.ceil(output_map.size / max(1, int(np.count_nonzero(output_map != UNWRITTEN))))
    cause = (
        _swapped_grid(kernel)
        or _overlapping_blocks(kernel, output_map)
        or _small_grid(kernel, min(max(growth, 2), LARGEST_GROWTH))
        or _idle_or_short_blocks(kernel, output_map)
    )
    if cause and cause.name == "grid_too_small":
        cause = _idle_last_block(kernel, output_map) or cause
    if cause:
        return Cause(cause.name, f"{pattern.advice} {cause.advice}" if pattern else cause.advice)
    if pattern and (output_map == RIGHT).any():
        advice = (
            "A larger grid does not help, so look at the index, at how much a block covers, and at each condition "
            "or `return` before the store."
        )
        return Cause(pattern.name, f"{pattern.advice} {advice}")
    return pattern


def uncovered(kernel: FailingKernel) -> Cause | None:
    """Detect a grid that is too small where another step fills the output, so that nothing looks unwritten."""
    return (_swapped_grid(kernel) or _small_grid(kernel, 1)) if len(kernel.plan.steps) > 1 else None


def swapped_grid_and_block(kernel: FailingKernel, larger: Iterable[FailingKernel]) -> Cause | None:
    """Detect a launch with its grid and block exchanged.

    Larger blocks hide some bugs in a small case, so the exchange must fix the larger cases too.
    """

    def is_fixed(each: FailingKernel, index: int) -> bool:
        launch = _launches(each.plan)[index]
        return is_usual_block(launch.grid) and _is_right_with(each, launch, grid=launch.block, block=launch.grid)

    launches = _launches(kernel.plan)
    alike = (each for each in larger if len(_launches(each.plan)) == len(launches))
    for index, launch in enumerate(launches):
        if launch.kernel.part == "cuda" and is_fixed(kernel, index):
            if not all(is_fixed(each, index) for each in alike):
                return None
            advice = (
                f"`{launch.kernel.name}` is launched with {math.prod(launch.grid):,} as its number of blocks and "
                f"{math.prod(launch.block):,} as the threads in each, and with the two exchanged it is right. "
                "A launch is kernel(grid, block, args)."
            )
            return Cause("grid_and_block_swapped", advice)
    return None


def _swapped_grid(kernel: FailingKernel) -> Cause | None:
    for launch in _launches(kernel.plan):
        x, y, z = launch.grid
        # A kernel that strides over its grid may be right with fewer blocks, wherever the others go.
        if (
            x != y
            and _is_right_with(kernel, launch, grid=(y, x, z))
            and not (x > 1 and _is_right_with(kernel, launch, grid=(y, 1, z)))
        ):
            advice = f"`{launch.kernel.name}` is launched with the grid ({x}, {y}), and with ({y}, {x}) it is right."
            return Cause("grid_swapped", f"{advice} The grid's first number is for `blockIdx.x` or `program_id(0)`.")
    return None


def _small_grid(kernel: FailingKernel, growth: int) -> Cause | None:
    """Detect a grid that is too small, by trying one more block or `growth` times as many, on one axis or two."""
    for launch in _launches(kernel.plan):
        for axis, size in enumerate(launch.grid):
            for larger in sorted({size + 1, size * growth} - {size}):
                if _is_right_with(kernel, launch, grid=_resized(launch, axis, larger)):
                    advice = (
                        f"`{launch.kernel.name}` has {size:,} along the {AXES[axis]} axis of its grid, and with "
                        f"{larger:,} blocks it is right. {_GRID_ADVICE}"
                    )
                    return Cause("grid_too_small", advice)
        x, y, z = launch.grid
        for wider, taller in dict.fromkeys([(x + 1, y + 1), (x * growth, y * growth)]) if growth > 1 else ():
            if _is_right_with(kernel, launch, grid=(wider, taller, z)):
                advice = f"`{launch.kernel.name}` has the grid ({x}, {y}), and with ({wider}, {taller}) it is right."
                return Cause("grid_too_small", f"{advice} {_GRID_ADVICE}")
    return None


def swapped_pointers(kernel: FailingKernel) -> Cause | None:
    """Detect exchanged pointer arguments, in a kernel that writes to an input."""
    for launch in _launches(kernel.plan):
        pointers = [index for index, arg in enumerate(launch.args) if isinstance(arg, Pointer)]
        for i, j in combinations(pointers, 2):
            args = list(launch.args)
            one, other = args[i], args[j]
            assert isinstance(one, Pointer) and isinstance(other, Pointer)
            args[i], args[j] = other, one
            if {one.buffer, other.buffer} & set(kernel.trial.outputs) and _is_right_with(
                kernel, launch, args=tuple(args)
            ):
                advice = f"With `{one.buffer}` and `{other.buffer}` exchanged in the launch, the result is right."
                return Cause("arguments_swapped", advice)
    return None


def swapped_sizes(kernel: FailingKernel) -> Cause | None:
    """Detect exchanged size arguments, in a kernel that runs off the end of an array."""
    for launch in _launches(kernel.plan):
        sizes = [(i, arg.data) for i, arg in enumerate(launch.args) if isinstance(arg, Scalar)][:SCALARS_TRIED]
        for (i, one), (j, other) in combinations(sizes, 2):
            args = list(launch.args)
            args[i], args[j] = args[j], args[i]
            comparable = launch.kernel.part == "cuda" and one != other and len(one) == len(other)
            if comparable and _is_right_with(kernel, launch, args=tuple(args)):
                advice = (
                    f"With arguments {i + 1} and {j + 1} of `{launch.kernel.name}` exchanged in the launch, this case "
                    "is right. Either they are not in the parameters' order, or the kernel takes each for the other."
                )
                return Cause("arguments_swapped", advice)
    return None


def _overlapping_blocks(kernel: FailingKernel, output_map: np.ndarray) -> Cause | None:
    """Detect blocks that move along one axis of the output by less than their extent.

    A guard that stops too soon also cuts their reach short, but then one more block reaches no further.
    """
    reach = _corner(output_map)
    for axis, blocks, alone in _first_blocks(kernel):
        moving = [index for index, first in enumerate(_corner(alone)) if first < reach[index]]
        for index in moving if len(moving) == 1 else ():
            first, together = _corner(alone)[index], reach[index]
            if together < min(output_map.shape[index], blocks * first):
                more = _map_with(kernel, axis, blocks + 1)
                if more is None or _corner(more)[index] > together:
                    advice = (
                        f"One block along the grid's {AXES[axis]} axis reaches {first:,} elements far, and all "
                        f"{blocks:,} together only {together:,}. Each block must start where the one before it ends: "
                        "look at what the block's number is multiplied by, and at which index it goes into."
                    )
                    return Cause("wrong_block_offset", advice)
    return None


def _idle_or_short_blocks(kernel: FailingKernel, output_map: np.ndarray) -> Cause | None:
    """Detect blocks that add nothing to the first, or that each begin a row of their own and do not finish it."""
    reach, written = _corner(output_map), output_map != UNWRITTEN
    for axis, blocks, alone in _first_blocks(kernel) if written.any() else ():
        if np.array_equal(alone != UNWRITTEN, written):
            advice = (
                f"All {blocks:,} blocks along the grid's {AXES[axis]} axis write no more than the first does alone. "
                "Either the block's number does not move them to places of their own, or a condition stops them."
            )
            return Cause("wrong_block_offset", advice)
        is_only_axis = blocks == math.prod(kernel.plan.launches[-1].grid)
        if is_only_axis and written[..., : reach[-1]].all() and _corner(alone)[-1] == reach[-1]:
            advice = (
                f"Every row is begun, and only {reach[-1]:,} of its {output_map.shape[-1]:,} elements are written. "
                "Look at how much of a row a block covers: its size in the launch, its loop and its guard."
            )
            return Cause("part_unwritten", advice)
    return None


def _idle_last_block(kernel: FailingKernel, output_map: np.ndarray) -> Cause | None:
    """Detect a grid of one axis that more blocks would mend, although it wastes some of those that it has."""
    blocks, *others = kernel.plan.launches[-1].grid
    fewer = _map_with(kernel, 0, blocks - 1) if blocks > 1 and math.prod(others) == 1 else None
    if len(kernel.plan.launches) > 1 or fewer is None or not np.array_equal(fewer, output_map):
        return None
    advice = (
        f"More blocks make this case right, but the last of the {blocks:,} already writes nothing new. So look first "
        "at how a block's number is turned into its place, and then at the grid."
    )
    return Cause("wrong_block_offset", advice)


def _first_blocks(kernel: FailingKernel) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield each axis of the last grid that has several blocks, their number, and the map of the first alone."""
    for axis, blocks in enumerate(kernel.plan.launches[-1].grid):
        if blocks > 1 and (alone := _map_with(kernel, axis, 1)) is not None:
            yield axis, blocks, alone


def _map_with(kernel: FailingKernel, axis: int, blocks: int) -> np.ndarray | None:
    launch = kernel.plan.launches[-1]
    failure = kernel.failure_of(_changed(kernel.plan, launch, grid=_resized(launch, axis, blocks)))
    return failure.output_map if failure and failure.output == kernel.output else None


def _corner(output_map: np.ndarray) -> list[int]:
    """Return the size of the box that holds every written element."""
    return [int(indices.max(initial=-1)) + 1 for indices in np.nonzero(output_map != UNWRITTEN)]


def _launches(plan: Plan) -> list[Launch]:
    return plan.launches[-LAUNCHES_TRIED:]


def _resized(launch: Launch, axis: int, size: int) -> tuple[int, ...]:
    return (*launch.grid[:axis], size, *launch.grid[axis + 1 :])


def _changed(plan: Plan, launch: Launch, **changes: object) -> Plan:
    steps = tuple(step.model_copy(update=changes) if step is launch else step for step in plan.steps)
    return plan.model_copy(update={"steps": steps})


def _is_right_with(kernel: FailingKernel, launch: Launch, **changes: object) -> bool:
    return kernel.failure_of(_changed(kernel.plan, launch, **changes)) is None
