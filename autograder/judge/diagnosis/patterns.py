"""Causes that show in the output alone."""

from collections.abc import Callable, Sequence

import numpy as np

from autograder.exercises.tolerance import Expected
from autograder.judge.diagnosis.evidence import ENOUGH_VALUES, GROSS, Cause, Sample, enough, first, wrong_values

FACTOR_SPREAD = 2.0**-9  # room for an output that was rounded to FP16
SMALLEST_FP16 = 2.0**-24
SMALL = 64  # FP16 still has 16 steps between whole numbers here
TILE_SIDES = (64, 32, 16, 8, 4, 2)


def output_pattern(samples: Sequence[Sample]) -> Cause | None:
    rearranged = (_transposed, _shifted, _neighbours_swapped, _misplaced)
    changed = (_clamped, _sign_lost, _constant_factor, _constant_offset, _reciprocal, _whole_numbers)
    return first(
        detector(samples) for detector in (*rearranged, *changed) if any(sample.wrong.any() for sample in samples)
    )


def low_precision(samples: Sequence[Sample]) -> Cause | None:
    """Detect a step in FP16 or TF32. This is tried late, since a small term dropped from a long sum looks alike."""
    got, expected = wrong_values(samples)
    size = max(np.abs(sample.expected[np.isfinite(sample.expected)]).max(initial=0) for sample in samples)
    errors = np.abs(got - expected)
    if enough(samples) and errors.max() <= GROSS / 2 * size and np.median(errors / np.abs(expected)) <= 4 * GROSS:
        advice = "The values agree to about three digits, as they do after a step in FP16 or TF32."
        return Cause("low_precision", f"{advice} Keep to FP32 until the store.")
    return None


def not_finite(samples: Sequence[Sample]) -> bool:
    got, expected = wrong_values(samples)
    return bool(got.size and not np.isfinite(got).any() and np.isfinite(expected).all())


def _clamped(samples: Sequence[Sample]) -> Cause | None:
    got, expected = wrong_values(samples)
    if got.size and np.isinf(expected).all() and (got == np.sign(expected) * np.finfo(np.float16).max).all():
        return Cause("overflow_clamped", "A result too large for FP16 is clamped, and should become infinite.")
    return None


def all_zero(samples: Sequence[Sample]) -> Cause | None:
    if len(wrong_values(samples)[0]) >= ENOUGH_VALUES and not any(sample.got.any() for sample in samples):
        return Cause("", "Every element is zero.")
    return None


def _moved(samples: Sequence[Sample], move: Callable[[np.ndarray], np.ndarray]) -> bool:
    """Return whether every sample is its right output, rearranged by `move`."""
    return enough(samples) and all(
        sample.agrees_with(Expected(*(move(x).reshape(sample.got.shape) for x in _with_bound(sample))))
        for sample in samples
    )


def _with_bound(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    return sample.expected, np.broadcast_to(sample.bound, sample.expected.shape)


def _transposed(samples: Sequence[Sample]) -> Cause | None:
    if any(sample.got.ndim < 2 for sample in samples):
        return None
    ways = (lambda x: x.swapaxes(-1, -2), lambda x: x.reshape(*x.shape[:-2], x.shape[-1], -1).swapaxes(-1, -2))
    if any(_moved(samples, way) for way in ways):
        return Cause("transposed", "The values are right, but rows and columns have changed places.")
    shortest = min(side for sample in samples for side in sample.got.shape[-2:])
    for side in (shortest, *(side for side in TILE_SIDES if side < shortest)):
        corners = [Sample({}, *(x[..., :side, :side] for x in (s.got, *_with_bound(s)))) for s in samples]
        if _moved(corners, ways[0]):
            advice = f"In the first {side} x {side} elements, rows and columns have changed places."
            return Cause("transposed", f"{advice} Look at the order of the two indices into a tile.")
    return None


def _shifted(samples: Sequence[Sample]) -> Cause | None:
    """Detect an output that is shifted by one element or row. The one at the end has no source, and is ignored."""
    for source, own, other in (("next", np.s_[:-1], np.s_[1:]), ("previous", np.s_[1:], np.s_[:-1])):
        for axis, unit in ((-1, "element"), (-2, "row")):
            if any(sample.got.ndim < -axis for sample in samples):
                continue
            here, there = ((..., part, *[slice(None)] * (-1 - axis)) for part in (own, other))
            kept = [Sample({}, *(x[here] for x in (s.got, *_with_bound(s)))) for s in samples]
            moved = (Expected(*(x[there] for x in _with_bound(sample))) for sample in samples)
            if enough(kept) and all(map(Sample.agrees_with, kept, moved)):
                return Cause("shifted", f"Each {unit} holds what the {source} one should. An index is off by one.")
    return None


def _neighbours_swapped(samples: Sequence[Sample]) -> Cause | None:
    if all(sample.got.size % 2 == 0 for sample in samples) and _moved(samples, lambda x: x.reshape(-1, 2)[:, ::-1]):
        return Cause("misplaced", "The values are right, but each even element has changed places with the next one.")
    return None


def _sign_lost(samples: Sequence[Sample]) -> Cause | None:
    if _moved(samples, np.abs) and any((sample.expected > 0).any() for sample in samples):
        return Cause("sign_ignored", "The sizes are right, but every negative element has lost its sign.")
    return None


def common_factor(samples: Sequence[Sample]) -> float | None:
    """Return the one number that every right value has been multiplied by, if there is one."""
    got, expected = wrong_values(samples)
    ratios = got / expected
    if not enough(samples) or not np.isfinite(ratios).all():
        return None
    factor = float(ratios[np.argmax(np.abs(got))])
    underflow = SMALLEST_FP16 if np.array_equal(got, got.astype(np.float16)) else 0
    scaled = (
        Expected(factor * s.expected, abs(factor) * (s.bound + FACTOR_SPREAD * np.abs(s.expected)) + underflow)
        for s in samples
    )
    visible = np.count_nonzero(np.abs(got) > 16 * underflow) >= ENOUGH_VALUES
    return factor if abs(factor - 1) > 2 * GROSS and visible and all(map(Sample.agrees_with, samples, scaled)) else None


def _constant_factor(samples: Sequence[Sample]) -> Cause | None:
    factor = common_factor(samples)
    return Cause("constant_factor", f"Every element is {factor:.3g} times what it should be.") if factor else None


def _constant_offset(samples: Sequence[Sample]) -> Cause | None:
    offset = float(np.median(np.subtract(*wrong_values(samples))))
    moved = (Expected(s.expected + offset, s.bound + FACTOR_SPREAD * abs(offset)) for s in samples)
    if enough(samples) and any(s.far_off for s in samples) and all(map(Sample.agrees_with, samples, moved)):
        advice = f"Every element is {abs(offset):.4g} too {'large' if offset > 0 else 'small'}."
        return Cause(
            "constant_offset", f"{advice} Look for a sum that does not start from 0, or padding that is not 0."
        )
    return None


def _reciprocal(samples: Sequence[Sample]) -> Cause | None:
    got, expected = wrong_values(samples)
    if enough(samples) and np.allclose(got * expected, 1, rtol=FACTOR_SPREAD):
        return Cause("reciprocal", "Each wrong value is the reciprocal of the right one: a division is upside down.")
    return None


def _whole_numbers(samples: Sequence[Sample]) -> Cause | None:
    """Detect integer arithmetic. Large floats are all whole, so only small results are evidence."""
    got, expected = wrong_values(samples)
    telling = (np.abs(got) < SMALL) & (np.abs(expected - np.rint(expected)) > GROSS)
    if len(np.unique(got[telling])) >= ENOUGH_VALUES - 1 and not any((s.got % 1).any() for s in samples):
        advice = (
            "Every result is a whole number. Look for a value that is kept in an integer type, or a division of two."
        )
        return Cause("integer_arithmetic", advice)
    return None


def _misplaced(samples: Sequence[Sample]) -> Cause | None:
    def holds_the_right_values(sample: Sample) -> bool:
        order = np.argsort(sample.expected, axis=None)
        in_order = Expected(*(x.ravel()[order] for x in _with_bound(sample)))
        return Sample({}, np.sort(sample.got, axis=None), in_order.value).agrees_with(in_order)

    if enough(samples) and all(map(holds_the_right_values, samples)):
        return Cause("misplaced", "All the right values are there, but in the wrong places.")
    return None
