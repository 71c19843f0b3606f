"""The mbarrier instructions. `mbarriers` holds their state."""

from collections.abc import Iterator

import numpy as np

from autograder.devices.simulator.instructions.decoder import Decoder, Reader, decodes, reader, writer
from autograder.devices.simulator.instructions.transfer import ORDERINGS, Locator, locator, state_space
from autograder.devices.simulator.lanes import Lane, Lanes, first_lane
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.mbarriers import MBARRIER_BYTES, Mbarriers
from autograder.devices.simulator.operands import Constant, Operand
from autograder.devices.simulator.values import Value, blend, scalar
from autograder.devices.simulator.waiting import Stall, Wait
from autograder.findings import fault

_COST = (30_000, 0)


def mbarrier_locator(decoder: Decoder, operand: Operand, space: str = "") -> Locator:
    """Take the modifiers that all mbarrier instructions have. A relaxed arrival or wait orders as any other does."""
    space = space or state_space(decoder)
    decoder.ignore(*ORDERINGS, "b64")
    return locator(decoder, operand, space, MBARRIER_BYTES, MBARRIER_BYTES, "uses")


def multicast_targets(machine: Machine, lanes: Lanes, masks: Reader, line: int) -> Iterator[tuple[Lanes, Value | None]]:
    """Yield, for each rank of a cluster, the lanes whose mask names it, and its blocks as an `Access.owner`."""
    batch, mask = machine.batch, masks(machine.registers).astype(np.int64)
    if (beyond := lanes.on & (mask >> batch.cluster_size != 0)).any():
        lane = first_lane(beyond)
        raise fault(
            "out_of_bounds",
            f"A multicast names a block that its cluster of {batch.cluster_size} does not have.",
            machine.site(line, lane, f"passes the mask {batch.pick(mask, lane):#b}"),
            advice="The mask has one bit for each rank in the cluster. Check it, and the launch's `cluster=`.",
        )
    for rank in range(batch.cluster_size):
        if sending := lanes.where(mask >> rank & 1 == 1):
            yield sending, batch.row - batch.rank + rank if batch.cluster_size > 1 else None


@decodes("mbarrier.init", cost=_COST)
def _initialize(decoder: Decoder) -> Step:
    locate, (count,) = mbarrier_locator(decoder, decoder.operands[0]), decoder.sources("u32")

    def step(machine: Machine) -> None:
        for barrier, access in machine.state(Mbarriers).find(locate(machine, machine.lanes), valid=False):
            barrier.initialize(access, count(machine.registers))

    return step


@decodes("mbarrier.inval", cost=_COST)
def _invalidate(decoder: Decoder) -> Step:
    locate = mbarrier_locator(decoder, decoder.operands[0])

    def step(machine: Machine) -> None:
        for barrier, access in machine.state(Mbarriers).find(locate(machine, machine.lanes), valid=False):
            barrier.invalidate(access)

    return step


@decodes("mbarrier.expect_tx", "mbarrier.complete_tx", cost=_COST)
def _transaction(decoder: Decoder) -> Step:
    locate, (nbytes,) = mbarrier_locator(decoder, decoder.operands[0]), decoder.sources("u32")
    expects = decoder.name == "mbarrier.expect_tx"

    def step(machine: Machine) -> None:
        for barrier, access in machine.state(Mbarriers).find(locate(machine, machine.lanes)):
            (barrier.expect if expects else barrier.deliver)(access, nbytes(machine.registers))

    return step


@decodes("mbarrier.arrive", "mbarrier.arrive_drop", cost=_COST)
def _arrive(decoder: Decoder) -> Step:
    token, address, operand = (*decoder.operands, Constant(1))[:3]
    expects, drops = decoder.flag("expect_tx"), decoder.name.endswith("drop")
    decoder.ignore("noComplete")
    locate, write, amount = mbarrier_locator(decoder, address), writer(token, "b64"), reader(operand, "u32")
    one = scalar(np.uint32(1))

    def step(machine: Machine) -> None:
        number, tokens = amount(machine.registers), None
        for barrier, access in machine.state(Mbarriers).find(locate(machine, machine.lanes)):
            tokens = barrier.token() if tokens is None else blend(access.lanes.on, barrier.token(), tokens)
            for listen in machine.observers.on_arrive:
                listen(access)
            if expects:
                barrier.expect(access, number)
            barrier.arrive(access, one if expects else number, drops=drops)
        assert tokens is not None
        write(machine.registers, tokens)

    return step


@decodes("mbarrier.pending_count")
def _pending_count(decoder: Decoder) -> Step:
    return decoder.compute(lambda token: (token >> 32).astype(np.uint32), "u32", decoder.one_of("b64"))


class _PhaseWait(Wait):
    holds_warp = may_fail = True

    def __init__(self, line: int, locate: Locator, parity: Reader) -> None:
        super().__init__(line)
        self._locate, self._parity = locate, parity

    def ready(self, machine: Machine) -> Value:
        ready = scalar(np.False_)
        for barrier, access in machine.state(Mbarriers).find(self._locate(machine, machine.lanes)):
            if access.owner is not None:
                raise fault(
                    "out_of_bounds",
                    "A thread waits on an mbarrier of another block, where it can only arrive.",
                    machine.site(self.line, access.lanes.first, f"waits on {barrier.name}"),
                    advice="Give each block an mbarrier of its own to wait on, and let the others arrive at it.",
                )
            ready = ready | access.lanes.on & barrier.has_ended(self._parity(machine.registers))
        return ready

    def explain(self, machine: Machine, lane: Lane) -> Stall:
        found = machine.state(Mbarriers).find(self._locate(machine, machine.lanes))
        barrier = next(barrier for barrier, access in found if machine.batch.pick(access.lanes.on, lane))
        return barrier.explain(self.line, lane)

    def run(self, machine: Machine) -> Value:
        """Let the lanes whose phase has ended see it, and return which those are."""
        ended, passed = scalar(np.False_), 0
        for barrier, access in machine.state(Mbarriers).find(self._locate(machine, machine.lanes), valid=False):
            if lanes := access.lanes.where(barrier.has_ended(self._parity(machine.registers))):
                barrier.observe(lanes, self.line)
                ended, passed = ended | lanes.on, passed + lanes.size
        return scalar(np.True_) if passed == machine.lanes.size else ended


@decodes("mbarrier.test_wait", "mbarrier.try_wait", cost=(80_000, 0))
def _wait(decoder: Decoder) -> Step:
    """Decode a wait, which blocks while any other thread can run. A token's lowest bit is its phase's parity."""
    result, address, phase = decoder.operands[:3]
    parity = reader(phase, "u32" if decoder.flag("parity") else "u64")
    wait = decoder.wait = _PhaseWait(decoder.line, mbarrier_locator(decoder, address), parity)
    write = writer(result, "pred")
    return lambda machine: write(machine.registers, wait.run(machine))
