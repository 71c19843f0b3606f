"""Find the shapes at which an answer changes path: each path is likeliest to be wrong at the edge of its range."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise, zip_longest

from autograder.exercises.model import KernelExercise
from autograder.judge import choosing
from autograder.judge.choosing import ALIGNMENT, MIDDLING, Point
from autograder.judge.trial import case_bytes

_TRITON_BATCH = 2  # shapes planned at a time, since each may be a compilation
MAX_COMPILATIONS = 5  # along one chain, for an answer that compiles its sizes in
_WIDEST_BYTES = 256 << 20  # of the arrays of a shape that is tried for its grid alone


@dataclass(frozen=True)
class Path:
    """What an answer does for one shape."""

    design: object  # its kernels and tilings
    code: object  # their exact instructions
    sides: frozenset[int]  # the lengths of its grids along each axis
    blocks: frozenset[int]  # in each of its grids
    lines: Callable[[], object]  # works out which of its instructions run

    @property
    def grids(self) -> frozenset[int]:
        return self.sides | self.blocks


# For each shape up to the first that cannot be planned, what the answer does.
PathFinder = Callable[[Sequence[Point]], list[Path]]
# Plans shapes in one request that would otherwise take several. It changes nothing but the time.
PlanAhead = Callable[[Sequence[Point]], None]


def boundaries(exercise: KernelExercise, find: PathFinder, ahead: PlanAhead) -> Iterator[Point]:
    """The shapes at the edges of the sizes' ranges, of the answer's designs, of its alignments, and of its shares."""
    follow = partial(_followed, exercise, find=find, ahead=ahead)
    is_triton = exercise.language == "triton"  # which compiles anew for each mix of aligned and other sizes
    steps = (2,) if is_triton else (1, 2)  # it compiles anew for a 1 too
    least = [point for shapes in exercise.shapes for point in choosing.offset_points(shapes)]
    least += [point for shapes in exercise.shapes[:1] for point in choosing.short_points(shapes, steps)]
    ahead(least)
    yield from least
    for shapes in exercise.shapes[:1]:
        long, designs, codes = choosing.long_sizes(shapes), dict[object, Point](), set[object]()
        chains = [choosing.listed_chain(shapes)]
        for name, chain in zip_longest(long, choosing.size_chains(exercise)):
            followed = list(follow(chain))
            designs |= {path.design: point for point, path in followed if path}
            codes |= {path.code for _, path in followed if path}
            changes = [
                (larger, smaller)
                for (larger, path), (smaller, other) in pairwise(followed)
                if path is None or other is None or path.design != other.design
            ]
            edges = [x for larger, smaller in changes for x in (larger, *choosing.just_above(smaller), smaller)]
            ahead(edges)
            yield from edges
            if name and changes and changes[0][0].own[name] > MIDDLING:  # the design for the longest
                chains.append(choosing.alignment_chain(shapes, name, changes[0][0].own[name], (3, ALIGNMENT)))
            if name and followed:
                yield from _uneven_shares(name, *followed[0], find)
        compiles_sizes_in = len(codes) >= MAX_COMPILATIONS and len(codes) > len(designs)
        has_tilings = len(designs) > 1 and len(codes) > 1 and not compiles_sizes_in
        for name in long:
            chain = choosing.alignment_chain(shapes, name, MIDDLING, (24 if is_triton else MIDDLING, MIDDLING))
            firsts = list(_first_on_each_path(follow(chain)))
            yield from firsts
            # A test for whole tiles can suit one tiling and not another. In Triton, each further try is a compilation.
            tests_for_tiles = any(point.own[name] % (2 * ALIGNMENT) == 0 for point in firsts[1:])
            if has_tilings and (tests_for_tiles or not is_triton):
                for point in designs.values():
                    chain = choosing.realigned(point, name, ALIGNMENT if is_triton else 1)
                    yield from islice(_first_on_each_path(follow(chain)), 1, None)  # the ragged path has been tried
        for chain in chains:
            yield from _first_on_each_path(follow(chain))
        yield from _capped_late(exercise, choosing.widening_chain(shapes), find)


def _capped_late(exercise: KernelExercise, chain: Sequence[Point], find: PathFinder) -> Iterator[Point]:
    """A grid that stops growing only beyond the large shapes has not yet had to loop. Yield a shape where it must."""
    last = next((index for index, x in enumerate(chain) if case_bytes(exercise, x.case) > _WIDEST_BYTES), 0) - 1
    if last > 0 and len(paths := find([chain[0], *chain[last : last + 2]])) == 3:
        large, widest, beyond = (path.blocks for path in paths)
        if (widest & beyond) - large:
            yield chain[last]


def _uneven_shares(name: str, longest: Point, path: Path | None, find: PathFinder) -> Iterator[Point]:
    """A grid of a fixed size shares a length out. Rounding a share down loses most just above a round multiple."""
    for workers in sorted(path.grids if path else ()):
        point = choosing.just_over_shares(longest, name, workers) if workers > 1 else None
        if point and any(workers in other.grids for other in find([point])):
            yield point


def _first_on_each_path(followed: Iterable[tuple[Point, Path | None]]) -> Iterator[Point]:
    taken = set[object]()
    for point, path in followed:
        signature = path and (path.design, path.lines())
        if signature not in taken:
            taken.add(signature)
            yield point


def _followed(
    exercise: KernelExercise, chain: Sequence[Point], find: PathFinder, ahead: PlanAhead
) -> Iterator[tuple[Point, Path | None]]:
    """Each shape with its path. A shape that cannot be planned has None."""
    ahead(chain)
    codes, start = set[object](), 0
    is_triton = exercise.language == "triton"
    first_batch, later_batch = (_TRITON_BATCH, _TRITON_BATCH) if is_triton else (MAX_COMPILATIONS, len(chain))
    while start < len(chain):
        if len(codes) >= MAX_COMPILATIONS and (is_triton or len(codes) >= start):  # in CUDA C++, one for each shape
            return
        batch = chain[start : start + (later_batch if start else first_batch)]
        paths: list[Path | None] = [*find(batch)]
        codes.update(path.code for path in paths if path)
        paths += [None] * (len(paths) < len(batch))
        yield from zip(batch, paths, strict=False)
        start += len(paths)
