"""How Triton's warp specialization hands each partition of warps its number and its arguments.

The first partition stores them at fixed places in shared memory, and the others load them between two arrivals at
barrier 1. A slice that follows only those stores can leave out all else in shared memory, and so the tiles' copies.
"""

from autograder.devices.simulator.flow import Node, Place
from autograder.devices.simulator.operands import Constant, Group, Instruction, Register
from autograder.devices.simulator.values import DTYPES

_MOST_WARPS = 32  # each has a byte for its partition's number


def handed_over(nodes: list[Node]) -> dict[Place, list[Place]]:
    """Return, for each of those loads in a Triton kernel, the stores and barriers that decide its value."""
    switches = [node for node in nodes if _is_switch(node)]
    everything = [((node, index), each) for node in nodes for index, each in enumerate(node.body)]
    numbers = [(place, each) for place, each in everything if each.opcode == "ld.shared.b8" and _is_switch(place[0])]
    if len(numbers) != 1 or not (first := numbers[0][1].addresses[0].offset):
        return {}
    dispatch, position = numbers[0][0]
    computed = {register for _, each in everything for register in each.registers()[1]}
    stores = {place: span for place, each in everything if (span := _fixed_bytes(each, "st", computed))}
    reached, waiting = {dispatch}, [dispatch]
    while waiting:
        ahead = set(waiting.pop().successors) - reached - set(switches)
        reached, waiting = reached | ahead, [*waiting, *ahead]
    loads = {
        place: span
        for place, each in everything
        if place[0] in reached and (span := _fixed_bytes(each, "ld", computed))
    }
    loads[dispatch, position] = set(range(first, first + _MOST_WARPS))
    found = {load: [store for store, written in stores.items() if written & read] for load, read in loads.items()}
    return {load: [*sources, *((node, 0) for node in switches)] for load, sources in found.items() if sources}


def _is_switch(node: Node) -> bool:
    return bool(node.body) and (node.body[0].opcode, node.body[0].operands) == ("barrier.sync", (Constant(1),))


def _fixed_bytes(instruction: Instruction, name: str, computed: set[int]) -> set[int]:
    """Return the bytes of a shared load or store whose address is a symbol and an offset, and none for any other."""
    if not instruction.opcode.startswith(f"{name}.shared."):
        return set()
    address, data = instruction.addresses[0], instruction.operands[name == "st"]
    dtype = DTYPES.get(instruction.opcode.rpartition(".")[2])
    if dtype is None or not isinstance(address.base, Register) or address.base.index in computed:
        return set()
    width = dtype.itemsize * (len(data.items) if isinstance(data, Group) else 1)
    return set(range(address.offset, address.offset + width))
