"""The estimate of a whole plan: its launches and fills, one after another."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Literal

import numpy as np

from autograder.cards import Card
from autograder.devices.base import as_bytes
from autograder.devices.simulator.launch import Session
from autograder.devices.simulator.layout import WIDEST_ACCESS
from autograder.devices.simulator.storage import Storage
from autograder.findings import fault
from autograder.plan import Fill, Launch, Plan
from autograder.startup import fewer_collections
from autograder.time_model import limits, rates
from autograder.time_model.block_work import BlockWork
from autograder.time_model.bounds import PEAKS, bound
from autograder.time_model.caches import l2_misses
from autograder.time_model.causes import explained
from autograder.time_model.estimates import Estimate, StepTime, costliest, rounded
from autograder.time_model.machine_code import machine_code
from autograder.time_model.resources import Usage, usage
from autograder.time_model.tracing import follow
from autograder.time_model.units import Unit
from autograder.time_model.waves import waves_of

MODELLED_CARD = rates.CARD
_PATTERN_BYTES = 1 << 20  # of a buffer that stand for all of it


def is_modelled(card: Card) -> bool:
    """Return whether a card is the one that was measured, under whatever name."""
    return card.target == MODELLED_CARD.target


def has_bound(card: Card) -> bool:
    """Return whether a card is one of those whose published peaks stand in for microbenchmarks."""
    return card.name in PEAKS


def assemble_all(plans: Sequence[Plan], card: Card) -> None:
    """Make the machine code of these plans' kernels ahead of need, on several cores."""
    kernels = {launch.kernel for plan in plans for launch in plan.launches}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda kernel: machine_code(kernel, card.arch), kernels))


def bare_seconds(nbytes: int, motion: Literal["read", "copy"]) -> float:
    """Return the estimate of a bare read or copy that moves so many bytes."""
    each = rates.DRAM_READ if motion == "read" else (rates.DRAM_READ + rates.DRAM_WRITE + rates.DRAM_TURNING) / 2
    return rounded(rates.LAUNCH_SECONDS + (rates.DRAM_LATENCY + nbytes * each / MODELLED_CARD.sm_count) / rates.CLOCK)


@fewer_collections()
def estimate(plan: Plan, inputs: Mapping[str, np.ndarray], card: Card, planned_for: Card) -> Estimate:
    """Return a plan's estimate on an H100, or its rough bound on another card. Raises AnswerError if it cannot run."""
    storages = {
        name: Storage(_pattern(inputs.get(name), each.nbytes), repeats=True) for name, each in plan.buffers.items()
    }
    session, times, works, warm = (
        Session.on(plan, storages, planned_for.target),
        [],
        list[BlockWork](),
        dict[str, int](),
    )
    stored = set[str]()
    for step in plan.steps:
        if isinstance(step, Fill):
            session.fill(step)
            times.append(_fill_time(step, card))
            warm[step.start.buffer] = step.nbytes
            continue
        code = machine_code(step.kernel, card.arch)
        fits = _usage(step, code.cubin, card)
        work = BlockWork(step, follow(step, session, stored), code, fits, () if l2_misses(sum(warm.values())) else warm)
        time = explained(waves_of(work)) if is_modelled(card) else bound(work, card)
        times.append(replace(time, seconds=time.seconds * _unseen(work)))
        works.append(work)
        touched = {region.name: region.nbytes for region in work.trace.spans}
        warm = touched if l2_misses(sum((warm | touched).values())) else warm | touched
    seconds, requests = sum(each.seconds for each in times), sum(x.shared_requests * x.usage.blocks for x in works)
    by_limit = {each.limited_by: sum(x.seconds for x in times if x.limited_by == each.limited_by) for each in times}
    return Estimate(
        seconds=rounded(max(seconds, 1e-9)),
        card=MODELLED_CARD.name if is_modelled(card) else card.name,
        limited_by=max(by_limit, key=lambda limit: by_limit[limit], default=limits.LAUNCHES),
        is_bound=not is_modelled(card) or any(work.trace.is_cut or work.trace.hides_work for work in works),
        lines=costliest(
            [replace(line, share=line.share * each.seconds / seconds) for each in times for line in each.lines]
        ),
        kernels=tuple({work.launch.kernel: work.usage for work in works}.values()),
        conflicts=sum(x.conflicts * x.usage.blocks for x in works) / requests if requests else None,
    )


def _pattern(array: np.ndarray | None, nbytes: int) -> np.ndarray:
    """Return the start of an input, or zeros. An array that repeats one row is no more than that row."""
    if array is None or not array.size:
        return np.zeros(min(-(-max(nbytes, 1) // WIDEST_ACCESS) * WIDEST_ACCESS, _PATTERN_BYTES), np.uint8)
    while array.ndim and not array.strides[0]:
        array = array[0, ...]
    data = as_bytes(array.flat[: _PATTERN_BYTES // array.itemsize])
    return np.resize(data, -(-len(data) // WIDEST_ACCESS) * WIDEST_ACCESS)


def _usage(launch: Launch, cubin: bytes, card: Card) -> Usage:
    found = usage(launch, cubin, card.target)
    assert found is not None
    if found.occupancy and not found.occupancy.blocks:
        raise fault(
            "launch_error",
            f"`{launch.kernel.name}` cannot be launched on the {card.name}: a block of {found.threads} threads with "
            f"{found.registers} registers each and {found.shared_bytes:,} bytes of shared memory fits on no SM.",
            advice="Use smaller blocks, or tell the compiler their size with `__launch_bounds__`.",
        )
    return found


def _fill_time(fill: Fill, card: Card) -> StepTime:
    writing = fill.nbytes * rates.DRAM_WRITE / MODELLED_CARD.sm_count / rates.CLOCK
    limit = limits.DRAM if writing > rates.FILL_SECONDS else limits.LAUNCHES
    return StepTime((rates.FILL_SECONDS + writing) * is_modelled(card), limit)


def _unseen(work: BlockWork) -> float:
    """Return how many times longer a launch is than a trace that was cut short, if it reads its arrays once."""
    if not work.trace.is_cut:
        return 1
    seen = work.usage.blocks * (
        work.demand[Unit.DRAM_READ] / rates.DRAM_READ + work.demand[Unit.DRAM_WRITE] / rates.DRAM_WRITE
    )
    return max(float(sum(region.nbytes for region in work.trace.spans) / seen), 1) if seen else 1
