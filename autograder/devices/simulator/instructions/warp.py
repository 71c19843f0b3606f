"""Instructions in which the threads of a warp meet: __syncwarp, shuffles, votes and reductions."""

from collections.abc import Callable
from functools import partial

import numpy as np

from autograder.devices.simulator.instructions.decoder import Decoder, Reader, Writer, decodes, items, reader, writer
from autograder.devices.simulator.lanes import ballot, first_lane
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.values import DTYPES, REDUCTIONS, WARP, Value, integer
from autograder.findings import AnswerError, Site, fault

_LANE = np.arange(WARP, dtype=np.uint32)
_WHOLE_WARP = 0xFFFFFFFF


@decodes("bar.warp", cost=(8_000, 1))
def _sync_warp(decoder: Decoder) -> Step:
    decoder.one_of("sync")
    members, line = reader(decoder.operands[0], "b32"), decoder.line

    def step(machine: Machine) -> None:
        _join(machine, members(machine.registers), line)
        machine.order.sync_warp(machine.lanes, machine.everyone)

    return step


@decodes("elect", cost=(30_000, 4))
def _elect(decoder: Decoder) -> Step:
    """Elect the lowest lane that takes part."""
    decoder.one_of("sync")
    (members,), line = decoder.sources("b32"), decoder.line
    leader, is_leader = items(decoder.operands[0])
    write_leader, write = writer(leader, "b32"), writer(is_leader, "pred")

    def step(machine: Machine) -> None:
        partners = _partners(machine, members(machine.registers), line)
        lowest = np.bitwise_count(~partners & partners - 1).astype(np.uint32)
        write_leader(machine.registers, lowest)
        write(machine.registers, lowest == machine.batch.thread % WARP)

    return step


@decodes("shfl", cost=(35_000, 3))
def _shuffle(decoder: Decoder) -> Step:
    decoder.one_of("sync")
    mode, kind, line = decoder.one_of("up", "down", "bfly", "idx"), decoder.one_of("b32"), decoder.line
    sources = decoder.sources(kind, kind, kind, kind)
    result, in_range, *_ = (*items(decoder.operands[0]), None)
    write, write_in_range = writer(result, kind), writer(in_range, "pred")

    def step(machine: Machine) -> None:
        value, selector, control, members = (source(machine.registers) for source in sources)
        _meet(machine, members, line)
        thread = machine.batch.thread
        lane, valid = source_lane(mode, (thread % WARP).astype(np.uint32), selector & 31, control)
        source = thread - thread % WARP + lane
        shuffled = _gather(value, source)
        if not machine.lanes.full or members.ndim or members != _WHOLE_WARP:
            named = members >> lane & 1 == 1
            supplied = named & _gather(machine.lanes.on, source)
            if (unsupplied := machine.lanes.on & ~supplied).any():
                machine.undefined.note(
                    ("shuffle", line), partial(_absent_source, machine, line, unsupplied, lane, named)
                )
                shuffled = np.where(supplied, shuffled, integer(machine.undefined.bits(("shuffle", line)), value.dtype))
        write(machine.registers, shuffled)
        write_in_range(machine.registers, valid)
        machine.counts[line].shuffles += machine.lanes.warps

    return step


def _absent_source(machine: Machine, line: int, unsupplied: Value, source: Value, named: Value) -> AnswerError:
    lane = first_lane(unsupplied)
    why = "does not run this line" if machine.batch.pick(named, lane) else "the mask leaves out"
    return fault(
        "barrier_divergence",
        "Your result depends on a shuffle from a lane that takes no part in it, and such a value is undefined.",
        machine.site(line, lane, f"reads from lane {machine.batch.pick(source, lane)}, which {why}"),
        advice="Let all 32 threads run the shuffle, with a neutral value in those that have no data, "
        "or use the result only where its lane takes part.",
    )


def source_lane(mode: str, lane: Value, selector: Value, control: Value) -> tuple[Value, Value]:
    """Return each lane's source, and whether it is in range. `control` holds a segment's mask and its last lane."""
    segment = control >> 8 & 31
    limit = lane & segment | control & 31 & ~segment
    if mode == "up":
        source, valid = lane - selector, lane >= limit + selector
    else:
        source = (
            lane + selector
            if mode == "down"
            else lane ^ selector
            if mode == "bfly"
            else lane & segment | selector & ~segment
        )
        valid = source <= limit
    return np.where(valid, source, lane), valid


def _gather(value: Value, source: Value) -> Value:
    if not value.ndim or value.shape[1] == 1:
        return value
    return value.take(source[0], axis=1) if len(source) == 1 else np.take_along_axis(value, source, axis=1)


@decodes("vote", cost=(30_000, 4))
def _vote(decoder: Decoder) -> Step:
    decoder.one_of("sync")
    outcomes: dict[str, Callable[[Value, Value], Value]] = {
        "ballot": lambda ayes, voters: ayes,
        "any": lambda ayes, voters: ayes != 0,
        "all": lambda ayes, voters: ayes == voters,
        "uni": lambda ayes, voters: (ayes == 0) | (ayes == voters),
    }
    outcome, write = outcomes[decoder.one_of(*outcomes)], writer(decoder.operands[0], decoder.kind())
    (condition, members), line = decoder.sources("pred", "b32"), decoder.line

    def step(machine: Machine) -> None:
        voters = _partners(machine, members(machine.registers), line)
        ayes = ballot(machine.lanes.on & condition(machine.registers)).repeat(WARP, axis=1) & voters
        write(machine.registers, outcome(ayes, voters))

    return step


@decodes("activemask", cost=(5_000, 2))
def _active_mask(decoder: Decoder) -> Step:
    write = writer(decoder.operands[0], decoder.one_of("b32"))
    return lambda machine: write(machine.registers, machine.lanes.ballots.repeat(WARP, axis=1))


@decodes("redux", cost=(60_000, 80))
def _reduce(decoder: Decoder) -> Step:
    decoder.one_of("sync")
    operation, kind, line = decoder.one_of(*REDUCTIONS), decoder.one_of("s32", "u32", "b32", "f32"), decoder.line
    (source, members), write = decoder.sources(kind, "b32"), writer(decoder.operands[0], kind)
    if kind == "f32":
        source, write = _ordered_as_integers(decoder, operation, source, write)
    dtype = DTYPES["s32" if kind == "f32" else kind]
    neutral = integer({"min": np.iinfo(dtype).max, "max": np.iinfo(dtype).min, "and": -1}.get(operation, 0), dtype)

    def step(machine: Machine) -> None:
        batch = machine.batch
        partners = batch.by_warp(_partners(machine, members(machine.registers), line))
        if machine.lanes.full and (partners == partners[..., :1]).all():
            partners = partners[..., :1]  # one reduction serves the whole warp
        terms = np.where(
            partners[..., None] >> _LANE & 1, batch.by_warp(source(machine.registers))[:, :, None], neutral
        )
        reduced = REDUCTIONS[operation].reduce(terms, axis=-1, dtype=dtype)
        write(machine.registers, np.broadcast_to(reduced, (*reduced.shape[:2], WARP)).reshape(len(reduced), -1))

    return step


def _ordered_as_integers(decoder: Decoder, operation: str, source: Reader, write: Writer) -> tuple[Reader, Writer]:
    """Wrap a reader and a writer of floats, to give integers in the same order. NaN loses to all, or beats all."""
    takes_magnitudes, largest = decoder.flag("abs"), np.int32(0x7FFFFFFF)
    nan = largest if decoder.flag("NaN") == (operation == "max") else ~largest

    def reflect(bits: Value) -> Value:
        return np.where(bits < 0, bits ^ largest, bits)

    def read(registers: list[Value]) -> Value:
        value = np.abs(source(registers)) if takes_magnitudes else source(registers)
        return np.where(np.isnan(value), nan, reflect(value.view(np.int32)))

    return read, lambda registers, ranks: write(registers, np.where(ranks == nan, largest, reflect(ranks)))


@decodes("match", cost=(60_000, 40))
def _match(decoder: Decoder) -> Step:
    decoder.one_of("sync")
    needs_all, line = decoder.one_of("any", "all") == "all", decoder.line
    source, members = decoder.sources(decoder.one_of("b32", "b64"), "b32")
    result, agreed, *_ = (*items(decoder.operands[0]), None)
    write, write_agreed = writer(result, "b32"), writer(agreed, "pred")

    def step(machine: Machine) -> None:
        partners = _partners(machine, members(machine.registers), line)
        values = machine.batch.by_warp(source(machine.registers))
        alike = ballot((values[..., None] == values[:, :, None]).reshape(len(values), -1)) & partners
        write(machine.registers, alike * (alike == partners) if needs_all else alike)
        write_agreed(machine.registers, alike == partners)

    return step


def _partners(machine: Machine, members: Value, line: int) -> Value:
    """Return, for each lane, the bits of the lanes that take part with it."""
    _meet(machine, members, line)
    return machine.lanes.ballots.repeat(WARP, axis=1) & members


def _join(machine: Machine, members: Value, line: int) -> None:
    machine.order.meet_warp(machine.lanes, machine.everyone)
    if not members.ndim and members == _WHOLE_WARP:
        return
    lane = (machine.batch.thread % WARP).astype(np.uint32)
    if (outside := machine.lanes.on & (members >> lane & 1 == 0)).any():
        first = first_lane(outside)
        raise fault(
            "barrier_divergence",
            "A thread calls a warp function with a mask that leaves out its own lane.",
            machine.site(
                line, first, f"is lane {first[1] % WARP}, and passes {machine.batch.pick(members, first):#010x}"
            ),
            advice="The mask has one bit for each lane that makes the call: 0xffffffff for a whole warp.",
        )


def _missed_meetings(_: Machine) -> dict[int, Value]:
    """Start the record, by line, of the lanes that a shuffle or vote named and that did not come."""
    return {}


def _meet(machine: Machine, members: Value, line: int) -> None:
    """Note the lanes that a mask names and that are absent, which is harmless if they go on to exit.

    If it goes on to another shuffle or vote instead, the GPU pairs up the wrong two, or hangs.
    """
    _join(machine, members, line)
    lanes, missed_meetings = machine.lanes, machine.state(_missed_meetings)
    for earlier, missing in missed_meetings.items():
        if (late := lanes.on & missing).any():
            part = machine.batch.launch.kernel.part
            raise fault(
                "barrier_divergence",
                "The threads of one warp do not all reach the same shuffle or vote.",
                Site(part=part, line=earlier, note="the mask here names threads that skip this line"),
                machine.site(line, first_lane(late), "is one of them, and arrives here instead"),
                advice="Let all 32 threads run the shuffle, and give those that have no data a neutral value.",
            )
    if (
        lanes.size < machine.alive.size
        and (elsewhere := (machine.alive.ballots & ~lanes.ballots) * (lanes.ballots != 0)).any()
    ):
        named = np.bitwise_or.reduce(machine.batch.by_warp(members * lanes.on), axis=-1)
        missing = ((named & elsewhere)[..., None] >> _LANE & 1).astype(bool)
        if missing.any():
            known = missed_meetings.get(line, False)
            missed_meetings[line] = missing.reshape(len(missing), -1) | known
