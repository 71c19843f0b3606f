"""wgmma.fence, which a wgmma needs before it first runs and after its registers have been written.

The compiler moves arithmetic across a fence, so the order of the PTX proves nothing by itself. A write counts only if
it depends on what cannot move: a wgmma's sums or an ldmatrix, with no fence since.
"""

from collections.abc import Iterator

import numpy as np

from autograder.devices.simulator.flow import Node
from autograder.devices.simulator.instructions.decoder import Decoder, constant, decodes
from autograder.devices.simulator.lanes import Lanes
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.operands import Constant, Instruction
from autograder.devices.simulator.values import Value, scalar
from autograder.findings import AnswerError, Site, fault

_Written = dict[int, int]  # for each such register, the line that wrote it; 0 for the sums themselves


class Fenced:
    """The threads that have run a fence at all, and those that have since their latest wait."""

    def __init__(self, machine: Machine) -> None:
        self.ever: Value = scalar(np.False_)
        self.lately: Value = scalar(np.False_)

    def lapse(self, machine: Machine) -> None:
        self.lately = self.lately & ~machine.lanes.on

    def require_any(self, machine: Machine, line: int) -> None:
        if lacking := machine.lanes.where(~self.ever):
            raise _missing(machine, lacking, line, "starts its first wgmma, with no fence before it")


def _missing(machine: Machine, lanes: Lanes, line: int, note: str, *causes: Site) -> AnswerError:
    return fault(
        "race",
        "A wgmma may use its registers before they are ready: it has no `wgmma.fence`.",
        machine.site(line, lanes.first, note),
        *causes,
        advice="Run `wgmma.fence.sync.aligned` before the first wgmma, and after any change to its sums or its A.",
    )


@decodes("wgmma.fence", cost=(5_000, 0))
def _fence(decoder: Decoder) -> Step:
    decoder.ignore("sync", "aligned")

    def step(machine: Machine) -> None:
        fenced = machine.state(Fenced)
        fenced.ever, fenced.lately = fenced.ever | machine.lanes.on, fenced.lately | machine.lanes.on

    return step


@decodes("wgmma.unfenced", cost=(5_000, 0))
def _check(decoder: Decoder) -> Step:
    """Follows a wgmma that some path reaches with registers that have been written since the latest fence."""
    written_at, line = constant(decoder.operands[0]), decoder.line

    def step(machine: Machine) -> None:
        if lacking := machine.lanes.where(~machine.state(Fenced).lately):
            cause = machine.batch.site(written_at, "its registers are written here, with no fence afterwards")
            raise _missing(machine, lacking, line, "starts the wgmma", cause)

    return step


def add_fence_checks(nodes: list[Node]) -> None:
    """Insert `wgmma.unfenced` into ranked basic blocks, in place."""
    if not any(each.key == "wgmma.mma_async" for node in nodes for each in node.body):
        return
    entering: dict[Node, _Written] = {node: {} for node in nodes}
    bodies, stale = {}, set(nodes)
    while stale:
        stale.remove(node := next(node for node in nodes if node in stale))
        written = dict(entering[node])
        bodies[node] = [each for instruction in node.body for each in (instruction, *_follow(instruction, written))]
        for successor in node.successors:
            known = entering[successor]
            if news := {register: line for register, line in written.items() if line > known.get(register, -1)}:
                known.update(news)
                stale.add(successor)
    for node, body in bodies.items():
        node.body = body


def _follow(instruction: Instruction, written: _Written) -> Iterator[Instruction]:
    """Update the written registers for one instruction, and yield the check that it needs."""
    reads, writes = instruction.registers()
    line = max((written.get(register, -1) for register in reads), default=-1)
    if instruction.key == "wgmma.fence":
        written.clear()
    elif instruction.key == "wgmma.mma_async":
        if line > 0:
            yield Instruction("wgmma.unfenced", (Constant(line),), line=instruction.line)
        written.update(dict.fromkeys(writes, 0))
    elif line >= 0 or instruction.name == "ldmatrix":
        written.update(dict.fromkeys(writes, line if instruction.name == "mov" else instruction.line))
    else:
        for register in writes:
            written.pop(register, None)
