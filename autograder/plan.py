"""The launch plan: what a launcher asks a device to do, as validated plain data."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

Part = Literal["cuda", "python"]
Dim3 = tuple[PositiveInt, PositiveInt, PositiveInt]

# The names under which an answer's parts are compiled, and so the names in a kernel's line table.
FILE_NAMES: dict[Part, str] = {"cuda": "answer.cu", "python": "answer.py"}
MAX_THREADS = 1024  # of a block
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_CLUSTER = 16  # blocks; more than 8 is not portable, and the GPU device opts in to it
MAX_STEPS = 256
MAX_SCRATCH_BYTES = 1 << 30
MAX_TABLE_BYTES = 1 << 20  # of the values that a launcher sends to the card in one tensor

ADDRESS_BYTES = 8
TENSOR_MAP_BYTES = 128  # of a CUtensorMap
MAX_MAPS = 4096  # in one array
# The element types of a tensor map, in the order of CUtensorMapDataType, each with its size in bytes.
MAP_ELEMENTS = {
    "uint8": 1, "uint16": 2, "uint32": 4, "int32": 4, "uint64": 8, "int64": 8, "float16": 2, "float32": 4,
    "float64": 8, "bfloat16": 2, "float32_ftz": 4, "tfloat32": 4, "tfloat32_ftz": 4,
    "16u4_align8b": 1, "16u4_align16b": 1, "16u6_align16b": 1,
}  # fmt: skip
# Blackwell's packed types, which lie in tensors of bytes: an element's bits in global memory, and in shared memory.
PACKED_MAP_BITS = {"16u4_align8b": (4, 4), "16u4_align16b": (4, 8), "16u6_align16b": (6, 8)}
PADDED_ROW = 128  # elements in a row of a box, if they take more room in shared memory


def map_element_bits(element: str) -> tuple[int, int]:
    """Return the bits that an element of a tensor map takes in global memory, and in shared memory."""
    return PACKED_MAP_BITS.get(element) or (8 * MAP_ELEMENTS[element],) * 2


def is_usual_block(sizes: Sequence[int]) -> bool:
    """Return whether the sizes look like a block: whole warps, and no more threads than a block can have."""
    return math.prod(sizes) in range(32, MAX_THREADS + 1, 32)


class Record(BaseModel):
    """Immutable data that crosses a process boundary as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_bytes="base64", val_json_bytes="base64")


class Target(Record):
    """The card that a plan is made for. A launcher reads it as `kernels.target`."""

    arch: int  # 80 for sm_80
    sm_count: int
    shared_limit: int  # bytes of shared memory that one block can have
    simulated: bool

    @property
    def sm_warps(self) -> int:
        """The most warps that one SM holds at a time."""
        return 64 if self.arch in (80, 90, 100, 103) else 48 if self.arch > 80 else 32


class Kernel(Record):
    name: str  # as the learner wrote it
    entry: str  # as the compiler named it
    part: Part  # the part of the answer that its line numbers refer to
    ptx: str
    cubin: bytes = b""  # only for a real card
    warnings: tuple[tuple[int, str], ...] = ()  # the compiler's, each with its line


class Buffer(Record):
    nbytes: NonNegativeInt
    itemsize: PositiveInt
    scratch: bool = False  # allocated by the launcher, not handed to it


class Pointer(Record):
    buffer: str
    offset: NonNegativeInt = 0  # bytes


class Scalar(Record):
    data: bytes  # little-endian, as wide as the kernel's parameter


class TensorMap(Record):
    """A CUtensorMap passed by value: the arguments of cuTensorMapEncodeTiled, with the innermost dimension first.

    As on a card, the sizes may claim more than the buffer holds, and only a copy that goes there is a fault.
    """

    start: Pointer
    element: str  # one of MAP_ELEMENTS
    sizes: tuple[int, ...]  # elements
    strides: tuple[int, ...]  # bytes, for each dimension but the innermost
    box: tuple[int, ...]  # elements
    element_strides: tuple[int, ...]
    interleave: int = 0  # bytes: 0, 16 or 32
    swizzle: int = 0  # bytes: 0, 32, 64 or 128
    l2_promotion: int = 0  # bytes: 0, 64, 128 or 256
    fill: str = "zero"  # or "nan": what a load gives outside the sizes

    @property
    def row_bytes(self) -> int:
        """What the box's innermost side takes in shared memory."""
        return self.box[0] * map_element_bits(self.element)[1] // 8

    @property
    def box_bytes(self) -> int:
        """What one copy fills. Without an interleave, the innermost element stride is ignored."""
        steps = self.element_strides if self.interleave else (1, *self.element_strides[1:])
        elements = math.prod(-(-side // step) for side, step in zip(self.box, steps, strict=True))
        return elements * map_element_bits(self.element)[1] // 8

    @model_validator(mode="after")
    def _can_be_encoded(self) -> Self:
        if problem := next(self._problems(), None):
            raise ValueError(problem)
        return self

    def _problems(self) -> Iterator[str]:
        """Yield each reason for which cuTensorMapEncodeTiled would refuse these. Only the first can be relied on."""
        for label, value, allowed in (
            ("element type", self.element, tuple(MAP_ELEMENTS)),
            ("interleave", self.interleave, (0, 16, 32)),
            ("swizzle", self.swizzle, (0, 32, 64, 128)),
            ("L2 promotion", self.l2_promotion, (0, 64, 128, 256)),
            ("fill", self.fill, ("zero", "nan")),
        ):
            if value not in allowed:
                yield f"Its {label} is {value!r}, and must be one of {', '.join(map(repr, allowed))}."
        is_padded = len(set(map_element_bits(self.element))) > 1
        rank, alignment = len(self.sizes), max(32 if is_padded else 16, self.interleave)
        if not 1 <= rank <= 5:
            yield f"The tensor has {rank} dimensions, and a tensor map can have 1 to 5."
        for label, values in (("box", self.box), ("list of element strides", self.element_strides)):
            if len(values) != rank:
                yield f"The tensor has {rank} dimensions, and the {label} has {len(values)}."
        if len(self.strides) != rank - 1:
            yield f"A tensor of {rank} dimensions needs {rank - 1} strides, and there are {len(self.strides)}."
        for label, values, most in (
            ("A dimension of the tensor", self.sizes, 1 << 32),
            ("A side of the box", self.box, 256),
            ("An element stride", self.element_strides, 8),
        ):
            yield from (f"{label} is {x}, and must be from 1 to {most}." for x in values if not 1 <= x <= most)
        if self.start.offset % alignment:
            yield f"The tensor starts {self.start.offset} bytes into its buffer, which is no multiple of {alignment}."
        for stride in self.strides:
            if stride % alignment or not 0 <= stride < 1 << 40:
                yield f"A stride of the tensor is {stride} bytes, and must be a multiple of {alignment} below 2**40."
        if is_padded and (self.sizes[0] % PADDED_ROW or self.box[0] != PADDED_ROW or self.swizzle in (32, 64)):
            yield (
                f"With {self.element}, a row of the box has {PADDED_ROW} elements, a row of the tensor a multiple of "
                "that, and the swizzle is 0 or 128."
            )
        row_bytes = self.row_bytes
        if not self.interleave and row_bytes % 16:
            yield f"A row of the box has {row_bytes} bytes, and must have a multiple of 16."
        if not self.interleave and 0 < self.swizzle < row_bytes:
            yield f"A row of the box has {row_bytes} bytes, more than the {self.swizzle} that its swizzle spans."
        if self.interleave and rank < 3:
            yield f"An interleaved tensor needs at least 3 dimensions, and this one has {rank}."
        if self.fill == "nan" and "float" not in self.element:
            yield f"It fills with NaN, which {self.element} cannot hold."


class TensorMapArray(Record):
    """Tensor maps in global memory, passed as a pointer to the first. The device makes room for them."""

    maps: Annotated[tuple[TensorMap, ...], Field(min_length=1, max_length=MAX_MAPS)]


Argument = Pointer | Scalar | TensorMap | TensorMapArray


def maps_in(argument: Argument) -> tuple[TensorMap, ...]:
    if isinstance(argument, TensorMapArray):
        return argument.maps
    return (argument,) if isinstance(argument, TensorMap) else ()


class Launch(Record):
    kernel: Kernel
    grid: Dim3  # blocks, never clusters
    block: Dim3
    args: tuple[Argument, ...]
    shared_mem: NonNegativeInt = 0  # dynamic shared memory, bytes
    cluster: Dim3 = (1, 1, 1)  # blocks, whether the launch or the kernel itself asks for them

    @property
    def pointers(self) -> list[Pointer]:
        """Every address that the kernel is given, those inside tensor maps included."""
        plain = [arg for arg in self.args if isinstance(arg, Pointer)]
        return plain + [each.start for arg in self.args for each in maps_in(arg)]

    @model_validator(mode="after")
    def _has_whole_clusters(self) -> Self:
        if math.prod(self.cluster) > MAX_CLUSTER or any(map(operator.mod, self.grid, self.cluster)):
            raise ValueError(f"a grid of {self.grid} cannot be divided into clusters of {self.cluster}")
        return self


class Fill(Record):
    """Write `pattern` over and over into `nbytes` bytes: `tensor.zero_()` and its relatives, or a table."""

    start: Pointer
    nbytes: NonNegativeInt
    pattern: Annotated[bytes, Field(min_length=1, max_length=MAX_TABLE_BYTES)]
    pointers: tuple[tuple[NonNegativeInt, Pointer], ...] = ()  # each with the byte of `pattern` where its address goes

    def with_addresses(self, address_of: Callable[[Pointer], int]) -> bytes:
        """Return the pattern with a device's addresses in their places."""
        pattern = bytearray(self.pattern)
        for at, pointer in self.pointers:
            pattern[at : at + ADDRESS_BYTES] = address_of(pointer).to_bytes(ADDRESS_BYTES, "little")
        return bytes(pattern)

    @model_validator(mode="after")
    def _holds_its_pointers(self) -> Self:
        if any(at + ADDRESS_BYTES > len(self.pattern) for at, _ in self.pointers):
            raise ValueError("a pointer lies outside its table")
        return self


class View(Record):
    """A tensor that a launcher returns."""

    start: Pointer
    dtype: str  # as torch names it
    shape: tuple[NonNegativeInt, ...]
    strides: tuple[NonNegativeInt, ...]  # elements


Result = View | bool | int | float | None


class Plan(Record):
    buffers: dict[str, Buffer]
    steps: Annotated[tuple[Launch | Fill, ...], Field(max_length=MAX_STEPS)]
    is_tuning: bool = False  # the first call of an autotuned launcher, with the trial runs of its kernels
    returned: Result | tuple[Result, ...] = None  # by the launcher

    @property
    def launches(self) -> list[Launch]:
        return [step for step in self.steps if isinstance(step, Launch)]

    @property
    def fills(self) -> list[Fill]:
        return [step for step in self.steps if isinstance(step, Fill)]

    @property
    def tables(self) -> set[str]:
        """The scratch buffers that the launcher fills with addresses, or with more than a single value."""
        filled = ((fill, self.buffers[fill.start.buffer]) for fill in self.fills)
        return {x.start.buffer for x, to in filled if to.scratch and (x.pointers or len(x.pattern) > to.itemsize)}

    @property
    def tabled_pointers(self) -> list[Pointer]:
        """The addresses in its tables, which any of its kernels may have loaded."""
        return [pointer for fill in self.fills for _, pointer in fill.pointers]

    @model_validator(mode="after")
    def _stays_inside_its_buffers(self) -> Self:
        spans = [(arg, 0) for launch in self.launches for arg in launch.pointers]
        spans += [(pointer, 0) for pointer in self.tabled_pointers] + [(fill.start, fill.nbytes) for fill in self.fills]
        for start, nbytes in spans:
            if start.buffer not in self.buffers or start.offset + nbytes > self.buffers[start.buffer].nbytes:
                raise ValueError(f"a step reaches outside the buffer {start.buffer!r}")
        if sum(buffer.nbytes for buffer in self.buffers.values() if buffer.scratch) > MAX_SCRATCH_BYTES:
            raise ValueError(f"the launcher allocates more than {MAX_SCRATCH_BYTES >> 20} MiB of scratch")
        return self
