"""`autograder.simulate`: the simulator as a library."""

from collections.abc import Sequence
from contextlib import suppress

from autograder.cards import CARDS, card_named, how_to_choose
from autograder.counters import Counters
from autograder.devices.arrays import in_place
from autograder.devices.simulator import Simulator
from autograder.findings import AnswerError
from autograder.planner.direct import plan_launch
from autograder.planner.launches import Geometry
from autograder.planner.nvrtc import compile_kernel


def simulate(
    source: str,
    name: str,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Sequence[object],
    shared_mem: int = 0,
    cluster: int | Sequence[int] | None = None,
    *,
    card: str | None = None,
) -> Counters:
    """Run the CUDA C++ kernel `name` on NumPy arrays, in place, and return what was counted.

    The result has `global_load_sectors`, `global_store_sectors`, `shared_bank_conflicts` and more, and the same for
    each source line in `lines`. A compile error or a fault raises `autograder.findings.AnswerError`.
    """
    simulator = Simulator(card=card_named(card))
    try:
        plan, arrays = plan_launch(source, name, Geometry(grid, block, shared_mem, cluster), args, simulator.target)
    except AnswerError as error:
        if error.finding.kind != "compile_error" or not (others := _cards_that_compile(source, name)):
            raise
        raise AnswerError(error.finding.model_copy(update={"advice": how_to_choose(*others)})) from None
    try:
        with in_place(plan, arrays) as memory:
            run = simulator.run(plan, memory)
    except AnswerError as error:
        print(error.printed, end="")
        raise
    print(run.printed, end="")
    assert run.counters is not None
    return run.counters


def _cards_that_compile(source: str, name: str) -> list[str]:
    found = []
    for key, card in CARDS.items():
        with suppress(AnswerError):
            compile_kernel(source, name, card.target)
            found.append(key)
    return found
