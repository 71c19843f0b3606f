"""What a correct kernel does: line by line, what it takes of an SM, and where it is on the roofline."""

from dataclasses import dataclass
from statistics import geometric_mean

from autograder.counters import SECTOR_BYTES
from autograder.exercises.metrics import Work
from autograder.exercises.model import Speed
from autograder.results import Roofs
from autograder.time_model.resources import Usage

FLOPS_PER_STEP = (2, 4)  # of a product, and of a pair of them: work that grows as the product of its sizes


@dataclass(frozen=True)
class RooflinePoint:
    """A point on a card's roofline. Intensities are in FLOP per byte."""

    card: str  # whose measured roofs these are
    bandwidth: float
    peak: float
    tensor_cores: bool  # whether `peak` is theirs
    intensity: float  # if every byte moved once
    requested_intensity: float | None  # by the sectors that the kernel asks for, some of which caches supply
    speed: float | None  # FLOP/s, only ever from a timing


@dataclass(frozen=True)
class Profile:
    work: Work | None  # None if the simulator could not count it
    compiled_for: str
    kernels: tuple[Usage, ...]
    conflicts: float | None  # for each request to shared memory, if there are any
    place: RooflinePoint | None  # None for work that has no arithmetic to speak of


def requested_bytes(work: Work) -> int:
    return SECTOR_BYTES * (work.counters.global_load_sectors + work.counters.global_store_sectors)


def place(
    speed: Speed, work: Work | None, nbytes: int, seconds: float | None, card: str, roofs: Roofs
) -> RooflinePoint:
    """Place an answer on the roofline. `nbytes` and `seconds` are of the timed shape, `work` of the counted one."""
    per_step = speed.flops / geometric_mean(case.weight for case in speed.cases)
    counted = speed.counted or speed.case
    scales = speed.cases == (counted,) or round(per_step, 3) in FLOPS_PER_STEP
    requested = requested_bytes(work) if work and scales else 0
    tensor_cores = bool(work and work.counters.tensor_core_instructions)
    return RooflinePoint(
        card=card,
        bandwidth=roofs.bandwidth,
        peak=roofs.fp16_flops if tensor_cores else roofs.fp32_flops,
        tensor_cores=tensor_cores,
        intensity=speed.flops / nbytes,
        requested_intensity=per_step * counted.weight / requested if requested else None,
        speed=speed.flops / seconds if seconds else None,
    )
