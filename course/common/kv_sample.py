"""Queries, keys and values of SmolLM2-135M-Instruct (Hugging Face, Apache 2.0), and what a cache does to them."""

from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

from course.common.attention import exact_head, last_keys

SAMPLE = Path(__file__).parent / "samples/kv_smollm2.npz"  # written by tools/record_kv_sample.py
FORMATS = ("FP16", "FP8", "NVFP4")
Mix = tuple[str, str]  # the format of the keys, and of the values
MIXES = [(keys, values) for keys in FORMATS for values in FORMATS]
HEADROOM = 2  # a head's largest code stands for this many times the amax that calibration saw
FP4, FP8 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn


@dataclass(frozen=True)
class Layer:
    """What one layer's attention received. The queries are those of the last few tokens."""

    q: np.ndarray  # (heads, queries, dim)
    k: np.ndarray  # (kv_heads, tokens, dim)
    v: np.ndarray
    k_amax: np.ndarray  # (kv_heads,), on another text
    v_amax: np.ndarray


def layers() -> dict[int, Layer]:
    with np.load(SAMPLE) as sample:
        arrays = [sample[name].astype(np.float32) for name in ("q", "k", "v", "k_amax", "v_amax")]
        return {int(number): Layer(*parts) for number, *parts in zip(sample["layers"], *arrays, strict=True)}


@dataclass(frozen=True)
class WholeModel:
    """How the model's predictions of the next token change when every layer's cache has a mix of formats."""

    predictions: int
    changed: dict[Mix, int]  # how many of them have another token first
    divergence: dict[Mix, float]  # Kullback-Leibler, from the FP32 model's, in nats a token


def whole_model() -> WholeModel:
    with np.load(SAMPLE) as sample:
        changed, divergence = (dict(zip(MIXES, sample[x].tolist(), strict=True)) for x in ("changed", "divergence"))
        return WholeModel(int(sample["predictions"]), changed, divergence)


def round_trip(x: np.ndarray, stored_as: str, amax: np.ndarray, headroom: float = HEADROOM) -> np.ndarray:
    """What is left of (heads, tokens, dim) values once they have been stored, as floats. `ml_dtypes` rounds."""
    limit = headroom * amax[:, None, None]
    if stored_as == "FP16":
        return x.astype(np.float16).astype(np.float32)
    if stored_as == "FP8":
        return np.clip(x / limit * 448, -448, 448).astype(FP8).astype(np.float32) * limit / 448
    if stored_as != "NVFP4":
        raise ValueError(f"The formats are {', '.join(FORMATS)}, and {stored_as!r} is none of them.")
    blocks = x.reshape(len(x), -1, 16)
    ideal = np.abs(blocks).max(axis=2, keepdims=True) / limit * 448
    step = np.clip(ideal, 2**-6, 448).astype(FP8).astype(np.float32) * limit / (6 * 448)
    return ((blocks / step).astype(FP4).astype(np.float32) * step).reshape(x.shape)


def attend(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Causal attention with grouped heads, in float64."""
    group, last = len(q) // len(k), last_keys(q.shape[1], k.shape[1], causal=True)
    return np.array([exact_head(q[head], k[head // group], v[head // group], last)[0] for head in range(len(q))])
