"""ldmatrix, stmatrix and movmatrix, which deal the rows of small matrices out to a warp's lanes, or collect them."""

import numpy as np

from autograder.devices.simulator.instructions.decoder import Decoder, decodes, items, reader, writer
from autograder.devices.simulator.instructions.tensor import gather, require_whole_warps
from autograder.devices.simulator.instructions.transfer import locator, state_space
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.values import DTYPES, WARP, Value

_ROW_BYTES = 16
_PACKED_BITS = {"b4x16_p64": 4, "b6x16_p32": 6}  # a row starts with 16 such elements, and padding fills it


@decodes("ldmatrix", cost=(20_000, 4))
def _load_matrices(decoder: Decoder) -> Step:
    """Each lane names one row of 16 bytes, and 8 rows fill one register of the warp."""
    shape, transposes, line = decoder.one_of("m8n8", "m8n16", "m16n16"), decoder.flag("trans"), decoder.line
    packed_bits = _PACKED_BITS.get(decoder.choice(*_PACKED_BITS))
    decoder.ignore("sync", "aligned", "b16", "b8", "b8x16", "x1", "x2", "x4")
    writers = [writer(item, "b32") for item in items(decoder.operands[0])]
    itemsize = 2 if shape == "m8n8" else 1
    locate = locator(decoder, decoder.operands[1], state_space(decoder), itemsize, _ROW_BYTES, "reads")

    def step(machine: Machine) -> None:
        require_whole_warps(machine, line)
        batch = machine.batch
        naming = machine.lanes.where(batch.thread % WARP < 8 * len(writers))
        assert naming
        rows: Value = np.empty((*batch.shape, 4), np.uint32)
        for number, access in enumerate(locate(machine, naming)):
            for column, words in enumerate(machine.load(access, DTYPES["b32"])):
                np.copyto(rows[..., column], words, where=access.lanes.on if number else True)
        rows = _one_to_a_byte(rows, packed_bits) if packed_bits else rows
        matrices: Value
        if shape == "m16n16":  # it is always transposed, and each half of its columns fills a register
            halves = rows.view(np.uint8).reshape(batch.rows, -1, 2, 16, 2, 8)
            matrices = halves.transpose(0, 1, 2, 4, 5, 3).reshape(batch.rows, -1, 4, 8, 16)
        else:
            matrices = rows.view(np.uint16).reshape(batch.rows, -1, 4, 8, 8)
            matrices = matrices.swapaxes(3, 4) if transposes else matrices
        for number, write in enumerate(writers):
            write(machine.registers, np.ascontiguousarray(matrices[:, :, number]).view(np.uint32).reshape(batch.shape))

    return step


def _one_to_a_byte(rows: Value, bits: int) -> Value:
    """Move each of a row's 16 packed elements to the low bits of a byte."""
    spread = np.unpackbits(rows.view(np.uint8), axis=-1, count=16 * bits, bitorder="little")
    return np.packbits(spread.reshape(*rows.shape[:-1], 16, bits), axis=-1, bitorder="little")[..., 0]


@decodes("stmatrix", cost=(30_000, 0))
def _store_matrices(decoder: Decoder) -> Step:
    """The reverse of ldmatrix."""
    holds_bytes, transposes, line = decoder.one_of("m8n8", "m16n8") == "m16n8", decoder.flag("trans"), decoder.line
    decoder.ignore("sync", "aligned", "b16", "b8", "x1", "x2", "x4")
    sources = [reader(item, "b32") for item in items(decoder.operands[1])]
    locate = locator(decoder, decoder.operands[0], state_space(decoder), 1 if holds_bytes else 2, _ROW_BYTES, "writes")

    def step(machine: Machine) -> None:
        require_whole_warps(machine, line)
        batch = machine.batch
        naming = machine.lanes.where(batch.thread % WARP < 8 * len(sources))
        assert naming
        matrices = np.zeros((batch.rows, batch.width // WARP, 4, WARP), np.uint32)
        for number, source in enumerate(sources):
            words = gather(machine, [source])
            matrices[:, :, number] = (_transposed_bytes if holds_bytes else _transposed)(words) if transposes else words
        rows = matrices.reshape(*batch.shape, 4)
        for access in locate(machine, naming):
            machine.store(access, [rows[..., column] for column in range(4)])

    return step


@decodes("movmatrix", cost=(15_000, 4))
def _transpose_matrix(decoder: Decoder) -> Step:
    decoder.ignore("sync", "aligned", "m8n8", "trans", "b16")
    (source,), write, line = decoder.sources("b32"), writer(decoder.operands[0], "b32"), decoder.line

    def step(machine: Machine) -> None:
        require_whole_warps(machine, line)
        transposed = _transposed(gather(machine, [source]))
        write(machine.registers, transposed.reshape(len(transposed), -1))

    return step


def _transposed(words: Value) -> Value:
    """Transpose the 8 x 8 matrix of 16-bit elements that each warp's 32 words hold."""
    matrices = words.view(np.uint16).reshape(-1, 8, 8)
    return np.ascontiguousarray(matrices.swapaxes(1, 2)).view(np.uint32).reshape(words.shape)


def _transposed_bytes(words: Value) -> Value:
    """Transpose the 16 x 8 matrix of bytes that each warp's 32 words hold, in an accumulator's layout."""
    matrices = words.view(np.uint8).reshape(-1, 8, 4, 2, 2)  # row, pair of columns, half of the rows, column
    return np.ascontiguousarray(matrices.transpose(0, 2, 4, 3, 1)).reshape(-1).view(np.uint32).reshape(words.shape)
