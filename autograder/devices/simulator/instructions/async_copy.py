"""cp.async: copies from global to shared memory that land only when their thread waits for them.

While shared memory is checked, a copy in flight stays in the machine's list, and `in_flight` guards its destination.
"""

from dataclasses import replace

import numpy as np

from autograder.devices.simulator.in_flight import PendingCopy, Wait
from autograder.devices.simulator.instructions.decoder import Decoder, decodes, reader
from autograder.devices.simulator.instructions.transfer import CACHE_HINTS, Locator, locator
from autograder.devices.simulator.lanes import Lanes
from autograder.devices.simulator.machine import Cost, Machine, StartedCopy, Step
from autograder.devices.simulator.operands import Address, Constant, Operand, Register
from autograder.devices.simulator.values import DTYPES, UnsupportedError, Value, blend

_WORD = DTYPES["b32"]
_MAX_IN_FLIGHT = 2048  # bytes for each thread; beyond it the oldest copy lands, which bounds memory
_LANDING: Cost = (20_000, 5)


@decodes("cp", cost=(20_000, 0))
def _async(decoder: Decoder) -> Step:
    decoder.one_of("async")
    action = decoder.choice("commit_group", "wait_group", "wait_all")
    if action == "commit_group":
        return _commit
    if action == "wait_group":
        allowed = _constant(decoder.operands[0])
        return lambda machine: _wait(machine, allowed, decoder.line)
    if action == "wait_all":
        return lambda machine: _wait(machine, -1, decoder.line)  # the group that is still open too
    return _copy(decoder)


def _copy(decoder: Decoder) -> Step:
    operands = decoder.operands[:-1] if decoder.flag("L2::cache_hint") else decoder.operands
    decoder.ignore(*CACHE_HINTS, "shared", "global")
    destination, source, size, *rest = operands
    width, line = _constant(size), decoder.line
    if not isinstance(source, Address):
        raise UnsupportedError
    # The last operand is either how many bytes to read, the rest being zeros, or a predicate for reading none.
    limit = rest[0] if rest else size
    is_predicate = isinstance(limit, Register) and limit.size == 1
    read_limit = reader(limit, "pred" if is_predicate else "u32")
    locate_destination = locator(decoder, destination, "shared", _WORD.itemsize, width, "writes")
    locate_source = locator(decoder, source, "global", _WORD.itemsize, width, "reads")
    locate_bytes = [
        locator(decoder, replace(source, offset=source.offset + byte), "global", 1, 1, "reads") for byte in range(width)
    ]

    def step(machine: Machine) -> None:
        nbytes = ~read_limit(machine.registers) * width if is_predicate else read_limit(machine.registers)
        loaded_before = machine.counts[line].global_load_bytes
        words = [_WORD.type(0)] * (width // _WORD.itemsize)
        if whole := machine.lanes.where(nbytes >= width):
            for access in locate_source(machine, whole):
                loaded = machine.load(access, _WORD)
                everyone = access.lanes is machine.lanes
                words = (
                    loaded if everyone else [blend(access.lanes.on, *pair) for pair in zip(loaded, words, strict=True)]
                )
        if partial := machine.lanes.where((nbytes > 0) & (nbytes < width)):
            _read_bytes(machine, partial, locate_bytes, nbytes, words)
        moved = machine.counts[line].global_load_bytes - loaded_before
        machine.started.append(StartedCopy(line, moved, int(machine.committed.max()), _tensor_core_work(machine)))
        for access in locate_destination(machine, machine.lanes):
            machine.start_copy(access, words)
        if len(machine.copies.pending) * width > _MAX_IN_FLIGHT:
            oldest = machine.copies.pending.pop(0)
            _land(machine, oldest, oldest.destination.lanes, wait_line=0)

    return step


def _read_bytes(machine: Machine, lanes: Lanes, locators: list[Locator], nbytes: Value, words: list[Value]) -> None:
    """A copy that is cut short may end with its buffer, so it is read one byte at a time."""
    for byte, locate in enumerate(locators):
        reading = lanes.where(nbytes > byte)
        for access in locate(machine, reading) if reading else ():
            (value,) = access.load(DTYPES["b8"]) if byte else machine.load(access, DTYPES["b8"])  # one request
            words[byte // 4] = words[byte // 4] | (value * access.lanes.on).astype(_WORD) << 8 * (byte % 4)
            machine.charge(_LANDING, words[byte // 4].size)


def _commit(machine: Machine) -> None:
    everyone = machine.lanes.size == machine.alive.size
    machine.committed = machine.committed + (np.int64(1) if everyone else machine.lanes.on)


def _wait(machine: Machine, allowed: int, line: int) -> None:
    """Land every copy of the active threads except those in their last `allowed` groups."""
    _count_overlap(machine, allowed)
    still_flying, wait = [], Wait(line, allowed, machine.committed)
    for copy in machine.copies.pending:
        due = machine.lanes.on & (copy.group < machine.committed - allowed)
        if landing := copy.destination.lanes.where(due):
            _land(machine, copy, landing, line)
        if flying := copy.destination.lanes.where(~due):
            copy = replace(copy, destination=replace(copy.destination, lanes=flying))
            is_missed = (flying.on & machine.lanes.on).any()
            still_flying.append(replace(copy, missed_by=wait, was_missed=machine.lanes.on) if is_missed else copy)
    machine.copies.pending = still_flying
    machine.copies.mark_again()


def _count_overlap(machine: Machine, allowed: int) -> None:
    """The batch counts as one thread here: the one that has committed the most groups."""
    first_left, work = machine.committed.max() - allowed, _tensor_core_work(machine)
    while machine.started and machine.started[0].group < first_left:
        copy = machine.started.popleft()
        if work > copy.tensor_core_instructions:
            machine.counts[copy.line].overlapped_copy_bytes += copy.nbytes


def _tensor_core_work(machine: Machine) -> int:
    return sum(counts.tensor_core_instructions for counts in machine.counts.values())


def _land(machine: Machine, copy: PendingCopy, lanes: Lanes, wait_line: int) -> None:
    """Other threads may use the data only after a barrier that follows the wait, so it counts as written now."""
    access = replace(copy.destination, lanes=lanes)
    access.store(copy.values)
    machine.charge(_LANDING, lanes.size * len(copy.values))
    if machine.races:
        machine.races.land_copy(access, wait_line)


def _constant(operand: Operand) -> int:
    if not isinstance(operand, Constant):
        raise UnsupportedError
    return int(operand.number)
