"""Basic blocks, the order in which to run them, and the registers that are live at each."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field

from autograder.devices.simulator.isa import Trait
from autograder.devices.simulator.operands import Instruction


@dataclass(eq=False)
class Node:
    """A basic block. An instruction that blocks, and a __syncwarp, is always the first of one."""

    position: int  # in the PTX, which breaks ties
    body: list[Instruction]
    ending: Instruction | None = None  # None when it falls through
    successors: list["Node"] = field(default_factory=list)  # for a conditional branch: taken, then not taken
    loop_line: int | None = None  # set on the empty block that closes each turn of a loop
    polls: bool = False  # that loop may be waiting for another thread to write
    waits: bool = False  # and that loop ends on what it finds
    warp_barriers: frozenset["Node"] = frozenset()  # this one and those ahead of it, short of a loop's next turn
    live: set[int] = field(default_factory=set)  # registers whose values on entry may be read

    @property
    def is_warp_barrier(self) -> bool:
        return bool(self.body) and self.body[0].is_warp_barrier


Place = tuple[Node, int]  # an instruction of a basic block's body, or with -1 its ending


def ranked_blocks(instructions: list[Instruction], labels: dict[int, int]) -> list[Node]:
    """Return the reachable basic blocks, in an order that makes threads reconverge if the earliest runs first.

    The order is topological, with each loop in one piece. Code after a loop then waits for the loop's last
    thread, wherever the compiler put it in the text.
    """
    entry = _split(instructions, labels)
    return _rank(_reach([entry], None), entry)


def analyse(nodes: list[Node]) -> None:
    """Work out each ranked block's live registers, and the warp barriers ahead of it."""
    for node in nodes:
        node.live, node.warp_barriers = set(), frozenset()
    _find_live_registers(nodes)
    for node in reversed(nodes):
        own = [node] if node.is_warp_barrier else []
        node.warp_barriers = frozenset(own).union(*(successor.warp_barriers for successor in node.successors))


def derived_from(registers: Iterable[int], instructions: list[Instruction]) -> set[int]:
    """Return these registers, and those that the instructions compute from them."""
    found, known = set(registers), 0
    while len(found) > known:
        known = len(found)
        for each in instructions:
            if not found.isdisjoint(each.registers()[0]):
                found.update(each.registers()[1])
    return found


def holding_data(instructions: list[Instruction]) -> set[int]:
    """Return the registers whose values come from memory, other than from the kernel's parameters."""
    loads = (each for each in instructions if each.addresses and not each.reads_kernel_parameter)
    return derived_from((register for each in loads for register in each.registers()[1]), instructions)


def in_loops(nodes: list[Node]) -> set[Node]:
    """Return those of the ranked blocks that lie in a loop."""
    latches = ((rank, node) for rank, node in enumerate(nodes) if node.loop_line is not None)
    return {node for rank, latch in latches for node in nodes[nodes.index(latch.successors[0]) : rank]}


def post_dominators(nodes: list[Node]) -> dict[Node, Node | None]:
    """Return, for each basic block, the first that all its paths go through. None is the kernel's end."""
    ending = {node for node in nodes if not node.successors}
    known = -1
    while len(ending) > known:
        known = len(ending)
        ending.update(node for node in reversed(nodes) if not ending.isdisjoint(node.successors))
    bits = {node: 1 << rank for rank, node in enumerate(nodes)}
    after = dict.fromkeys(nodes, (1 << len(nodes)) - 1)  # a set of ranks, as bits
    changed = True
    while changed:
        changed = False
        for node in reversed(nodes):
            common = -1 if node.successors and node in ending else 0  # a loop with no way out is an end too
            for successor in node.successors:
                common &= after[successor]
            if after[node] != common | bits[node]:
                after[node], changed = common | bits[node], True
    by_set = {found: node for node, found in after.items()}
    return {node: by_set.get(after[node] & ~bits[node]) for node in nodes}


def leave_spin_loops(nodes: list[Node]) -> None:
    """End each loop that only waits for another block in its first turn, since that block may not be running."""
    for rank, latch in enumerate(nodes):
        loop = nodes[nodes.index(latch.successors[0]) : rank + 1] if latch.polls else []
        body = [instruction for node in loop for instruction in node.body]
        if all(each.polls and ".shared" not in each.opcode for each in body if each.addresses):
            polled = set[int]()
            for each in body:
                if each.polls or not polled.isdisjoint(each.registers()[0]):
                    polled.update(each.registers()[1])
            for node in loop:
                outside = [successor for successor in node.successors if successor not in loop]
                if outside and node.ending and not polled.isdisjoint(node.ending.registers()[0]):
                    node.ending, node.successors = None, outside


def _split(instructions: list[Instruction], labels: dict[int, int]) -> Node:
    starts = {0}
    for index, instruction in enumerate(instructions):
        starts.update(labels[label] for label in instruction.targets)
        if instruction.has(Trait.BLOCKS) or instruction.is_warp_barrier:
            starts.add(index)
        elif instruction.has(Trait.BRANCHES):
            starts.add(index + 1)
    if any(instruction.polls or instruction.name == "mbarrier" for instruction in instructions):
        starts |= _first_convergences(instructions, starts)
    bounds = sorted(starts)  # the last instruction is an exit, so the last bound is the end
    nodes = {start: Node(start, instructions[start:end]) for start, end in zip(bounds, bounds[1:], strict=False)}
    for node, end in zip(nodes.values(), bounds[1:], strict=True):
        if node.body[-1].has(Trait.BRANCHES):
            node.ending = node.body.pop()
            node.successors = [nodes[labels[label]] for label in node.ending.targets]
        if node.ending is None or node.ending.guard:
            node.successors.append(nodes[end])
    return Node(-1, [], successors=[nodes[0]])  # an entry that is in no loop


def _first_convergences(instructions: list[Instruction], starts: set[int]) -> set[int]:
    """Return where each basic block first needs a whole warp: there it has to wait for lanes that are held up."""
    found, is_looking = set(), True
    for index, instruction in enumerate(instructions):
        is_looking |= index in starts
        if is_looking and instruction.needs_whole_warp and not (index in starts and instruction.has(Trait.BLOCKS)):
            found.add(index)
            is_looking = False
    return found


def _reach(roots: Iterable[Node], within: set[Node] | None) -> list[Node]:
    """Search depth first, and return the nodes in the order in which the search leaves them."""
    finished: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterable[Node]]] = [(None, iter(roots))]
    while stack:
        node, children = stack[-1]
        for child in children:
            if child not in seen and (within is None or child in within):
                seen.add(child)
                stack.append((child, iter(child.successors)))
                break
        else:
            stack.pop()
            if node:
                finished.append(node)
    return finished


def _components(nodes: list[Node], entry: Node) -> list[list[Node]]:
    """Kosaraju's strongly connected components, each led by a node through which it is entered."""
    predecessors: dict[Node, list[Node]] = {node: [] for node in nodes}
    for node in nodes:
        for successor in node.successors:
            predecessors.get(successor, []).append(node)
    components = []
    seen: set[Node] = set()
    for leader in reversed(_reach([entry], set(nodes))):
        if leader not in seen:
            seen.add(leader)
            component = [leader]
            for member in component:
                fresh = [node for node in dict.fromkeys(predecessors[member]) if node not in seen]
                seen.update(fresh)
                component += fresh
            components.append(component)
    return components


def _rank(nodes: list[Node], entry: Node) -> list[Node]:
    components = {component[0].position: component for component in _components(nodes, entry)}
    owner = {node: key for key, component in components.items() for node in component}
    after = {
        key: {owner[target] for node in component for target in node.successors if target in owner} - {key}
        for key, component in components.items()
    }
    waits_for = dict.fromkeys(components, 0)
    for keys in after.values():
        for key in keys:
            waits_for[key] += 1
    order: list[Node] = []
    ready = [entry.position]
    while ready:
        key = heapq.heappop(ready)
        component = components[key]
        is_loop = len(component) > 1 or component[0] in component[0].successors
        order += _rank_loop(component) if is_loop else component
        for later in after[key]:
            waits_for[later] -= 1
            if not waits_for[later]:
                heapq.heappush(ready, later)
    return order


def _ends_on_a_poll(loop: list[Node]) -> bool:
    """Return whether a loop's end depends on a volatile load or an atomic, perhaps by way of shared memory."""
    body, polled, known = [each for node in loop for each in node.body], set[int](), -1
    while len(polled) > known:
        known = len(polled)
        is_shared = any(each.opcode.startswith("st.shared") and not polled.isdisjoint(each.sources) for each in body)
        for each in body:
            if each.polls or not polled.isdisjoint(each.sources) or (is_shared and each.opcode.startswith("ld.shared")):
                polled.update(each.registers()[1])
    exits = (node.ending for node in loop if node.ending and not set(node.successors) <= set(loop))
    return any(not polled.isdisjoint(ending.sources) for ending in exits)


def _rank_loop(nodes: list[Node]) -> list[Node]:
    """Send every way back through one last block, so that no thread starts a turn before the others end theirs."""
    header = nodes[0]
    last = max((node for node in nodes if header in node.successors), key=lambda node: node.position)
    latch = Node(last.position, [], successors=[header], loop_line=(last.ending or last.body[-1]).line)
    latch.polls = any(instruction.polls for node in nodes for instruction in node.body)
    latch.waits = latch.polls and _ends_on_a_poll(nodes)
    for node in nodes:
        node.successors = [latch if successor is header else successor for successor in node.successors]
    return [*_rank(nodes, header), latch]


def _find_live_registers(nodes: list[Node]) -> None:
    written: dict[Node, set[int]] = {}
    for node in nodes:
        written[node] = set()
        for instruction in [*node.body, *([node.ending] if node.ending else [])]:
            reads, writes = instruction.registers()
            node.live.update(register for register in reads if register not in written[node])
            written[node].update(writes)
    changed = True
    while changed:
        changed = False
        for node in reversed(nodes):
            before = len(node.live)
            for successor in node.successors:
                node.live |= successor.live - written[node]
            changed |= len(node.live) > before
