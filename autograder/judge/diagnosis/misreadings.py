"""Ways to misread the inputs. One is named if the oracle, given the misread inputs, returns what the answer did."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, combinations, permutations, takewhile
from typing import Any, Literal

import numpy as np

from autograder.exercises.tolerance import Expected
from autograder.judge.diagnosis.evidence import ENOUGH_VALUES, Cause, Inputs, Sample, enough, first, listed

Role = Literal["codes", "scales", "floats", "bytes", "number"]
SCALE_OF_ONE = 0x38  # in E4M3
SMALLEST_NORMAL_SCALE = 0x08


@dataclass(frozen=True)
class Misreading:
    cause: str
    roles: tuple[Role, ...]
    change: Callable[[Any], Any]
    advice: str  # {} stands for the inputs' names


def role(name: str, value: object) -> Role | None:
    """Classify an argument.

    Bytes are E4M3 scales if their name says so, and otherwise packed codes. Wider integers are indices or sizes, and
    have no role.
    """
    if not isinstance(value, np.ndarray):
        return "number" if isinstance(value, float) else None
    if value.dtype == np.uint8:
        return "scales" if name.startswith("sf") or "scale" in name else "codes"
    return "bytes" if value.dtype == np.int8 else "floats" if value.dtype.kind == "f" else None


def having(inputs: Inputs, *roles: Role) -> list[str]:
    return [name for name, value in inputs.items() if role(name, value) in roles]


def groups(inputs: Inputs, roles: Sequence[Role]) -> list[tuple[str, ...]]:
    """Return the sets of inputs to alter: each input alone, then in pairs, then all those of one role, then all."""
    names = having(inputs, *roles)
    larger = (tuple(group) for group in (*(having(inputs, one) for one in roles), names) if len(group) > 2)
    return [*combinations(names, 1), *combinations(names, 2), *dict.fromkeys(larger)]


def altered(inputs: Inputs, names: Sequence[str], change: Callable[[Any], Any]) -> Inputs:
    return {**inputs, **{name: change(inputs[name]) for name in names}}


def misreading(samples: Sequence[Sample], oracle: Callable[[Inputs], Expected | None], batched: bool) -> Cause | None:
    """Return the first misreading that predicts every sample. `batched` says that the first axis counts batches."""
    if not enough(samples):
        return None

    def fits(change: Callable[[Inputs], Inputs]) -> bool:
        counts = (sample.explained_by(oracle(change(sample.inputs))) for sample in samples)
        agreeing = list(takewhile(lambda count: count >= 0, counts))
        return len(agreeing) == len(samples) and sum(agreeing) >= ENOUGH_VALUES - 1

    inputs = samples[0].inputs
    hypotheses = (*_of_values(inputs, batched), *_of_arguments(inputs), *_of_strides(inputs))
    return first(cause for cause, change in chain(hypotheses, _of_factors(samples[0], oracle)) if fits(change))


Hypothesis = tuple[Cause, Callable[[Inputs], Inputs]]
_ARRAYS: tuple[Role, ...] = ("codes", "scales", "floats", "bytes")


def _through_fp16(x: np.ndarray) -> np.ndarray:
    return x.astype(np.float16).astype(x.dtype)


def _through_bf16(x: np.ndarray) -> np.ndarray:
    import ml_dtypes  # slow to import, and every command imports the judge

    return x.astype(ml_dtypes.bfloat16).astype(x.dtype)


def _read_transposed(x: np.ndarray) -> np.ndarray:
    return x.reshape(*x.shape[:-2], x.shape[-1], -1).swapaxes(-1, -2) if x.ndim > 1 else x


def _first_batch(x: np.ndarray) -> np.ndarray:
    return np.repeat(x[:1], len(x), axis=0)


_FIRST_BATCH = Misreading(
    "first_batch_only", _ARRAYS, _first_batch, "Every batch gets the first batch of {}. Add the batch to that index."
)
_IGNORED = "The result is what it would be without {}, which it does not depend on."
_MISREADINGS = (
    Misreading(
        "nibbles_swapped",
        ("codes",),
        lambda x: x << 4 | x >> 4,
        "The result is what swapping the two nibbles of each byte of {} gives. The even element is in the low one.",
    ),
    Misreading("nibble_skipped", ("codes",), lambda x: x & 0x0F, "The high nibble of each byte of {} is left out."),
    Misreading("nibble_skipped", ("codes",), lambda x: x & 0xF0, "The low nibble of each byte of {} is left out."),
    Misreading("sign_ignored", ("codes",), lambda x: x & 0x77, "The codes of {} lose their sign, which is bit 3."),
    Misreading("sign_ignored", ("floats",), np.abs, "The negative elements of {} are taken as positive."),
    Misreading(
        "sign_ignored",
        ("bytes",),
        lambda x: x.view(np.uint8).astype(np.int16),
        "The bytes of {} are read as unsigned, from 0 to 255. Give them a signed type.",
    ),
    Misreading(
        "subnormals_flushed",
        ("scales",),
        lambda x: np.where(x < SMALLEST_NORMAL_SCALE, 0, x),
        "The subnormal scales in {}, bytes 1 to 7, are read as 0.",
    ),
    Misreading("sign_flipped", ("floats",), np.negative, "It is as if {} had the opposite sign. Look for a − for a +."),
    Misreading("input_ignored", ("number",), lambda x: 1.0, _IGNORED),
    Misreading("input_ignored", ("floats",), np.ones_like, _IGNORED),
    Misreading("input_ignored", ("floats",), np.zeros_like, _IGNORED),
    Misreading("input_ignored", ("scales",), lambda x: np.full_like(x, SCALE_OF_ONE), _IGNORED),
    Misreading("transposed", _ARRAYS, _read_transposed, "It is as if rows and columns have changed places in {}."),
    Misreading("low_precision", ("floats",), _through_fp16, "The values of {} are rounded to FP16 on the way."),
    Misreading("low_precision", ("floats",), _through_bf16, "The values of {} are rounded to BF16 on the way."),
)


def _of_values(inputs: Inputs, batched: bool) -> Iterator[Hypothesis]:
    for way in (_FIRST_BATCH,) * batched + _MISREADINGS:
        for names in groups(inputs, way.roles):
            yield (
                Cause(way.cause, way.advice.format(listed(names)), names),
                partial(altered, names=names, change=way.change),
            )


def _replaced(inputs: Inputs, sources: Mapping[str, str]) -> Inputs:
    return {name: inputs[sources.get(name, name)] for name in inputs}


def _of_arguments(inputs: Inputs) -> Iterator[Hypothesis]:
    def form(name: str) -> object:
        return role(name, inputs[name]), np.shape(inputs[name]), np.asarray(inputs[name]).dtype

    pairs = [(a, b) for a, b in combinations(having(inputs, *_ARRAYS, "number"), 2) if form(a) == form(b)]
    for swaps in (*combinations(pairs, 1), *combinations(pairs, 2)):
        sources = {a: b for pair in swaps for a, b in permutations(pair)}
        if len(sources) == 2 * len(swaps):
            advice = f"{', and '.join(map(listed, swaps))} have changed places, in the launch or in the formula."
            yield Cause("arguments_swapped", advice), partial(_replaced, sources=sources)
    for a, b in (order for pair in pairs for order in permutations(pair)):
        yield Cause("wrong_input", f"`{b}` is used where `{a}` should be."), partial(_replaced, sources={a: b})


def _with_stride(x: np.ndarray, stride: int) -> np.ndarray:
    rows = np.arange(x.size // x.shape[-1])[:, None]
    return x.take(rows * stride + np.arange(x.shape[-1]), mode="clip").reshape(x.shape)


def _of_strides(inputs: Inputs) -> Iterator[Hypothesis]:
    matrices = [name for name in having(inputs, *_ARRAYS) if inputs[name].ndim > 1]
    sizes = {size for name in matrices for size in inputs[name].shape}
    for name in matrices:
        length = inputs[name].shape[-1]
        for stride in sorted({0, length - 1, length // 2, *sizes} - {length}):
            advice = f"The rows of `{name}` are {length} elements apart, and its index takes them to be {stride} apart."
            yield (
                Cause("wrong_index", advice, (name,)),
                partial(altered, names=[name], change=partial(_with_stride, stride=stride)),
            )


def _of_factors(sample: Sample, oracle: Callable[[Inputs], Expected | None]) -> Iterator[Hypothesis]:
    """Yield a factor for each input of floats that does not simply scale the result, as the scores of a softmax."""

    def error(name: str, power: float) -> float:
        predicted = oracle(altered(sample.inputs, [name], lambda x: x * np.float64(2**power)))
        return (
            np.inf
            if predicted is None
            else float(np.nan_to_num(np.abs(predicted.value.ravel() - sample.got.ravel()), nan=np.inf).sum())
        )

    for name in having(sample.inputs, "floats")[:1] if sample.far_off and np.isfinite(sample.got).all() else ():
        doubled = oracle(altered(sample.inputs, [name], lambda x: 2 * x))
        if doubled is None or np.allclose(doubled.value.ravel(), 2 * sample.expected.ravel()):
            continue
        power, step = min(map(float, range(-8, 9)), key=partial(error, name)), 1.0
        while (step := step / 2) > 2**-22:
            power = min((power, power - step, power + step), key=partial(error, name))
        hint = " That is the factor between `exp` and `exp2`." * bool(
            np.isclose(abs(power), np.log2(1 / np.log(2)), 0.01)
        )
        advice = f"The result is what it would be with `{name}` multiplied by {2**power:.4g}.{hint}"
        yield (
            Cause("wrong_factor", advice),
            partial(altered, names=[name], change=partial(np.multiply, np.float64(2**power))),
        )
