"""Attention on arrays: with the whole matrix of scores, then with one tile of it at a time."""

from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.mistakes import Explained, Mistake
from autograder.exercises.model import PythonExercise
from autograder.exercises.results import difference
from course.common import attention, held_memory

from . import tiles

NOTEBOOK = "week4/01_attention"
TOLERANCE = 1e-6  # relative, in float64
EXP_LIMIT = np.log(np.finfo(np.float64).max)
Pair = tuple[np.ndarray, np.ndarray]  # out, lse


def naive_arguments(
    draw: Draw, queries: int, keys: int, dim: int, heads: int = 1, kv_heads: int = 1, causal: bool = False
) -> dict[str, Any]:
    q, k, v = attention.draw_inputs(draw, (heads, queries, dim), (kv_heads, keys, dim), np.float64)
    return {"q": q, "k": k, "v": v, "causal": causal}


def all_heads(q: np.ndarray, k: np.ndarray, v: np.ndarray, causal: bool) -> Pair:
    last = attention.last_keys(q.shape[1], k.shape[1], causal)
    groups = zip(np.split(q, len(k)), k, v, strict=True)
    heads = [attention.exact_head(head, keys, values, last) for group, keys, values in groups for head in group]
    return np.array([out for out, _ in heads]), np.array([lse for _, lse in heads])


def pair_difference(result: Any, expected: Pair, **_: Any) -> str | None:
    if not isinstance(result, list) or len(result) != 2:
        return Explained("wrong_shape", "Return two arrays: `out, lse`.")
    (out, lse), (right_out, right_lse) = result, expected
    problem = difference(out, right_out, TOLERANCE, "out") or difference(lse, right_lse, TOLERANCE, "lse")
    if problem and isinstance(out, np.ndarray) and np.isnan(out).any() and np.abs(right_lse).max() > EXP_LIMIT:
        advice = "Scores here are too far from 0 for `exp`. Subtract each query's largest so far, which starts at −∞."
        return Explained("overflow", f"{problem} {advice}")
    return problem


def _lse_lacks_the_maximum(result: Any, expected: Pair, q: np.ndarray, k: np.ndarray, causal: bool, **_: Any) -> bool:
    return attention.maximum_is_off(result[1], expected[1], q, k, causal, times=0)


def tiled_arguments(draw: Draw, queries: int, keys: int, dim: int, tile: int, causal: bool = False) -> dict[str, Any]:
    q, k, v = attention.draw_inputs(draw, (queries, dim), (keys, dim), np.float64)
    return {"q": q, "k": k, "v": v, "last": attention.last_keys(queries, keys, causal), "tile": tile}


def _tiling_mistake(
    out: np.ndarray, expected: np.ndarray, q: np.ndarray, k: np.ndarray, v: np.ndarray, last: np.ndarray, tile: int
) -> tuple[str, str] | None:
    unmasked, _ = attention.exact_head(q, k, v, np.full(len(q), len(k)))
    right, sees_all = (np.isclose(out, other, rtol=TOLERANCE).all(axis=1) for other in (expected, unmasked))
    if right.all():
        return None
    if np.allclose(out, attention.exact_head(q * np.sqrt(q.shape[1]), k, v, last)[0], rtol=TOLERANCE):
        return "scores_not_scaled", attention.NOT_SCALED
    if sees_all.all():
        return "no_causal_mask", "Every query sees every key here, whatever `last` says."
    if np.array_equal(sees_all, last >= tile - 1):
        return "mask_within_the_tile", "`last` counts keys from the start of the sequence, and not of the tile."
    return ("not_rescaled", attention.NOT_RESCALED) if attention.rescale_is_missing(~right, q, k, last) else None


def tiled_problem(record: dict[str, Any], expected: Pair, **arguments: Any) -> str | None:
    """One pass in a fixed amount of memory leaves no way but the online one."""
    problem = pair_difference(record["result"], expected)
    if problem and record["passes"] > 1:
        return Explained("second_pass", f"{problem} The tiles come only once: a second loop over them gets nothing.")
    if problem and not isinstance(problem, Explained):
        out = record["result"][0]
        comparable = isinstance(out, np.ndarray) and out.shape == expected[0].shape
        if comparable and (mistake := _tiling_mistake(out, expected[0], **arguments)):
            return Explained(mistake[0], f"{problem} {mistake[1]}")
    if not problem and (excess := held_memory.excess(record["held_bytes"])):
        return Explained("keeps_the_tiles", excess)
    return problem


EXERCISES = (
    PythonExercise(
        id="attention_naive",
        notebook=NOTEBOOK,
        marks=5,
        imports=("numpy",),
        arguments=naive_arguments,
        oracle=all_heads,
        compare=pair_difference,
        mistakes=(
            *attention.misconceptions(all_heads),
            Mistake("lse_without_the_maximum", attention.NO_MAXIMUM, shows=_lse_lacks_the_maximum),
        ),
        cases=(
            case(queries=3, keys=3, dim=4),
            case(queries=1, keys=1, dim=4),
            case(queries=2, keys=5, dim=4),
            case(queries=4, keys=4, dim=4, causal=True),
            case(queries=2, keys=5, dim=4, causal=True),
            case(heads=4, kv_heads=2, queries=3, keys=5, dim=4),
            case("huge", queries=3, keys=5, dim=4),
            case(heads=6, kv_heads=2, queries=7, keys=19, dim=64, causal=True),
        ),
        hints=(
            "Get one head right first, in a loop over the heads. Section 2 has its output, and section 3 its mask.",
            "Keep each row's maximum and its sum in variables of their own: `out` needs both, and so does `lse`. "
            "Mask before you take the maximum.",
            "With 2 queries and 5 keys, query 0 is token 3. With 6 query heads and 2 heads of `k`, heads 0, 1 and 2 "
            "read the first. If only the huge scores fail, look for an `exp` of a score with nothing subtracted.",
        ),
    ),
    PythonExercise(
        id="attention_tiled",
        notebook=NOTEBOOK,
        marks=7,
        imports=("numpy",),
        arguments=tiled_arguments,
        driver=f"{tiles.__name__}:drive",
        referee=f"{tiles.__name__}:referee",
        oracle=lambda q, k, v, last, tile: attention.exact_head(q, k, v, last),
        compare=tiled_problem,
        cases=(
            case(queries=3, keys=4, dim=4, tile=4),
            case(queries=24, keys=8, dim=4, tile=4),
            case(queries=3, keys=11, dim=4, tile=4),
            case(queries=9, keys=10, dim=4, tile=4, causal=True),
            case("rising", queries=3, keys=11, dim=4, tile=4),
            case("falling", queries=3, keys=11, dim=4, tile=4),
            case("negative", queries=3, keys=11, dim=4, tile=4),
            case(queries=16, keys=4099, dim=16, tile=32),
        ),
        hints=(
            "Take the loop of section 6, which has one query and one key at a time. Write down the shape that each of "
            "its variables has when there are many queries and a tile of keys.",
            "m and d have one number for each query, and the total has a row for each. A tile's scores are a small "
            "matrix: take its maximum and its sum along the keys, and let `@` add up the weighted values.",
            "The new maximum is the larger of the old one and the tile's. A tile's own maximum is not enough: it is "
            "−∞ for a query that sees none of its keys. Key j of a tile is key `first + j` of the sequence.",
        ),
    ),
)
