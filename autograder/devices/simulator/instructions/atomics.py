"""atom and red. Lanes take effect one at a time, in block and then thread order."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from autograder.devices.simulator.instructions.decoder import Decoder, decodes, items, reader, writer
from autograder.devices.simulator.instructions.transfer import CACHE_HINTS, ORDERINGS, SEMANTICS, locator, state_space
from autograder.devices.simulator.machine import Cost, Machine, Step
from autograder.devices.simulator.rounding import flush
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.values import DTYPES, REDUCTIONS, UnsupportedError, Value, is_integer

# On Python integers: the new content, from the old one and the operands.
_SERIAL: dict[str, Callable[..., int]] = {
    "exch": lambda old, value: value,
    "cas": lambda old, expected, value: value if old == expected else old,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
}
_CROWD = 32  # above this many lanes on one address, one accumulate beats a round for each lane

_UNORDERED: Cost = (40_000, 20)
_ORDERED: Cost = (100_000, 120)
_ONE_BY_ONE: Cost = (60_000, 500)


@dataclass(frozen=True)
class _Atomic:
    operation: str
    kind: str
    returns_old: bool

    def perform(self, machine: Machine, access: Access, operands: list[Value]) -> Value | None:
        """Update memory, and return the active lanes' old values if they are wanted."""
        self._observe(machine, access, operands)
        lanes = access.lanes
        machine.charge((0, 5), access.offset.size)
        element = _bfloat16() if self.kind.startswith("bf16") else DTYPES[self.kind.removesuffix("x2")]
        if self.kind.endswith("x2"):  # two independent halves
            index, packed = lanes.select(access.index(2), operands[0])
            both = (index[:, None] + np.arange(2)).ravel()
            machine.charge(_ORDERED, len(both))
            halves = np.ascontiguousarray(packed).view(element)
            return _in_order(REDUCTIONS[self.operation], access.storage.view(element), both, halves).view(np.uint32)
        index, *values = lanes.select(access.index(access.width), *operands)
        memory, values = access.storage.view(element), [value.view(element) for value in values]
        if self.operation in _SERIAL:
            machine.charge(_ONE_BY_ONE, len(index))
            return _one_by_one(_SERIAL[self.operation], memory, index, values)
        if self.kind == "f32" and access.region.space == "global":
            values = [flush(values[0], "f32")]
        machine.charge(_ORDERED if self.returns_old or self.kind == "f16" else _UNORDERED, len(index))
        if self.returns_old:
            return _in_order(REDUCTIONS[self.operation], memory, index, values[0]).view(DTYPES[self.kind])
        REDUCTIONS[self.operation].at(memory, index, values[0])
        return None

    def _observe(self, machine: Machine, access: Access, operands: list[Value]) -> None:
        if access.region.space == "shared":
            machine.counts[access.line].shared_atomics += access.lanes.threads
        else:
            machine.counts[access.line].global_atomics += access.lanes.threads
        for listener in machine.observers.on_atomic:
            listener(access, self.operation, operands)
        machine.synchronize(access)
        if self.returns_old:
            machine.order.poll(machine.lanes, machine.everyone)


@decodes("atom", "red")
def _atomic(decoder: Decoder) -> Step:
    space, operation, kind = state_space(decoder), decoder.one_of(*REDUCTIONS, *_SERIAL), decoder.kind()
    semantics = decoder.choice(*SEMANTICS)
    decoder.ignore(*ORDERINGS, *CACHE_HINTS, "noftz")
    decoder.ignore("v2", "v4", "v8")
    if not is_integer(kind) and operation != "add":
        raise UnsupportedError
    result, address, *rest = decoder.operands if decoder.name == "atom" else (None, *decoder.operands)
    # Each element of a vector is an atomic of its own.
    columns = zip(*(items(operand) for operand in rest[: 2 if operation == "cas" else 1]), strict=True)
    sources, dtype = [[reader(item, kind) for item in column] for column in columns], DTYPES[kind]
    writers = [writer(item, kind) for item in (items(result) if result else [None] * len(sources))]
    locate = locator(decoder, address, space, dtype.itemsize, dtype.itemsize * len(sources), "updates", semantics)
    atomic, bits = _Atomic(operation, kind, decoder.result_is_used), np.dtype(f"u{dtype.itemsize}")

    def step(machine: Machine) -> None:
        accesses, values = (
            locate(machine, machine.lanes),
            [[read(machine.registers) for read in each] for each in sources],
        )
        for element, (operands, write) in enumerate(zip(values, writers, strict=True)):
            olds = np.zeros(machine.batch.shape if atomic.returns_old else (), dtype)
            for access in accesses:
                if len(sources) > 1:
                    access = replace(access, offset=access.offset + element * dtype.itemsize, width=dtype.itemsize)
                before = access.load(bits) if machine.is_idle else None
                old = atomic.perform(machine, access, operands)
                if before and (access.differs(before) & access.lanes.on).any():
                    machine.is_idle = False
                if atomic.returns_old:
                    olds[access.lanes.indices] = old
            write(machine.registers, olds)

    return step


def _in_order(combine: np.ufunc, memory: Value, index: Value, values: Value) -> Value:
    """Update memory as `combine.at` does, and return what each lane found there."""
    order = np.argsort(index, kind="stable")
    places, starts, sizes = np.unique(index[order], return_index=True, return_counts=True)
    old = np.empty_like(values)
    crowded = sizes > _CROWD
    for place, start, size in zip(places[crowded], starts[crowded], sizes[crowded], strict=True):
        lanes = order[start : start + size]
        running = combine.accumulate(np.concatenate([memory[place : place + 1], values[lanes]]), dtype=memory.dtype)
        old[lanes], memory[place] = running[:-1], running[-1]
    for turn in range(sizes[~crowded].max(initial=0)):
        taking_part = ~crowded & (sizes > turn)
        lanes = order[starts[taking_part] + turn]
        old[lanes] = memory[places[taking_part]]
        memory[places[taking_part]] = combine(old[lanes], values[lanes])
    return old


def _one_by_one(update: Callable[..., int], memory: Value, index: Value, operands: list[Value]) -> Value:
    places = index.tolist()
    held = dict(zip(places, memory[index].tolist(), strict=True))
    old = []
    for place, *values in zip(places, *[operand.tolist() for operand in operands], strict=True):
        old.append(held[place])
        held[place] = update(held[place], *values)
    memory[list(held)] = np.array(list(held.values()), memory.dtype)
    return np.array(old, memory.dtype)


def _bfloat16() -> np.dtype:
    import ml_dtypes  # slow to import, and every command imports the simulator

    return np.dtype(ml_dtypes.bfloat16)
