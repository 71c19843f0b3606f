"""RMSNorm's backward pass: its arguments, oracle, mistakes, and torch's way of doing it."""

from functools import partial
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import output
from autograder.exercises.tolerance import FP32_ROUNDOFF, FP32_SMALLEST_NORMAL, Expected
from autograder.timing import Argument, Library

from .quantized_norm import EPS

SIZES = {"normal": 1, "tiny": 2e-3, "large": 1e6}  # of x, for each family


def arguments(draw: Draw, rows: int, k: int) -> dict[str, Argument]:
    """`dy` leans towards x, so that the path through the mean square counts even in a long row."""
    x, dy = draw(rows, k, family="normal"), draw(rows, k, family="normal")
    if not draw.shapes_only:
        dy += x * draw(rows, 1, family="normal")
        x *= SIZES[draw.family] * 4 * draw(rows, 1, family="positive") ** 2
    weight = draw(k, family="positive")
    return {"x": x, "weight": weight, "eps": EPS, "dy": dy, "dx": output(rows, k), "dweight": output(k)}


def _error(terms: int) -> float:
    """Return the error of a long FP32 sum, as a share of its terms' magnitudes.

    Roundings go up as often as down, so they grow with the root of their number. The worst case would hide a lost row.
    """
    return float((32 + 4 * np.sqrt(terms)) * FP32_ROUNDOFF)


def gradients(
    x: np.ndarray, weight: np.ndarray, eps: float, dy: np.ndarray, *, through_mean: float = 1, weighted: bool = False
) -> dict[str, Expected]:
    """The oracle. Its keyword arguments make mistakes."""
    (rows, k), wide = x.shape, x.astype(np.float64)
    r = 1 / np.sqrt(np.mean(wide * wide, axis=1, keepdims=True) + eps)
    n, dn = wide * r, dy * weight.astype(np.float64)
    dx = r * (dn - through_mean * n * np.mean(dn * n, axis=1, keepdims=True))
    dx_size = r * (np.abs(dn) + through_mean * np.abs(n) * np.mean(np.abs(dn * n), axis=1, keepdims=True))
    terms = (dn if weighted else dy) * n
    return {
        "dx": Expected(dx, _error(k) * dx_size + FP32_SMALLEST_NORMAL),
        "dweight": Expected(terms.sum(axis=0), (_error(rows) + _error(k)) * np.abs(terms).sum(axis=0)),
    }


MISTAKES = (
    Mistake(
        "norm_taken_as_constant",
        "Your `dx` treats r as a constant. Each x also changes r, and through it every output of its row.",
        gives=partial(gradients, through_mean=0),
    ),
    Mistake(
        "sum_for_mean",
        "The term that comes through r has a sum over the row, where it needs a mean.",
        gives=lambda x, **rest: gradients(x, **rest, through_mean=x.shape[1]),
    ),
    Mistake(
        "weight_in_its_own_gradient",
        "Your `dweight` is too large by a factor of the weight. It sums dy times n, not dn times n.",
        gives=partial(gradients, weighted=True),
    ),
    Mistake(
        "eps_ignored",
        "Your r leaves out `eps`. It must be the r of the forward pass.",
        gives=lambda eps, **rest: gradients(eps=0, **rest),
    ),
)


def _with_saved_r(x: Any, weight: Any, eps: float, dy: Any, dx: Any, dweight: Any) -> tuple[Any, ...]:
    return dy, x, weight.shape, (x.square().mean(dim=1, keepdim=True) + eps).rsqrt(), weight


def _torch_backward(*saved: Any) -> None:
    import torch

    torch.ops.aten._fused_rms_norm_backward(*saved, [True, True])  # what autograd calls for rms_norm on a GPU


TORCH_BACKWARD = Library("torch's backward", _torch_backward, prepare=_with_saved_r)
