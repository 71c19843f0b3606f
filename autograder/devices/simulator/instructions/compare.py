"""Comparisons and selection."""

import operator
from collections.abc import Callable

import numpy as np

from autograder.devices.simulator.instructions.bitwise import LOGIC
from autograder.devices.simulator.instructions.decoder import (
    ELABORATE,
    Decoder,
    decodes,
    items,
    writer,
)
from autograder.devices.simulator.instructions.floating import pack_pair, unpack_pair
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.rounding import flush, narrow, widen
from autograder.devices.simulator.values import DTYPES, Value, integer, is_integer, scalar

Comparison = Callable[[Value, Value], Value]

_ORDERED: dict[str, Comparison] = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
INTEGER_COMPARISONS = _ORDERED | {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}
_FLOAT: dict[str, Comparison] = _ORDERED | {
    "ne": lambda a, b: (a < b) | (a > b),
    # These also hold when either side is NaN.
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": operator.ne,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}


@decodes("setp")
def _set_predicate(decoder: Decoder) -> Step:
    kind, results = decoder.kind(), items(decoder.operands[0])
    compare = _comparison(decoder, kind.removesuffix("x2"))
    if len(results) == 1 and len(decoder.operands) == 3:
        return decoder.compute(compare, "pred", kind, kind)
    outcomes, kinds = _outcomes(decoder, compare, kind)
    sources, writers = decoder.sources(*kinds), [writer(result, "pred") for result in results]

    def step(machine: Machine) -> None:
        registers = machine.registers
        for write, outcome in zip(writers, outcomes(*[source(registers) for source in sources]), strict=False):
            write(registers, outcome)

    return step


@decodes("set")
def _set_value(decoder: Decoder) -> Step:
    result, kind = decoder.kind(), decoder.kind()
    outcomes, kinds = _outcomes(decoder, _comparison(decoder, kind.removesuffix("x2")), kind)
    paired = kind.endswith("x2")
    if is_integer(result):
        true = integer(-1, DTYPES["u16" if paired else result])
    else:
        true = narrow(scalar(np.float64(1)), result.removesuffix("x2"))

    def function(*values: Value) -> Value:
        first, second = outcomes(*values)
        return pack_pair(true * first, true * second) if paired else true * first

    return decoder.compute(function, result, *kinds)


@decodes("selp", cost=(3_000, 4))
def _select(decoder: Decoder) -> Step:
    kind = decoder.kind()
    return decoder.compute(_choose, kind, kind, kind, "pred")


@decodes("slct", cost=(3_000, 4))
def _select_by_sign(decoder: Decoder) -> Step:
    kind = decoder.kind()
    return decoder.compute(lambda a, b, c: _choose(a, b, c >= 0), kind, kind, kind, decoder.kind())


def _choose(a: Value, b: Value, condition: Value) -> Value:
    if condition.ndim:
        return np.where(condition, a, b)
    return a if condition else b


def _comparison(decoder: Decoder, kind: str) -> Comparison:
    table = INTEGER_COMPARISONS if is_integer(kind) else _FLOAT
    compare = table[decoder.one_of(*table)]
    if decoder.flag("ftz"):
        decoder.cost = ELABORATE
        return lambda a, b: compare(flush(widen(a, kind), kind), flush(widen(b, kind), kind))
    if kind in ("f16", "bf16"):
        decoder.cost = ELABORATE
        return lambda a, b: compare(widen(a, kind), widen(b, kind))
    return compare


def _outcomes(decoder: Decoder, compare: Comparison, kind: str) -> tuple[Callable[..., list[Value]], list[str]]:
    """Return a function that gives both results of a comparison, and the types of its arguments.

    The second result is the complement, or for a pair the outcome of its upper half.
    """
    logic, element = decoder.choice(*LOGIC), kind.removesuffix("x2")
    decoder.cost = ELABORATE

    def outcomes(a: Value, b: Value, other: Value | None = None) -> list[Value]:
        if element == kind:
            both = [outcome := compare(a, b), ~outcome]
        else:
            both = [compare(x, y) for x, y in zip(unpack_pair(a, element), unpack_pair(b, element), strict=True)]
        return [LOGIC[logic](outcome, other) for outcome in both] if logic else both

    return outcomes, [kind, kind, "pred"] if logic else [kind, kind]
