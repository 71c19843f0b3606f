"""Causes that show when the kernel is run again on inputs that are chosen to tell them apart."""

import re
from functools import partial

import numpy as np

from autograder.judge.diagnosis.evidence import GROSS, Cause, Inputs
from autograder.judge.diagnosis.failing_kernel import FailingKernel
from autograder.judge.diagnosis.misreadings import SMALLEST_NORMAL_SCALE, altered, having
from autograder.judge.diagnosis.patterns import common_factor, not_finite

CLOSE = 2.0**-9  # room for an output that was rounded to FP16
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
            "Every wrong element is NaN or infinite, and with smaller inputs none is: something on the way overflows, "
            "or a divisor shrinks to 0. Look at exponentials, and at anything that is kept in FP16."
        )
    else:
        small = altered(sample.inputs, having(sample.inputs, "bytes"), lambda x: x // 32)
        advice = "With small integers the result is right, so a product or a sum overflows its type."
    return Cause("overflow", advice) if _is_right_on(kernel, small) else None


def misread_scales(kernel: FailingKernel) -> Cause | None:
    """Detect badly decoded scales: the result is wrong with one class of E4M3 scales, and right without them."""
    inputs = kernel.failing.inputs
    names = having(inputs, "scales")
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
        if _is_right_on(kernel, altered(inputs, names, move)):
            advice = "Look at how a scale is decoded, and at the type that holds it and its products."
            return Cause(cause, f"The result goes wrong only with {words}. {advice}", tuple(names))
    equal = (kernel.run(altered(inputs, names, partial(np.full_like, fill_value=x))) for x in TWO_SCALES if names)
    factors = [common_factor([sample]) if sample.wrong.any() else 1.0 for sample in equal]
    if len(found := set(filter(None, factors))) > 1 and max(found) > (1 + 4 * GROSS) * min(found):
        advice = "With all the scales equal, the result is off by a factor that depends on their value."
        return Cause("scales_misread", f"{advice} Decode each as E4M3, and apply it exactly once.", tuple(names))
    return None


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
        return Cause("sign_ignored", f"{advice} Follow the sign, which is bit 3, to where it ends.", (name,))
    advice = f"Filled with one code at a time, `{name}` gives a wrong result for {', '.join(map(str, codes))}"
    advice += ", and a right one for the rest. Decode those by hand with your formula."
    return Cause("wrong_decoding", advice, (name,))


def _is_right_on(kernel: FailingKernel, inputs: Inputs) -> bool:
    before = kernel.failing.inputs
    changed = any(np.asarray(value).tobytes() != np.asarray(before[name]).tobytes() for name, value in inputs.items())
    return changed and not kernel.run(inputs).wrong.any()


def _below_one(x: np.ndarray) -> np.ndarray:
    return np.asarray(x / max(1, np.abs(x[np.isfinite(x)]).max(initial=0)), x.dtype)


def _moved_from(x: np.ndarray, low: int, high: int, step: int) -> np.ndarray:
    return np.where((low <= x) & (x <= high), x.astype(int) + step, x).astype(np.uint8)


def _is_linear(kernel: FailingKernel, inputs: Inputs, name: str) -> bool:
    filled = (altered(inputs, [name], partial(np.full_like, fill_value=x)) for x in (CODES_OF_ONE, CODES_OF_TWO))
    once, twice = map(kernel.right, filled)
    return bool(once.any()) and np.allclose(2 * once, twice, rtol=CLOSE, atol=GROSS * CLOSE * np.abs(twice).max())
