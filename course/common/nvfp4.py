"""NVFP4 for oracles and inputs: two E2M1 codes a byte, the even one in the low nibble; an E4M3 scale per 16."""

import numpy as np

from autograder.exercises.cases import Draw

BLOCK = 16
# By code. They are ml_dtypes' values, bit for bit, but every command loads this file and that library takes seconds.
_E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6], np.float32)
_E4M3 = np.array([0, *np.cumsum(np.repeat(2.0 ** np.r_[-9, -9:6], 8))[:126], np.nan], np.float32)
E2M1_VALUES, E4M3_VALUES = np.r_[_E2M1, -_E2M1], np.r_[_E4M3, -_E4M3]
_PAIRS = np.stack([E2M1_VALUES[np.arange(256) % 16], E2M1_VALUES[np.arange(256) // 16]], axis=-1)


def decoded(packed: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """(..., K / 2) bytes and (..., K / 16) scale bytes give (..., K) values, each exact in FP32."""
    blocks = np.take(_PAIRS, packed, axis=0).reshape(*scales.shape, BLOCK)
    blocks *= E4M3_VALUES[scales][..., None]
    return blocks.reshape(*packed.shape[:-1], -1)


def draw_codes(draw: Draw, *shape: int) -> np.ndarray:
    """Packed bytes for values of `shape`, with all 16 codes in both nibbles."""
    return draw.integers(0, 255, *shape[:-1], shape[-1] // 2, dtype=np.uint8)


def draw_scales(draw: Draw, *shape: int, low: float, high: float) -> np.ndarray:
    """Scale bytes for values of `shape`: any E4M3 number from `low` to `high`, both 0 or more."""
    codes = np.flatnonzero((low <= E4M3_VALUES[:127]) & (high >= E4M3_VALUES[:127]))
    return draw.integers(int(codes[0]), int(codes[-1]), *shape[:-1], shape[-1] // BLOCK, dtype=np.uint8)


def in_tiles(drawn: np.ndarray, rows: int) -> np.ndarray:
    """Take random (L, a multiple of 128 rows, K / 16) scales as blocked ones, and zero the padding beyond `rows`.

    No scale moves, so each is now of some other row. Its column is the same modulo 4.
    """
    shape = (len(drawn), drawn.shape[1] // 128, drawn.shape[2] // 4, 32, 4, 4)
    if not drawn.strides[1]:  # a stand-in that takes no memory, for a shape that is only planned or counted
        return np.broadcast_to(drawn[0, :128].reshape(shape[2:]), shape)
    tiles = drawn.reshape(shape).copy()
    line, box = np.indices((32, 4))
    tiles[:, -1, :, line + 32 * box > (rows - 1) % 128] = 0
    return tiles


def decoded_rows(packed: np.ndarray, scales: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
    """Some rows of (L, M, K / 2) bytes as (L, rows, K) values, with the scales in either layout.

    The layouts are never converted into each other, since that is an exercise.
    """
    if scales.ndim == packed.ndim:
        return decoded(packed[:, rows], scales[:, rows])
    row, group = np.arange(packed.shape[1])[rows, None], np.arange(4 * scales.shape[2])
    return decoded(packed[:, rows], scales[:, row // 128, group // 4, row % 32, row // 32 % 4, group % 4])
