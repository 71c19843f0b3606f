"""The backward pass in FP16, for a batch with grouped heads: its arguments, oracle, baselines and misconceptions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import output
from autograder.exercises.tolerance import Expected
from autograder.timing import Argument, Library
from course.common import attention
from course.common.fp16 import FP16_ROUNDOFF, FP16_SMALLEST

from . import gradients

DISTINCT_HEADS = 3  # of the family "repeated", whose every head is one of these


def _inputs(draw: Draw, q_shape: tuple[int, ...], kv_shape: tuple[int, ...], causal: bool) -> list[np.ndarray]:
    """Return q, k, v, out, lse and d_out."""
    q, k, v = attention.draw_inputs(draw, q_shape, kv_shape, np.float16)
    d_out = draw(*q_shape, dtype=np.float16, family="normal")
    if draw.shapes_only:
        return [q, k, v, draw(*q_shape, dtype=np.float16), draw(*q_shape[:3]), d_out]
    out, lse = np.empty_like(q), np.empty(q_shape[:3], np.float32)
    last = attention.last_keys(q_shape[2], kv_shape[2], causal)
    for batch, head in np.ndindex(q_shape[:2]):
        source = batch, head // (q_shape[1] // kv_shape[1])
        out[batch, head], lse[batch, head] = attention.exact_head(q[batch, head], k[source], v[source], last)
    return [q, k, v, out, lse, d_out]


def arguments(
    draw: Draw,
    queries: int,
    keys: int,
    dim: int,
    batch: int = 1,
    heads: int = 1,
    kv_heads: int = 1,
    causal: bool = False,
) -> dict[str, Argument]:
    q_shape, kv_shape = (batch, heads, queries, dim), (batch, kv_heads, keys, dim)
    if draw.family == "repeated" and not draw.shapes_only:
        distinct = _inputs(draw, (1, DISTINCT_HEADS, queries, dim), (1, DISTINCT_HEADS, keys, dim), causal)
        chosen = draw.rng.integers(DISTINCT_HEADS, size=(batch, heads))
        inputs = [array[0, chosen] for array in distinct]
    else:
        inputs = _inputs(draw, q_shape, kv_shape, causal)
    shapes = zip(gradients.NAMES, (q_shape, kv_shape, kv_shape), strict=True)
    given = dict(zip(("q", "k", "v", "out", "lse", "d_out"), inputs, strict=True))
    return {**given, "causal": causal, **{name: output(*shape, dtype=np.float16) for name, shape in shapes}}


def oracle(
    q: np.ndarray, k: np.ndarray, v: np.ndarray, d_out: np.ndarray, causal: bool, **_: Any
) -> dict[str, Expected]:
    """It looks at neither `out` nor `lse`. Heads that are alike are worked out once."""
    values, bounds = ([np.zeros(x.shape, np.float32) for x in (q, k, v)] for _ in range(2))
    group, last = q.shape[1] // k.shape[1], attention.last_keys(q.shape[2], k.shape[2], causal)
    known: dict[bytes, list[np.ndarray]] = {}
    for own in np.ndindex(q.shape[:2]):
        source = own[0], own[1] // group
        inputs = q[own], k[source], v[source], d_out[own]
        content = b"".join(x.tobytes() for x in inputs)
        if content not in known:
            known[content] = [part for parts in gradients.bounded(*inputs, last, group) for part in parts]
        for total, head, part in zip(values + bounds, 2 * (own, source, source), known[content], strict=True):
            total[head] += part
    return {
        name: Expected(value, bound + FP16_ROUNDOFF * (np.abs(value) + bound) + FP16_SMALLEST)
        for name, value, bound in zip(gradients.NAMES, values, bounds, strict=True)
    }


def _forward(backend: str, q: Any, k: Any, v: Any, out: Any, lse: Any, d_out: Any, causal: bool, *_: Any) -> Any:
    """Run PyTorch's own forward pass, which is not timed, so that it has what its backward pass needs."""
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.nn.functional import scaled_dot_product_attention

    q, k, v = (x.detach().requires_grad_() for x in (q, k, v))
    with sdpa_kernel(getattr(SDPBackend, backend)):
        return scaled_dot_product_attention(q, k, v, is_causal=causal), (q, k, v), d_out


def _backward(out: Any, leaves: Any, d_out: Any) -> None:
    import torch

    torch.autograd.grad(out, leaves, d_out, retain_graph=True)


SDPA_FLASH = Library("SDPA's flash backend", _backward, prepare=partial(_forward, "FLASH_ATTENTION"))
SDPA_CUDNN = Library("SDPA's cuDNN backend", _backward, prepare=partial(_forward, "CUDNN_ATTENTION"))


def _agree(result: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return whether each token's gradient is roughly right."""
    return np.asarray(np.abs(result - expected).max(axis=-1) <= 0.01 * np.abs(expected).max())


def _times(factor: Callable[[int], float]) -> Callable[..., bool]:
    return lambda result, expected, **_: bool(_agree(result / factor(result.shape[-1]), expected).all())


def _lse_not_converted(lse: np.ndarray, d_out: np.ndarray, **rest: Any) -> Any:
    """All of a query's weights are then off by one factor, and every gradient is linear in both them and `d_out`."""
    return oracle(d_out=d_out * np.exp(lse * (1 - np.log(2)))[..., None], **rest)


def _one_head_of_a_group(member: int, d_out: np.ndarray, **rest: Any) -> Any:
    group = d_out.shape[1] // rest["k"].shape[1]
    counts = np.arange(d_out.shape[1]) % group == member % group
    return oracle(d_out=d_out * counts[:, None, None], **rest) | {"dq": oracle(d_out=d_out, **rest)["dq"]}


def _mask_misplaced(result: np.ndarray, expected: np.ndarray, q: np.ndarray, causal: bool, **_: Any) -> bool:
    right = _agree(result, expected)[0, 0]
    return bool(causal and result.shape == q.shape and right[-1] and right.mean() < 0.5)


def _overflows(result: np.ndarray, expected: np.ndarray, lse: np.ndarray, **_: Any) -> bool:
    return bool(not np.isfinite(result).all() and np.abs(lse).max() > np.log(np.finfo(np.float16).max))


ONE_HEAD = "These are the gradients from one query head of the group. All its heads read these keys, so add theirs up."
MISTAKES = (
    Mistake("scale_left_out", gradients.SCALE_LEFT_OUT, shows=_times(np.sqrt)),
    Mistake(
        "scale_too_often",
        "This gradient is √dim times too small. The scale goes once into `dq` and `dk`, and not into `dv`.",
        shows=_times(lambda dim: dim**-0.5),
    ),
    Mistake(
        "scale_in_powers_of_2",
        "This gradient is log₂e = 1.44 times too large. That factor belongs inside `exp2` alone.",
        shows=_times(lambda dim: np.log2(np.e)),
    ),
    Mistake(
        "lse_not_in_powers_of_2",
        "The scores are counted in powers of 2 here, and `lse` is still a natural logarithm.",
        _lse_not_converted,
    ),
    *(Mistake("one_head_of_the_group", ONE_HEAD, partial(_one_head_of_a_group, member)) for member in (0, -1)),
    Mistake(
        "weight_overflows",
        "The scores here are far from 0, so exp(score − lse) overflows for a key that is hidden or beyond the end. "
        "Then ∞ × 0 is NaN. Set such a weight to 0 with `tl.where`, even if its key was loaded as zeros.",
        shows=_overflows,
    ),
    Mistake(
        "mask_misplaced",
        "The last query, which sees every key, is right, and most others are wrong. Look at the last key that a "
        "query sees.",
        shows=_mask_misplaced,
    ),
)
