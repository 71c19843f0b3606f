"""How often each machine instruction runs, from the simulator's counts of the PTX that it came from.

ptxas unrolls loops, keeps several versions of one, and moves instructions about. So each loop of the machine code is
matched with a loop of the PTX, and its most unrolled version is taken to make all of that loop's turns.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from statistics import median_high

import numpy as np

from autograder.devices.simulator.flow import Node, ranked_blocks
from autograder.devices.simulator.operands import Instruction, Register
from autograder.devices.simulator.program import link
from autograder.devices.simulator.values import Value
from autograder.plan import Kernel
from autograder.time_model.machine_code import MachineCode, Operation

# Instructions of PTX that become one machine instruction each, so that their copies tell how far a loop is unrolled.
_ONE_FOR_ONE = {
    "ld": ("LDG", "LDS", "LD"), "st": ("STG", "STS", "ST"), "cp": ("LDGSTS",), "ldmatrix": ("LDSM",), "bar": ("BAR",),
    "atom": ("ATOMG", "REDG"), "red": ("REDG",), "fma": ("FFMA", "DFMA"), "dp4a": ("IDP",), "shfl": ("SHFL",),
}  # fmt: skip
_WANDERERS = ("LDC", "ULDC", "MOV", "UMOV", "CS2R", "S2R", "S2UR", "BSSY", "BSYNC", "NOP")  # their lines tell little
_KERNEL = -1  # stands for the whole kernel among loops, which go by their last ranks


@dataclass(eq=False)
class Stretch:
    """A basic block of machine code."""

    operations: list[Operation]
    runs: Value  # (rows, warps)


@dataclass(eq=False)
class Loop:
    """A loop of machine code, or the whole kernel."""

    turns: Value  # (rows, warps)
    entries: Value
    body: list["Stretch | Loop"] = field(default_factory=list)

    @cached_property
    def size(self) -> int:
        """Its instructions."""
        return sum(len(each.operations) for each in self.stretches())

    def stretches(self) -> Iterator[Stretch]:
        for part in self.body:
            yield from part.stretches() if isinstance(part, Loop) else (part,)


class Ptx:
    """The loops of a kernel's PTX, and where each of its lines lies among them."""

    def __init__(self, kernel: Kernel) -> None:
        linked = link(kernel.ptx, kernel.entry, kernel.part)
        nodes = ranked_blocks(linked.instructions, linked.labels)
        self.headers = _headers(nodes) | {_KERNEL: 0}
        self.instructions: dict[int, Instruction] = {}
        self.ranks: dict[int, set[int]] = {}  # several, where a function is called from several places
        self.loops: dict[int, int] = {}  # the innermost around each line
        for rank, node in enumerate(nodes):
            loop = min((last for last, first in self.headers.items() if first <= rank <= last), default=_KERNEL)
            for each in (*node.body, *filter(None, [node.ending])):
                line = each.ptx_line
                # Inline assembly may put several instructions on a line, and the heaviest speaks for it.
                if line and (line not in self.instructions or _is_heavy(each) > _is_heavy(self.instructions[line])):
                    self.instructions[line], self.loops[line], self.ranks[line] = each, loop, set()
                if line and each.opcode == self.instructions[line].opcode:
                    self.ranks[line].add(rank)

    def writes_global(self, line: int) -> bool:
        """Return whether a line's access to global memory changes it. A copy names its destination first."""
        instruction = self.instructions[line]
        spaces = [word for word in instruction.opcode.split(".") if word.startswith(("global", "shared"))]
        return instruction.writes_memory and (instruction.name != "cp" or spaces[0] == "global")

    def runs(self, line: int, visits: Value) -> Value:
        return np.asarray(visits[sorted(self.ranks[line])].sum(axis=0))


@lru_cache(maxsize=16)
def ptx_of(kernel: Kernel) -> Ptx:
    return Ptx(kernel)


def match(code: MachineCode, ptx: Ptx, visits: Value) -> Loop:
    """Return the machine code that runs, in its loops."""
    return _Matcher(code, ptx, visits).kernel


def _is_heavy(instruction: Instruction) -> bool:
    return instruction.spec.pipe in ("memory", "tensor", "tma")


def _headers(nodes: Sequence[Node]) -> dict[int, int]:
    """Return the first rank of each loop, by its last."""
    ranks = {node: rank for rank, node in enumerate(nodes)}
    return {rank: ranks[node.successors[0]] for node, rank in ranks.items() if node.loop_line is not None}


@lru_cache(maxsize=16)
def _basic_blocks(code: MachineCode) -> tuple[list[list[Operation]], dict[int, int], dict[int, list[int]]]:
    """Return the basic blocks by rank, the first rank of each loop, and the lines from which each loop turns again."""
    pieces: list[list[Operation]] = [[]]
    for operation in code.operations:
        if operation.labels and pieces[-1]:
            pieces.append([])
        pieces[-1].append(operation)
        if operation.name in ("BRA", "BRX", "EXIT", "RET", "BPT"):
            pieces.append([])
    places = {label: number for number, piece in enumerate(pieces) for each in piece[:1] for label in each.labels}
    # The simulator's flow analysis sees each piece as two instructions, whose lines are the piece's number.
    outline = [step for number, piece in enumerate(pieces) for step in _outline(number, piece, places)]
    nodes = ranked_blocks([*outline, Instruction("exit")], {number: 2 * number for number in range(len(pieces))})
    numbers = [[each.line for each in node.body if each.name == "mov"] for node in nodes]
    blocks = [_with_calls([op for n in found for op in pieces[n]], pieces, places) for found in numbers]
    headers = _headers(nodes)
    turning = {
        last: [
            block[-1].ptx_line
            for node, block in zip(nodes, blocks, strict=True)
            if block and nodes[last] in node.successors
        ]
        for last in headers
    }
    return blocks, headers, turning


def _outline(number: int, piece: list[Operation], places: dict[str, int]) -> tuple[Instruction, Instruction]:
    ending, last = Instruction("nop"), piece[-1] if piece else None
    if last and last.name in ("BRA", "BRX", "EXIT", "RET", "BPT") and ".DIV" not in last.opcode:
        is_conditional = last.is_guarded or (last.name == "BRA" and "," in last.text)
        guard = Register(0, 1) if is_conditional else None
        labels = (
            last.text.partition("BRANCH_TARGETS")[2].strip(' "*)').split(",") if last.name == "BRX" else [last.target]
        )
        targets = tuple(places[label] for label in labels if label in places and last.name != "RET")
        ending = Instruction("bra" if targets else "exit", guard=guard, targets=targets)
    return Instruction("mov", line=number), ending


def _with_calls(block: list[Operation], pieces: list[list[Operation]], places: dict[str, int]) -> list[Operation]:
    """Put the code of each subroutine, such as a division's, after its call. Those for rare operands never run."""
    whole = []
    for operation in block:
        whole.append(operation)
        if operation.name == "CALL" and "slowpath" in operation.target:
            return []
        if operation.name == "CALL" and operation.target.startswith("$"):
            for piece in pieces[places.get(operation.target, len(pieces)) :]:
                whole += piece
                if piece and piece[-1].name == "RET":
                    break
    return whole


class _Matcher:
    def __init__(self, code: MachineCode, ptx: Ptx, visits: Value) -> None:
        self._blocks, self._headers, self._turning = _basic_blocks(code)
        self._ptx, self._visits = ptx, visits
        self._chances: dict[tuple[int, int], tuple[float, Value]] = {}
        self.kernel = Loop(once := visits[0], once)
        self._fill(self.kernel, range(len(self._blocks)), _KERNEL, set())

    def _fill(self, loop: Loop, ranks: range, original: int, elsewhere: set[int]) -> None:
        """Give a loop its body. `elsewhere` has the loops of PTX that other loops of the machine code stand for."""
        inner, chosen = self._inner_loops(ranks, original), dict[int, int]()
        for last, (matched, unrolled) in inner.items():
            if matched not in chosen or self._merit(last, matched, unrolled) > self._merit(
                chosen[matched], *inner[chosen[matched]]
            ):
                chosen[matched] = last
        starts, elsewhere, rank = {self._headers[last]: last for last in inner}, elsewhere | set(chosen), ranks.start
        while rank < ranks.stop:
            if (last := starts.get(rank, rank)) in inner:
                matched, unrolled = inner[last]
                turns, again = self._visits[self._ptx.headers[matched]], self._visits[matched]
                if chosen[matched] == last and turns.any():
                    loop.body.append(part := Loop(turns / unrolled, np.minimum(turns - again, turns / unrolled)))
                    self._fill(part, range(rank, last), matched, elsewhere - {matched})
            else:
                loop.body += self._stretch(self._blocks[rank], loop, original, elsewhere)
            rank = last + 1

    def _inner_loops(self, ranks: range, original: int) -> dict[int, tuple[int, int]]:
        """Return the outermost loops among these ranks that PTX has too: its loop, and how often that is unrolled."""
        found, end = {}, ranks.stop
        for last in sorted((last for last in self._headers if last in ranks), reverse=True):
            matched = max((self._ptx.loops.get(line, _KERNEL) for line in self._turning[last]), default=_KERNEL)
            if last < end and matched not in (original, _KERNEL):
                found[last], end = (matched, self._unrolled(last, matched)), self._headers[last]
        return dict(reversed(found.items()))

    def _operations(self, last: int) -> Iterator[Operation]:
        return (operation for block in self._blocks[self._headers[last] : last] for operation in block)

    def _unrolled(self, last: int, matched: int) -> int:
        ptx, copies = self._ptx, defaultdict[str, Counter[int]](Counter)
        for operation in self._operations(last):
            line = operation.ptx_line
            if ptx.loops.get(line) == matched and operation.name in _ONE_FOR_ONE.get(ptx.instructions[line].name, ()):
                copies[operation.name][line] += 1
        return max((median_high(counts.values()) for counts in copies.values()), default=1)

    def _merit(self, last: int, matched: int, unrolled: int) -> tuple[float, float]:
        """Rank the versions of a loop: the most unrolled that has enough turns, and then the one whose code runs."""
        turns = self._visits[self._ptx.headers[matched]].sum()
        is_reached = unrolled * (turns - self._visits[matched].sum()) <= turns
        lines = {operation.ptx_line for operation in self._operations(last)} & self._ptx.loops.keys()
        return unrolled if is_reached else -unrolled, sum(self._chance(line, matched)[0] for line in sorted(lines))

    def _stretch(self, block: list[Operation], loop: Loop, original: int, elsewhere: set[int]) -> list[Stretch]:
        loops = self._ptx.loops
        # What is left of a loop that runs elsewhere is its remainder, or was hoisted from it.
        operations = [each for each in block if loops.get(each.ptx_line) not in elsewhere]
        known = [each for each in operations if each.ptx_line in loops]
        telling = [each for each in known if each.name not in _WANDERERS and (not each.is_guarded or each is block[-1])]
        chances = sorted((self._chance(each.ptx_line, original) for each in telling or known), key=lambda pair: pair[0])
        if not chances:
            return []
        runs = loop.turns * chances[len(chances) // 2][1]
        return [Stretch(operations, runs)] if runs.any() else []

    def _chance(self, line: int, around: int) -> tuple[float, Value]:
        """Return the share of a loop's turns in which a line runs: for the mean warp, and for each."""
        key = min(self._ptx.ranks[line]), around
        if key not in self._chances:
            own, outer = (self._visits[self._ptx.headers[loop]] for loop in (self._ptx.loops[line], around))
            chance = _share(self._ptx.runs(line, self._visits), own) * _share(own, outer)
            self._chances[key] = float(chance.mean()), chance
        return self._chances[key]


def _share(part: Value, whole: Value) -> Value:
    return np.asarray(np.minimum(part / np.maximum(whole, 1e-9), 1))
