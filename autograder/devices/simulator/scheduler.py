"""Runs one batch of blocks to its end, splitting the lanes at branches and joining them again.

Lanes that went the same way form a path with registers of its own, so arithmetic needs no masks, and a loop
counter stays a scalar however few lanes are in the loop. Paths are blended when they meet at a basic block.
"""

from functools import reduce
from typing import cast

import numpy as np

from autograder.devices.simulator.lanes import Lanes
from autograder.devices.simulator.machine import Cost, Machine
from autograder.devices.simulator.paths import Path, Paths
from autograder.devices.simulator.program import BasicBlock, Program
from autograder.devices.simulator.uninitialised import start_undefined
from autograder.devices.simulator.values import Value
from autograder.devices.simulator.waiting import OutOfWorkError

_SPLIT: Cost = (10_000, 1)
_PATIENCE = 64  # turns of a waiting loop with the same lanes, after which other threads get to run
_DEAD = cast(Value, None)  # what a register holds once nothing will read it


class Scheduler:
    def __init__(self, program: Program, machine: Machine, budget: float, holds_back: bool = False) -> None:
        """With `holds_back`, the first cluster to reach a global store stays there until the others need it.

        In lockstep every flag is set before anyone looks, so a missing wait would never show.
        """
        self._holds_back = holds_back and machine.batch.rows > machine.batch.cluster_size
        self._blocks = program.blocks
        self._machine = machine
        self._budget = budget
        self._paths = Paths(program.blocks, machine)  # all but the one that is running
        self._warps = [0] * len(program.blocks)  # that ran each basic block
        self._last_turn: dict[int, float] = {}  # the work done when each loop last turned
        self._last_state: dict[int, tuple[Lanes, list[Value], int]] = {}  # of each polling loop, with its turns
        self._waiting = 0  # the lanes that last polled in vain
        machine.registers = program.first_registers(machine.batch)
        start_undefined(machine.registers, program.doubtful_registers, machine.undefined)

    def run(self) -> None:
        machine = self._machine
        try:
            rank: int | None = 0
            while rank is not None:
                if self._holds_back and self._blocks[rank].publishes:
                    self._holds_back, rank = False, self._paths.hold_back(rank)
                self._execute(self._blocks[rank])
                rank = self._advance(self._blocks[rank])
        finally:
            for block, warps in zip(self._blocks, self._warps, strict=True):
                for line, instructions in block.instructions.items() if warps else ():
                    machine.counts[line].instructions += instructions * warps
        machine.queue.drain()
        for listener in machine.observers.on_end:
            listener()

    def _execute(self, block: BasicBlock) -> None:
        machine = self._machine
        registers, listeners = machine.registers, machine.observers.on_instruction
        work: float = block.cost
        for step, measured, per_element, dying, instruction in block.operations:
            machine.instruction = instruction
            step(machine)
            if per_element:
                work += per_element * registers[measured].size
            if listeners:
                for listener in listeners:
                    listener(instruction)
            for index in dying:
                registers[index] = _DEAD
        machine.work += work
        self._warps[block.rank] += machine.lanes.warps
        if block.loop_line is not None:
            self._last_turn[block.rank] = machine.work
            if machine.work > self._budget:
                # Of the loops that still turn, the outermost has the highest rank; those inside it do end.
                culprit = max(loop for loop, when in self._last_turn.items() if when > 0.75 * machine.work)
                raise OutOfWorkError(self._blocks[culprit].loop_line or 0)
        for listener in machine.observers.on_basic_block:
            listener(block)

    def _advance(self, block: BasicBlock) -> int | None:
        """Send the lanes on from a basic block, and return the rank to run next, with the machine set up for it."""
        machine, ways = self._machine, self._ways(block)
        spins_at = block.rank if block.polls and self._is_spinning(block) else None
        if spins_at is not None and block.waits:
            machine.counts[block.loop_line or 0].waits_in_turn += machine.lanes.size < self._waiting
            self._waiting = machine.lanes.size
        if len(ways) == 1 and not self._paths and spins_at is None:
            wait = self._blocks[ways[0][0]].wait
            if wait is None or wait.is_block_barrier:
                return ways[0][0]
        for number, (rank, lanes) in enumerate(ways):
            if wait := self._blocks[rank].wait:
                machine.lanes = lanes
                wait.enter(machine)
                for listener in machine.observers.on_wait:
                    listener(lanes, wait.line)
            self._paths.add(rank, Path(lanes, machine.registers.copy() if number else machine.registers, spins_at))
        if not ways:
            for listener in machine.observers.on_exit:
                listener(machine.lanes)
            if not self._paths:
                return None
            machine.alive = Lanes(machine.batch, machine.alive.on & ~machine.lanes.on)
            machine.progress += 1  # threads that have exited hold up no barrier
        return self._paths.take(block.rank)

    def _is_spinning(self, latch: BasicBlock) -> bool:
        """Return whether a loop seems to wait for other threads: a turn changed nothing, or it has long polled."""
        machine = self._machine
        state = [machine.registers[index] for index in latch.live]
        lanes, before, turns = self._last_state.get(latch.rank, (machine.lanes, state, -1))
        is_same = lanes is machine.lanes or (lanes.size == machine.lanes.size and (lanes.on == machine.lanes.on).all())
        turns = turns + 1 if is_same else 0
        self._last_state[latch.rank] = (machine.lanes, state, turns)
        if not turns or (latch.waits and turns >= _PATIENCE):
            return bool(turns)
        return all(new is old or new.tobytes() == old.tobytes() for new, old in zip(state, before, strict=True))

    def _ways(self, block: BasicBlock) -> list[tuple[int, Lanes]]:
        """Return the basic blocks that the active lanes go to next, each with its lanes."""
        machine = self._machine
        lanes = machine.lanes
        if block.selector is None:
            return [(rank, lanes) for rank in block.successors]
        selector = block.selector(machine.registers)
        if block.is_switch:
            ranks = np.array(block.successors).take(selector, mode="clip")
            ways = [(int(rank), part) for rank in np.unique(ranks) if (part := lanes.where(ranks == rank))]
        elif not selector.ndim:
            return [(block.successors[0 if selector else 1], lanes)]
        else:
            taken = lanes.where(selector)
            rest = None if taken is lanes else lanes.where(~selector) if taken else lanes
            ways = [(rank, part) for rank, part in zip(block.successors, (taken, rest), strict=True) if part]
        machine.charge(_SPLIT, len(ways) * max(selector.size, lanes.on.size))
        if len(ways) > 1:
            machine.work += 5 * _SPLIT[0]
            ways_in_warp = reduce(np.add, ((part.ballots != 0).astype(np.int32) for _, part in ways))
            machine.counts[block.line].divergent_branches += machine.batch.total(ways_in_warp > 1)
        return ways
