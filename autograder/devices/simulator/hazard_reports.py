"""The findings for a touch of shared memory that is in no fixed order with an asynchronous operation."""

from dataclasses import dataclass

from autograder.devices.simulator.asynchronous import AsyncOperation
from autograder.devices.simulator.lanes import Batch, Lane
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.mbarriers import PARITY_ADVICE, Mbarriers
from autograder.devices.simulator.storage import Access, name_region
from autograder.findings import AnswerError, Kind, Site, fault

_RELEASE = (
    "Reuse a buffer only when all its readers are done: let them arrive at an mbarrier after their last read, "
    "and wait for that before you refill it, or put a barrier between the two."
)


@dataclass(frozen=True)
class Party:
    """The earlier of two accesses."""

    line: int
    agent: int
    verb: str
    operation: AsyncOperation | None = None  # None for a thread's own load or store
    barrier: int | None = None  # the agent of the mbarrier that the operation signals
    was_waited_for: bool = False  # by its own thread


def unordered(
    machine: Machine, access: Access, verb: str, operation: AsyncOperation | None, other: Party
) -> AnswerError:
    batch, lane, array = machine.batch, access.lanes.first, name_region(access.region)
    name, subject = batch.name_in_cluster(lane[0], other.agent), f"A {operation.name if operation else 'thread'}"
    rank, thread = divmod(other.agent, batch.width)
    other_lane = lane[0] - lane[0] % batch.cluster_size + rank, thread
    if other.operation:
        doing = "reading" if other.verb == "reads" else "writing"
        message = f"{subject} {verb} a part of {array} that an earlier {other.operation.name} may still be {doing}."
        earlier = _why_unfinished(machine, access, other, other_lane)
        advice = other.operation.advice
        if other.was_waited_for or (other.verb == "reads" and operation):
            advice += f" {_RELEASE}" if other.verb == "reads" else " A barrier must follow a wait by another thread."
    else:
        doing = "may still be reading" if other.verb == "reads" else "may not have written yet"
        message = f"{subject} {verb} a part of {array} that a thread {doing}."
        earlier = [batch.site(other.line, f"{name} {other.verb} it, with no barrier between them")]
        advice = _RELEASE
        if other.verb != "reads":
            advice = "After the stores, let every thread run fence.proxy.async and then a barrier, before this starts."
    sites = [_first_site(machine, access, verb, operation), *earlier]
    barriers = list(machine.state(Mbarriers))
    signalled = [each for each in barriers if other.barrier == each.agents[lane[0]]]
    waits = [each.waits.stale(lane, even_the_first=True) for each in signalled if verb == "reads"]
    if other.verb == "reads" and not (other.operation and other.operation.pipeline is not None):
        waits += [each.waits.stale(other_lane, even_the_first=True) for each in barriers]
    waits += [each.waits.stale(lane, even_the_first=False) for each in barriers if verb != "reads"]
    kind: Kind = "unwritten_shared" if verb == "reads" and other.operation else "race"
    if stale := next(filter(None, waits), None):
        sites, advice = [*sites[:2], stale], f"Check which phase that wait names. {PARITY_ADVICE}"
    elif verb == "reads" and any(each.waits.seen[lane] for each in signalled):
        kind = "race"
        advice = (
            "If this read is meant for the buffer's earlier content, the buffer was released too soon: arrive at its "
            f"`empty` mbarrier only after the last read. Otherwise: {advice[0].lower()}{advice[1:]}"
        )
    elif operation and access.owner is not None and batch.pick(access.owner, lane) != lane[0]:
        advice = (
            "A copy into another block must wait for that block's readers too. "
            "Let them arrive at the `empty` mbarrier of every block that sends to them, and count them there."
        )
    return fault(kind, message, *sites, advice=advice)


def _why_unfinished(machine: Machine, access: Access, other: Party, starter: Lane) -> list[Site]:
    """Return the site of an operation that may not have ended, and of the wait that could be thought to cover it."""
    assert other.operation
    batch, lane, barriers = machine.batch, access.lanes.first, machine.state(Mbarriers)
    started = f"started the earlier {other.operation.name} that {other.verb} it"
    if other.was_waited_for:
        return [machine.site(other.line, starter, f"{started}, and no barrier follows its wait for that")]
    if missed := missing_wait(batch, other.operation, starter):
        return [machine.site(other.line, starter, started), missed]
    if other.barrier is None:
        return [machine.site(other.line, starter, f"{started}, and nothing waits for its end first")]
    owner = lane[0] if access.owner is None else int(batch.pick(access.owner, lane))
    if other.operation.pipeline is not None and barriers.uncommitted_on[starter[0]]:
        started += ", and no commit has followed, so no mbarrier tells of its end"
    elif owner != lane[0]:
        started += f", and no thread of {batch.block_name(owner)} has passed on that it has ended"
    else:
        started += ", and no wait has shown that it has ended"
    sites = [machine.site(other.line, starter, started)]
    if waits := barriers.last_waits(lane):
        sites.append(waits.latest(lane, f"which can end before that {other.operation.name} does"))
    return sites


def missing_wait(batch: Batch, operation: AsyncOperation, lane: Lane) -> Site | None:
    """Return the site of a lane's latest wait for groups, if that left its operation in flight."""
    wait = operation.missed_by
    if not wait or not batch.pick(wait.lanes.on, lane):
        return None
    if batch.pick(operation.group, lane) >= batch.pick(wait.committed, lane):
        return batch.site(wait.line, f"this wait comes before the {operation.name}'s commit")
    newest = "the newest group" if wait.allowed == 1 else f"the {wait.allowed} newest groups"
    return batch.site(wait.line, f"this wait leaves {newest} in flight")


def missing_fence(
    machine: Machine, access: Access, verb: str, operation: AsyncOperation | None, other: Party
) -> AnswerError:
    assert operation
    writer = machine.batch.name_in_cluster(access.lanes.first[0], other.agent)
    return fault(
        "race",
        f"A {operation.name} may not see what threads have stored in {name_region(access.region)}: "
        "it reads shared memory through the asynchronous proxy.",
        _first_site(machine, access, verb, operation),
        machine.batch.site(other.line, f"{writer} writes it, with no proxy fence afterwards"),
        advice="Let every thread that stores run `fence.proxy.async` after its stores, and before the barrier.",
    )


def wrong_swizzle(
    machine: Machine, access: Access, operation: AsyncOperation, other: Party, read: int, written: int
) -> AnswerError:
    expected = f"a swizzle of {read} bytes" if read else "no swizzle"
    return fault(
        "misaligned",
        f"A {operation.name} reads {name_region(access.region)} with {expected}, which is not how it was written.",
        _first_site(machine, access, "reads", operation),
        machine.batch.site(other.line, f"this copy wrote it with a swizzle of {written} bytes"),
        advice="Give the descriptor and the tensor map the same swizzle. "
        "In a matrix descriptor, bits 62 and 63 are 1 for 128 bytes, 2 for 64 and 3 for 32.",
    )


def wrong_kind(machine: Machine, access: Access, operation: AsyncOperation, other: Party, kind: str) -> AnswerError:
    read, written = ("FP16", "BF16") if kind == "f16" else ("BF16", "FP16")
    return fault(
        "device_fault",
        f"A {operation.name} reads {name_region(access.region)} as {read}, but the tile holds {written}.",
        _first_site(machine, access, "reads", operation),
        machine.batch.site(other.line, f"this copy wrote it from a tensor of {written}"),
        advice="Give the product the tensor's type. A wgmma names it. In tcgen05's instruction descriptor, bits 7 "
        "and 10 are 0 for an A and a B in FP16, and 1 in BF16.",
    )


def off_pattern(machine: Machine, access: Access, operation: AsyncOperation, line: int, swizzle: int) -> AnswerError:
    return fault(
        "misaligned",
        f"A {operation.name} reads a tile of {name_region(access.region)} with a swizzle of {swizzle} bytes, "
        f"but the tile does not start at a multiple of {8 * swizzle:,} bytes, where that pattern begins.",
        _first_site(machine, access, "reads", operation),
        machine.batch.site(line, "threads store the tile here"),
        advice=f"Declare the array with __align__(1024), and keep each tile's offset a multiple of {8 * swizzle:,}.",
    )


def _first_site(machine: Machine, access: Access, verb: str, operation: AsyncOperation | None) -> Site:
    lane, batch = access.lanes.first, machine.batch
    what = f"byte {int(access.offset):,} of {name_region(access.region)}"
    if not operation:
        what = access.element_name(lane, min(access.width, 4))
    if access.owner is not None and (owner := int(batch.pick(access.owner, lane))) != lane[0]:
        what += f" in {batch.block_name(owner)}"
    return machine.site(
        access.line, lane, f"starts a {operation.name} that {verb} {what}" if operation else f"{verb} {what}"
    )
