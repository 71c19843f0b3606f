"""What a sweep is asked to time, and what it records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from autograder.exercises.cases import Case
from autograder.plan import Record
from autograder.results import Benchmark, Provenance
from autograder.timing import Baseline

RECORDED = Path(__file__).with_name("recorded")
Tensors = Mapping[str, Any]  # torch tensors on the GPU, by the names of an exercise's outputs


@dataclass(frozen=True)
class Peer:
    baseline: Baseline
    needs: str = "torch"  # it is left out where this module is not installed
    # A library's prepared arguments, after its call -> its results. By default it fills the exercise's own outputs.
    results: Callable[..., Tensors] | None = None

    @property
    def is_installed(self) -> bool:
        return find_spec(self.needs) is not None


@dataclass(frozen=True, kw_only=True)
class Family:
    """One kind of work. Each module in families/ defines one, as FAMILY."""

    title: str
    exercise: str  # whose `arguments` make the inputs, and whose function the solutions define
    solutions: tuple[str, ...]
    cases: tuple[Case, ...]
    peers: tuple[Peer, ...]
    # The exercise's inputs, by name -> its outputs, in FP32. It runs on the GPU, since an oracle can take minutes.
    reference: Callable[..., Tensors]
    tolerance: float = 0.01  # an element may be off by this share of its size plus the outputs' root mean square
    note: str = ""  # shown above the table: what a peer is spared or given


class Sweep(Record):
    measured_on: Provenance
    title: str
    note: str
    shapes: list[Benchmark]
