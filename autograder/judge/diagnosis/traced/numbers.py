"""The numbers that a recorded step read and made."""

import numpy as np

from autograder.devices.simulator.rounding import widen
from autograder.devices.simulator.tracing import Node
from autograder.devices.simulator.tracing.operand_bits import ALL, held, kinds
from autograder.devices.simulator.tracing.places import InRegister
from autograder.devices.simulator.tracing.record import Source, lowest_bit, ones
from autograder.devices.simulator.tracing.sources import resolved
from autograder.devices.simulator.values import DTYPES, UNSIGNED

FLOATS = ("f16", "bf16", "f32", "f64")
PRODUCTS = ("mma", "wmma.mma", "wgmma.mma_async")
MOVES = ("mov", "ld", "ldu", "st", "cp", "shfl", "selp", "ldmatrix", "stmatrix", "movmatrix", "wmma")
_FORMS = {
    "add": "{} + {}",
    "sub": "{} − {}",
    "mul": "{} × {}",
    "div": "{} / {}",
    "fma": "{} × {} + {}",
    "rcp": "1 / {}",
    "ex2": "2 to the power of {}",
    "lg2": "log₂ {}",
    "neg": "−({})",
    **{name: f"{name}({{}})" for name in ("sqrt", "rsqrt", "abs", "tanh")},
    **{name: f"{name}({{}}, {{}})" for name in ("max", "min")},
}


def is_product(node: Node) -> bool:
    """Return whether a step runs on the tensor cores."""
    return node.step.instruction.key in PRODUCTS


def is_move(node: Node) -> bool:
    return node.step.instruction.name in MOVES and not is_product(node)


def result_kind(node: Node) -> str:
    """Return the type of one element of a step's result, such as "f16" for a packed pair."""
    return "pred" if node.step.instruction.name == "setp" else _element([*kinds(node.step), ""][0])


def operand_kind(node: Node) -> str:
    """Return the type of the elements that a step multiplies, converts or otherwise reads."""
    named = [*kinds(node.step)] or [""]
    if node.step.instruction.key == "wmma.mma" and len(named) == 2:
        return "f16"
    return _element(named[1] if is_product(node) else named[-1])


def _element(kind: str) -> str:
    return kind.removesuffix("x2").replace("tf32", "f32")


def as_number(raw: int, kind: str, bits: int = 1) -> float:
    """Return the element of a word in which a mask begins."""
    size = DTYPES[kind].itemsize
    word = np.array([raw >> lowest_bit(bits) // (8 * size) * 8 * size & ones(8 * size)], UNSIGNED[size])
    return float(widen(word.view(DTYPES[kind]), kind)[0])


def result(node: Node, kind: str = "") -> float:
    return as_number(node.raw or 0, kind or result_kind(node), node.bits)


def operands(node: Node) -> list[float]:
    """Return what an instruction of ordinary arithmetic, or a conversion, read."""
    step, kind = node.step, operand_kind(node)
    read = step.instruction.operands[1:]
    if step.instruction.name == "cvt" and len(read) == 2:  # to a packed pair, whose upper half comes first
        read = read[1:] if node.bits & 1 else read[:1]
    return [as_number(held(step, node.thread, each), kind, node.bits if _is_packed(node) else 1) for each in read]


def operand_sources(node: Node, position: int) -> list[Source]:
    return resolved(node.step, InRegister(node.step.instruction.operands[position], node.thread, ALL))


def _is_packed(node: Node) -> bool:
    return kinds(node.step)[-1].endswith("x2")


def is_arithmetic(node: Node) -> bool:
    return node.step.instruction.name in _FORMS and result_kind(node) in FLOATS


def calculation(node: Node) -> str:
    """Return a step of ordinary arithmetic with its numbers, as "2 × 3 = 6"."""
    return f"{_FORMS[node.step.instruction.name].format(*map(written, operands(node)))} = {written(result(node))}"


def written(number: float) -> str:
    return f"{number:.6g}".replace("inf", "∞").replace("nan", "NaN")
