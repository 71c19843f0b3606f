"""The KV cache: its size from a model's config, and new tokens' keys in FP8 and values in NVFP4, under fixed scales."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.mistakes import Explained, Mistake
from autograder.exercises.model import PythonExercise
from autograder.exercises.results import difference
from course.common.nvfp4 import BLOCK, E4M3_VALUES
from course.common.nvfp4_quantizing import NEAR_TIE, compare_quantized, tensor

NOTEBOOK = "week4/03_kv_cache"
CONFIG_KEYS = ("num_hidden_layers", "hidden_size", "num_attention_heads", "num_key_value_heads", "head_dim")
MODELS = {  # made up, one for each way in which a config can state its heads
    "tiny": (1, 16, 1, 1, 16),
    "grouped": (32, 4096, 32, 8, 128),
    "no head_dim": (30, 576, 9, 3),
    "ungrouped": (12, 768, 12),
    "wide heads": (28, 1024, 16, 8, 128),
    "nulls": (5, 320, 4, None, None),
    "odd heads": (3, 120, 3, 1, 40),
}
LARGEST_KEY = 448
RESULTS = ("k_codes", "v_packed", "sfv")


def model_and_requests(draw: Draw, model: str, lengths: Sequence[int], k: str, v: str) -> dict[str, Any]:
    config = dict(zip(CONFIG_KEYS, MODELS[model], strict=False))
    return {"config": config, "lengths": list(lengths), "k_format": k, "v_format": v}


def _off_by(factor: float, result: int, expected: int) -> bool:
    """The heads' scales are too few bytes to matter here."""
    return factor != 1 and abs(result / expected / factor - 1) < 0.01


def _query_heads_counted(result: int, expected: int, config: dict[str, int], **_: Any) -> bool:
    return _off_by(config["num_attention_heads"] / config["num_key_value_heads"], result, expected)


def _head_dim_ignored(result: int, expected: int, config: dict[str, int], **_: Any) -> bool:
    return _off_by(config["hidden_size"] / config["num_attention_heads"] / config["head_dim"], result, expected)


def _padded(result: int, expected: int, lengths: list[int], **_: Any) -> bool:
    return _off_by(len(lengths) * max(lengths) / sum(lengths), result, expected)


def _block_scales_forgotten(result: int, expected: int, k_format: str, v_format: str, **_: Any) -> bool:
    return k_format == v_format == "NVFP4" and _off_by(4 / 4.5, result, expected)


def _head_scales_miscounted(result: int, expected: int, config: dict[str, int], **_: Any) -> bool:
    scales = abs(result - expected) / (4 * config["num_hidden_layers"] * config["num_key_value_heads"])
    return scales.is_integer() and _off_by(1 + 1e-9, result, expected)


BYTES_MISTAKES = (
    Mistake(
        "query_heads_counted", "Query heads that share keys and values store them once.", shows=_query_heads_counted
    ),
    Mistake("head_dim_ignored", "This config has a `head_dim`, and it overrides the rule.", shows=_head_dim_ignored),
    Mistake("padded_to_the_longest", "Each sequence stores its own tokens, and no padding.", shows=_padded),
    Mistake("block_scales_forgotten", "NVFP4 also stores a byte for every 16 values.", shows=_block_scales_forgotten),
    Mistake(
        "head_scales_miscounted",
        "Only the heads' FP32 scales are wrong. FP16 has none, and all the sequences share the others.",
        shows=_head_scales_miscounted,
    ),
)


def new_tokens(draw: Draw, kv_heads: int, tokens: int, dim: int) -> dict[str, np.ndarray]:
    """The heads differ in size. Their scales leave room to spare, except for the values that go "beyond" them."""
    shape, sizes = (kv_heads, tokens, dim), 8.0 ** np.arange(kv_heads)
    k = draw(*shape, family="normal")
    v = tensor(Draw(draw.rng, {"beyond": "normal", "NaN key": "normal"}.get(draw.family, draw.family)), shape)["x"]
    k_scale, v_scale = draw(2, kv_heads, family="positive") * [[8 / LARGEST_KEY], [8 / (6 * LARGEST_KEY)]]
    if draw.family in ("exact", "tied"):
        levels = E4M3_VALUES[:127] if draw.family == "exact" else (E4M3_VALUES[:126] + E4M3_VALUES[1:127]) / 2
        k = np.sign(k) * draw.rng.choice(levels, shape)
        k_scale = v_scale = np.ones(kv_heads)
    elif draw.family == "beyond":
        k_scale, v_scale = k_scale / 8, v_scale / 8
    elif draw.family in ("uneven", "zero"):
        k = v[..., ::-1]
    elif draw.family == "NaN key":
        k.flat[draw.rng.integers(k.size)] = np.nan
    arrays = {"k": k, "v": v, "k_scale": k_scale, "v_scale": v_scale}
    return {name: (x.T * sizes).T.astype(np.float32, order="C") for name, x in arrays.items()}


def _wrong_key(codes: np.ndarray, right: np.ndarray, k: np.ndarray, k_scale: np.ndarray) -> str | None:
    scale = k_scale.astype(np.float64)[:, None, None]
    ideal, got, nearest = k / scale, E4M3_VALUES[codes], E4M3_VALUES[right]
    near_tie = np.abs(ideal - got) <= np.abs(ideal - nearest) + 2 * NEAR_TIE * np.abs(ideal)
    wrong = (got != nearest) & ~(near_tie & (np.frexp(scale)[0] != 0.5))
    if not wrong.any():
        return None
    at = tuple(np.argwhere(wrong)[0].tolist())
    message = (
        f"`k_codes{list(at)}` is 0x{codes[at]:02X} ({got[at]:g}), and should be 0x{right[at]:02X} ({nearest[at]:g}): "
        f"that key divided by its head's scale is {ideal[at]:.6g}."
    )
    if np.array_equal(got, np.abs(nearest)):
        return Explained("sign_ignored", f"{message} Every sign is lost. It belongs in bit 7.")
    if np.array_equal(wrong[nearest != 0], nearest[nearest != 0] < 0) and (got >= 0).all():
        return Explained("sign_misplaced", f"{message} Only the negative keys are wrong. An E4M3 sign is bit 7.")
    if (np.abs(ideal[wrong]) > LARGEST_KEY).all():
        return Explained("not_saturated", f"{message} A key beyond the largest number saturates.")
    if near_tie[wrong].all():
        return Explained("ties_not_to_even", f"{message} A tie goes to the even code.")
    if not wrong[0].any() and wrong[1:].mean() > 0.5:
        return Explained("one_scale_for_all_heads", f"{message} Only head 0 is right: each has a scale of its own.")
    return message


def compare_cached(
    result: Any, expected: Any, k: np.ndarray, v: np.ndarray, k_scale: np.ndarray, v_scale: np.ndarray
) -> str | None:
    """Each head's values are judged as day 13b's tensor was."""
    if not isinstance(result, list) or len(result) != len(RESULTS):
        return difference(result, expected)
    for name, got, right in zip(RESULTS, result, expected, strict=True):
        if not isinstance(got, np.ndarray) or (got.dtype, got.shape) != (right.dtype, right.shape):
            return difference(got, right, name=name)
    if problem := _wrong_key(result[0], expected[0], k, k_scale):
        return problem
    for head, g in enumerate(v_scale.tolist()):
        got, right = ([packed[head], scales[head], g] for _, packed, scales in (result, expected))
        if problem := compare_quantized(got, right, v[head]):
            where = f"Here `x` is `v[{head}]`, `scales` is `sfv[{head}]` and g is `v_scale[{head}]`."
            return Explained(getattr(problem, "cause", ""), f"{problem} {where}")
    return None


def _scale_recomputed(result: Any, expected: Any, **_: Any) -> bool:
    """Under day 13b's g, the largest group always gets the largest scale."""
    largest, right = (E4M3_VALUES[parts[2]].max() for parts in (result, expected))
    return bool(largest == LARGEST_KEY > right)


EXERCISES = (
    PythonExercise(
        id="kv_cache_bytes",
        notebook=NOTEBOOK,
        marks=3,
        arguments=model_and_requests,
        may_raise=True,
        tolerance=0,
        mistakes=BYTES_MISTAKES,
        cases=(
            case(model="tiny", lengths=(1,), k="FP16", v="FP16"),
            case(model="grouped", lengths=(8192,), k="FP16", v="FP16"),
            case(model="no head_dim", lengths=(100, 7, 2000), k="FP16", v="FP16"),
            case(model="wide heads", lengths=(512,), k="FP8", v="FP16"),
            case(model="grouped", lengths=(4096, 4096), k="NVFP4", v="NVFP4"),
            case(model="ungrouped", lengths=(1000, 24), k="FP8", v="NVFP4"),
            case(model="nulls", lengths=(9,), k="FP8", v="FP8"),
            case(model="odd heads", lengths=(9,), k="FP8", v="NVFP4"),
            case(model="tiny", lengths=(1,), k="INT3", v="FP16"),
        ),
        hints=(
            "Keys and values differ only in their format. Write a helper that gives the bytes of one head of one "
            "layer in one format, and call it twice.",
            "`config.get(name) or default` covers both a key that is missing and one that is `None`. The default head "
            "size comes from the number of *query* heads.",
            "A head's FP32 scale is stored once, however many sequences and tokens there are, so it is added after "
            "the tokens have been multiplied in. With `//` everything stays an integer.",
        ),
    ),
    PythonExercise(
        id="kv_cache_quantize",
        notebook=NOTEBOOK,
        marks=6,
        arguments=new_tokens,
        compare=compare_cached,
        imports=("numpy",),
        may_raise=True,
        mistakes=(
            Mistake(
                "scale_recomputed",
                "These scales suit a g that was taken from the new tokens. The old ones need it to stay `v_scale`.",
                shows=_scale_recomputed,
            ),
        ),
        cases=(
            case("exact", kv_heads=1, tokens=1, dim=BLOCK),
            case(kv_heads=1, tokens=1, dim=32),
            case("tied", kv_heads=1, tokens=2, dim=32),
            case("beyond", kv_heads=1, tokens=2, dim=32),
            case(kv_heads=3, tokens=2, dim=32),
            case("uneven", kv_heads=2, tokens=2, dim=64),
            case("NaN key", kv_heads=1, tokens=1, dim=BLOCK),
            case(kv_heads=1, tokens=2, dim=8),
        ),
        hints=(
            "Copy your `nearest_code` from day 13b, and do the keys first. They need it once, with the E4M3 table.",
            "The values are day 13b's recipe without its first step. Give each head's scale as many axes as the array "
            "that it divides: three for the keys and for the groups' amax, and four for the groups themselves.",
            "Try `nearest_code` on 1,000. If it gives the last index of the table, then keys, group scales and codes "
            "all saturate by themselves. An E4M3 sign is bit 7, and an E2M1 sign bit 3.",
        ),
    ),
)
