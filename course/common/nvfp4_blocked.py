"""Quantize a matrix to the codes and blocked scales that the labs read, with a global scale that is given."""

import numpy as np

from course.common.nvfp4 import BLOCK, E2M1_VALUES, E4M3_VALUES

E2M1, E4M3 = E2M1_VALUES[:8].astype(np.float64), E4M3_VALUES[:127].astype(np.float64)  # by code, without the signs
SMALLEST_SCALE = 2.0**-6


def nearest(table: np.ndarray, magnitudes: np.ndarray) -> np.ndarray:
    """Return the code of the nearest value in a rising table. A tie goes down."""
    return np.searchsorted((table[:-1] + table[1:]) / 2, magnitudes).astype(np.uint8)


def unrounded(values: np.ndarray, smallest_scale: float = SMALLEST_SCALE) -> tuple[np.ndarray, np.ndarray]:
    """Return what is rounded to E4M3, of shape (rows, K / 16, 1), and to E2M1, of shape (rows, K / 16, 16)."""
    groups = values.reshape(len(values), values.shape[1] // BLOCK, BLOCK)
    ideal = np.clip(np.abs(groups).max(axis=2, keepdims=True) / 6, smallest_scale, E4M3[-1])
    return ideal, groups / E4M3[nearest(E4M3, ideal)].clip(E4M3[1])


def packed_codes(groups: np.ndarray) -> np.ndarray:
    """Round (rows, K / 16, 16) values to E2M1, and return (rows, K / 2) bytes."""
    codes = nearest(E2M1, np.abs(groups)) | (groups < 0).view(np.uint8) << 3
    return (codes[..., 0::2] | codes[..., 1::2] << 4).reshape(len(groups), groups.shape[1] * BLOCK // 2)


def blocked_scales(ideal: np.ndarray) -> np.ndarray:
    """Round (rows, K / 16, 1) scales to E4M3, and return them in tiles."""
    row, group = np.arange(len(ideal))[:, None], np.arange(ideal.shape[1])
    tiles = np.zeros((-(-len(ideal) // 128), ideal.shape[1] // 4, 32, 4, 4), np.uint8)
    tiles[row // 128, group // 4, row % 32, row // 32 % 4, group % 4] = nearest(E4M3, ideal[..., 0])
    return tiles


def quantized(values: np.ndarray, global_scale: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes and the blocked scales of a (rows, K) matrix."""
    ideal, groups = unrounded(values.astype(np.float64) / global_scale)
    return packed_codes(groups), blocked_scales(ideal)
