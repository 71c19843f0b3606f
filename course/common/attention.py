"""What the attention exercises share: their inputs, PyTorch's float64 result, and the usual misconceptions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograder.exercises.cases import Draw, Shape
from autograder.exercises.mistakes import Mistake

Inputs = tuple[np.ndarray, np.ndarray, np.ndarray]  # q, k, v
LEVER = 8.0  # the first element of every query, through which a key's first element shifts its scores
ORACLE_QUERIES = 256  # at a time, so that their scores stay in the CPU's cache
TILE_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)

# What each key adds to all its scores, from its place between 0 and 1 and a shift that exp cannot take.
_SHIFTS: dict[str, Callable[[np.ndarray, float], np.ndarray | float]] = {
    "huge": lambda place, far: far,
    "negative": lambda place, far: -far,
    "rising": lambda place, far: far * place,  # every tile brings a new maximum
    "falling": lambda place, far: far * (place == 0),  # later tiles have maxima far below the running one
}


def draw_inputs(draw: Draw, q_shape: Shape, kv_shape: Shape, dtype: DTypeLike) -> Inputs:
    q, k, v = (draw(*shape, dtype=dtype, family="normal") for shape in (q_shape, kv_shape, kv_shape))
    place, far = np.linspace(0, 1, k.shape[-2]), 2 * float(np.log(np.finfo(np.promote_types(dtype, np.float32)).max))
    if draw.family in _SHIFTS and not draw.shapes_only:
        q[..., 0] = LEVER
        k[..., 0] = _SHIFTS[draw.family](place, far) * np.sqrt(k.shape[-1]) / LEVER
        v = draw(*kv_shape, dtype=dtype, family="positive")  # no output is near 0, so its relative error is small
    elif draw.family == "extreme" and not draw.shapes_only:  # queries take turns at each shift, and at none
        turns = np.arange(q[..., 0].size).reshape(q.shape[:-1]) % (len(_SHIFTS) + 1)
        for lever, shift in enumerate(_SHIFTS.values()):
            q[..., lever] = LEVER * (turns == lever)
            k[..., lever] = shift(place, far) * np.sqrt(k.shape[-1]) / LEVER
        v = 20_000 * draw(*kv_shape, dtype=dtype, family="positive")
    elif draw.family == "level" and not draw.shapes_only:  # each query's scores lie at, or rise to, their own height
        heights = np.linspace(-0.6 * far, 0.5 * far, q.shape[-2])
        q[..., :2] = 0
        q[..., ::2, 0], q[..., 1::2, 1] = heights[::2] / LEVER, heights[1::2] / LEVER
        k[..., 0], k[..., 1] = LEVER * np.sqrt(k.shape[-1]), LEVER * np.sqrt(k.shape[-1]) * place
        v = draw(*kv_shape, dtype=dtype, family="positive")
    elif draw.family == "large":  # their weighted mean fits in FP16, and their weighted sum does not
        v = 20_000 * draw(*kv_shape, dtype=dtype, family="positive")
    return q, k, v


def last_keys(n_queries: int, n_keys: int, causal: bool) -> np.ndarray:
    return np.arange(n_keys - n_queries, n_keys) if causal else np.full(n_queries, n_keys - 1)


def _scores(q: np.ndarray, k: np.ndarray, last: np.ndarray) -> Any:
    import torch  # an independent library, which the NumPy exercises cannot import

    products = torch.nn.functional.linear(*(torch.tensor(x, dtype=torch.float64) for x in (q, k)))
    hidden = torch.arange(len(k)).gt(torch.tensor(last).unsqueeze(1))
    return products.mul_(q.shape[1] ** -0.5).masked_fill_(hidden, -torch.inf)


def exact_head(q: np.ndarray, k: np.ndarray, v: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The output and the log-sum-exp of one head."""
    out, lse = np.empty((len(q), v.shape[1])), np.empty(len(q))
    for some in (slice(start, start + ORACLE_QUERIES) for start in range(0, len(q), ORACLE_QUERIES)):
        scores = _scores(q[some], k, last[some])
        out[some], lse[some] = scores.softmax(1).mm(scores.new_tensor(v)).numpy(), scores.logsumexp(1).numpy()
    return out, lse


def rescale_is_missing(wrong: np.ndarray, q: np.ndarray, k: np.ndarray, last: np.ndarray) -> bool:
    """Whether, of one head's queries, the `wrong` ones are those whose maximum rises after the first tile."""
    best = _scores(q, k, last).argmax(1).numpy()
    splits = (best < tile for tile in TILE_SIZES)
    return any(0 < early.sum() < len(q) and not wrong[early].any() and wrong[~early].mean() > 0.8 for early in splits)


def maximum_is_off(lse: Any, expected: np.ndarray, q: np.ndarray, k: np.ndarray, causal: bool, times: float) -> bool:
    """Whether the first head's `lse` holds its queries' maxima `times` over, in place of once."""
    head = (0,) * (q.ndim - 2)
    maxima = _scores(q[head], k[head], last_keys(q.shape[-2], k.shape[-2], causal)).amax(1).numpy()
    return np.shape(lse) == q.shape[:-1] and np.allclose(lse[head], expected[head] + (times - 1) * maxima, atol=1e-3)


NOT_SCALED = "These are the results without the factor 1 / √dim on the scores."
NO_MAXIMUM = "This is log d alone. The maximum was taken out of every term of d, and has to be put back."
NOT_RESCALED = (
    "The queries whose best key is in the first tile are right, and the others are wrong. When the maximum rises, "
    "everything gathered so far must shrink: both the sum of the weights and the weighted sum of the values."
)


def misconceptions(oracle: Callable[..., Any]) -> tuple[Mistake, ...]:
    """Each is `oracle(q, k, v, causal)` on other inputs. The last three axes are heads, tokens and dimensions."""

    def unscaled(q: np.ndarray, k: np.ndarray, v: np.ndarray, causal: bool) -> Any:
        return oracle(q * np.sqrt(q.shape[-1]), k, v, causal)

    def from_the_first_key(q: np.ndarray, k: np.ndarray, v: np.ndarray, causal: bool) -> Any:
        seen = q.shape[-2] if causal else None
        return oracle(q, k[..., :seen, :], v[..., :seen, :], causal)

    def taking_turns(q: np.ndarray, k: np.ndarray, v: np.ndarray, causal: bool) -> Any:
        group = q.shape[-3] // k.shape[-3]
        return oracle(q, np.tile(k, (group, 1, 1)), np.tile(v, (group, 1, 1)), causal)

    return (
        Mistake("scores_not_scaled", NOT_SCALED, unscaled),
        Mistake(
            "no_causal_mask",
            "Every query sees every key here, although `causal` is true.",
            lambda q, k, v, causal: oracle(q, k, v, False),
        ),
        Mistake(
            "mask_from_the_first_key",
            "Query i sees keys 0 to i here. But the queries are the last tokens, so the last query sees every key.",
            from_the_first_key,
        ),
        Mistake(
            "heads_take_turns",
            "The query heads take turns at the heads of k and v here. It is neighbouring query heads that share one.",
            taking_turns,
        ),
    )
