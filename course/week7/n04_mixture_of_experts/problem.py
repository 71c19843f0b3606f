"""The grouped GEMM: its shapes, arguments, oracle, mistakes and baselines."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import output
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.exercises.tolerance import Expected, exactly
from autograder.timing import Argument, Library, gathered, listed
from course.common import dual_gemm, nvfp4
from course.common.widening import widen

Sizes = int | tuple[int, ...]

# The contest's benchmarks: each group's M, and the N and K that they share.
CONTEST = (
    ((80, 176, 128, 72, 64, 248, 96, 160), 4096, 7168),
    ((40, 76, 168, 72, 164, 148, 196, 160), 7168, 2048),
    ((192, 320), 3072, 4096),
    ((128, 384), 4096, 1536),
)
TIMED = tuple(case("summable", m=m, n=n, k=k) for m, n, k in CONTEST)
FLOPS = round(statistics.geometric_mean(2 * sum(m) * n * k for m, n, k in CONTEST))
MOST_GROUPS = 32
TILE_ROWS = 128  # of blocked scales

SHAPES = (
    shapes(
        "summable",
        extremes=("large-scale", "subnormal-scale"),
        m=parallel(70_000, 1300, period=TILE_ROWS),
        n=parallel(20_000, 900, period=TILE_ROWS),
        k=serial(16_384, 1300, step=256),
        groups=serial(MOST_GROUPS, 5, least=2),
    ),
    shapes(
        "summable",
        m=tuple(m for m, _, _ in CONTEST),
        n=parallel(7168, 200, period=TILE_ROWS),
        k=serial(7168, 512, step=256),
    ),
)


def group_shapes(m: Sizes, n: Sizes, k: Sizes, groups: int = 0) -> list[tuple[int, int, int]]:
    """Return each group's (M, N, K). A tuple has a size for each group, and a number is that of them all.

    With `groups`, the three numbers are the largest sizes, and the groups take turns to fall short of them. A size is
    then either the number or a small constant, which keeps it parallel.
    """
    if not groups:
        return [(int(x), int(y), int(z)) for x, y, z in zip(*np.broadcast_arrays(m, n, k), strict=True)]
    assert isinstance(m, int) and isinstance(n, int) and isinstance(k, int)
    turns = [(min(m, 37), min(n, 72), 256), (m, n, k), (0, n, k), (min(m, 130), n, max(k - 256, 256)), (m, 1, k)]
    return [turns[group % len(turns)] for group in range(groups)]


def _scales(draw: Draw, rows: int, k: int, operand: int) -> np.ndarray:
    if not rows:
        return np.zeros((0, k // 64, 32, 4, 4), np.uint8)
    return np.asarray(dual_gemm.operand_scales(draw, 1, rows, k, operand, "blocked")[0])


def arguments(draw: Draw, m: Sizes, n: Sizes, k: Sizes, groups: int = 0) -> dict[str, Argument]:
    each = group_shapes(m, n, k, groups)
    return listed(
        {
            "a": [nvfp4.draw_codes(draw, m, k) for m, _, k in each],
            "b": [nvfp4.draw_codes(draw, n, k) for _, n, k in each],
            "sfa": [_scales(draw, m, k, operand=0) for m, _, k in each],
            "sfb": [_scales(draw, n, k, operand=1) for _, n, k in each],
            "c": [output(m, n, dtype=np.float16) for m, n, _ in each],
        }
    )


def grouped_gemm(**arrays: np.ndarray) -> dict[str, Expected]:
    def product(a: np.ndarray, b: np.ndarray, sfa: np.ndarray, sfb: np.ndarray) -> Expected:
        if not len(a):
            return exactly(np.zeros((0, len(b))))
        batch = dual_gemm.gemm(a[None], b[None], sfa[None], sfb[None])["c"]
        return Expected(batch.value[0], np.asarray(batch.bound)[0])

    lists = gathered(arrays)
    return listed({"c": list(map(product, lists["a"], lists["b"], lists["sfa"], lists["sfb"]))})


def _row_major_scales(**arrays: np.ndarray) -> dict[str, Expected]:
    codes = {name: each for name, each in arrays.items() if not name.startswith("sf")}
    plain = {f"sf{name}": np.resize(arrays[f"sf{name}"], (len(x), x.shape[1] // 8)) for name, x in codes.items()}
    return grouped_gemm(**codes, **plain)


def _all_groups_read(first: str) -> Callable[..., dict[str, Expected]]:
    """Return the oracle of a kernel that takes one operand's pointer from the table's first row."""

    def oracle(**arrays: np.ndarray) -> dict[str, Expected]:
        others = (name for name in arrays if name.startswith(f"{first}["))
        return grouped_gemm(**arrays | {name: np.resize(arrays[f"{first}[0]"], arrays[name].shape) for name in others})

    return oracle


MISTAKES = (
    Mistake("wrong_index", "The scales are in the blocked layout, and are read as row-major.", gives=_row_major_scales),
    *(
        Mistake(
            "wrong_group", f"Every group reads `{name}[0]`. Follow that pointer back.", gives=_all_groups_read(name)
        )
        for name in ("a", "b", "sfa", "sfb")
    ),
)

Tensors = Sequence[Any]


def _with_plain_scales(a: Tensors, b: Tensors, sfa: Tensors, sfb: Tensors, c: Tensors) -> tuple[Tensors, ...]:
    """Give the baseline's decoder the layout that suits it, outside the timed region."""
    return a, b, *([x.permute(0, 3, 2, 1, 4).contiguous() for x in scales] for scales in (sfa, sfb)), c


def _widened(packed: Any, scales: Any) -> Any:
    import torch

    values = torch.empty((len(packed), 2 * packed.shape[1]), dtype=torch.float16, device="cuda")
    widen(packed, scales, values)
    return values


def _decode_and_multiply(a: Tensors, b: Tensors, sfa: Tensors, sfb: Tensors, c: Tensors) -> None:
    """Each group is multiplied as soon as it is decoded, while some of it is still in the L2 cache."""
    for group in range(len(c)):
        _multiply([_widened(a[group], sfa[group])], [_widened(b[group], sfb[group])], [c[group]])


def _in_fp16(*arguments: Tensors) -> tuple[Tensors, ...]:
    a, b, sfa, sfb, c = _with_plain_scales(*arguments)
    return list(map(_widened, a, sfa)), list(map(_widened, b, sfb)), c


def _multiply(a: Tensors, b: Tensors, c: Tensors) -> None:
    import torch

    for inputs, weights, out in zip(a, b, c, strict=True):
        torch.matmul(inputs, weights.T, out=out)


DECODE_CUBLAS = Library("decode + cuBLAS for each group", _decode_and_multiply, prepare=_with_plain_scales)
FP16_CUBLAS = Library("cuBLAS for each group, on FP16 operands", _multiply, prepare=_in_fp16)
