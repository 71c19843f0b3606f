"""The launch plan: what a launcher asks a device to do, as validated plain data."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

Part = Literal["cuda", "python"]
Dim3 = tuple[PositiveInt, PositiveInt, PositiveInt]

# The names under which an answer's parts are compiled, and so the names in a kernel's line table.
FILE_NAMES: dict[Part, str] = {"cuda": "answer.cu", "python": "answer.py"}
MAX_THREADS = 1024  # of a block
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_STEPS = 256
MAX_SCRATCH_BYTES = 1 << 30
MAX_TABLE_BYTES = 1 << 20  # of the values that a launcher sends to the card in one tensor


def is_usual_block(sizes: Sequence[int]) -> bool:
    """Whole warps, and no more than a block can have. A grid like that may have been meant as the block."""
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


class Launch(Record):
    kernel: Kernel
    grid: Dim3
    block: Dim3
    args: tuple[Pointer | Scalar, ...]
    shared_mem: NonNegativeInt = 0  # dynamic shared memory, bytes


class Fill(Record):
    """Write `pattern` over and over into `nbytes` bytes: `tensor.zero_()` and its relatives, or a table."""

    start: Pointer
    nbytes: NonNegativeInt
    pattern: Annotated[bytes, Field(min_length=1, max_length=MAX_TABLE_BYTES)]


class Plan(Record):
    buffers: dict[str, Buffer]
    steps: Annotated[tuple[Launch | Fill, ...], Field(max_length=MAX_STEPS)]
    is_tuning: bool = False  # the first call of an autotuned launcher, with the trial runs of its kernels

    @property
    def launches(self) -> list[Launch]:
        return [step for step in self.steps if isinstance(step, Launch)]

    @model_validator(mode="after")
    def _stays_inside_its_buffers(self) -> Self:
        spans = [(arg, 0) for launch in self.launches for arg in launch.args if isinstance(arg, Pointer)]
        spans += [(step.start, step.nbytes) for step in self.steps if isinstance(step, Fill)]
        for start, nbytes in spans:
            if start.buffer not in self.buffers or start.offset + nbytes > self.buffers[start.buffer].nbytes:
                raise ValueError(f"a step reaches outside the buffer {start.buffer!r}")
        if sum(buffer.nbytes for buffer in self.buffers.values() if buffer.scratch) > MAX_SCRATCH_BYTES:
            raise ValueError(f"the launcher allocates more than {MAX_SCRATCH_BYTES >> 20} MiB of scratch")
        return self
