"""The backward pass of one head in NumPy: its arguments, and what is said of a wrong result."""

from typing import Any

import numpy as np

from autograder.exercises.cases import Draw
from autograder.exercises.mistakes import Explained
from autograder.exercises.results import difference
from course.common import attention, held_memory

from . import gradients

TOLERANCE = 1e-7  # absolute, since a gradient's terms are near 1 and can cancel
MASK = "A key beyond a query's last has the weight 0, and key j of a tile is key `first + j` of the sequence."
OVERFLOW = (
    "Scores here are too far from 0 for `exp`. Take `lse` from a score first. A hidden score can still be far above "
    "`lse`, and ∞ × 0 is NaN, so choose with `np.where` and do not multiply by the mask."
)


def arguments(draw: Draw, queries: int, keys: int, dim: int, tile: int, causal: bool = False) -> dict[str, Any]:
    q, k, v = attention.draw_inputs(draw, (queries, dim), (keys, dim), np.float64)
    last = attention.last_keys(queries, keys, causal)
    out, lse = attention.exact_head(q, k, v, last)
    d_out = draw(queries, dim, dtype=np.float64, family="normal")
    return {"q": q, "k": k, "v": v, "last": last, "out": out, "lse": lse, "d_out": d_out, "tile": tile}


def oracle(q: np.ndarray, k: np.ndarray, v: np.ndarray, d_out: np.ndarray, last: np.ndarray, **_: Any) -> Any:
    return gradients.exact(q, k, v, d_out, last)


def _close(got: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.isclose(got, right, rtol=0, atol=TOLERANCE)


def _form_problem(got: Any, right: np.ndarray, name: str) -> str | None:
    is_alike = isinstance(got, np.ndarray) and (got.shape, got.dtype) == (right.shape, right.dtype)
    return None if is_alike else difference(got, right, name=name)


def _collected(record: dict[str, Any], expected: list[np.ndarray], tile: int) -> list[np.ndarray] | str:
    """Return dq, dk and dv as whole arrays, or why the answer's calls do not make them up."""
    if problem := _form_problem(record["dq"], expected[0], "dq"):
        return Explained("wrong_shape", f"{problem} Return `dq` alone, and hand `dk` and `dv` to `store`.")
    firsts, tiles = range(0, len(expected[1]), tile), {}
    for first, *parts in record["stored"]:
        if not isinstance(first, int) or first not in firsts:
            return Explained("not_stored", f"`store` was given {first!r:.40} for `first`, and no tile starts there.")
        for part, right, name in zip(parts, expected[1:], gradients.NAMES[1:], strict=True):
            if problem := _form_problem(part, right[first : first + tile], name):
                return Explained("wrong_shape", f"{problem} `store` takes the gradients of one tile, here {first}'s.")
        tiles[first] = parts
    if missing := [first for first in firsts if first not in tiles]:
        return Explained("not_stored", f"`store` was never called for the tile whose first key is {missing[0]}.")
    return [record["dq"], *(np.concatenate([tiles[first][side] for first in firsts]) for side in (0, 1))]


def _cause(got: list[np.ndarray], expected: list[np.ndarray], last: np.ndarray, tile: int) -> tuple[str, str] | None:
    n_keys, dim = expected[1].shape
    dq_right, dk_right, dv_right = (_close(*pair).all() for pair in zip(got, expected, strict=True))
    for part, right in zip(got, expected, strict=True):
        if not _close(part, right).all() and _close(part, right * np.sqrt(dim)).all():
            return "scale_left_out", gradients.SCALE_LEFT_OUT
    if not dv_right:
        is_masked = (last < n_keys - 1).any()
        advice = "`dv` is wrong too, and it needs only the weights and `d_out`. "
        return "wrong_weights", advice + (MASK if is_masked else "Scale the scores, and take `lse` from them.")
    if dk_right and not dq_right and n_keys > tile:
        return "dq_not_added_up", "`dk` and `dv` are right. A query's gradient has a share from every tile."
    if not dk_right and not dq_right:
        advice = "`dv` is right, so the weights are. Look at the scores' gradients, and at delta"
        return "wrong_delta", advice + (", which sums over all the keys and not one tile's." if n_keys > tile else ".")
    return None


def problem(record: dict[str, Any], expected: list[np.ndarray], last: np.ndarray, tile: int, **_: Any) -> str | None:
    got = _collected(record, expected, tile)
    if isinstance(got, str):
        return got
    for part, right, name in zip(got, expected, gradients.NAMES, strict=True):
        if wrong := difference(np.where(_close(part, right), right, part), right, name=name):
            cause = ("overflow", OVERFLOW) if not np.isfinite(part).all() else _cause(got, expected, last, tile)
            return Explained(cause[0], f"{wrong} {cause[1]}") if cause else wrong
    excess = held_memory.excess(record["held_bytes"])
    return Explained("keeps_the_tiles", excess) if excess else None
