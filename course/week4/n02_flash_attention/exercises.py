"""FlashAttention's forward pass in FP16, with its log-sum-exp: in Triton, then on the fragments of `mma.sync`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.metrics import Metric, Work
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, Speed, output
from autograder.exercises.shapes import Shapes, Size, parallel, serial, shapes
from autograder.exercises.tolerance import FP32_ROUNDOFF, Expected
from autograder.timing import Argument, Library
from course.common import attention
from course.common.fp16 import FP16_ROUNDOFF, FP16_SMALLEST

NOTEBOOK = "week4/02_flash_attention"
TIMED = case("shuffled", batch=4, heads=32, kv_heads=32, queries=4096, keys=4096, dim=128)
TIMED_FLOPS = 4 * 4 * 32 * 4096 * 4096 * 128
DISTINCT_HEADS = 3  # in the timed shape; the others are these with their tokens in other orders
COUNTED = case(queries=1024, keys=1024, dim=128, causal=True)
UNMASKED_FMAS = 2 * COUNTED.weight
MMA_FMAS = 16 * 8 * 16
CASES = (
    case(queries=1, keys=1, dim=64),
    case(queries=3, keys=5, dim=64),
    case(queries=5, keys=5, dim=64, causal=True),
    case(queries=3, keys=9, dim=64, causal=True),
    case("negative", queries=3, keys=37, dim=64),
    case("large", queries=2, keys=70, dim=64),
    case(batch=2, heads=4, kv_heads=2, queries=2, keys=3, dim=128),
    case(queries=17, keys=150, dim=64),
    case("huge", queries=21, keys=70, dim=128),
    case("level", queries=201, keys=133, dim=64),
    case(queries=150, keys=200, dim=128, causal=True),
)


def _shuffled(draw: Draw, shape: tuple[int, int, int, int]) -> attention.Inputs:
    """Normal values in which no two heads are alike, and whose attention is still quick to work out."""
    distinct = draw(DISTINCT_HEADS, 3, *shape[2:], dtype=np.float16, family="normal")
    q, k, v = np.empty((3, *shape), np.float16)
    for head in np.ndindex(shape[:2]):
        queries, keys, values = distinct[draw.rng.integers(DISTINCT_HEADS)]
        order = draw.rng.permutation(len(keys))
        q[head], k[head], v[head] = queries[draw.rng.permutation(len(queries))], keys[order], values[order]
    return q, k, v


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
    shape = (batch, heads, queries, dim)
    if draw.family == "shuffled" and not draw.shapes_only:
        q, k, v = _shuffled(draw, shape)
    else:
        q, k, v = attention.draw_inputs(draw, shape, (batch, kv_heads, keys, dim), np.float16)
    return {
        "q": q,
        "k": k,
        "v": v,
        "causal": causal,
        "out": output(*shape, dtype=np.float16),
        "lse": output(*shape[:3]),
    }


def _bounded_head(q: np.ndarray, k: np.ndarray, v: np.ndarray, causal: bool) -> tuple[np.ndarray, ...]:
    """`out`, its bound, `lse` and its bound, for FP32 scores and sums and for weights that are rounded to FP16.

    If no weight is off by more than a share e, then neither is their sum. So `lse` is off by e at most, and `out`
    by e times the weighted mean of |v| + |out|. A tensor core truncates, which errs twice as far as rounding.
    """
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    n_keys, dim = k.shape
    both, lse = attention.exact_head(q, k, np.hstack([v, np.abs(v)]), attention.last_keys(len(q), n_keys, causal))
    out, magnitude = np.hsplit(both, 2)
    largest_score = np.linalg.norm(q, axis=1) * np.linalg.norm(k, axis=1).max() / np.sqrt(dim)  # Cauchy-Schwarz
    # A score's error is its weight's relative error. The 8 is for scaling, subtracting and the fast exponential.
    share = np.expm1(2 * FP32_ROUNDOFF * ((dim + 8) * (1 + largest_score) + n_keys) + FP16_ROUNDOFF)
    underflow = FP16_SMALLEST / 2  # of each weight, where the largest is 1
    share += n_keys * underflow
    bound = share[:, None] * (magnitude + np.abs(out)) + underflow * np.abs(v).sum(axis=0)
    return out, bound + FP16_ROUNDOFF * (np.abs(out) + bound) + FP16_SMALLEST, lse, share


def _by_value(rows: np.ndarray) -> np.ndarray:
    return np.argsort(rows.view(np.uint64)[:, 0])


def oracle(q: np.ndarray, k: np.ndarray, v: np.ndarray, causal: bool) -> dict[str, Expected]:
    """Without a mask the order of the tokens does not matter, so heads that differ only in it are worked out once."""
    results = [np.empty(shape, np.float32) for shape in (q.shape, q.shape, q.shape[:3], q.shape[:3])]
    known: dict[bytes, tuple[np.ndarray, ...]] = {}
    for batch, head in np.ndindex(q.shape[:2]):
        source = batch, head // (q.shape[1] // k.shape[1])
        queries, keys = (np.arange(len(x)) if causal else _by_value(x) for x in (q[batch, head], k[source]))
        inputs = q[batch, head][queries], k[source][keys], v[source][keys]
        content = b"".join(x.tobytes() for x in inputs)
        if content not in known:
            known[content] = _bounded_head(*inputs, causal)
        for result, part in zip(results, known[content], strict=True):
            result[batch, head][queries] = part
    return {"out": Expected(*results[:2]), "lse": Expected(*results[2:])}


def _sdpa(backend: str, q: Any, k: Any, v: Any, causal: bool) -> None:
    """PyTorch returns an output of its own, which is not copied to `out`, and does not hand back the log-sum-exp."""
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.nn.functional import scaled_dot_product_attention

    with sdpa_kernel(getattr(SDPBackend, backend)):
        scaled_dot_product_attention(q, k, v, is_causal=causal)


def sdpa_flash(q: Any, k: Any, v: Any, causal: bool, out: Any, lse: Any) -> None:
    _sdpa("FLASH_ATTENTION", q, k, v, causal)


def sdpa_cudnn(q: Any, k: Any, v: Any, causal: bool, out: Any, lse: Any) -> None:
    _sdpa("CUDNN_ATTENTION", q, k, v, causal)


SDPA_FLASH, SDPA_CUDNN = Library("SDPA's flash backend", sdpa_flash), Library("SDPA's cuDNN backend", sdpa_cudnn)


def _wrong_queries(result: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Of the first head, in either output."""
    errors = np.abs(result - expected)[0, 0].reshape(result.shape[2], -1)
    return np.asarray(~(errors.max(axis=1) <= 2 * FP16_ROUNDOFF * np.abs(expected).max()))


def _not_rescaled(
    result: np.ndarray, expected: np.ndarray, q: np.ndarray, k: np.ndarray, causal: bool, **_: Any
) -> bool:
    last = attention.last_keys(q.shape[2], k.shape[2], causal)
    return attention.rescale_is_missing(_wrong_queries(result, expected), q[0, 0], k[0, 0], last)


def _mask_misplaced(result: np.ndarray, expected: np.ndarray, causal: bool, **_: Any) -> bool:
    wrong = _wrong_queries(result, expected)
    return bool(causal and not wrong[-1] and wrong.mean() > 0.5)


def _maximum_counts(times: float) -> Callable[..., bool]:
    return lambda lse, expected, q, k, v, causal: attention.maximum_is_off(lse, expected, q, k, causal, times)


def _with_spare_keys(q: np.ndarray, k: np.ndarray, v: np.ndarray, causal: bool, fill: Any, tile: int) -> Any:
    spare = ((0, 0), (0, 0), (0, 0 if causal else -k.shape[2] % tile), (0, 0))
    return oracle(q, np.pad(k, spare, fill), np.pad(v, spare, fill), causal)


def _reaching_past_the_end(q: np.ndarray, k: np.ndarray, v: np.ndarray, causal: bool, fill: Any) -> Any:
    """Without a mask `reach` is n_keys, so query i sees i + 1 spare keys."""
    spare = ((0, 0), (0, 0), (0, 0 if causal else q.shape[2]), (0, 0))
    return oracle(q, np.pad(k, spare, fill), np.pad(v, spare, fill), True)


def _one_value_twice(result: np.ndarray, expected: np.ndarray, k: np.ndarray, **_: Any) -> bool:
    """The spare query 8 rows down repeats the only one, and its weight lands on key 8, which repeats the only key."""
    return k.shape[2] == 1 and result.ndim == k.ndim and np.allclose(result, 2 * expected, rtol=4 * FP16_ROUNDOFF)


PAST_THE_END = "Query i sees the keys up to i + `reach` here, even beyond the end. Its last key must exist."
FRAGMENT_ORDER = Mistake(
    "fragment_order",
    "The only value counts twice, as it does when another query's weight takes a spare key's place. Compare the "
    "order in which you pack the four registers of weights with the picture in section 6.",
    shows=_one_value_twice,
)
SPARE_KEYS = "The places in a tile beyond the last key get weight too. Whatever is loaded there, its score must be −∞."
MISTAKES = (
    *attention.misconceptions(oracle),
    *(
        Mistake("spare_keys_count", SPARE_KEYS, partial(_with_spare_keys, fill=fill, tile=tile))
        for fill in ("constant", "edge")
        for tile in (32, 64, 128)
    ),
    *(
        Mistake("reach_past_the_end", PAST_THE_END, partial(_reaching_past_the_end, fill=fill))
        for fill in ("constant", "edge")
    ),
    Mistake("not_rescaled", attention.NOT_RESCALED, shows=_not_rescaled),
    Mistake("lse_without_the_maximum", attention.NO_MAXIMUM, shows=_maximum_counts(0)),
    Mistake(
        "lse_in_powers_of_2",
        "The maximum in `lse` is still counted in powers of 2. Divide it by log₂e.",
        shows=_maximum_counts(1 / np.log(2)),
    ),
    Mistake(
        "mask_misplaced",
        "The last query, which sees every key, is right, and most others are wrong. Look at the last key that a "
        "query sees, and at whether every tile that needs the mask gets it.",
        shows=_mask_misplaced,
    ),
    Mistake(
        "low_precision",
        "The values agree to about three digits. Only the weights may be rounded to FP16 on the way: keep the scores "
        "and the sums in FP32, and scale the scores and not `q`.",
        shows=lambda result, expected, **_: np.abs(result - expected).max() < 8 * FP16_ROUNDOFF,
    ),
)


def _fmas(work: Work) -> int:
    return work.counters.tensor_core_instructions * MMA_FMAS + work.counters.multiply_adds


SHARE_OF_THE_SQUARE = Metric(
    "percent of unmasked attention's FMAs, on a causal shape",
    lambda work: 100 * _fmas(work) / UNMASKED_FMAS,
    "Stop the loop after the last tile of keys that any of the program's queries can see.",
)


def _shapes(causal: bool, queries: Size, keys: Size) -> Shapes:
    heads = {"batch": parallel(8, 4), "kv_heads": parallel(32, 5), "heads": serial(8, 3, times="kv_heads")}
    return shapes(
        "normal", "rising", extremes=("extreme",), **heads, queries=queries, keys=keys, dim=(64, 128), causal=(causal,)
    )


SHAPES = (
    _shapes(False, parallel(70_000, 2300), serial(70_000, 1100)),
    _shapes(True, serial(4200, 700), serial(70_000, 1500, at_least="queries")),
)

EXERCISES = (
    KernelExercise(
        id="flash_attention",
        notebook=NOTEBOOK,
        language="triton",
        min_arch=80,
        marks=8,
        arguments=arguments,
        oracle=oracle,
        shapes=SHAPES,
        cases=CASES,
        mistakes=MISTAKES,
        speed=Speed(
            marks=4,
            case=TIMED,
            baseline=SDPA_FLASH,
            target=1.1,
            techniques=(SHARE_OF_THE_SQUARE.at_most(75),),
            beside=(SDPA_CUDNN,),
            counted=COUNTED,
            flops=TIMED_FLOPS,
        ),
        hints=(
            "Put your `attention_tiled` and `chain_kernel` side by side. The first has every line of arithmetic, and "
            "the second every load and both calls to `tl.dot`. Be right first, with one loop that masks every tile.",
            "Two different things are masked. A load or a store must stay inside its array. A score must be −∞ if its "
            "key is beyond the query's last, and one `tl.where` covers both the future and the end of the sequence.",
            "For speed, move the loop into a helper with a `tl.constexpr` flag, and call it twice. The program's "
            "*first* query decides where the masks must begin, and its *last* where the loop can stop. Round the "
            "first of those down to a whole tile. If only `lse` is wrong, m is still counted in powers of 2.",
        ),
    ),
    KernelExercise(
        id="flash_attention_cuda",
        notebook=NOTEBOOK,
        language="cuda",
        min_arch=80,
        marks=8,
        arguments=arguments,
        oracle=oracle,
        shapes=SHAPES,
        cases=CASES,
        mistakes=(*MISTAKES, FRAGMENT_ORDER),
        speed=Speed(marks=0, case=TIMED, baseline=SDPA_FLASH, beside=(SDPA_CUDNN,), counted=COUNTED, flops=TIMED_FLOPS),
        hints=(
            "Gaps 1 and 3 are both the inner loop of `gemm_pipelined`: load four registers of `b`, and call `mma` "
            "twice. Gap 1 steps along the dimensions, and gap 3 along the keys.",
            "`scores[j][e]` is for query `e / 2` and key `first + 8 * j + 2 * member + e % 2`. Go over the scores once "
            "to scale, mask and find each query's maximum; shuffle; rescale; then go over them again for the weights.",
            "The four lanes of a row must use the same maximum, so shuffle it in every pass. Their sums can stay "
            "apart until the end, but add them up before you skip the queries that do not exist: all 32 lanes must "
            "reach a shuffle. For gap 3, the picture shows which two scores go into each register.",
        ),
    ),
)
