"""The registers of a tensor-core instruction, as the matrices that they stand for."""

from collections.abc import Iterator, Mapping

import numpy as np

from autograder.debugger.sheets import Sheet
from autograder.debugger.view import Link
from autograder.devices.simulator.descriptors import Tile
from autograder.devices.simulator.fragments import Fragment, bits_in, multiplicand
from autograder.devices.simulator.operands import Group, Operand
from autograder.devices.simulator.tracing import Step, Trace
from autograder.devices.simulator.tracing.matrices import PRODUCTS, fragments, tile_row
from autograder.devices.simulator.tracing.operand_bits import held, parts
from autograder.devices.simulator.tracing.record import unsigned
from autograder.devices.simulator.values import WARP, Value

_FORMATS = {
    "f64": "double", "f32": "float", "tf32": "float", "f16": "half", "bf16": "bfloat16", "e4m3": "fp8", "e5m2": "e5m2",
    "s32": "int", "s8": "int",
}  # fmt: skip
_WARPGROUP = 4 * WARP
_TCGEN05_TITLES = {"A": "rows by K", "B": "columns by K", "SFA": "the scales of A", "SFB": "the scales of B"}


def fragment_steps(trace: Trace) -> list[Step]:
    """Return the steps whose operands can be shown as matrices."""
    return [
        step
        for step in trace.steps
        if (step.instruction.key in PRODUCTS and fragments(step.instruction.opcode))
        or (step.instruction.name == "ldmatrix" and ".m8n8" in step.instruction.opcode)
    ]


def tcgen05_sheets(step: Step, matrices: Mapping[str, Value], formats: Mapping[str, str]) -> Iterator[Sheet]:
    """Yield the values that a tcgen05.mma found through its descriptors and addresses."""
    for name, matrix in matrices.items():
        rows, columns = matrix.shape
        yield Sheet(
            name=name,
            title=f"{name}: {_TCGEN05_TITLES[name]}, {rows} × {columns}, as the MMA on line {step.line} reads it",
            format=formats.get(name, "float"),
            shape=matrix.shape,
            columns=columns,
            data=np.ascontiguousarray(matrix).view(np.uint8).reshape(-1, matrix.itemsize),
        )


def fragment_sheets(step: Step, warp: int, formats: Mapping[str, str]) -> Iterator[Sheet]:
    """Yield a warp's matrices in one step: what it multiplies and the sums, or what it loads."""
    operands, first = step.instruction.operands, WARP * warp
    results = np.array(
        [[unsigned(step.trace.pick(x, first + lane)) for x in step.results] for lane in range(WARP)], "u8"
    )

    def from_registers(name: str, words: Value, layout: Fragment, what: str) -> Sheet:
        bits, (_, rows, columns) = bits_in(layout.kind), layout.shape
        each = max(32 // bits, 1)
        elements = (
            words[:, : layout.registers, None] >> np.arange(0, each * bits, bits, dtype=np.uint64) & (1 << bits) - 1
        )
        holders = layout.holders[0].ravel()
        lanes, within = np.divmod(holders, layout.row.shape[1])

        def about(element: int) -> list[Link]:
            text = f"Lane {lanes[element]} holds it, in its register {within[element] // each}."
            return [Link(text, f"thread {first % step.trace.batch.width + lanes[element]}")]

        data = elements.ravel()[holders].view(np.uint8).reshape(-1, 8)[:, : max(bits // 8, 1)]
        return sheet(name, what, layout.kind, (rows, columns), data, tints=lanes, about=about)

    def sheet(name: str, what: str, kind: str, shape: tuple[int, int], data: Value, **more: object) -> Sheet:
        return Sheet(
            name=name,
            title=f"{name}: {what}, {shape[0]} × {shape[1]}, on line {step.line}",
            format=formats.get(name) or _FORMATS.get(kind, "unsigned"),
            shape=shape,
            columns=shape[1],
            data=data,
            tinted_by="the lane that holds it" if more else "",
            **more,  # type: ignore[arg-type]
        )

    def read(operand: Operand) -> Value:
        return np.array([[held(step, first + lane, x) for x in parts(operand)] for lane in range(WARP)], "u8")

    if step.instruction.name == "ldmatrix":
        for number in range(len(step.results)):
            yield from_registers(f"r{number}", results[:, number:], multiplicand("f16", 8, 8, 8), "what ldmatrix loads")
        return
    layouts = fragments(step.instruction.opcode)
    assert layouts
    d, a, b = layouts
    if step.instruction.name != "wgmma":
        yield from_registers("A", read(operands[1]), a, "rows by K")
        yield from_registers("B", read(operands[2]), b, "columns by K")
    else:
        leader, size = first - first % step.trace.batch.width % _WARPGROUP, bits_in(a.kind) // 8
        tiles = [transfer for transfer in step.transfers if leader in transfer.rows]
        majors = [held(step, first, each) for each in operands[6:]]

        def from_shared(name: str, what: str, number: int, tile: Tile, rows: range) -> Sheet:
            kind = (b, a)[number].kind
            places = [place for row in rows for place in tile_row(tiles[number], leader, tile, size, row)]
            data = np.array([list(x.raw.to_bytes(16, "little")[:size]) for x in places], np.uint8)  # type: ignore[union-attr]
            return sheet(name, f"{what} by K, from shared memory", kind, (len(rows), len(data) // len(rows)), data)

        if isinstance(operands[1], Group):
            yield from_registers("A", read(operands[1]), a, "this warp's rows by K")
        else:
            top = (first - leader) // WARP * a.shape[1]
            yield from_shared("A", "this warp's rows", 1, Tile(64, any(majors[:1])), range(top, top + a.shape[1]))
        yield from_shared("B", "columns", 0, Tile(b.shape[1], any(majors[-1:])), range(b.shape[1]))
    yield from_registers("D", results, d, "the sums")
