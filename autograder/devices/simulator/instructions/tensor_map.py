"""Tensor maps in a kernel: making and fencing one, and finding the boxes that a copy names."""

from collections.abc import Callable, Iterator

import numpy as np

from autograder.devices.simulator.asynchronous import PIECE, Extent
from autograder.devices.simulator.boxes import Boxes
from autograder.devices.simulator.instructions.decoder import Decoder, constant, decodes, reader
from autograder.devices.simulator.instructions.tensor import require_whole_warps
from autograder.devices.simulator.instructions.transfer import ORDERINGS, locator, state_space
from autograder.devices.simulator.lanes import Lanes, first_lane
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.memory import Reference
from autograder.devices.simulator.operands import Address, Operand
from autograder.devices.simulator.storage import Access, name_region
from autograder.devices.simulator.tensor_maps import FIELDS, InvalidMapError, Tiling, decode
from autograder.devices.simulator.values import DTYPES, WARP, UnsupportedError, Value, scalar
from autograder.findings import AnswerError, fault
from autograder.plan import PADDED_ROW, TENSOR_MAP_BYTES

BoxFinder = Callable[[Machine], Iterator[Boxes]]

_ALIGNMENT = 64
_PIECES = np.arange(0, TENSOR_MAP_BYTES, PIECE)


def _map_locator(decoder: Decoder, operand: Operand, space: str, verb: str) -> Callable[[Machine], list[Access]]:
    locate, line = locator(decoder, operand, space, 1, 1, "uses"), decoder.line

    def locate_map(machine: Machine) -> list[Access]:
        accesses = locate(machine, machine.lanes)
        for access in accesses:
            (offsets,) = access.lanes.select(access.offset)
            reference = Reference(space, 0, 1, TENSOR_MAP_BYTES, verb, line)
            if (misplaced := (access.region.address + offsets) % _ALIGNMENT != 0).any():
                raise fault(
                    "misaligned",
                    f"A tensor map in {name_region(access.region)} does not start at a multiple of 64 bytes.",
                    machine.site(line, access.lanes.lane(int(misplaced.argmax())), f"{verb} it"),
                    advice="Give it the type CUtensorMap, or align it to 128 bytes.",
                )
            machine.memory.require_inside(reference, access, offsets[:, None], access.lanes)
        return accesses

    return locate_map


def _announce(machine: Machine, action: str, access: Access) -> None:
    for listener in machine.observers.on_tensor_map if access.region.space == "global" else ():
        listener(action, access)


def _shifted(access: Access, nbytes: Value | int, width: int) -> Access:
    return Access(access.region, access.storage, access.offset + nbytes, width, access.lanes, access.line)


@decodes("tensormap.replace", cost=(60_000, 0))
def _replace(decoder: Decoder) -> Step:
    decoder.ignore("tile", "b1024")
    assert FIELDS.fields
    name, kind, space = decoder.one_of(*FIELDS.fields), decoder.one_of("b32", "b64"), state_space(decoder)
    (field, start, *_), width = FIELDS.fields[name], DTYPES[kind].itemsize
    position = constant(decoder.operands[1]) if field.shape else 0
    if field.base.itemsize != width or not 0 <= position * width < field.itemsize:
        raise UnsupportedError
    locate, value = _map_locator(decoder, decoder.operands[0], space, "writes"), reader(decoder.operands[-1], kind)
    decoder.shared_store_width = width

    def step(machine: Machine) -> None:
        for access in locate(machine):
            machine.store(_shifted(access, start + position * width, width), [value(machine.registers)])
            _announce(machine, "write", access)

    return step


@decodes("tensormap.cp_fenceproxy", cost=(100_000, 0))
def _publish(decoder: Decoder) -> Step:
    """Copy a map to global memory, one word for each lane of the warp, and release it."""
    decoder.ignore(*ORDERINGS, "global", "shared", "tensormap", "sync", "aligned")
    locate_target = _map_locator(decoder, decoder.operands[0], "global", "writes")
    locate_source, line = _map_locator(decoder, decoder.operands[1], "shared", "reads"), decoder.line

    def step(machine: Machine) -> None:
        require_whole_warps(machine, line)
        machine.order.meet_warp(machine.lanes, machine.everyone)
        machine.order.sync_warp(machine.lanes, machine.everyone)
        word, words = machine.batch.thread % WARP * 4, scalar(np.uint32(0))
        for access in locate_source(machine):
            words = np.where(access.lanes.on, machine.load(_shifted(access, word, 4), DTYPES["b32"])[0], words)
        for access in locate_target(machine):
            target = _shifted(access, word, 4)
            for listener in machine.observers.on_atomic:  # a card's counters do not see it as a store
                listener(target, "exch", [words])
            target.store([words])
            _announce(machine, "write", access)
            _announce(machine, "release", access)

    return step


@decodes("fence.proxy.tensormap::generic", cost=(30_000, 0))
def _fence(decoder: Decoder) -> Step:
    acquires = decoder.one_of("acquire", "release") == "acquire"
    decoder.ignore(*ORDERINGS)
    locate = _map_locator(decoder, decoder.operands[0], "generic", "reads") if acquires else None

    def step(machine: Machine) -> None:
        for access in locate(machine) if locate else ():
            _announce(machine, "acquire", access)
        for listener in () if locate else machine.observers.on_tensor_map:
            listener("release", None)

    return step


def box_finder(decoder: Decoder, operand: Operand, verb: str) -> BoxFinder:
    """Return a function that reads the maps of `[map, {x, y}]`, and yields the boxes of the lanes that share each."""
    rank, line = int(decoder.one_of("1d", "2d", "3d", "4d", "5d")[0]), decoder.line
    decoder.flag("tile")
    if not isinstance(operand, Address) or len(operand.coordinates) != rank:
        raise UnsupportedError
    locate = _map_locator(decoder, operand, "generic", "reads")
    coordinates = [reader(coordinate, "s32") for coordinate in operand.coordinates]

    def find(machine: Machine) -> Iterator[Boxes]:
        for access in locate(machine):
            _announce(machine, "use", access)
            for tiling, lanes in _tilings(machine, access, rank):
                corner = lanes.select(*(coordinate(machine.registers) for coordinate in coordinates))
                _check_corner(machine, tiling, lanes, corner, verb, line)
                reference = Reference("global", 0, 1, 1, verb, line)
                (start,) = machine.memory.access(reference, scalar(np.uint64(tiling.address)), lanes)
                offsets, inside = tiling.cover(corner)
                offsets += start.offset
                if verb != "reads":
                    inside = _whole_pieces(machine, start, offsets, inside)
                layout = tiling.itemsize, tiling.swizzle, tiling.kind, tiling.filler, tiling.piece_bytes
                yield Boxes(start, offsets, inside, *layout, tiling.places, tiling.flushes)

    return find


def _whole_pieces(machine: Machine, start: Access, offsets: Value, inside: Value) -> Value:
    """Return the bytes that a store writes of each piece. An H100 writes all 16, even beyond the end of a row."""
    room = start.region.nbytes - offsets
    if (spills := (inside > 0) & (inside <= room) & (room < PIECE)).any():
        at = first_lane(spills)
        raise fault(
            "out_of_bounds",
            f"A copy writes {PIECE - room[at]} bytes past the end of {name_region(start.region)}: "
            "a tensor map clips a store only to whole pieces of 16 bytes.",
            machine.site(start.line, start.lanes.lane(at[0]), "starts the copy"),
            advice="Where a row's length is not a multiple of 16 bytes, write its last elements with ordinary stores.",
        )
    return np.where(inside > 0, PIECE, 0)


def _tilings(machine: Machine, access: Access, rank: int) -> Iterator[tuple[Tiling, Lanes]]:
    if access.region.space in ("local", "shared"):
        raise fault(
            "out_of_bounds",
            f"A copy uses a tensor map in {access.region.space} memory, where the TMA unit cannot read it.",
            machine.site(access.line, access.lanes.first, "starts the copy"),
            advice="Declare the parameter as `const __grid_constant__ CUtensorMap`, and pass its address.",
        )
    (starts,) = access.lanes.select(access.offset)
    maps = Extent(_shifted(access, 0, PIECE), starts[:, None] + _PIECES).load()
    sharing: dict[bytes, list[int]] = {}
    for number, data in enumerate(maps):
        sharing.setdefault(data.tobytes(), []).append(number)
    for content, numbers in sharing.items():
        lanes = access.lanes.at(numbers)
        site = machine.site(access.line, lanes.first, "starts a copy with it")
        try:
            tiling = decode(content)
            if len(tiling.box) != rank:
                raise InvalidMapError(f"it has {len(tiling.box)} dimensions, and the copy gives {rank} coordinates")
        except UnsupportedError as error:
            raise fault("unsupported", f"The simulator cannot run {error}.", site) from None
        except InvalidMapError as error:
            raise fault(
                "device_fault",
                f"The tensor map in {name_region(access.region)} cannot be used: {error}.",
                site,
                advice="Make it with kernels.tensor_map, or set every field before the copy. "
                "The innermost dimension comes first, and `rank` is one less than the number of dimensions.",
            ) from None
        yield tiling, lanes


def _check_corner(machine: Machine, tiling: Tiling, lanes: Lanes, corner: list[Value], verb: str, line: int) -> None:
    def problem(flags: Value, misaligned: bool, message: str, advice: str) -> AnswerError:
        number = int(flags.argmax())
        note = f"{verb} the box at {[int(each[number]) for each in corner]}"
        site = machine.site(line, lanes.lane(number), note)
        return fault("misaligned" if misaligned else "out_of_bounds", message, site, advice=advice)

    is_padded = tiling.piece_bytes < PIECE
    step = PADDED_ROW if is_padded else tiling.steps[0]
    if is_padded and verb != "reads":
        site = machine.site(line, lanes.first, "starts the copy")
        raise fault("unsupported", "The simulator cannot store through a tensor map that pads its elements.", site)
    if (odd := corner[0] % step != 0).any():
        advice = f"The first coordinate is the innermost, and must be a multiple of {step} elements."
        raise problem(
            odd, True, f"A box does not start at a multiple of {step * tiling.bits // 8} bytes in its tensor.", advice
        )
    if verb != "reads" and (negative := np.min(corner, axis=0) < 0).any():
        advice = "Only a load may start outside the tensor. A store's box may reach past the far edges."
        raise problem(negative, False, "A copy stores a box that starts before its tensor.", advice)
