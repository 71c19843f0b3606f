"""The functions that a GPU's driver supplies, printf and assert, and trap. The linker inlines all others."""

from functools import partial

import numpy as np

from autograder.devices.simulator.instructions.decoder import Decoder, decodes, items
from autograder.devices.simulator.lanes import Lane
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.memory import Reference
from autograder.devices.simulator.operands import Constant, Operand
from autograder.devices.simulator.printing import Arguments, format_text
from autograder.devices.simulator.values import scalar
from autograder.findings import fault

_MAX_ARGUMENT_BYTES = 32 * 8  # printf takes at most 32 arguments
_PRINT_COST = 30_000


@decodes("call", cost=(20_000, 0))
def _call(decoder: Decoder) -> Step:
    results, arguments = (_addresses(operand) for operand in decoder.operands)
    if decoder.one_of("vprintf", "__assertfail") == "vprintf":
        return partial(_print, results=results, arguments=arguments, line=decoder.line)
    return partial(_fail_assertion, message=arguments[0], line=decoder.line)


@decodes("trap")
def _trap(decoder: Decoder) -> Step:
    def step(machine: Machine) -> None:
        raise fault(
            "assertion",
            "Your kernel stops itself with a trap.",
            machine.site(decoder.line, machine.lanes.first, "reaches the trap"),
            advice="Check the condition that leads to this line.",
        )

    return step


def _addresses(group: Operand) -> list[int]:
    """Return the addresses of a call's arguments or results, which lie in the thread's local memory."""
    return [int(item.number) for item in items(group) if isinstance(item, Constant)]


def _pointer(machine: Machine, address: int, lane: Lane, line: int) -> int:
    return int.from_bytes(machine.memory.peek(address, 8, lane, line), "little")


def _print(machine: Machine, results: list[int], arguments: list[int], line: int) -> None:
    memory, taken = machine.memory, 0
    for lane in zip(*machine.lanes.indices, strict=True):
        if not machine.output.has_room():
            break
        template, packed = (_pointer(machine, address, lane, line) for address in arguments)
        values = Arguments(memory.peek(packed, _MAX_ARGUMENT_BYTES, lane, line) if packed else b"")
        string_at = partial(memory.string, lane=lane, line=line)
        machine.output.write(format_text(string_at(template), values, string_at))
        machine.work += _PRINT_COST
        taken = values.taken
    for address in results:  # a GPU's printf returns the number of arguments
        for access in memory.access(
            Reference("generic", 0, 4, 4, "writes", line), scalar(np.uint64(address)), machine.lanes
        ):
            machine.store(access, [scalar(np.int32(taken))])


def _fail_assertion(machine: Machine, message: int, line: int) -> None:
    lane = machine.lanes.first
    condition = machine.memory.string(_pointer(machine, message, lane, line), lane, line)
    raise fault(
        "assertion",
        f"Your assertion `{condition}` fails.",
        machine.site(line, lane, "finds it false"),
        advice="Print the values in the condition to see which one is not what you expected.",
    )
