"""One step of decoding on a quantized cache: keys in FP8, values in NVFP4, and sequences of different lengths."""

import math
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, Speed, output
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.exercises.tolerance import FP32_ROUNDOFF, Expected
from autograder.timing import BARE_READ, Argument
from course.common import nvfp4
from course.common.attention import NOT_SCALED
from course.common.fp16 import FP16_ROUNDOFF, FP16_SMALLEST

from .fp16_cache import BEST_SDPA, EACH_SDPA

NOTEBOOK = "week4/04_fused_quantized_attention"
LAYER: dict[str, Any] = {"heads": 32, "kv_heads": 8, "dim": 128}  # as in Llama 3 8B
TIMED = case(batch=8, capacity=32768, **LAYER)
COUNTED = case(batch=8, capacity=2048, **LAYER)

SCORE_SPREAD = 2.0  # the scores' standard deviation: a few keys lead, and many count
NAN_CODE = 0xFF
UNEVEN = "uneven"  # as `lengths`: the first sequence fills the capacity, and each later one is shorter
# The bits that a key's code may have, and the range of the values' scales.
ORDINARY = (0xFF, 0.25, 4.0)
RANGES = {"subnormal": (0x8F, 0.0, 2.0**-6), "large": (0xFF, 32.0, 448.0)}
# What the largest first element of a key adds to its scores: more than exp can take in FP32.
SHIFTS = {"huge": 100.0, "negative": -120.0, "rising": 200.0}
PIECE = 1024  # tokens that the oracle decodes at a time, which then stay in the processor's cache
_KEY_PAIRS = nvfp4.E4M3_VALUES.astype(np.float64)[np.arange(2**16, dtype=np.uint16).view(np.uint8).reshape(-1, 2)]


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.nanmean(np.square(values))))


def arguments(
    draw: Draw, capacity: int, dim: int, heads: int = 1, kv_heads: int = 1, batch: int = 1, lengths: Any = None
) -> dict[str, Argument]:
    """Without `lengths`, each of `batch` sequences fills the capacity. Every head has scales of its own."""
    if lengths == UNEVEN:
        lengths = [max(1, capacity * (batch - sequence) ** 2 // batch**2) for sequence in range(batch)]
        lengths[1::2] = [1 << length.bit_length() - 1 for length in lengths[1::2]]  # these end where a tile does
    lengths = np.array(lengths or [capacity] * batch, np.int32)
    shape = (len(lengths), kv_heads, capacity, dim)
    key_bits, low, high = RANGES.get(draw.family, ORDINARY)
    q = draw(len(lengths), heads, dim, dtype=np.float16, family="normal")
    k = draw.integers(0, 255, *shape, dtype=np.uint8)
    v, sfv = nvfp4.draw_codes(draw, *shape), nvfp4.draw_scales(draw, *shape, low=low, high=high)
    key_size = _rms(nvfp4.E4M3_VALUES[np.arange(256) & key_bits])
    k_scale = draw(kv_heads, family="positive") * np.float32(SCORE_SPREAD / key_size)
    v_scale = draw(kv_heads, family="positive") * np.float32(1 / high)
    if not draw.shapes_only:
        for head in k.reshape(-1, capacity, dim):
            head &= key_bits
            head -= (head | 0x80) == NAN_CODE
        if draw.family in SHIFTS or draw.family == "shifted":  # in which the query heads take turns, down and up
            shift = SHIFTS.get(draw.family) or np.resize([SHIFTS["negative"], SHIFTS["huge"]], q.shape[:2])
            k[..., 0] = np.linspace(0x60, 0x7E, capacity) if draw.family == "rising" else 0x7E
            q[..., 0] = shift * np.repeat(math.sqrt(dim) / (448 * k_scale), heads // kv_heads)
        if draw.family == "large":  # equal weights and no negative values: their mean fits in FP16, and not their sum
            q[...], v[...] = q / 64, v & 0x77
        for sequence, length in enumerate(lengths):
            k[sequence, :, length::2] = sfv[sequence, :, length::2] = NAN_CODE
    cache = {"k": k, "v": v, "sfv": sfv, "k_scale": k_scale, "v_scale": v_scale, "lengths": lengths}
    return {"q": q, **cache, "out": output(*q.shape, dtype=np.float16)}


def _one_group(q: np.ndarray, k: np.ndarray, v: np.ndarray, sfv: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The output in units of the values' global scale, and its bound. `q` holds every factor of the scores.

    The queries or the keys may be rounded to FP16 once, and so may the weights, the values and a partial result. A
    score's error is its weight's relative error, and if no weight is off by more than a share e, the output is off by
    e times the weighted mean of |v| + |out|.
    """
    import torch  # an independent library, which the NumPy exercises cannot import

    linear, queries = torch.nn.functional.linear, torch.from_numpy(q)
    pieces = [slice(start, start + PIECE) for start in range(0, len(k), PIECE)]
    scores, terms = torch.empty((2, len(q), len(k)), dtype=torch.float64)
    for piece in pieces:
        keys = torch.from_numpy(_KEY_PAIRS.take(k[piece].view(np.uint16), axis=0)).flatten(1)
        scores[:, piece], terms[:, piece] = linear(queries, keys), linear(queries.abs(), keys.abs_())
    weights, terms = scores.softmax(1), terms.amax(1, keepdim=True)
    padded = weights + FP16_SMALLEST / FP16_ROUNDOFF / 4 * weights.amax(1, keepdim=True)  # a tiny weight underflows
    out, magnitude = torch.zeros((2, *q.shape), dtype=torch.float64)
    for piece in pieces:
        values = torch.from_numpy(nvfp4.decoded(v[piece], sfv[piece])).double()
        out.addmm_(weights[:, piece], values)
        magnitude.addmm_(padded[:, piece], values.abs_())
    share = torch.expm1(FP16_ROUNDOFF * (terms + 3) + FP32_ROUNDOFF * (2 * k.shape[1] * terms + len(k)))
    return out.numpy(), (share * (magnitude + out.abs())).numpy()


def oracle(
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    sfv: np.ndarray,
    k_scale: np.ndarray,
    v_scale: np.ndarray,
    lengths: np.ndarray,
) -> dict[str, Expected]:
    groups = q.astype(np.float64).reshape(*k.shape[:2], -1, q.shape[-1]) / math.sqrt(q.shape[-1])
    out, bound = np.empty((2, *groups.shape))
    for sequence, head in np.ndindex(k.shape[:2]):
        cache = (array[sequence, head, : lengths[sequence]] for array in (k, v, sfv))
        parts = _one_group(groups[sequence, head] * k_scale[head], *cache)
        out[sequence, head], bound[sequence, head] = (part * v_scale[head] for part in parts)
    bound += FP16_ROUNDOFF * (np.abs(out) + bound) + FP16_SMALLEST
    return {"out": Expected(out.reshape(q.shape), bound.reshape(q.shape))}


def _unscaled(q: np.ndarray, **cache: np.ndarray) -> dict[str, Expected]:
    return oracle(q * np.sqrt(q.shape[-1]), **cache)


def _unsigned_keys(k: np.ndarray, **others: np.ndarray) -> dict[str, Expected]:
    return oracle(k=k & 0x7F, **others)


def _taking_turns(q: np.ndarray, lengths: np.ndarray, **cache: np.ndarray) -> dict[str, Expected]:
    source = np.arange(q.shape[1]) % len(cache["k_scale"])
    own = {name: array.take(source, axis=0 if array.ndim == 1 else 1) for name, array in cache.items()}
    return oracle(q, lengths=lengths, **own)


def _scales_of_head_0(k_scale: np.ndarray, v_scale: np.ndarray, **others: np.ndarray) -> dict[str, Expected]:
    return oracle(k_scale=np.full_like(k_scale, k_scale[0]), v_scale=np.full_like(v_scale, v_scale[0]), **others)


def _only_short_sequences(
    result: np.ndarray, expected: np.ndarray, k: np.ndarray, lengths: np.ndarray, **_: Any
) -> bool:
    wrong = ~(np.abs(result - expected) <= 0.02 * np.abs(expected).max()).all(axis=(1, 2))
    full = lengths == k.shape[2]
    return bool(wrong.any() and full.any() and not wrong[full].any())


MISTAKES = (
    Mistake("scores_not_scaled", NOT_SCALED, _unscaled),
    Mistake("sign_ignored", "Every key is read as positive. Unlike a scale, a key has a sign.", _unsigned_keys),
    Mistake("heads_take_turns", "It is neighbouring query heads that share a head of the cache.", _taking_turns),
    Mistake("one_scale_for_all_heads", "Every head uses head 0's scales here, and has its own.", _scales_of_head_0),
    Mistake(
        "short_sequences",
        "Only sequences that do not fill the capacity are wrong. What lies beyond a length must not reach either "
        "product, since 0 times NaN is NaN, and a split with no tokens must not divide 0 by 0.",
        shows=_only_short_sequences,
    ),
)

EXTREMES = ("shifted", "large", "subnormal")
SHAPES = (
    shapes(
        "normal",
        "rising",
        extremes=EXTREMES,
        batch=parallel(300, 9),
        kv_heads=parallel(32, 5),
        heads=serial(8, times="kv_heads"),
        capacity=serial(140_000, 9000),
        dim=(64, 128),
    ),
    shapes(
        extremes=EXTREMES,
        batch=serial(32, 5),
        kv_heads=parallel(32, 3),
        heads=serial(8, 5, times="kv_heads"),
        capacity=serial(140_000, 5000),
        dim=(128, 64),
        lengths=(UNEVEN,),
    ),
)

EXERCISES = (
    KernelExercise(
        id="quantized_decode_attention",
        notebook=NOTEBOOK,
        language="triton",
        min_arch=80,
        marks=10,
        arguments=arguments,
        oracle=oracle,
        shapes=SHAPES,
        mistakes=MISTAKES,
        cases=(
            case(capacity=1, dim=64),
            case(capacity=5, dim=64),
            case("subnormal", capacity=7, dim=64),
            case("negative", capacity=9, dim=64),
            case(capacity=11, dim=64, heads=6, kv_heads=2, batch=2),
            case(capacity=70, dim=64, heads=3, lengths=(70, 1, 33)),
            case("rising", capacity=150, dim=128, heads=4),
            case(capacity=1100, dim=64, heads=2, lengths=(1100, 5, 1024)),
        ),
        speed=Speed(
            marks=6,
            case=TIMED,
            baseline=BEST_SDPA,
            target=1.5,
            beside=(*EACH_SDPA, BARE_READ),
            counted=COUNTED,
            flops=4 * math.prod(TIMED.sizes[name] for name in ("batch", "heads", "capacity", "dim")),
        ),
        hints=(
            "Start from the loop of your `flash_attention`, with a mask on every tile, and put day 17's decoders "
            "after its loads. Pass every check with one rung before you begin the next.",
            "Number the cache's heads through the whole batch. Head h then starts at token h × capacity in all three "
            "arrays, its sequence is h // kv_heads, its scales are at h % kv_heads, and its queries start at row "
            "h × group. Keep two totals, for the even and the odd dimensions, and rescale both.",
            "A split with no tokens skips the loop and ends with m = −∞ and d = 0: see that it stores zeros and −∞. "
            "If you count in powers of 2, do so in `lse` and in the merge alike. For the keys' four bytes at a time, "
            "two `prmt`s widen them with their signs, and a shift and a mask finish each pair.",
        ),
    ),
)
