"""Causes that show when the kernel is run again on inputs that are chosen to tell them apart."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from autograder.judge.diagnosis.evidence import GROSS, Cause, Inputs, Sample
from autograder.judge.diagnosis.failing_kernel import FailingKernel
from autograder.judge.diagnosis.misreadings import SMALLEST_NORMAL_SCALE, altered, having, role
from autograder.judge.diagnosis.patterns import common_factor, not_finite

CLOSE = 2.0**-9  # room for an output that was rounded to FP16
CLEARLY = 16  # times the bound: no rounding explains that
MIXTURES = 4
# E4M3 bytes
SIXTEENTH, SIXTEEN, LARGEST_SCALE = 0x18, 0x58, 0x7E
TWO_SCALES = (SIXTEENTH, SIXTEENTH + 0x10)
# Bytes that hold one code twice. In E2M1 and in INT4, the second code is worth twice the first.
CODES_OF_ONE, CODES_OF_TWO = 0x22, 0x44
BOTH_NIBBLES = 0x11
NEGATIVE_CODES = range(8, 16)
_ARITHMETIC_ON_NAN = re.compile(r"\b(?:fma|add|mul)\.[^;]*0f7FC00000")


def uninitialised(kernel: FailingKernel) -> Cause | None:
    """Detect arithmetic on a variable with no initial value, which the compiler replaces by NaN."""
    if not_finite(kernel.samples) and any(_ARITHMETIC_ON_NAN.search(x.kernel.ptx) for x in kernel.plan.launches):
        advice = "The compiled code starts a calculation from NaN, as it does for a variable that has no first value."
        return Cause("uninitialised", f"{advice} C++ does not start a sum at 0 for you.")
    return None


def overflow(kernel: FailingKernel) -> Cause | None:
    """Detect an overflow: the result is wrong with these values, and right when they are made small."""
    sample = kernel.failing
    if not_finite([sample]):
        small = altered(sample.inputs, having(sample.inputs, "floats"), _below_one)
        small = altered(
            small, having(small, "scales"), lambda x: np.where(x < LARGEST_SCALE + 1, x.clip(0, SIXTEENTH), x)
        )
        advice = (
            "Every wrong element is NaN or infinite, and with smaller inputs none is: something on the way overflows."
        )
        advice += " Look at exponentials, and at anything that is kept in FP16."
    else:
        small = altered(sample.inputs, having(sample.inputs, "bytes"), lambda x: x // 32)
        advice = "With small integers the result is right, so a product or a sum overflows its type."
    return Cause("overflow", advice) if _is_right_on(kernel, small) else None


def misread_scales(kernel: FailingKernel) -> Cause | None:
    """Detect badly decoded scales: the result is wrong with one class of E4M3 scales, and right without them."""
    inputs = kernel.failing.inputs
    classes = (
        (
            "subnormals_misread",
            "subnormal scales, bytes 1 to 7, which have no leading 1",
            0,
            SMALLEST_NORMAL_SCALE - 1,
            8,
        ),
        ("large_scales_misread", "scales of 16 and more, which go up to 448", SIXTEEN, LARGEST_SCALE, -0x28),
    )
    for cause, words, low, high, step in classes:
        move = partial(_moved_from, low=low, high=high, step=step)
        if _is_right_on(kernel, altered(inputs, having(inputs, "scales"), move)):
            return Cause(cause, f"The result goes wrong only with {words}. Look at how a scale is decoded.")
    names = having(inputs, "scales")
    equal = (kernel.run(altered(inputs, names, partial(np.full_like, fill_value=x))) for x in TWO_SCALES if names)
    factors = [common_factor([sample]) if sample.wrong.any() else 1.0 for sample in equal]
    if len(found := set(filter(None, factors))) > 1 and max(found) > (1 + 4 * GROSS) * min(found):
        advice = "With all the scales equal, the result is off by a factor that depends on their value."
        return Cause("scales_misread", f"{advice} Decode them as E4M3.", tuple(names))
    return None


def wrong_index(kernel: FailingKernel) -> Cause | None:
    """Detect a wrong index: the result is right when an input is constant, and wrong when it mixes two values."""
    inputs = kernel.failing.inputs
    kinds = [having(inputs, "scales"), having(inputs, "codes"), *([x] for x in having(inputs, "floats", "bytes"))]
    misindexed, joint = list[str](), " or "
    for names in (names for names in kinds if names and _only_a_mixture_fails(kernel, names)):
        alone = [name for name in names if len(names) == 1 or _only_a_mixture_fails(kernel, [name])]
        misindexed += alone or names
        joint = joint if alone else " and "
    if not misindexed:
        return None
    advice = (
        f"The result is right when all the elements of {joint.join(f'`{name}`' for name in misindexed)} are equal, and "
        "wrong when they differ. So some are taken from the wrong place: check each index on their way to the output."
    )
    return Cause("wrong_index", advice, tuple(misindexed))


def wrong_decoding(kernel: FailingKernel) -> Cause | None:
    """Detect badly decoded 4-bit codes, by filling an input with each of the 16 in turn."""
    inputs = kernel.failing.inputs
    ones = altered(inputs, having(inputs, "codes"), partial(np.full_like, fill_value=CODES_OF_ONE))
    name = next((name for name in having(inputs, "codes") if _is_linear(kernel, ones, name)), None)
    if name is None or kernel.run(ones).far_off:
        return None
    each = (altered(ones, [name], partial(np.full_like, fill_value=code * BOTH_NIBBLES)) for code in range(16))
    codes = [code for code, filled in enumerate(each) if kernel.run(filled).far_off]
    if not codes:
        return None
    if set(NEGATIVE_CODES[1:]) <= set(codes) <= set(NEGATIVE_CODES):
        advice = f"The positive codes of `{name}` are decoded right, and all the negative ones wrong."
        return Cause("sign_ignored", f"{advice} Their sign is lost, or they are matches in an unsigned type.")
    advice = f"Filled with one code at a time, `{name}` gives a wrong result for {', '.join(map(str, codes))}"
    return Cause("wrong_decoding", f"{advice}, and a right one for the rest. Decode those by hand with your formula.")


def miscounted_terms(kernel: FailingKernel) -> Cause | None:
    """Zero the terms of a sum by halves until one is left that still goes wrong, and see how often it counts."""
    sample = kernel.failing
    summed = _summed_axis(kernel, sample.inputs)
    if summed is None:
        return None
    name, axis = summed
    length = sample.inputs[name].shape[axis]

    def run(low: int, high: int) -> Sample:
        return kernel.run(_only(sample.inputs, name, axis, low, high))

    low, high = (0, 1) if run(0, 1).wrong.any() else (1, length)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if run(low, middle).wrong.any() else (middle, high)
    single = run(low, high)
    times = (single.got / single.expected)[single.wrong]
    if not times.size or not np.allclose(times, np.rint(times), rtol=CLOSE, atol=0):
        return None
    place = f"`{name}[{'..., ' * (sample.inputs[name].ndim > -axis)}{low}{', :' * (-1 - axis)}]`"
    if not times.any() and sample.got.any():
        return Cause("terms_dropped", _what_is_dropped(kernel, name, axis, low, place), (name,))
    if times.min() > 1 and (low or not run(length - 1, length).wrong.any()):  # else a factor may simply be too large
        advice = f"The term with {place} is added {times.min():.0f} times, while others are added once."
        advice += " Look at where each loop starts, at its step, and at what is added inside it."
        return Cause("terms_repeated", advice, (name,))
    return None


def _what_is_dropped(kernel: FailingKernel, name: str, axis: int, index: int, place: str) -> str:
    length = kernel.failing.inputs[name].shape[axis]
    heads = (kernel.predict(_only(sample.inputs, name, axis, 0, index)) for sample in kernel.samples)
    if index and all(map(Sample.agrees_with, kernel.samples, heads)):
        return (
            f"The sum stops short: it leaves out every term from {place} on: {length - index:,} of {length:,}. "
            "Look at the loop's end and its step, and at whether every thread's share reaches the total."
        )
    if index:
        return (
            f"The sum leaves out some terms, first the one with {place}. "
            "Look at the loop's step, and at whether every thread's share reaches the total."
        )
    return (
        f"The sum leaves out its very first term, the one with {place}. "
        "Look at where the loop starts, and for a running total that is overwritten and not added to."
    )


def _is_right_on(kernel: FailingKernel, inputs: Inputs) -> bool:
    before = kernel.failing.inputs
    changed = any(np.asarray(value).tobytes() != np.asarray(before[name]).tobytes() for name, value in inputs.items())
    return changed and not kernel.run(inputs).wrong.any()


def _below_one(x: np.ndarray) -> np.ndarray:
    return np.asarray(x / max(1, np.abs(x[np.isfinite(x)]).max(initial=0)), x.dtype)


def _moved_from(x: np.ndarray, low: int, high: int, step: int) -> np.ndarray:
    return np.where((low <= x) & (x <= high), x.astype(int) + step, x).astype(np.uint8)


def _two_values(name: str, x: np.ndarray) -> tuple[float, float]:
    """Return two ordinary positive values for an input, so that only their positions can matter."""
    if role(name, x) == "codes":
        return CODES_OF_ONE, CODES_OF_TWO
    return (SIXTEENTH, SIXTEENTH + 8) if role(name, x) == "scales" else (1, 2)


def _filled(inputs: Inputs, names: Sequence[str], second: Callable[[tuple[int, ...]], np.ndarray]) -> Inputs:
    """Fill each named input with the first of its two values, or with the second where `second` says so."""
    values = {name: np.array(_two_values(name, inputs[name]), inputs[name].dtype) for name in names}
    return {**inputs, **{name: two[second(inputs[name].shape).astype(int)] for name, two in values.items()}}


def _is_linear(kernel: FailingKernel, inputs: Inputs, name: str) -> bool:
    once, twice = (kernel.right(_filled(inputs, [name], fill)) for fill in (np.zeros, np.ones))
    return bool(once.any()) and np.allclose(2 * once, twice, rtol=CLOSE, atol=GROSS * CLOSE * np.abs(twice).max())


def _only_a_mixture_fails(kernel: FailingKernel, names: Sequence[str]) -> bool:
    """Return whether the kernel is right on constant inputs and wrong on mixed ones.

    Floats must enter the result linearly, since equal values make a softmax trivial whatever is wrong with it.
    """
    inputs = kernel.failing.inputs
    floats = [name for name in names if role(name, inputs[name]) == "floats"]
    if not all(_is_linear(kernel, inputs, name) and _is_odd(kernel, inputs, name) for name in floats):
        return False
    equal = [kernel.run(_filled(inputs, names, np.zeros))]
    if equal[0].wrong.any():
        return False
    equal.append(kernel.run(_filled(inputs, names, np.ones)))
    for seed in range(0 if equal[1].wrong.any() else MIXTURES):
        mixed = kernel.run(_filled(inputs, names, partial(_random_half, seed=seed, side=0)))
        if replace(mixed, bound=CLEARLY * mixed.bound).wrong.any():
            opposite = kernel.run(_filled(inputs, names, partial(_random_half, seed=seed, side=1)))
            # Reading from other places keeps a linear result linear. A mistake that depends on the values does not.
            runs = (*equal, mixed, opposite)
            return _add_up(*(run.got for run in runs)) or not _add_up(*(run.expected for run in runs))
    return False


def _random_half(shape: tuple[int, ...], seed: int, side: int) -> np.ndarray:
    return np.asarray(np.random.default_rng(seed).integers(2, size=shape) == side)


def _add_up(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> bool:
    return bool((np.abs(a + b - c - d) <= CLOSE * np.abs([a, b, c, d]).max()).all())


def _is_odd(kernel: FailingKernel, inputs: Inputs, name: str) -> bool:
    """Return whether negating an input negates the result. That tells a sum from a maximum, which also doubles."""
    return np.allclose(kernel.right(altered(inputs, [name], np.negative)), -kernel.right(inputs), rtol=CLOSE)


def _only(inputs: Inputs, name: str, axis: int, low: int, high: int) -> Inputs:
    """Return the inputs with one of them zero outside `low:high`."""
    kept = np.zeros_like(inputs[name])
    kept.swapaxes(axis, -1)[..., low:high] = inputs[name].swapaxes(axis, -1)[..., low:high]
    return {**inputs, name: kept}


def _summed_axis(kernel: FailingKernel, inputs: Inputs) -> tuple[str, int] | None:
    """Return an input that enters the result linearly, and an axis of it that is summed over."""
    for name in having(inputs, "codes", "floats", "bytes"):
        if not _is_linear(kernel, inputs, name):
            continue
        flat = _filled(inputs, having(inputs, "codes", "floats", "bytes"), np.zeros)
        for axis in (-1, -2)[: inputs[name].ndim]:
            one, two = (kernel.right(_only(flat, name, axis, index, index + 1)) != 0 for index in (0, 1))
            if (one & two).any():
                return name, axis
    return None
