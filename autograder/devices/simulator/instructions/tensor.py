"""mma.sync, in which a warp holds its matrices between its lanes."""

from collections.abc import Callable, Sequence

import numpy as np

from autograder.devices.simulator.fragments import (
    Fragment,
    accumulator,
    bits_in,
    multiplicand,
    volta_accumulator,
    volta_multiplicand,
)
from autograder.devices.simulator.instructions.block_scales import BlockScales, take_scales
from autograder.devices.simulator.instructions.decoder import Decoder, Reader, decodes, items, reader, writer
from autograder.devices.simulator.instructions.integer import clamp
from autograder.devices.simulator.lanes import first_lane
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.minifloats import VALUES
from autograder.devices.simulator.operands import Operand
from autograder.devices.simulator.rounding import FP8, MODES, exact_fma, narrow, widen
from autograder.devices.simulator.values import DTYPES, PADDED_E2M1, WARP, UnsupportedError, Value
from autograder.findings import fault

Shape = tuple[int, int, int]  # M, N, K

_SHAPES: dict[str, tuple[Shape, ...]] = {
    "f16": ((8, 8, 4), (16, 8, 8), (16, 8, 16)),
    "bf16": ((16, 8, 8), (16, 8, 16)),
    "tf32": ((16, 8, 4), (16, 8, 8)),
    "f64": ((8, 8, 4), (16, 8, 4), (16, 8, 8), (16, 8, 16)),
    **dict.fromkeys(FP8, ((16, 8, 16), (16, 8, 32))),
    **dict.fromkeys(("e3m2", "e2m3", PADDED_E2M1), ((16, 8, 32),)),
    "e2m1": ((16, 8, 64),),
    **dict.fromkeys(("s8", "u8"), ((8, 8, 16), (16, 8, 16), (16, 8, 32))),
    **dict.fromkeys(("s4", "u4"), ((8, 8, 32), (16, 8, 32), (16, 8, 64))),
    "b1": ((8, 8, 128), (16, 8, 128), (16, 8, 256)),
}
_SUMS = {"f16": ("f16", "f32"), "bf16": ("f32",), "tf32": ("f32",), "f64": ("f64",)}  # integers sum in s32
_SUMS |= dict.fromkeys(VALUES, ("f16", "f32"))
_TF32_BITS = 0xFFFFE000
_PAD_WITH_ZEROS = "Let every thread run it, with zeros for data outside the matrix, and guard only loads and stores."
_OPERANDS_KEPT = 24


@decodes("mma")
def _multiply_accumulate(decoder: Decoder) -> Step:
    decoder.ignore("sync", "aligned")
    layouts = decoder.one_of("row", "col"), decoder.one_of("row", "col")
    kinds = [decoder.one_of("f32", "s32", *_SHAPES) for _ in range(4)]
    if decoder.choice("kind::f8f6f4", "kind::mxf8f6f4"):
        kinds = [PADDED_E2M1 if kind == "e2m1" else kind for kind in kinds]
    decoder.choice("kind::mxf4", "kind::mxf4nvf4")
    d_kind, a_kind, b_kind, c_kind = kinds
    m, n, k = take_shape(decoder, _SHAPES.get(a_kind, ()))
    if (a_kind, k) == ("f16", 4):
        a, b = volta_multiplicand(layouts[0] == "row"), volta_multiplicand(layouts[1] == "col")
        d, c = volta_accumulator(d_kind), volta_accumulator(c_kind)
    elif layouts == ("row", "col") and (m, n, k) in _SHAPES.get(b_kind, ()):
        a, b = multiplicand(a_kind, m, k, band=16), multiplicand(b_kind, n, k, band=8)
        d, c = accumulator(d_kind, m, n), accumulator(c_kind, m, n)
    else:
        raise UnsupportedError
    scales = take_scales(decoder, k) if decoder.flag("block_scale") else None
    return product_step(decoder, (d, a, b, c), [items(operand) for operand in decoder.operands[:4]], scales)


def take_shape(decoder: Decoder, shapes: Sequence[Shape]) -> Shape:
    names = {f"m{m}n{n}k{k}": (m, n, k) for m, n, k in shapes}
    return names[decoder.one_of(*names)]


def require_types(a: str, b: str, *sums: str) -> None:
    """A and B are of one type, except that signed and unsigned integers mix, and so do FP8, FP6 and FP4."""
    alike = a.replace("u", "s") == b.replace("u", "s") or (a in VALUES and b in VALUES)
    if not alike or set(sums) - {*_SUMS.get(a, ("s32",))}:
        raise UnsupportedError


def product_step(
    decoder: Decoder,
    fragments: Sequence[Fragment],
    registers: Sequence[Sequence[Operand]],
    scales: tuple[BlockScales, BlockScales] | None = None,
) -> Step:
    """Return the step D = A B + C. Both sequences are in that order."""
    d, a, b, c = fragments
    if [len(group) for group in registers] != [fragment.registers for fragment in fragments]:
        raise UnsupportedError
    require_types(a.kind, b.kind, c.kind, d.kind)
    writers = [writer(item, d.register_kind) for item in registers[0]]
    sources = [[reader(item, d.register_kind) for item in group] for group in registers[1:]]
    multiply, line = _arithmetic(decoder, a.kind, d.kind), decoder.line
    decoder.cost = (150_000, 600) if a.kind == "f64" else (20_000, 12 if bits_in(a.kind) >= 8 else 50)
    fp4_multiply_adds = a.shape[1] * b.shape[1] * a.shape[2] if scales and a.kind == "e2m1" else 0

    def step(machine: Machine) -> None:
        require_whole_warps(machine, line)
        of_a, of_b, of_c = ([source(machine.registers) for source in group] for group in sources)
        left, right, addend = _operand(machine, a, of_a), _operand(machine, b, of_b), _matrices(machine, c, of_c)
        if scales:
            left, right = scales[0].applied(machine, left), scales[1].applied(machine, right)
        result = multiply(left, right.swapaxes(-1, -2), addend)
        elements = result.reshape(*result.shape[:2], -1).take(d.places, axis=2)
        words = elements.view(DTYPES[d.register_kind]).reshape(len(result), machine.batch.width, -1)
        for number, write in enumerate(writers):
            write(machine.registers, words[..., number])
        machine.counts[line].tensor_core_instructions += machine.lanes.warps
        machine.counts[line].fp4_multiply_adds += machine.lanes.warps * fp4_multiply_adds

    return step


def _arithmetic(decoder: Decoder, kind: str, result: str) -> Callable[[Value, Value, Value], Value]:
    """Return the function A B + C, on matrices of float64, which holds all narrower types' products exactly."""
    if kind == "f64":
        mode = decoder.choice(*MODES) or "rn"

        def chain(a: Value, b: Value, c: Value) -> Value:
            for k in range(a.shape[-1]):
                exact, residual = exact_fma(a[..., :, k, None], b[..., None, k, :], c)
                c = narrow(exact, "f64", mode, residual)
            return c

        return chain
    if result != "s32":
        return lambda a, b, c: narrow(a @ b + c, result)
    counts_differences = kind == "b1" and decoder.flag("popc") and decoder.one_of("and", "xor") == "xor"
    saturates = decoder.flag("satfinite")

    def integers(a: Value, b: Value, c: Value) -> Value:
        total = ((a @ (1 - b) + (1 - a) @ b if counts_differences else a @ b) + c).astype(np.int64)
        return clamp(total, DTYPES["s32"]) if saturates else total.astype(np.int32)

    return integers


def gather(machine: Machine, sources: Sequence[Reader]) -> Value:
    """Return these registers of each warp, lane after lane: (1 or blocks, warps, 32 x registers)."""
    return _gathered(machine, [source(machine.registers) for source in sources])


def _gathered(machine: Machine, values: Sequence[Value]) -> Value:
    blocks = max(len(value) if value.ndim else 1 for value in values)
    words = np.empty((blocks, machine.batch.width, len(values)), values[0].dtype)
    for number, value in enumerate(values):
        words[..., number] = value
    return words.reshape(blocks, -1, WARP * len(values))


def _recent_operands(_: Machine) -> dict[tuple[object, ...], tuple[list[Value], Value]]:
    return {}


def _operand(machine: Machine, fragment: Fragment, values: list[Value]) -> Value:
    """Return a fragment as matrices, reusing a recent result. Values never change, so their identity is the key."""
    key, kept = (fragment, *map(id, values)), machine.state(_recent_operands)
    known = kept.pop(key, None)
    entry = kept[key] = known or (values, _matrices(machine, fragment, values))  # `values` holds the ids
    if len(kept) > _OPERANDS_KEPT:
        del kept[next(iter(kept))]
    return entry[1]


def _matrices(machine: Machine, fragment: Fragment, values: Sequence[Value]) -> Value:
    """Return what the warps hold, as float64: (1 or blocks, warps, matrices, rows, columns)."""
    return unpack(_gathered(machine, values), fragment.kind).take(fragment.holders, axis=2)


def unpack(words: Value, kind: str) -> Value:
    """Return the elements that the words along the last axis hold, as float64."""
    bits = bits_in(kind)
    elements: Value
    if kind == "tf32":
        elements = (words & _TF32_BITS).view(np.float32)
    elif bits < 8:  # each is moved to the top of its byte, so that shifting it back extends its sign
        topmost = words.view(np.uint8)[..., None] << np.arange(8 - bits, -1, -bits).astype(np.uint8)
        elements = (topmost.view(np.int8 if kind == "s4" else np.uint8) >> 8 - bits).reshape(*words.shape[:-1], -1)
    else:
        elements = words.view(DTYPES[kind])
    return widen(elements, kind)


def require_whole_warps(machine: Machine, line: int, advice: str = _PAD_WITH_ZEROS) -> None:
    lanes = machine.lanes
    if not lanes.full and (partial := (lanes.ballots != 0) & (~lanes.ballots != 0)).any():
        raise fault(
            "barrier_divergence",
            "Only part of a warp reaches a tensor-core instruction, which needs all 32 threads.",
            machine.site(line, first_lane(lanes.on & partial.repeat(WARP, axis=1)), "arrives without its whole warp"),
            advice=advice,
        )
