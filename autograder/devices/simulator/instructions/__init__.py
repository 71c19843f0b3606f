"""Turns each instruction into a closure. One module holds each family of instructions."""

from dataclasses import dataclass, replace

from autograder.devices.simulator.instructions import (  # noqa: F401  (importing a family registers it)
    async_copy,
    atomics,
    barriers,
    bitwise,
    bulk_copy,
    calls,
    cluster,
    compare,
    convert,
    floating,
    integer,
    matrix_moves,
    mbarrier,
    register_pool,
    tcgen05,
    tensor,
    tensor_map,
    touch,
    transfer,
    warp,
    wgmma,
    wmma,
)
from autograder.devices.simulator.instructions.decoder import Decoder, reader
from autograder.devices.simulator.machine import Cost, Machine, Step
from autograder.devices.simulator.operands import Instruction
from autograder.devices.simulator.values import UnsupportedError, blend
from autograder.devices.simulator.waiting import Wait
from autograder.findings import fault

_GUARD: Cost = (8_000, 1)


@dataclass(frozen=True)
class Decoded:
    step: Step
    cost: Cost
    shared_store_width: int
    async_widths: tuple[int, ...]
    wait: Wait | None


def decode(instruction: Instruction, arch: int, result_is_used: bool) -> Decoded:
    decoder, spec = Decoder(instruction, result_is_used), instruction.spec
    try:
        if not spec.arch <= arch <= spec.last_arch:
            needed = f"sm_{spec.arch}{' or later' * (spec.last_arch > spec.arch)}"
            raise UnsupportedError(f"`{instruction.key}` as an sm_{arch} card: that instruction needs {needed}")
        step = decoder.build()
    except (UnsupportedError, IndexError, ValueError) as error:  # no assembler may have checked inline PTX
        lacking = str(error) if isinstance(error, UnsupportedError) else ""
        step, decoder.wait = _unsupported(replace(instruction, lacking=instruction.lacking or lacking)), None
    if instruction.guard:
        step = _guarded(instruction, step)
    return Decoded(step, decoder.cost, decoder.shared_store_width, decoder.async_widths, decoder.wait)


def _unsupported(instruction: Instruction) -> Step:
    lacking = instruction.lacking or f"the instruction `{instruction.opcode}`"

    def step(machine: Machine) -> None:
        raise fault(
            "unsupported",
            f"The simulator cannot run {lacking}.",
            machine.site(instruction.line, machine.lanes.first, "reaches it here"),
            advice="Your kernel may well be right: check it on a GPU, or write this line another way.",
        )

    return step


def _guarded(instruction: Instruction, step: Step) -> Step:
    guard = reader(instruction.guard, "pred")
    results = instruction.registers()[1]

    def guarded(machine: Machine) -> None:
        lanes, registers = machine.lanes, machine.registers
        condition = guard(registers)
        chosen = lanes.guarded_by(condition)
        machine.charge(_GUARD, condition.size)
        if chosen is lanes:
            step(machine)
        elif chosen:
            before = [registers[index] for index in results]
            machine.lanes = chosen
            step(machine)
            machine.lanes = lanes
            for index, old in zip(results, before, strict=True):
                registers[index] = blend(condition, registers[index], old)

    return guarded
