"""`touch`, which is not PTX: in a slice it stands for an access to global memory, and only marks its place."""

from contextlib import suppress
from dataclasses import replace

from autograder.devices.simulator.footprint import UnknownFootprintError
from autograder.devices.simulator.instructions.bulk_copy import global_finder
from autograder.devices.simulator.instructions.decoder import Decoder, decodes, reader
from autograder.devices.simulator.instructions.transfer import locator, state_space
from autograder.devices.simulator.instructions.wmma import Tile
from autograder.devices.simulator.machine import Cost, Machine, Step
from autograder.devices.simulator.operands import Constant, Register
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.values import UnsupportedError
from autograder.findings import AnswerError

_MARK: Cost = (20_000, 6)


def _give_up(machine: Machine) -> None:
    raise UnknownFootprintError


@decodes("touch")
def _touch(decoder: Decoder) -> Step:
    is_lenient, step = decoder.flag("lenient"), _marker(decoder)

    def lenient(machine: Machine) -> None:
        with suppress(AnswerError, UnknownFootprintError):
            step(machine)

    return lenient if is_lenient else step


def _marker(decoder: Decoder) -> Step:
    verb, is_performed = decoder.one_of("reads", "writes", "unknown"), decoder.flag("performed")
    if verb == "unknown":
        return _give_up
    address, size, *limits = decoder.operands

    def mark(machine: Machine, accesses: list[Access]) -> None:
        for access in accesses:
            for listener in machine.observers.on_touch:
                listener(access, verb == "writes" and not is_performed)
            machine.charge(_MARK, access.offset.size)

    if form := decoder.choice("bulk", "tensor"):
        find = global_finder(decoder, address, size, form == "tensor", verb)

        def boxes(machine: Machine) -> None:
            try:
                found = list(find(machine))
            except AnswerError as error:
                if form == "tensor":  # the map may have been made by instructions that the slice leaves out
                    raise UnknownFootprintError from error
                raise
            mark(machine, [access for each in found for access, _ in each.parts(machine, verb)])

        return boxes
    if decoder.flag("tile"):
        decoder.ignore("sync", "aligned")
        tile = Tile(decoder, address, verb)
        return lambda machine: mark(machine, [access for step in tile.locate(machine)[1] for access in step])
    if not isinstance(size, Constant):
        raise UnsupportedError
    space, width = state_space(decoder), int(size.number)
    if not limits:
        locate = locator(decoder, address, space, min(width, 4), width, verb)
        return lambda machine: mark(machine, locate(machine, machine.lanes))

    # A cp.async that is cut short may end with its buffer, so only its first byte has to exist.
    locate_start = locator(decoder, address, space, 1, 1, verb)
    is_predicate = isinstance(limits[0], Register) and limits[0].size == 1
    read_limit = reader(limits[0], "pred" if is_predicate else "u32")

    def copy(machine: Machine) -> None:
        limit = read_limit(machine.registers)
        if reading := machine.lanes.where(~limit if is_predicate else limit > 0):
            mark(machine, [replace(access, width=width) for access in locate_start(machine, reading)])

    return copy
