"""The gradients of one head, from PyTorch's autograd in float64, and how far FP16 may move them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from autograder.exercises.tolerance import FP32_ROUNDOFF
from course.common.fp16 import FP16_ROUNDOFF, FP16_SMALLEST

NAMES = ("dq", "dk", "dv")
BAND = 128  # queries at a time, so that their scores stay in the CPU's cache
SCALE_LEFT_OUT = (
    "This gradient is √dim times too large. A score is a dot product *times the scale*, so its slope is too."
)


class Band(NamedTuple):
    """Some queries and the keys that they see, as torch tensors."""

    queries: slice
    keys: slice
    out: Any
    weights: Any
    d_scores: Any
    gradients: tuple[Any, ...]  # their share of dq, dk and dv


def _bands(q: np.ndarray, k: np.ndarray, v: np.ndarray, d_out: np.ndarray, last: np.ndarray) -> Iterator[Band]:
    import torch  # an independent library, which the NumPy exercise cannot import

    whole = [torch.tensor(x, dtype=torch.float64) for x in (q, k, v, d_out)]
    for top in range(0, len(q), BAND):
        queries = slice(top, top + BAND)
        keys = slice(int(last[queries].max()) + 1)
        leaves = [x[part].detach().requires_grad_() for x, part in zip(whole, (queries, keys, keys), strict=False)]
        hidden = torch.arange(keys.stop) > torch.tensor(last[queries, None])
        with torch.enable_grad():
            scores = (leaves[0] * q.shape[1] ** -0.5 @ leaves[1].T).masked_fill_(hidden, -torch.inf)
            weights = scores.softmax(1)
            out = weights @ leaves[2]
        d_scores, *gradients = torch.autograd.grad(out, [scores, *leaves], whole[3][queries])
        yield Band(queries, keys, out.detach(), weights.detach(), d_scores, tuple(gradients))


def _add(totals: list[np.ndarray], band: Band, shares: tuple[Any, ...]) -> None:
    for total, part, share in zip(totals, (band.queries, band.keys, band.keys), shares, strict=True):
        total[part] += share.numpy()


def exact(q: np.ndarray, k: np.ndarray, v: np.ndarray, d_out: np.ndarray, last: np.ndarray) -> list[np.ndarray]:
    """Return dq, dk and dv."""
    totals = [np.zeros(x.shape) for x in (q, k, v)]
    for band in _bands(q, k, v, d_out, last):
        _add(totals, band, band.gradients)
    return totals


def bounded(
    q: np.ndarray, k: np.ndarray, v: np.ndarray, d_out: np.ndarray, last: np.ndarray, group: int
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return dq, dk and dv, and how far each can be off in FP32, as one of `group` heads that are added up.

    The weights are rounded to FP16, then the scores' gradients, with or without the scale, and so was the output from
    which delta comes. Each error is followed through the last product with the worst signs.
    """
    import torch

    totals, bounds = ([np.zeros(x.shape) for x in (q, k, v)] for _ in range(2))
    dim, scale = q.shape[1], q.shape[1] ** -0.5
    abs_q, abs_k, abs_v, abs_d_out = (torch.tensor(x, dtype=torch.float32).abs() for x in (q, k, v, d_out))
    longest_k, longest_v = abs_k.norm(dim=1).max(), abs_v.norm(dim=1).max()
    truncation = 2 * FP32_ROUNDOFF  # a tensor core's, which errs twice as far as rounding
    underflow = FP16_SMALLEST / 2
    for band in _bands(q, k, v, d_out, last):
        _add(totals, band, band.gradients)
        some_q, some_d_out, weights = abs_q[band.queries], abs_d_out[band.queries], band.weights.float()
        # A score's error is its weight's relative error. The 16 is for scaling, lse and the fast exponential.
        largest_score = scale * some_q.norm(dim=1, keepdim=True) * longest_k  # Cauchy-Schwarz
        roundings = (dim + 16) * (1 + largest_score) + max(len(k), group * len(q))
        share = torch.expm1(truncation * roundings + FP16_ROUNDOFF)
        largest_d_weight = some_d_out.norm(dim=1, keepdim=True) * longest_v  # and the largest delta
        out_error = FP16_ROUNDOFF * (some_d_out * band.out.abs().float()).sum(1, keepdim=True)
        difference_error = (1 + share) * (out_error + 2 * truncation * dim * largest_d_weight)
        errors = band.d_scores.float().abs_().mul_(share + FP16_ROUNDOFF).addcmul_(weights, difference_error)
        errors.mul_(scale).add_(underflow * (1 + 2 * scale * largest_d_weight))
        weight_errors = weights.mul_(share).add_(underflow)
        _add(bounds, band, (errors @ abs_k[band.keys], errors.T @ some_q, weight_errors.T @ some_d_out))
    return totals, bounds
