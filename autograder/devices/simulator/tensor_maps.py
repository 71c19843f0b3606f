"""Tensor maps: their 128 bytes, and the pieces of a tensor that a box covers.

A CUtensorMap is opaque, so the layout here is the simulator's own. The codes in its fields are `tensormap.replace`'s.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from autograder.devices.simulator.asynchronous import PIECE
from autograder.devices.simulator.values import DTYPES, UnsupportedError, Value
from autograder.plan import TENSOR_MAP_BYTES, TensorMap, map_element_bits

FIELDS = np.dtype(
    {
        "names": ["global_address", "global_stride", "global_dim", "box_dim", "element_stride"]
        + ["rank", "elemtype", "interleave_layout", "swizzle_mode", "fill_mode"],
        "formats": ["u8", "4u8", "5u4", "5u4", "5u4", "u4", "u4", "u4", "u4", "u4"],
        "itemsize": TENSOR_MAP_BYTES,
    }
)
_ELEMENTS = {
    "uint8": "u8", "uint16": "u16", "uint32": "u32", "int32": "s32", "uint64": "u64", "int64": "s64",
    "float16": "f16", "float32": "f32", "float32_ftz": "f32", "float64": "f64", "bfloat16": "bf16",
    "tfloat32": "tf32", "tfloat32_ftz": "tf32",
    "16u4_align8b": "u8", "16u4_align16b": "u64", "16u6_align16b": "u32",  # the words in which packed types move
}  # fmt: skip
_INTERLEAVES, _SWIZZLES, _FILLS = (0, 16, 32), (0, 32, 64, 128), ("zero", "nan")
_NAN_FILL = np.array([0x7FF7] * 8, np.uint16).view(np.uint8)  # a NaN in every floating-point type


class InvalidMapError(Exception):
    """The bytes are not a tensor map. The message says why."""


@dataclass(frozen=True)
class Tiling:
    """A decoded tensor map. The innermost dimension comes first."""

    address: int
    kind: str
    bits: int  # of an element in the tensor
    sizes: tuple[int, ...]
    strides: tuple[int, ...]  # bytes, for every dimension but the innermost
    box: tuple[int, ...]
    steps: tuple[int, ...]  # elements from one that is copied to the next
    swizzle: int
    fills_with_nan: bool
    flushes: bool  # its type's name ends in ftz

    @property
    def itemsize(self) -> int:
        return DTYPES[self.kind].itemsize

    @property
    def piece_bytes(self) -> int:
        """How much of the tensor goes into 16 bytes of shared memory. The rest is padding."""
        return self.steps[0] * self.bits // 8

    @property
    def filler(self) -> Value:
        """What a load gives for a piece outside the tensor."""
        return _NAN_FILL if self.fills_with_nan else np.zeros(PIECE, np.uint8)

    @cached_property
    def pieces(self) -> list[Value]:
        """For each dimension, where each piece of the box starts. They are in the order of shared memory."""
        along = [np.arange(0, size, step) for size, step in zip(self.box, self.steps, strict=True)]
        return [each.ravel() for each in reversed(np.meshgrid(*reversed(along), indexing="ij"))]

    @cached_property
    def places(self) -> Value:
        """Where each piece lies in the tile, before the swizzle. A row shorter than the swizzle is padded to it."""
        in_row = self.box[0] // self.steps[0]
        row, piece = np.divmod(np.arange(len(self.pieces[0])), in_row)
        return np.asarray(row * (self.swizzle or in_row * PIECE) + piece * PIECE)

    def cover(self, corner: list[Value]) -> tuple[Value, Value]:
        """Return each piece's offset from the tensor's start, and how many of its bytes lie inside the tensor.

        `corner` has, for each dimension, a coordinate for each box. The results have a row for each box.
        """
        at = [start.astype(np.int64)[:, None] + piece for start, piece in zip(corner, self.pieces, strict=True)]
        inside = ((self.sizes[0] - at[0]) * self.bits // 8).clip(0, self.piece_bytes) * (at[0] >= 0)
        offsets = at[0] * self.bits // 8
        for position, size, stride in zip(at[1:], self.sizes[1:], self.strides, strict=True):
            inside *= (position >= 0) & (position < size)
            offsets += position * stride
        return offsets, inside


def encode(tensor_map: TensorMap, address: int) -> bytes:
    record, rank = np.zeros((), FIELDS), len(tensor_map.sizes)
    record["global_address"], record["rank"] = address, rank - 1
    record["global_stride"][: rank - 1] = tensor_map.strides
    record["global_dim"][:rank] = np.minimum(tensor_map.sizes, 0xFFFFFFFF)
    record["box_dim"][:rank], record["element_stride"][:rank] = tensor_map.box, tensor_map.element_strides
    record["elemtype"] = list(_ELEMENTS).index(tensor_map.element)
    record["interleave_layout"] = _INTERLEAVES.index(tensor_map.interleave)
    record["swizzle_mode"], record["fill_mode"] = _SWIZZLES.index(tensor_map.swizzle), _FILLS.index(tensor_map.fill)
    return record.tobytes()


@lru_cache(maxsize=256)
def decode(data: bytes) -> Tiling:
    """Decode a map. Raises InvalidMapError for what a GPU's driver would not have made, and UnsupportedError."""
    record = np.frombuffer(data, FIELDS)[0]
    codes = {"rank": 5, "elemtype": len(_ELEMENTS), "interleave_layout": 3, "swizzle_mode": 4, "fill_mode": 2}
    for name, count in codes.items():
        if record[name] >= count:
            raise InvalidMapError(f"its `{name}` is not set, or is above {count - 1}")
    rank, (element, kind) = int(record["rank"]) + 1, list(_ELEMENTS.items())[record["elemtype"]]
    sizes, box, steps = (tuple(record[name][:rank].tolist()) for name in ("global_dim", "box_dim", "element_stride"))
    address, (bits, shared_bits) = int(record["global_address"]), map_element_bits(element)
    strides, swizzle = record["global_stride"][: rank - 1].tolist(), _SWIZZLES[record["swizzle_mode"]]
    if record["interleave_layout"]:
        raise UnsupportedError("a tensor map with an interleaved layout")
    row_bytes = box[0] * shared_bits // 8
    for is_wrong, problem in (
        (not all(1 <= side <= 256 for side in box), f"its box is {list(box)}, and each side must be from 1 to 256"),
        (0 in sizes, f"its tensor has the sizes {list(sizes)}"),
        (not all(1 <= step <= 8 for step in steps), f"its element strides are {list(steps)}, not from 1 to 8"),
        (address % PIECE != 0, "its tensor does not start at a multiple of 16 bytes"),
        (any(each % PIECE or each >> 40 for each in strides), f"its strides are {strides} bytes, not multiples of 16"),
        (row_bytes % PIECE != 0, f"a row of its box has {row_bytes} bytes, which is not a multiple of 16"),
        (0 < swizzle < row_bytes, f"a row of its box has {row_bytes} bytes, more than its swizzle's {swizzle}"),
    ):
        if is_wrong:
            raise InvalidMapError(problem)
    steps = (8 * PIECE // shared_bits, *steps[1:])  # the innermost element stride has no effect
    options = swizzle, bool(record["fill_mode"]), element.endswith("ftz")
    return Tiling(address, kind, bits, sizes, tuple(strides), box, steps, *options)
