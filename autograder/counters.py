"""What the simulator counts. A request is one warp executing one memory instruction."""

from dataclasses import dataclass, field
from typing import Literal

Verb = Literal["load", "store", "atomic"]
SECTOR_BYTES = 32


@dataclass
class Counts:
    instructions: int = 0  # PTX instructions, once per warp
    global_load_requests: int = 0
    global_load_sectors: int = 0  # distinct 32-byte sectors, per request
    global_load_bytes: int = 0  # summed over the active threads
    global_load_accesses: int = 0  # one per active thread
    global_store_requests: int = 0
    global_store_sectors: int = 0
    global_store_cache_lines: int = 0  # distinct 128-byte cache lines, per request
    global_store_bytes: int = 0
    bulk_load_sectors: int = 0  # those of the loads' sectors that bulk copies move, and not the threads
    bulk_store_sectors: int = 0
    global_atomics: int = 0  # one per active thread
    shared_load_requests: int = 0
    shared_load_bytes: int = 0  # summed over the active threads
    shared_store_requests: int = 0
    shared_atomics: int = 0  # one per active thread
    shared_bank_conflicts: int = 0  # wavefronts beyond the ideal
    table_replays: int = 0  # of loads from constant or local memory, the addresses in a warp beyond the first
    multiply_adds: int = 0  # floating-point fma and mul, and dp4a, one per active thread
    tensor_core_instructions: int = 0  # once per warp
    overlapped_copy_bytes: int = 0  # copied asynchronously, with a tensor-core instruction before the copy's wait
    stages_in_flight: int = 0  # the most mbarriers with loads still under way, as a thread that starts one knows
    waits_in_turn: int = 0  # how often some polling threads were let go and others were not; not scaled to the grid
    tcgen05_multiply_adds: int = 0  # M x N x K for each tcgen05.mma
    tcgen05_operand_bytes: int = 0  # that those read from shared memory; an A from the collector is not read again
    fp4_multiply_adds: int = 0  # of the tensor cores, on E2M1 operands with block scales
    fp4_conversions: int = 0  # E2M1 values that cvt widens, two for each active thread
    shuffles: int = 0  # once per warp
    barriers: int = 0  # once per block
    divergent_branches: int = 0  # branches at which the threads of a warp part, once per warp


@dataclass(frozen=True)
class Request:
    """The addresses of one warp at one memory instruction."""

    line: int
    space: str  # global or shared
    verb: Verb
    array: str
    width: int  # bytes for each thread
    offsets: tuple[int | None, ...]  # for each of the 32 lanes, bytes into the array; None in an idle lane


@dataclass
class Counters(Counts):
    """The counts of a whole plan, with the same per source line."""

    lines: dict[int, Counts] = field(default_factory=dict)
    requests: list[Request] = field(default_factory=list)  # the first of each line, space, verb and array
    complete: bool = True  # false when a sampled count stopped at its instruction budget
