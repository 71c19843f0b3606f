"""A stand-in for a GPU's allocator and streams, and the rules that a memory pool must keep on it."""

import contextlib
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from autograder.exercises.drivers.fouls import Foul, fouls_fail
from autograder.exercises.drivers.processes import Line, Start
from autograder.plan import Record

ALIGNMENT = 256  # bytes, as cudaMalloc promises
REQUESTS_PER_MALLOC = 3
SPARE_MALLOCS = 10  # on top, so that a short trace tests safety alone


class Step(NamedTuple):
    """At "finish", the GPU completes everything that has been queued on the stream so far."""

    verb: Literal["allocate", "free", "finish"]
    stream: int
    array: int = 0
    nbytes: int = 0


class Event(NamedTuple):
    stream: int
    time: int


class Span(NamedTuple):
    start: int
    end: int

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end


class Device:
    """What a pool is built on: `malloc`, `free`, `record` and `done`. Its addresses have no memory behind them."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.blocks: dict[int, int] = {}  # the size of each block that the pool holds, by address
        self.calls: list[tuple[str, int]] = []
        self._next_address = 1 << 32
        self._time = 0
        self._finished: dict[int | None, int] = {}  # when each stream last caught up; None stands for them all

    def malloc(self, nbytes: int) -> int:
        self.calls.append(("malloc", nbytes := operator.index(nbytes)))
        if nbytes < 1:
            raise Foul("empty_block", f"The pool asked the device for {nbytes} bytes.")
        if sum(self.blocks.values()) + nbytes > self.capacity:
            raise MemoryError(f"the device has no room for {nbytes:,} bytes")
        address = self._next_address
        self._next_address += nbytes + ALIGNMENT - nbytes % ALIGNMENT
        self.blocks[address] = nbytes
        return address

    def free(self, address: int) -> None:
        self.calls.append(("free", address := operator.index(address)))
        if self.blocks.pop(address, None) is None:
            message = f"`device.free` was given {address:#x}, which is not a block that the pool holds."
            raise Foul("freed_twice", f"{message} Once a block is back with the device, take it off your lists.")
        self.finish(None)

    def record(self, stream: int) -> Event:
        self._time += 1
        return Event(stream, self._time)

    def done(self, event: Event) -> bool:
        return event.time <= max(self._finished.get(event.stream, 0), self._finished.get(None, 0))

    def finish(self, stream: int | None) -> None:
        self._finished[stream] = self._time


class Outcome(Record):
    calls: list[tuple[Literal["malloc", "free"], int]]
    address: int | None  # None where the pool raised MemoryError, and at other steps than "allocate"


class Ledger:
    """Follows a trace on a device of its own, making the calls that the pool made."""

    def __init__(self, capacity: int) -> None:
        self.device = Device(capacity)
        self.live: dict[int, Span] = {}
        self.freed: dict[Span, Event] = {}  # queued work may still use these
        self.mallocs: list[int] = []
        self.refusals = 0

    def follow(self, step: Step, outcome: Outcome) -> None:
        if step.verb == "finish":
            self.device.finish(step.stream)
        elif step.verb == "free" and step.array in self.live:
            self.freed[self.live.pop(step.array)] = self.device.record(step.stream)
        for verb, number in outcome.calls:
            self._malloc(number) if verb == "malloc" else self._free(number)
        if step.verb == "allocate":
            if outcome.address is not None:
                self._hand_out(step, Span(outcome.address, outcome.address + step.nbytes))
            elif step.nbytes <= self.device.capacity:
                raise self._needless_refusal(step)

    def _malloc(self, nbytes: int) -> None:
        try:
            self.device.malloc(nbytes)
            self.mallocs.append(nbytes)
        except MemoryError:
            self.refusals += 1

    def _free(self, address: int) -> None:
        if self._in_use(address):
            message = f"The pool gave the block at {address:#x} back to the device while an array was still using it."
            raise Foul("live_block_released", f"{message} Only idle blocks may go back.")
        self.device.free(address)

    def _in_use(self, address: int) -> bool:
        block = Span(address, address + self.device.blocks.get(address, 0))
        return any(block.overlaps(span) for span in self.live.values())

    def _hand_out(self, step: Step, span: Span) -> None:
        gave = f"`{call_text(step)}` returned {span.start:#x}"
        blocks = self.device.blocks.items()
        room = next((start + size - span.start for start, size in blocks if start <= span.start < start + size), None)
        if room is None:
            advice = "A block that went back to the device must leave your lists too."
            raise Foul("stale_block", f"{gave}, which is in no block that the pool holds. {advice}")
        if room < step.nbytes:
            advice = "Round up, never down, and ask the device for the rounded size."
            raise Foul("block_too_small", f"{gave}, where the block has room for only {room:,} bytes. {advice}")
        if span.start % ALIGNMENT:
            raise Foul("misaligned_block", f"{gave}, which is not a multiple of {ALIGNMENT}.")
        if any(span.overlaps(other) for other in self.live.values()):
            advice = "A block that you hand out must leave the free list."
            raise Foul("handed_out_twice", f"{gave}, where another array still lives. {advice}")
        self.freed = {old: event for old, event in self.freed.items() if not self.device.done(event)}
        for old in [old for old in self.freed if old.overlaps(span)]:
            if (stream := self.freed.pop(old).stream) != step.stream:
                raise Foul(
                    "reused_across_streams",
                    f"{gave}, which was freed on stream {stream}. That stream has not finished the work that uses it, "
                    f"so a kernel on stream {step.stream} could overwrite it too soon. "
                    "Another stream may have a block only once an event, recorded when it was freed, is done.",
                )
        self.live[step.array] = span

    def _needless_refusal(self, step: Step) -> Foul:
        used = sum(end - start for start, end in self.live.values())
        idle = sum(size for address, size in self.device.blocks.items() if not self._in_use(address))
        held = sum(self.device.blocks.values())
        message = (
            f"`{call_text(step)}` raised MemoryError, though arrays use only {used / 1e6:.1f} MB of the device's "
            f"{self.device.capacity / 1e6:.1f} MB. The pool holds {held / 1e6:.1f} MB"
        )
        if idle:
            advice = "Give idle blocks back to the device, and try again."
            return Foul("cache_not_released", f"{message}, of which {idle / 1e6:.1f} MB is idle. {advice}")
        return Foul("blocks_too_large", f"{message}, none of it idle: its blocks are far larger than their arrays.")


def call_text(step: Step) -> str:
    return f"{step.verb}({step.nbytes if step.verb == 'allocate' else 'address'}, stream={step.stream})"


def malloc_budget(steps: Sequence[Step]) -> int:
    return SPARE_MALLOCS + sum(step.verb == "allocate" for step in steps) // REQUESTS_PER_MALLOC


@fouls_fail()
def referee(start: Start, trace: Sequence[Sequence[Any]], capacity: int) -> None:
    """Hand the pool one step at a time, and make its calls again on a device that it cannot reach."""
    [process] = start(1)
    steps, ledger = [Step._make(step) for step in trace], Ledger(capacity)
    process.send(capacity)
    for number, step in enumerate(steps, start=1):
        array = ledger.live.get(step.array) if step.verb == "free" else None
        process.send([step, array and array.start])
        try:
            ledger.follow(step, process.receive(Outcome))
        except Foul as foul:
            raise Foul(foul.cause, f"Step {number}: {foul}") from None
    if len(ledger.mallocs) > malloc_budget(steps):
        raise _too_many_mallocs(ledger, steps)


def drive(make_pool: Callable[[Device], Any], line: Line) -> None:
    device, pool = Device(line.receive()), None
    for number in itertools.count(1):
        fields, freed = line.receive()
        step, address = Step._make(fields), None
        device.calls = []
        try:
            pool = make_pool(device) if pool is None else pool
            address = _perform(pool, device, step, freed)
        except Foul:
            pass  # the referee meets it too, on its own device
        except Exception as error:
            error.add_note(f"That was at step {number} of the trace, `{call_text(step)}`.")
            raise
        line.send({"calls": device.calls, "address": address})


def _perform(pool: Any, device: Device, step: Step, freed: int | None) -> int | None:
    if step.verb == "finish":
        device.finish(step.stream)
    elif freed is not None:
        pool.free(freed, step.stream)
    elif step.verb == "allocate":
        with contextlib.suppress(MemoryError):
            address = pool.allocate(step.nbytes, step.stream)
            if not hasattr(address, "__index__"):
                raise TypeError(f"`allocate` returned {address!r}, and should return an address or raise MemoryError")
            return operator.index(address)
    return None


def _too_many_mallocs(ledger: Ledger, steps: Sequence[Step]) -> Foul:
    count, sizes, budget = len(ledger.mallocs), len(set(ledger.mallocs)), malloc_budget(steps)
    message = f"The pool is safe, but it took {count} blocks from the device, and this trace allows {budget}."
    if not ledger.refusals and len(ledger.device.blocks) < count / 2:
        return Foul("nothing_cached", f"{message} It gives blocks back while the device still has room. Keep them.")
    if sizes > budget / 2:
        advice = "so a request seldom finds its own. Round sizes up to a few classes."
        return Foul("too_many_classes", f"{message} They have {sizes} different sizes, {advice}")
    if len({step.stream for step in steps}) > 1:
        advice = "Blocks are freed on one stream and wanted on another, which may have them once their event is done."
        return Foul("never_crosses_streams", f"{message} {advice}")
    if ledger.refusals > 2:
        advice = "Its idle blocks are the wrong size too often: try classes that are powers of two."
        return Foul("cache_thrashes", f"{message} The device was full {ledger.refusals} times. {advice}")
    advice = "The stream that freed a block may have it again at once, even if its event is not done."
    return Foul("not_reused_on_its_stream", f"{message} {advice}")
