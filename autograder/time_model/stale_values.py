"""Notice when a trace's way through a kernel depends on what a kernel has stored in global memory.

A trace leaves those stores out, so it loads stale values. They are followed through registers and on-chip memory.
Polls and atomics pass for fresh, since waits and tickets are modelled. So do comparisons of floats, as in a merge of
partial maxima: they choose among data, and seldom decide how much work there is.
"""

from collections.abc import Sequence

import numpy as np

from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.operands import Instruction
from autograder.devices.simulator.program import BasicBlock
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.values import Value

_FLOAT_TESTS = ("setp", "set", "testp")


class StaleValues(Observer):
    def __init__(self, blocks: Sequence[BasicBlock], stored: set[str]) -> None:
        """`stored` names the arrays in global memory that kernels have written, and it adds this launch's."""
        self._blocks, self._stored = blocks, stored
        self._registers = set[int]()  # that have held a stale value
        self._on_chip: dict[str, Value] = {}  # for shared and local memory, which bytes of a block or a lane hold one
        self._touches, self._loads, self._stores = list[Access](), list[Access](), list[Access]()  # of one instruction
        self._ran, self._made = set[int](), set[int]()  # the ranks of basic blocks, and the PTX lines of accesses

    def on_touch(self, access: Access, spoils: bool) -> None:
        self._touches.append(access)

    def on_load(self, access: Access, values: list[Value]) -> None:
        self._loads.append(access)

    def after_store(self, access: Access, values: Sequence[Value]) -> None:
        self._stores.append(access)

    def on_basic_block(self, block: BasicBlock) -> None:
        self._ran.add(block.rank)

    def on_instruction(self, instruction: Instruction) -> None:
        if self._touches:
            self._made.add(instruction.ptx_line)
            if instruction.opcode.startswith("touch.writes"):
                self._stored.update(each.region.name for each in self._touches if each.region.space == "global")
        reads, writes = instruction.registers()
        is_stale = not self._registers.isdisjoint(reads) or any(self._is_stale(x, instruction) for x in self._loads)
        if is_stale and not (instruction.name in _FLOAT_TESTS and "f" in instruction.opcode.rpartition(".")[2]):
            self._registers.update(writes)
        for store in self._stores:
            space = store.region.space
            if space != "global" and (is_stale or space in self._on_chip):
                self._on_chip.setdefault(space, np.zeros(len(store.storage.data), bool))[_bytes_of(store)] = is_stale
        self._touches, self._loads, self._stores = [], [], []

    def hide_work(self) -> bool:
        """Return whether a stale value ended a loop, or kept every lane from a loop or an access to global memory."""
        loops = [range(x.successors[0], x.rank + 1) for x in self._blocks if x.loop_line is not None and not x.polls]
        for block in (self._blocks[rank] for rank in self._ran):
            if any(self._is_missed(x) and x.guard and x.guard.index in self._registers for x in block.body):
                return True
            if block.ending and not self._registers.isdisjoint(block.ending.registers()[0]):
                leaves = any(block.rank in loop and rank not in loop for loop in loops for rank in block.successors)
                if leaves or self._leads_to_missed_work(block):
                    return True
        return False

    def _is_stale(self, load: Access, instruction: Instruction) -> bool:
        if load.region.space == "global":
            return load.region.name in self._stored and not instruction.polls
        return load.region.space in self._on_chip and bool(self._on_chip[load.region.space][_bytes_of(load)].any())

    def _is_missed(self, instruction: Instruction) -> bool:
        """Return whether this is an access to global memory that no lane made."""
        is_on_chip = ".shared" in instruction.opcode or ".local" in instruction.opcode
        return instruction.name == "touch" and not is_on_chip and instruction.ptx_line not in self._made

    def _leads_to_missed_work(self, branch: BasicBlock) -> bool:
        waiting, seen = set(branch.successors), set(self._ran)
        while waiting := waiting - seen:
            block = self._blocks[waiting.pop()]
            if block.loop_line is not None or any(map(self._is_missed, block.body)):
                return True
            seen.add(block.rank)
            waiting.update(block.successors)
        return False


def _bytes_of(access: Access) -> Value:
    starts = np.unique(access.lanes.select(access.offset)[0]) + access.region.start
    return np.add.outer(starts, np.arange(access.width))
