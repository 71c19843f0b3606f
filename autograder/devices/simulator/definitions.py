"""Reaching definitions: the instructions whose result a register may hold where it is read."""

from collections import defaultdict

from autograder.devices.simulator.flow import Node, Place


class Definitions:
    def __init__(self, nodes: list[Node]) -> None:
        self._writers: defaultdict[int, dict[Node, list[int]]] = defaultdict(dict)  # by register: indices in each body
        self._predecessors: defaultdict[Node, list[Node]] = defaultdict(list)
        self._searched = set[tuple[int, Node]]()  # registers, each with a basic block whose start it has been traced to
        for node in nodes:
            for successor in node.successors:
                self._predecessors[successor].append(node)
            for index, instruction in enumerate(node.body):
                for register in instruction.registers()[1]:
                    self._writers[register].setdefault(node, []).append(index)

    def reaching(self, register: int, place: Place) -> list[Place]:
        """Return the writes of a register that reach a place. Some that an earlier call returned may be left out."""
        writers = self._writers[register]
        if sum(map(len, writers.values())) <= 1:  # as for most registers
            return [(node, indices[0]) for node, indices in writers.items()]
        found, waiting = list[Place](), [place]
        while waiting:
            node, end = waiting.pop()
            for index in reversed([index for index in writers.get(node, ()) if end < 0 or index < end]):
                found.append((node, index))
                if not node.body[index].guard:
                    break
            else:
                if (register, node) not in self._searched:
                    self._searched.add((register, node))
                    waiting += [(each, -1) for each in self._predecessors[node]]
        return found
