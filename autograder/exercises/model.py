"""An exercise is data and an oracle. It holds no solution, so that it can be handed to students."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from autograder.exercises.cases import Case
from autograder.exercises.metrics import Budget
from autograder.exercises.mistakes import Mistake
from autograder.exercises.shapes import Shapes
from autograder.exercises.tolerance import Expected
from autograder.timing import Argument, Baseline, Output


def output(
    *shape: int, dtype: DTypeLike = np.float32, canonical: Callable[[np.ndarray], np.ndarray] | None = None
) -> Output:
    """Declare an array that the answer must fill. Its elements go through `canonical` before they are compared."""
    return Output(shape, np.dtype(dtype), canonical)


@dataclass(frozen=True, kw_only=True)
class Speed:
    """The marks for speed. The measure that an answer misses by most decides its share of them."""

    marks: int  # 0 for an exercise that is timed for the record, as the first rung of a ladder
    case: Case  # the timed shape
    baseline: Baseline | None = None  # with none, nothing is timed or estimated, and `techniques` give the marks
    target: float = 0.0  # the share of the baseline's speed that earns full marks, measured or estimated
    techniques: tuple[Budget, ...] = ()  # counted on both devices: what the exercise teaches
    on_blackwell: tuple[Budget, ...] = ()  # counted in place of time on a simulated Blackwell card
    beside: tuple[Baseline, ...] = ()  # further comparisons for `bench`
    counted: Case | None = None  # for a timed shape whose single blocks are too long to simulate
    flops: int = 0  # of the timed shape, for its place on the roofline
    further: tuple[Case, ...] = ()  # more timed shapes; every figure, `flops` too, is then a geometric mean
    tiers: tuple[tuple[str, float], ...] = ()  # a lab's named shares of the baseline's speed, lowest first

    @property
    def baseline_name(self) -> str:
        return self.baseline.name if self.baseline else ""

    @property
    def cases(self) -> tuple[Case, ...]:
        return (self.case, *self.further)

    @property
    def shape(self) -> str:
        return f"{len(self.cases)} shapes (geometric mean)" if self.further else self.case.shape


@dataclass(frozen=True)
class Rung:
    """One step of a lab's ladder. It is reached by its speed and its techniques, and carries no marks."""

    solution: str  # its file in kernels_solution/, without the suffix; its skeleton is made from that
    title: str  # a few words, with no capital: "a warp a row"
    _: KW_ONLY
    speed: float = 0.0  # the least share of the baseline's speed, measured or estimated
    techniques: tuple[Budget, ...] = ()  # counted on both devices; the advice of one that is missed is shown
    advice: str = ""  # what to try if the techniques are there, and the speed is not
    hints: tuple[str, ...] = ()  # Markdown


@dataclass(frozen=True, kw_only=True)
class _Exercise:
    id: str  # also the name of the function that the answer defines
    notebook: str  # "weekN/NAME", for source/weekN/NAME.ipynb
    marks: int  # for correctness
    cases: tuple[Case, ...]  # the visible ones; the hidden ones stand in the source notebook
    hints: tuple[str, str, str]  # Markdown: a nudge, the idea, the detail. None of them is the answer.
    mistakes: tuple[Mistake, ...] = ()  # misconceptions that the judge can recognise

    @property
    def week(self) -> int:
        return int(self.notebook.partition("/")[0].removeprefix("week"))

    @property
    def is_timed(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class KernelExercise(_Exercise):
    language: Literal["cuda", "triton"]
    # (draw, **sizes) -> the launcher's arguments by name, in order
    arguments: Callable[..., Mapping[str, Argument]]
    # (every argument but the outputs) -> what each output should hold
    oracle: Callable[..., Mapping[str, Expected]]
    shapes: tuple[Shapes, ...] = ()  # all that the statement allows, within what the judge should try
    speed: Speed | None = None
    rungs: tuple[Rung, ...] = ()  # of a lab, from the first to the last; they need `speed`
    min_arch: int = 75  # an older card hands the exercise to the simulator
    instructions: tuple[str, ...] = ()  # how PTX instructions begin that its kernels must have, as "wgmma.mma_async"
    by_hand: tuple[str, ...] = ()  # likewise, and these may not come from the course's headers of wrappers

    @property
    def is_timed(self) -> bool:
        return bool(self.speed and self.speed.baseline)


@dataclass(frozen=True, kw_only=True)
class PythonExercise(_Exercise):
    language: Literal["python"] = "python"
    speed: None = None
    # (draw, **sizes) -> the function's arguments by name, in order. By default the sizes themselves.
    arguments: Callable[..., Mapping[str, Any]] = lambda draw, **sizes: sizes
    # None where an oracle would be the answer: visible checks then use recorded results, hidden tests the reference.
    oracle: Callable[..., Any] | None = None
    # (result, expected, **arguments) -> what is wrong, or None. By default the two must agree within `tolerance`.
    compare: Callable[..., str | None] | None = None
    tolerance: float = 1e-9  # relative
    imports: tuple[str, ...] = ()
    may_raise: bool = False  # some cases expect values.Raised("ValueError"); `compare` never sees those
    # "module:function". In the sandbox, driver(the answer's function, *arguments) is called in place of the answer, and
    # returns the result. The answer shares that process, so it can see the arguments and forge the result.
    driver: str = ""
    # "module:function". In the judge, referee(start, **arguments) returns the result. Each process that it starts
    # runs driver(the answer's function, line), and tells them only what the answer may know. See drivers/processes.py.
    referee: str = ""
    # (the reference's result, **arguments) -> `expected`, where `compare` needs only a few figures from a long result
    digest: Callable[..., Any] | None = None


Exercise = KernelExercise | PythonExercise
