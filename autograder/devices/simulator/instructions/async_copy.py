"""cp.async: copies from global to shared memory that land only when their thread waits for them.

While shared memory is checked, `in_flight` guards the destination meanwhile. Otherwise a copy lands at once.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from autograder.devices.simulator.asynchronous import ThreadCopy
from autograder.devices.simulator.in_flight import KIND, MARKER
from autograder.devices.simulator.instructions.decoder import Decoder, constant, decodes, reader
from autograder.devices.simulator.instructions.mbarrier import mbarrier_locator
from autograder.devices.simulator.instructions.transfer import CACHE_HINTS, Locator, locator
from autograder.devices.simulator.lanes import Lanes
from autograder.devices.simulator.machine import Cost, Machine, Step
from autograder.devices.simulator.mbarriers import Mbarriers
from autograder.devices.simulator.operands import Address, Register
from autograder.devices.simulator.values import DTYPES, UnsupportedError, Value, blend, scalar

_WORD = DTYPES["b32"]
_MAX_IN_FLIGHT = 2048  # bytes for each thread; beyond it the oldest copy lands, which bounds memory
_ADVICE = "Wait for the phase of the mbarrier that the copy arrives at, as consumer_wait() or arrive_and_wait() does."
_LANDING: Cost = (20_000, 5)


@decodes("cp.async.commit_group", cost=(20_000, 0))
def _commit(decoder: Decoder) -> Step:
    return lambda machine: machine.queue.commit(KIND, machine.lanes, machine.everyone)


@decodes("cp.async.wait_group", "cp.async.wait_all", cost=(20_000, 0))
def _wait(decoder: Decoder) -> Step:
    allowed, line = constant(decoder.operands[0]) if decoder.name.endswith("group") else -1, decoder.line
    return lambda machine: machine.queue.wait(KIND, machine.lanes, allowed, line)


@decodes("cp.async.mbarrier.arrive", cost=(60_000, 0))
def _arrive_when_landed(decoder: Decoder) -> Step:
    """Land the threads' copies, and keep them in flight for each thread until it has seen the mbarrier's phase end."""
    arrivals, locate = int(decoder.flag("noinc")), mbarrier_locator(decoder, decoder.operands[0])
    decoder.async_widths = (_WORD.itemsize,)

    def step(machine: Machine) -> None:
        for barrier, access in machine.state(Mbarriers).find(locate(machine, machine.lanes)):
            for copy in machine.queue.pending[KIND]:
                assert isinstance(copy, ThreadCopy) and copy.unfinished
                if lanes := copy.unfinished.where(access.lanes.on & ~copy.landed):
                    _land(machine, copy, lanes)
                    copy.landed = copy.landed | lanes.on
                    machine.queue.signal(copy, lanes, barrier.agents[lanes.indices[0]])
            barrier.arrive(access, scalar(np.int64(arrivals)), releases=False)

    return step


@decodes("cp.async.ca", "cp.async.cg", cost=(20_000, 0))
def _copy(decoder: Decoder) -> Step:
    operands = decoder.operands[:-1] if decoder.flag("L2::cache_hint") else decoder.operands
    decoder.ignore(*CACHE_HINTS, "shared", "global")
    destination, source, size, *rest = operands
    width, line = constant(size), decoder.line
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
        words = [scalar(np.uint32(0))] * (width // _WORD.itemsize)
        if whole := machine.lanes.where(nbytes >= width):
            for access in locate_source(machine, whole):
                loaded = machine.load(access, _WORD)
                everyone = access.lanes is machine.lanes
                words = (
                    loaded if everyone else [blend(access.lanes.on, *pair) for pair in zip(loaded, words, strict=True)]
                )
        if short := machine.lanes.where((nbytes > 0) & (nbytes < width)):
            _read_bytes(machine, short, locate_bytes, nbytes, words)
        moved = machine.counts[line].global_load_bytes - loaded_before
        for access in locate_destination(machine, machine.lanes):
            machine.charge_store(access, len(words))
            copy = ThreadCopy(
                "copy", line, access.lanes, KIND, advice=_ADVICE, destination=access, words=words, loaded_bytes=moved
            )
            machine.queue.start(copy)
            access.store([MARKER] * len(words) if copy.is_deferred else words)
            copy.effect, moved = partial(_land, machine, copy), 0
        if len(pending := machine.queue.pending[KIND]) * width > _MAX_IN_FLIGHT and pending[0].unfinished:
            machine.queue.finish(pending[0], pending[0].unfinished, line=0)

    return step


def _read_bytes(machine: Machine, lanes: Lanes, locators: list[Locator], nbytes: Value, words: list[Value]) -> None:
    """Read a shortened copy into `words` one byte at a time, since it may end with its buffer."""
    for byte, locate in enumerate(locators):
        reading = lanes.where(nbytes > byte)
        for access in locate(machine, reading) if reading else ():
            (value,) = access.load(DTYPES["b8"]) if byte else machine.load(access, DTYPES["b8"])  # one request
            words[byte // 4] = words[byte // 4] | (value * access.lanes.on).astype(_WORD) << 8 * (byte % 4)
            machine.charge(_LANDING, words[byte // 4].size)


def _land(machine: Machine, copy: ThreadCopy, lanes: Lanes) -> None:
    if copy.is_deferred and (landing := lanes.where(~copy.landed)):
        replace(copy.destination, lanes=landing).store(copy.words)
        machine.charge(_LANDING, landing.size * len(copy.words))
