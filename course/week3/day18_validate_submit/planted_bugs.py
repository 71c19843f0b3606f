"""NumPy models of `nvfp4_gemv_edges`, right and wrong, for a learner's tests to tell apart."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograder.exercises.mistakes import Explained
from course.common.nvfp4 import BLOCK, E2M1_VALUES, E4M3_VALUES

Test = Mapping[str, Any]
INPUTS = ("a", "b", "sfa", "sfb", "alpha", "k")
KEYS = (*INPUTS, "expected", "tolerance")
MAX_TESTS = 12
MAX_VALUES = 100_000  # in the matrices of all the tests together
FP16_LARGEST = 65504
LANES = 32
BLOCK_ROWS = 128

BUGS = {
    "high nibble": "skips the high nibbles",
    "nibble order": "unpacks `a`, but not `b`, high nibble first",
    "sign": "ignores the codes' signs",
    "linear decode": "decodes a code's magnitude as code / 2",
    "fnuz": "reads scales as e4m3fnuz, which halves them",
    "subnormal scale": "reads subnormal scales as 0",
    "scale product": "multiplies the two scales in FP16",
    "FP16 sum": "keeps its running sum in FP16",
    "truncation": "rounds the output towards zero",
    "batch stride": "uses the first batch's vector for every batch",
    "one alpha": "uses the first batch's `alpha` for every batch",
    "short group": "drops a last group of fewer than 16 values",
    "spare nibble": "counts the spare nibble at the end of a row",
    "long row": f"stops after {LANES} groups, one for each lane",
    "one block": f"launches one block, so rows from {BLOCK_ROWS} on stay 0",
    "clamp": f"clamps the output to ±{FP16_LARGEST}",
    "NaN scale": "reads a NaN scale as 480",
    "zero shortcut": "skips a group of zeros in `a`, and its scales",
}


def _in_order(terms: np.ndarray) -> np.ndarray:
    return np.cumsum(terms, axis=-1, dtype=terms.dtype)[..., -1]


def _by_lanes(terms: np.ndarray) -> np.ndarray:
    return _grouped(terms, LANES).sum(axis=-2).sum(axis=-1)


# Each adds up the terms of a row, (L, M, groups, 16), in a way that the contract allows.
RIGHT: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "adds group by group": lambda terms: _in_order(terms.sum(axis=-1)),
    "adds value by value": lambda terms: _in_order(terms.reshape(*terms.shape[:2], -1)),
    "adds from the far end": lambda terms: _in_order(terms.reshape(*terms.shape[:2], -1)[..., ::-1]),
    "shares a row among 32 lanes": lambda terms: _by_lanes(terms.sum(axis=-1)),
    "adds without any rounding": lambda terms: terms.sum(axis=(-2, -1), dtype=np.float64),
}


def _grouped(values: np.ndarray, size: int) -> np.ndarray:
    """The last axis in pieces of `size`, with zeros to fill the last piece."""
    padding = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % size)]
    return np.pad(values, padding).reshape(*values.shape[:-1], -1, size)


def _codes(packed: np.ndarray, k: int, bug: str) -> np.ndarray:
    low, high = packed % 16, packed // 16 * (bug != "high nibble")
    codes = np.stack([low, high], axis=-1).reshape(*packed.shape[:-1], -1)
    table = E2M1_VALUES
    if bug == "sign":
        table = np.abs(table)
    if bug == "linear decode":
        table = np.copysign(np.arange(16, dtype=np.float32) % 8 / 2, table)
    return _grouped(table[codes[..., : None if bug == "spare nibble" else k]], BLOCK)


def _scales(codes: np.ndarray, bug: str) -> np.ndarray:
    table = E4M3_VALUES
    if bug == "fnuz":
        table = table / 2
    if bug == "subnormal scale":
        table = np.where(np.abs(table) < 2.0**-6, 0, table)
    if bug == "NaN scale":
        table = np.nan_to_num(table, nan=480)
    return np.take(table, codes)


def _terms(test: Test, bug: str) -> np.ndarray:
    a, b, sfa, sfb, _, k = (test[name] for name in INPUTS)
    if bug == "nibble order":
        a = a << 4 | a >> 4
    if bug == "batch stride":
        b, sfb = b[:1], sfb[:1]
    matrix, scales = _codes(a, k, bug), _scales(sfa, bug) * _scales(sfb, bug)[:, None]
    if bug == "scale product":
        scales = scales.astype(np.float16).astype(np.float32)
    terms: np.ndarray = matrix * _codes(b, k, bug)[:, None] * scales[..., None]
    if bug == "zero shortcut":
        terms[~matrix.any(axis=-1)] = 0
    if bug == "short group":
        terms[:, :, k // BLOCK :] = 0
    if bug == "long row":
        terms[:, :, LANES:] = 0
    return terms


@np.errstate(all="ignore")
def gemv(test: Test, bug: str = "", order: str = "adds group by group") -> np.ndarray:
    """`c` for a test's inputs, from a kernel that has one of the BUGS or none."""
    terms = _terms(test, bug)
    sums = _in_order(terms.sum(axis=-1).astype(np.float16)) if bug == "FP16 sum" else RIGHT[order](terms)
    scaled = sums * test["alpha"][: 1 if bug == "one alpha" else None, None]
    if bug == "clamp":
        scaled = np.clip(scaled, -FP16_LARGEST, FP16_LARGEST)
    c: np.ndarray = scaled.astype(np.float16)
    if bug == "truncation":
        c = np.where(np.isfinite(c) & (np.abs(c) > np.abs(scaled)), np.nextafter(c, np.float16(0)), c)
    if bug == "one block":
        c[:, BLOCK_ROWS:] = 0
    return c


@np.errstate(all="ignore")
def rejected(test: Test, c: np.ndarray) -> np.ndarray:
    """The elements of `c` that fail the test."""
    got, expected = c.astype(np.float64), test["expected"].astype(np.float64)
    close = np.isfinite(expected) & np.isfinite(got) & (np.abs(got - expected) <= test["tolerance"])
    return np.asarray(~(close | (got == expected) | (np.isnan(got) & np.isnan(expected))))


def caught(tests: Sequence[Test]) -> dict[str, bool]:
    """For each planted bug, whether some test fails it."""
    return {bug: any(rejected(test, gemv(test, bug)).any() for test in tests) for bug in BUGS}


def problem(tests: object) -> str | None:
    """What keeps `tests` from passing every right kernel and failing every wrong one."""
    if not isinstance(tests, list) or not 1 <= len(tests) <= MAX_TESTS:
        return Explained("wrong_shape", f"Return a list of 1 to {MAX_TESTS} tests.")
    for index, test in enumerate(tests):
        if flaw := _malformed(test):
            return Explained("malformed_test", f"`tests[{index}]` {flaw}")
    if (values := sum(test["expected"].size * test["k"] for test in tests)) > MAX_VALUES:
        message = f"The tests' matrices hold {values:,} values together, and the limit is {MAX_VALUES:,}."
        return Explained("tests_too_large", message)
    for index, test in enumerate(tests):
        if alarm := _false_alarm(test):
            return Explained(alarm.cause, f"`tests[{index}]` fails a right kernel, which {alarm}")
    missed = [BUGS[bug] for bug, found in caught(tests).items() if not found]
    if not missed:
        return None
    shown = "; and one that ".join(missed[:3])
    cause, reason = _why_missed(tests)
    caught_some = f"The tests catch {len(BUGS) - len(missed)} of the {len(BUGS)} bugs."
    return Explained(cause, f"{caught_some} They pass a kernel that {shown}. {reason}")


def _why_missed(tests: Sequence[Test]) -> tuple[str, str]:
    """Tests miss a bug because their inputs never make it change an output, or because they allow the change."""
    for bug in (bug for bug, found in caught(tests).items() if not found):
        if any(not np.array_equal(gemv(test, bug), gemv(test), equal_nan=True) for test in tests):
            return (
                "tolerance_too_loose",
                "Your inputs make one of those change an output, and your tolerance allows it.",
            )
    return "input_missing", "None of your inputs makes such a bug change an output."


def _false_alarm(test: Test) -> Explained | None:
    for order in RIGHT:
        c = gemv(test, order=order)
        if (wrong := np.argwhere(rejected(test, c))).size:
            at = tuple(wrong[0])
            expected, tolerance = test["expected"][at], np.broadcast_to(test["tolerance"], c.shape)[at]
            cause, advice = _why_rejected(test, float(c[at]), float(expected))
            return Explained(
                cause,
                f"{order}. Its c[{at[0]}, {at[1]}] is {float(c[at]):.9g}, "
                f"and the test wants {float(expected):.9g} ± {float(tolerance):.3g}. {advice}",
            )
    return None


@np.errstate(over="ignore")
def _why_rejected(test: Test, got: float, expected: float) -> tuple[str, str]:
    if not (np.isfinite(got) and np.isclose(got, expected, rtol=2**-8, atol=2**-23)):
        return "wrong_expectation", "Look at `expected`."
    if np.array_equal(test["expected"], test["expected"].astype(np.float16), equal_nan=True):
        return (
            "expectation_rounded",
            "`expected` is rounded to FP16, and two roundings can land a whole step apart. Expect the exact result.",
        )
    return "tolerance_too_tight", "That is rounding, which the tolerance must allow."


def _malformed(test: object) -> str | None:
    """Tests come from the sandbox, so nothing about them is assumed."""
    if not isinstance(test, dict) or set(test) != set(KEYS):
        return f"should be a dict with the keys {', '.join(KEYS)}."
    a, k = test["a"], test["k"]
    if type(k) is not int or k < 1:
        return "needs a `k` that is a whole number, 1 or more."
    if not isinstance(a, np.ndarray) or a.ndim != 3 or not a.size:
        return "needs an `a` of shape (L, M, ceil(k / 2)), with L and M 1 or more."
    batches, m, nbytes, groups = a.shape[0], a.shape[1], -(-k // 2), -(-k // BLOCK)
    arrays = {
        "a": ("uint8", (batches, m, nbytes)),
        "b": ("uint8", (batches, nbytes)),
        "sfa": ("uint8", (batches, m, groups)),
        "sfb": ("uint8", (batches, groups)),
        "alpha": ("float32", (batches,)),
        "expected": ("float", (batches, m)),
    }
    tolerance = test["tolerance"]
    if not isinstance(tolerance, float) and not (isinstance(tolerance, int) and abs(tolerance) < 2**63):
        arrays["tolerance"] = ("float", (batches, m))
    for name, (dtype, shape) in arrays.items():
        array = test[name]
        if not isinstance(array, np.ndarray) or not array.dtype.name.startswith(dtype) or array.shape != shape:
            return f"needs `{name}` to be a {dtype} array of shape {shape}."
    if any(((test[name] >= 0x80) & (test[name] != 0xFF)).any() for name in ("sfa", "sfb")):
        return "has a negative scale. A scale's byte is from 0x00 to 0x7E, or NaN: 0x7F or 0xFF."
    return None
