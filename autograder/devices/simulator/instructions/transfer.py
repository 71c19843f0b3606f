"""Moves, loads, stores and address conversions."""

from collections.abc import Callable

import numpy as np

from autograder.devices.simulator.instructions.decoder import COMPOUND, Decoder, decodes, items, reader, writer
from autograder.devices.simulator.lanes import Lanes
from autograder.devices.simulator.layout import RANK_SHIFT, WIDEST_ACCESS, WINDOWS
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.memory import Reference
from autograder.devices.simulator.operands import Address, Operand, Register
from autograder.devices.simulator.storage import Access, name_region
from autograder.devices.simulator.values import DTYPES, UnsupportedError, blend, scalar
from autograder.findings import fault

# Memory is always coherent here, so scopes and cache hints change nothing. Semantics matter only to the checks.
SEMANTICS = ("relaxed", "acquire", "release", "acq_rel", "volatile", "cv")
ORDERINGS = ("weak", "relaxed", "acquire", "release", "acq_rel", "volatile", "cta", "cluster", "gpu", "sys")
CACHE_HINTS = ("nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1", "L2")

Locator = Callable[[Machine, Lanes], list[Access]]


def state_space(decoder: Decoder) -> str:
    """Take the next state space. That of a whole cluster's shared memory is "cluster"."""
    shared = ("shared", "shared::cta", "shared::cluster")
    space = decoder.choice("global", *shared, "local", "const", "param", "param::entry", "param::func")
    return "cluster" if space == "shared::cluster" else space.partition("::")[0] or "generic"


def locator(
    decoder: Decoder, operand: Operand, space: str, itemsize: int, width: int, verb: str, semantics: str = ""
) -> Locator:
    """Return a function that finds and checks what an address operand points to."""
    if not isinstance(operand, Address) or width not in (1, 2, 4, 8, 16, WIDEST_ACCESS):
        raise UnsupportedError
    if verb in ("writes", "updates") and space in ("shared", "cluster", "generic"):
        decoder.shared_store_width = width
    is_narrow = isinstance(operand.base, Register) and operand.base.size == 4
    base = reader(operand.base, "u32" if is_narrow else "u64")
    reference = Reference(space, operand.offset, itemsize, width, verb, decoder.line, operand.arrays, semantics)

    anchor = reader(operand.anchor, "u64") if operand.anchor and space in ("shared", "generic") else None

    def locate(machine: Machine, lanes: Lanes) -> list[Access]:
        if anchor:
            return machine.memory.access_near(anchor(machine.registers), reference, base(machine.registers), lanes)
        return machine.memory.access(reference, base(machine.registers), lanes)

    def locate_global(machine: Machine, lanes: Lanes) -> list[Access]:
        accesses = locate(machine, lanes)
        if stray := next((access for access in accesses if access.region.space != "global"), None):
            raise fault(
                "device_fault",
                f"A thread {verb} {width} bytes at once in {stray.region.space} memory.",
                machine.site(reference.line, stray.lanes.first, f"{verb} {name_region(stray.region)}"),
                advice="Only global memory takes accesses this wide. Use two of 16 bytes.",
            )
        return accesses

    return locate_global if width == WIDEST_ACCESS else locate


@decodes("ld", "ldu", cost=(3_000, 1.5))
def _load(decoder: Decoder) -> Step:
    space, kind, semantics = state_space(decoder), decoder.kind(), decoder.choice(*SEMANTICS)
    decoder.ignore(*ORDERINGS, *CACHE_HINTS, "v2", "v4", "v8")
    dtype, writers = DTYPES[kind], [writer(item, kind) for item in items(decoder.operands[0])]
    locate = locator(
        decoder, decoder.operands[1], space, dtype.itemsize, dtype.itemsize * len(writers), "reads", semantics
    )

    def step(machine: Machine) -> None:
        accesses = locate(machine, machine.lanes)
        values = machine.load(accesses[0], dtype)
        for access in accesses[1:]:
            loaded = machine.load(access, dtype)
            values = [blend(access.lanes.on, new, old) for new, old in zip(loaded, values, strict=True)]
        for position, write in enumerate(writers):
            write(machine.registers, values[position])

    return step


@decodes("st")
def _store(decoder: Decoder) -> Step:
    space, kind, semantics = state_space(decoder), decoder.kind(), decoder.choice(*SEMANTICS)
    decoder.ignore(*ORDERINGS, *CACHE_HINTS, "v2", "v4", "v8")
    itemsize, sources = DTYPES[kind].itemsize, [reader(item, kind) for item in items(decoder.operands[1])]
    locate = locator(decoder, decoder.operands[0], space, itemsize, itemsize * len(sources), "writes", semantics)

    def step(machine: Machine) -> None:
        values = [source(machine.registers) for source in sources]
        for access in locate(machine, machine.lanes):
            machine.store(access, values)

    return step


@decodes("mov", cost=(600, 0))
def _move(decoder: Decoder) -> Step:
    kind = decoder.kind()
    results, sources = items(decoder.operands[0]), items(decoder.operands[1])
    if len(results) == len(sources) == 1:
        decoder.operands = result, source = results[0], sources[0]
        size = DTYPES[kind].itemsize if kind != "pred" else 0  # a predicate may be negated
        if isinstance(result, Register) and isinstance(source, Register) and result.size == source.size == size:
            return _copy(result.index, source.index)
        return decoder.compute(lambda value: value, kind, kind)
    decoder.cost = COMPOUND
    bits = 8 * DTYPES[kind].itemsize // max(len(results), len(sources))
    whole, part = f"b{8 * DTYPES[kind].itemsize}", f"b{bits}"
    if part not in DTYPES or min(len(results), len(sources)) > 1:
        raise UnsupportedError
    readers = [reader(source, whole if len(sources) == 1 else part) for source in sources]
    writers = [writer(result, whole if len(results) == 1 else part) for result in results]

    def pack(machine: Machine) -> None:
        packed = readers[0](machine.registers).astype(DTYPES[whole])
        for position, read in enumerate(readers[1:], 1):
            packed = packed | read(machine.registers).astype(DTYPES[whole]) << position * bits
        writers[0](machine.registers, packed)

    def unpack(machine: Machine) -> None:
        packed = readers[0](machine.registers)
        for position, write in enumerate(writers):
            write(machine.registers, (packed >> position * bits).astype(DTYPES[part]))

    return pack if len(sources) > 1 else unpack


def _copy(target: int, source: int) -> Step:
    """Return a step that shares the very value, by which a tensor-core instruction knows operands that it has seen."""

    def step(machine: Machine) -> None:
        machine.registers[target] = machine.registers[source]

    return step


@decodes("cvta")
def _convert_address(decoder: Decoder) -> Step:
    from_generic, space, kind = decoder.flag("to"), state_space(decoder), decoder.one_of("u64")
    window = WINDOWS.get("shared" if space == "cluster" else space)
    if window is None:  # the other spaces use generic addresses as they are
        return decoder.compute(lambda address: address, kind, kind)
    base = np.uint64(0 if from_generic else window)
    return decoder.compute(lambda address: address & 0xFFFFFFFF | base, kind, kind)


@decodes("isspacep", cost=COMPOUND)
def _is_in_space(decoder: Decoder) -> Step:
    space, (source,), write = state_space(decoder), decoder.sources("u64"), writer(decoder.operands[0], "pred")
    if space not in ("global", "cluster", *WINDOWS):
        raise UnsupportedError

    def step(machine: Machine) -> None:
        address = source(machine.registers)
        if space == "global":
            found = address >> 32 > max(WINDOWS.values()) >> 32
        else:
            found = address >> 32 == WINDOWS["shared" if space == "cluster" else space] >> 32
        if space == "shared" and machine.batch.cluster_size > 1:
            found = found & (address.astype(np.uint32) >> RANK_SHIFT == machine.batch.rank)
        write(machine.registers, found)

    return step


@decodes("membar", "fence")
def _fence(decoder: Decoder) -> Step:
    spans_blocks = bool(decoder.choice("gl", "gpu", "sys"))
    _nothing(decoder)

    def step(machine: Machine) -> None:
        for listener in machine.observers.on_fence if spans_blocks else ():
            listener(machine.lanes)

    return step


@decodes("prefetch", "prefetchu", "applypriority", "nanosleep", "griddepcontrol")
def _nothing(decoder: Decoder) -> Step:
    decoder.ignore(*ORDERINGS, *CACHE_HINTS, "gl", "sc", "global", "local", "u32", "mbarrier_init", "sync_restrict")
    decoder.ignore("tensormap", "param", "const", "wait", "launch_dependents")
    return lambda machine: None


@decodes("fence.proxy", cost=(5_000, 0))
def _proxy_fence(decoder: Decoder) -> Step:
    is_async = bool(decoder.choice("async", "async::generic")) and not decoder.flag("global")
    decoder.ignore(*ORDERINGS, "shared", "alias", "sync_restrict")

    def step(machine: Machine) -> None:
        for listener in machine.observers.on_proxy_fence if is_async else ():
            listener(machine.lanes)

    return step


@decodes("createpolicy")
def _cache_policy(decoder: Decoder) -> Step:
    decoder.ignore(*CACHE_HINTS, "fractional", "range", "global", "cvt")
    write = writer(decoder.operands[0], decoder.one_of("b64"))
    return lambda machine: write(machine.registers, scalar(np.uint64(0)))
