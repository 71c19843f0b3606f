"""A kernel, decoded once into basic blocks of closures."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from autograder.devices.simulator.flow import Node, analyse, ranked_blocks
from autograder.devices.simulator.instructions import decode
from autograder.devices.simulator.instructions.decoder import Reader, reader
from autograder.devices.simulator.instructions.wgmma_fence import add_fence_checks
from autograder.devices.simulator.lanes import Batch
from autograder.devices.simulator.layout import RANK_SHIFT, ROW_ALIGNMENT, WINDOWS, Layout, Region
from autograder.devices.simulator.linker import Linker
from autograder.devices.simulator.machine import Step
from autograder.devices.simulator.operands import Instruction
from autograder.devices.simulator.overflows import guard_divided_products
from autograder.devices.simulator.parser import Module, parse
from autograder.devices.simulator.polls import Polls, find_polls, may_be_global
from autograder.devices.simulator.slicing import Criterion, slice_blocks
from autograder.devices.simulator.uninitialised import doubtful_registers
from autograder.devices.simulator.values import DTYPES, POISON, Value, integer, scalar
from autograder.devices.simulator.waiting import Wait
from autograder.devices.simulator.wgmma_registers import add_register_checks
from autograder.plan import Part

_BLOCK_COST = 1_500
_DEBUG_BUILD = re.compile(r"^\.target .*\bdebug\b", re.MULTILINE)

# An instruction's step; the register whose size measures its work, and the work for each element; the registers that
# die with it; the instruction. Dropping dead registers keeps the arrays in the processor's cache, and memory bounded.
Operation = tuple[Step, int, float, tuple[int, ...], Instruction]


@dataclass(frozen=True)
class BasicBlock:
    rank: int
    operations: tuple[Operation, ...]
    successors: tuple[int, ...]  # ranks; none when threads exit
    selector: Reader | None  # the predicate of a branch, or the index of a switch
    is_switch: bool
    line: int  # of the branch
    wait: Wait | None  # set when it starts with an instruction that blocks
    converges: bool  # it starts with an instruction that needs a whole warp
    is_warp_barrier: bool
    warp_barriers: frozenset[int]  # the ranks of those from here on
    loop_line: int | None  # set when it closes a turn of a loop
    polls: bool  # its loop has a volatile load or an atomic
    waits: bool  # and ends on what that finds
    publishes: bool  # it may store to global memory
    live: tuple[int, ...]
    instructions: Counter[int]  # by line
    cost: int
    body: tuple[Instruction, ...]
    ending: Instruction | None  # the branch


@dataclass(frozen=True)
class Program:
    blocks: tuple[BasicBlock, ...]  # by rank
    registers: tuple[Value, ...]  # at the start
    special: dict[str, int]  # registers, by name
    shared_symbols: dict[tuple[int, int], int]  # registers, by array and offset
    layout: Layout
    parameters: tuple[Region, ...]
    initial: dict[Region, bytes]
    narrowest_shared_store: int
    narrowest_async_piece: int  # of the extents in shared memory; 0 if it has none
    has_thread_copies: bool  # cp.async
    has_tensor_memory: bool
    most_live_registers: int
    polls: Polls
    doubtful_registers: dict[int, int]  # that may have no first value, each with a line
    linked: Linker

    @property
    def blocks_interact(self) -> bool:
        """Whether a block may act on what another block of the same launch has done."""
        return bool(self.polls.used)

    def first_registers(self, batch: Batch) -> list[Value]:
        registers, arrays = list(self.registers), self.layout.shared_arrays(0)
        for name, index in self.special.items():
            registers[index] = batch.special_register(name)
        for (number, offset), index in self.shared_symbols.items():
            address = scalar(np.uint64(arrays[number].address - WINDOWS["shared"] + offset))
            registers[index] = address + (batch.rank.astype(np.uint64) << RANK_SHIFT)
        return registers


@lru_cache(maxsize=32)
def _module(ptx: str, part: Part) -> Module:
    return parse(ptx, part)


@lru_cache(maxsize=32)
def link(ptx: str, entry: str, part: Part) -> Linker:
    return Linker(_module(ptx, part), entry)


@lru_cache(maxsize=128)
def load_program(ptx: str, entry: str, part: Part, arch: int, criterion: Criterion | None = None) -> Program:
    """Decode a kernel for a card of this architecture: all of it or, with a criterion, that slice."""
    linked = link(ptx, entry, part)
    nodes = ranked_blocks(linked.instructions, linked.labels)
    instructions = [each for node in nodes for each in (*node.body, node.ending) if each]
    polls = find_polls(instructions, has_waiting_loop=any(node.waits for node in nodes))
    if criterion:
        slice_blocks(nodes, criterion, is_triton=part == "python")
        if criterion == "stores":
            guard_divided_products(nodes)
    else:
        analyse(nodes)
        if not _DEBUG_BUILD.search(ptx):  # which copies a wgmma's sums to memory at once, and ptxas makes it wait
            add_register_checks(nodes)
        if part == "cuda":  # Triton's compiler places its own
            add_fence_checks(nodes)
    given = {register.index for register in (*linked.special.values(), *linked.shared_symbols.values())}
    doubtful = doubtful_registers(nodes, linked.register_kinds, given) if part == "cuda" and not criterion else {}
    builder = _Builder({node: rank for rank, node in enumerate(nodes)}, arch)
    blocks = tuple(builder.block(node) for node in nodes)
    undefined = {kind: integer(POISON, DTYPES[kind]) for kind in DTYPES if kind != "pred"}
    return Program(
        blocks,
        tuple(undefined.get(kind, DTYPES["pred"].type(False)) for kind in linked.register_kinds),
        {name: register.index for name, register in linked.special.items()},
        {key: register.index for key, register in linked.shared_symbols.items()},
        linked.layout,
        tuple(linked.parameters),
        linked.initial,
        builder.narrowest_shared_store,
        min(builder.async_widths, default=0),
        any(each.key in ("cp.async.ca", "cp.async.cg") for each in linked.instructions),
        any(each.key == "tcgen05.alloc" for node in nodes for each in node.body),
        builder.most_live_registers,
        polls,
        doubtful,
        linked,
    )


class _Builder:
    def __init__(self, ranks: dict[Node, int], arch: int) -> None:
        self._ranks, self._arch = ranks, arch
        self.async_widths = set[int]()
        self.narrowest_shared_store = ROW_ALIGNMENT
        self.most_live_registers = 1

    def block(self, node: Node) -> BasicBlock:
        ending = node.ending
        live = set().union(*(successor.live for successor in node.successors))
        live.update(ending.registers()[0] if ending else ())
        operations: list[Operation] = []
        cost, wait = _BLOCK_COST, None
        for instruction in reversed(node.body):
            reads, writes = instruction.registers()
            decoded = decode(instruction, self._arch, result_is_used=not live.isdisjoint(writes))
            dying = tuple(set(reads + writes) - live)
            measured, per_element = (writes[0], decoded.cost[1] * len(writes)) if writes else (0, 0)
            operations.append((decoded.step, measured, per_element, dying, instruction))
            wait = decoded.wait
            live.difference_update(writes)
            live.update(reads)
            cost += decoded.cost[0]
            self.narrowest_shared_store = min(self.narrowest_shared_store, decoded.shared_store_width)
            self.async_widths.update(decoded.async_widths)
            self.most_live_registers = max(self.most_live_registers, len(live))

        selector = None
        if ending and ending.guard:
            selector = reader(ending.guard, "pred")
        elif ending and ending.name == "brx":
            selector = reader(ending.operands[0], "u32")
        return BasicBlock(
            rank=self._ranks[node],
            operations=tuple(reversed(operations)),
            successors=tuple(self._ranks[successor] for successor in node.successors),
            selector=selector,
            is_switch=bool(ending and ending.name == "brx"),
            line=ending.line if ending else 0,
            wait=wait,
            converges=bool(node.body) and node.body[0].needs_whole_warp,
            is_warp_barrier=node.is_warp_barrier,
            warp_barriers=frozenset(self._ranks[barrier] for barrier in node.warp_barriers),
            loop_line=node.loop_line,
            polls=node.polls,
            waits=node.waits,
            publishes=any(may_be_global(each) and (each.name == "st" or ".exch" in each.opcode) for each in node.body),
            live=tuple(node.live),
            instructions=Counter(instruction.line for instruction in [*node.body, *([ending] if ending else [])]),
            cost=cost,
            body=tuple(node.body),
            ending=ending,
        )
