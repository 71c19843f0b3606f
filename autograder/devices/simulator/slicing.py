"""Program slices: the few instructions of a kernel that decide where it stores, where it loads, or how it branches.

A slice leaves out the arithmetic on data, and with it most loops, so it can run on a grid that is far too large to
simulate. Dependences through memory are followed without regard to order, which may keep too much but never too little.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from autograder.devices.simulator.definitions import Definitions
from autograder.devices.simulator.flow import (
    Node,
    Place,
    analyse,
    derived_from,
    in_loops,
    leave_spin_loops,
    post_dominators,
)
from autograder.devices.simulator.isa import Trait
from autograder.devices.simulator.operands import Address, Constant, Group, Instruction, Operand
from autograder.devices.simulator.partitions import handed_over
from autograder.devices.simulator.values import DTYPES
from autograder.plan import TENSOR_MAP_BYTES

Criterion = Literal["stores", "loads", "branches", "accesses"]

_SPACES = ("global", "shared", "local", "const", "param")
_ATOMICS = ("atom", "red")
_REMOTE = ("st.async", "red.async")
# These neither load nor store global memory, whatever their addresses may look like.
_NEVER_GLOBAL = ("prefetch", "prefetchu", "cp.async.bulk.prefetch", "fence", "ldmatrix", "stmatrix", *_REMOTE)
_MAPS = "tensor maps"  # stands beside the state spaces, for what `tensormap` instructions write
_TENSOR_MEMORY = "tensor memory"
_SUMS = ("wgmma.mma_async", "tcgen05.ld")  # these give registers the sums of large products
_WARP_SUMS = ("mma", "wmma.mma")


def slice_blocks(nodes: list[Node], criterion: Criterion, is_triton: bool) -> None:
    """Cut ranked basic blocks down to their slice, in place. Each global access of that kind becomes a `touch`.

    The slice of "accesses" has every branch, and a `touch` for the accesses to all kinds of memory.
    """
    keeps_branches = criterion in ("branches", "accesses")
    for node in nodes if criterion == "accesses" else ():
        node.body = [each for instruction in node.body for each in (*_destination(instruction), instruction)]
    touches = {
        (node, index): touch
        for node in nodes
        for index, instruction in enumerate(node.body)
        if criterion != "branches"
        and (touch := _any_touch(instruction) if criterion == "accesses" else _touch(instruction, criterion))
    }
    if criterion == "accesses":
        leave_spin_loops(nodes)
    joins = post_dominators(nodes)
    kept = _Closure(nodes, joins, handed_over(nodes) if is_triton else {}, trusts_waits=keeps_branches)
    for place, touch in touches.items():
        kept.keep_inputs(place, touch)
    assumed = _ifs_on_sums(nodes, joins, _SUMS) if keeps_branches else {}
    if criterion == "branches":  # such as the special cases of a last logarithm
        last = _ifs_on_sums(nodes, joins, _WARP_SUMS)
        assumed |= {node: last[node] for node in last.keys() - in_loops(nodes) if _only_computes(last[node])}
    if keeps_branches:
        kept.keep((node, -1) for node in nodes if node.ending and node not in assumed)
    if criterion == "branches":
        kept.keep(place for place, each in _instructions(nodes) if _is_barrier(each))
    for node in nodes:
        body = []
        for index, instruction in enumerate(node.body):
            is_kept = (node, index) in kept.places
            if touch := touches.get((node, index)):
                body.append(replace(touch, opcode=f"{touch.opcode}.performed") if is_kept else touch)
            if is_kept and _is_phase_wait(instruction) and not kept.needs_shared:
                instruction = replace(instruction, opcode="mov.pred", operands=(instruction.operands[0], Constant(1)))
            body += [instruction] * is_kept
        node.body = body
        if len(node.successors) > 1 and (node, -1) not in kept.places:
            node.ending, node.successors = None, [join] if (join := assumed.get(node) or joins[node]) else []
    analyse(nodes)


def _ifs_on_sums(nodes: list[Node], joins: dict[Node, Node | None], keys: Sequence[str]) -> dict[Node, Node]:
    """Return the body of each plain `if` whose condition comes from a product's sums, as in a lazy softmax's rescaling.

    A forecast takes such a body to run every time, since finding out would cost as much as the kernel itself.
    """
    instructions = [each for _, each in _instructions(nodes)]
    sums = (register for each in instructions if each.key in keys for register in each.registers()[1])
    derived = derived_from(sums, instructions)
    return {
        node: body
        for node in nodes
        if node.ending and node.ending.guard and node.ending.guard.index in derived and joins[node] in node.successors
        for body in node.successors
        if body.successors == [joins[node]] and body.loop_line is None
    }


def _only_computes(node: Node) -> bool:
    return not any(each.addresses for each in node.body)


def _is_barrier(instruction: Instruction) -> bool:
    return instruction.name in ("bar", "barrier")


def _is_phase_wait(instruction: Instruction) -> bool:
    return instruction.name == "mbarrier" and instruction.has(Trait.BLOCKS)


def _is_bulk_copy(instruction: Instruction) -> bool:
    return instruction.spec.pipe == "tma" and instruction.writes_memory


def _instructions(nodes: list[Node]) -> Iterator[tuple[Place, Instruction]]:
    for node in nodes:
        yield from (((node, index), instruction) for index, instruction in enumerate(node.body))
        if node.ending:
            yield (node, -1), node.ending


def _space(instruction: Instruction) -> str:
    """Return the state space of an instruction's first address, or "" if it has none."""
    if not instruction.addresses:
        return ""
    if instruction.has(Trait.TENSOR_MEMORY):
        return _TENSOR_MEMORY
    if instruction.spec.roles.strip("w") == "B" or instruction.key == "tcgen05.alloc":
        return "shared"
    named = (modifier.partition("::")[0] for modifier in instruction.opcode.split("."))
    return next((space for space in named if space in _SPACES), "generic")


def _touch(instruction: Instruction, criterion: Criterion) -> Instruction | None:
    """Return what stands for a global access in a slice. One that the simulator lacks stands for itself."""
    name, operands, space = instruction.name, instruction.operands, _space(instruction)
    verb = "writes" if criterion == "stores" else "reads"
    if name == "unsupported" or not instruction.key:
        return instruction
    if instruction.opcode.startswith(("cp.async.ca.", "cp.async.cg.")):
        _, source, size, *rest = operands[: -1 if "L2::cache_hint" in instruction.opcode else None]
        copy = replace(instruction, opcode="touch.reads", operands=(source, size, *rest))
        return copy if verb == "reads" else None
    if _is_bulk_copy(instruction):
        return _bulk_touch(instruction, verb)
    if name == "tensormap" and space != "shared":
        whole_map = replace(instruction, opcode="touch.writes.bulk", operands=(operands[0], Constant(TENSOR_MAP_BYTES)))
        return whole_map if verb == "writes" else None
    if (
        (space != "generic" and "global" not in instruction.opcode.split("."))
        or not space
        or name in _NEVER_GLOBAL
        or instruction.key in _NEVER_GLOBAL
    ):
        return None
    if name not in ("ld", "ldu", "st", "wmma", *_ATOMICS):
        return replace(instruction, opcode="touch.unknown", operands=())
    if instruction.writes_memory != (verb == "writes"):
        return None
    address = next(operand for operand in operands if isinstance(operand, Address))
    if name == "wmma":
        return _tile_touch(instruction, verb)
    kind = next((modifier for modifier in instruction.opcode.split(".") if modifier in DTYPES), None)
    if kind is None:
        return instruction
    width = DTYPES[kind].itemsize * max(map(_length, operands))
    return replace(instruction, opcode=f"touch.{verb}", operands=(address, Constant(width)))


def _destination(copy: Instruction) -> list[Instruction]:
    """Return a touch for where a cp.async writes, which goes by the negative of its line of PTX."""
    if not copy.opcode.startswith(("cp.async.ca.", "cp.async.cg.")):
        return []
    operands = copy.operands[0], copy.operands[2]
    return [replace(copy, opcode="touch.reads.shared.lenient", operands=operands, ptx_line=-copy.ptx_line)]


def _any_touch(instruction: Instruction) -> Instruction | None:
    """Return what stands for an access to any memory. It is `lenient`: a bad address is no fault, and goes unnoted."""
    name, space, words = instruction.name, _space(instruction), instruction.opcode.split(".")
    if name == "touch":
        return instruction
    if not space or space == "param":
        return None
    if name in ("ldmatrix", "stmatrix"):
        touch = replace(instruction, opcode=f"touch.reads.{space}", operands=(instruction.addresses[0], Constant(16)))
    elif name == "wmma":
        touch = _tile_touch(instruction, "reads")
    elif name in ("ld", "ldu", "st", *_ATOMICS, "cp"):
        anywhere = instruction if name == "cp" else replace(instruction, opcode=f"{instruction.opcode}.global")
        found = _touch(anywhere, "loads") or _touch(anywhere, "stores")
        if found is None or found.name != "touch" or "unknown" in found.opcode:
            return None
        has_own_window = space in ("shared", "local") and anywhere is not instruction
        window = ".shared::cluster" if "shared::cluster" in words else f".{space}"
        touch = replace(found, opcode=found.opcode + window * has_own_window)
    else:
        return None
    return replace(touch, opcode=f"{touch.opcode}.lenient")


def _tile_touch(move: Instruction, verb: str) -> Instruction:
    opcode = f"touch.{verb}.tile.{move.opcode.split('.', 2)[2]}"
    return replace(move, opcode=opcode, operands=(move.addresses[0], None, *move.operands[2:]))


def _bulk_touch(copy: Instruction, verb: str) -> Instruction | None:
    stores, words = _space(copy) == "global", copy.opcode.split(".")
    if "global" not in words or stores != (verb == "writes"):
        return None
    address = copy.operands[0 if stores else 1]
    if "tensor" not in words:
        return replace(copy, opcode=f"touch.{verb}.bulk", operands=(address, copy.operands[2]))
    if any(word.startswith(("im2col", "tile::")) for word in words):
        return replace(copy, opcode="touch.unknown", operands=())
    assert isinstance(address, Address)
    return replace(copy, opcode=f"touch.{verb}.tensor.{len(address.coordinates)}d", operands=(address, None))


def _length(operand: Operand) -> int:
    return len(operand.items) if isinstance(operand, Group) else 1


class _Closure:
    """The instructions that others depend on: through registers, through branches, and through a block's memory."""

    def __init__(
        self, nodes: list[Node], joins: dict[Node, Node | None], handed: dict[Place, list[Place]], trusts_waits: bool
    ) -> None:
        """With `trusts_waits`, a wait on an mbarrier is taken to pass, unless shared memory is needed anyway."""
        self._handed, self._trusts_waits, self.needs_shared = handed, trusts_waits, False
        self.places: set[Place] = set()
        self._definitions = Definitions(nodes)
        self._writers: defaultdict[str, list[Place]] = defaultdict(list)  # by state space
        self._deciders: defaultdict[Node, list[Place]] = defaultdict(list)  # the branches that lead to a block or not
        for place, instruction in _instructions(nodes):
            space = _space(instruction)
            if instruction.polls and space in ("shared", "generic") and place[0].ending:  # a spin loop orders too
                self._writers["shared"].append((place[0], -1))
            if instruction.name == "tensormap":
                self._writers[_MAPS].append(place)
            if (
                instruction.has(Trait.ORDERS)
                or (instruction.name == "cp" and space != "global")
                or instruction.key in _REMOTE
            ):
                self._writers["shared"].append(place)
            elif instruction.writes_memory:
                for written in ("shared", "local") if space == "generic" else ("local" if space == "param" else space,):
                    self._writers[written].append(place)
        # A map that is made again and again is right only if the threads keep their order.
        self._maps_change = not in_loops(nodes).isdisjoint(node for node, _ in self._writers[_MAPS])
        for node in (node for node in nodes if len(node.successors) > 1):
            for successor in node.successors:
                decided: Node | None = successor
                while decided and decided is not joins[node]:
                    self._deciders[decided].append((node, -1))
                    decided = joins[decided]

    def keep_inputs(self, place: Place, instruction: Instruction) -> None:
        self.keep(self._inputs(place, instruction))

    def keep(self, places: Iterable[Place]) -> None:
        waiting = list(places)
        while waiting:
            node, index = place = waiting.pop()
            if place not in self.places:
                self.places.add(place)
                instruction = node.ending if index < 0 else node.body[index]
                assert instruction
                waiting += self._inputs(place, instruction, self._handed.get(place, ()))

    def _inputs(self, place: Place, instruction: Instruction, stores: Sequence[Place] = ()) -> list[Place]:
        """Return the places that an instruction depends on, leaving out those that were returned before.

        `stores` are all that a load depends on in memory, where that is known.
        """
        node, needed = place[0], [] if stores else [*_private_spaces_read(instruction)]
        if any(address.coordinates for address in instruction.addresses):
            needed += [_MAPS, "shared"] if self._maps_change else [_MAPS]
        if _is_phase_wait(instruction) and not self._trusts_waits:
            needed.append("shared")
        self.needs_shared |= "shared" in needed
        may_retry = _is_phase_wait(instruction) and node.ending
        return [
            *stores,
            *[(node, -1)] * bool(may_retry),
            *self._deciders.pop(node, ()),
            *(each for register in instruction.sources for each in self._definitions.reaching(register, place)),
            *(each for space in needed for each in self._writers.pop(space, ())),
        ]


def _private_spaces_read(instruction: Instruction) -> tuple[str, ...]:
    if instruction.has(Trait.TENSOR_MEMORY):  # its allocation and its order are among the writers of shared memory
        return ("shared", _TENSOR_MEMORY)
    if instruction.has(Trait.READS_SHARED):
        return ("shared",)
    if instruction.has(Trait.BLOCKS) and instruction.registers()[1]:  # its result depends on every arrival
        return ("shared",) if _is_barrier(instruction) and len(instruction.operands) > 3 else ()
    space = _space(instruction) if instruction.registers()[1] else ""
    if space == "param":
        return () if instruction.reads_kernel_parameter else ("local",)
    return {"generic": ("shared", "local"), "shared": ("shared",), "local": ("local",)}.get(space, ())
