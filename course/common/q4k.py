"""Q4_K for oracles and inputs: llama.cpp's block of 256 weights in 144 bytes, as GGUF files hold it."""

from typing import NamedTuple

import numpy as np

BLOCK, BLOCK_BYTES, GROUP = 256, 144, 32
GROUPS = BLOCK // GROUP
BYTES_PER_WEIGHT = BLOCK_BYTES / BLOCK


class Fields(NamedTuple):
    """A weight is d * sc * q - dmin * m. The shapes broadcast to (..., blocks, 8, 32)."""

    d: np.ndarray  # FP16 numbers, one for each block
    dmin: np.ndarray
    sc: np.ndarray  # 0 to 63, one for each group
    m: np.ndarray
    q: np.ndarray  # 0 to 15, one for each weight


def fields(w: np.ndarray) -> Fields:
    """Take apart rows of whole blocks, (..., K / 256 * 144) bytes."""
    blocks = w.reshape(*w.shape[:-1], -1, BLOCK_BYTES)
    halves = blocks[..., :4].copy().view("<f2").astype(np.float32)
    first, second, third = np.split(blocks[..., 4:16], 3, axis=-1)
    sc = np.concatenate([first & 63, third & 15 | first >> 6 << 4], axis=-1)
    m = np.concatenate([second & 63, third >> 4 | second >> 6 << 4], axis=-1)
    pairs = blocks[..., 16:].reshape(*blocks.shape[:-1], GROUPS // 2, GROUP)
    q = np.stack([pairs & 15, pairs >> 4], axis=-2).reshape(*sc.shape, GROUP)
    return Fields(halves[..., :1, None], halves[..., 1:, None], sc[..., None], m[..., None], q)


def packed(parts: Fields) -> np.ndarray:
    """The inverse of `fields`."""
    halves = np.concatenate([parts.d, parts.dmin], axis=-2)[..., 0].astype("<f2").view(np.uint8)
    (sc_low, sc_high), (m_low, m_high) = (np.split(x[..., 0].astype(np.uint8), 2, axis=-1) for x in (parts.sc, parts.m))
    six_bits = [sc_low | sc_high >> 4 << 6, m_low | m_high >> 4 << 6, sc_high & 15 | m_high << 4]
    q = parts.q.astype(np.uint8)
    nibbles = (q[..., 0::2, :] | q[..., 1::2, :] << 4).reshape(*q.shape[:-2], -1)
    return np.concatenate([halves, *six_bits, nibbles], axis=-1).reshape(*q.shape[:-3], -1)


def decoded(w: np.ndarray) -> np.ndarray:
    """(..., K) float32 weights. Both products are exact, so only the subtraction rounds."""
    d, dmin, sc, m, q = fields(w)
    return (d * sc * q - dmin * m).reshape(*w.shape[:-1], -1)
